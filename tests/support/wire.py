"""Speaking the agent's protocol by hand, and the facts of the shipped machines to send with it."""

import asyncio
import queue
from contextlib import contextmanager
from functools import cache

import grpc

from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_agent.nvml.runner import NoNvml, sections_of
from nodefacts_agent.reading.scanner import Scanner
from nodefacts_core.facts.catalog import FEATURES, NVML_FEATURES, SOURCES
from nodefacts_core.facts.model import ABSENT, Facts, Feature, ok, unknown
from nodefacts_core.facts.settings import Settings
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.sysfs import build, fake_machine
from nodefacts_proto import limits
from nodefacts_proto.v1 import facts_pb2 as pb


@cache
def _read(machine):
    facts = Facts(asyncio.run(Scanner(fake_machine(machine)).read_files(SOURCES, Settings())))
    reading = build(description(machine), "")[1]
    # An agent sends every section, since one that is left out is unknown.
    every = dict.fromkeys(FEATURES, ABSENT)
    return every | facts | sections_of(reading or NoNvml("no library"), facts)


def facts_of(machine, local=None, **sections):
    facts = Facts(_read(machine))
    facts.update({name.replace("_", "."): section for name, section in sections.items()})
    if local is not None:
        facts["local.label"] = ok(Feature(attributes=local))
    return facts


def without_its_gpus(machine, **more):
    """It keeps its DMI product, since another type of machine would start a new baseline."""
    return facts_of("cpu", gpu_machine=facts_of(machine)["gpu.machine"], **more)


def read_once(machine):
    """With the sections of health, as a command reads them."""
    return asyncio.run(Scanner(fake_machine(machine)).read_everything(Settings()))


def without_nvml(facts, **how):
    return Facts(facts | dict.fromkeys(NVML_FEATURES, unknown("NVML gave no answer", **how)))


def instances(*items):
    return ok(Feature(instances=list(items)))


class Stream:
    def __init__(self, channel, token, method):
        self._outgoing = queue.Queue()
        call = channel.stream_stream(method, None, pb.MasterMessage.FromString)
        metadata = [("authorization", f"Bearer {token}")] if token else []
        self._call = call(iter(self._outgoing.get, None), metadata=metadata, timeout=120)

    def send(self, raw=None, **body):
        self._outgoing.put(pb.AgentMessage(**body).SerializeToString() if raw is None else raw)

    def next(self, *kinds):
        return next(message for message in self._call if message.WhichOneof("body") in kinds)

    def hello(self, node, instance=""):
        self.send(hello=pb.Hello(node_name=node, instance=instance))
        return self.next("settings").settings

    def report(self, facts):
        """Returns how many sections the master asked for."""
        outbox, asked = Outbox(), 0
        outbox.publish(facts)
        self.send(report=outbox.report)
        while (answer := self.next("need", "accepted")).HasField("need"):
            asked += len(answer.need.digests)
            self.send(
                contents=pb.Contents(features=[outbox.contents[d] for d in answer.need.digests])
            )
        return asked

    def end(self):
        """The code and the text with which the master ends the stream."""
        try:
            list(self._call)
        except grpc.RpcError as error:
            return error.code().name, error.details()
        return "OK", ""

    def close(self):
        self._outgoing.put(None)
        self._call.cancel()


@contextmanager
def stream(address, ca=None, token=None, method=limits.CONNECT):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    if ca:
        channel = grpc.secure_channel(
            address, grpc.ssl_channel_credentials(ca.read_bytes()), options
        )
    else:
        channel = grpc.insecure_channel(address, options)
    with channel:
        opened = Stream(channel, token, method)
        try:
            yield opened
        finally:
            opened.close()


def report(address, node, facts, **identity):
    with stream(address, **identity) as opened:
        opened.hello(node)
        return opened.report(facts)

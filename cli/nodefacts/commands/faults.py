import logging
import re

import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.inputs.ledger import Ledger, read_ledger
from nodefacts.inputs.since import moment_of
from nodefacts.options import option
from nodefacts.render.evidence import print_evidence
from nodefacts.render.faults import print_as_csv, print_ledger
from nodefacts.render.terminal import show
from nodefacts_core.base.errors import BadInput, Failure, did_you_mean, quoted
from nodefacts_core.base.text import printable
from nodefacts_core.kube.selectors import parse_selector_text
from nodefacts_core.reports.faults import Question, faults_view
from nodefacts_runtime.kube.target import Kubeconfig

log = logging.getLogger(__name__)


@click.command()
@options.node_argument(default="")
@option(
    "--since",
    default="",
    metavar="WHEN",
    help="Only faults that were open at or after this time: 12h, 7d or 2027-01-31, in UTC.",
)
@option(
    "--serial",
    default="",
    metavar="CARD",
    help="Only the faults of the card with this serial number or UUID.",
)
@option(
    "--pod", default="", metavar="NAMESPACE/NAME", help="Only the faults on this pod's devices."
)
@options.selector
@options.kubeconfig
@options.output_with("csv", "markdown", help="How to print. Markdown is the evidence for a vendor.")
def faults(
    node: str, since: str, serial: str, pod: str, selector: str, kubeconfig: Kubeconfig, output: str
) -> None:
    """List past and open faults, with their cards and their pods. Needs no master.

    It reads the HardwareFault objects, which outlive their Nodes. Faults that began together in one
    NVLink domain or under one switch are shown as one incident, with the likeliest source first.

    \b
    nodefacts faults gpu-07
    nodefacts faults --pod training/llama-worker-3
    nodefacts faults --serial 1654922006536 -o markdown
    """
    name = node and options.node_name(node.removeprefix("node/"))
    if pod and not re.fullmatch(r"[^/\s]+/[^/\s]+", pod):
        raise BadInput(
            f"--pod is {quoted(pod)}; give it with its namespace, as in training/worker-3"
        )
    parse_selector_text(selector)
    moment_of(since, 0)
    ledger = on_cluster(kubeconfig, lambda api: read_ledger(api, name, selector))
    asked = Question(
        _nodes(ledger, name, selector), moment_of(since, ledger.now), serial.strip(), pod
    )
    view = faults_view(ledger.episodes, ledger.records or {}, asked)
    if asked.card and not view["faults"] and not (name or selector):
        _require_card(ledger, asked)
    if output == "csv":
        print_as_csv(view)
    elif output == "markdown":
        print_evidence(view)
    else:
        show(output, view, lambda: print_ledger(view, is_whole=not (name or serial or pod)))
    if pod and not view["faults"]:
        namespace, _, pod_name = printable(pod).partition("/")
        log.warning(
            "no fault is recorded on a card that this pod used. An Xid that the pod's own program "
            "caused is shown only by `kubectl events -n %s --for pod/%s`, and `nodefacts status "
            "NODE` shows the pods that are on each card now",
            namespace,
            pod_name,
        )


def _require_card(ledger: Ledger, asked: Question) -> None:
    """A mistyped serial number must not read as a card with a clean past."""
    if ledger.records is None:
        return
    parts = (
        part for record in ledger.records.values() if record for part in record.devices.values()
    )
    if any(asked.is_about(card.uuid, card.serial) for part in parts for card in part.values()):
        return
    if not any(asked.is_about(one.card.uuid, one.card.serial) for one in ledger.episodes):
        raise BadInput(
            f"no card has the serial number or UUID {quoted(asked.card)}, on a Node or in the "
            "ledger; `nodefacts status NODE` lists a node's cards"
        )


def _nodes(ledger: Ledger, name: str, selector: str) -> set[str] | None:
    if selector:
        if not ledger.records:
            raise Failure(
                f"no node matches {quoted(selector)}; see `kubectl get nodes --show-labels`"
            )
        return set(ledger.records)
    known = {one.spec.node for one in ledger.episodes}
    if name and ledger.records == {} and name not in known:
        hint = did_you_mean(name, known) or "; see `kubectl get nodes`"
        raise BadInput(f"there is no node {quoted(name)}, now or in the ledger{hint}")
    return {name} if name else None

"""Our processes on a real control plane. They always run with the chart's rights."""

import asyncio
import json
import threading
import urllib.request
from contextlib import ExitStack, contextmanager

import yaml
from prometheus_client.parser import text_string_to_metric_families

from nodefacts_fakes.cluster.control_plane import ControlPlane
from nodefacts_fakes.cluster.faults import ApiProxy, InjectedFault
from nodefacts_fakes.cluster.processes import Process, free_port, nodefacts
from tests.support.common import cli, cli_json, eventually
from tests.support.kube import FAULTS, LEASES, NAMESPACE, NFD_API, NODES, Kube, Watch, chart
from tests.support.machines import write
from tests.support.wire import facts_of, report

ACCOUNTS = [
    f"system:serviceaccount:{NAMESPACE}:nodefacts-{name}" for name in ("master", "placer", "agent")
]
_AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [{"level": "Metadata", "users": ACCOUNTS}],
}
_NOT_RUN = (
    "Deployment",
    "DaemonSet",
    "Service",
    "PodDisruptionBudget",
    "MutatingWebhookConfiguration",
)
QUICK_ELECTION = {
    "leaderElection": {"leaseDuration": "6s", "renewDeadline": "5s", "retryPeriod": "500ms"}
}


def without_waits(config):
    """Tests turn the gate's waits off, unless they set their own. None leaves the default."""
    return config | {"brake": {"settle": "0s", "confirm": "0s"} | config.get("brake", {})}


@contextmanager
def control_plane(folder, feature_gates=()):
    write(folder, {"audit.json": json.dumps(_AUDIT)})
    flags = (
        f"--audit-policy-file={folder / 'audit.json'}",
        f"--audit-log-path={folder / 'audit.log'}",
    )
    with ControlPlane(folder, flags=flags, feature_gates=feature_gates) as plane:
        kube = Kube(plane)
        kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
        kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
        for found in chart("placer.enabled=true"):
            if found["kind"] not in _NOT_RUN:
                kube.apply(found)
        eventually(kube.guards)
        yield kube


def http_get(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Daemon(Process):
    def __init__(self, arguments, log, env=None):
        self.http = free_port()
        super().__init__(nodefacts(*arguments, f"--http=127.0.0.1:{self.http}"), log, env)

    @property
    def ready(self):
        return http_get(self.http, "/readyz")[0] == 200

    def wait_until_ready(self):
        self.wait_until(lambda: self.ready)
        return self

    def restart(self):
        self.kill()
        self.start()
        return self.wait_until_ready()

    def says(self, text):
        eventually(lambda: text in self.output, lambda: self.output)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(http_get(self.http, "/metrics")[1])
        values = [
            s.value
            for family in families
            for s in family.samples
            if s.name == f"nodefacts_{name}" and labels.items() <= s.labels.items()
        ]
        return sum(values)


class Master(Daemon):
    def __init__(self, arguments, log, config_file, port, env=None):
        self.address, self.query = f"127.0.0.1:{port}", f"127.0.0.1:{free_port()}"
        self.config_file = config_file
        super().__init__(
            [
                "master",
                f"--listen={self.address}",
                f"--query={self.query}",
                f"--config={config_file}",
                *arguments,
            ],
            log,
            env,
        )

    def write_config(self, text):
        write(self.config_file.parent, {self.config_file.name: text})

    def configure(self, config):
        before = self.output.count("reloaded")
        self.write_config(yaml.safe_dump(without_waits(config)))
        eventually(lambda: self.output.count("reloaded") > before, lambda: self.output)

    def ask(self, *arguments, **options):
        return cli_json(*arguments, "--master", self.query, **options)

    def status(self):
        return {node["name"]: node for node in self.ask("status")["nodes"]}

    def waiting(self, node):
        return {loss["key"]: loss for loss in self.status()[node]["waiting"]}

    def explain(self, node, key):
        (entry,) = self.ask("explain", node, key)["entries"]
        return entry

    def report(self, node, facts):
        report(self.address, node, facts)

    def settle(self, *names):
        """Until these nodes have reported in full, and all that follows from it is written."""

        def heard():
            nodes = self.status()
            waiting = ("not read yet" in nodes[name]["unknown"].values() for name in names)
            return all(
                name in nodes and nodes[name]["secondsSinceHeard"] is not None for name in names
            ) and not any(waiting)

        eventually(heard)
        eventually(lambda: self.metric("queue_length") == 0)


class Proxy:
    """An ApiProxy in a thread of its own."""

    def __init__(self, plane, stack):
        self._loop, self._proxy = asyncio.new_event_loop(), ApiProxy(plane)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        running = self._proxy.running()
        self._run(running.__aenter__())
        stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)
        stack.callback(lambda: self._run(running.__aexit__(None, None, None)))
        self.url, self.requests = self._proxy.url, self._proxy.requests

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _do(self, action):
        async def act():
            action()

        self._run(act())

    def fail(self, pattern, status, times=1, page=""):
        self._proxy.faults.append(fault := InjectedFault(pattern, status, times, page=page))
        return fault

    def delay(self, seconds):
        self._proxy.delay = seconds

    def hold(self, pattern):
        return self.fail(pattern, None, float("inf"))

    def release(self, fault):
        self._proxy.faults.remove(fault)
        self._do(fault.released.set)

    def cut(self):
        self._do(self._proxy.cut)

    def go_deaf(self):
        self._do(self._proxy.go_deaf)


class Cluster:
    """One test's use of a control plane."""

    def __init__(self, kube, folder):
        self.kube, self.folder = kube, folder
        self.kubeconfig = f"--kubeconfig={kube.plane.kubeconfig}"
        self.processes, self.expects_refusals = [], False
        self.stack = ExitStack()
        self._audit = kube.plane.folder / "audit.log"
        self._audit_start = self._audit.stat().st_size

    def as_account(self, account, proxy=None):
        path = self.folder / f"{account}-{len(self.processes)}.kubeconfig"
        url = proxy.url if proxy else ""
        self.kube.plane.write_kubeconfig(path, self.kube.token(account), url, NAMESPACE)
        return f"--kubeconfig={path}"

    def _log(self, name):
        return self.folder / f"{name}-{len(self.processes)}.log"

    def track(self, process):
        self.processes.append(process)
        return process

    def master(self, *flags, config=None, tls=False, proxy=None, port=None, wait=True, env=None):
        path = self.folder / f"config-{len(self.processes)}.yaml"
        path.write_text(
            yaml.safe_dump(without_waits({"core": {"sleepInterval": "1s"}} | (config or {})))
        )
        flags = (
            *flags,
            self.as_account("nodefacts-master", proxy),
            f"--namespace={NAMESPACE}",
            *([] if tls else ["--insecure"]),
        )
        master = self.track(Master(flags, self._log("master"), path, port or free_port(), env))
        return master.wait_until_ready() if wait else master

    def agent(self, masters, name, *flags, tls=False, env=None):
        addresses = [
            getattr(m, "address", m) for m in (masters if isinstance(masters, list) else [masters])
        ]
        if tls:
            token = write(self.folder, {f"{name}.token": self.pod_token(name)}) / f"{name}.token"
            flags = (*flags, f"--token-file={token}", f"--ca-file={self.mount_ca()}")
        arguments = [
            "agent",
            *(f"--master={a}" for a in addresses),
            f"--node-name={name}",
            *flags,
            *([] if tls else ["--insecure"]),
        ]
        return self.track(Daemon(arguments, self._log(name), env))

    def mount_ca(self):
        """What the kubelet does with the ConfigMap."""
        data = eventually(
            lambda: self.kube.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/nodefacts-ca").get(
                "data"
            )
        )
        return write(self.folder, {"ca.crt": data["ca.crt"]}) / "ca.crt"

    def pod_token(self, node, account="nodefacts-agent", audience="nodefacts"):
        name = f"{account}-{node}"
        spec = {
            "nodeName": node,
            "serviceAccountName": account,
            "containers": [{"name": "a", "image": "a"}],
        }
        if not self.kube.get(f"/api/v1/namespaces/{NAMESPACE}/pods/{name}"):
            self.kube.create(
                {
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "metadata": {"name": name, "namespace": NAMESPACE},
                    "spec": spec,
                }
            )
        bound = {"apiVersion": "v1", "kind": "Pod", "name": name}
        return self.kube.token(
            account, audiences=[audience], expirationSeconds=600, boundObjectRef=bound
        )

    def without_guard(self):
        """Take the admission policy out, as a cluster with editGuard.enabled=false has it."""
        (binding,) = (o for o in chart() if o["kind"] == "ValidatingAdmissionPolicyBinding")
        self.kube.delete(f"{self.kube.path_of(binding)}/{binding['metadata']['name']}")
        eventually(lambda: not self.kube.guards())
        self.stack.callback(eventually, self.kube.guards)
        self.stack.callback(self.kube.create, binding)

    def refuse(self, label, part="labels"):
        """Somebody's admission policy, which lets no Node get this label. Returns its undoing."""
        header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "site"}}
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["*"],
            "resources": ["nodes"],
        }
        check = {"expression": f"!object.metadata.?{part}[?'{label}'].hasValue()", "message": "no"}
        spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
        binding = {"policyName": "site", "validationActions": ["Deny"]}
        objects = [
            header | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
            header | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
        ]

        def is_refused():
            node = {"metadata": {"name": "trial", part: {label: "x"}}}
            return self.kube.request("POST", f"{NODES}?dryRun=All", node).status >= 400

        def undo():
            for found in objects:
                self.kube.delete(f"{self.kube.path_of(found)}/site")
            eventually(lambda: not is_refused())

        for found in objects:
            self.kube.create(found)
        self.stack.callback(undo)
        eventually(is_refused)
        return undo

    def revoke(self, verb, resource, account="nodefacts-master"):
        """Take one right out of the chart's role. Returns its undoing."""
        (role,) = (
            found
            for found in chart("placer.enabled=true")
            if (found["kind"], found["metadata"]["name"]) == ("ClusterRole", account)
        )
        rules = [
            rule | {"resources": [one], "verbs": verbs}
            for rule in role["rules"]
            for one in rule["resources"]
            if (verbs := [v for v in rule["verbs"] if (v, one) != (verb, resource)])
        ]
        name, _, part = resource.partition("/")
        group = next(r["apiGroups"][0] for r in role["rules"] if resource in r["resources"])
        asked = {"verb": verb, "resource": name, "subresource": part, "group": group}
        review = {
            "user": f"system:serviceaccount:{NAMESPACE}:{account}",
            "resourceAttributes": asked,
        }

        def is_allowed():
            path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
            return self.kube.call("POST", path, {"spec": review})["status"]["allowed"]

        def undo():
            self.kube.apply(role)
            eventually(is_allowed)

        self.expects_refusals = True
        self.kube.apply(role | {"rules": rules})
        self.stack.callback(undo)
        eventually(lambda: not is_allowed())
        return undo

    def daemon_set(self, name, **pod):
        """Returns its path."""
        template = {
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [{"name": "c", "image": "c"}], **pod},
        }
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
        path = "/apis/apps/v1/namespaces/default/daemonsets"
        self.kube.call("POST", path, {"metadata": {"name": name}, "spec": spec})
        return f"{path}/{name}"

    def fleet(self, size, machine="t4", *flags, labels=None, **options):
        """A master, and the names of so many nodes that it has labelled."""
        master, names = self.master(*flags, **options), [f"n{number:02}" for number in range(size)]
        master.says("each keeps its labels until")
        for name in names:
            self.kube.add_node(name, labels)
        # A report that came before its Node would be asked for again, and nobody would answer.
        eventually(lambda: master.metric("nodes") >= size)
        for name in names:
            master.report(name, facts_of(machine))
        master.settle(*names)
        return master, names

    def proxy(self):
        return Proxy(self.kube.plane, self.stack)

    def watch(self, *path):
        watch = Watch(self.kube, *path)
        self.stack.callback(watch.stop)
        return watch

    def rule(self, name, *rules):
        body = {
            "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
            "kind": "NodeFeatureRule",
            "metadata": {"name": name},
        }
        return self.kube.apply(body | {"spec": {"rules": list(rules)}})

    def cli(self, *arguments, **options):
        return cli(*arguments, self.kubeconfig, **options)

    def cli_json(self, *arguments, **options):
        return cli_json(*arguments, self.kubeconfig, **options)

    def requests(self):
        """What our processes have asked of the API server, by its own audit log."""
        with self._audit.open() as log:
            log.seek(self._audit_start)
            return [json.loads(line) for line in log if line.endswith("\n")]

    def node_writes(self):
        requests = (r for r in self.requests() if r.get("objectRef", {}).get("resource") == "nodes")
        return [
            r["objectRef"]["name"] for r in requests if r["verb"] not in ("get", "list", "watch")
        ]

    def close(self):
        for process in self.processes:
            process.kill()
        self.stack.close()
        kube, ours = self.kube, f"/api/v1/namespaces/{NAMESPACE}"
        for path in (
            NODES,
            FAULTS,
            f"{NFD_API}/nodefeaturerules",
            LEASES,
            f"{ours}/pods",
            "/apis/apps/v1/namespaces/default/daemonsets",
            "/api/v1/namespaces/default/pods",
            "/api/v1/namespaces/default/events",
        ):
            kube.delete(path)
        for kind in ("nodefeatures", "nodefeaturegroups"):
            for found in (kube.get(f"{NFD_API}/{kind}") or {}).get("items", ()):
                kube.delete(f"{kube.path_of(found)}/{found['metadata']['name']}")
        for path in ("secrets/nodefacts-tls", "configmaps/nodefacts-ca"):
            kube.patch(f"{ours}/{path}", {"data": None})
        for process in self.processes:
            print(f"--- {process.log.name}\n{process.output[-6000:]}")
        assert not [p.log.name for p in self.processes if "Traceback" in p.output]
        refusals = [r["requestURI"] for r in self.requests() if r["responseStatus"]["code"] == 403]
        assert self.expects_refusals or not refusals

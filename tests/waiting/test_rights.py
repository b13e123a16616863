"""Every command as three users: of one namespace, with nodefacts-reader too, and with all."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from nodefacts_core.base.text import timestamp
from nodefacts_core.kube.rights import READERS_RESOURCES
from nodefacts_runtime.kube.leases import QUERY_ADDRESS
from tests.support.common import cli, eventually
from tests.support.gangs import gang
from tests.support.kube import LEASES, NAMESPACE, chart
from tests.support.kubelet import from_plugin
from tests.support.on_call import OFF_THE_BUS, Busy, episodes
from tests.support.wire import facts_of
from tests.support.workloads import (
    A100,
    GPU,
    ON_THE_T4,
    OTHER,
    PRODUCT,
    T4,
    TEAM,
    asking,
    causes,
    leave_pending,
    run,
    told,
    workload,
)

RBAC = "rbac.authorization.k8s.io"
HEALTH = {"conditions": True, "silence": "1h"}
# Each name of the other team's has this in it, and no name of anyone else's.
SECRET = "hush"
RAW = re.compile(r"forbidden|\b403\b|system:serviceaccount|API group|cannot \w+ resource", re.I)
NAMES_A_ROLE = re.compile(r"you may not .*; ask an administrator for the (Cluster)?Role [a-z-]+")
COMMANDS = (
    *("status", "status node", "status --problems", "health", "health node"),
    *("faults", "faults node -o markdown", "explain node", "explain node gpu.product", "check"),
    *("why mine", "why deployment/serve", "why -A", "why -f job.json", "diff --config config.yaml"),
    *("inventory models", "inventory nodes", "inventory gpus --columns all", "inventory nics"),
    *(
        "outliers",
        "expect node -l pool=a",
        "report fleet.html",
        "history node",
        "history --since 1h",
    ),
    *("facts --node node", "labels --node node", "affinity node", "topology", "fit -f gang.json"),
    *(
        "preflight",
        "quarantine t4 --reason test",
        "quarantine t4 --release",
        "accept node --dry-run",
    ),
    *("accept t4", "ungate", "adopt", "approve", "prune --dry-run"),
)


def bind(cluster, account, role, kind="ClusterRole", namespace=None):
    binding = {
        "apiVersion": f"{RBAC}/v1",
        "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
        "metadata": {"name": f"{account}-{role}", "namespace": namespace},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": TEAM}],
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
    }
    cluster.kube.apply(binding)


class User:
    def __init__(self, cluster, name, *roles):
        """The user has `edit` in the team's namespace, and these ClusterRoles everywhere."""
        self._kube, self._path = cluster.kube, cluster.folder / f"{name}.kubeconfig"
        meta = {"name": name, "namespace": TEAM}
        self._kube.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta})
        self._kube.plane.write_kubeconfig(self._path, self._kube.token(name, TEAM), "", TEAM)
        bind(cluster, name, "edit", namespace=TEAM)
        for role in roles:
            bind(cluster, name, role)
        eventually(lambda: self.may("get", "deployments,nodes" if roles else "deployments"))

    def may(self, *arguments):
        try:
            self._kube.kubectl(f"--kubeconfig={self._path}", *arguments)
        except subprocess.CalledProcessError:
            return False
        return True

    def run(self, command, *more, status=(0, 1)):
        return cli(*command.split(), *more, f"--kubeconfig={self._path}", status=status)

    def json(self, command, status=(0, 1)):
        return json.loads(self.run(command, "-o", "json", status=status).stdout)


def lease_of_a_pod(kube, namespace=NAMESPACE):
    """The Lease as a master in a pod holds it. Only port-forwarding leads to such a master."""
    meta = {"name": "nodefacts-master", "annotations": {QUERY_ADDRESS: "127.0.0.1:8081"}}
    spec = {"holderIdentity": "nodefacts-master-x_1", "leaseDurationSeconds": 3600}
    path = LEASES.replace(f"/{NAMESPACE}/", f"/{namespace}/")
    kube.call("POST", path, {"metadata": meta, "spec": spec})


@pytest.fixture
def scene(cluster, kube, box, file, monkeypatch):
    """Each team has a stranded Deployment. The other team has the only T4, and a GPU that fails."""

    def start(*flags):
        master = cluster.master(*flags, config={"gpu": {"migStrategy": "single"}, "health": HEALTH})
        node = Busy(cluster, master, box("h100-rdma")).becomes_ok()
        for name in ("t4", "a100"):
            kube.add_node(name, gpus=1)
            master.report(name, facts_of(name))
        run(kube, "Pod", f"{SECRET}-holder", ON_THE_T4, OTHER)
        leave_pending(kube, "Pod", "mine", ON_THE_T4)
        run(kube, "Deployment", "serve", asking(selector={PRODUCT: A100}))
        run(kube, "Deployment", f"{SECRET}-serve", asking(selector={PRODUCT: A100}), OTHER)
        master.report("a100", facts_of("a100-mig"))
        told(kube, "Deployment/serve", f"Deployment/{SECRET}-serve")
        for name, namespace, index in ((f"{SECRET}-job", OTHER, 3), ("my-job", TEAM, 4)):
            run(kube, "Pod", name, asking(nodeName="node"), namespace)
            node.kubelet.pods[f"{namespace}/{name}"] = from_plugin(node.gpu(index)["uuid"])
        node.log(OFF_THE_BUS)
        eventually(lambda: SECRET in str(episodes(kube)))

    monkeypatch.chdir(cluster.folder)
    file(json.dumps(workload("Job", "later", ON_THE_T4)), "job.json")
    file("\n---\n".join(map(json.dumps, gang("gang", 2))), "gang.json")
    file("core: {labelWhiteList: pci}", "config.yaml")
    return start


def outputs_of(user):
    """Runs every command, as a table and as JSON. Gives all that each has printed or written."""
    said = {}
    for command in COMMANDS:
        forms = [()] if command.startswith("report") or " -o " in command else [(), ("-o", "json")]
        said[command] = "".join(user.run(command, *form, status=(0, 1, 2)).output for form in forms)
        if (page := Path("fleet.html")).exists():
            said[command] += page.read_text()
            page.unlink()
        print(f"$ {command}\n{said[command][:1500]}")
    assert not [command for command, text in said.items() if RAW.search(text)]
    return said


def having(words, said):
    return {command for command, text in said.items() if words in text}


@pytest.mark.parametrize("place", ["in a pod", "on this host"])
def test_users_with_few_rights_see_no_raw_error_and_no_pod_of_others(cluster, kube, scene, place):
    if place == "in a pod":
        scene()
        lease_of_a_pod(kube)
    else:
        scene("--leader-elect")
    engineer, reader = User(cluster, "engineer"), User(cluster, "reader", "nodefacts-reader")
    assert not reader.may("get", "pods", "-n", OTHER)
    assert not engineer.may("get", "nodes")

    by_engineer, by_reader = outputs_of(engineer), outputs_of(reader)

    assert having(SECRET, by_engineer) == having(SECRET, by_reader) == set()
    # Without the right to Nodes, nothing of the hardware shows but what the team's Events say.
    assert having("H100", by_engineer) == set()
    for command, text in by_engineer.items():
        assert NAMES_A_ROLE.search(text), command
    answered = {"status", "status node", "explain node gpu.product", "inventory models"}
    assert answered | {"inventory nodes", "history node"} <= having("H100", by_reader)
    assert "gpu-degraded" in by_reader["check"]
    assert "quarantine" not in str(kube.node("t4"))


def test_an_administrator_is_refused_nothing(cluster, scene):
    scene("--leader-elect")

    said = outputs_of(User(cluster, "administrator", "cluster-admin"))

    assert having("you may not", said) == set()
    assert {"status node", "faults", "check", "why -A"} <= having(SECRET, said)


def test_an_engineer_learns_why_with_rights_to_one_namespace(cluster, scene):
    scene()
    engineer = User(cluster, "engineer")

    waiting = engineer.run("why mine", status=1)
    assert f"Insufficient {GPU}" in waiting.stdout
    assert f"nodeSelector {PRODUCT}={T4}" in waiting.stdout
    assert waiting.stderr.splitlines() == [
        "warning: the nodes are not checked, since you may not list nodes; "
        "ask an administrator for the ClusterRole nodefacts-reader"
    ]
    assert f"changed from {A100} to" in engineer.run("why deployment/serve", status=1).stdout
    assert causes(engineer.json("why -A", status=1)) == {
        "deployment/serve": "stranded",
        "pod/mine": "scheduler",
    }


def test_kinds_that_may_not_be_listed_get_one_warning(cluster, kube):
    resources = ["nodes", "pods", "deployments", "replicasets", "daemonsets", "statefulsets"]
    rule = {"apiGroups": ["", "apps"], "resources": resources, "verbs": ["list"]}
    meta = {"name": "no-jobs"}
    kube.apply(
        {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": meta, "rules": [rule]}
    )

    said = User(cluster, "sees-no-jobs", "no-jobs").run("why -A -n default", status=0)

    assert said.stderr.splitlines() == [
        "warning: cronjobs, jobs are left out, since you may not list cronjobs in all namespaces; "
        "ask an administrator for the ClusterRole view"
    ]


def test_an_event_stops_counting_once_a_later_pod_has_a_node(cluster, kube, scene):
    scene()
    engineer = User(cluster, "engineer")
    kube.create(workload("CronJob", "nightly", asking()))
    (event, _) = told(kube, "Deployment/serve", f"Deployment/{SECRET}-serve")
    # The times of objects are whole seconds.
    eventually(lambda: timestamp(time.time()) > event["lastTimestamp"])

    mended = {"template": {"spec": {"nodeSelector": {PRODUCT: T4}}}}
    kube.patch(f"/apis/apps/v1/namespaces/{TEAM}/deployments/serve", {"spec": mended})

    eventually(lambda: engineer.run("why deployment/serve").exit_code == 0)
    assert causes(engineer.json("why -A")) == {"pod/mine": "scheduler"}
    assert "has 0 pods on nodes" in engineer.run("why cronjob/nightly", status=0).stdout


def test_a_reader_hears_the_scheduler_in_place_of_others_pods(cluster, scene):
    scene()
    reader = User(cluster, "reader", "nodefacts-reader")

    waiting = reader.run("why mine", status=1)
    assert "matches 1 of 3 nodes. It is Pending." in waiting.stdout
    assert f"Insufficient {GPU}" in waiting.stdout
    assert ("in use" in waiting.stdout, waiting.stderr) == (False, "")
    assert causes(reader.json("why -A", status=1)) == {"deployment/serve": "stranded"}
    (t4,) = (row for row in reader.json("inventory models", status=0) if row["model"] == T4)
    assert (t4["total"], t4["free"], t4["selector"]) == ("1", "", f"{PRODUCT}={T4}")


def test_the_master_is_found_in_any_namespace_or_in_the_named_one(cluster, kube):
    kube.add_node("t4", {PRODUCT: T4})
    lease_of_a_pod(kube, OTHER)
    cluster.stack.callback(kube.delete, LEASES.replace(f"/{NAMESPACE}/", f"/{OTHER}/"))
    reader = User(cluster, "reader", "nodefacts-reader")
    operator = User(cluster, "operator")
    (role,) = (one for one in chart() if one["metadata"]["name"] == "nodefacts-query")
    kube.apply(role | {"metadata": {"name": "nodefacts-query", "namespace": OTHER}})
    bind(cluster, "operator", "nodefacts-query", "Role", OTHER)
    eventually(lambda: operator.may("get", "lease/nodefacts-master", "-n", OTHER))

    assert f"the Role nodefacts-query in namespace {OTHER}" in reader.run("outliers").stderr
    assert "or give --master-namespace" in operator.run("outliers").stderr
    # It has read the Lease, and may look for the pod, which this cluster lacks.
    named = operator.run(f"outliers --master-namespace {OTHER}")
    assert f"nodefacts-master-x, is not a pod in namespace {OTHER}" in named.stderr


def test_the_readers_role_is_bound_to_nobody_and_only_reads_hardware():
    objects = chart("placer.enabled=true")
    (role,) = (one for one in objects if one["metadata"]["name"] == "nodefacts-reader")

    assert {name for rule in role["rules"] for name in rule["resources"]} == set(READERS_RESOURCES)
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"get", "list", "watch"}
    bound = {one["roleRef"]["name"] for one in objects if "roleRef" in one}
    assert not bound & {"nodefacts-reader", "nodefacts-ledger", "nodefacts-query"}

"""No value is accepted and ignored: each one that the schema has is set, and found in an object."""

import json
import re
from dataclasses import dataclass, field
from functools import cache

import pytest
import yaml

from nodefacts_fakes.cluster.binaries import helm
from tests.deploy.rendering import (
    ALL_WORKLOADS,
    SWITCHED_ON,
    WORKLOADS,
    node_affinity,
    render,
    term,
)
from tests.support.common import ROOT
from tests.support.kube import CHART

(MASTER,), (AGENT, GPU_AGENT), (PLACER,), (PRUNE,) = WORKLOADS.values()
AGENTS = [AGENT, GPU_AGENT]
DAEMONS = [MASTER, AGENT, GPU_AGENT, PLACER]
MONITORS = ["ServiceMonitor/nodefacts-master", "ServiceMonitor/nodefacts-placer"]
DIGEST = "sha256:" + "ab" * 32
# A case has this in place of a part of an object if the whole object must be gone.
GONE = None
POLICED = {"networkPolicy.enabled": True}


@dataclass(frozen=True)
class Case:
    value: object
    # Each of these objects has the part once the value is set, and lacks it otherwise.
    objects: list[str]
    part: dict | None
    # The value takes effect only beside these others.
    needs: dict = field(default_factory=dict)
    # The value excludes or hides another, and so stays out of the full rendering.
    apart: bool = False


def metadata(**fields):
    return {"metadata": fields}


def spec(**fields):
    return {"spec": fields}


def pod(**fields):
    return spec(template=spec(**fields))


def container(**fields):
    return pod(containers=[fields])


def flag(text):
    return container(args=[text])


def listening(text, port):
    return container(args=[text], ports=[{"containerPort": port}])


def pod_cases(section):
    """Each section gets values of its own, so that one section's cannot pass for another's."""
    names, mark = WORKLOADS[section], {"example.com/of": section}
    unprivileged = [name for name in names if name != GPU_AGENT]
    number = 1000 + list(WORKLOADS).index(section)
    requests = {"requests": {"cpu": f"{number}m"}}
    tolerations = [{"key": f"example.com/{section}", "operator": "Exists"}]
    affinity = node_affinity(term("example.com/pool", section))
    variables = [{"name": "HTTPS_PROXY", "value": f"http://{section}.example:3128"}]
    volumes = [{"name": f"of-{section}", "emptyDir": {}}]
    mounts = [{"name": f"of-{section}", "mountPath": "/extra"}]
    searches = {"searches": [f"{section}.example"]}
    egress = [{"ports": [{"port": number}]}]
    policies = [re.sub(".*/", "NetworkPolicy/", name) for name in names]
    kinds = {"agent": ["Role"], "prune": ["ClusterRole"]}.get(section, ["Role", "ClusterRole"])
    roles = [f"{kind}{end}/nodefacts-{section}" for kind in kinds for end in ("", "Binding")]
    on_host = {"placer.port": 9443}
    return {
        "priorityClassName": Case(section, names, pod(priorityClassName=section)),
        "resources": Case(requests, unprivileged, container(resources=requests)),
        "nodeSelector": Case(mark, names, pod(nodeSelector=mark)),
        "tolerations": Case(tolerations, names, pod(tolerations=tolerations)),
        "affinity": Case(affinity, names, pod(affinity=affinity)),
        "labels": Case(mark, names, spec(template=metadata(labels=mark))),
        "podAnnotations": Case(mark, names, spec(template=metadata(annotations=mark))),
        "extraArgs": Case([f"--of={section}"], names, flag(f"--of={section}")),
        "extraEnvs": Case(variables, names, container(env=variables)),
        "extraVolumes": Case(volumes, names, pod(volumes=volumes)),
        "extraVolumeMounts": Case(mounts, names, container(volumeMounts=mounts)),
        "podSecurityContext": Case(
            {"fsGroup": number}, names, pod(securityContext={"fsGroup": number})
        ),
        "securityContext": Case(
            {"runAsUser": number}, unprivileged, container(securityContext={"runAsUser": number})
        ),
        "hostNetwork": Case(
            True,
            names,
            pod(hostNetwork=True, dnsPolicy="ClusterFirstWithHostNet"),
            needs=on_host,
            apart=True,
        ),
        "dnsPolicy": Case("Default", names, pod(dnsPolicy="Default")),
        "dnsConfig": Case(searches, names, pod(dnsConfig=searches)),
        "serviceAccount.annotations": Case(
            mark, [f"ServiceAccount/nodefacts-{section}"], metadata(annotations=mark)
        ),
        "rbac.create": Case(False, roles, GONE, needs={"openshift": True}, apart=True),
        "networkPolicy.egress": Case(
            egress, policies, spec(policyTypes=["Egress"], egress=egress), needs=POLICED
        ),
    }


def daemon_cases(section):
    names, number = WORKLOADS[section], 100 * (1 + list(WORKLOADS).index(section))
    timings = ("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "failureThreshold")
    fields = [
        (probe, timing) for probe in ("startup", "liveness", "readiness") for timing in timings
    ]
    cases = {"revisionHistoryLimit": Case(0, names, spec(revisionHistoryLimit=0))}
    for value, (probe, timing) in enumerate([*fields, ("readiness", "successThreshold")], number):
        part = container(**{f"{probe}Probe": {timing: value, "httpGet": {"port": "http"}}})
        cases[f"{probe}Probe.{timing}"] = Case(value, names, part)
    return cases


def deployment_cases(section):
    names, mark = WORKLOADS[section], {"example.com/of": section}
    budget = [f"PodDisruptionBudget/nodefacts-{section}"]
    return {
        "replicas": Case(len(section) + 1, names, spec(replicas=len(section) + 1)),
        "deploymentAnnotations": Case(mark, names, metadata(annotations=mark)),
        "podDisruptionBudget.enable": Case(False, budget, GONE, apart=True),
        "podDisruptionBudget.minAvailable": Case("50%", budget, spec(minAvailable="50%")),
        "podDisruptionBudget.maxUnavailable": Case(0, budget, spec(maxUnavailable=0), apart=True),
        "podDisruptionBudget.unhealthyPodEvictionPolicy": Case(
            "IfHealthyBudget", budget, spec(unhealthyPodEvictionPolicy="IfHealthyBudget")
        ),
    }


def under(section, *groups):
    return {f"{section}.{path}": case for cases in groups for path, case in cases(section).items()}


def topology_file(name):
    text = f"the {name}"
    return Case(text, ["ConfigMap/nodefacts-topology"], {"data": {name: text}})


def of_the_updater(value, objects, part):
    return Case(value, objects, part, needs={"topologyUpdater.enable": True}, apart=True)


def rolling_update(**fields):
    return spec(updateStrategy={"rollingUpdate": fields})


TEAM = {"example.com/team": "platform"}
INJECT = {"cert-manager.io/inject-ca-from": "nodefacts/placer"}
LLDP = {"topology.lldp": True}
CASES = {
    **under("master", pod_cases, daemon_cases, deployment_cases),
    **under("agent", pod_cases, daemon_cases),
    **under("placer", pod_cases, daemon_cases, deployment_cases),
    **under("prune", pod_cases),
    "enabled": Case(False, ALL_WORKLOADS, GONE, apart=True),
    "namespaceOverride": Case("default", ALL_WORKLOADS, metadata(namespace="default")),
    "commonLabels": Case(
        TEAM, ALL_WORKLOADS, metadata(labels=TEAM) | spec(template=metadata(labels=TEAM))
    ),
    "rbac.create": Case(False, ["ClusterRole/nodefacts-reader"], GONE, apart=True),
    "global.imagePullSecrets": Case(
        ["all"], ALL_WORKLOADS, pod(imagePullSecrets=[{"name": "all"}]), apart=True
    ),
    "image.registry": Case(
        "r.example", ALL_WORKLOADS, container(image=re.compile(r"r\.example/.*"))
    ),
    "image.repository": Case("ours/nf", ALL_WORKLOADS, container(image=re.compile(".*ours/nf:.*"))),
    "image.tag": Case("v7", ALL_WORKLOADS, container(image=re.compile(".*:v7(@.*)?"))),
    "image.digest": Case(DIGEST, ALL_WORKLOADS, container(image=re.compile(f".*@{DIGEST}"))),
    "image.pullPolicy": Case("Always", ALL_WORKLOADS, container(imagePullPolicy="Always")),
    "image.pullSecrets": Case(
        [{"name": "own"}], ALL_WORKLOADS, pod(imagePullSecrets=[{"name": "own"}])
    ),
    "config": Case(
        {"enableTaints": True},
        ["ConfigMap/nodefacts-config"],
        {"data": {"nodefacts.yaml": re.compile(r"enableTaints: true\s*")}},
    ),
    "configFiles": Case(
        {"worker": "core:"}, ["ConfigMap/nodefacts-config"], {"data": {"worker": "core:"}}
    ),
    "gpuConfig.configMap": Case(
        "slices", [MASTER], pod(volumes=[{"configMap": {"name": "slices"}}]), apart=True
    ),
    "gpuConfig.namespace": Case(
        "default",
        [MASTER],
        flag("--gpu-config-map=default/slices"),
        needs={"gpuConfig.configMap": "slices"},
        apart=True,
    ),
    "gpuConfig.files": Case(
        {"a": "flags:"}, ["ConfigMap/nodefacts-gpu-config"], {"data": {"a": "flags:"}}
    ),
    "openshift": Case(True, ["Role/nodefacts-agent"], {"rules": [{"verbs": ["use"]}]}),
    "fixedUser": Case(
        False, [MASTER, PLACER, PRUNE], container(securityContext={"runAsUser": GONE}), apart=True
    ),
    "resourceQuota.enabled": Case(
        False, ["ResourceQuota/nodefacts-critical-pods"], GONE, apart=True
    ),
    "flowSchema.enabled": Case(False, ["FlowSchema/nodefacts-leader-election"], GONE, apart=True),
    "log.format": Case("json", DAEMONS, flag("--log-format=json")),
    "log.level": Case("debug", DAEMONS, flag("--log-level=debug")),
    "tls.existingSecret": Case(
        "issued", [MASTER], container(args=["--tls-secret=issued", "--tls-supplied"])
    ),
    "tls.lifetime": Case("24h", [MASTER], flag("--tls-lifetime=24h")),
    "master.dryRun": Case(True, [MASTER], flag("--dry-run")),
    "master.port": Case(9001, [MASTER], listening("--http=:9001", 9001)),
    "master.grpcPort": Case(9002, [MASTER], listening("--listen=:9002", 9002)),
    "master.queryPort": Case(9003, [MASTER], flag("--query=127.0.0.1:9003")),
    "agent.gpuResources": Case(
        {"limits": {"memory": "1Gi"}},
        [GPU_AGENT],
        container(resources={"limits": {"memory": "1Gi"}}),
    ),
    "agent.gpuSecurityContext": Case(
        {"readOnlyRootFilesystem": False},
        [GPU_AGENT],
        container(securityContext={"readOnlyRootFilesystem": False, "privileged": True}),
    ),
    "agent.driverRoots": Case(["/opt/a"], AGENTS, flag("--driver-root=/opt/a")),
    "agent.kubeletRoot": Case("/data/k", AGENTS, flag("--kubelet-root=/data/k")),
    "agent.machineTypeFile": Case("/etc/board", AGENTS, flag("--machine-type-file=/etc/board")),
    "agent.gpuMountPropagation": Case(
        "None", [GPU_AGENT], container(volumeMounts=[{"mountPropagation": "None"}])
    ),
    "agent.healthPort": Case(9004, AGENTS, listening("--http=:9004", 9004)),
    "agent.daemonsetAnnotations": Case(TEAM, AGENTS, metadata(annotations=TEAM)),
    "agent.updateStrategy.type": Case(
        "OnDelete",
        AGENTS,
        spec(updateStrategy={"type": "OnDelete", "rollingUpdate": GONE}),
        apart=True,
    ),
    "agent.updateStrategy.rollingUpdate.maxUnavailable": Case(
        "10%", AGENTS, rolling_update(maxUnavailable="10%")
    ),
    "agent.updateStrategy.rollingUpdate.maxSurge": Case(0, AGENTS, rolling_update(maxSurge=0)),
    "topology.lldp": Case(True, AGENTS, flag("--lldp"), apart=True),
    "topology.lldpInterfaces": Case(
        ["ens*"], AGENTS, flag("--lldp-interface=ens*"), needs=LLDP, apart=True
    ),
    "topology.files.map": topology_file("map"),
    "topology.files.ibnetdiscover": topology_file("ibnetdiscover"),
    "topology.files.slurm": topology_file("slurm"),
    "topology.ibnetdiscoverConfigMap": Case(
        "dump", [MASTER], pod(volumes=[{"configMap": {"name": "dump"}}]), apart=True
    ),
    "topologyUpdater.enable": Case(True, [MASTER, *AGENTS], flag("--numa"), apart=True),
    "topologyUpdater.createCRDs": of_the_updater(
        False, ["CustomResourceDefinition/noderesourcetopologies.topology.node.k8s.io"], GONE
    ),
    "topologyUpdater.updateInterval": of_the_updater(
        "1m30s", AGENTS, flag("--numa-interval=1m30s")
    ),
    "topologyUpdater.podSetFingerprint": of_the_updater(
        False, AGENTS, flag("--no-numa-fingerprint")
    ),
    "topologyUpdater.kubeletConfigPath": of_the_updater("/k", AGENTS, flag("--kubelet-config=/k")),
    "topologyUpdater.config.excludeList": of_the_updater(
        {"*": ["memory"]}, AGENTS, flag("--numa-exclude=*=memory")
    ),
    "placer.enabled": Case(False, [PLACER, "ServiceMonitor/nodefacts-placer"], GONE, apart=True),
    "placer.installCRDs": Case(
        False, ["CustomResourceDefinition/jobnetworktopologies.scheduling.koordinator.sh"], GONE
    ),
    "placer.port": Case(9443, [PLACER], listening("--listen=:9443", 9443)),
    "placer.healthPort": Case(9005, [PLACER], listening("--http=:9005", 9005)),
    "placer.bindTimeout": Case("2m", [PLACER], flag("--bind-timeout=2m")),
    "placer.nominate": Case(False, [PLACER], flag("--no-nominate")),
    "placer.schedulerNames": Case(["other"], [PLACER], flag("--scheduler-name=other")),
    "placer.tls.existingSecret": Case(
        "hook", [PLACER], container(args=["--tls-secret=hook", "--tls-supplied"])
    ),
    "placer.tls.injectorAnnotations": Case(
        INJECT,
        ["MutatingWebhookConfiguration/nodefacts-placer"],
        metadata(annotations=INJECT),
        needs={"placer.tls.existingSecret": "hook"},
    ),
    "networkPolicy.enabled": Case(
        True, ["NetworkPolicy/nodefacts-master"], spec(policyTypes=["Ingress"])
    ),
    "networkPolicy.nodeCIDRs": Case(
        ["10.0.0.0/8"],
        ["NetworkPolicy/nodefacts-master"],
        spec(ingress=[{"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}]),
        needs=POLICED,
    ),
    "serviceMonitor.enabled": Case(False, MONITORS, GONE, apart=True),
    "serviceMonitor.labels": Case({"of": "scrape"}, MONITORS, metadata(labels={"of": "scrape"})),
    "prometheus.scrapeInterval": Case("45s", MONITORS, spec(endpoints=[{"interval": "45s"}])),
    "alerts.enabled": Case(False, ["PrometheusRule/nodefacts"], GONE, apart=True),
    "alerts.labels": Case(
        {"of": "alerts"}, ["PrometheusRule/nodefacts"], metadata(labels={"of": "alerts"})
    ),
    "dashboard.enabled": Case(False, ["ConfigMap/nodefacts-dashboard"], GONE, apart=True),
    "dashboard.labels": Case(
        {"of": "board"}, ["ConfigMap/nodefacts-dashboard"], metadata(labels={"of": "board"})
    ),
    "editGuard.enabled": Case(
        False, ["ValidatingAdmissionPolicy/nodefacts-edit-guard"], GONE, apart=True
    ),
    "editWarning.enabled": Case(
        True,
        ["ValidatingAdmissionPolicyBinding/nodefacts-edit-warning"],
        spec(validationActions=["Warn"]),
    ),
    "pruneOnUninstall": Case(False, [PRUNE], GONE, apart=True),
    "prune.jobAnnotations": Case(
        TEAM, [PRUNE], metadata(annotations=TEAM | {"helm.sh/hook": "post-delete"})
    ),
}
FULLY_SET = SWITCHED_ON | {path: case.value for path, case in CASES.items() if not case.apart}


def has(found, part):
    """A mapping or a list may have more than the part names."""
    match part:
        case dict():
            return isinstance(found, dict) and all(has(found.get(k), v) for k, v in part.items())
        case list():
            return all(any(has(item, one) for item in found or ()) for one in part)
        case re.Pattern():
            return bool(part.fullmatch(found))
        case _:
            return found == part


def showing(case, objects):
    return [name for name in case.objects if has(objects.get(name), case.part)]


@cache
def _rendered(text):
    return render(json.loads(text))


def rendered(values):
    return _rendered(json.dumps(values))


def paths_in(schema, prefix=""):
    """The keys of `config` are the master's, and test_schema.py has them."""
    for name, inner in schema["properties"].items():
        if "properties" in inner and prefix + name != "config":
            yield from paths_in(inner, f"{prefix}{name}.")
        else:
            yield prefix + name


def test_every_value_of_the_schema_has_a_case():
    assert set(paths_in(json.loads((CHART / "values.schema.json").read_text()))) == set(CASES)


def test_the_manual_names_every_value():
    """It names a value that workloads share without its section, and may name only its group."""
    named = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/chart.md").read_text()))

    def is_named(path):
        section, _, rest = path.partition(".")
        shared = {rest, rest.partition(".")[0]} if section in WORKLOADS else set()
        return named & {path, *shared, *({section} - WORKLOADS.keys())}

    assert [path for path in CASES if not is_named(path)] == []


@pytest.mark.parametrize("path", CASES)
def test_a_value_reaches_its_objects(path):
    case = CASES[path]
    without = SWITCHED_ON | case.needs
    with_it = without | {path: case.value} if case.apart else FULLY_SET
    assert showing(case, rendered(without)) == []
    assert showing(case, rendered(with_it)) == case.objects


def test_each_helm_renders_the_same():
    assert render(FULLY_SET, program=helm(3)) == render(FULLY_SET, program=helm(4))


ON_THE_HOST = SWITCHED_ON | {
    **{f"{section}.hostNetwork": True for section in WORKLOADS},
    "placer.port": 9443,
    "placer.healthPort": 9005,
    "topology.lldp": True,
    "topologyUpdater.enable": True,
    "agent.updateStrategy.type": "OnDelete",
    "master.podDisruptionBudget.maxUnavailable": 0,
}


@pytest.mark.parametrize("values", [FULLY_SET, ON_THE_HOST], ids=["fully-set", "on-the-host"])
def test_the_api_server_accepts_the_values(kube, values):
    """The Prometheus Operator's kinds are left out, since this API server lacks their CRDs."""
    objects = [one for one in rendered(values).values() if "coreos" not in one["apiVersion"]]
    flags = ("--dry-run=server", "--server-side", "--force-conflicts", "--validate=strict")
    result = kube.kubectl("apply", *flags, "-f-", input=yaml.safe_dump_all(objects))
    assert (len(result.stdout.splitlines()), result.stderr) == (len(objects), "")

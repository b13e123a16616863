"""Helm refuses the configuration that the master would, and no other."""

import json
import re
import subprocess

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import KEYS
from nodefacts_core.config.table import ConfigKey
from nodefacts_core.parsing.documents import parse_mapping
from nodefacts_fakes.cluster.binaries import helm
from tests.support.kube import CHART, chart

PATHS = [path for path, key in KEYS.items() if isinstance(key, ConfigKey)]
# Their insides are for a new master to judge.
NESTED = ("sources.custom", "restrictions.nodeFeatureNamespaceSelector", "expect")
VALUES = [
    *(True, "Yes", "maybe", 0, 1, 7, -1, 0.5, "7", "10%", "150%", "", "0s", "90s", "-5s", "1h30m"),
    *(
        "5 minutes",
        "single",
        "singel",
        "container",
        "topograph",
        "Ready",
        "a.example/b",
        "a b",
        "(",
    ),
    *("^(?P<pod>p)", [], ["03"], ["xid"], ["named"], ["a, b"], ["a.example/b"], [["a"]]),
    *({"94": "warn"}, {"94": "loud"}, {"x": "warn"}),
]


def template(major, *arguments):
    command = [helm(major), "template", CHART, "--kube-version=1.34.0", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def is_refused_by_the_master(path, value):
    try:
        KEYS[path].parse(parse_mapping(json.dumps({"key": value}), "file")["key"], path)
    except BadInput:
        return True
    return False


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_each_key_with_each_value(value, file):
    paths = [path for path in PATHS if path not in NESTED]
    config = {}
    for path in paths:
        *groups, name = path.split(".")
        place = config
        for group in groups:
            place = place.setdefault(group, {})
        place[name] = value
    said = template(4, "--values", file(json.dumps({"config": config}))).stderr
    by_helm = {path for path in paths if re.search(f"/config/{path}[/']", said)}
    assert by_helm == {path for path in paths if is_refused_by_the_master(path, value)}


@pytest.mark.parametrize("major", [3, 4])
@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("config.gpu.migStrategy=singel", "migStrategy"),
        ("config.GPU.migstrategy=singel", "migstrategy"),
        (r"config.gpu\.migStrategy=singel", "migStrategy"),
        ("config.master.config.enableTaints=maybe", "enableTaints"),
        ("config.leaderelection.leaseduration=5s", "renewDeadline < leaseDuration"),
        ("config.health.gpucondition=RDMAHealthy", "are the same"),
        ("config.gpu=single", "gpu"),
        ("config.sources.custom=rule", "custom"),
        ("config.leaderElection.leaseDuration=5s", "renewDeadline < leaseDuration"),
        ("config.leaderElection.retryPeriod=10s", "retryPeriod < renewDeadline"),
        ("config.health.gpuCondition=RDMAHealthy", "are the same"),
    ],
)
def test_a_slip_is_refused_by_name(major, setting, named):
    result = template(major, f"--set={setting}")
    assert (result.returncode, named in result.stderr) == (1, True)


def test_a_key_that_the_master_only_warns_of_passes():
    settings = "config.core.klog.v=3,config.novel=1,config.leaderElection.retryPeriod=9900ms"
    assert template(3, f"--set={settings}").returncode == 0


def pods(*settings):
    objects = chart("placer.enabled=true,pruneOnUninstall=true", *settings)
    kinds = ("Deployment", "DaemonSet", "Job")
    return {o["metadata"]["name"]: o["spec"]["template"] for o in objects if o["kind"] in kinds}


@pytest.mark.parametrize(
    ("setting", "is_rolled"),
    [
        ("config.gpu.migStrategy={}", False),
        ("configFiles.worker={}", True),
        ("gpuConfig.files.a={}", True),
        ("topology.files.slurm={}", True),
        ("config.sources.custom[0].name={}", True),
        ("config.expect[0].selector={}", True),
        ("config.topology.switchPattern=(?P<pod>{})", True),
    ],
)
def test_a_new_master_judges_what_the_schema_cannot(setting, is_rolled):
    before, after = (pods(setting.format(word))["nodefacts-master"] for word in ("none", "mixed"))
    assert (before != after) is is_rolled


@pytest.mark.parametrize(
    ("settings", "secret"),
    [
        ("global.imagePullSecrets[0].name=shared", "shared"),
        ("global.imagePullSecrets[0]=shared", "shared"),
        ("global.imagePullSecrets[0].name=shared,image.pullSecrets[0].name=own", "own"),
    ],
)
def test_every_pod_gets_the_pull_secrets(settings, secret):
    found = [pod["spec"]["imagePullSecrets"] for pod in pods(settings).values()]
    assert found == [[{"name": secret}]] * 5

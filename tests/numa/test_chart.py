"""The rights for NodeResourceTopology are granted only with topologyUpdater.enable."""

import re

import pytest

from tests.deploy.rendering import SWITCHED_ON, container_in, render, template
from tests.support.common import ROOT
from tests.support.kube import chart

ON = {"topologyUpdater.enable": True}


def verbs_of(role, values):
    rules = render(SWITCHED_ON | values)[f"ClusterRole/nodefacts-{role}"]["rules"]
    return [v for r in rules if "noderesourcetopologies" in r["resources"] for v in r["verbs"]]


def agents_context(values):
    return container_in(render(values)["DaemonSet/nodefacts-agent"])["securityContext"]


def test_nothing_of_it_is_rendered_by_default():
    assert "noderesourcetopologies" not in (objects := str(render(SWITCHED_ON)))
    assert "--numa" not in objects
    assert verbs_of("master", {}) == verbs_of("prune", {}) == []
    assert agents_context({})["runAsUser"] == 65532


def test_the_rights():
    assert verbs_of("master", ON) == ["list", "watch", "create", "patch", "delete"]
    assert verbs_of("master", ON | {"master.dryRun": True}) == ["list", "watch"]
    assert verbs_of("prune", ON) == ["list", "deletecollection"]


@pytest.mark.parametrize("of_the_pod", [{}, {"runAsNonRoot": True, "runAsUser": 1000}])
def test_the_plain_agent_is_root_with_no_capability(of_the_pod):
    context = agents_context(ON | {"agent.podSecurityContext": of_the_pod})
    assert (context["runAsUser"], context["runAsNonRoot"]) == (0, False)
    assert (context["capabilities"], context.get("privileged")) == ({"drop": ["ALL"]}, None)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"agent.securityContext.runAsUser": 1000}, "needs the agent to run as root"),
        ({"topologyUpdater.updateInterval": "0s"}, "updateInterval"),
        ({"topologyUpdater.config.excludeList": {"*": "memory"}}, "excludeList"),
    ],
)
def test_values_that_cannot_work_are_refused(values, cause):
    result = template(ON | values)
    assert (result.returncode, cause in result.stderr) == (1, True)


def test_the_example_on_the_install_page(file):
    (text,) = re.findall(r"```yaml\n(image:.*?)```", (ROOT / "docs/install.md").read_text(), re.S)
    pods = [
        one["spec"]["template"]["spec"]
        for one in chart(values=file(text))
        if one["kind"] == "DaemonSet"
    ]
    assert [pod["imagePullSecrets"] for pod in pods] == [[{"name": "registry-login"}]] * 2
    assert all("--numa" in pod["containers"][0]["args"] for pod in pods)

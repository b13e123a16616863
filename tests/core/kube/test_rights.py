"""The API server's refusals, as kube-apiserver 1.34 words them, in a sentence for a person."""

import pytest

from nodefacts_core.kube.rights import in_a_sentence

USER = 'is forbidden: User "ana" cannot'


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        pytest.param(
            f'nodes {USER} list resource "nodes" in API group "" at the cluster scope',
            "you may not list nodes; ask an administrator for the ClusterRole nodefacts-reader",
            id="hardware",
        ),
        pytest.param(
            f'pods "a" {USER} get resource "pods" in API group "" in the namespace "speech"',
            "you may not get pods in namespace speech; "
            "ask an administrator for the ClusterRole view",
            id="another-team",
        ),
        pytest.param(
            f'jobs.batch {USER} list resource "jobs" in API group "batch" at the cluster scope',
            "you may not list jobs in all namespaces; "
            "ask an administrator for the ClusterRole view",
            id="all-teams",
        ),
        pytest.param(
            f'nodes "n" {USER} patch resource "nodes" in API group "" at the cluster scope',
            "you may not patch nodes; "
            "ask an administrator for the ClusterRole cluster-admin, or to run this command",
            id="a-write",
        ),
        pytest.param(
            "nodes \"n\" is forbidden: ValidatingAdmissionPolicy 'site' denied request: no",
            "",
            id="admission-is-no-missing-right",
        ),
    ],
)
def test_a_refusal_names_the_role(answer, expected):
    assert in_a_sentence(answer) == expected

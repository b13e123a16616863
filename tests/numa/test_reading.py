"""What the agent reads of the host for NUMA zones."""

import json

import pytest

from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import DiskTree
from nodefacts_agent.numa.kubelet_files import read_topology_manager
from nodefacts_agent.numa.sysfs import read_numa_nodes
from nodefacts_agent.sources.base import Unreadable
from tests.support.machines import write
from tests.support.numa import write_numa_nodes

ROOTS = ["/var/lib/kubelet"]
USUAL = {"var/lib/kubelet/config.yaml": "topologyManagerPolicy: best-effort\n"}
SINGLE = json.dumps({"topologyManagerPolicy": "single-numa-node"}, indent="\t")


def kubelet(*flags, pid=812, ids="812"):
    return {
        f"proc/{pid}/comm": "kubelet\n",
        f"proc/{pid}/status": f"Name:\tkubelet\nNSpid:\t{ids}\nNSpgid:\t{ids}\n",
        f"proc/{pid}/cmdline": "".join(f"{word}\0" for word in ("/usr/bin/kubelet", *flags)),
    }


@pytest.mark.parametrize(
    ("files", "named", "policy"),
    [
        pytest.param(USUAL, "", "best-effort", id="the-usual-file-where-no-process-is-found"),
        pytest.param(
            USUAL | kubelet("--config", "/etc/k.json") | {"etc/k.json": SINGLE},
            "",
            "single-numa-node",
            id="the-file-that-the-kubelet-was-given",
        ),
        pytest.param(USUAL | kubelet(), "", "none", id="a-kubelet-that-reads-no-file"),
        pytest.param(
            kubelet("--v=2", "--topology-manager-policy=restricted"),
            "",
            "restricted",
            id="only-flags",
        ),
        pytest.param(
            USUAL
            | kubelet("--config=/var/lib/kubelet/config.yaml", "--config-dir=/etc/k.d")
            | {"etc/k.d/10.conf": "topologyManagerPolicy: none", "etc/k.d/20/a.conf": SINGLE}
            | {"etc/k.d/30.conf.bak": "topologyManagerPolicy: restricted"},
            "",
            "single-numa-node",
            id="drop-ins",
        ),
        pytest.param(
            USUAL | kubelet("--topology-manager-policy=restricted", ids="812\t7"),
            "",
            "best-effort",
            id="a-pod-that-calls-itself-kubelet",
        ),
        pytest.param(
            kubelet("--config=/only/in/its/container") | {"etc/k.json": SINGLE},
            "/etc/k.json",
            "single-numa-node",
            id="a-named-file",
        ),
        pytest.param(
            {"var/lib/kubelet/config.yaml": "\ufeff---\r\ntopologyManagerPolicy: restricted\r\n"},
            "",
            "restricted",
            id="saved-on-windows",
        ),
    ],
)
def test_the_policy(files, named, policy, tmp_path):
    host = Host(DiskTree(write(tmp_path, files)))
    assert read_topology_manager(host, named, ROOTS).policy == policy


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        pytest.param({"etc/hostname": "n"}, "no kubelet process", id="nothing"),
        pytest.param(dict.fromkeys(USUAL, ""), "config.yaml is empty", id="empty"),
        pytest.param(USUAL | kubelet("--config=/etc/gone"), "/etc/gone cannot be read", id="gone"),
    ],
)
def test_a_policy_that_cannot_be_found_is_not_guessed(files, cause, tmp_path):
    with pytest.raises(Unreadable, match=f"{cause}.*topologyUpdater.kubeletConfigPath"):
        read_topology_manager(Host(DiskTree(write(tmp_path, files))), "", ROOTS)


def test_a_node_with_memory_and_no_cpu_and_arms_page_sizes(tmp_path):
    write_numa_nodes(tmp_path)
    files = {"cpulist": "\n", "distance": "80 80 10\n", "meminfo": "Node 2 MemTotal:  0 kB\n"}
    files |= {f"hugepages/hugepages-{size}kB/nr_hugepages": "1\n" for size in (64, 524288)}
    write(tmp_path / "sys/devices/system/node/node2", files)
    first, _, third = read_numa_nodes(Host(DiskTree(tmp_path)))
    assert first.cpus == {*range(8), *range(16, 24)}
    assert (third.cpus, third.distances) == (frozenset(), (80, 80, 10))
    assert third.memory == {"memory": 0, "hugepages-64Ki": 2**16, "hugepages-512Mi": 2**29}

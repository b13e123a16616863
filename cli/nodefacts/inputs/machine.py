"""The machine that --root, --gpus and --fake name."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nodefacts_agent.host.reader import Host, is_live
from nodefacts_agent.host.trees import SNAPSHOT_BASELINE, SNAPSHOT_GPUS, DiskTree, Tree
from nodefacts_agent.nvml.library import DRIVER_ROOTS, Finder, places_searched, real_nvml
from nodefacts_agent.reading.scanner import Machine
from nodefacts_core.base.errors import BadInput


def open_machine(
    node: str,
    root: Path | None,
    gpus: Path | None,
    fake: str | None,
    driver_root: Sequence[str],
    machine_type_file: str = "",
) -> Machine:
    machine = _open(node, root, gpus, fake, driver_root)
    return replace(machine, machine_type_file=machine_type_file)


def _open(
    node: str, root: Path | None, gpus: Path | None, fake: str | None, driver_root: Sequence[str]
) -> Machine:
    if fake is not None:
        if root or gpus:
            raise BadInput("--fake is a whole machine; give it without --root and --gpus")
        # Imported here, since the fakes and their YAML parser would cost every agent memory.
        from nodefacts_fakes.hardware.sysfs import fake_machine

        return fake_machine(fake, node)
    tree = _open_tree(root or Path("/"))
    live = is_live(tree)
    try:
        described = _described_gpus(tree, live, gpus)
    except OSError as error:
        raise BadInput(
            f"cannot read {SNAPSHOT_GPUS} in {root}: {error.strerror}; take the snapshot again"
        ) from None
    if described and gpus:
        # Imported here, since its YAML parser would cost every agent memory.
        from nodefacts_runtime.files import stamp_of

        # The file stands for the driver, so an edit of it is what calls for a probe.
        return Machine(tree, live, described, node, nvml_fingerprint=lambda _: stamp_of(gpus))
    if described:
        return Machine(tree, live, described, node)
    roots = (*driver_root, *DRIVER_ROOTS)
    return Machine(tree, live, real_nvml(roots), node, lambda host: places_searched(host, roots))


def recorded_annotations(machine: Machine) -> dict[str, str]:
    """Returns the annotations that a snapshot has recorded of its Node."""
    # Imported here, since the agent needs nothing else of a Node's model.
    from nodefacts_core.node.ownership import BASELINE

    if not machine.live:
        with suppress(OSError):
            return {BASELINE: machine.host().read(SNAPSHOT_BASELINE)}
    return {}


def _open_tree(root: Path) -> Tree:
    try:
        tree: Tree = DiskTree(root.absolute())
        if root.is_file():
            # Imported here, since tarfile would cost every agent memory.
            from nodefacts_agent.host.archives import load_tarball

            tree = load_tarball(root)
        names = tree.names("")
    except OSError as error:
        cause = f"cannot use {root} as the root: {error.strerror}"
        raise BadInput(f"{cause}; give --root a folder or a .tar.gz of a machine") from None
    if {"sys", "proc", "etc"}.isdisjoint(names):
        raise BadInput(
            f"{root} holds none of sys, proc and etc; give --root the top of a machine's files"
        )
    return tree


def _described_gpus(tree: Tree, live: bool, gpus: Path | None) -> Finder | None:
    recorded = not live and Host(tree).is_file(SNAPSHOT_GPUS)
    if not (gpus or recorded):
        return None
    # Imported here, since the fakes and their YAML parser would cost every agent memory.
    from nodefacts_fakes.hardware.gpus import fixed_nvml, nvml_from_file, parse_gpus

    if gpus:
        return nvml_from_file(gpus)
    return fixed_nvml(parse_gpus(Host(tree).read_whole(SNAPSHOT_GPUS), SNAPSHOT_GPUS))

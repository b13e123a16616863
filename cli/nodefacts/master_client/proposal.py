"""The user's policy files, packed for the master to try."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from nodefacts.inputs.policy import read_rules
from nodefacts_master.policy.files import read_gpu_files
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_runtime.files import read_part


def proposal(
    config: Sequence[Path],
    gpu_config: Path | None,
    rules: Sequence[Path],
    deleted: Sequence[str] = (),
) -> pb.DiffRequest:
    def files(contents: Iterable[tuple[str, bytes]]) -> list[pb.File]:
        return [pb.File(name=name, content=data) for name, data in contents]

    return pb.DiffRequest(
        config=files(map(read_part, config)),
        gpu_config=files(read_gpu_files(gpu_config)),
        gpu_config_is_folder=bool(gpu_config and gpu_config.is_dir()),
        rules=files(read_rules(rules)),
        deleted_rules=deleted,
    )

"""The files of --expect, packed for the master."""

import logging
from collections.abc import Sequence
from pathlib import Path

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import parse_config
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_runtime.files import read_part

log = logging.getLogger(__name__)


def expectation_files(paths: Sequence[Path]) -> list[pb.File]:
    """A file that expects nothing is refused, since every fleet would pass it."""
    files = []
    for name, data in map(read_part, paths):
        config, warnings = parse_config([(name, data)])
        for warning in warnings:
            log.warning("%s", warning)
        if not config.expectations:
            raise BadInput(
                f"{name} has no entry under the key `expect`; make one with "
                "`nodefacts expect NODE -l SELECTOR`"
            )
        files.append(pb.File(name=name, content=data))
    return files

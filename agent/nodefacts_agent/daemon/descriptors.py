"""Waiting in the event loop for a file descriptor to have data."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_readable(callback: Callable[[], None], *descriptors: int) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    for descriptor in descriptors:
        loop.add_reader(descriptor, callback)
    try:
        yield
    finally:
        for descriptor in descriptors:
            loop.remove_reader(descriptor)

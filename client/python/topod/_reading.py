"""Reads runs of bytes from files straight into their places, in few and large reads.

A cut of columns is one short run a row. One read takes hundreds of them, and what lies between
them goes to a scratch buffer: that is quicker than a read for each, from a disk or from its cache.
"""

import concurrent.futures
import contextlib
import dataclasses
import mmap
import os
import pathlib
import threading
from collections.abc import Generator, Iterator

from ._errors import Error

_MAX_GAP = 128 << 10  # runs that are further apart get a read each
_READ_SIZE = 8 << 20
_MAX_PARTS = 1024  # IOV_MAX
_THREADS = 8
_HUGE_PAGE = 2 << 20


@dataclasses.dataclass
class Read:
    """The bytes from `offset` up to `end` go to `parts`, one after another."""

    path: pathlib.Path
    offset: int
    end: int
    parts: list[memoryview]


def allocate(size: int) -> bytearray | mmap.mmap:
    """Zeros. Faulting small pages in would cost more than reading into them."""
    if size < _HUGE_PAGE:
        return bytearray(size)
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):  # a system without huge pages
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def plan(
    path: pathlib.Path, sources: range, targets: range, length: int, out: memoryview
) -> Iterator[Read]:
    """The reads that put the `length` bytes at each of `sources` at its target in `out`."""
    gap = sources.step - length
    if gap > _MAX_GAP or length > _READ_SIZE or len(sources) == 1:
        for source, target in zip(sources, targets, strict=True):
            for start in range(0, length, _READ_SIZE):
                end = min(start + _READ_SIZE, length)
                yield Read(path, source + start, source + end, [out[target + start : target + end]])
        return
    count = min(_READ_SIZE // sources.step + 1, _MAX_PARTS // 2)
    for first in range(0, len(sources), count):
        places = [out[target : target + length] for target in targets[first : first + count]]
        parts = [memoryview(bytearray(gap))] * (2 * len(places) - 1)
        parts[::2] = places
        yield Read(path, sources[first], sources[first + len(places) - 1] + length, parts)


def _perform(read: Read) -> None:
    try:
        with read.path.open("rb", buffering=0) as file:
            offset, parts = read.offset, read.parts
            while (offset := offset + (got := os.preadv(file.fileno(), parts, offset))) < read.end:
                if not got:
                    raise Error("FAILED_PRECONDITION", f"{read.path}: cut short while it was read")
                while got >= len(parts[0]):
                    got -= len(parts.pop(0))
                parts[0] = parts[0][got:]
    except OSError as error:
        raise Error("FAILED_PRECONDITION", f"{read.path}: {error.strerror}") from error


def perform(reads: Generator[Read, None, None], size: int) -> None:
    """Several at a time, if their `size` is worth it. They are planned only as they are needed."""
    lock = threading.Lock()

    def take() -> Read | None:
        with lock:
            return next(reads, None)

    def work() -> None:
        try:
            for read in iter(take, None):
                _perform(read)
        finally:
            with lock:
                reads.close()  # after a failure, the others stop too

    with concurrent.futures.ThreadPoolExecutor(_THREADS, "topod-read") as pool:
        others = [pool.submit(work) for _ in range(min(size // _READ_SIZE, _THREADS - 1))]
        work()
    for other in others:
        other.result()

"""Reads runs of bytes from files straight into their places, in few and large reads.

A cut of columns is one short run a row. Hundreds of rows are mapped at once and their runs copied
out: that is quicker than a read for each, from a disk or from its cache.
"""

import concurrent.futures
import contextlib
import dataclasses
import errno
import mmap
import os
import pathlib
import threading
from collections.abc import Generator, Iterator

from ._errors import Error

_MAX_GAP = 128 << 10  # runs that are further apart get a read each
_READ_SIZE = 8 << 20
_THREADS = 8
_HUGE_PAGE = 2 << 20
_MADV_POPULATE_READ = 22


@dataclasses.dataclass
class Read:
    """The `length` bytes at each of `sources` go to its target in `out`."""

    path: pathlib.Path
    sources: range
    targets: range
    length: int
    out: memoryview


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
    if sources.step - length > _MAX_GAP or length > _READ_SIZE:
        for source, target in zip(sources, targets, strict=True):
            for at in range(0, length, _READ_SIZE):
                here, there = (range(each + at, each + at + 1) for each in (source, target))
                yield Read(path, here, there, min(_READ_SIZE, length - at), out)
    elif length:
        count = _READ_SIZE // max(sources.step, length) + 1
        for at in range(0, len(sources), count):
            yield Read(path, sources[at : at + count], targets[at : at + count], length, out)


def _read_one(file: int, read: Read) -> None:
    rest = read.out[read.targets[0] :][: read.length]
    while rest:
        got = os.preadv(file, [rest], read.sources[0] + read.length - len(rest))
        if not got:
            raise EOFError
        rest = rest[got:]


def _map(file: int, start: int, end: int) -> mmap.mmap:
    """With every page present, so that a failure to read one is an exception, and not SIGBUS."""
    if end > os.fstat(file).st_size:
        raise EOFError
    flags = mmap.MAP_PRIVATE | getattr(mmap, "MAP_POPULATE", 0)
    mapped = mmap.mmap(file, end - start, flags, mmap.PROT_READ, offset=start)
    try:
        mapped.madvise(_MADV_POPULATE_READ)  # the flag lets other threads run, but tells no error
    except OSError as error:
        if error.errno != errno.EINVAL:  # which Linux says before 5.14
            raise OSError(errno.EIO, os.strerror(errno.EIO)) from error
    return mapped


def _read_many(file: int, read: Read) -> None:
    out, length = read.out, read.length
    start = read.sources[0] - read.sources[0] % mmap.ALLOCATIONGRANULARITY
    with _map(file, start, read.sources[-1] + length) as mapped, memoryview(mapped) as rows:
        for source, target in zip(read.sources, read.targets, strict=True):
            out[target : target + length] = rows[source - start : source - start + length]


def _perform(read: Read) -> None:
    try:
        with read.path.open("rb", buffering=0) as file:
            (_read_one if len(read.sources) == 1 else _read_many)(file.fileno(), read)
    except EOFError:
        raise Error("FAILED_PRECONDITION", f"{read.path}: cut short while it was read") from None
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

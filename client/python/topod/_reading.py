"""Reads runs of bytes from files straight into their places, in few and large reads.

A cut of columns is one short run a row. Hundreds of rows are mapped at once and their runs copied
out: that is quicker than a read for each, from a disk or from its cache.
"""

import concurrent.futures
import dataclasses
import errno
import itertools
import mmap
import os
import pathlib
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any

from ._errors import Error

_MAX_GAP = 128 << 10  # runs that are further apart get a read each
_READ_SIZE = 8 << 20
_THREADS = 8
_MADV_POPULATE_READ = 22


@dataclasses.dataclass
class Read:
    """The `length` bytes at each of `sources` go to its target in `out`."""

    path: pathlib.Path
    sources: range
    targets: range
    length: int
    out: memoryview


# Copies a read's runs out of a mapping, in which the first lies at this offset.
Copy = Callable[[Read, mmap.mmap, int], None]


def copy_in_python(read: Read, mapped: mmap.mmap, first: int) -> None:
    out, length, step = read.out, read.length, read.sources.step
    with memoryview(mapped) as rows:
        for source, target in zip(itertools.count(first, step), read.targets):
            out[target : target + length] = rows[source : source + length]


def copy_with_numpy(read: Read, mapped: mmap.mmap, first: int) -> None:
    """In half the time, and other threads run meanwhile."""
    from numpy import ndarray

    def runs(buffer: memoryview | mmap.mmap, at: int, step: int) -> Any:
        return ndarray((len(read.sources), read.length), "B", buffer, at, (step, 1))

    runs(read.out, read.targets[0], read.targets.step)[:] = runs(mapped, first, read.sources.step)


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


def _read_many(file: int, read: Read, copy: Copy) -> None:
    first = read.sources[0] % mmap.ALLOCATIONGRANULARITY
    with _map(file, read.sources[0] - first, read.sources[-1] + read.length) as mapped:
        copy(read, mapped, first)


def _perform(read: Read, copy: Copy) -> None:
    try:
        with read.path.open("rb", buffering=0) as file:
            if len(read.sources) == 1:
                _read_one(file.fileno(), read)
            else:
                _read_many(file.fileno(), read, copy)
    except EOFError:
        raise Error("FAILED_PRECONDITION", f"{read.path}: cut short while it was read") from None
    except OSError as error:
        raise Error("FAILED_PRECONDITION", f"{read.path}: {error.strerror}") from error


def perform(reads: Generator[Read, None, None], size: int, copy: Copy) -> None:
    """Several at a time, if their `size` is worth it. They are planned only as they are needed."""
    lock = threading.Lock()

    def take() -> Read | None:
        with lock:
            return next(reads, None)

    def work() -> None:
        try:
            for read in iter(take, None):
                _perform(read, copy)
        finally:
            with lock:
                reads.close()  # after a failure, the others stop too

    with concurrent.futures.ThreadPoolExecutor(_THREADS, "topod-read") as pool:
        others = [pool.submit(work) for _ in range(min(size // _READ_SIZE, _THREADS - 1))]
        work()
    for other in others:
        other.result()

"""Tells `topoctl exec` how far this worker has got in PyTorch's collectives.

A thread sends a few ProgressSamples (progress.proto) a second. It changes nothing in PyTorch, and
only reads its counters and its flight recorder. Those have private names: if one fails, it says so
and ends.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import random
import signal
import socket
import sys
import threading
import time
import zlib
from types import FrameType
from typing import Any, NamedTuple

PERIOD = 0.25
# Sampling takes at most this share of a core.
SAMPLING_SHARE = 1 / 400
WORKING, WAITING = 1, 2
# The limits of progress.proto.
MAX_PENDING, MAX_GROUPS, MAX_FIRSTS, MAX_NAME = 4, 16, 64, 64
RECORDERS = {"gloo": "_dump_fr_trace_json", "nccl": "_dump_nccl_trace_json"}
C10D = "torch.distributed.distributed_c10d"
# Where a thread blocks on other ranks, and gloo records nothing.
UNRECORDED_WAITS = {
    (C10D, "send"),
    (C10D, "recv"),
    (C10D, "monitored_barrier"),
    (C10D, "_new_process_group_helper"),
    ("torch.distributed.pipelining.schedules", "_wait_batch_p2p"),
}
RECORDER_SIZES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")


class Unwatchable(Exception):
    pass


# ---- Protobuf's wire format, since the worker may not have the package ----


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def fixed32(number: int, value: int) -> bytes:
    return varint(number << 3 | 5) + value.to_bytes(4, "little")


def members(ranks: list[int]) -> bytes:
    """The firsts, sizes and steps of a PendingOperation: 0 1 4 5 is 0, with steps 1 and 4."""
    firsts, digits = sorted(ranks), b""
    while len(firsts) > 1:
        step, size = firsts[1] - firsts[0], 2
        while size < len(firsts) and firsts[size] - firsts[size - 1] == step:
            size += 1
        if firsts != [first + i * step for first in firsts[::size] for i in range(size)]:
            break
        firsts, digits = firsts[::size], field(5, size) + field(6, step) + digits
    return (
        b"".join(field(4, rank) for rank in firsts) + digits if len(firsts) <= MAX_FIRSTS else b""
    )


def operation(group: int, sequence: int, name: str, ranks: list[int]) -> bytes:
    text = name.encode("ascii", "replace")[:MAX_NAME]
    return fixed32(1, group) + field(2, sequence) + field(3, text) + members(ranks)


# ---- PyTorch ----


class Group(NamedTuple):
    handle: Any
    entered: int  # with sends and receives, so members may differ
    timeout: float


def name_of(entry: dict[str, Any]) -> str:
    """With the size, where all members must give the same."""
    name = str(entry["profiling_name"]).partition(":")[2]
    if name in ("all_reduce", "broadcast") and len(entry["input_sizes"]) == 1:
        count = 1
        for size in entry["input_sizes"][0]:
            count *= size
        return f"{name}({entry['input_dtypes'][0].lower()}[{count}])"
    return name


class Torch:
    def __init__(self, c10d: Any) -> None:
        torch = sys.modules["torch"]
        self.c10d, self.native = c10d, getattr(torch._C, "_distributed_c10d", None)
        if not hasattr(self.native, RECORDERS["gloo"]):
            raise Unwatchable(f"it needs torch 2.8 or later, and this is {torch.__version__}")
        if next(filter(None, map(os.environ.get, RECORDER_SIZES)), "0") == "0":
            raise Unwatchable(f"PyTorch's flight recorder is off; unset {RECORDER_SIZES[0]}")
        place = str(c10d.get_rank()), str(c10d.get_world_size())
        if place != (os.environ["RANK"], os.environ["WORLD_SIZE"]):
            raise Unwatchable("PyTorch's rank and world size are not RANK and WORLD_SIZE")
        if not self.groups():
            raise Unwatchable(f"it needs gloo or nccl, and the backend is {c10d.get_backend()}")

    def groups(self) -> dict[tuple[str, str], Group]:
        """By backend and name. To keep the result would keep a destroyed group alive."""
        found = {}
        for handle in list(self.c10d._world.pg_map):
            for backend in map(handle._get_backend, handle._device_types):
                if backend.name() in RECORDERS:
                    entered = backend._get_sequence_number_for_group()
                    timeout = backend.options._timeout.total_seconds()
                    found[backend.name(), handle.group_name] = Group(handle, entered, timeout)
        return found

    def recorded(self, backend: str, entries: bool) -> Any:
        return json.loads(getattr(self.native, RECORDERS[backend])(entries, False))

    def blocked_frame(self) -> FrameType | None:
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
        place = frame and (frame.f_globals.get("__name__"), frame.f_code.co_name)
        return frame if place in UNRECORDED_WAITS else None

    def unrecorded(self) -> list[bytes]:
        frame = self.blocked_frame()
        if not frame:
            return []
        name, given = frame.f_code.co_name, frame.f_locals
        side = "dst" if name == "send" else "src"
        peer = given.get(side)
        if given.get(f"group_{side}") is not None:
            group = given["group"] or self.c10d._world.default_pg
            peer = self.c10d.get_global_rank(group, given[f"group_{side}"])
        return [operation(zlib.crc32(name.encode()), 0, name, [] if peer is None else [int(peer)])]

    def is_waiting(self, backends: set[str]) -> bool:
        for backend in backends:
            counts = self.recorded(backend, False)["pg_status"].values()
            if all(c["last_enqueued_collective"] == c["last_completed_collective"] for c in counts):
                continue
            # Gloo's may end out of order. To list NCCL's queries CUDA, which may spoil a capture.
            if backend == "nccl":
                return True
            if not all(each["retired"] for each in self.recorded(backend, True)["entries"]):
                return True
        return self.blocked_frame() is not None

    def collectives(self, groups: dict[tuple[str, str], Group]) -> tuple[bytes, bool]:
        """A Heartbeat's collectives and expires_in_ms, and whether anything is pending."""
        entered: dict[tuple[str, str], int] = {}
        oldest: dict[tuple[str, str], dict[str, Any]] = {}
        for backend in {backend for backend, _ in groups}:
            for entry in self.recorded(backend, True).get("entries", ()):
                key = backend, entry["process_group"][0]
                if key not in groups or not groups[key].entered:
                    continue
                entered.pop(key, None)
                entered[key] = entry["collective_seq_id"]
                if not entry["retired"] and entry["state"] != "completed":
                    oldest.setdefault(key, entry)
                elif backend == "nccl":
                    oldest.pop(key, None)  # they end in order, and parts of a batch never retire

        def id_of(key: tuple[str, str]) -> int:
            return zlib.crc32(":".join(key).encode())

        pending, expiries = self.unrecorded(), []
        for key, entry in oldest.items():
            ranks = [] if entry["is_p2p"] else self.c10d.get_process_group_ranks(groups[key].handle)
            sequence = 0 if entry["is_p2p"] else entry["collective_seq_id"]
            pending.append(operation(id_of(key), sequence, name_of(entry), ranks))
            expiries.append(entry["time_created_ns"] // 10**6 + entry["timeout_ms"])
        message = b"".join(field(1, each) for each in pending[:MAX_PENDING])
        for key in list(entered)[-MAX_GROUPS:]:
            message += fixed32(2, id_of(key)) + field(3, entered[key])
        expires_in = max(1, min(expiries) - time.time_ns() // 10**6) if expiries else 0
        return field(2, message) + field(3, expires_in), bool(pending)


# ---- The thread ----


class Reporter(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="topod-reporter", daemon=True)
        self.pid, self.stopped = os.getpid(), threading.Event()
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.path = os.environ["TOPOD_PROGRESS_SOCKET"]
        self.sender = field(1, int(os.environ["TOPOD_PROGRESS_WORKER"]))
        self.timeout = int(os.environ["TOPOD_PROGRESS_TIMEOUT_MS"]) / 1000
        # Not the module's own, which the program may have seeded.
        self.random = random.Random()
        self.torch: Torch | None = None
        self.moves, self.moved_at, self.must_look, self.sample_at = 0, 0.0, False, 0.0

    def send(self, news: bytes) -> bool:
        with contextlib.suppress(OSError):
            return bool(self.socket.sendto(self.sender + news, socket.MSG_DONTWAIT, self.path))
        return False

    def beat(self, torch: Torch) -> None:
        now, groups = time.monotonic(), torch.groups()
        moves = count_moves(groups)
        if moves != self.moves:
            self.moves, self.moved_at, self.must_look = moves, now, True
        shortest = min((group.timeout for group in groups.values()), default=0)
        heartbeat = field(1, moves) + field(4, int(shortest * 1000))

        look_again = self.must_look
        if (
            self.must_look
            and now - self.moved_at >= min(self.timeout, shortest or self.timeout) / 4
        ):
            collectives, look_again = torch.collectives(groups)
            if count_moves(torch.groups()) == moves:
                heartbeat += collectives
        if now >= self.sample_at:
            start = time.thread_time()
            waiting = torch.is_waiting({backend for backend, _ in groups})
            heartbeat += field(5, WAITING if waiting else WORKING)
            self.sample_at = now + (time.thread_time() - start) / SAMPLING_SHARE
        if self.send(field(3, heartbeat)):
            self.must_look = look_again

    def run(self) -> None:
        # A signal that this thread took would not interrupt the program's own calls.
        signal.pthread_sigmask(signal.SIG_BLOCK, set(signal.Signals))
        self.send(b"")
        failures = 0
        # At uneven times, so as not to keep step with the program.
        while not self.stopped.wait(PERIOD * self.random.uniform(0.7, 1.3)):
            try:
                c10d: Any = sys.modules.get(C10D)
                # It may still be being imported.
                if not self.torch and getattr(c10d, "is_initialized", bool)():
                    self.torch = Torch(c10d)
                if self.torch:
                    self.beat(self.torch)
                failures = 0
            except Exception as error:
                # One is to be expected if the program makes or destroys a group meanwhile.
                failures += 1
                if failures == 4:
                    reason = str(error) if isinstance(error, Unwatchable) else repr(error)
                    self.send(field(5, reason[:200].encode("ascii", "replace")))
                    return

    def stop(self) -> None:
        """A thread that is inside PyTorch when Python ends would abort the process."""
        if os.getpid() == self.pid:
            self.stopped.set()
            self.join(1)
            if self.torch:
                self.send(field(4, 1))


def count_moves(groups: dict[tuple[str, str], Group]) -> int:
    return 1 + len(groups) + sum(group.entered for group in groups.values())


def start() -> None:
    if not any(name in os.environ for name in RECORDER_SIZES):
        # The CPU runs far ahead of a GPU. Without one, fewer entries do, and are quicker.
        has_gpu = os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/kfd")
        os.environ[RECORDER_SIZES[0]] = "2000" if has_gpu else "64"
    reporter = Reporter()
    reporter.start()
    atexit.register(reporter.stop)


# The program's `import torch` is running this, and must not fail of it.
with contextlib.suppress(KeyError, ValueError, OSError, RuntimeError):
    start()

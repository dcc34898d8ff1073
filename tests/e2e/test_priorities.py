"""How the daemon's threads compete for a core. The benchmark shows what that does to latency."""

import collections
import os
import pathlib
import re

import pytest

from harness.wire import job_spec

KERNEL = tuple(map(int, re.match(r"(\d+)\.(\d+)", os.uname().release).groups()))


def by_thread_name(daemon, read):
    """What `read` says of the threads of each name. The coordinator's is topod."""
    daemon.connect().apply(job_spec())  # by its reply, the store and every loop have run
    found = collections.defaultdict(set)
    for thread in pathlib.Path(f"/proc/{daemon.process.pid}/task").iterdir():
        # From 1.50 on, libuv names the threads of its pool itself.
        name = (thread / "comm").read_text().strip().replace("libuv-worker", "topod-pool")
        found[name].add(read(thread))
    return found


def test_only_the_pool_and_the_store_have_a_smaller_share(start_daemon):
    daemon = start_daemon(prefix=["nice", "-n", "3"])
    nice = by_thread_name(daemon, lambda thread: os.getpriority(os.PRIO_PROCESS, int(thread.name)))
    given = min(os.getpriority(os.PRIO_PROCESS, 0) + 3, 19)
    assert nice["topod"] == nice["topod-loop"] == {given}
    assert nice["topod-pool"] == nice["topod-store"] == {min(given + 10, 19)}


def slice_of(thread):
    sched = thread / "sched"
    found = sched.exists() and re.search(r"se\.slice\s*:\s*(\d+)", sched.read_text())
    if KERNEL < (6, 12) or not found or os.sched_getscheduler(0) != os.SCHED_OTHER:
        pytest.skip("threads cannot choose or show their time slices here")
    return int(found[1])


def test_the_loops_have_the_shortest_slices_and_so_preempt_the_rest(daemon):
    slices = by_thread_name(daemon, slice_of)
    (of_loops,) = slices["topod-loop"]
    assert all(max(slices[name]) > of_loops for name in ("topod", "topod-pool", "topod-store"))

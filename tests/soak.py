"""Keeps a daemon under steady churn, and fails if its memory or its descriptors grow.

Each round applies jobs, joins hosts on new connections, runs them, loses one, reconnects another,
watches, queries and deletes. Every answer is checked. TOPOD_TEST_BUILD names the build folder.
"""

import argparse
import contextlib
import itertools
import pathlib
import random
import statistics
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).parent / "e2e"))

from harness.daemon import Daemon  # noqa: E402
from harness.etcd import Etcd  # noqa: E402
from harness.hosts import join, launch, wait_for_status, watch  # noqa: E402
from harness.waiting import eventually  # noqa: E402
from harness.wire import Client, job_spec, refused  # noqa: E402

FLAGS = ["--grace-period", "300ms", "--keep-revisions", "10"]
# Names are used again, as the store keeps the last revision number of each for ever.
JOB_NAMES = 4
ROUND_SECONDS = 0.5
# What malloc and SQLite's cache may still take after the first quarter of the soak.
SLACK_KIB = 512


def run_with_a_loss(connect, admin, job, size, rng):
    """A dealt job's whole life."""
    admin.apply(job_spec(job, tp=2, dp=size))
    watcher = watch(connect(), job)
    fields = {"devices": 2, "max_restarts": 1, "fingerprint": "soak"}
    names = [f"gpu{number}" for number in sorted(rng.sample(range(10**6), size))]
    joined = {name: join(connect(), job, name, **fields) for name in rng.sample(names, size)}
    hosts = [joined[name] for name in names]
    assert [host.ranks()[0] for host in hosts] == list(range(0, 2 * size, 2))
    spare = join(connect(), job, "spare", **fields)
    with refused("FAILED_PRECONDITION"):
        join(admin, job, f"stranger{rng.getrandbits(32)}")
    launch(hosts)

    hosts[0] = hosts[0].reconnect(connect())
    hosts[0].step("RUN")
    lost = rng.randrange(size)
    hosts[lost].drop()
    hosts[lost] = spare
    order = launch(hosts, 2)[lost]
    assert order.ranks == [2 * lost, 2 * lost + 1]
    watcher.until(lambda state: state.revision == order.revision and state.ready)
    for rank in range(2 * size):
        reply = admin.call("GetRank", job=job, revision=order.revision, worker={"rank": rank})
        assert reply.host == hosts[rank // 2].name

    for host in hosts:
        host.report("SUCCEEDED")
    for host in hosts:
        host.step("FINISH")
        host.leave()
    wait_for_status(admin, job, present="", missing="")
    admin.call("DeleteJob", job=job, force=True)
    with refused("NOT_FOUND"):
        watcher.end()


def change_the_resident(admin, resident, watcher, size):
    """A job that is never deleted, with a host and a watcher that never leave."""
    spec = job_spec("resident", tp=2, dp=size, hosts="n[0-99]", devices_per_host=2)
    revision = admin.apply(spec, force=True).job.revision
    watcher.until(lambda state: state.revision == revision)
    assert resident.until(lambda reply: reply.revision == revision).rank_count == 2 * size
    del watcher.replies[:-1], resident.replies[:-1]


def soak(daemon, seconds, rng):
    """Returns the daemon's memory in KiB after each round."""
    admin = daemon.connect()
    admin.apply(job_spec("resident", hosts="n0"))
    resident, watcher = join(admin, "resident", "n0"), watch(admin, "resident")
    descriptors = daemon.descriptors()
    samples, start = [], time.monotonic()
    for number in itertools.count():
        with contextlib.ExitStack() as stack:

            def connect(stack=stack):
                return stack.enter_context(Client(daemon.address))

            run_with_a_loss(connect, admin, f"job{number % JOB_NAMES}", rng.randint(2, 8), rng)
            change_the_resident(admin, resident, watcher, rng.randint(1, 100))
        eventually(lambda: daemon.descriptors() <= descriptors, f"{descriptors} descriptors")
        samples.append(daemon.memory_kib())
        elapsed = time.monotonic() - start
        if number % 100 == 0:
            print(f"{elapsed:6.0f} s  round {number:5}  {samples[-1]} KiB", flush=True)
        if elapsed >= seconds and len(samples) >= 4:
            print(f"{len(samples)} rounds, each ending with at most {descriptors} descriptors")
            return samples
        time.sleep(max(0, len(samples) * ROUND_SECONDS - elapsed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--etcd", action="store_true", help="use an etcd of its own, not SQLite")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        flags = FLAGS
        if options.etcd:
            etcd = stack.enter_context(contextlib.closing(Etcd(f"{folder}/etcd")))
            flags = [*flags, "--store", etcd.start().url()]
        daemon = stack.enter_context(contextlib.closing(Daemon(folder, *flags))).start()
        samples = soak(daemon, 60 * options.minutes, random.Random(options.seed))
    size = len(samples) // 4
    quarters = [statistics.median(samples[i * size : (i + 1) * size]) for i in range(4)]
    print("median KiB in each quarter:", *(f"{each:.0f}" for each in quarters))
    growth = quarters[3] - quarters[1]
    if growth > SLACK_KIB:
        sys.exit(f"memory grew by {growth:.0f} KiB after warming up; the limit is {SLACK_KIB}")


if __name__ == "__main__":
    main()

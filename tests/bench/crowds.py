"""Rows about many clients at once: watchers, hosts that join and go, and storms."""

import concurrent.futures
import contextlib
import itertools
import threading
import time

import processes
import questions
from questions import decode, encode, field
from report import Table

from harness import wire
from harness.certs import Authority

WATCH_CONNECTIONS = 100


def _watch_topod(run, table, streams):
    with processes.topod(run.scratch) as server:
        client = server.daemon.connect()
        client.apply(wire.job_spec(dp=1))
        target = questions.Target(server, wire.path("Watch"), [encode("WatchRequest", job="job")])
        with target.load(run.scratch, WATCH_CONNECTIONS, streams) as load:
            load.open(both_ways=False)
            for revision in range(2, 2 + run.rounds):
                before = server.cpu_us()
                client.apply(wire.job_spec(dp=revision))
                load.wait_for(encode("WatchResponse", job="job", revision=revision))
                table.add("topod", (server.cpu_us() - before) / (WATCH_CONNECTIONS * streams))
            (reply,) = set(load.replies())
    assert decode("WatchResponse", reply).rank_count == revision
    return len(reply)


def _watch_etcd(run, table, streams, size):
    with processes.etcd(run.scratch) as server:
        target = questions.Target(server, "/etcdserverpb.Watch/Watch", [field(1, field(1, b"job"))])
        with target.load(run.scratch, WATCH_CONNECTIONS, streams) as load:
            load.open(both_ways=True)
            for revision in range(run.few_rounds):
                value = f"revision {revision}".encode().ljust(size)
                before = server.cpu_us()
                server.member.put("job", value)
                load.wait_for(value)
                table.add("etcd", (server.cpu_us() - before) / (WATCH_CONNECTIONS * streams))


def watch(run):
    streams = run.scaled(1000)
    table = Table(f"Server CPU a watcher, one change to {WATCH_CONNECTIONS * streams:,}", "µs")
    _watch_etcd(run, table, streams, _watch_topod(run, table, streams))
    return [table.at_most("topod", 5).at_most("topod", 1, "etcd")]


def _hosts(server, prefix, count):
    """Hosts that the job does not list."""
    hosts = [{"name": f"{prefix}{n}", "process_id": f"{n}", "devices": 8} for n in range(count)]
    requests = [encode("JoinRequest", job="job", host=host) for host in hosts]
    return questions.Target(server, wire.path("Join"), requests)


def _join(run, count):
    """They join, each on its own connection, until all have ranks."""
    with processes.topod(run.scratch) as server:
        server.daemon.connect().apply(wire.job_spec(tp=8, dp=count))
        with _hosts(server, "gpu", count).load(run.scratch, count) as load:
            before = server.cpu_us()
            load.open(both_ways=True)
            load.wait_for(encode("Readiness", ready=True, present_ranks=8 * count))
            cost = server.cpu_us() - before
            replies = [decode("JoinResponse", reply) for reply in load.replies()]
    assert [rank for reply in replies for rank in reply.ranks] == list(range(8 * count))
    return cost / 1000


def join(run):
    table = Table("Server CPU for all hosts to join and get their ranks", "ms")
    few, many = run.scaled(16_384) // 10, run.scaled(16_384)
    for _ in range(run.rounds):
        for count in (few, many):
            table.add(f"{count:,} hosts", _join(run, count))
    return [table.at_most(f"{many:,} hosts", 12, f"{few:,} hosts")]


def _replace(run, count):
    """The CPU and the revisions, from when all hosts hang up until spares have their ranks."""
    with processes.topod(run.scratch, "--grace-period", "1s") as server:
        client = server.daemon.connect()
        client.apply(wire.job_spec(tp=8, dp=count))
        with _hosts(server, "spare", count).load(run.scratch, count) as standing_by:
            with _hosts(server, "gpu", count).load(run.scratch, count) as lost:
                lost.open(both_ways=True)
                lost.wait_for(encode("Readiness", ready=True, present_ranks=8 * count))
                standing_by.open(both_ways=True)
                standing_by.wait_for(encode("JoinResponse", spare=True))
                revision = client.call("GetStatus", job="job").revision
                before = server.cpu_us()
            standing_by.wait_for(b"/7")  # of its last device
            cost = server.cpu_us() - before
            replies = [decode("JoinResponse", reply) for reply in standing_by.replies()]
    assert sorted(rank for reply in replies for rank in reply.ranks) == list(range(8 * count))
    return cost / 1000, max(reply.revision for reply in replies) - revision


def spares(run):
    cpu = Table("Server CPU when all hosts hang up at once, and as many spares take over", "ms")
    revisions = Table("What that adds to the job", "revisions")
    few, many = run.scaled(800), run.scaled(8000)
    for _ in range(run.few_rounds):
        for count in (few, many):
            for table, value in zip((cpu, revisions), _replace(run, count), strict=True):
                table.add(f"{count:,} hosts", value)
    cpu.at_most(f"{many:,} hosts", 12, f"{few:,} hosts")
    return [cpu, revisions.at_most(f"{many:,} hosts", 1)]


@contextlib.contextmanager
def meanwhile(work):
    """Does `work` again and again in a thread."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            work()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        running.result()


def _large_applies():
    """Specs of nearly the 3 MiB that are allowed, each of which changes the job."""
    names = [f"node{rank // 8:06}/{rank % 8}" for rank in range(200_000)]
    devices = {"name": "large", "num_devices": len(names), "device": names}
    specs = [wire.job_spec("large", tp=tp, dp=len(names) // tp, devices=devices) for tp in (4, 8)]
    return itertools.cycle([encode("ApplyJobRequest", spec=spec) for spec in specs])


def applies(run):
    table = Table("p99 latency of queries, sent one a millisecond", "µs")
    count, requests = run.scaled(1500), _large_applies()
    with processes.topod(run.scratch) as server:
        client = server.daemon.connect()
        # Parsing the replies here would take a core from the queries' own client.
        unparsed, applied = client.channel.unary_unary(wire.path("ApplyJob")), []

        def apply():
            applied.append(len(unparsed(next(requests))))

        with questions.ranks_of(run.scratch, server).load(run.scratch, 16) as load:
            load.call(64)
            for _ in range(run.rounds):
                table.add("quiet", load.pace(count)["p99_ns"] / 1000)
                with meanwhile(apply):
                    table.add("during applies", load.pace(count)["p99_ns"] / 1000)
        assert client.call("GetRank", job="large", worker={"rank": 0}).revision == len(applied)
    return [table.at_most("during applies", 3, "quiet")]


def storm(run):
    count = run.scaled(2000)
    table = Table(f"Slowest health probe while {count:,} TLS clients arrive", "ms")
    authority = Authority(run.scratch.path())
    flags = [*authority.server().daemon_flags, "--health-listen", "127.0.0.1:0"]
    with processes.topod(run.scratch, *flags) as server:
        target = questions.ranks_of(run.scratch, server, authority=authority)
        times = []

        def probe():
            """As kubelet does: on a new connection each time."""
            start = time.monotonic()
            with wire.Client(address) as kubelet:
                assert kubelet.call("Health.Check").status == 1
            times.append(time.monotonic() - start)
            time.sleep(0.02)

        address = server.daemon.health_address
        for _ in range(run.few_rounds):
            times.clear()
            with target.load(run.scratch, count) as load, meanwhile(probe):
                load.call(count)
            table.add("topod", 1000 * max(times))
    kubelet_timeout_ms = 1000
    return [table.at_most("topod", kubelet_timeout_ms)]

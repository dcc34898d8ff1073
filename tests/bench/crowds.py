"""Rows about many clients at once: watchers, joining hosts, storms, and a launch."""

import concurrent.futures
import contextlib
import itertools
import socket
import subprocess
import threading
import time

import processes
import questions
from questions import decode, encode, field
from report import Table

from harness import wire
from harness.certs import Authority
from harness.paths import TOPOCTL, clean_environment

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


def _join(run, count):
    """Hosts that the job does not list join, each on its own connection, until all have ranks."""
    hosts = [{"name": f"gpu{n}", "process_id": f"{n}", "devices": 8} for n in range(count)]
    requests = [encode("JoinRequest", job="job", host=host) for host in hosts]
    with processes.topod(run.scratch) as server:
        server.daemon.connect().apply(wire.job_spec(tp=8, dp=count))
        target = questions.Target(server, wire.path("Join"), requests)
        with target.load(run.scratch, count) as load:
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


@contextlib.contextmanager
def _meanwhile(work):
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
                with _meanwhile(apply):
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
            with target.load(run.scratch, count) as load, _meanwhile(probe):
                load.call(count)
            table.add("topod", 1000 * max(times))
    kubelet_timeout_ms = 1000
    return [table.at_most("topod", kubelet_timeout_ms)]


HOSTS = 8
# The same for both launchers, and too small to count.
WORKER = ["sh", "-c", 'echo "$RANK of $WORLD_SIZE"']


def _until_ranks_known(commands):
    options = {"stderr": subprocess.DEVNULL, "env": clean_environment()}
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(processes.child(*each, **options)) for each in commands]
        lines = [host.stdout.readline().split("]")[-1].strip(": \n") for host in hosts]
        end = time.monotonic()
        assert sorted(lines) == [f"{rank} of {HOSTS}" for rank in range(HOSTS)], lines
        for host in hosts:
            host.terminate()
    return end


def _launch_with_topod(run):
    """Starting the daemon and applying the job are counted too."""
    start = time.monotonic()
    with processes.topod(run.scratch) as server:
        server.daemon.ctl("apply", "job", "--dp", HOSTS)
        launcher = [TOPOCTL, "--server", server.address, "exec", "job", "--address", "127.0.0.1"]
        commands = [
            [*launcher, "--host", f"h{n}", "--devices", 1, "--", *WORKER] for n in range(HOSTS)
        ]
        return _until_ranks_known(commands) - start


def _launch_with_torchrun(run):
    with socket.create_server(("127.0.0.1", 0)) as free:
        endpoint = f"127.0.0.1:{free.getsockname()[1]}"
    flags = [f"--nnodes={HOSTS}", "--rdzv-backend=c10d", f"--rdzv-endpoint={endpoint}"]
    flags += ["--rdzv-id=job", "--local-addr=127.0.0.1", f"--log-dir={run.scratch.path()}"]
    command = [run.torch_python, "-m", "torch.distributed.run", *flags, "--no-python", *WORKER]
    start = time.monotonic()
    return _until_ranks_known([command] * HOSTS) - start


def launch(run):
    table = Table(f"From launch until all ranks are known, {HOSTS} hosts", "ms")
    for _ in range(run.few_rounds):
        table.add("topoctl exec", 1000 * _launch_with_topod(run))
        if run.torch_python:
            table.add("torchrun", 1000 * _launch_with_torchrun(run))
    return [table.at_most("topoctl exec", 1 / 5, "torchrun")]

"""Rows about --hang-timeout: how soon a verdict comes, and what watching and judging cost."""

import contextlib
import signal
import subprocess
import time

import processes
import questions
from questions import decode, encode
from report import Table

from harness import wire
from harness.paths import TOPOCTL, clean_environment
from harness.relay import Relay

TIMEOUT_S = 3
QUIET_S = 15
SETTLE_S = 5

# Rank 0 prints when it starts to wait.
HANG = """
import time, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
time.sleep(1000 * dist.get_rank())
print("at", time.monotonic(), flush=True)
dist.barrier()
"""

# For each number that it reads, it trains for so many steps and prints how long one took, and
# the CPU seconds that the reporter's thread has had so far.
TRAIN = """
import sys, threading, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
layers = [torch.nn.Linear(512, 512) for _ in range(4)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers), bucket_cap_mb=1)
optimizer, batch = torch.optim.SGD(model.parameters(), lr=0), torch.ones(128, 512)
for line in sys.stdin:
    dist.barrier()
    start = time.monotonic()
    for _ in range(int(line)):
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    print("took", (time.monotonic() - start) / int(line), flush=True)
    others = [each.ident for each in threading.enumerate()[1:]]
    print("cpu", sum(time.clock_gettime(time.pthread_getcpuclockid(each)) for each in others))
"""


@contextlib.contextmanager
def _pair(run, server, job, script, *flags, through=None):
    """Two hosts with a rank each."""
    server.daemon.ctl("apply", job, "--dp", 2)
    launcher = [TOPOCTL, "--server", through or server.address, "exec", job, *flags]
    worker = ["--address", "127.0.0.1", "--devices", 1, "--", run.torch_python, "-c", script]
    environment = clean_environment(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS=1)
    options = {"env": environment, "stderr": subprocess.DEVNULL}
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(processes.child(*launcher, "--host", host, *worker, **options))
            for host in ("n0", "n1")
        ]


def _figure(host, word):
    return next(float(line.split()[-1]) for line in host.stdout if word in line)


def _delay(run, server, table):
    client = server.daemon.connect()
    for number in range(run.few_rounds):
        job = f"hang-{number}"
        with _pair(run, server, job, HANG, "--hang-timeout", TIMEOUT_S) as hosts:
            start = _figure(hosts[0], "at ")
            ended = next(each.run for each in client.stream("Watch", job=job) if each.run.cause)
            table.add("topod", time.monotonic() - start - TIMEOUT_S)
        assert list(ended.failed_ranks) == [1], ended.cause


def _train(hosts, steps):
    for host in hosts:
        print(steps, file=host.stdin, flush=True)
    return max(_figure(host, "took ") for host in hosts)


def _watchers_cpu(hosts):
    """Seconds so far, of a launcher and of the reporter in its worker. It follows a `_train`."""
    launchers = sum(processes.Server(host.pid, None).cpu_us() for host in hosts) / 1e6
    return (launchers + sum(_figure(host, "cpu ") for host in hosts)) / len(hosts)


def _steps(run, server, times, shares, traffic):
    with contextlib.ExitStack() as stack:
        pairs, sent = {}, {"unwatched": [], "watched": []}
        for name, flags in ("unwatched", []), ("watched", ["--hang-timeout", "1m"]):
            relay = stack.enter_context(contextlib.closing(Relay(server.address)))
            relay.on_request = lambda data, name=name: sent[name].append(len(data)) or data
            pair = _pair(run, server, name, TRAIN, *flags, through=relay.address)
            pairs[name] = stack.enter_context(pair)
            _train(pairs[name], 20)
        for _ in range(4 * run.rounds):
            times.add("watched", 1000 * _train(pairs["watched"], 50))
            # Else the watching would go on, and slow these steps too.
            for host in pairs["watched"]:
                host.send_signal(signal.SIGTSTP)
            times.add("unwatched", 1000 * _train(pairs["unwatched"], 50))
            for host in pairs["watched"]:
                host.send_signal(signal.SIGCONT)
        for name, hosts in pairs.items():
            steps = int(QUIET_S / _train(hosts, 50))
            sent[name].clear()
            before = _watchers_cpu(hosts)
            seconds = steps * _train(hosts, steps)
            shares.add(name, 100 * (_watchers_cpu(hosts) - before) / seconds)
            traffic.add(name, sum(sent[name]) / len(hosts) / seconds)


def _host(number, **report):
    host = {"name": f"gpu{number}", "process_id": f"{number}", "devices": 8}
    report |= {"attempt": 1, "state": "WORKER_STATE_READY", "master_port": 1}
    return encode("JoinRequest", job="job", host=host, report=report)


def _stalled(number, count, still_ms):
    """The last rank sleeps. Its tp group waits for it, and all others in their dp groups."""
    stalls = []
    for rank in range(8 * number, 8 * number + 8):
        group = {"group": 1, "firsts": [8 * number], "sizes": [8], "steps": [1]}
        if number < count - 1:
            group = {"group": 2, "firsts": [rank % 8], "sizes": [count], "steps": [8]}
        pending = [group | {"sequence": 9, "name": "all_reduce(bfloat16[16777216])"}]
        seen = {"pending": pending[: rank < 8 * count - 1], "groups": [1, 2], "entered": [8, 8]}
        stalls.append({"rank": rank, "state": 1, "still_ms": still_ms, "collectives": seen})
    return _host(number, progress={"timeout_ms": 60_000, "stalls": stalls})


@contextlib.contextmanager
def _running(run, count):
    with processes.topod(run.scratch) as server:
        server.daemon.connect().apply(wire.job_spec(tp=8, dp=count))
        requests = [_host(number) for number in range(count)]
        with questions.Target(server, wire.path("Join"), requests).load(run.scratch, count) as load:
            load.open(both_ways=True)
            load.wait_for(encode("JoinResponse", step="STEP_RUN", attempt=1))
            yield server, load


def _crowd(run, count, quiet, judging):
    """Advancing hosts do as real ones: they tell their shares, and then nothing. See `watching`."""
    progress = {"timeout_ms": 60_000, "waiting_percent": [30] * 8}
    # Beforehand, since no ping is answered meanwhile.
    idle = [_host(number) for number in range(count)]
    advancing = [_host(number, progress=progress) for number in range(count)]
    early, late = ([_stalled(n, count, ms) for n in range(count)] for ms in (30_000, 60_000))
    with _running(run, count) as (server, load):
        for name, reports in ("idle", idle), ("advancing", advancing):
            load.send(reports)
            load.idle(SETTLE_S)
            quiet.add(name, server.cost_us(load.idle, QUIET_S) / 1000)
        before = server.cpu_us()
        load.send(early)
        load.idle(SETTLE_S)
        between = server.cpu_us()
        load.send(late)
        load.wait_for(f"rank {8 * count - 1} hangs".encode())
        judging.add("taking the stalls", (between - before) / 1000)
        judging.add("from time-out to all told", (server.cpu_us() - between) / 1000)
        assert decode("JoinResponse", load.replies()[0]).run.failed_host == f"gpu{count - 1}"


def watching(run):
    delay = Table("From a hang's time-out until the verdict, on real PyTorch", "s")
    times = Table("A step of DDP on gloo", "ms")
    shares = Table("CPU of a launcher and of its worker's reporter, while it trains", "% of a core")
    traffic = Table("What a host that is training sends the daemon", "bytes a second")
    if run.torch_python:
        with processes.topod(run.scratch) as server:
            _delay(run, server, delay)
            _steps(run, server, times, shares, traffic)
    return [delay.at_most("topod", 5), times.at_most("watched", 1.01, "unwatched"), shares, traffic]


def verdicts(run):
    count = run.scaled(16_384)
    quiet = Table(f"Server CPU in {QUIET_S} s, with {count:,} hosts running", "ms")
    judging = Table(f"Server CPU for a hang of {8 * count:,} ranks", "ms")
    for _ in range(run.long_rounds):
        program = [processes.PROGRAMS / "verdict", str(count // 16)]
        judging.add("the verdict", float(subprocess.check_output(program)))
        _crowd(run, count, quiet, judging)
    return [quiet.at_most("advancing", 1, "idle"), judging.at_most("the verdict", 1000)]

"""The row about a launch and a restart, under topoctl exec and under torchrun."""

import contextlib
import os
import signal
import socket
import subprocess
import time

import processes
from report import Table

from harness.paths import TOPOCTL, clean_environment

HOSTS = 8
# The same for both launchers, and too small to count. It lasts as long as its input.
WORKER = b'echo "$RANK of $WORLD_SIZE $$"; exec cat'
SETTLING_SECONDS = 0.5


def _started_workers(hosts):
    """Waits for a new worker on each host, and returns their process ids."""
    lines = [host.stdout.readline().split() for host in hosts]
    expected = [[f"{rank}", "of", f"{HOSTS}"] for rank in range(HOSTS)]
    assert sorted(words[:3] for words in lines) == expected, lines
    return [int(words[3]) for words in lines]


def _launch_and_restart(commands, start):
    """The seconds from `start` until every worker runs, and from the death of one until again."""
    options = {"stderr": subprocess.DEVNULL, "env": clean_environment()}
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(processes.child(*each, **options)) for each in commands]
        workers = _started_workers(hosts)
        launching = time.monotonic() - start
        time.sleep(SETTLING_SECONDS)
        death = time.monotonic()
        os.kill(workers[HOSTS // 2], signal.SIGKILL)
        _started_workers(hosts)
        return launching, time.monotonic() - death


def _with_topod(run, worker):
    """Starting the daemon and applying the job are counted too."""
    start = time.monotonic()
    with processes.topod(run.scratch) as server:
        server.daemon.ctl("apply", "job", "--dp", HOSTS)
        launcher = [TOPOCTL, "--server", server.address, "exec", "job", "--address", "127.0.0.1"]
        launcher += ["--devices", 1, "--max-restarts", 3]
        commands = [[*launcher, "--host", f"h{n}", "--", *worker] for n in range(HOSTS)]
        return _launch_and_restart(commands, start)


def _with_torchrun(run, worker):
    with socket.create_server(("127.0.0.1", 0)) as free:
        endpoint = f"127.0.0.1:{free.getsockname()[1]}"
    flags = [f"--nnodes={HOSTS}", "--rdzv-backend=c10d", f"--rdzv-endpoint={endpoint}"]
    flags += ["--rdzv-id=job", "--local-addr=127.0.0.1", f"--log-dir={run.scratch.path()}"]
    flags += ["--max-restarts=3", "--no-python"]
    command = [run.torch_python, "-m", "torch.distributed.run", *flags, *worker]
    return _launch_and_restart([command] * HOSTS, time.monotonic())


def launch(run):
    tables = (
        Table(f"From launch until all ranks are known, {HOSTS} hosts", "ms"),
        Table(f"From a worker's death until all are started again, {HOSTS} hosts", "ms"),
    )
    worker = ["sh", run.scratch.file(WORKER)]
    launchers = {"topoctl exec": _with_topod}
    if run.torch_python:
        launchers["torchrun"] = _with_torchrun
    for _ in range(run.few_rounds):
        for name, measure in launchers.items():
            for table, seconds in zip(tables, measure(run, worker), strict=True):
                table.add(name, 1000 * seconds)
    return [
        table.at_most("topoctl exec", limit, "torchrun")
        for table, limit in zip(tables, (1 / 5, 1 / 10), strict=True)
    ]

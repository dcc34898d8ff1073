"""Hangs of real PyTorch on gloo, in a script that has never heard of topod."""

import pytest

from harness.paths import ml_python
from harness.waiting import eventually
from harness.wire import job_spec

pytestmark = pytest.mark.heavy

# The last rank does argv[1] at its third step. The rest of a step is a tp and a dp all_reduce.
TRAIN = """
import ctypes, datetime, os, signal, sys, time
import torch, torch.distributed as dist

dist.init_process_group("gloo")
rank, size, tp_size = dist.get_rank(), dist.get_world_size(), int(os.environ["TP"])
timeout = datetime.timedelta(seconds=float(os.environ.get("OWN_TIMEOUT", 1800)))
grid = torch.arange(size).view(-1, tp_size)
tp = [dist.new_group(ranks, timeout) for ranks in grid.tolist()][rank // tp_size]
dp = [dist.new_group(ranks, timeout) for ranks in grid.T.tolist()][rank % tp_size]
x = torch.ones(4)

def misbehave():
    exec(sys.argv[1])

for step in range(10**9):
    if step == 2 and rank == size - 1:
        misbehave()
    exec(os.environ.get("EACH_STEP", ""))
    x[0] = step >= 3 and os.path.exists("stop")
    dist.all_reduce(x, dist.ReduceOp.MAX, tp)
    dist.all_reduce(x, dist.ReduceOp.MAX, dp)
    if x[0]:
        break
    time.sleep(0.02)
dist.destroy_process_group()
"""
SLEEP = "time.sleep(1000)"


@pytest.fixture
def train(daemon, launch, tmp_path):
    """Hosts n0 and n1, with a tp group each."""
    (tmp_path / "train.py").write_text(TRAIN)

    def start(fault, tp=1, hang_timeout="2s", **env):
        daemon.connect().apply(job_spec(tp=tp, dp=2))
        flags = ["--address", "127.0.0.1", "--devices", tp, "--hang-timeout", hang_timeout]
        env |= {"GLOO_SOCKET_IFNAME": "lo", "TP": tp}
        command = [ml_python(), "train.py", fault]
        return [launch(name, command, *flags, env=env) for name in ("n0", "n1")]

    return start


def verdict(daemon, hosts, *words):
    """Holds that every host has named the cause, and returns the run."""
    eventually(lambda: all(host.process.poll() is not None for host in hosts), timeout=180)
    run = daemon.ctl_json("status", "job")["run"]
    assert [word for word in words if word not in run["cause"]] == [], run["cause"]
    for host in hosts:
        host.exits(1, run["cause"])
    assert run["outcome"] == "OUTCOME_HUNG"
    return run


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (SLEEP, "rank 1 hangs: "),
        ("ctypes.PyDLL(None).pause(); ctypes.PyDLL(None).pause()", "holds the GIL"),
        ("os.kill(os.getpid(), signal.SIGSTOP); " + SLEEP, "is suspended"),
    ],
    ids=["asleep", "holding the GIL", "stopped"],
)
def test_the_rank_that_is_waited_for_is_named_with_its_stack(daemon, train, fault, words):
    # To be missed, its reporter must first have been heard.
    hosts = train(fault, EACH_STEP="step == 0 and time.sleep(1.5)")
    run = verdict(daemon, hosts, "n1: rank 1 hangs", words, "#3 of dp group 0-1")
    assert (run["failed_host"], run["failed_ranks"]) == ("n1", [1])
    assert run["hang"]["collective"] == "all_reduce(float[4]) #3"
    assert "the stack of rank 1:" in hosts[1].log and "in misbehave" in hosts[1].log
    assert "stack" not in hosts[0].log and "topod_reporter" not in hosts[1].log


def test_a_chain_of_waits_across_tp_and_dp_leads_to_its_end(daemon, train):
    hosts = train(SLEEP, tp=2)
    run = verdict(daemon, hosts, "n1: rank 3 hangs")
    assert run["failed_ranks"] == [3]
    assert hosts[1].log.count("the stack of") == 1


def test_ranks_in_different_collectives_are_both_named(daemon, train):
    hosts = train("dist.broadcast(x, 0, dp)")
    run = verdict(daemon, hosts, "mismatch", "rank 0", "rank 1", "broadcast", "all_reduce")
    assert sorted(run["failed_ranks"]) == [0, 1]


def test_ranks_in_different_groups_are_a_deadlock(daemon, train):
    hosts = train("dist.barrier()")
    assert sorted(verdict(daemon, hosts, "deadlock", "barrier")["failed_ranks"]) == [0, 1]


def test_a_wait_in_a_receive_is_followed_to_the_sender(daemon, train):
    # Rank 0 is behind in its dp group, but only because it waits for rank 1.
    hosts = train("", EACH_STEP="step == 2 and (time.sleep(1000) if rank else dist.recv(x, 1))")
    assert verdict(daemon, hosts, "rank 1 hangs", "recv")["failed_ranks"] == [1]


def test_the_rank_behind_is_blamed_when_a_collective_times_out_first(daemon, train):
    hosts = train(SLEEP, tp=2, hang_timeout="10m", OWN_TIMEOUT=6)
    run = verdict(daemon, hosts, "n1: rank 3 hangs")
    assert (run["failed_host"], run["failed_ranks"]) == ("n1", [3])
    assert "Timed out" in hosts[0].log + hosts[1].log and "in misbehave" in hosts[1].log


def test_so_is_one_that_stopped_before_it_was_ever_heard(daemon, train):
    stop = "os.kill(os.getpid(), signal.SIGSTOP); " + SLEEP
    hosts = train(stop, hang_timeout="10m", OWN_TIMEOUT=3)
    assert verdict(daemon, hosts, "n1: rank 1 hangs")["failed_ranks"] == [1]
    assert "in misbehave" in hosts[1].log


def test_a_crash_is_not_blamed_on_a_rank_that_is_only_slow(daemon, train):
    crash = "step == 2 and rank == 0 and signal.alarm(4)"
    hosts = train(SLEEP, hang_timeout="6s", EACH_STEP=crash)
    hosts[0].exits(128 + 14)
    assert daemon.ctl_json("status", "job")["run"]["failed_host"] == "n0"


def test_a_pause_of_all_and_a_rank_that_is_late_stop_nothing(train, tmp_path):
    (tmp_path / "stop").touch()
    pause = "step == 1 and time.sleep(9)"
    hosts = train("time.sleep(3)", hang_timeout="5s", EACH_STEP=pause)
    for host in hosts:
        host.exits()
        assert "hang" not in host.log


def test_status_names_the_rank_that_is_usually_last(daemon, train, tmp_path):
    hosts = train("", EACH_STEP="rank == 1 and time.sleep(0.3)", hang_timeout="1m")
    eventually(lambda: "rank 1 on n1" in daemon.ctl("status", "job").stdout, timeout=120)
    (last,) = daemon.ctl_json("status", "job")["stragglers"]
    assert (last["rank"], last["host"]) == (1, "n1")
    (tmp_path / "stop").touch()
    for host in hosts:
        host.exits()

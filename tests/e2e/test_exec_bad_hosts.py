"""Hosts that are sick, keep failing, leave or freeze, and the spares that take their place."""

import signal

import pytest

from harness.launch import is_alive, sh
from harness.waiting import eventually
from harness.wire import job_spec

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"
STEADY = sh(f"echo $RANK $TORCHELASTIC_RESTART_COUNT; {UNTIL_GO}")


@pytest.fixture
def status(daemon):
    return lambda: daemon.ctl_json("status", "job")


@pytest.fixture
def attempts(daemon):
    """Oldest first."""
    return lambda: daemon.ctl_json("runs", "job")["attempts"][::-1]


@pytest.fixture
def start(launch, status):
    """Starts the hosts, the spares first, so that those are there when they are needed."""

    def start_all(hosts, spares, command, *flags):
        started = {name: launch(name, command, *flags) for name in spares}
        eventually(lambda: status()["spare"]["count"] == len(spares), "the spares")
        return started | {name: launch(name, command, *flags) for name in hosts}

    return start_all


@pytest.mark.parametrize("listed", [{"hosts": "a,b,c"}, {}])
def test_a_host_that_fails_its_check_costs_no_attempt(listed, daemon, client, launch, attempts):
    client.apply(job_spec(dp=2, **listed))
    check = "echo testing; echo 'GPU 3 has fallen off the bus' >&2; exit 4"
    sick = launch("a", STEADY, "--check", check).wait_for_log("no ranks")
    eventually(lambda: "code 4: GPU 3 has fallen off the bus" in daemon.ctl("status", "job").stdout)
    say = sh("echo $RANK")
    hosts = [launch(name, say, env={"TOPOD_CHECK": "true"}) for name in "bc"]
    assert sorted(line for each in hosts for line in each.exits()) == ["0", "1"]
    assert (sick.lines, len(attempts())) == ([], 1)


def test_with_no_spare_the_wait_ends_by_naming_the_sick_host(client, launch):
    client.apply(job_spec(dp=2, hosts="a,b"))
    sick = launch("b", STEADY, "--check", "echo no GPU; false").wait_for_log("no ranks")
    healthy = launch("a", STEADY, "--timeout", "1s")
    assert healthy.exits(1, "gave up", "b is unfit", "no GPU") == sick.lines == []


def test_the_check_runs_before_each_attempt(client, launch, attempts):
    client.apply(job_spec(dp=2, hosts="a,b,c"))
    script = """case $TOPOD_DEVICE$TORCHELASTIC_RESTART_COUNT in
        b/00) touch broken.b; exit 1;; a/00) exec sleep 600;; esac; echo $RANK"""
    hosts = {
        name: launch(name, sh(script), "--max-restarts", 1, "--check", f"! ls broken.{name}")
        for name in "abc"
    }
    assert [hosts[name].exits() for name in "ac"] == [["0"], ["1"]]
    assert len(attempts()) == 2


def test_a_check_that_hangs_fails_and_leaves_nothing_behind(client, launch, tmp_path):
    client.apply(job_spec())
    check = "echo probing; sleep 600 & echo $! > pid; wait"
    host = launch("a", STEADY, "--check", check, "--check-timeout", "1s")
    host.wait_for_log("the check took over 1s, and so failed: probing")
    eventually(lambda: not is_alive(int((tmp_path / "pid").read_text())))


def test_a_host_at_fault_twice_in_a_row_gives_way(client, start, attempts):
    client.apply(job_spec(dp=2, hosts="a,b,c"))
    script = """case $TOPOD_DEVICE$TORCHELASTIC_RESTART_COUNT in
        b/*) exit 9;; a/0[01]) exec sleep 600;; esac; echo $RANK"""
    hosts = start("ab", "c", sh(script), "--max-restarts", 5)
    assert [hosts[name].exits() for name in "ac"] == [["0"], ["1"]]
    assert hosts["b"].exits(0, "replaced") == []
    assert [(each["failed_host"], each["failed_ranks"]) for each in attempts()] == [
        ("b", [1]),
        ("b", [1]),
        ("", []),
    ]


def test_a_fault_of_the_script_uses_up_one_spare_and_backs_off(client, start, attempts):
    client.apply(job_spec(hosts="a,b,c"))
    hosts = start("a", "bc", sh("exit 9"), "--max-restarts", 4)
    for each in hosts.values():
        each.exits(9, "rank 0 exited with code 9")
    history = attempts()
    assert [each["failed_host"] for each in history] == list("aabbb")
    assert int(history[4]["start_unix_ms"]) - int(history[3]["end_unix_ms"]) >= 1000


def test_a_listed_host_that_is_refused_gives_way(client, launch):
    client.apply(job_spec(dp=4, hosts="a,b,c", devices_per_host=2))
    hosts = [launch(name, sh("echo $RANK"), "--devices", 2) for name in "ac"]
    launch("b", STEADY, "--devices", 1).exits(1, "has 1 device")
    assert [sorted(each.exits()) for each in hosts] == [["0", "1"], ["2", "3"]]


def test_a_host_told_to_stop_is_replaced_at_once_and_may_return(start_daemon, launch, tmp_path):
    daemon = start_daemon("--grace-period", "1h")
    daemon.connect().apply(job_spec(dp=2, hosts="a,b,c"))

    def join(name):
        return launch(name, STEADY, "--max-restarts", 1, server=daemon.address)

    steady, drained = join("a"), join("b")
    drained.wait_for_lines(1)
    spare = join("c").wait_for_log("standing by")
    drained.process.terminate()
    drained.exits(143)
    assert spare.wait_for_lines(1) == ["1 1"]
    back = join("b").wait_for_log("standing by")
    (tmp_path / "go").touch()
    assert [each.exits()[-1:] for each in (steady, spare, back)] == [["0 1"], ["1 1"], []]


def test_the_keeper_stops_the_workers_of_a_frozen_exec_but_not_suspended_ones(start_daemon, launch):
    command = sh("trap echo USR1; echo $$; while :; do sleep 600 & wait; done")
    hosts = []
    for stop in signal.SIGTSTP, signal.SIGSTOP:
        daemon = start_daemon("--grace-period", "100ms", "--host-timeout", "1h")
        daemon.connect().apply(job_spec())
        hosts.append(launch("a", command, server=daemon.address))
        hosts[-1].wait_for_lines(1)
        # Once this has gone round, exec has given the keeper a lease.
        hosts[-1].process.send_signal(signal.SIGUSR1)
        hosts[-1].wait_for_lines(2)
        hosts[-1].process.send_signal(stop)
    suspended, frozen = hosts
    frozen.wait_for_log("topoctl exec was frozen")
    eventually(lambda: not is_alive(frozen.lines[0]))
    assert is_alive(suspended.lines[0])
    frozen.process.send_signal(signal.SIGCONT)
    frozen.exits(1, "job job failed: a: topoctl exec was frozen")

"""Runs that shrink when hosts go and grow when they return, and other changes that are planned."""

import pytest

from harness.launch import sh
from harness.waiting import eventually

WORKER = sh("echo $RANK/$WORLD_SIZE; until [ -e go ]; do sleep 0.05; done")


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--grace-period", "1s")


@pytest.fixture
def join(launch):
    return lambda name, *flags: launch(name, WORKER, "--max-restarts", 1, *flags)


def outcomes(daemon):
    attempts = daemon.ctl_json("runs", "job")["attempts"][::-1]
    return [each["outcome"].removeprefix("OUTCOME_").lower() for each in attempts]


@pytest.mark.parametrize("listed", [["--hosts", "a,b,c,d", "--devices-per-host", 1], []])
def test_a_run_shrinks_and_grows_back_for_one_restart(listed, daemon, join, tmp_path):
    daemon.ctl("apply", "job", "--dp", 4, "--min-dp", 2, *listed)
    a, b, c, d = map(join, "abcd")
    for host in a, b, c, d:
        host.wait_for_lines(1)
    b.kill()
    c.kill()
    assert (a.wait_for_lines(2), d.wait_for_lines(2)) == (["0/4", "0/2"], ["3/4", "1/2"])

    # The first to return causes no restart of its own.
    b = join("b").wait_for_log("standing by")
    c = join("c")
    assert sorted(b.wait_for_lines(1) + c.wait_for_lines(1)) == ["2/4", "3/4"]
    (tmp_path / "go").touch()
    assert [host.exits()[2:] for host in (a, d, b, c)] == [["0/4"], ["1/4"], [], []]
    assert outcomes(daemon) == ["host_lost", "planned", "succeeded"]


def test_whole_replicas_go_and_the_host_left_over_stands_by(daemon, join, tmp_path):
    daemon.ctl("apply", "job", "--tp", 2, "--dp", 2, "--min-dp", 1)
    a, b, c, d = map(join, "abcd")
    for host in a, b, c, d:
        host.wait_for_lines(1)
    d.process.terminate()
    assert (a.wait_for_lines(2)[1], b.wait_for_lines(2)[1]) == ("0/2", "1/2")
    c.wait_for_log("standing by")
    (tmp_path / "go").touch()
    assert [len(host.exits()) for host in (a, b, c)] == [2, 2, 1]
    assert outcomes(daemon) == ["host_left", "succeeded"]


def test_a_run_waits_rather_than_go_below_its_least_size(daemon, join):
    daemon.ctl("apply", "job", "--dp", 3, "--min-dp", 2)
    a, b, c = join("a", "--timeout", "6s"), join("b"), join("c")
    for host in a, b, c:
        host.wait_for_lines(1)
    b.kill()
    c.kill()
    assert a.exits(1, "gave up", "missing") == ["0/3"]


def test_a_dry_run_says_whether_the_run_would_restart(daemon, launch, tmp_path):
    daemon.ctl("apply", "job", "--dp", 2)
    host = launch("a", WORKER, "--devices", 2)
    host.wait_for_lines(2)
    assert "restart" not in daemon.ctl("update", "job", "--min-dp", 1, "--dry-run").stderr
    daemon.ctl("update", "job", "--min-dp", 1, "--force")
    change = ["update", "job", "--dp", 1, "--tp", 2]
    assert "this will restart the run" in daemon.ctl(*change, "--dry-run").stderr
    assert len(daemon.ctl_json("runs", "job")["attempts"]) == 1

    # It has no restart to spend.
    daemon.ctl(*change, "--force")
    eventually(lambda: len(host.lines) == 4)
    (tmp_path / "go").touch()
    host.exits()
    assert outcomes(daemon) == ["planned", "succeeded"]


def test_a_job_is_launched_again_on_hosts_of_another_size(daemon, launch):
    daemon.ctl("apply", "job", "--tp", 2, "--dp", 2)
    for names, devices in (("ab", 2), ("c", 4), ("defg", 1)):
        hosts = [launch(name, ["printenv", "RANK"], "--devices", devices) for name in names]
        assert sorted(line for host in hosts for line in host.exits()) == list("0123")

"""topoctl exec: failures, signals, restarts, spares, and the processes that it leaves (none)."""

import concurrent.futures
import functools
import os
import pathlib
import signal

import grpc
import pytest

from harness.launch import is_alive, sh
from harness.waiting import eventually
from harness.wire import job_spec, message

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"
# Says who it is, and then runs until the test lets it finish.
STEADY = sh(f"echo $RANK $TORCHELASTIC_RESTART_COUNT $TOPOD_REVISION; {UNTIL_GO}")
# A child, and a grandchild that leaves its parent, group and session. Each prints its id.
FAMILY = """
    echo $$
    sleep 600 & echo $!
    (setsid sh -c 'trap "" TERM; echo $$; exec sleep 600' &)
"""


def wait_until_gone(pids):
    eventually(lambda: not any(map(is_alive, pids)), "the workers and their children to die")


def test_a_failing_worker_stops_all_hosts_with_its_code(client, launch, tmp_path):
    client.apply(job_spec(dp=4, hosts="a,b", devices_per_host=2))
    command = sh(f"echo $$; [ $RANK != 3 ] && exec sleep 600; {UNTIL_GO}; exit 7")
    hosts = [launch(name, command) for name in "ab"]
    pids = [pid for each in hosts for pid in each.wait_for_lines(2)]
    (tmp_path / "go").touch()
    for each in hosts:
        each.exits(7, "b: rank 3 exited with code 7")
    assert not any(map(is_alive, pids))
    assert [each.exits() for each in [launch(name, ["true"]) for name in "ab"]] == [[], []]


def test_a_worker_that_is_killed_gives_128_plus_the_signal(client, launch):
    client.apply(job_spec())
    launch("a", sh("kill -9 $$")).exits(137, "rank 0 was killed by signal 9")


def test_hosts_start_again_together_within_max_restarts(client, launch):
    client.apply(job_spec(dp=2, hosts="a,b"))
    command = sh("echo $TORCHELASTIC_RESTART_COUNT $TORCHELASTIC_RUN_ID; [ $RANK = 0 ] && exit")
    command[2] += "; [ $TORCHELASTIC_RESTART_COUNT = 2 ] || exit 5"
    hosts = [launch(name, command, "--max-restarts", 2) for name in "ab"]
    first, second = (each.exits(0, "restart 2 of 2") for each in hosts)
    run = client.call("GetStatus", job="job").run.id
    assert second == [f"{count} {run}" for count in range(3)]
    assert first[-1] == second[-1]

    hosts = [launch(name, command, "--max-restarts", 1) for name in "ab"]
    assert len(hosts[1].exits(5, "rank 1 exited with code 5")) == 2


def test_a_host_that_finishes_early_is_done_and_stops_nobody(daemon, client, launch, tmp_path):
    client.apply(job_spec(dp=2, hosts="a,b"))
    slow = launch("a", STEADY)
    launch("b", ["true"]).exits()
    eventually(lambda: daemon.ctl_json("status", "job")["done"]["names"] == "b")
    (tmp_path / "go").touch()
    assert slow.exits() == ["0 0 1"]


def test_a_new_layout_restarts_the_workers_in_it_at_no_cost(client, launch, tmp_path):
    client.apply(job_spec(dp=2, hosts="a,b"))
    hosts = [launch(name, STEADY) for name in "ab"]
    assert [each.wait_for_lines(1) for each in hosts] == [["0 0 1"], ["1 0 1"]]
    client.apply(job_spec(tp=2, hosts="b,a"), force=True)
    assert [each.wait_for_lines(2)[1] for each in hosts] == ["1 0 2", "0 0 2"]
    (tmp_path / "go").touch()
    assert [len(each.exits(0, "revision 2 changed the layout")) for each in hosts] == [2, 2]


def test_deleting_the_job_stops_its_workers(client, launch):
    client.apply(job_spec())
    host = launch("a", sh("echo $$; exec sleep 600"))
    (pid,) = host.wait_for_lines(1)
    client.call("DeleteJob", job="job", force=True)
    host.exits(1, "deleted")
    assert not is_alive(pid)


def test_a_restart_of_the_daemon_stops_no_worker(daemon, client, launch, tmp_path):
    client.apply(job_spec(dp=2))
    hosts = [launch(name, STEADY) for name in "ab"]
    for each in hosts:
        each.wait_for_lines(1)
    before = daemon.ctl_json("rank", "job", "--device", "b/0")
    for stop in daemon.kill, daemon.stop:
        stop()
        daemon.start()
        eventually(lambda: daemon.ctl_json("status", "job")["present"]["count"] == 2)
    assert daemon.ctl_json("rank", "job", "--device", "b/0") == before
    (tmp_path / "go").touch()
    assert [each.exits(0, "the workers carry on") for each in hosts] == [["0 0 2"], ["1 0 2"]]


@pytest.mark.parametrize("fault", ["killed", "stopped", "frozen"])
def test_exec_and_watch_leave_a_replica_with_a_fault(
    fault, etcd, start_daemon, launch, background, tmp_path
):
    first, second = (start_daemon("--store", etcd.url()) for _ in range(2))
    first.connect().apply(job_spec(dp=2, hosts="a,b"))
    second.stop()
    both = f"{first.address},{second.address}"
    watch = background(both, "watch", "job")
    hosts = [launch(name, STEADY, server=both) for name in "ab"]
    for each in *hosts, watch:
        each.wait_for_lines(1)
    second.start()

    freeze = functools.partial(first.process.send_signal, signal.SIGSTOP)
    {"killed": first.kill, "stopped": first.stop, "frozen": freeze}[fault]()
    for each in hosts:
        each.wait_for_log("the daemon is back")
    (tmp_path / "go").touch()
    assert [each.exits() for each in hosts] == [["0 0 1"], ["1 0 1"]]
    eventually(lambda: watch.lines[-1].endswith("succeeded"))


@pytest.mark.parametrize("status", ["RESOURCE_EXHAUSTED", "INTERNAL", "ABORTED"])
def test_a_passing_difficulty_is_no_refusal(status, launch):
    processes = []

    def join(requests, context):
        processes.append(message("JoinRequest").FromString(next(requests)).host.process_id)
        if len(processes) < 3:
            context.abort(grpc.StatusCode[status], "not now")
        yield message("JoinResponse", {"step": "STEP_FINISH"}).SerializeToString()

    methods = {"Join": grpc.stream_stream_rpc_method_handler(join)}
    service = grpc.method_handlers_generic_handler("topod.v1.MembershipService", methods)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        server = grpc.server(pool, [service])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            launch("a", ["true"], server=f"127.0.0.1:{port}").exits()
        finally:
            server.stop(0).wait()
    assert len(processes) >= 3 and len(set(processes)) == 1


@pytest.mark.parametrize("code", [0, 3])
def test_with_the_daemon_gone_the_workers_result_stands(code, daemon, client, launch, tmp_path):
    client.apply(job_spec())
    host = launch("a", sh(f"echo; {UNTIL_GO}; exit {code}"), "--timeout", "1.5s")
    host.wait_for_lines(1)
    daemon.kill()
    (tmp_path / "go").touch()
    host.exits(code, daemon.address)


def test_a_spare_takes_the_ranks_of_a_killed_host(start_daemon, launch, tmp_path):
    daemon = start_daemon("--grace-period", "200ms")
    daemon.connect().apply(job_spec(dp=4))

    def start(name):
        return launch(name, STEADY, "--devices", 2, "--max-restarts", 1, server=daemon.address)

    doomed, steady = start("a"), start("b")
    assert sorted(doomed.wait_for_lines(2)) == ["0 0 2", "1 0 2"]
    steady.wait_for_lines(2)
    spare = start("c").wait_for_log("standing by as a spare")
    doomed.kill()
    assert sorted(spare.wait_for_lines(2)) == ["0 1 3", "1 1 3"]
    assert sorted(steady.wait_for_lines(4)) == ["2 0 2", "2 1 3", "3 0 2", "3 1 3"]
    idle = start("a").wait_for_log("standing by as a spare")
    (tmp_path / "go").touch()
    assert [len(each.exits()) for each in (spare, steady, idle)] == [2, 4, 0]


@pytest.mark.parametrize("victim", ["exec", "its group", "the keeper"])
def test_nothing_outlives_a_kill(victim, client, launch):
    client.apply(job_spec(dp=2))
    host = launch("a", sh(f"{FAMILY} wait"), "--devices", 2)
    pids = host.wait_for_lines(6)
    assert all(map(is_alive, pids))
    keeper = int(pathlib.Path(f"/proc/{pids[0]}/stat").read_text().split()[3])
    pid = host.process.pid
    os.kill({"exec": pid, "its group": -pid, "the keeper": keeper}[victim], signal.SIGKILL)
    wait_until_gone([*pids, keeper, pid])


def test_what_workers_leave_behind_is_gone_before_exec_is(client, launch, tmp_path):
    client.apply(job_spec())
    host = launch("a", sh(f"{FAMILY} {UNTIL_GO}"))
    pids = host.wait_for_lines(3)
    (tmp_path / "go").touch()
    host.exits()
    assert not any(map(is_alive, pids))


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP"])
def test_a_signal_reaches_the_workers_and_ends_the_run(name, client, launch):
    client.apply(job_spec(dp=2, hosts="a,b"))
    script = f"trap 'echo USR1' USR1; trap 'echo {name}; exit 42' {name}; echo; {UNTIL_GO}"
    host, other = launch("a", sh(script)), launch("b", ["sleep", "600"])
    host.wait_for_lines(1)
    host.process.send_signal(signal.SIGUSR1)
    host.wait_for_lines(2)
    number = signal.Signals[f"SIG{name}"]
    host.process.send_signal(number)
    assert host.exits(42) == ["", "USR1", name]
    other.exits(128 + number, f"a: topoctl exec got signal {number.value}")


def test_a_signal_ends_a_wait(client, launch):
    client.apply(job_spec(dp=2))
    host = launch("a", ["true"]).wait_for_log("1/2 ranks")
    host.process.terminate()
    host.exits(143)
    eventually(lambda: client.call("GetStatus", job="job").present.count == 0)


@pytest.mark.parametrize("patience", ["100ms", "1h"])
def test_a_stubborn_worker_is_killed_in_time_or_on_a_second_signal(patience, client, launch):
    client.apply(job_spec())
    script = "trap 'echo no' TERM; echo $$; while :; do sleep 0.02; done"
    host = launch("a", sh(script), "--stop-timeout", patience)
    (pid,) = host.wait_for_lines(1)
    host.process.terminate()
    if patience == "1h":
        host.wait_for_lines(2)
        eventually(lambda: host.process.terminate() or host.process.poll())
    assert host.process.wait(60) in (137, 143)
    assert not is_alive(pid)


def test_suspending_exec_suspends_its_workers(client, launch):
    client.apply(job_spec())
    host = launch("a", sh("echo $$; exec sleep 600"))
    (pid,) = host.wait_for_lines(1)

    def states():
        stats = (pathlib.Path(f"/proc/{each}/stat") for each in (pid, host.process.pid))
        return [each.read_text().split()[2] for each in stats]

    host.process.send_signal(signal.SIGTSTP)
    eventually(lambda: states() == ["T", "T"])
    host.process.send_signal(signal.SIGCONT)
    eventually(lambda: states() == ["S", "S"])

"""Runs: hosts start, stop and start again together."""

import resource
import time

import pytest

from harness.hosts import enum_name, join, launch, wait_for_status
from harness.waiting import eventually
from harness.wire import job_spec, refused


def gather(client, names="ab", listed="a,b", **fields):
    client.apply(job_spec(dp=2, hosts=listed))
    return [join(client, "job", name, **fields) for name in names]


def run_of(client):
    return client.call("GetStatus", job="job").run


def test_a_run_starts_when_all_are_ready_with_the_master_of_rank_0(client):
    client.apply(job_spec(dp=2, hosts="a,b"))
    a = join(client, "job", "a", address="fd00::1", max_restarts=5)
    b = join(client, "job", "b", max_restarts=2)
    b.get_ready(master_port=2222)
    assert run_of(client).attempt == 0
    a.get_ready(master_port=1111)
    run = b.step("RUN").run
    assert run == a.step("RUN").run
    assert (run.master_address, run.master_port) == ("fd00::1", 1111)
    assert (run.attempt, run.restart_count, run.max_restarts, run.revision) == (1, 0, 2, 1)


def test_a_host_that_finishes_is_done_and_the_job_can_be_run_again(start_daemon):
    client = start_daemon("--grace-period", "200ms").connect()
    a, b, spare = gather(client, "abs", "a,b,s")
    first = launch([a, b])[0].run
    spare.get_ready()
    a.report("SUCCEEDED")
    a.step("FINISH")
    a.leave()
    assert wait_for_status(client, "job", done="a", missing="").readiness.ready
    time.sleep(0.5)
    b.report("SUCCEEDED")
    assert enum_name(b.step("FINISH").run, "state") == "SUCCEEDED"
    spare.step("FINISH")
    b.leave(), spare.leave()
    assert wait_for_status(client, "job", done="a,b").revision == 1

    a = join(client, "job", "a")
    assert a.until().readiness.summary == "1/2 ranks; missing b (rank 1)"
    second = launch([a, join(client, "job", "b")])[0].run
    assert (second.attempt, second.restart_count) == (2, 0)
    assert second.id != first.id


def test_a_host_may_come_back_for_the_next_run_while_others_finish(client):
    a, b = gather(client)
    launch([a, b])
    a.report("SUCCEEDED")
    a.step("FINISH")
    a.leave()
    again = join(client, "job", "a")
    again.get_ready(2)
    b.report("SUCCEEDED")
    b.step("FINISH")
    b.leave()
    launch([join(client, "job", "b")], 2)
    again.step("RUN", 2)


def test_a_failure_restarts_all_hosts_until_no_restart_is_left(client):
    a, b = gather(client, max_restarts=1)
    first = launch([a, b])[0].run
    a.report("SUCCEEDED")
    b.report("FAILED", cause="rank 1 exited with code 7", exit_code=7)
    stopped = a.step("WAIT", 2).run
    assert enum_name(stopped, "state") == "RESTARTING"
    assert (stopped.cause, stopped.failed_host) == ("b: rank 1 exited with code 7", "b")

    b.get_ready(2)
    assert enum_name(run_of(client), "state") == "RESTARTING"
    a.get_ready(2, master_port=4444)
    second = b.step("RUN", 2).run
    assert (second.id, second.restart_count, second.master_port) == (first.id, 1, 4444)

    a.step("RUN", 2)
    a.report("FAILED", cause="é" * 300, exit_code=3)
    failed = b.step("FAIL").run
    assert (failed.cause, failed.exit_code) == ("a: " + "é" * 256, 3)
    assert failed.end_unix_ms >= failed.start_unix_ms > 0


def test_hosts_that_fail_together_cost_one_restart(client):
    hosts = gather(client, max_restarts=3)
    launch(hosts)
    for host in hosts:
        host.report("FAILED", 1)
    assert launch(hosts, 2)[0].run.restart_count == 1


def test_a_report_just_before_leaving_is_not_lost(client):
    a, b = gather(client)
    launch([a, b])
    b.report("FAILED", cause="it was sent SIGTERM", exit_code=143)
    b.leave()
    assert a.step("FAIL").run.cause == "b: it was sent SIGTERM"
    wait_for_status(client, "job", missing="b")


def test_a_run_cannot_restart_without_a_host_that_finished_and_left(client):
    a, b = gather(client, max_restarts=1)
    launch([a, b])
    a.report("SUCCEEDED")
    a.leave()
    wait_for_status(client, "job", done="a")
    b.report("FAILED")
    assert "a has finished and left" in b.step("FAIL").run.cause


def test_a_launcher_that_is_started_anew_restarts_the_run(client):
    a, b = gather(client, max_restarts=1)
    launch([a, b])
    b.drop()
    wait_for_status(client, "job", missing="b")
    run = launch([a, join(client, "job", "b")], 2)[0].run
    assert (run.cause, run.restart_count) == ("b: its launcher was started anew", 1)


def test_hosts_that_were_all_killed_can_launch_again_at_once(client):
    hosts = gather(client)
    launch(hosts)
    for host in hosts:
        host.drop()
    wait_for_status(client, "job", missing="a,b")
    assert launch([join(client, "job", name) for name in "ab"])[0].run.attempt == 2


def test_a_spare_resumes_the_run_for_one_restart(start_daemon):
    client = start_daemon("--grace-period", "200ms").connect()
    a, b, spare = gather(client, "abs", "a,b,s", max_restarts=1)
    launch([a, b])
    spare.get_ready()
    b.drop()
    order = launch([a, spare], 2)[1]
    assert (order.ranks, order.revision, order.run.restart_count) == ([1], 2, 1)
    assert "b was lost" in order.run.cause


def test_a_lost_host_fails_the_run_only_after_its_grace_period(start_daemon):
    client = start_daemon("--grace-period", "200ms").connect()
    a, b = gather(client)
    launch([a, b])
    dropped = time.monotonic()
    b.drop()
    assert "did not return" in a.step("FAIL").run.cause
    assert time.monotonic() - dropped >= 0.19


def test_a_run_that_nobody_comes_back_to_ends(start_daemon):
    client = start_daemon("--grace-period", "200ms").connect()
    hosts = gather(client, max_restarts=5)
    launch(hosts)
    for host in hosts:
        host.drop()
    eventually(lambda: enum_name(run_of(client), "state") == "FAILED")
    assert "no host came back" in run_of(client).cause


@pytest.mark.parametrize(
    "spec, what",
    [(job_spec(tp=2, hosts="a,b"), "layout"), (job_spec(dp=2, hosts="b,a"), "assignment")],
)
def test_a_change_of_layout_or_assignment_restarts_the_run(client, spec, what):
    hosts = gather(client)
    launch(hosts)
    assert "will restart the run" in client.apply(spec, dry_run=True).disturbs
    client.apply(spec, force=True, comment="as planned")
    order = launch(hosts, 2)[0]
    assert (order.run.restart_count, order.run.planned_restarts) == (0, 1)
    assert (order.revision, order.run.cause) == (2, f"revision 2 changed the {what}: as planned")


def test_a_run_outlives_other_changes_and_keeps_its_revision(start_daemon):
    client = start_daemon("--keep-revisions", 2).connect()
    hosts = gather(client)
    launch(hosts)
    for spares in range(1, 5):
        client.apply(job_spec(dp=2, hosts=f"a,b,s[1-{spares}]"), force=True)
    order = hosts[0].reconnect(client).until()
    assert (enum_name(order, "step"), order.revision, order.attempt) == ("RUN", 1, 1)
    assert client.call("GetRank", job="job", revision=1, worker={"rank": 1}).host == "b"
    with refused("NOT_FOUND"):
        client.call("GetJob", job="job", revision=2)


def test_killing_the_daemon_stops_no_worker(daemon, client):
    hosts = gather(client, fingerprint="v1")
    before = launch(hosts)
    client = daemon.restart().connect()
    with refused("FAILED_PRECONDITION", "yet to reconnect", "running revision 1"):
        client.call("DeleteJob", job="job")
    hosts = [host.reconnect(client) for host in hosts]
    for host, order in zip(hosts, before, strict=True):
        assert host.until(lambda reply: reply.readiness.ready) == order
        assert {enum_name(reply, "step") for reply in host.replies} == {"RUN"}
        host.report("SUCCEEDED")
    assert hosts[0].step("FINISH").run.id == before[0].run.id


def test_running_hosts_keep_their_fingerprint_against_one_that_got_in_first(daemon, client):
    hosts = gather(client, listed="a,b,s", fingerprint="v1")
    launch(hosts)
    client = daemon.restart().connect()
    stranger = join(client, "job", "s", fingerprint="v2")
    hosts[0].reconnect(client).step("RUN")
    with refused("FAILED_PRECONDITION", '"v1"', '"v2"'):
        stranger.end()


def test_a_job_that_is_deleted_and_made_again_has_no_run(client):
    launch(gather(client))
    client.call("DeleteJob", job="job", force=True)
    client.apply(job_spec(dp=2, hosts="a,b"))
    assert run_of(client).attempt == 0


def test_hosts_are_told_while_the_disk_has_no_room_for_their_run(daemon, client):
    hosts = gather(client)
    _, most = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4096, most))
    for host in hosts:
        host.get_ready()
    held = hosts[0].until(lambda reply: "not stored" in reply.readiness.summary)
    assert enum_name(held, "step") == "WAIT"
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (most, most))
    assert hosts[0].step("RUN").run.attempt == 1
    hosts[0].until(lambda reply: reply.readiness.summary == "2/2 ranks")


def test_a_long_comment_is_cut_between_characters(daemon, client):
    client.apply(job_spec(dp=2, hosts="a,b"))
    hosts = [join(client, "job", name) for name in "ab"]
    launch(hosts)
    client.apply(job_spec(tp=2, hosts="a,b"), force=True, comment="€" * 1000)
    assert launch(hosts, 2)[0].run.cause.endswith(": " + "€" * 170)
    assert daemon.restart().connect().call("GetStatus", job="job").run.attempt == 2

"""Joining: who gets which ranks, and who is refused."""

import itertools

import pytest

from harness.hosts import Host, join, wait_for_status
from harness.wire import job_spec, refused


def devices_of(client, job="job"):
    return list(client.call("GetDevices", job=job).devices.device)


def test_listed_hosts_take_their_own_ranks_in_the_listed_order(client):
    client.apply(job_spec(tp=2, dp=3, hosts="node66,node7,node8", devices_per_host=2))
    hosts = {name: join(client, "job", name) for name in ("node7", "node8", "node66")}
    assert {name: host.ranks() for name, host in hosts.items()} == {
        "node66": [0, 1],
        "node7": [2, 3],
        "node8": [4, 5],
    }
    reply = hosts["node7"].until(lambda reply: reply.readiness.ready)
    assert (reply.revision, reply.node_rank, reply.node_count, reply.rank_count) == (1, 1, 3, 6)
    assert reply.devices == ["node7/0", "node7/1"]
    assert reply.readiness.summary == "6/6 ranks"


def test_listed_devices_need_not_be_consecutive(client):
    names = ["a/x", "b/x", "a/y", "b/y"]
    client.apply(job_spec(dp=4, devices={"name": "mine", "num_devices": 4, "device": names}))
    reply = join(client, "job", "b").until()
    assert (reply.ranks, reply.devices) == ([1, 3], ["b/x", "b/y"])
    assert reply.readiness.summary == "2/4 ranks; missing a (ranks 0,2)"


def test_a_host_answers_to_its_long_name_in_any_case(client):
    client.apply(job_spec(dp=2, hosts="gpu[1-2]"))
    host = join(client, "job", "GPU2.cluster.example")
    assert (host.until().host, host.ranks()) == ("gpu2", [1])
    with refused("ALREADY_EXISTS"):
        join(client, "job", "gpu2")


def test_joining_hosts_sort_naturally(client):
    client.apply(job_spec(dp=4))
    hosts = [join(client, "job", name) for name in ("node70", "node66", "node8", "node7")]
    assert [host.ranks() for host in hosts] == [[3], [2], [1], [0]]


def test_every_arrival_order_of_four_hosts_gives_one_assignment(client):
    places = {"n10": ["s1", "l2"], "n9": ["s1", "l2"], "n2": ["s1", "l10"], "n1": ["s2", "l1"]}
    for number, order in enumerate(itertools.permutations(places)):
        job = f"job{number}"
        client.apply(job_spec(job, tp=2, dp=4))
        hosts = [join(client, job, name, devices=2, location=places[name]) for name in order]
        hosts[-1].ranks()
        expected = [f"{name}/{i}" for name in ("n9", "n10", "n2", "n1") for i in range(2)]
        assert devices_of(client, job) == expected, order


def test_dealt_ranks_are_a_revision_that_answers_by_device(client):
    spec = job_spec(dp=5)
    client.apply(spec)
    waiting = client.future("GetRank", job="job", worker={"device": "b/0"}, wait=True)
    first = join(client, "job", "b", devices=4)
    assert first.until().readiness.summary == "4/5 ranks; waiting for hosts with 1 more device"
    assert (first.until().ranks, first.until().spare) == ([], False)
    assert join(client, "job", "a", devices=3).ranks() == [0, 1, 2]
    assert first.ranks() == [3, 4]
    assert (waiting.result().rank, waiting.result().revision) == (3, 2)

    late = join(client, "job", "0-first-by-name", devices=8).until()
    assert (late.spare, late.ranks) == (True, [])
    again = client.apply(spec)
    assert (again.changed, again.job.revision, again.job.updated_by) == (False, 2, "topod")


def test_ranks_are_the_same_after_a_restart_of_everything(daemon, client):
    client.apply(job_spec(dp=2))
    assert [host.ranks() for host in [join(client, "job", name) for name in "ab"]] == [[0], [1]]
    client = daemon.restart().connect()
    assert join(client, "job", "0-new").until().spare
    assert [join(client, "job", name).ranks() for name in "ba"] == [[1], [0]]


def test_waiting_hosts_are_told_who_is_missing(client):
    client.apply(job_spec(tp=8, dp=3, hosts="gpu[08-10]", devices_per_host=8))
    first = join(client, "job", "gpu08")
    assert first.until().readiness.summary == "8/24 ranks; missing gpu[09-10] (ranks 8-23)"
    join(client, "job", "gpu09")
    line = "16/24 ranks; missing gpu10 (ranks 16-23)"
    first.until(lambda reply: reply.readiness.summary == line)
    status = client.call("GetStatus", job="job")
    assert status.readiness.summary == line
    assert (status.present.names, status.present.ranks) == ("gpu[08-09]", "0-15")
    assert (status.missing.names, status.missing.count) == ("gpu10", 1)


def test_a_long_list_of_missing_hosts_is_cut_to_a_line(client):
    names = ",".join(f"gpu{2 * i}" for i in range(500))
    client.apply(job_spec(dp=500, hosts=names))
    status = client.call("GetStatus", job="job")
    assert status.readiness.summary.endswith(",...] (ranks 0-499)")
    assert len(status.readiness.summary) < 200
    assert status.missing.names == f"gpu[{names.replace('gpu', '')}]"


def test_a_differing_fingerprint_is_refused_until_no_host_is_present(client):
    client.apply(job_spec(dp=3, hosts="a,b,c"))
    first = join(client, "job", "a", fingerprint="batch=8")
    with refused("FAILED_PRECONDITION", "fingerprint", '"batch=8"', '"batch=16"'):
        join(client, "job", "b", fingerprint="batch=16")
    with refused("FAILED_PRECONDITION", '""'):
        join(client, "job", "c")
    status = client.call("GetStatus", job="job")
    assert (status.refused.names, status.present.names) == ("b,c", "a")
    assert status.fingerprint == "batch=8"

    first.leave()
    wait_for_status(client, "job", present="")
    join(client, "job", "b", fingerprint="batch=16").leave()
    wait_for_status(client, "job", present="", refused="c")


@pytest.mark.parametrize(
    "fields, words",
    [
        ({"expect": [{"name": "tp", "size": 8}]}, ["expects tp=8", "has tp=4"]),
        ({"expect": [{"name": "ranks", "size": 4}]}, ["ranks=4", "ranks=8"]),
        ({"expect": [{"name": "pt", "size": 4}]}, ["no axis pt"]),
        ({"devices": 3}, ["has 3 devices", "need 4"]),
    ],
)
def test_a_host_that_disagrees_is_refused_with_both_values(daemon, client, fields, words):
    client.apply(job_spec(tp=4, dp=2, hosts="a,b", devices_per_host=4))
    with refused("FAILED_PRECONDITION", *words):
        join(client, "job", "a", **fields)
    assert 'action="join" outcome="FAILED_PRECONDITION"' in daemon.log
    agreed = [{"name": "tp", "size": 4}, {"name": "cp", "size": 1}]
    assert join(client, "job", "a", devices=8, expect=agreed).ranks() == [0, 1, 2, 3]


def test_an_expectation_is_checked_again_when_the_job_changes(client):
    client.apply(job_spec(tp=2, hosts="a", devices_per_host=2))
    host = join(client, "job", "a", expect=[{"name": "tp", "size": 2}])
    client.apply(job_spec(dp=2, hosts="a", devices_per_host=2), force=True)
    with refused("FAILED_PRECONDITION", "tp=2", "tp=1"):
        host.end()


def test_a_second_claimant_is_refused_and_the_first_undisturbed(daemon, client):
    client.apply(job_spec(hosts="a"))
    first = join(client, "job", "a", address="10.1.2.3")
    with refused("ALREADY_EXISTS", "host a", "10.1.2.3"):
        join(daemon.connect(), "job", "a")
    status = client.call("GetStatus", job="job")
    assert (status.readiness.ready, status.refused.count, len(status.refusals)) == (True, 0, 1)
    assert (first.ended, len(first.replies)) == (False, 1)
    first.leave()
    assert wait_for_status(client, "job", missing="a").refused.count == 0


def test_a_process_supersedes_its_old_stream_whose_close_evicts_nobody(daemon, client):
    client.apply(job_spec(hosts="a"))
    old_client = daemon.connect()
    old = join(old_client, "job", "a")
    new = old.reconnect(client)
    assert new.ranks() == [0]
    with refused("ABORTED"):
        old.end()
    old_client.close()
    assert client.call("GetStatus", job="job").readiness.ready
    assert not new.ended
    assert "host lost" not in daemon.log


def test_a_host_can_be_started_again_the_moment_that_it_has_left(client):
    client.apply(job_spec(hosts="a"))
    for _ in range(20):
        join(client, "job", "a").leave()


def test_hosts_that_cannot_have_ranks_are_told_why(client):
    with refused("NOT_FOUND", "job"):
        join(client, "job", "a")
    client.apply(job_spec(dp=2, hosts="gpu1.a,gpu1.b"))
    with refused("FAILED_PRECONDITION", "host gpu3 is not one of the 2"):
        join(client, "job", "gpu3")
    with refused("INVALID_ARGUMENT", "gpu1"):
        join(client, "job", "gpu1")
    client.apply(job_spec(devices={"name": "d", "num_devices": 1, "device": ["tpu0"]}))
    with refused("FAILED_PRECONDITION", "have no host"):
        join(client, "job", "tpu0")


BAD_STALL = {"collectives": {"pending": [{"name": "\x1b[2J"}]}}


@pytest.mark.parametrize(
    "name, fields, word",
    [
        ("", {}, "host.name"),
        ("a/0", {}, "host.name"),
        ("gpu[1-2]", {}, "host.name"),
        ("a", {"process_id": ""}, "host.process_id"),
        ("a", {"process_id": "x" * 65}, "limit is 64"),
        ("a", {"address": "a:29500"}, "without a port"),
        ("a", {"address": "[::1]"}, "brackets"),
        ("a", {"location": ["x"] * 17}, "limit is 16"),
        ("a", {"location": [""]}, "host.location[0]"),
        ("a", {"fingerprint": "x" * 1025}, "limit is 1024"),
        ("a", {"devices": 2**31}, "host.devices"),
        ("a", {"expect": [{"name": "tp", "size": 1}] * 34}, "host.expect"),
        ("a", {"report": {"attempt": 1, "state": "WORKER_STATE_READY"}}, "master_port"),
        ("a", {"report": {"progress": {"waiting_percent": [1] * 5000}}}, "may have 4096"),
        ("a", {"report": {"progress": {"timeout_ms": 1, "stalls": [BAD_STALL]}}}, "printable"),
        ("a", {"report": {"attempt": 1, "state": 9}}, "report.state"),
    ],
)
def test_a_bad_request_names_its_field(client, name, fields, word):
    with refused("INVALID_ARGUMENT", word):
        join(client, "job", name, **fields)


def test_a_stream_needs_a_host(client):
    for requests in ([], [{"job": "job"}]):
        with refused("INVALID_ARGUMENT", "host"):
            list(client.exchange("Join", requests))


def test_a_job_with_hosts_present_changes_only_by_force(client):
    client.apply(job_spec(dp=2, hosts="gpu[1-2]"))
    hosts = [join(client, "job", name) for name in ("gpu1", "gpu2")]
    with refused("FAILED_PRECONDITION", "2 hosts are present (gpu[1-2])"):
        client.call("DeleteJob", job="job")
    client.call("DeleteJob", job="job", force=True)
    for host in hosts:
        with refused("NOT_FOUND", "deleted"):
            host.end()
    client.apply(job_spec(dp=2, hosts="gpu[1-2]"))
    wait_for_status(client, "job", present="", missing="gpu[1-2]")


def test_a_resize_keeps_every_host_that_it_can_in_place(client):
    client.apply(job_spec(dp=4))
    hosts = {name: join(client, "job", name, devices=2) for name in "nm"}
    assert hosts["n"].ranks() == [2, 3]

    client.apply(job_spec(dp=8), force=True)
    hosts["m"].until(lambda reply: reply.readiness.summary.startswith("4/8"))
    hosts |= {name: join(client, "job", name, devices=2) for name in "ba"}
    assert hosts["b"].ranks() == [6, 7]
    assert [name[0] for name in devices_of(client)] == list("mmnnaabb")

    client.apply(job_spec(dp=3), force=True)
    assert hosts["n"].until(lambda reply: reply.rank_count == 3).ranks == [2]
    wait_for_status(client, "job", present="m,n", spare="a,b")


def test_a_drain_sends_hosts_elsewhere(daemon, client):
    client.apply(job_spec(hosts="a"))
    host = join(client, "job", "a")
    daemon.stop()
    with refused("UNAVAILABLE"):
        host.end()
    assert "host lost" not in daemon.log


def test_a_host_that_floods_reports_costs_a_bounded_number_of_replies(client):
    client.apply(job_spec(dp=2, hosts="a,b"))
    host = Host(client, "job", "a")
    for port in range(1, 2001):
        host.report("READY", 1, master_port=port)
    join(client, "job", "b").get_ready()
    assert host.step("RUN").run.master_port >= 1
    assert len(host.replies) <= 3

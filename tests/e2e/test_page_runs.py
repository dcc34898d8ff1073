"""The page, in headless Chromium: what broke in a run, where, and since when."""

import re
import sys

import grpc
import pytest

from harness import web
from harness.hosts import join, launch
from harness.launch import sh
from harness.page import DESKTOP, PHONE, cells, pattern, signed, wait_for_writing, written
from harness.waiting import eventually
from harness.wire import job_spec

pytestmark = pytest.mark.heavy

RED_PIXEL = int.from_bytes(bytes([209, 36, 47, 255]), sys.byteorder)


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(*web.HTTP, "--grace-period", "1h")


def start(client, job, restarts=0, **more):
    """Applies a job with four ranks on each of gpu1 and gpu2, and launches it."""
    listed = {"hosts": "gpu[1-2]", "devices_per_host": 4}
    client.apply(job_spec(job, tp=4, dp=2, **listed | more))
    joined = [join(client, job, name, max_restarts=restarts) for name in ("gpu1", "gpu2")]
    launch(joined)
    return joined


def listed(tab):
    """The list of jobs, as (name, state) pairs."""
    links = tab.run("[...$('#jobs').children].map((link) => link.innerText)")
    return [(name[1:], about.rpartition(" · ")[0]) for name, about in map(str.splitlines, links)]


def test_the_list_has_real_states_and_the_worst_first(daemon, client, visit):
    client.apply(job_spec("a"))
    for host in start(client, "b"):
        host.report("SUCCEEDED")
    start(client, "c")
    client.apply(job_spec("d", dp=2))
    join(client, "d", "gpu1")
    start(client, "e")[0].drop()
    start(client, "f", restarts=1)[0].report("FAILED", cause="rank 0 exited with code 1")
    start(client, "g")[0].report("FAILED", cause="rank 0 exited with code 1")

    expected = [
        ("g", "failed"),
        ("e", "running · 1 host missing"),
        ("f", "restarting"),
        ("d", "waiting"),
        ("c", "running"),
        ("b", "succeeded"),
        ("a", "idle"),
    ]
    tab = visit(daemon)
    tab.wait_for("#jobs", "idle")
    eventually(lambda: listed(tab) == expected, "the list")
    visit(daemon).wait_for("#name", "g")


def test_hosts_are_framed_by_their_locations(daemon, client, visit):
    racks = [("gpu[1-2]", "r1"), ("gpu3", "r2"), ("gpu4", "r1")]
    hosts = [{"names": names, "devices_per_host": 4, "location": ["eu", at]} for names, at in racks]
    client.apply(job_spec(tp=4, dp=4) | {"hosts": hosts})
    tab = visit(daemon, "#rank=8")
    wait_for_writing(tab, "eu / r1", "eu / r2")
    assert [text for text in written(tab) if "gpu" in text] == ["gpu1", "gpu2", "gpu4", "gpu3"]
    tab.wait_for("#device", "eu / r2")


def test_hosts_that_were_replaced_or_refused_say_why(daemon, client, visit):
    client.apply(job_spec("chat", tp=4, dp=2, hosts="gpu[1-3]", devices_per_host=4))
    client.call("ReplaceHost", job="chat", old_host="gpu2", new_host="gpu3")
    with pytest.raises(grpc.RpcError, match="stray"):
        join(client, "chat", "stray")
    reasons = {each.host: each.reason for each in client.call("GetStatus", job="chat").refusals}

    tab = visit(daemon)
    wait_for_writing(tab, "gpu2 replaced", "⇄", "stray refused", "⊘")
    for host in "gpu2", "stray":
        tab.enter("#wanted", host)
        tab.wait_for("#mark", reasons[host])
        assert reasons[host] in tab.text("#host-sets")


def fail(host, rank):
    host.report("FAILED", cause=f"rank {rank} exited with code 7", failed_ranks=[rank])


def test_a_failed_job_says_what_broke_where_and_since_when(daemon, client, visit):
    fail(start(client, "chat")[1], 6)
    tab = visit(daemon)
    tab.wait_for("#state", "failed")
    for words in "worker failed", "rank 6 on gpu2", "since", "ago", "exited with code 7":
        assert words in tab.text(".verdict")
    wait_for_writing(tab, "gpu1", "gpu2 at fault")
    assert signed(tab, "×") == ["6"] and "×at fault" in tab.text("#legend").replace("\n", "")
    tab.click(".verdict button")
    tab.wait_for("#mark", "at fault gpu2: rank 6 exited with code 7")
    assert tab.text("#rank h2") == "Rank 6"


def test_attempts_are_on_a_time_line_with_the_time_lost(daemon, client, visit):
    hosts = start(client, "chat", restarts=2)
    for attempt, rank in (2, 1), (3, 6):
        fail(hosts[rank // 4], rank)
        launch(hosts, attempt)
    tab = visit(daemon)
    wait_for_writing(tab, "gpu2 was at fault")
    assert tab.text(".verdict") == "" and "running · restart 2 of 2" in tab.text("#state")
    tab.click("#attempts li:last-child button")
    wait_for_writing(tab, "gpu1 at fault", "gpu2")

    for host in hosts:
        host.report("SUCCEEDED")
    tab.wait_for("#attempts", "succeeded")
    runs = client.call("ListRuns", job="chat")
    newest, middle, oldest = runs.attempts
    share = sum(each.lost_ms for each in runs.totals) / (newest.end_unix_ms - oldest.start_unix_ms)
    assert float(re.search(r"([\d.]+)%", tab.text("#lost"))[1]) == pytest.approx(
        100 * share, abs=0.06
    )
    assert tab.text(".bar").split() == ["×", "1", "×", "2", "✓", "3"]
    shown = re.search(
        r"failed (.*) s · gpu2 · rank 6 .*\s(.*)", tab.text("#attempts li:nth-child(2)")
    )
    assert float(shown[1]) == pytest.approx(
        (middle.end_unix_ms - middle.start_unix_ms) / 1000, abs=0.5
    )
    assert shown[2] == middle.cause


def test_a_spare_is_not_blamed_for_the_host_that_it_replaced(daemon, client, visit):
    hosts = start(client, "chat", restarts=5, hosts="gpu[1-3]")
    spare = join(client, "chat", "gpu3", max_restarts=5)
    fail(hosts[1], 6)
    launch(hosts, 2)
    spare.get_ready()
    fail(hosts[1], 6)
    spare.ranks()
    tab = visit(daemon, "#host=gpu2")
    wait_for_writing(tab, "gpu2 replaced", "gpu3")
    tab.wait_for("#mark", "replaced by gpu3")
    assert signed(tab, "×") == []


def test_each_independent_replica_has_its_state(daemon, visit, background):
    listed = ("--hosts", "n[0-2]", "--devices-per-host", 1)
    daemon.ctl("apply", "chat", "--dp", 3, *listed, "--independent-replicas")
    for host, script in ("n0", "exec sleep 600"), ("n1", "exit 9"):
        background(daemon.address, "exec", "chat", "--host", host, "--", *sh(script))
    tab = visit(daemon, "#rank=0")
    wait_for_writing(tab, "dp 0 running", "dp 1 failed", "dp 2 waiting")
    tab.wait_for("#jobs", "1 of 3 replicas up")
    tab.wait_for("#device", "replica 0 running")
    assert "replica 1 · worker failed" in tab.text(".verdict")
    assert tab.run("document.querySelectorAll('.bar').length") == 2


def stall(rank, *pending):
    """A rank that has been still for five minutes, after the 40th collective of its tp group."""
    collectives = {"pending": [*pending], "groups": [1], "entered": [40 + len(pending)]}
    return {"rank": rank, "state": "STATE_ALIVE", "still_ms": 300_000, "collectives": collectives}


def hang(host, ranks, culprit):
    """Reports that a host's ranks, which are one tp group, wait for one of them."""
    members = {"firsts": [ranks[0]], "sizes": [len(ranks)], "steps": [1]}
    reduce = {"group": 1, "sequence": 41, "name": "all_reduce", **members}
    stalls = [stall(rank) if rank == culprit else stall(rank, reduce) for rank in ranks]
    host.report("RUNNING", progress={"timeout_ms": 60_000, "stalls": stalls})


@pytest.mark.parametrize(("restarts", "state"), [(0, "hung · failed"), (1, "hung · restarting")])
def test_a_hang_marks_its_rank_and_those_that_wait(daemon, client, visit, restarts, state):
    fail(start(client, "another")[0], 0)
    hosts = start(client, "chat", restarts)
    hang(hosts[1], range(4, 8), 6)
    tab = visit(daemon, "#job=chat")
    tab.wait_for("#state", state)
    assert listed(tab) == [("chat", state), ("another", "failed")]
    wait_for_writing(tab, "gpu2 at fault")
    assert (signed(tab, "×"), signed(tab, "‖")) == (["6"], ["4", "5", "7"])
    assert re.search(r"rank 6 on gpu2.*5 min.* ago.*all_reduce #41", tab.text(".verdict"), re.S)
    assert "100.0% of the time lost" in tab.text("#lost")

    if restarts:
        launch(hosts, 2)
        wait_for_writing(tab, "gpu2 was at fault")
        assert signed(tab, "‖") == []
        tab.click("#attempts li:last-child button")
        eventually(lambda: signed(tab, "‖") == ["4", "5", "7"], "those that waited")


def test_the_groups_of_ranks_that_wait_can_still_be_seen(daemon, client, visit):
    hang(start(client, "chat")[0], range(4), 2)
    tab = visit(daemon)
    wait_for_writing(tab, "gpu1 at fault")
    assert pattern(cells(tab, 1)) == [0, 0, 1, 0]
    tab.enter("#wanted", "2")
    eventually(lambda: pattern(cells(tab, 1)) == [0, 1, 2, 3], "the colours of the tp group")
    assert signed(tab, "‖") == ["0", "1", "3"]


def test_hosts_that_left_with_their_run_are_not_called_missing(daemon, client, visit):
    hosts = start(client, "chat")
    fail(hosts[1], 6)
    for host in hosts:
        host.step("FAIL")
        host.drop()
    tab = visit(daemon)
    tab.wait_for("#host-sets", "2 away")
    wait_for_writing(tab, "gpu1", "gpu2 at fault")
    assert "missing" not in tab.text("body")


def test_a_slow_rank_is_marked(daemon, client, visit):
    hosts = start(client, "chat")
    for host, waiting in zip(hosts, ([70, 70, 5, 70], [70] * 4), strict=True):
        host.report("RUNNING", progress={"timeout_ms": 60_000, "waiting_percent": waiting})
    tab = visit(daemon, "#rank=2")
    wait_for_writing(tab, "gpu1 slow")
    assert signed(tab, "▾") == ["2"] and "rank 2 on gpu1" in tab.text("#host-sets")
    tab.wait_for("#mark", "waits 5% of the time, and the others 70%")


def test_one_rank_among_131072_is_brought_into_view(daemon, client, visit):
    client.apply(job_spec("big", tp=8, dp=16384, hosts="gpu[1-128]", devices_per_host=1024))
    hosts = [join(client, "big", f"gpu{i + 1}") for i in range(128)]
    launch(hosts)
    hang(hosts[120], range(123_000, 123_008), 123_001)
    image = "$('canvas').getContext('2d').getImageData(0, 0, $('canvas').width, $('canvas').height)"
    for size in DESKTOP, PHONE:
        tab = visit(daemon, size=size)
        wait_for_writing(tab, "× rank 123001 at fault")
        assert tab.run(f"new Uint32Array({image}.data.buffer).includes({RED_PIXEL})")
        assert tab.run("$('#map').scrollTop") > 0

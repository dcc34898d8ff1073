"""The page, in headless Chromium: what broke in a run, where, and since when."""

import grpc
import pytest

from harness import web
from harness.hosts import join, launch
from harness.page import wait_for_writing, written
from harness.waiting import eventually
from harness.wire import job_spec

pytestmark = pytest.mark.heavy


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(*web.HTTP, "--grace-period", "1h")


def start(client, job, hosts=2, restarts=0, **more):
    """Applies a job with four ranks on each of gpu1, gpu2 and so on, and launches it."""
    listed = {"hosts": f"gpu[1-{hosts}]", "devices_per_host": 4}
    client.apply(job_spec(job, tp=4, dp=hosts, **listed | more))
    joined = [join(client, job, f"gpu{i + 1}", max_restarts=restarts) for i in range(hosts)]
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

"""One job's hosts, through several replicas on etcd."""

import signal

import pytest

from harness.hosts import Host, enum_name, join, launch, wait_for_status, watch
from harness.waiting import eventually
from harness.wire import job_spec, refused
from test_backup import back_up, restore


@pytest.fixture
def start_replica(etcd, start_daemon):
    """Unless a test says so, no lease or grace period ends within it."""

    def start(lease="10m", grace="1h", through=None):
        url = etcd.url(addresses=through and [through.address])
        return start_daemon("--store", url, "--store-lease", lease, "--grace-period", grace)

    return start


def admitted(host):
    eventually(lambda: host.replies or host.ended)
    return not host.ended


def rejoin(host, client):
    """Reconnects, as a launcher does, until it is let in."""
    return eventually(lambda: admitted(again := host.reconnect(client)) and again)


def test_hosts_on_different_replicas_get_one_assignment_status_and_run(start_replica):
    one, two = (start_replica().connect() for _ in range(2))
    one.apply(job_spec(dp=4))
    watcher = watch(two, "job")
    hosts = [join((one, two)[i % 2], "job", name) for i, name in enumerate("dcba")]
    assert [host.ranks() for host in hosts] == [[3], [2], [1], [0]]
    assert len({order.run.id for order in launch(hosts)}) == 1
    token = watcher.until(lambda state: state.run.attempt).resume_token
    assert watch(one, "job").until(lambda state: state.run.attempt).resume_token == token

    with refused("ALREADY_EXISTS"):
        join(two, "job", "d")
    with refused("FAILED_PRECONDITION", "fingerprint"):
        join(two, "job", "e", fingerprint="other")
    assert wait_for_status(one, "job", refused="e") == two.call("GetStatus", job="job")
    assert one.call("GetJob", job="job").job.revision == 2
    with refused("FAILED_PRECONDITION", "4 hosts are present"):
        two.apply(job_spec(dp=2))

    hosts[0].report("FAILED", cause="oh")
    assert hosts[1].step("FAIL").run.cause == "d: oh"


def test_of_two_racing_claims_of_one_host_exactly_one_stands(start_replica):
    clients = [start_replica().connect() for _ in range(2)]
    clients[0].apply(job_spec(dp=20, hosts="h[1-20]"))
    races = [[Host(client, "job", f"h{i}") for client in clients] for i in range(1, 21)]
    for race in races:
        (loser,) = [host for host in race if not admitted(host)]
        assert loser.replies == []
        with refused("ALREADY_EXISTS"):
            loser.end()


def test_a_process_that_moves_to_another_replica_supersedes_its_old_stream(start_replica):
    one, two = (start_replica().connect() for _ in range(2))
    one.apply(job_spec(hosts="a"))
    old = join(one, "job", "a")
    assert old.reconnect(two).ranks() == [0]
    with refused("ABORTED"):
        old.end()
    assert one.call("GetStatus", job="job").readiness.ready


def test_losing_a_replica_loses_only_the_hosts_that_do_not_reconnect(start_replica):
    doomed, other = start_replica(lease="2s"), start_replica()
    near, far = doomed.connect(), other.connect()
    near.apply(job_spec(dp=2, hosts="a,b"))
    a, b = (join(near, "job", name) for name in "ab")
    before = launch([a, b])[0]
    doomed.kill()
    a = a.reconnect(far)
    wait_for_status(far, "job", present="a", missing="b")
    order = a.step("RUN")
    assert (order.run, order.ranks) == (before.run, before.ranks)


def test_a_dead_replicas_claim_does_not_keep_a_relaunched_host_out(etcd, start_daemon):
    doomed, other = (start_daemon("--store", etcd.url(), "--store-lease", "60s") for _ in range(2))
    client = other.connect()
    client.apply(job_spec(hosts="a"))
    host = join(doomed.connect(), "job", "a")
    doomed.kill()
    rejoin(host, client).leave()
    assert join(client, "job", "a").ranks() == [0]


def test_a_replica_that_is_cut_off_sends_its_hosts_to_another(etcd, start_replica):
    relay = etcd.relay()
    near = start_replica(lease="5s", through=relay).connect()
    far = start_replica().connect()
    near.apply(job_spec(dp=2, hosts="a,b"))
    hosts = [join(near, "job", "a"), join(far, "job", "b")]
    before = launch(hosts)[0]
    relay.cut()
    with refused("UNAVAILABLE", "without the store"):
        hosts[0].end()
    assert rejoin(hosts[0], far).step("RUN").run == before.run
    assert near.call("GetStatus", job="job").run == before.run
    assert {enum_name(reply, "step") for reply in hosts[1].replies if reply.run.id} == {"RUN"}


def test_without_the_store_no_host_is_replaced(etcd, start_replica):
    client = start_replica(lease="5s").connect()
    client.apply(job_spec(hosts="a,s"))
    host, spare = (join(client, "job", name) for name in "as")
    before = launch([host])[0]
    host.drop()
    wait_for_status(client, "job", missing="a")
    etcd.kill()
    with refused("UNAVAILABLE"):
        spare.end()
    with refused("UNAVAILABLE"):
        client.call("ReplaceHost", job="job", old_host="a", new_host="s")

    etcd.start()
    assert rejoin(spare, client).until().spare
    assert rejoin(host, client).step("RUN").run == before.run


def test_a_replica_that_lost_its_lease_publishes_its_hosts_again(start_replica):
    paused, other = start_replica(lease="2s"), start_replica()
    near, far = paused.connect(), other.connect()
    near.apply(job_spec(dp=2, hosts="a,b"))
    kept, ousted = (join(near, "job", name) for name in "ab")
    paused.process.send_signal(signal.SIGSTOP)
    wait_for_status(far, "job", missing="a,b")
    newcomer = join(far, "job", "b")
    paused.process.send_signal(signal.SIGCONT)

    eventually(lambda: ousted.ended)
    if kept.ended:
        rejoin(kept, near)
    wait_for_status(far, "job", present="a,b")
    assert not newcomer.ended


def test_a_restored_job_takes_new_hosts_and_none_of_the_deleted_ones(etcd, start_daemon):
    doomed, other = (start_daemon("--store", etcd.url(), "--store-lease", "60s") for _ in range(2))
    client = other.connect()
    client.apply(job_spec(hosts="a"))
    entries = back_up(client)["job"]
    join(doomed.connect(), "job", "a")
    doomed.kill()
    client.call("DeleteJob", job="job", force=True)
    restore(client, entries)
    assert client.call("GetStatus", job="job").missing.names == "a"
    assert join(client, "job", "a").ranks() == [0]

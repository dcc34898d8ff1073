"""Watch: the latest state of a job, to many."""

from harness.hosts import enum_name, join, launch, watch
from harness.swarm import Swarm
from harness.wire import job_spec, refused
from test_backup import back_up, restore


def test_a_watcher_hears_of_revisions_readiness_and_runs(client):
    client.apply(job_spec(dp=2))
    watcher = watch(client, "job")
    first = watcher.until()
    assert (first.job, first.revision, first.rank_count, first.ready) == ("job", 1, 2, False)
    hosts = [join(client, "job", name) for name in "ab"]
    assert watcher.until(lambda state: state.ready).revision == 2
    launch(hosts)
    watcher.until(lambda state: enum_name(state.run, "state") == "RUNNING")
    hosts[0].drop()
    watcher.until(lambda state: not state.ready)
    assert len(watcher.replies) == 4


def test_a_watch_resumes_without_repeating_or_missing_a_state(daemon, client):
    client.apply(job_spec(dp=1))
    token = watch(client, "job").until().resume_token
    client = daemon.restart().connect()
    resumed = watch(client, "job", resume_token=token)
    watch(client, "job").until()
    client.apply(job_spec(dp=2))
    assert resumed.until().revision == 2
    assert len(resumed.replies) == 1
    assert watch(client, "job", resume_token=token).until().revision == 2


def test_a_watch_ends_when_its_job_is_deleted(client):
    with refused("NOT_FOUND"):
        watch(client, "job").until()
    client.apply(job_spec())
    watcher = watch(client, "job")
    watcher.until()
    client.call("DeleteJob", job="job")
    with refused("NOT_FOUND", "deleted"):
        watcher.end()
    client.apply(job_spec())
    assert watch(client, "job").until().revision == 2


def test_a_job_that_is_restored_with_old_numbers_can_be_watched_and_joined_at_once(client):
    client.apply(job_spec(dp=4096, hosts="n[1-4096]"))
    entries = back_up(client)["job"]
    for _ in range(10):
        client.apply(job_spec(), force=True)
        client.call("DeleteJob", job="job", force=True)
        restore(client, entries)
        assert watch(client, "job").until().revision == 1
        assert join(client, "job", "n2").ranks() == [1]


def test_a_made_up_token_is_refused(client):
    client.apply(job_spec())
    with refused("INVALID_ARGUMENT", "resume_token"):
        watch(client, "job", resume_token="12").until()


def test_a_drain_ends_watches(daemon, client):
    client.apply(job_spec())
    watcher = watch(client, "job")
    watcher.until()
    daemon.stop()
    with refused("UNAVAILABLE"):
        watcher.end()


def test_a_reader_that_stalls_skips_to_the_latest_state(daemon, client):
    client.apply(job_spec(dp=1))
    keeping_up = watch(client, "job")
    with Swarm(daemon.address, window=1) as swarm:
        stalled = swarm.open("Watch", job="job")
        swarm.until(lambda stream: stream.unread)
        for size in range(2, 41):
            client.apply(job_spec(dp=size))
            keeping_up.until(lambda state, size=size: state.revision == size)
        # The two may be on different loops. This is answered only once both have heard of 40.
        assert not client.apply(job_spec(dp=40)).changed
        stalled.allow(1 << 20)
        swarm.until(lambda stream: stream.latest.revision == 40)
    assert stalled.count == 2


def test_one_change_reaches_thousands_of_watchers(daemon, client):
    client.apply(job_spec(dp=1))
    with Swarm(daemon.address) as swarm:
        for _ in range(3000):
            swarm.open("Watch", job="job")
        swarm.until(lambda stream: stream.count)
        client.apply(job_spec(dp=2))
        swarm.until(lambda stream: stream.count == 2)
        assert {stream.latest.revision for stream in swarm.streams} == {2}

"""Backup and RestoreJob, on the wire."""

import itertools

import pytest

from harness.wire import job_spec, message, refused


def back_up(client):
    """Each job's entries, by its name."""
    entries = [reply.entry for reply in client.stream("Backup")]
    return {job: list(each) for job, each in itertools.groupby(entries, lambda entry: entry.job)}


def restore(client, entries):
    requests = [b"\n" + varint(entry.ByteSize()) + entry.SerializeToString() for entry in entries]
    (reply,) = client.exchange("RestoreJob", requests)
    return reply


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def history(client, job="job"):
    listed = client.call("ListRevisions", job=job).revisions
    return [client.call("GetJob", job=job, revision=each.revision).job for each in listed]


@pytest.fixture
def source(client):
    for size in (1, 2, 3):
        client.apply(job_spec(tp=size), comment=f"tp {size}")
    return client


def test_jobs_move_whole_between_daemons(source, start_daemon):
    tensors = [{"name": f"{n:x<1000}"} for n in range(2500)]
    source.apply(job_spec("large", model={"tensors": tensors}))
    source.apply(job_spec("gone"))
    source.call("DeleteJob", job="gone")
    backup = back_up(source)
    assert len(backup["large"]) == 4
    daemon = start_daemon()
    assert [restore(daemon.connect(), entries).revision for entries in backup.values()] == [0, 3, 1]
    target = daemon.restart().connect()
    assert back_up(target) == backup
    assert history(target) == history(source)
    assert not any(restore(target, entries).changed for entries in backup.values())
    assert target.apply(job_spec("gone")).job.revision == 2


def test_a_deleted_job_comes_back_with_its_numbers(source):
    before, entries = history(source), back_up(source)["job"]
    source.apply(job_spec(tp=4))
    source.call("DeleteJob", job="job")
    assert restore(source, entries).revision == 3
    assert history(source) == before
    assert source.apply(job_spec(tp=5)).job.revision == 5


def test_another_history_is_not_overwritten_and_its_numbers_are_not_used_again(
    source, start_daemon
):
    entries = back_up(source)["job"]
    target = start_daemon().connect()
    target.apply(job_spec(dp=7))
    target.apply(job_spec(dp=8))
    with refused("ALREADY_EXISTS", "job", "delete"):
        restore(target, entries)
    target.call("DeleteJob", job="job")
    assert restore(target, entries).revision == 5
    assert [(job.revision, job.rank_count) for job in history(target)] == [(5, 3), (4, 2), (3, 1)]
    assert not restore(target, entries).changed


def damage(entries, index, **fields):
    for name, value in fields.items():
        setattr(entries[index], name, value)
    return entries


@pytest.mark.parametrize(
    ("spoil", "code", "words"),
    [
        (lambda e: [], "INVALID_ARGUMENT", "cut short"),
        (lambda e: e[:-1], "INVALID_ARGUMENT", "cut short"),
        (lambda e: e[1:], "INVALID_ARGUMENT", "should have 3"),
        (lambda e: [e[1], e[0], *e[2:]], "INVALID_ARGUMENT", "not those"),
        (lambda e: e + e[:1], "INVALID_ARGUMENT", "last"),
        (lambda e: damage(e, 1, data=e[1].data[:-3]), "INVALID_ARGUMENT", "revision 2"),
        (lambda e: damage(e, 1, data=e[0].data), "INVALID_ARGUMENT", "another job or revision"),
        (lambda e: damage(e, 1, job="other"), "INVALID_ARGUMENT", "other"),
        (lambda e: damage(e, 0, data=b"\x08\x63" + e[0].data[2:]), "FAILED_PRECONDITION", "99"),
    ],
)
def test_a_spoilt_backup_restores_nothing(source, spoil, code, words):
    entries = back_up(source)["job"]
    source.call("DeleteJob", job="job")
    with refused(code, words):
        restore(source, spoil(entries))
    assert not source.call("ListJobs").jobs


def test_a_backup_cannot_make_the_daemon_store_what_it_could_not_read(daemon, client):
    head = message("topod.store.v1.JobHead", {"format": 1, "last_revision": 2**63 - 1})
    entry = message("BackupEntry", {"job": "job", "last": True})
    entry.data = head.SerializeToString()
    restore(client, [entry])
    with refused("FAILED_PRECONDITION", "revision numbers"):
        client.apply(job_spec())
    assert daemon.restart().connect().apply(job_spec("other")).changed


def test_restores_hold_bounded_memory_and_give_it_back(source, start_daemon):
    source.apply(job_spec("small"))
    backup = back_up(source)
    target = start_daemon("--max-restore-bytes", "12KiB").connect()
    with refused("RESOURCE_EXHAUSTED", "--max-restore-bytes"):
        restore(target, backup["job"])
    assert [restore(target, backup["small"]).changed for _ in range(3)] == [True, False, False]


def test_a_client_that_saw_a_later_revision_than_was_restored_needs_no_etcd(start_daemon, etcd):
    client = start_daemon("--store", etcd.url()).connect()
    client.apply(job_spec())
    entries = back_up(client)["job"]
    client.apply(job_spec(tp=2))
    client.call("DeleteJob", job="job")
    restore(client, entries)
    etcd.kill()
    reply = client.call("GetRank", job="job", worker={"rank": 0}, freshness={"min_revision": 2})
    assert reply.revision == 1

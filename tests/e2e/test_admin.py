"""AdminService: applying, reading, listing, rolling back and deleting jobs."""

import re

import grpc
import pytest

from harness.wire import job_spec, message, refused


def revisions(client, job="job", **fields):
    pages = client.pages("ListRevisions", job=job, **fields)
    return [each.revision for page in pages for each in page.revisions]


def test_a_job_reads_back_as_it_was_applied(daemon, client):
    spec = job_spec(tp=2, dp=3, hosts="n[1-3]", devices_per_host=2)
    applied = client.apply(spec, comment="first")
    assert (applied.changed, applied.job.revision, applied.job.rank_count) == (True, 1, 6)
    assert applied.job.spec == message("JobSpec", spec)
    assert (applied.job.comment, applied.job.parallelism.world_size) == ("first", 2)
    assert client.call("GetJob", job="job").job == applied.job
    daemon.restart()
    assert daemon.connect().call("GetJob", job="job").job == applied.job


def test_an_equal_spec_makes_no_revision_but_preconditions_come_first(client):
    first = client.apply(job_spec(tp=2), comment="first").job
    again = client.apply(job_spec(tp=2), comment="second")
    assert (again.changed, again.job) == (False, first)
    with refused("ALREADY_EXISTS", "job", "revision 1"):
        client.apply(job_spec(tp=2), create_only=True)
    with refused("ABORTED", "7", "newest is 1"):
        client.apply(job_spec(tp=2), expected_revision=7)
    with refused("ABORTED", "no such job"):
        client.apply(job_spec("other"), expected_revision=1)


def test_a_dry_run_and_a_refusal_store_nothing(client):
    assert client.apply(job_spec(tp=2), dry_run=True).job.revision == 1
    with refused("NOT_FOUND", "job"):
        client.call("GetJob", job="job")
    client.apply(job_spec(tp=2))
    tried = client.apply(job_spec(tp=4), dry_run=True)
    assert (tried.changed, tried.job.revision, tried.job.rank_count) == (True, 2, 4)
    with refused("INVALID_ARGUMENT"):
        client.apply(job_spec(tp=4, hosts="n1"))
    assert revisions(client) == [1]


def test_revision_numbers_never_repeat_after_a_delete(daemon, client):
    client.apply(job_spec(tp=1))
    client.apply(job_spec(tp=2))
    with refused("ABORTED"):
        client.call("DeleteJob", job="job", expected_revision=1)
    client.call("DeleteJob", job="job", expected_revision=2)
    with refused("NOT_FOUND"):
        client.call("DeleteJob", job="job")
    with refused("NOT_FOUND"):
        client.call("GetRank", job="job", revision=2, worker={"rank": 0})
    client = daemon.restart().connect()
    assert client.apply(job_spec(tp=2), create_only=True).job.revision == 3
    assert revisions(client) == [3]


def test_a_repeated_request_id_returns_the_revision_that_it_made(daemon, client):
    made = client.apply(job_spec(tp=2), request_id="a", create_only=True)
    client.apply(job_spec(tp=4))
    client = daemon.restart().connect()
    assert client.apply(job_spec(tp=2), request_id="a", create_only=True) == made
    reused = client.apply(job_spec(tp=8), request_id="a")
    assert reused.job == made.job
    assert "another spec" in reused.warnings[0]
    assert revisions(client) == [2, 1]


def test_a_repeated_delete_spares_the_job_that_came_after(client):
    client.apply(job_spec())
    client.call("DeleteJob", job="job", request_id="d")
    client.apply(job_spec())
    client.call("DeleteJob", job="job", request_id="d")
    assert revisions(client) == [2]


def test_every_kept_revision_answers_and_older_ones_go(start_daemon):
    daemon = start_daemon("--keep-revisions", 8)
    client = daemon.connect()
    for size in range(1, 12):
        client.apply(job_spec(dp=size))
    client = daemon.restart().connect()
    assert revisions(client) == revisions(client, page_size=3) == list(range(11, 3, -1))
    # More than stay compiled at once, and all at the same time.
    asked = [size for _ in range(20) for size in range(4, 12)]
    calls = [client.future("GetRank", job="job", revision=r, worker={"rank": 0}) for r in asked]
    assert [(c.result().revision, c.result().rank_count) for c in calls] == [(r, r) for r in asked]
    with refused("NOT_FOUND", "revision 3", "oldest kept is 4", "newest is 11"):
        client.call("GetJob", job="job", revision=3)


def test_rollback_is_a_new_revision_with_the_old_spec(client):
    first = client.apply(job_spec(tp=2)).job
    client.apply(job_spec(tp=4))
    back = client.call("RollbackJob", job="job", revision=1, expected_revision=2)
    assert (back.changed, back.job.revision, back.job.spec) == (True, 3, first.spec)
    assert back.job.comment == "rollback to revision 1"
    assert not client.call("RollbackJob", job="job", revision=1).changed
    with refused("NOT_FOUND", "revision 9"):
        client.call("RollbackJob", job="job", revision=9)
    with refused("INVALID_ARGUMENT", "revision"):
        client.call("RollbackJob", job="job")


def test_rollback_answers_with_the_fields_of_apply():
    def fields(name):
        return [(f.number, f.name, f.type, f.message_type) for f in message(name).DESCRIPTOR.fields]

    assert fields("RollbackJobResponse") == fields("ApplyJobResponse")


def test_jobs_are_listed_by_name_in_pages_that_survive_changes(client):
    for name in ("b", "a.b", "d", "a", "c"):
        client.apply(job_spec(name, tp=2))
    first = client.call("ListJobs", page_size=2)
    assert [job.spec for job in first.jobs] == [
        message("JobSpec", {"name": n}) for n in ("a", "a.b")
    ]
    assert first.jobs[0].rank_count == 2
    client.call("DeleteJob", job="a")
    client.call("DeleteJob", job="a.b")
    rest = client.call("ListJobs", page_size=3, page_token=first.next_page_token)
    assert ([job.spec.name for job in rest.jobs], rest.next_page_token) == (["b", "c", "d"], "")
    for token in ("?", "a", first.next_page_token[1:]):
        with refused("INVALID_ARGUMENT", "page_token"):
            client.call("ListJobs", page_token=token)
    with refused("INVALID_ARGUMENT", "page_token"):
        client.call("ListRevisions", job="b", page_token=first.next_page_token)


def test_a_page_of_jobs_ends_before_a_mebibyte(client):
    calls = [
        client.future("ApplyJob", spec=job_spec(f"j{n}"), comment="c" * 4096) for n in range(270)
    ]
    assert all(call.result().changed for call in calls)
    pages = client.pages("ListJobs")
    assert [page.ByteSize() < 1 << 20 for page in pages] == [True, True]
    assert sum(len(page.jobs) for page in pages) == 270


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, ["spec"]),
        ({"spec": {}}, ["name"]),
        ({"spec": {"name": "a/b"}}, ["a/b"]),
        ({"spec": {"name": "x" * 254}}, ["253"]),
        ({"spec": {"name": "x"}, "comment": "c" * 4097}, ["comment", "4097", "4096"]),
        ({"spec": {"name": "x"}, "request_id": "r" * 1025}, ["request_id", "1024"]),
    ],
)
def test_a_bad_apply_names_its_field(client, fields, words):
    with refused("INVALID_ARGUMENT", *words):
        client.call("ApplyJob", **fields)


def test_unknown_fields_are_refused_in_a_spec_and_ignored_beside_it(client):
    unknown = b"\xf8\x06\x01"  # field 111
    request = message("ApplyJobRequest", {"spec": job_spec()})
    assert client.call("ApplyJob", request.SerializeToString() + unknown).changed
    request.spec.parallelism.MergeFromString(unknown)
    with refused("INVALID_ARGUMENT", "111"):
        client.call("ApplyJob", request)


def spec_of_bytes(size):
    spec = message("JobSpec", job_spec())
    while spec.ByteSize() < size - 1020:
        for _ in range(max(1, (size - spec.ByteSize()) // 1200)):
            spec.model.tensors.add(name=f"{len(spec.model.tensors):x<1000}")
    return spec


def test_the_largest_spec_reads_back_through_a_stock_client(client):
    request = message("ApplyJobRequest")
    request.spec.CopyFrom(spec_of_bytes(3 << 20))
    client.call("ApplyJob", request)
    assert client.call("GetJob", job="job").job.spec == request.spec
    request.spec.CopyFrom(spec_of_bytes((3 << 20) + 4096))
    with refused("INVALID_ARGUMENT", "3 MiB"):
        client.call("ApplyJob", request)


def long_names(kilobytes):
    return [{"name": f"{n:x<1000}"} for n in range(kilobytes)]


@pytest.mark.parametrize("kilobytes", [2, 200], ids=["small", "encoded in the pool"])
def test_a_change_is_reported_in_full_whatever_its_size(client, kilobytes):
    first = job_spec(model={"tensors": long_names(kilobytes)})
    second = job_spec(dp=2, model={"tensors": [*long_names(kilobytes), {"name": "odd{mark}"}]})
    assert client.apply(first, request_id="once").job.spec == message("JobSpec", first)

    tried = client.apply(second, dry_run=True)
    assert tried.job.spec == message("JobSpec", second)
    assert (tried.job.revision, tried.movement.moved_ranks) == (2, 1)
    assert list(tried.warnings) == ["odd{mark}: only {layer} and {expert} are filled in"]
    (warning,) = client.apply(second, request_id="once").warnings
    assert "from another spec" in warning
    with refused("ABORTED", "newest is 1"):
        client.apply(second, expected_revision=7)

    client.apply(second)
    back = client.call("RollbackJob", job="job", revision=1)
    assert (back.job.spec, back.job.revision, back.changed) == (message("JobSpec", first), 3, True)


def test_large_changes_may_be_cancelled_overtaken_and_cut_off_by_a_stop(daemon, client):
    model = {"tensors": long_names(200)}
    calls = {
        dp: client.future("ApplyJob", spec=job_spec(dp=dp, model=model)) for dp in range(1, 25)
    }
    for dp in range(3, 25, 3):
        calls.pop(dp).cancel()
    for dp in list(calls)[:8]:
        assert calls[dp].result().job.spec == message("JobSpec", job_spec(dp=dp, model=model))
    daemon.stop()


def test_changes_past_the_limit_are_refused_and_the_rest_are_made(start_daemon):
    client = start_daemon("--max-pending-changes", 1).connect()
    calls = [client.future("ApplyJob", spec=job_spec(dp=n)) for n in range(1, 100)]
    made = [call for call in calls if call.code() == grpc.StatusCode.OK]
    assert all("--max-pending-changes" in call.details() for call in calls if call not in made)
    assert revisions(client) == list(range(len(made), 0, -1))


def test_every_loop_sees_a_write_once_it_is_acknowledged(start_daemon):
    daemon = start_daemon("--threads", 4)
    writer, *readers = (daemon.connect() for _ in range(5))
    for size in range(1, 30):
        writer.apply(job_spec(dp=size))
        calls = [reader.future("GetRank", job="job", worker={"rank": 0}) for reader in readers]
        assert {call.result().rank_count for call in calls} == {size}


def test_users_text_stays_on_its_audit_line(daemon, client):
    client.apply(job_spec(), comment='one\n2026 error "two"\x1b[0m')
    (line,) = [line for line in daemon.log.splitlines() if "two" in line]
    assert re.search(r'audit action="apply" outcome="OK" job="job" revision="1"', line)
    assert "\x1b" not in line


def test_a_refusal_is_audited_with_the_job_that_was_named(start_daemon, tmp_path):
    (tmp_path / "access").write_text("ada worker * token:0123456789abcdef0123456789abcdef\n")
    daemon = start_daemon("--access-file", tmp_path / "access")
    with refused("PERMISSION_DENIED", "chat"):
        daemon.connect(token="0123456789abcdef" * 2).call("DeleteJob", job="chat")
    assert re.search(r'DeleteJob" outcome="PERMISSION_DENIED" job="chat" caller="ada"', daemon.log)

"""The daemon on SQLite, killed, raced, and on a disk that is full, failing, closed or damaged."""

import concurrent.futures
import contextlib
import itertools
import os
import random
import re
import resource
import sqlite3
import subprocess
import time

import pytest

from harness.paths import BUILD
from harness.replicas import bulky_spec, history, rank_count, until_answered
from harness.waiting import eventually
from harness.wire import Client, job_spec, refused

ROUNDS = 200 if os.environ.get("TOPOD_TEST_LONG") else 8
JOBS = ("a", "b", "c")


def kilobytes(size):
    """Every fifth spec spans many pages, so that half of one could be written."""
    return 60 if size % 5 == 0 else 1


def apply_until_killed(address, job, sizes, acknowledged):
    with Client(address) as client, refused("UNAVAILABLE"):
        for size in sizes:
            reply = client.apply(bulky_spec(job, kilobytes(size), dp=size))
            acknowledged[reply.job.revision] = size


def test_kill_9_loses_no_acknowledged_revision_and_leaves_none_half_written(start_daemon):
    daemon = start_daemon("--keep-revisions", 10000)
    rng, sizes = random.Random(1), itertools.count(1)
    known = {job: {} for job in JOBS}
    for _ in range(ROUNDS):
        before = {job: len(known[job]) for job in JOBS}
        with concurrent.futures.ThreadPoolExecutor() as pool:
            streams = [
                pool.submit(apply_until_killed, daemon.address, job, sizes, known[job])
                for job in JOBS
            ]
            try:
                eventually(lambda before=before: all(len(known[job]) > before[job] for job in JOBS))
                time.sleep(rng.uniform(0, 0.03))
            finally:
                daemon.kill()
        for stream in streams:
            stream.result()

        daemon.address = "127.0.0.1:0"
        with Client(daemon.start().address) as client:
            for job in JOBS:
                found = history(client, job)
                assert known[job].items() <= found.items()
                assert sorted(found) == list(range(1, len(found) + 1))
                assert len(found) <= len(known[job]) + 1
                newest = client.call("GetJob", job=job).job
                assert len(newest.spec.model.tensors) == kilobytes(newest.rank_count)
                known[job] = found


def test_of_16_racing_applies_with_one_expected_revision_one_wins(daemon):
    clients = [daemon.connect() for _ in range(16)]
    clients[0].apply(job_spec())
    for expected in range(1, 6):
        calls = [
            client.future(
                "ApplyJob", spec=job_spec(dp=100 * expected + i), expected_revision=expected
            )
            for i, client in enumerate(clients)
        ]
        assert sorted(call.code().name for call in calls) == ["ABORTED"] * 15 + ["OK"]
        (winner,) = [call.result().job for call in calls if not call.exception()]
        assert winner.revision == expected + 1
        assert {rank_count(client) for client in clients} == {winner.rank_count}


def fill(client):
    """Applies until the disk is full, and returns what was acknowledged."""
    stored = {}
    with refused("RESOURCE_EXHAUSTED", "not stored", "is full", "topod.db"):
        for size in range(1, 100):
            stored[client.apply(bulky_spec(dp=size)).job.revision] = size
    assert history(client) == stored != {}
    return stored


def test_past_the_limit_on_file_size_writes_are_refused_until_it_is_raised(daemon, client):
    _, hard = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (500_000, hard))
    stored = fill(client)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
    stored[client.apply(bulky_spec(dp=1000)).job.revision] = 1000
    assert history(daemon.restart().connect()) == stored


def test_on_a_full_disk_it_serves_and_deleting_a_job_makes_room(new_daemon):
    own_mounts = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*own_mounts, "true"], capture_output=True).returncode != 0:
        pytest.skip("a small disk needs a user namespace, which this system does not allow")
    daemon = new_daemon()
    daemon.data_dir.mkdir()
    mount = 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"'
    daemon.prefix = [*own_mounts, "sh", "-c", mount, daemon.data_dir]
    client = daemon.start().connect()
    stored = fill(client)
    assert rank_count(client) == max(stored.values())
    client.call("DeleteJob", job="job")
    assert client.apply(bulky_spec()).job.revision == max(stored) + 1


def test_while_fsync_fails_nothing_is_acknowledged_and_nothing_lost(start_daemon, tmp_path):
    switch = tmp_path / "fail"
    program = BUILD / "tests/unit/store/topod-unsynced"
    daemon = start_daemon(program=program, env={"FAIL_FSYNC_IF": switch})
    client = daemon.connect()
    client.apply(job_spec(dp=1))
    switch.touch()
    for size in (2, 3):
        with refused("UNAVAILABLE", "fsync failed", "Input/output error", "topod.db"):
            client.apply(job_spec(dp=size))
    assert rank_count(client) == 1
    switch.unlink()
    until_answered(client.apply, job_spec(dp=4))
    assert history(daemon.restart().connect()) == {1: 1, 2: 4}


@pytest.fixture
def stopped(daemon, client):
    """A daemon that has a job of 2 ranks, and is not running."""
    client.apply(bulky_spec(dp=2))
    daemon.stop()
    return daemon


def assert_will_not_start(daemon, *words):
    assert daemon.launch().wait() == 1
    assert [word for word in (*words, str(daemon.data_dir)) if word not in daemon.log] == []
    assert not re.search(r"info ready", daemon.log)


@pytest.mark.parametrize(
    ("name", "mode", "words"),
    [
        (".", 0o500, "Permission denied"),
        ("topod.db", 0o400, "read-only"),
        ("topod.db", 0, "denied"),
    ],
)
def test_a_store_that_cannot_be_written_is_refused(stopped, name, mode, words):
    if os.geteuid() == 0:
        powers = "-dac_override,-dac_read_search"
        stopped.prefix = ["setpriv", f"--bounding-set={powers}", f"--inh-caps={powers}"]
    (stopped.data_dir / name).chmod(mode)
    assert_will_not_start(stopped, words)
    (stopped.data_dir / name).chmod(0o700)
    assert rank_count(stopped.start().connect()) == 2


def newer(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")


def rewritten(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (newer, "run a newer topod"),
        (rewritten(lambda data: b""), "damaged"),
        (rewritten(lambda data: data[: len(data) // 2]), "damaged"),
        (rewritten(lambda data: bytes(len(data))), "damaged"),
        (rewritten(lambda data: data.replace(b"42xxx", b"42xyx", 1)), "checksum"),
    ],
)
def test_a_damaged_or_newer_database_is_refused_and_left_as_it_is(stopped, spoil, words):
    path = stopped.data_dir / "topod.db"
    sound = path.read_bytes()
    spoil(path)
    spoilt = path.read_bytes()
    assert_will_not_start(stopped, words)
    assert path.read_bytes() == spoilt
    path.write_bytes(sound)
    assert rank_count(stopped.start().connect()) == 2

"""What earlier releases wrote must open whole. Never change the files in stored/.

For a new format, add a folder: `python3 tests/e2e/test_stored_formats.py tests/e2e/stored/v2`.
"""

import base64
import contextlib
import json
import pathlib
import shutil
import sys
import tempfile

import pytest

from harness.daemon import Daemon
from harness.etcd import Etcd
from harness.hosts import enum_name, join, launch
from harness.replicas import bulky_spec, history
from harness.wire import job_spec, message, refused

STORED = pathlib.Path(__file__).parent / "stored"
TENSOR = {"name": "l{layer}.w", "shape": [64, 8], "dtype": "F32", "splits": [{"axes": ["tp"]}]}
CHAT = job_spec(
    "chat",
    tp=2,
    pp=2,
    hosts="gpu[1-2]",
    devices_per_host=2,
    model={"layers": 4, "tensors": [TENSOR]},
)
LARGE = bulky_spec("large", kilobytes=33)  # enough to need a chunk in etcd


def populate(client):
    client.apply(job_spec("chat", tp=2), comment="first")
    client.apply(CHAT, comment="größer", request_id="second")
    client.apply(LARGE)
    for size in (1, 2):
        client.apply(job_spec("gone", dp=size))
    client.call("DeleteJob", job="gone")

    client.apply(job_spec("pool", dp=2))
    hosts = [join(client, "pool", name) for name in ("a", "b")]
    launch(hosts)
    for host in hosts:
        host.report("SUCCEEDED")
    for host in hosts:
        host.step("FINISH")
        host.leave()
    client.call("ReplaceHost", job="pool", old_host="b", new_host="c")


def assert_jobs_are_whole(client):
    assert [job.spec.name for job in client.call("ListJobs").jobs] == ["chat", "large", "pool"]
    assert history(client, "chat") == {1: 2, 2: 4}
    chat = client.call("GetJob", job="chat").job
    assert (chat.spec, chat.comment) == (message("JobSpec", CHAT), "größer")
    assert client.call("GetJob", job="chat", revision=1).job.comment == "first"
    assert client.call("GetJob", job="large").job.spec == message("JobSpec", LARGE)
    place = client.call("GetRank", job="chat", worker={"device": "gpu2/1"})
    assert (place.rank, place.layers) == (3, [2, 3])

    for revision, host in ((2, "b"), (3, "c")):
        assert (
            client.call("GetRank", job="pool", revision=revision, worker={"rank": 1}).host == host
        )
    with refused("FAILED_PRECONDITION", "replaced"):
        join(client, "pool", "b")

    assert client.apply(job_spec("chat", dp=8)).job.revision == 3
    assert client.apply(CHAT, request_id="second").job.revision == 2
    assert client.apply(job_spec("gone")).job.revision == 3


def assert_store_is_whole(client):
    run = client.call("GetStatus", job="pool").run
    assert (enum_name(run, "state"), run.revision, run.master_address) == ("SUCCEEDED", 2, "a")
    assert_jobs_are_whole(client)


@pytest.fixture(params=sorted(path.name for path in STORED.glob("v*")))
def stored(request):
    return STORED / request.param


def test_a_stored_database_opens_whole(stored, new_daemon):
    daemon = new_daemon()
    daemon.data_dir.mkdir()
    shutil.copyfile(stored / "topod.db", daemon.data_dir / "topod.db")
    assert_store_is_whole(daemon.start().connect())


def test_stored_etcd_keys_open_whole(stored, etcd, start_daemon):
    for key, value in json.loads((stored / "etcd.json").read_text()).items():
        etcd.members[0].put(key, base64.b64decode(value))
    assert_store_is_whole(start_daemon("--store", etcd.url()).connect())


def test_a_stored_backup_restores_whole(stored, daemon, client):
    daemon.ctl("restore", stored / "jobs.backup")
    assert_jobs_are_whole(client)


def record(folder, scratch):
    folder.mkdir(parents=True)
    with contextlib.closing(Daemon(scratch / "sqlite").start()) as daemon:
        populate(daemon.connect())
        daemon.ctl("backup", folder / "jobs.backup")
    shutil.copyfile(daemon.data_dir / "topod.db", folder / "topod.db")
    with contextlib.closing(Etcd(scratch / "etcd").start()) as etcd:
        with contextlib.closing(
            Daemon(scratch / "replica", "--store", etcd.url()).start()
        ) as daemon:
            populate(daemon.connect())
        keys = etcd.members[0].read("/topod/")
    encoded = {key: base64.b64encode(value).decode() for key, value in keys.items()}
    (folder / "etcd.json").write_text(json.dumps(encoded, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        record(pathlib.Path(sys.argv[1]), pathlib.Path(temporary))

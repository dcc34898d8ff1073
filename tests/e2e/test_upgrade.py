"""The last release's stores, launchers, programs and runs, with today's daemon."""

import json
import subprocess
import sys
import time

import pytest

from harness.daemon import topoctl
from harness.hosts import enum_name, join, wait_for_status
from harness.launch import is_alive, sh
from harness.paths import BUILD, ROOT, TOPOCTL, TOPOD, clean_environment
from harness.waiting import PATIENCE
from harness.wire import job_spec, refused
from test_stored_formats import CHAT, assert_jobs_are_whole, assert_store_is_whole, populate

pytestmark = pytest.mark.heavy

# Says who it is, and runs until the test lets it finish. Rank 1's first attempt fails on demand.
WORKER = sh("""
    echo $RANK $TORCHELASTIC_RESTART_COUNT $$
    until [ -e go ]; do
        [ -e fail ] && [ $RANK$TORCHELASTIC_RESTART_COUNT = 10 ] && exit 7
        sleep 0.02
    done
""")

# The manual's loop for a launcher of one's own. Its first attempt fails.
C_LAUNCHER = r"""
#include <stdio.h>
#include <topod.h>

int main(void) {
    topod_error error;
    topod_host *host = TOPOD_NEW(topod_host, .name = "a", .max_restarts = 1);
    topod_stream *join = topod_join(topod_connect(NULL, &error), "job", host, &error);
    uint64_t started = 0;
    for (const topod_membership *me; (me = topod_next_membership(join, TOPOD_FOREVER, &error));) {
        topod_worker_report report = {sizeof report, me->attempt, .master_port = 1, .cause = "oh"};
        if (me->step == TOPOD_STEP_FINISH || me->step == TOPOD_STEP_FAIL)
            return me->step == TOPOD_STEP_FAIL;
        if (me->step == TOPOD_STEP_WAIT) {
            report.state = TOPOD_WORKERS_READY;
        } else if (me->step == TOPOD_STEP_RUN && started != me->attempt) {
            printf("rank %u, restart %u\n", me->ranks[0], me->run->restart_count);
            report.state = started ? TOPOD_WORKERS_SUCCEEDED : TOPOD_WORKERS_FAILED;
            started = me->attempt;
        }
        if (report.state && !topod_report(join, &report, &error))
            break;
    }
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
"""

PYTHON_PROGRAM = """
import topod

with topod.connect(job="chat") as client:
    me = client.rank(device="gpu2/1")
    print(me.rank, me.group("tp").index, me.layers)
    print([(shard.tensor, shard.local_shape) for shard in client.shards(3)])
    with client.join(host="gpu1", devices=2), client.join(host="gpu2", devices=2) as member:
        print(member.wait_until_ready().ranks, client.status().present.names)
        print(next(state.revision for state in client.watch() if state.ready))
"""


@pytest.fixture(params=["sqlite", "etcd"])
def start_old(request, released, start_daemon):
    """Starts the release's daemon, on each kind of store."""
    store = ["--store", request.getfixturevalue("etcd").url()] if request.param == "etcd" else []
    too_new = ["pkg-config", "--atleast-version=3.46", "sqlite3"]
    if not store and subprocess.run(too_new).returncode == 0:
        pytest.skip("the release does not start with SQLite 3.46 or later")
    return lambda *flags: start_daemon(*store, *flags, program=released.topod)


def upgrade(daemon):
    daemon.stop()
    daemon.program = TOPOD
    return daemon.start().connect()


def output(command, daemon, **env):
    env = clean_environment(TOPOD_SERVER=daemon.address, **env)
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def started(host, count):
    """The rank and restart count of each of a host's first `count` workers."""
    return [line.rpartition(" ")[0] for line in host.wait_for_lines(count)]


def test_its_store_and_its_backup_open_whole(start_old, released, daemon, tmp_path):
    old = start_old()
    populate(old.connect())
    old.ctl("backup", tmp_path / "backup", program=released.topoctl)
    assert_store_is_whole(upgrade(old))
    daemon.ctl("restore", tmp_path / "backup")
    assert_jobs_are_whole(daemon.connect())


def test_a_replacement_that_it_made_by_itself_counts_as_an_operators(start_old):
    daemon = start_old("--grace-period", "100ms")
    client = daemon.connect()
    client.apply(job_spec(hosts="a,b"))
    lost, spare = (join(client, "job", name) for name in "ab")
    lost.drop()
    assert spare.ranks() == [0]

    client = upgrade(daemon)
    status = client.call("GetStatus", job="job")
    assert (status.refused.names, list(status.displaced)) == ("a", [])
    with refused("FAILED_PRECONDITION", "replaced"):
        join(client, "job", "a")
    client.call("ReplaceHost", job="job", old_host="b", new_host="a")
    assert join(client, "job", "a").ranks() == [0]


@pytest.mark.parametrize("beside", ["its own kind", "today's"])
def test_its_exec_runs_and_restarts(beside, released, client, launch, tmp_path):
    client.apply(job_spec(dp=2, hosts="a,b,c"))
    programs = {"a": TOPOCTL if beside == "today's" else released.topoctl}
    spare, first, second = (
        launch(name, WORKER, "--max-restarts", 1, program=programs.get(name, released.topoctl))
        for name in "cab"
    )
    wait_for_status(client, "job", present="a,b", spare="c")
    assert started(first, 1) + started(second, 1) == ["0 0", "1 0"]
    (tmp_path / "fail").touch()
    assert started(first, 2) + started(second, 2) == ["0 0", "0 1", "1 0", "1 1"]
    (tmp_path / "go").touch()
    assert [len(host.exits(0)) for host in (first, second, spare)] == [2, 2, 0]


def test_its_exec_stands_in_for_a_lost_host(released, start_daemon, launch, tmp_path):
    daemon = start_daemon("--grace-period", "500ms")
    daemon.connect().apply(job_spec(dp=2, hosts="a,b,c"))
    first, lost, spare = (
        launch(name, WORKER, "--max-restarts", 1, server=daemon.address, program=released.topoctl)
        for name in "abc"
    )
    assert started(first, 1) + started(lost, 1) == ["0 0", "1 0"]
    lost.kill()
    assert [each.split()[0] for each in started(first, 2) + started(spare, 1)] == ["0", "0", "1"]
    (tmp_path / "go").touch()
    assert [len(host.exits(0)) for host in (first, spare)] == [2, 1]


def test_its_topoctl_changes_and_reads_jobs(released, daemon):
    def old(*args):
        return topoctl(*args, server=daemon.address, program=released.topoctl).stdout

    old("apply", "chat", "--tp", 2, "--dp", 2, "--hosts", "gpu[1-3]", "--devices-per-host", 2)
    old("replace", "chat", "gpu2", "gpu3")
    assert json.loads(old("rank", "chat", "--device", "gpu3/1", "-o", "json"))["rank"] == 3
    assert json.loads(old("status", "chat", "-o", "json"))["refused"]["names"] == "gpu2"
    old("delete", "chat")
    assert not daemon.connect().call("ListJobs").jobs


@pytest.mark.parametrize("library", ["its own", "today's"])
def test_its_c_programs_work(library, released, daemon, client, tmp_path):
    old = released.build / "client/lib"
    loading = {"LD_LIBRARY_PATH": old if library == "its own" else BUILD / "client/lib"}
    assert any(
        f"=> {loading['LD_LIBRARY_PATH']}/libtopod" in line
        for line in output(["ldd", released.worker], daemon, **loading)
    )
    client.apply(CHAT)
    assert output([released.worker, "chat", "3"], daemon, **loading) == [
        "rank 3 of 4: member 1 of tp group 1, with 2 layers and 2 shards"
    ]

    (tmp_path / "launcher.c").write_text(C_LAUNCHER)
    flags = [f"-I{released.source}/client/lib", f"-L{old}", "-ltopod"]
    subprocess.run(["cc", "launcher.c", *flags], cwd=tmp_path, check=True)
    client.apply(job_spec())
    assert output([tmp_path / "a.out"], daemon, **loading) == [
        "rank 0, restart 0",
        "rank 0, restart 1",
    ]


@pytest.mark.parametrize("package", ["its own", "today's"])
def test_its_python_programs_work(package, released, daemon, client):
    client.apply(CHAT)
    folder = (released.source if package == "its own" else ROOT) / "client/python"
    assert output([sys.executable, "-c", PYTHON_PROGRAM], daemon, PYTHONPATH=folder) == [
        "3 1 (2, 3)",
        "[('l2.w', (32, 8)), ('l3.w', (32, 8))]",
        "(2, 3) gpu[1-2]",
        "1",
    ]


def assert_run_goes_on(client, hosts, run, tmp_path):
    """The same workers run, the next failure is a restart, and then the run ends well."""
    wait_for_status(client, "job", present="a,b")
    now = client.call("GetStatus", job="job").run
    assert (now.id, now.attempt, enum_name(now, "state")) == (run.id, run.attempt, "RUNNING")
    assert [is_alive(line.split()[2]) for host in hosts for line in host.lines] == [True, True]
    (tmp_path / "fail").touch()
    assert [started(host, 2) for host in hosts] == [["0 0", "0 1"], ["1 0", "1 1"]]
    (tmp_path / "go").touch()
    assert [len(host.exits(0)) for host in hosts] == [2, 2]


def test_a_run_survives_the_upgrade(start_old, released, launch, tmp_path):
    daemon = start_old("--host-timeout", "1s")
    daemon.connect().apply(job_spec(dp=2))
    hosts = [
        launch(name, WORKER, "--max-restarts", 1, server=daemon.address, program=released.topoctl)
        for name in "ab"
    ]
    assert [started(host, 1) for host in hosts] == [["0 0"], ["1 0"]]
    run = daemon.connect().call("GetStatus", job="job").run

    client = upgrade(daemon)
    wait_for_status(client, "job", present="a,b")
    time.sleep(2)  # these launchers send no heartbeats, and that must not count against them
    assert_run_goes_on(client, hosts, run, tmp_path)


@pytest.mark.parametrize("upgraded", [1, 2])
def test_a_run_survives_the_upgrade_of_one_replica_at_a_time(
    upgraded, released, etcd, start_daemon, launch, tmp_path
):
    daemons = [start_daemon("--store", etcd.url(), program=released.topod) for _ in range(2)]
    daemons[0].connect().apply(job_spec(dp=2, hosts="a,b"))
    hosts = [
        launch(name, WORKER, "--max-restarts", 1, server=daemon.address, program=released.topoctl)
        for name, daemon in zip("ab", daemons, strict=True)
    ]
    assert [started(host, 1) for host in hosts] == [["0 0"], ["1 0"]]
    run = daemons[0].connect().call("GetStatus", job="job").run

    for daemon in daemons[:upgraded]:
        client = upgrade(daemon)
        wait_for_status(client, "job", present="a,b")
    assert_run_goes_on(client, hosts, run, tmp_path)

"""topoctl status, watch and replace."""

import json
import subprocess

from harness.launch import sh
from harness.paths import TOPOCTL, clean_environment
from harness.waiting import PATIENCE, eventually
from harness.wire import job_spec

FOREVER = sh("echo $RANK; exec sleep 600")


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_status_shows_hosts_as_ranges(daemon, client, launch):
    client.apply(job_spec(dp=5, hosts="n[1-7]"))
    for name in "n1", "n2", "n4", "n6":
        launch(name, FOREVER, "--fingerprint", "v1").wait_for_log("/5 ranks")
    launch("n7", FOREVER, "--fingerprint", "\033[31mv2").exits(1)

    shown = daemon.ctl("status", "job").stdout
    expected = ["present 3 n[1-2,4] 0-1,3", "missing 2 n[3,5] 2,4", "spare 1 n6", "Fingerprint v1"]
    assert [row for row in expected if row not in rows(shown)] == [], shown
    assert "v2" in shown and "\033" not in shown
    status = daemon.ctl_json("status", "job")
    assert (status["missing"]["names"], status["refused"]["names"]) == ("n[3,5]", "n7")
    assert daemon.ctl("status", "other", check=False).returncode == 1


def test_status_shows_how_the_last_run_ended(daemon, client, launch):
    client.apply(job_spec())
    launch("a", sh("exit 9")).exits(9)
    assert "Run failed: a: rank 0 exited with code 9" in rows(daemon.ctl("status", "job").stdout)


def test_replace_swaps_a_running_host_for_a_spare(daemon, client, launch):
    client.apply(job_spec(dp=2, hosts="n[1-3]"))
    kept, old, spare = (launch(f"n{i}", FOREVER, "--max-restarts", 1) for i in (1, 2, 3))
    assert (kept.wait_for_lines(1), old.wait_for_lines(1)) == (["0"], ["1"])
    spare.wait_for_log("spare")
    assert daemon.ctl("replace", "job", "n2", "--if-revision", 7, check=False).returncode == 1
    assert "n3 replaces n2" in daemon.ctl("replace", "job", "n2", "-m", "ECC").stdout
    old.exits(0, "n2 was replaced by n3")
    assert (kept.wait_for_lines(2), spare.wait_for_lines(1)) == (["0", "0"], ["1"])
    assert "ECC" in client.call("GetJob", job="job").job.comment

    reply = daemon.ctl_json("replace", "job", "n1", "n2")
    assert reply.pop("warnings") == []
    assert reply == {"revision": 3, "old_host": "n1", "new_host": "n2", "ranks": "0"}


def test_watch_prints_each_change_across_a_restart(daemon, client, launch, background):
    client.apply(job_spec(hosts="a"))
    script = background(daemon.address, "watch", "job", "-o", "json")
    person = background(daemon.address, "watch", "job")
    first = json.loads(script.wait_for_lines(1)[0])
    assert (first["revision"], first["ready"]) == (1, False)
    assert "job  revision 1  1 rank  not ready" in person.wait_for_lines(1)[0]

    daemon.restart()
    person.wait_for_log("reconnecting")
    daemon.connect().apply(job_spec(dp=2, hosts="a", devices_per_host=2))
    assert json.loads(script.wait_for_lines(2)[1])["revision"] == 2
    resumed = daemon.ctl_json("watch", "job", "--resume", first["resume_token"], "--count", 1)
    assert resumed["revision"] == 2

    launch("a", FOREVER)
    eventually(lambda: person.lines[-1].endswith("2 ranks  ready  running"))
    daemon.ctl("delete", "job", "--force")
    script.exits(1, "job")


def test_watch_ends_when_its_reader_does(daemon, client):
    client.apply(job_spec())
    env = clean_environment(TOPOD_SERVER=daemon.address)
    pipeline = ["sh", "-c", '"$0" watch job | head -n 1', TOPOCTL]
    assert b"revision 1" in subprocess.check_output(pipeline, env=env, timeout=PATIENCE)

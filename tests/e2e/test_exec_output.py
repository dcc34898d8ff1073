"""topoctl exec: what becomes of the workers' output, and how the cause of a failure is named."""

import json
import os
import re
import select
import subprocess
import sys

import pytest

from harness.launch import is_alive, sh
from harness.paths import TOPOCTL, clean_environment
from harness.waiting import PATIENCE, eventually
from harness.wire import job_spec

UNTIL = "until [ -e {} ]; do sleep 0.02; done".format
LOST_PEER = "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer [::1]:4"


def python(script):
    return [sys.executable, "-c", "import os, sys, time\nrank = os.environ['RANK']\n" + script]


def records(exception):
    """A shell command that writes the error file as PyTorch's @record does."""
    text = json.dumps({"message": {"message": exception, "extraInfo": {"timestamp": "1"}}})
    return f"printf %s '{text}' > $TORCHELASTIC_ERROR_FILE"


def last_line(host):
    return host.log.splitlines()[-1]


def test_the_last_lines_of_a_stopped_python_worker_survive(client, launch):
    client.apply(job_spec(dp=2))
    script = """
sys.stdout.write(f"rank {rank}\\n")
if rank == "1":
    open("printed", "w").close()
    time.sleep(600)
while not os.path.exists("printed"):
    time.sleep(0.02)
sys.exit(3)
"""
    host = launch("a", python(script), "--devices", 2, env={"PYTHONUNBUFFERED": None})
    assert sorted(host.exits(3)) == ["rank 0", "rank 1"]


def test_without_flags_workers_have_execs_own_streams(client, launch):
    client.apply(job_spec())
    host = launch("a", sh("readlink /proc/self/fd/1 /proc/self/fd/2"))
    assert host.exits() == [str(host.folder / "out"), str(host.folder / "log")]


def test_tagged_lines_are_whole_and_keep_their_stream(client, launch):
    client.apply(job_spec(dp=3))
    script = """
for size in 1, 70, 5000, 300000:
    for piece in range(10):
        os.write(1, rank.encode() * size)
    os.write(1, b"\\n")
os.write(2, b"trouble \\xff\\n")
os.write(1, b"unfinished")
"""
    host = launch("a", python(script), "--devices", 3, "--tag-output")
    lines = host.exits(0, *(f"[rank {rank}] trouble" for rank in "012"))
    assert len(lines) == 15
    for rank in "012":
        tag = f"[rank {rank}] "
        expected = [rank * 10 * size for size in (1, 70, 5000, 300000)] + ["unfinished"]
        assert [line.removeprefix(tag) for line in lines if line.startswith(tag)] == expected


def test_a_progress_bar_shows_before_its_line_ends(client, launch):
    client.apply(job_spec())
    host = launch("a", sh(r"printf '\r10/99'; exec sleep 600"), "--tag-output")
    assert host.wait_for_log("starts").wait_for_lines(2)[1] == "10/99"


def test_each_attempts_output_is_also_kept_in_a_log(client, launch, tmp_path):
    client.apply(job_spec(dp=2))
    count = "$TORCHELASTIC_RESTART_COUNT"
    script = f"""echo out {count}; echo err >&2; touch $RANK.{count}; {UNTIL(f"1.{count}")}
        [ $RANK{count} != 00 ]"""
    host = launch("a", sh(script), "--devices", 2, "--max-restarts", 1, "--log-dir", "my logs/new")
    assert sorted(host.exits()) == ["out 0", "out 0", "out 1", "out 1"]
    run = tmp_path / "my logs/new" / client.call("GetStatus", job="job").run.id
    assert {
        str(path.relative_to(run)): sorted(path.read_text().splitlines())
        for path in run.glob("*/*")
    } == {f"attempt-{n + 1}/rank-{r}.log": ["err", f"out {n}"] for n in (0, 1) for r in (0, 1)}


def test_a_log_folder_that_cannot_be_made_is_refused_before_joining(launch, tmp_path):
    (tmp_path / "file").touch()
    launch("a", ["true"], "--log-dir", "file").exits(1, "--log-dir", "Not a directory")


@pytest.mark.parametrize("flags", [[], ["--tag-output"]])
def test_a_full_pipe_keeps_no_failure_from_being_acted_on(flags, daemon, client, tmp_path):
    client.apply(job_spec(dp=2))
    script = f"""[ $RANK = 1 ] && {{ {UNTIL("go")}; exit 7; }}
        echo $$ > pid; while :; do echo $((n += 1)) >&2; echo $n >> written; done"""
    command = [TOPOCTL, "exec", "job", "--devices", "2", *flags, "--", *sh(script)]
    env = clean_environment(TOPOD_SERVER=daemon.address)
    near, far = os.pipe()
    with (
        open(near) as pipe,
        subprocess.Popen(command, env=env, cwd=tmp_path, stderr=far) as process,
    ):
        try:
            eventually(lambda: not select.select([], [far], [], 0)[1], "the pipe to fill")
            os.close(far)
            (tmp_path / "go").touch()
            eventually(lambda: "code 7" in client.call("GetStatus", job="job").run.cause)
            eventually(lambda: not is_alive(int((tmp_path / "pid").read_text())))
            if not flags:
                process.wait(PATIENCE)
            printed = pipe.read()
            process.wait(PATIENCE)
        finally:
            process.kill()
    numbers = re.findall(r"^(?:\[rank 0\] )?(\d+)$", printed, re.MULTILINE)
    written = (tmp_path / "written").read_text().split()
    assert process.returncode == 7 and numbers[: len(written)] == written


def test_every_host_ends_with_the_exception(client, launch):
    client.apply(job_spec(dp=2, hosts="a,b"))
    exception = "ValueError: loss is\nNaN \x1b[2J" + "é" * 600
    command = sh(f"[ $RANK = 0 ] && exec sleep 600; {records(exception)}; exit 3")
    for host in [launch(name, command) for name in "ab"]:
        host.exits(3)
        assert "b: rank 1 exited with code 3: ValueError: loss is NaN \\x1b[2Jé" in last_line(host)


@pytest.mark.parametrize("file", ["", "not json", '{"message": 7}'])
def test_without_an_exception_the_end_of_stderr_serves(file, client, launch):
    client.apply(job_spec())
    script = f"printf %s '{file}' > $TORCHELASTIC_ERROR_FILE; seq 9999 >&2; echo >&2; exit 3"
    host = launch("a", sh(script), "--tag-output")
    host.exits(3)
    assert last_line(host).endswith("rank 0 exited with code 3: 9997 | 9998 | 9999")


@pytest.mark.parametrize(
    "at_fault, words",
    [
        (f"{UNTIL('lost')}; sleep 0.2; exit 5", "rank 1 exited with code 5"),
        (f"{UNTIL('lost')}; sleep 0.2; kill -9 $$", "rank 1 was killed"),
    ],
)
@pytest.mark.parametrize("says", [records(LOST_PEER), f"echo '{LOST_PEER}' >&2"])
def test_a_rank_that_only_lost_its_peer_is_not_blamed(at_fault, words, says, client, launch):
    client.apply(job_spec(dp=2))
    command = sh(f"if [ $RANK = 1 ]; then {at_fault}; fi; {says}; touch lost; exit 1")
    host = launch("a", command, "--devices", 2, "--tag-output")
    host.process.wait(PATIENCE)
    assert words in last_line(host) and "rank 0 exited" not in host.log


def test_the_first_to_raise_is_blamed_though_it_is_slow_to_exit(client, launch):
    client.apply(job_spec(dp=2))
    slow = f"{records('KeyError: 7')}; sleep 0.05; touch raised; exec sleep 600"
    command = sh(f"if [ $RANK = 1 ]; then {slow}; fi; {UNTIL('raised')}; exit 9")
    host = launch("a", command, "--devices", 2)
    host.exits(1)
    assert last_line(host).endswith("rank 1 failed: KeyError: 7")


def test_a_lost_peer_is_the_cause_when_there_is_no_other(client, launch, tmp_path):
    client.apply(job_spec())
    host = launch("a", sh(f"{records(LOST_PEER)}; echo $TORCHELASTIC_ERROR_FILE; exit 1"))
    (error_file,) = host.exits(1, "Connection closed by peer")
    assert not os.path.exists(os.path.dirname(error_file))


@pytest.mark.parametrize(("names", "who"), [("a", "rank 1"), ("ab", "the workers of b")])
def test_a_peer_that_was_lost_by_finishing_early_is_named(names, who, client, launch):
    client.apply(job_spec(dp=2))
    command = sh(f"[ $RANK = 1 ] && exit 0; {records(LOST_PEER)}; exit 1")
    first, *_ = [launch(name, command, "--devices", 2 // len(names)) for name in names]
    first.exits(1)
    assert last_line(first).endswith(f"; {who} had exited with code 0")


def test_a_host_that_only_lost_its_peer_ends_with_the_real_cause_and_code(client, launch):
    client.apply(job_spec(dp=2, hosts="a,b"))
    at_fault = f"{UNTIL('lost')}; sleep 0.2; {records('KeyError: 7')}; exit 5"
    command = sh(f"if [ $RANK = 1 ]; then {at_fault}; fi; {records(LOST_PEER)}; touch lost; exit 1")
    for host in [launch(name, command) for name in "ab"]:
        host.exits(5)
        assert last_line(host).endswith("b: rank 1 exited with code 5: KeyError: 7")
    assert client.call("GetStatus", job="job").run.failed_ranks == [1]


def test_a_worker_that_gets_over_its_exception_is_not_blamed(client, launch):
    client.apply(job_spec(dp=2))
    recovers = f"{records('KeyError: 7')}; sleep 0.05; touch raised; {UNTIL('failed')}; sleep 0.1"
    script = f"if [ $RANK = 1 ]; then {recovers}; else {UNTIL('raised')}; touch failed; exit 9; fi"
    launch("a", sh(script), "--devices", 2).exits(9, "rank 0 exited with code 9")

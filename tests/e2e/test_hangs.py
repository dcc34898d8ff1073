"""--hang-timeout with programs that report their steps, and what it does to any worker."""

import json
import subprocess
import sys

import pytest

from harness.daemon import topoctl
from harness.launch import sh
from harness.paths import BUILD, ROOT, SANITIZE, TOPOCTL, clean_environment, tool
from harness.web import metrics
from harness.wire import job_spec

# Rank 1 stops reporting at step 3. With WAIT, the others stop at step 4, as if they waited for it.
SHELL = f"""
step=0
while step=$((step + 1)); do
    {TOPOCTL} progress $step
    [ $RANK$step = 13 -o "$WAIT$step" = yes4 ] && exec sleep 1000
    sleep 0.1
done
"""
PYTHON = """
import os, time, topod
def load_batch(): time.sleep(1000)
topod.progress(4 - int(os.environ["RANK"]))
load_batch()
"""
C = """
#include <stdlib.h>
#include <unistd.h>
#include "topod.h"
int main(void) { topod_progress(4 - (uint64_t)atoi(getenv("RANK"))); return pause(); }
"""


@pytest.fixture
def pair(daemon, launch):
    def start(command, *flags, **env):
        daemon.connect().apply(job_spec(dp=2))
        flags = ["--hang-timeout", "1s", *flags]
        return [launch(name, command, *flags, env=env) for name in ("n0", "n1")]

    return start


@pytest.fixture
def alone(daemon, launch):
    daemon.connect().apply(job_spec(dp=1))
    return lambda script, **env: launch(
        "n0", [sys.executable, "-c", script], env={"TOPOD_HANG_TIMEOUT": "1s"} | env
    )


def hold_that_rank_1_hung(daemon, hosts):
    for host in hosts:
        host.exits(1, "n1: rank 1 hangs: it is waited for at step 4")
    (attempt,) = daemon.ctl_json("runs", "job")["attempts"]
    assert (attempt["failed_host"], attempt["failed_ranks"]) == ("n1", [1])
    assert attempt["outcome"] == "OUTCOME_HUNG"


@pytest.mark.parametrize("others_wait", ["yes", "no"])
def test_a_shell_script_reports_its_steps(daemon, pair, others_wait):
    hold_that_rank_1_hung(daemon, pair(sh(SHELL), WAIT=others_wait))


def test_a_python_program_reports_its_steps_and_shows_its_stack(daemon, pair):
    hosts = pair([sys.executable, "-c", PYTHON], PYTHONPATH=ROOT / "client/python")
    hold_that_rank_1_hung(daemon, hosts)
    ask = "import topod; h = topod.connect().status('job').run.hang; print(h.kind, h.ranks)"
    env = clean_environment(PYTHONPATH=ROOT / "client/python", TOPOD_SERVER=daemon.address)
    assert subprocess.check_output([sys.executable, "-c", ask], env=env) == b"behind (1,)\n"
    assert "in load_batch" in hosts[1].log and "load_batch" not in hosts[0].log


def test_a_c_program_reports_its_steps(daemon, pair, tmp_path):
    library = BUILD / "client/lib"
    flags = [f"-I{ROOT}/client/lib", f"-L{library}", f"-Wl,-rpath,{library}", "-ltopod"]
    flags += [f"-fsanitize={SANITIZE}"] if SANITIZE else []
    command = [tool("cc"), "-xc", "-", "-o", tmp_path / "worker", *flags]
    subprocess.run(command, input=C, text=True, check=True)
    hold_that_rank_1_hung(daemon, pair([tmp_path / "worker"]))


def test_a_hang_costs_one_restart_and_leaves_nothing_for_the_next_attempt(daemon, pair):
    script = f"[ $TORCHELASTIC_RESTART_COUNT = 1 ] && exec sleep 2\n{SHELL}"
    for host in pair(sh(script), "--max-restarts", 1, WAIT="yes"):
        host.exits(0, "rank 1 hangs")
    outcomes = [each["outcome"] for each in daemon.ctl_json("runs", "job")["attempts"]]
    assert outcomes == ["OUTCOME_SUCCEEDED", "OUTCOME_HUNG"]


def test_a_host_that_hangs_twice_gives_way_and_the_time_is_counted(start_daemon, launch):
    daemon = start_daemon("--http-listen", "127.0.0.1:0")
    daemon.connect().apply(job_spec(dp=2, hosts="n0,n1,n2"))
    command = sh(f"[ $TORCHELASTIC_RESTART_COUNT = 2 ] && exec printenv RANK\n{SHELL}")
    flags = ["--hang-timeout", "1s", "--max-restarts", 2]
    options = {"server": daemon.address, "env": {"WAIT": "yes"}}
    hosts = [launch("n2", command, *flags, **options).wait_for_log("standing by")]
    hosts += [launch(name, command, *flags, **options) for name in ("n0", "n1")]
    assert [host.exits() for host in hosts] == [["1"], ["0"], []]
    scraped, labels = metrics(daemon), '{job_name="job",cause="hung"}'
    assert scraped["topod_job_failures_total" + labels] == 2
    assert scraped["topod_job_lost_seconds_total" + labels] >= 2


def test_an_independent_replica_hangs_alone(daemon, launch, tmp_path):
    daemon.ctl("apply", "job", "--tp", 2, "--dp", 2, "--independent-replicas")
    steady = "until [ -e go ]; do sleep 0.05; done; exit"
    command = sh(f"[ $TOPOD_AXIS_DP = 0 ] && {{ {steady}; }}\n{SHELL}")
    flags = ["--hang-timeout", "1s", "--devices", 2]
    healthy, hung = (launch(name, command, *flags, env={"WAIT": "yes"}) for name in ("n0", "n1"))
    hung.exits(1, "n1: rank 3 hangs")
    (tmp_path / "go").touch()
    healthy.exits()


def test_hosts_on_different_daemons_get_one_verdict(etcd, start_daemon, launch):
    daemons = [start_daemon("--store", etcd.url()) for _ in range(2)]
    daemons[0].connect().apply(job_spec(dp=2))
    hosts = [
        launch(f"n{n}", sh(SHELL), "--hang-timeout", "1s", server=each.address, env={"WAIT": "yes"})
        for n, each in enumerate(daemons)
    ]
    hold_that_rank_1_hung(daemons[0], hosts)


@pytest.mark.parametrize(
    ("flags", "words"), [(["200ms"], "1s or more"), (["1m", "--engine", "vllm"], "leave it out")]
)
def test_a_time_out_that_cannot_work_is_refused(launch, flags, words):
    launch("n0", ["true"], "--hang-timeout", *flags).exits(2, words)


def test_ranks_that_are_level_are_never_stopped(pair):
    for host in pair(sh(f"{TOPOCTL} progress 7; sleep 5")):
        host.exits()


def test_the_verdict_comes_when_the_daemon_is_back(daemon, pair, tmp_path):
    hosts = pair(sh(f"echo up; until [ -e go ]; do sleep 0.05; done\n{SHELL}"), WAIT="yes")
    for host in hosts:
        host.wait_for_lines(1)
    daemon.kill()
    (tmp_path / "go").touch()
    hosts[0].wait_for_log("lost the daemon")
    daemon.start()
    hold_that_rank_1_hung(daemon, hosts)


def test_a_report_outside_a_watched_worker_does_nothing():
    assert topoctl("progress", 3).stderr == ""
    refused = topoctl("progress", "three", check=False)
    assert refused.returncode == 2 and '"three" is not a whole number' in refused.stderr


def test_another_sitecustomize_still_runs_and_no_thread_starts(alone, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'theirs'")
    script = "import sitecustomize as s, os; print(s.MARK, len(os.listdir('/proc/self/task')))"
    assert alone(script, PYTHONPATH=tmp_path).exits() == ["theirs 1"]


def test_an_uncaught_exception_is_the_cause_but_not_that_of_a_child(alone):
    script = (
        "import subprocess, sys; subprocess.run([sys.executable, '-c', '1 / 0'])\n"
        "raise ValueError('boom')"
    )
    alone(script).exits(1, "rank 0 exited with code 1: ValueError: boom")


def test_bad_reports_are_ignored_and_a_workers_words_stay_text(alone):
    script = r"""
import os, socket, time
out = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
for report in b"\xff" * 9, b"x" * 100_000, b"\x08\x07", b"\x2a\x07\x1b[2J\nno":
    out.sendto(report, os.environ["TOPOD_PROGRESS_SOCKET"])
"""
    host = alone(script)
    host.exits(0, r"hang detection is off: \x1b[2J\nno")
    assert host.log.count("ignoring a worker's report") == 1 and "\x1b" not in host.log


def test_without_the_flag_a_workers_environment_is_left_alone(daemon, launch):
    daemon.connect().apply(job_spec(dp=1))
    script = "import json, os; print(json.dumps(list(os.environ)))"
    (names,) = launch("n0", [sys.executable, "-c", script], env={"PYTHONPATH": None}).exits()
    assert [name for name in json.loads(names) if "PROGRESS" in name or name == "PYTHONPATH"] == []

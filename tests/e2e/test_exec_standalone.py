"""topoctl exec --standalone: one machine, and a daemon that lives as long as the command."""

import os
import signal

import pytest

from harness.launch import descendants, is_alive, sh
from harness.paths import TOPOCTL
from harness.waiting import eventually

SAY_PLACE = sh("echo $RANK/$WORLD_SIZE $TOPOD_AXIS_DP $TOPOD_AXIS_TP")


@pytest.fixture
def standalone(background, tmp_path):
    (tmp_path / "tmp").mkdir()

    def start(command, *flags, **env):
        # The variables of a cluster's daemon and its clients must make no difference.
        env |= {"TOPOD_CA": "absent.crt", "TOPOD_STORE": "nonsense", "TMPDIR": tmp_path / "tmp"}
        return background("", "exec", "--standalone", *flags, "--", *command, env=env)

    yield start
    eventually(lambda: not os.listdir(tmp_path / "tmp"), "the temporary folders to go")


def test_it_runs_a_worker_for_each_rank_of_the_flags(standalone):
    lines = standalone(SAY_PLACE, "--tp", 2, "--dp", 2, CUDA_VISIBLE_DEVICES=None).exits()
    assert sorted(lines) == ["0/4 0 0", "1/4 0 1", "2/4 1 0", "3/4 1 1"]


def test_with_no_spec_there_is_a_rank_for_each_device(standalone):
    assert sorted(standalone(SAY_PLACE, "--nproc-per-node", 2).exits()) == ["0/2 0 0", "1/2 1 0"]
    assert len(standalone(SAY_PLACE, CUDA_VISIBLE_DEVICES="4,5,6").exits()) == 3
    assert standalone(SAY_PLACE).exits() == ["0/1 0 0"]


def test_workers_can_ask_its_daemon_about_a_clusters_spec(standalone, tmp_path):
    (tmp_path / "job.yaml").write_text(
        "name: chat\nparallelism: {tensor_parallel_size: 2}\n"
        "hosts: [{names: 'gpu[1-2]', devices_per_host: 1}]\n"
    )
    ask = sh(f"{TOPOCTL} rank $TOPOD_JOB --rank $RANK >/dev/null && echo $TOPOD_JOB")
    assert standalone(ask, "-f", "job.yaml").exits(0, "all ranks run here") == ["chat", "chat"]


def test_too_few_gpus_are_refused_with_the_way_out(standalone):
    standalone(SAY_PLACE, "--tp", 4, CUDA_VISIBLE_DEVICES="0,1").exits(1, "4 ranks", "--devices 4")


def test_a_failed_check_ends_it_since_no_spare_can_come(standalone):
    assert standalone(SAY_PLACE, "--check", "echo bad GPU; false").exits(1, "code 1: bad GPU") == []


def test_it_restarts_and_exits_with_the_workers_code(standalone):
    failing = sh("echo $TORCHELASTIC_RESTART_COUNT; exit 5")
    assert standalone(failing, "--max-restarts", 1).exits(5) == ["0", "1"]


def test_its_daemon_outlasts_a_signal_to_every_process_but_not_exec(standalone):
    script = "trap 'echo USR1' USR1; echo; while :; do sleep 600 & wait; done"
    host = standalone(sh(script))
    host.wait_for_lines(1)
    names = descendants(host.process.pid)
    for pid in names:
        os.kill(pid, signal.SIGUSR1)
    host.wait_for_lines(2)
    (daemon,) = (pid for pid, name in names.items() if name == "topod")
    assert is_alive(daemon)
    host.kill()
    eventually(lambda: not any(map(is_alive, names)))


@pytest.mark.parametrize(
    "args, words",
    [
        ([], "--standalone"),
        (["job", "--tp", 2], "topoctl apply"),
        (["--standalone", "--server", "127.0.0.1:1"], "--server"),
    ],
)
def test_a_mix_of_the_two_forms_is_wrong_usage(background, args, words):
    background("", "exec", *args, "--", "true").exits(2, words)

"""topoctl exec: waiting, ranks, variables, and defaults from the machine and the scheduler."""

import itertools
import os
import pty
import socket
import subprocess

import pytest

from harness.daemon import topoctl
from harness.launch import sh
from harness.paths import TOPOCTL, clean_environment
from harness.waiting import eventually
from harness.wire import job_spec

SAY_RANK = sh("echo $RANK")
DUMP = sh("env -0 > env.$RANK")


def environment(folder, rank):
    entries = (folder / f"env.{rank}").read_text().split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries)


def test_workers_get_torchruns_variables_and_topods(daemon, client, launch, tmp_path):
    client.apply(job_spec(tp=2, dp=3, hosts="b,a", devices_per_host=3))
    stale = {"TORCHELASTIC_USE_AGENT_STORE": "True", "TOPOD_AXIS_OLD": 1, "RANK": 9}
    first = launch("b", DUMP, "--address", "10.1.2.3", env={"OMP_NUM_THREADS": 4})
    second = launch("a", DUMP, env=stale)
    assert first.exits() == second.exits(0, "a starts ranks 3-5 of 6") == []

    run = client.call("GetStatus", job="job").run
    expected = {
        "RANK": "5",
        "LOCAL_RANK": "2",
        "WORLD_SIZE": "6",
        "LOCAL_WORLD_SIZE": "3",
        "GROUP_RANK": "1",
        "GROUP_WORLD_SIZE": "2",
        "ROLE_RANK": "5",
        "ROLE_NAME": "default",
        "ROLE_WORLD_SIZE": "6",
        "MASTER_ADDR": "10.1.2.3",
        "MASTER_PORT": str(run.master_port),
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_MAX_RESTARTS": "0",
        "TORCHELASTIC_RUN_ID": run.id,
        "TORCHELASTIC_USE_AGENT_STORE": None,
        "TORCH_NCCL_ASYNC_ERROR_HANDLING": "1",
        "OMP_NUM_THREADS": "1",
        "TOPOD_SERVER": daemon.address,
        "TOPOD_JOB": "job",
        "TOPOD_REVISION": "1",
        "TOPOD_DEVICE": "a/2",
        "TOPOD_AXIS_TP": "1",
        "TOPOD_AXIS_DP": "2",
        "TOPOD_AXIS_PP": "0",
        "TOPOD_AXIS_OLD": None,
    }
    assert {name: environment(tmp_path, 5).get(name) for name in expected} == expected
    assert environment(tmp_path, 0)["OMP_NUM_THREADS"] == "4"


def test_the_master_port_is_free_and_its_address_is_this_machines(client, launch, tmp_path):
    client.apply(job_spec())
    script = "import os, socket; e = os.environ; socket.socket().bind(('', int(e['MASTER_PORT'])))"
    launch("no-such-name", sh(f'/usr/bin/python3 -c "{script}" && {DUMP[2]}')).exits()
    seen = environment(tmp_path, 0)
    # No outgoing connection can take it while the worker starts.
    assert 20000 <= int(seen["MASTER_PORT"]) < 29000
    assert seen["MASTER_ADDR"] in (socket.gethostname(), "127.0.0.1")
    assert "OMP_NUM_THREADS" not in seen


def test_an_ipv6_master_is_bracketed_only_beside_its_port(daemon, client, launch):
    client.apply(job_spec())
    command = sh("echo $MASTER_ADDR $MASTER_PORT $JAX_COORDINATOR_ADDRESS")
    for address in "::1", "[::1]":
        host = launch("a", command, "--address", address, "--master-port", 29500)
        assert host.exits() == ["::1 29500 [::1]:29500"]


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::7])
def test_hosts_are_ranked_naturally_in_any_arrival_order(order, client, launch):
    names = ["node7", "node8", "node66", "node70"]
    client.apply(job_spec(dp=4))
    hosts = {}
    for count, index in enumerate(order, 1):
        hosts[index] = launch(names[index], SAY_RANK)
        if count < 4:
            eventually(lambda n=count: client.call("GetStatus", job="job").present.count == n)
    assert [hosts[index].exits() for index in range(4)] == [["0"], ["1"], ["2"], ["3"]]


def test_location_comes_before_name_and_ranks_stay_for_the_next_run(daemon, client, launch):
    client.apply(job_spec(dp=3))
    places = {"n1": "s1,leaf2", "n2": "s1,leaf1", "n3": "s1,leaf2"}
    for _ in range(2):
        hosts = [launch(name, SAY_RANK, "--location", at) for name, at in places.items()]
        assert [each.exits() for each in hosts] == [["1"], ["0"], ["2"]]
        daemon.restart()


def test_a_wait_and_its_time_out_name_who_is_missing(daemon, client, launch):
    client.apply(job_spec(tp=8, dp=3, hosts="gpu[08-10]", devices_per_host=8))
    line = "16/24 ranks; missing gpu10 (ranks 16-23)"
    launch("gpu08", SAY_RANK).wait_for_log("8/24 ranks")
    assert launch("gpu09", SAY_RANK, "--timeout", "2s").exits(1, f"after 2s: {line}") == []


def test_on_a_terminal_the_line_is_redrawn_in_place(daemon, client, launch):
    client.apply(job_spec(dp=2, hosts="a,b"))
    near, far = pty.openpty()
    command = [TOPOCTL, "exec", "job", "--host", "a", "--", "true"]
    env = clean_environment(TOPOD_SERVER=daemon.address, TERM="xterm", TOPOD_TIMEOUT=60)
    with open(near, "rb", 0) as screen, subprocess.Popen(command, env=env, stderr=far) as process:
        os.close(far)
        shown = b""
        while b"missing b" not in shown:
            shown += screen.read(4096)
        launch("b", ["true"]).exits()
        while b"\n" not in shown:
            shown += screen.read(4096)
    assert process.returncode == 0
    assert shown.split(b"\n")[0].split(b"\r\033[K")[-1].startswith(b"topoctl: a starts rank 0")


@pytest.mark.parametrize(
    ("host", "flags", "words"),
    [
        ("b", ["--fingerprint", "batch=64"], ["fingerprint", "batch=64", "batch=32"]),
        ("b", ["--fingerprint", "batch=32", "--expect", "dp=2,tp=8"], ["tp", "8", "4"]),
        ("b", ["--fingerprint", "batch=32", "--devices", 3], ["3", "4"]),
        ("a", ["--fingerprint", "batch=32"], ["a", "present"]),
        ("stranger", ["--fingerprint", "batch=32"], ["stranger"]),
    ],
)
def test_a_disagreeing_host_is_refused_at_once(host, flags, words, client, launch):
    client.apply(job_spec(tp=4, dp=2, hosts="a,b", devices_per_host=4))
    first = launch("a", SAY_RANK, "--fingerprint", "batch=32").wait_for_log("missing b")
    assert launch(host, SAY_RANK, *flags).exits(1, *words) == []
    launch("b", SAY_RANK, "--fingerprint", "batch=32", "--expect", "tp=4,ranks=8").exits()
    assert sorted(first.exits()) == ["0", "1", "2", "3"]


def test_it_waits_for_the_daemon_and_then_for_the_job(daemon, launch):
    daemon.kill()
    host = launch("a", SAY_RANK, "--timeout", "60s").wait_for_log("refused")
    launch("a", SAY_RANK, "--timeout", "100ms").exits(1, "gave up on job job after 0.1s")
    daemon.start()
    host.wait_for_log("there is no job")
    daemon.connect().apply(job_spec())
    assert host.exits() == ["0"]


def test_slurm_gives_the_name_devices_and_location(client, launch):
    client.apply(job_spec(dp=5))

    def node(name, leaf, **more):
        slurm = {"SLURMD_NODENAME": name, "SLURM_TOPOLOGY_ADDR": f"spine.{leaf}.{name}"}
        slurm |= {"SLURM_TOPOLOGY_ADDR_PATTERN": "switch.switch.node", "PATH": "/bin"}
        return launch(None, sh("echo $RANK $TOPOD_DEVICE"), env=slurm | more)

    first = node("gpu1.cluster", "leaf2", SLURM_GPUS_ON_NODE=2, CUDA_VISIBLE_DEVICES=None)
    second = node("gpu2", "leaf1", SLURM_GPUS_ON_NODE=8, CUDA_VISIBLE_DEVICES="4,5,GPU-8f,-1,7")
    assert sorted(first.exits()) == ["3 gpu1.cluster/0", "4 gpu1.cluster/1"]
    assert sorted(second.exits()) == ["0 gpu2/0", "1 gpu2/1", "2 gpu2/2"]


@pytest.mark.parametrize(
    ("hostnames", "expected"), [(["train-0", "train-1"], "train"), (["node-9", "node-4"], "job")]
)
def test_an_indexed_pod_gets_the_rank_of_its_index(hostnames, expected, client, launch):
    client.apply(job_spec(dp=2))
    pods = [
        launch(
            None,
            sh("echo $RANK $TOPOD_DEVICE $MASTER_ADDR"),
            env={"JOB_COMPLETION_INDEX": i, "HOSTNAME": name, "POD_IP": f"10.0.0.{i + 1}"},
        )
        for i, name in enumerate(hostnames)
    ]
    assert [each.exits() for each in pods] == [[f"{i} {expected}-{i}/0 10.0.0.1"] for i in (0, 1)]


def test_only_an_indexed_pod_waits_for_a_process_that_has_its_name(client, launch):
    client.apply(job_spec())
    pod = {"JOB_COMPLETION_INDEX": 0, "HOSTNAME": "train-0"}
    old = launch(None, sh("echo old; exec sleep 600"), "--max-restarts", 1, env=pod)
    old.wait_for_lines(1)
    launch("train-0", sh("true")).exits(1, "already present")
    launch(None, sh("true"), "--timeout", "300ms", env=pod).exits(1, "gave up")
    new = launch(None, sh("echo $RANK"), env=pod).wait_for_log("already present")
    old.process.terminate()
    assert new.exits() == ["0"]


def test_with_no_scheduler_the_machine_gives_its_name(client, launch):
    client.apply(job_spec())
    assert launch(None, sh("echo $TOPOD_DEVICE")).exits() == [f"{socket.gethostname()}/0"]


def test_the_command_is_passed_on_word_for_word(client, launch):
    client.apply(job_spec())
    words = ["--timeout", "$RANK; a b", "--", "-o", "é"]
    assert launch("a", ["printf", "%s\\n", *words]).exits() == words


def test_a_command_that_cannot_run_is_refused_before_joining(launch, tmp_path):
    (tmp_path / "train.py").touch()
    launch("a", ["pyhton"]).exits(127, "pyhton: command not found")
    launch("a", ["./train.py"]).exits(126, "put python before it")


@pytest.mark.parametrize(
    "args",
    [
        ["job"],
        ["job", "--expect", "tp", "--", "true"],
        ["job", "--expect", "tp=0", "--", "true"],
        ["job", "--master-port", "65536", "--", "true"],
    ],
)
def test_wrong_usage_exits_with_2(args):
    assert topoctl("exec", *args, check=False).returncode == 2

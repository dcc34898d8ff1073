"""Replicas that start, fail and restart alone, as their users run them."""

import json
import os
import signal

import pytest

from harness.engines import ECHO, VISIBLE, engine_starts
from harness.launch import is_alive
from harness.package import PACKAGE
from harness.paths import BUILD, ml_python
from harness.waiting import eventually

ENGINE = ("--engine", "vllm")


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--grace-period", "2s")


@pytest.fixture
def apply(daemon):
    return lambda flags: daemon.ctl("apply", "job", "--independent-replicas", *flags.split())


@pytest.fixture
def host(launch):
    """`host(2)` is n2, at 127.0.0.2."""

    def start(number, *flags, command=ECHO, devices=2):
        place = ("--address", f"127.0.0.{number}", "--devices", devices)
        return launch(f"n{number}", command, *place, *flags, env=VISIBLE)

    return start


def by_replica(starts):
    return {int(each["TOPOD_AXIS_DP"]): each for each in starts}


def endpoints(watch):
    """What a router would route to, by the latest line of `watch -o json`."""
    replicas = json.loads(watch.wait_for_lines(1)[-1])["replicas"]
    running = (run for run in replicas if run["state"] == "RUN_STATE_RUNNING")
    return {run["replica"]: (run["master_address"], run["ports"][0]) for run in running}


def test_losing_a_host_leaves_the_other_replicas_untouched(daemon, apply, host, background):
    apply("--tp 4 --dp 2 --hosts n[1-5] --devices-per-host 2")
    watch = background(daemon.address, "watch", "job", "-o", "json")
    flags = (*ENGINE, "--max-restarts", 1)
    hosts = {n: host(n, *flags) for n in (1, 2)}
    # The first replica does not wait for the hosts of the second.
    steady = [engine_starts(hosts[n], 1)[0] for n in (1, 2)]
    hosts |= {n: host(n, *flags) for n in (3, 4, 5)}
    doomed, partner = (engine_starts(hosts[n], 1)[0] for n in (3, 4))
    assert (partner["--master-addr"], partner["--node-rank"]) == ("127.0.0.3", "1")
    assert "--data-parallel-size" not in doomed
    assert "n4 starts ranks 6-7 for replica 1" in hosts[4].log
    expected = {0: ("127.0.0.1", int(steady[0]["--port"])), 1: ("127.0.0.3", int(doomed["--port"]))}
    eventually(lambda: endpoints(watch) == expected)

    hosts[5].wait_for_log("spare")
    hosts[3].kill()
    successor = engine_starts(hosts[5], 1)[0]
    assert engine_starts(hosts[4], 2)[1]["--master-addr"] == "127.0.0.5"
    eventually(lambda: endpoints(watch) == expected | {1: ("127.0.0.5", int(successor["--port"]))})
    assert [len(hosts[n].lines) for n in (1, 2)] == [1, 1]
    assert all(is_alive(each["pid"]) for each in steady)
    runs = daemon.ctl_json("status", "job")["replicas"]
    assert [(run["restart_count"], run["failed_host"]) for run in runs] == [(0, ""), (1, "n3")]


def test_replicas_on_one_host_have_their_own_devices_ports_and_budgets(daemon, apply, host):
    apply("--tp 2 --dp 2")
    command = [*ECHO, "--port", "9000", "--grpc-port=9100"]
    only = host(1, *ENGINE, "--max-restarts", 1, command=command, devices=4)
    first = by_replica(engine_starts(only, 2))
    for name, values in [
        ("CUDA_VISIBLE_DEVICES", ["0,1", "2,3"]),
        ("--port", ["9000", "9001"]),
        ("--grpc-port", ["9100", "9101"]),
    ]:
        assert [first[replica][name] for replica in (0, 1)] == values
    for count, replica in ((3, 1), (4, 0)):
        os.kill(first[replica]["pid"], signal.SIGKILL)
        again = engine_starts(only, count)[-1]
        assert (again["TOPOD_AXIS_DP"], again["--port"]) == (str(replica), first[replica]["--port"])

    # A replica that has spent its restarts ends alone.
    last = by_replica(engine_starts(only, 4))
    os.kill(last[0]["pid"], signal.SIGKILL)
    states = ["RUN_STATE_FAILED", "RUN_STATE_RUNNING"]
    eventually(lambda: [r["state"] for r in daemon.ctl_json("status", "job")["replicas"]] == states)
    assert is_alive(last[1]["pid"]) and len(only.lines) == 4


@pytest.mark.parametrize("listed", ["", " --hosts n[1-2] --devices-per-host 2"])
def test_growing_starts_only_the_new_and_shrinking_stops_only_the_last(daemon, apply, host, listed):
    apply("--dp 2" + listed)
    first = host(1, *ENGINE)
    old = engine_starts(first, 2)
    second = host(2, *ENGINE).wait_for_log("spare")
    daemon.ctl("update", "job", "--dp", 4)
    new = by_replica(engine_starts(second, 2))
    assert sorted(new) == [2, 3] and new[2]["--port"] != new[3]["--port"]
    assert "1 of its 4" in daemon.ctl("update", "job", "--dp", 3, check=False).stderr
    reshaped = ("--dp", 5, "--tp", 2, "--hosts", "n[1-5]", "--devices-per-host", 2)
    assert "4 of its 4" in daemon.ctl("update", "job", *reshaped, check=False).stderr
    daemon.ctl("update", "job", "--dp", 3, "--force")
    eventually(lambda: not is_alive(new[3]["pid"]))
    eventually(lambda: len(daemon.ctl_json("status", "job")["replicas"]) == 3)
    assert all(is_alive(each["pid"]) for each in (*old, new[2]))
    assert (len(first.lines), len(second.lines)) == (2, 2)


def test_replicas_start_as_their_hosts_join_and_none_is_cut(daemon, apply, host):
    apply("--tp 2 --dp 3")
    first = engine_starts(host(2, *ENGINE, devices=3), 1)[0]
    assert "has 1 of its 3 replicas" in daemon.ctl("status", "job").stdout
    later = by_replica(engine_starts(host(1, *ENGINE, devices=4), 2))
    assert [later[replica]["CUDA_VISIBLE_DEVICES"] for replica in (1, 2)] == ["0,1", "2,3"]
    assert is_alive(first["pid"]) and daemon.ctl_json("status", "job")["warnings"] == []


@pytest.mark.parametrize(
    ("spec", "job_ranks"),
    [
        ({"parallelism": {"tensor_parallel_size": 2, "data_parallel_size": 2}}, [[0, 1], [2, 3]]),
        (
            {
                "mesh": {
                    "axes": [{"name": "tp", "size": 2}, {"name": "r", "size": 2, "kind": "data"}]
                }
            },
            [[0, 2], [1, 3]],
        ),
    ],
)
def test_a_worker_is_given_its_replicas_world(daemon, host, tmp_path, spec, job_ranks):
    (tmp_path / "job.json").write_text(json.dumps(spec))
    daemon.ctl("apply", "job", "-f", tmp_path / "job.json", "--independent-replicas")
    workers = engine_starts(host(1, devices=4), 4)
    for each in workers:
        own = job_ranks[int(each["TOPOD_AXIS_DP"])]
        assert (each["WORLD_SIZE"], each["LOCAL_WORLD_SIZE"]) == ("2", "2")
        assert each["RANK"] == each["LOCAL_RANK"] == str(own.index(int(each["TOPOD_RANK"])))
        assert each["CUDA_VISIBLE_DEVICES"] == ",".join(map(str, own))
    assert len({each["MASTER_PORT"] for each in workers}) == 2


def test_experts_must_stay_within_a_replica(daemon, tmp_path):
    split = {"name": "w", "shape": [8], "splits": [{"dim": 0, "axes": ["etp"]}]}
    (tmp_path / "job.json").write_text(json.dumps({"model": {"experts": 4, "tensors": [split]}}))

    def refusal(flags):
        given = ("-f", tmp_path / "job.json", "--independent-replicas", *flags.split())
        return daemon.ctl("plan", *given, check=False).stderr

    assert "span the replicas" in refusal("--tp 2 --dp 2 --enable-expert-parallel")
    assert "use a mesh" in refusal("--tp 2 --dp 2")
    assert refusal("--mesh dp=2,tp=2") == ""
    assert refusal("--layout megatron --tp 2 --ep 2 --etp 1 --dp 2") == ""


def test_a_c_worker_asks_about_its_own_rank_of_the_job(apply, host):
    apply("--tp 2 --dp 2")
    lines = host(1, command=[BUILD / "examples/worker"], devices=4).exits()
    assert sorted(line.split()[1] for line in lines if line.startswith("rank ")) == list("0123")


TORCH = """
import json, os, torch, torch.distributed as dist, topod, topod.torch
dist.init_process_group("gloo")
client = topod.connect()
me, sums = client.rank(), {}
groups = topod.torch.process_groups(client, "tp", "dp")
mesh = topod.torch.device_mesh(client, "cpu", "dp,tp")
for name, group in (*groups.items(), ("mesh", mesh["tp"].get_group())):
    dist.all_reduce(value := torch.tensor([10**me.rank]), group=group)
    sums[name] = value.item()
os.write(1, json.dumps([me.rank, sums, mesh.shape]).encode() + b"\\n")
dist.barrier()
"""

JAX = """
import json, os, jax, topod, topod.jax
client = topod.connect()
me = topod.jax.initialize(client)
shape = dict(topod.jax.mesh(client, "dp,tp").shape)
os.write(1, json.dumps([me.rank, jax.process_index(), shape]).encode() + b"\\n")
"""


def run_script(launch, script):
    environment = {"PYTHONPATH": PACKAGE, "JAX_PLATFORMS": "cpu", "GLOO_SOCKET_IFNAME": "lo"}
    flags = ("--devices", 4, "--address", "127.0.0.1")
    lines = launch("a", [ml_python(), "-c", script], *flags, env=environment).exits()
    return sorted(json.loads(line) for line in lines if line.startswith("[") and line[1].isdigit())


@pytest.mark.heavy
def test_torch_groups_stay_within_the_replica(apply, launch):
    apply("--tp 2 --dp 2")
    assert run_script(launch, TORCH) == [
        [rank, {"tp": total, "dp": 10**rank, "mesh": total}, [1, 2]]
        for rank, total in enumerate([11, 11, 1100, 1100])
    ]


@pytest.mark.heavy
def test_jax_starts_a_runtime_for_each_replica(apply, launch):
    apply("--mesh tp=2,dp=2")
    assert run_script(launch, JAX) == [[rank, rank // 2, {"dp": 1, "tp": 2}] for rank in range(4)]

"""`topoctl flags`: vLLM's and Megatron's own flags, and the jobs that they cannot run."""

import json
import shlex

import pytest

from harness.daemon import Daemon

LAYOUT = "--pipeline-model-parallel-layout"
DENSE = {"layers": 4, "tensors": [{"name": "w", "shape": [2]}]}
DP_MASTER = "--data-parallel-address n1 --data-parallel-rpc-port 29550"


class Job:
    def __init__(self, daemon, folder):
        self.daemon, self.file = daemon, folder / "job.json"

    def apply(self, flags, independent=False, **model):
        self.file.write_text(
            json.dumps({"model": model or None, "independent_replicas": independent})
        )
        self.daemon.ctl("delete", "job", check=False)
        self.daemon.ctl("apply", "job", "-f", self.file, *shlex.split(flags))
        return self

    def run(self, flags, engine="vllm", **options):
        return self.daemon.ctl("flags", "job", "--engine", engine, *shlex.split(flags), **options)

    def line(self, flags="", engine="vllm"):
        return self.run(flags, engine).stdout.removesuffix("\n")

    def added(self, flags):
        """What follows the sizes that every host has."""
        words = self.line(flags).split()
        while len(words) > 1 and words[0].endswith("-parallel-size"):
            del words[:2]
        return " ".join(words)

    def refused(self, flags, *words, engine="vllm", code=1, env=None):
        result = self.run(flags, engine, check=False, env=env)
        assert (result.returncode, result.stdout) == (code, ""), result.stderr
        assert [word for word in words if word not in result.stderr] == [], result.stderr


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags")
    daemon = Daemon(folder / "daemon").start()
    yield Job(daemon, folder)
    daemon.close()


def on(hosts, devices):
    return f" --hosts n[1-{hosts}] --devices-per-host {devices}"


def test_one_host_needs_only_the_sizes(job):
    expected = (
        "--tensor-parallel-size 4 --pipeline-parallel-size 1 --data-parallel-size 2 "
        "--decode-context-parallel-size 2 --enable-expert-parallel"
    )
    for hosts in ("", on(1, 8)):
        job.apply("--tp 4 --dp 2 --dcp 2 --enable-expert-parallel" + hosts)
        assert job.line() == expected
    assert json.loads(job.line("-o json"))["args"] == expected.split()


def test_a_replica_spans_hosts(job):
    job.apply("--tp 4 --pp 2" + on(3, 4))
    master = "--master-addr n1 --master-port 29501"
    assert job.added("--host n1") == f"--nnodes 2 --node-rank 0 {master}"
    assert job.added("--host N2") == f"--nnodes 2 --node-rank 1 {master} --headless"
    job.refused("--host n3", "spare")
    job.refused("--host n9", "n9")
    job.refused("", "--host", code=2)


def test_the_flags_follow_a_replaced_host(job):
    job.apply("--tp 2" + on(3, 1))
    before = json.loads(job.line("--host n2 -o json"))["revision"]
    job.daemon.ctl("replace", "job", "n1", "n3")
    assert "--master-addr n3" in job.line("--host n2")
    assert "--master-addr n1" in job.line(f"--host n2 --revision {before}")


def test_replicas_are_balanced_internally_by_default(job):
    job.apply("--tp 2 --dp 5" + on(3, 4))
    assert job.added("--host n1") == f"{DP_MASTER} --data-parallel-size-local 2"
    assert job.added("--host n3") == (
        f"{DP_MASTER} --data-parallel-size-local 1 --data-parallel-start-rank 4 --headless"
    )


def test_hybrid_balancing_gives_every_host_its_start_rank(job):
    job.apply("--tp 2 --dp 4" + on(2, 4))
    for host, start in (("n1", 0), ("n2", 2)):
        line = job.line(f"--host {host} -- --data-parallel-hybrid-lb")
        assert line.startswith("--data-parallel-hybrid-lb ")
        assert line.endswith(f"--data-parallel-size-local 2 --data-parallel-start-rank {start}")


def test_external_balancing_has_a_command_for_each_replica(job):
    job.apply("--tp 2 --dp 4" + on(2, 4))
    reply = json.loads(job.line("--replica 3 -o json -- --port=9000 --data-parallel-external-lb"))
    assert " ".join(reply["args"]).endswith(f"{DP_MASTER} --data-parallel-rank 3 --port 9001")
    assert "--port=9000" not in reply["args"]
    assert reply["env"] == {"CUDA_VISIBLE_DEVICES": "2,3"}
    assert "--replica" in job.run("--host n2 -- -dpe").stderr
    job.refused("--host n1 --replica 3 -- -dpe", "replica 3")
    job.apply("--tp 2 --dp 2" + on(4, 1))
    headless = ["--headless" in job.line(f"--host n{n} -- -dpe") for n in (1, 2, 3, 4)]
    assert headless == [False, True, False, True]
    job.refused("--host n1 -- -dph", "spans hosts")
    job.apply("--dp 2" + on(2, 1), **DENSE).refused("--host n1 -- -dpe", "--independent-replicas")


def test_uneven_stages_come_as_a_variable(job):
    result = job.apply("--pp 3 --layers-per-stage 1,4,2").run("")
    assert "VLLM_PP_LAYER_PARTITION=1,4,2" in result.stderr
    assert job.line("-o env") == "VLLM_PP_LAYER_PARTITION=1,4,2"
    job.refused("", '"3,2,2"', "1,4,2", env={"VLLM_PP_LAYER_PARTITION": "3,2,2"})
    assert job.apply("--pp 3", layers=7).line("-o env") == "VLLM_PP_LAYER_PARTITION=2,3,2"
    assert job.apply("--pp 3", layers=6).line("-o env") == ""


def test_round_robin_experts_are_asked_for(job):
    job.apply("--tp 2 --enable-expert-parallel", experts=4, expert_placement="round_robin")
    assert job.line().endswith("--expert-placement-strategy round_robin")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("--tensor-parallel-size 8", ["--tensor-parallel-size 8", "--tensor-parallel-size 2"]),
        ("--tensor_parallel_size=8", ["size 8", "size 2"]),
        ("--tensor-parallel 8", ["size 8", "size 2"]),
        ("-tp 2 -tp 8", ["size 8", "size 2"]),
        ("-dp 2", ["--data-parallel-size 2", "--data-parallel-size 1"]),
        ("-ep", ["--enable-expert-parallel"]),
        ("--nnodes 4", ["--nnodes 4", "--nnodes 2"]),
        ("--node-rank 0", ["--node-rank 0", "--node-rank 1"]),
        ("--no-headless", ["needs --headless"]),
        ("--distributed-executor-backend ray", ["ray", "mp"]),
        ("--data-parallel-external-lb", ["dp=1"]),
    ],
)
def test_a_flag_that_contradicts_the_job_is_refused_with_both_values(job, given, words):
    job.apply("--tp 2" + on(2, 1)).refused(f"--host n2 -- vllm serve m {given}", *words)


def test_the_users_words_are_kept_and_quoted(job):
    words = [
        "nice",
        "-n",
        "5",
        "vllm",
        "serve",
        "it's a $model",
        "",
        "-tp",
        "02",
        "--master-port=7",
    ]
    job.apply("--tp 2" + on(2, 1))
    printed = shlex.split(job.line("--host n1 -- " + shlex.join(words)))
    added = "--pipeline-parallel-size 1 --nnodes 2 --node-rank 0 --master-addr n1"
    assert printed == words + added.split()
    line = job.line("--host n2 -- --api-server-count 4")
    assert line.endswith("--headless --api-server-count 0") and " 4" not in line


def test_a_file_of_flags_counts_as_flags(job, tmp_path):
    config = tmp_path / "vllm.yaml"
    config.write_text("max-model-len: 8\ndata_parallel_size: 2\nenable-expert-parallel: false\n")
    job.apply("--tp 2").refused(f"-- --config {config}", str(config), "size 2", "size 1")
    line = job.apply("--dp 2 --enable-expert-parallel").line(f"-- --config={config}")
    assert line.endswith("--pipeline-parallel-size 1 --enable-expert-parallel")


@pytest.mark.parametrize(
    ("flags", "model", "nearest"),
    [
        ("--tp 4 --pp 3" + on(2, 8), {}, "--devices-per-host 6"),
        ("--tp 3 --dp 5" + on(2, 8), {}, "--devices-per-host 6"),
        ("--tp 4 --dp 3" + on(2, 6), {}, "--devices-per-host 4"),
        ("--tp 2 --cp 2" + on(4, 1), {}, "--devices-per-host 2 on 2 hosts"),
        ("--tp 3 --cp 2" + on(2, 3), {}, "--devices-per-host 2 on 3 hosts"),
        ("--tp 2 --dp 2" + on(4, 1), DENSE, "; --independent-replicas would"),
        ("--tp 4 --dp 3" + on(4, 3), DENSE, "--independent-replicas with --devices-per-host 2"),
        ("--layout megatron --pp 2 --dp 2", {}, "--layout vllm --tp 1 --pp 2 --dp 2"),
        ("--layout megatron --dp 4 --ep 2", {}, "--dp 4 --enable-expert-parallel"),
        ("--layout megatron --tp 2 --dp 2", {"experts": 4}, "--layout vllm --tp 2 --pp 1 --dp 2"),
        ("--mesh tp=2,dp=2", {}, "--layout vllm --tp 2 --pp 1 --dp 2"),
        ("--mesh x=3,tp=2", {}, "--layout vllm --tp 2 --pp 1 --dp 3"),
        ("--pp 2 --virtual-stages 2", {"layers": 4}, "--virtual-stages 1"),
        ("--tp 2 --enable-expert-parallel", DENSE, "--no-enable-expert-parallel"),
    ],
)
def test_a_job_that_vllm_cannot_run_is_refused_with_the_nearest(job, flags, model, nearest):
    job.apply(flags, **model).refused("--host n1" if "hosts" in flags else "", nearest)


def test_a_host_with_scattered_ranks_is_refused(job):
    devices = {"name": "d", "num_devices": 4, "device": ["a/0", "b/0", "a/1", "b/1"]}
    job.file.write_text(json.dumps({"devices": devices}))
    job.daemon.ctl("apply", "job", "-f", job.file, "--tp", 4)
    job.refused("--host b", "consecutive")


@pytest.mark.parametrize("flags", ["--layout megatron --tp 2 --pp 2", "--mesh dp=2,pp=2,tp=2"])
def test_another_layout_with_the_same_groups_is_taken(job, flags):
    assert job.apply(flags).line().startswith("--tensor-parallel-size 2 --pipeline-parallel-size 2")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--dp 4", ""),
        (
            "--cp 2 --dp 4 --ep 4 --etp 1",
            "--context-parallel-size 2 --expert-model-parallel-size 4 "
            "--expert-tensor-parallel-size 1",
        ),
        ("--dp 2 --order tp-cp-ep-pp-dp", "--use-tp-pp-dp-mapping"),
        ("--dp 2 --layout vllm", "--use-tp-pp-dp-mapping"),
        ("--layers-per-stage 2,2,2,2", ""),
        (
            "--layers-per-stage 4,4,4,2 --virtual-stages 2",
            "--num-virtual-stages-per-pipeline-rank 2 --decoder-last-pipeline-num-layers 2",
        ),
        (
            "--layers-per-stage 1,3,3,2",
            "--decoder-first-pipeline-num-layers 1 --decoder-last-pipeline-num-layers 2",
        ),
        ("--layers-per-stage 0,2,3,1", f"{LAYOUT} 'E|t*2|t*3|t*1L'"),
        (f"{LAYOUT} 'Et|(tt|)*2mL'", f"{LAYOUT} 'Et|(tt|)*2mL'"),
    ],
)
def test_megatrons_size_flags(job, flags, expected):
    layout = "" if "--layout" in flags else "--layout megatron "
    sizes = "--tensor-model-parallel-size 2 --pipeline-model-parallel-size 4"
    job.apply(f"{layout}--tp 2 --pp 4 {flags}")
    assert job.line(engine="megatron") == f"{sizes} {expected}".strip()


@pytest.mark.parametrize(
    ("flags", "given", "words"),
    [
        ("--layout megatron --tp 2 --dp 2 --order dp-tp", "", "--order tp-cp-ep-dp-pp"),
        ("--tp 2 --dcp 2", "", "--dcp 1"),
        ("--layout megatron --layers-per-stage 4 --virtual-stages 2", "", "--virtual-stages 1"),
        ("--layout megatron --layers-per-stage 4", "-- --num-layers 6", "--num-layers 4"),
        ("--layout megatron --pp 2 --dp 2", "-- --use-tp-pp-dp-mapping", "needs that off"),
    ],
)
def test_what_megatron_would_run_differently_is_refused(job, flags, given, words):
    job.apply(flags).refused(given, words, engine="megatron")


def test_an_independent_replica_is_a_server_of_its_own(job):
    job.apply("--tp 2 --dp 4" + on(2, 4), independent=True)
    sizes = "--tensor-parallel-size 2 --pipeline-parallel-size 1"
    assert job.line("--replica 2") == sizes
    assert job.line("--replica 3") == f"{sizes} --port 8001"
    assert job.line("--replica 3 -o env") == "CUDA_VISIBLE_DEVICES=2,3"
    job.refused("--host n1 -- -dp 4", "size 4", "size 1")
    job.refused("--host n1 -- -dpe", "server of its own")
    job.apply("--tp 2 --dp 2" + on(4, 1), independent=True)
    master = "--master-addr n3 --master-port 29501"
    assert job.added("--host n3") == f"--nnodes 2 --node-rank 0 {master}"
    assert job.added("--host n4") == f"--nnodes 2 --node-rank 1 {master} --headless"
    job.apply("--tp 6 --dp 2" + on(3, 4), independent=True)
    job.refused("--host n1", "--devices-per-host 3 on 4 hosts")


def test_only_the_order_within_an_independent_replica_matters(job):
    job.apply("--layout megatron --tp 2 --pp 2 --dp 2" + on(4, 2), independent=True)
    assert job.added("--host n4").startswith("--nnodes 2 --node-rank 1 --master-addr n2 ")
    assert "mapping" not in job.apply("--pp 2 --dp 2", independent=True).line("", "megatron")

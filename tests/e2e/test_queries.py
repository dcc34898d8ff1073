"""TopologyService, through a stock client."""

import subprocess
import sys

import pytest

from harness.paths import SANITIZE, clean_environment, shared
from harness.wire import job_spec, refused

MIB = 2**20
TP = {"dim": 0, "axes": ["tp"]}
MODEL = {
    "layers": 4,
    "tensors": [
        {"name": "embed", "shape": [10, 4], "dtype": "F32", "splits": [TP], "stage": "STAGE_FIRST"},
        {"name": "l{layer}.w", "shape": [8, 4], "dtype": "BF16", "splits": [TP]},
    ],
}


def rank(client, who, **fields):
    worker = {"rank": who} if isinstance(who, int) else {"device": who}
    return client.call("GetRank", job="job", worker=worker, **fields)


def groups(client, **fields):
    listed = client.call("GetGroups", job="job", list_ranks=True, **fields).device_list
    return [list(group.replica_ids) for group in listed.replica_groups]


def members(reply):
    return {group.name: list(group.ranks) for group in reply.groups}


def shard_names(pages):
    return [shard.tensor for page in pages for shard in page.shards]


def test_the_conformance_vectors_pass(daemon):
    command = [sys.executable, "-B", shared("conformance/run.py"), daemon.address]
    result = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_worker_learns_its_place_in_the_vllm_layout(client):
    spec = job_spec(tp=2, pp=2, dp=3, hosts="gpu[1-3]", devices_per_host=5)
    spec |= {"vllm": {"enable_expert_parallel": True}, "model": {"layers": 5, "experts": 8}}
    job = client.apply(spec).job
    reply = rank(client, "gpu2/1", list_ranks=True)
    assert members(reply) == {
        "dp": [2, 6, 10],
        "pp": [4, 6],
        "pcp": [6],
        "tp": [6, 7],
        "dcp": [6],
        "ep": [2, 3, 6, 7, 10, 11],
        "etp": [6],
    }
    assert [axis.kind for axis in job.axes] == [4, 2, 5, 1, 0, 3, 0]
    assert (reply.rank, reply.host, reply.local_rank, reply.node_rank) == (6, "gpu2", 1, 1)
    assert (list(reply.layers), list(reply.experts)) == ([3, 4], [4])
    sizes = reply.parallelism
    assert (sizes.data_parallel_rank, sizes.data_parallel_size_local, sizes.world_size) == (1, 2, 4)
    last = rank(client, 11)
    assert (last.local_rank_count, last.node_count) == (2, 3)
    assert last.parallelism.data_parallel_size_local == 1


@pytest.mark.parametrize(
    ("pcp", "dcp", "first"), [(1, 2, [0, 1]), (2, 2, [0, 4]), (2, 8, [0, 4, 1, 5, 2, 6, 3, 7])]
)
def test_decode_context_groups_regroup_tp_and_pcp(client, pcp, dcp, first):
    spec = job_spec(tp=4, vllm={"prefill_context_parallel_size": pcp})
    spec["parallelism"]["decode_context_parallel_size"] = dcp
    client.apply(spec)
    assert groups(client, axes=["dcp"])[0] == first
    assert groups(client, axes=["cp"]) == groups(client, axes=["pcp"])


def test_megatron_has_two_grids_over_the_same_ranks(client):
    layout = {
        "context_parallel_size": 3,
        "expert_parallel_size": 2,
        "expert_tensor_parallel_size": 3,
    }
    client.apply(job_spec(tp=2, pp=2, dp=2, megatron=layout))
    assert members(rank(client, 17, list_ranks=True)) == {
        "tp": [16, 17],
        "cp": [13, 15, 17],
        "dp": [17, 23],
        "pp": [5, 17],
        "etp": [15, 16, 17],
        "ep": [14, 17],
        "edp": [17, 23],
    }
    with refused("INVALID_ARGUMENT", "tp and ep", "grid"):
        groups(client, axes=["pp", "tp", "ep"])


def test_a_mesh_answers_to_kinds_and_standard_names(client):
    axes = [
        {"name": "dp", "size": 2},
        {"name": "fsdp", "size": 2, "kind": "PARALLEL_AXIS_DATA"},
        {"name": "model", "size": 2, "kind": "PARALLEL_AXIS_TENSOR"},
    ]
    flattened = [{"name": "ep", "axes": ["tp", "cp", "fsdp"]}]
    job = client.apply({"name": "job", "mesh": {"axes": axes, "flattened": flattened}}).job
    assert (job.parallelism.data_parallel_size, job.parallelism.tensor_parallel_size) == (4, 2)
    assert groups(client, axes=["dp"])[0] == [0, 4]
    assert groups(client, kind="PARALLEL_AXIS_DATA")[0] == [0, 2, 4, 6]
    assert groups(client, kind="PARALLEL_AXIS_EXPERT")[0] == [0, 2, 1, 3]
    assert groups(client, axes=["etp"])[0] == groups(client, axes=["tp", "pp", "cp"])[0] == [0, 1]
    asked = {"job": "job", "worker": {"rank": 5}, "list_ranks": True}
    reply = client.call("GetGroups", axes=["model", "dp"], **asked)
    assert (reply.group.name, list(reply.group.ranks)) == ("model,dp", [0, 4, 1, 5])
    assert not reply.device_list.replica_groups
    assert client.call("GetGroups", kind="PARALLEL_AXIS_TENSOR", **asked).group.name == "tp"


@pytest.mark.parametrize(
    ("layout", "model", "held"),
    [
        ({"vllm": {}}, {"layers": 10}, [[0, 1], [2, 3, 4], [5, 6, 7], [8, 9]]),
        (
            {"mesh": {"axes": [{"name": "pp", "size": 4}]}},
            {"layers": 6},
            [[0, 1], [2, 3], [4], [5]],
        ),
        ({"megatron": {}}, {"layers": 8, "virtual_stages": 2}, [[0, 4], [1, 5], [2, 6], [3, 7]]),
        ({}, {"layers": 3, "layers_per_stage": [0, 2, 0, 1]}, [[], [0, 1], [], [2]]),
    ],
)
def test_layers_are_dealt_as_the_layout_deals_them(client, layout, model, held):
    client.apply(job_spec(pp=4, model=model, **layout))
    assert [list(rank(client, stage).layers) for stage in range(4)] == held


@pytest.mark.parametrize(
    ("placement", "held"), [(1, [[0, 1, 2], [3, 4], [5, 6]]), (2, [[0, 3, 6], [1, 4], [2, 5]])]
)
def test_experts_are_dealt_in_runs_or_in_turn(client, placement, held):
    model = {"experts": 7, "expert_placement": placement}
    client.apply(job_spec(tp=3, vllm={"enable_expert_parallel": True}, model=model))
    assert [list(rank(client, index).experts) for index in range(3)] == held


def test_listed_devices_are_counted_on_their_hosts(client):
    names = ["b.ib/gpu:7", "a/x", "B.IB/gpu:2", "10.0.0.1/0", "a/y", "c.ib/0", "c.eth/0"]
    client.apply(job_spec(dp=4, devices={"name": "d", "num_devices": 7, "device": names}))
    reply = rank(client, "B/gpu:2")
    assert (reply.rank, reply.device, reply.host) == (2, "B.IB/gpu:2", "b.ib")
    assert (reply.local_rank, reply.local_rank_count, reply.node_rank) == (1, 2, 0)
    reply = rank(client, "a.cluster/x")
    assert (reply.local_rank_count, reply.node_rank, reply.node_count) == (1, 1, 3)
    for name, code in {
        "a/y": "FAILED_PRECONDITION",
        "c/0": "INVALID_ARGUMENT",
        "h" * 254 + "/0": "INVALID_ARGUMENT",
        "a/" + "x" * 1023: "INVALID_ARGUMENT",
        "": "INVALID_ARGUMENT",
        "a/X": "NOT_FOUND",
        "10/0": "NOT_FOUND",
        "b.eth/gpu:7": "NOT_FOUND",
        "a": "NOT_FOUND",
    }.items():
        with refused(code):
            rank(client, name)
    pages = client.pages("GetDevices", job="job", page_size=3)
    assert [list(page.devices.device) for page in pages] == [names[:3], names[3:6], names[6:]]
    assert {(page.devices.name, page.devices.num_devices) for page in pages} == {("d", 7)}


def test_devices_may_have_no_hosts_or_no_names(client):
    spec = job_spec(dp=2, devices={"name": "d", "num_devices": 2, "device": ["CPU", "CUDA:0"]})
    spec["parallelism"]["data_parallel_size_local"] = 2
    client.apply(spec)
    reply = rank(client, "CUDA:0")
    assert (reply.rank, reply.host, reply.node_count) == (1, "", 0)
    assert reply.parallelism.data_parallel_size_local == 2
    with refused("NOT_FOUND"):
        rank(client, "cuda:0")
    client.apply(job_spec(dp=2))
    devices = client.call("GetDevices", job="job").devices
    assert (devices.name, devices.num_devices, list(devices.device)) == ("default", 2, [])
    with refused("NOT_FOUND", "ask by rank"):
        rank(client, "CPU")


def test_a_worker_can_wait_for_its_job_to_have_hosts(client):
    client.apply(job_spec(tp=2))
    waiting = client.future("GetRank", job="job", worker={"device": "n/1"}, wait=True)
    with refused("OUT_OF_RANGE"):
        rank(client, 2, wait=True)
    client.apply(job_spec(tp=2, hosts="n", devices_per_host=2))
    assert (waiting.result().revision, waiting.result().rank) == (2, 1)
    with refused("NOT_FOUND"):
        rank(client, "m/1", wait=True)


@pytest.mark.parametrize(
    ("method", "request_fields", "code"),
    [
        ("GetRank", {}, "INVALID_ARGUMENT"),
        ("GetRank", {"worker": {"device": "n/01"}}, "NOT_FOUND"),
        ("GetRank", {"worker": {"device": "n/4"}}, "NOT_FOUND"),
        ("GetGroups", {}, "INVALID_ARGUMENT"),
        ("GetGroups", {"kind": 1, "axes": ["tp"]}, "INVALID_ARGUMENT"),
        ("GetGroups", {"kind": -1}, "INVALID_ARGUMENT"),
        ("GetGroups", {"axes": ["dp", "dp"]}, "INVALID_ARGUMENT"),
        ("GetGroups", {"axes": ["tp"], "worker": {"rank": 4}}, "OUT_OF_RANGE"),
        ("GetShards", {}, "INVALID_ARGUMENT"),
        ("GetShards", {"worker": {"rank": 0}, "tensors": ["l4.w"]}, "NOT_FOUND"),
        ("GetTensor", {}, "INVALID_ARGUMENT"),
        ("GetTensor", {"name": "l01.w"}, "NOT_FOUND"),
        ("GetTensor", {"name": "l{layer}.w"}, "NOT_FOUND"),
        ("GetTensor", {"name": "w" * 1025}, "INVALID_ARGUMENT"),
        ("GetTensor", {"spec": {"name": "l{layer}"}}, "INVALID_ARGUMENT"),
        ("GetDevices", {"page_token": "0" * 80}, "INVALID_ARGUMENT"),
        ("PlanReshard", {}, "INVALID_ARGUMENT"),
        ("PlanReshard", {"from_revision": 2}, "NOT_FOUND"),
        ("PlanReshard", {"from_revision": 1, "worker": {"rank": 4}}, "OUT_OF_RANGE"),
    ],
)
def test_a_bad_query_has_its_status(client, method, request_fields, code):
    client.apply(job_spec(tp=2, pp=2, hosts="n", devices_per_host=4, model=MODEL))
    with refused(code):
        client.call(method, job="job", **request_fields)


def test_named_shards_come_in_the_models_order_and_only_if_held(client):
    client.apply(job_spec(tp=2, pp=2, model=MODEL))
    names = ["l1.w", "l3.w", "embed", "l0.w", "l1.w"]
    pages = client.pages("GetShards", job="job", worker={"rank": 1}, tensors=names, page_size=1)
    assert (shard_names(pages), len(pages)) == (["embed", "l0.w", "l1.w"], 3)
    embed = pages[0].shards[0]
    assert (embed.rank, embed.dtype, list(embed.global_shape)) == (1, "F32", [10, 4])
    assert (list(embed.local_shape), list(embed.boxes[0].offset)) == ([5, 4], [5, 0])


def test_a_tensor_that_the_job_does_not_store_is_placed_on_it(client):
    client.apply(job_spec(tp=4))
    group = [{"replica_ids": [3, 0]}, {"replica_ids": [2]}]
    spec = {"shape": [5], "splits": [{"parts": 2}], "device_group": group}
    pages = [page.tensor for page in client.pages("GetTensor", job="job", spec=spec, page_size=2)]
    shards = [(shard.rank, list(shard.local_shape)) for page in pages for shard in page.shards]
    assert shards == [(0, [3]), (2, [2]), (3, [3])]
    assert [(len(page.device_group), len(page.strategy)) for page in pages] == [(2, 1), (0, 1)]
    assert pages[1].total_elements == 5


def test_later_pages_keep_the_first_pages_revision(client):
    client.apply(job_spec(tp=2, model=MODEL))
    asked = {"job": "job", "worker": {"rank": 1}}
    first = client.call("GetShards", page_size=2, **asked)
    client.apply(job_spec(tp=1))
    rest = client.call("GetShards", page_token=first.next_page_token, **asked)
    assert (rest.revision, shard_names([rest])) == (1, ["l1.w", "l2.w", "l3.w"])


@pytest.mark.parametrize(
    ("method", "change"),
    [
        ("GetShards", {"worker": {"rank": 0}}),
        ("GetShards", {"worker": {"device": "n/0"}}),
        ("GetShards", {"worker": {"rank": 1}, "tensors": ["embed"]}),
        ("GetShards", {"worker": {"rank": 1}, "revision": 1}),
        ("GetShards", {"worker": {"rank": 1}, "job": "other"}),
        ("GetTensor", {"name": "embed"}),
        ("GetDevices", {}),
    ],
)
def test_another_requests_token_is_refused(client, method, change):
    for name, dp in ("job", 1), ("job", 2), ("other", 2):
        client.apply(job_spec(name, tp=2, dp=dp, hosts="n", devices_per_host=4, model=MODEL))
    token = client.call("GetShards", job="job", worker={"rank": 1}, page_size=1).next_page_token
    with refused("INVALID_ARGUMENT", "page_token"):
        client.call(method, **{"job": "job", "page_token": token} | change)


def test_a_page_ends_before_one_mib(client):
    long = "x" * 240
    tensors = [{"name": long + "{layer}", "shape": [2**40] + [1] * 15, "splits": [TP]}]
    client.apply(
        job_spec(tp=6000, hosts=long + "[1-6000]", model={"layers": 6000, "tensors": tensors})
    )
    for method, fields, items in (
        ("GetShards", {"worker": {"rank": 5999}}, lambda page: page.shards),
        ("GetTensor", {"name": long + "7"}, lambda page: page.tensor.shards),
        ("GetDevices", {}, lambda page: page.devices.device),
        ("PlanReshard", {"from_revision": 1}, lambda page: page.ranks),
        ("PlanReshard", {"from_revision": 1, "worker": {"rank": 9}}, lambda page: page.transfers),
    ):
        pages = client.pages(method, job="job", **fields)
        assert sum(len(items(page)) for page in pages) == 6000
        assert pages[0].ByteSize() > 0.9 * MIB
        assert all(page.ByteSize() < MIB for page in pages)


def test_a_million_ranks_take_little_memory_and_list_up_to_4_mib(daemon, client):
    client.apply(job_spec(tp=8, dp=131072, hosts="gpu[000001-131072].ib", devices_per_host=8))
    assert SANITIZE or daemon.memory_kib("VmHWM") < 32 * 1024
    reply = rank(client, "gpu131072/7")
    assert (reply.rank, reply.node_rank, reply.groups[0].index) == (2**20 - 1, 131071, 131071)
    assert reply.parallelism.data_parallel_size_local == 1
    with refused("RESOURCE_EXHAUSTED", "4 MiB"):
        groups(client, axes=["pp"])
    assert SANITIZE or daemon.memory_kib("VmHWM") < 32 * 1024
    assert len(rank(client, 0, list_ranks=True).groups[6].ranks) == 2**20
    client.apply(job_spec(tp=2**20))
    with refused("RESOURCE_EXHAUSTED", "4 MiB"):
        rank(client, 0, list_ranks=True)


def test_a_reshard_names_each_boxs_source_and_a_dry_run_its_sums(client):
    client.apply(job_spec(tp=1, hosts="a,b", model=MODEL))
    wider = job_spec(tp=2, hosts="a,b", model=MODEL)
    half = (10 * 4 * 4 + 4 * 8 * 4 * 2) // 2
    movement = client.apply(wider, dry_run=True).movement
    assert (movement.moved_ranks, movement.moved_bytes, movement.kept_bytes) == (1, half, half)
    client.apply(wider)
    whole = client.call("PlanReshard", job="job", from_revision=1)
    assert (whole.revision, whole.moved_bytes, whole.kept_bytes) == (2, half, half)
    assert [(row.device, row.from_rank) for row in whole.ranks] == [("a/0", 0), ("b/0", -1)]
    plan = client.call("PlanReshard", job="job", from_revision=1, worker={"device": "b/0"})
    first = plan.transfers[0]
    assert (first.tensor, first.source_device, first.bytes) == ("embed", "a/0", 80)
    assert (list(first.source_offset), list(first.box.local_offset)) == ([5, 0], [0, 0])


def test_a_device_keeps_its_shards_by_name_not_by_rank(client):
    client.apply(job_spec(dp=2, hosts="a,b", model=MODEL))
    client.apply(job_spec(dp=2, hosts="c,A", model=MODEL))
    rows = client.call("PlanReshard", job="job", from_revision=1).ranks
    assert [(row.from_rank, row.moved_bytes, row.kept_bytes) for row in rows] == [
        (-1, 416, 0),
        (0, 0, 416),
    ]


def test_a_reshard_never_reads_from_a_host_that_was_replaced_since(client):
    client.apply(job_spec(dp=2, hosts="a,b,c,spare[1-2]", model=MODEL))
    client.apply(job_spec(dp=3, hosts="a,b,c,spare[1-2]", model=MODEL))

    def sources():
        plan = client.call(
            "PlanReshard", job="job", from_revision=1, revision=2, worker={"rank": 2}
        )
        return {transfer.source_device for transfer in plan.transfers}, plan.checkpoint_bytes

    assert sources() == ({"a/0", "b/0"}, 0)
    client.call("ReplaceHost", job="job", old_host="a", new_host="spare1")
    assert sources() == ({"b/0"}, 0)
    client.call("ReplaceHost", job="job", old_host="b", new_host="spare2")
    assert sources() == ({""}, 416)

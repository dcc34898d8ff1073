"""The torch and JAX helpers, on real processes under `topoctl exec`."""

import json

import pytest

from harness.package import PACKAGE
from harness.paths import ml_python

pytestmark = pytest.mark.heavy

TORCH = """
import json, os
import torch
import torch.distributed as dist
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
import topod, topod.torch

def total(group):
    value = torch.tensor([10 ** dist.get_rank()])
    dist.all_reduce(value, group=group)
    return value.item()

dist.init_process_group("gloo")
client = topod.connect()
me = client.rank()
dist.new_group([0, 3])  # so that the ranks are in unequally many groups
groups = topod.torch.process_groups(client)
os.environ["TORCH_DIST_INIT_BARRIER"] = "1"  # which needs every rank for every group
groups["dp"] = topod.torch.process_groups(client, "dp")["dp"]
del os.environ["TORCH_DIST_INIT_BARRIER"]
mesh = topod.torch.device_mesh(client, "cpu")
turned = topod.torch.device_mesh(client, "cpu", "tp,dp")
part = topod.torch.device_mesh(client, "cpu", "dp")
local = distribute_tensor(torch.arange(6), turned, [Shard(0), Replicate()]).to_local()
(shard,) = client.shards()
try:
    topod.torch.process_groups(client, "tp,dp")
except topod.Error as error:
    refusal = error.message
os.write(1, json.dumps({
    "rank": me.rank,
    "sums": [total(groups["tp"]), total(groups["dp"])],
    "mesh sums": [total(each.get_group()) for each in (mesh["tp"], turned["dp"], part)],
    "indexes agree": all(groups[each.name].rank() == each.index for each in me.groups),
    "shards agree": local.tolist() == torch.arange(6)[shard.boxes[0].slices].tolist(),
    "mesh": [mesh.mesh_dim_names, mesh.shape],
    "refused": "slowest first" in refusal,
}).encode() + b"\\n")
dist.barrier()
dist.destroy_process_group()
"""

JAX = """
import json, os
import jax, numpy
from jax.sharding import NamedSharding, PartitionSpec
import topod, topod.jax

client = topod.connect()
me = topod.jax.initialize(client)
mesh = topod.jax.mesh(client, "dp,tp")
whole = numpy.arange(6)
sharding = NamedSharding(mesh, PartitionSpec("tp"))
array = jax.make_array_from_callback((6,), sharding, whole.__getitem__)
(shard,) = client.shards()
os.write(1, json.dumps({
    "rank": me.rank,
    "process": [jax.process_index(), jax.process_count()],
    "shards agree": array.addressable_data(0).tolist() == whole[shard.boxes[0].slices].tolist(),
    "sum": int(jax.jit(lambda values: values.sum())(array)),
}).encode() + b"\\n")
"""


def run(client, launch, script, dp):
    """Two hosts, with `dp` ranks each. Returns what each rank printed."""
    sizes = {"tensor_parallel_size": 2, "data_parallel_size": dp}
    model = {"tensors": [{"name": "w", "shape": [6], "splits": [{"axes": ["tp"]}]}]}
    client.apply({"name": "job", "parallelism": sizes, "model": model})
    environment = {"PYTHONPATH": PACKAGE, "JAX_PLATFORMS": "cpu", "GLOO_SOCKET_IFNAME": "lo"}
    flags = ["--devices", dp, "--address", "127.0.0.1"]
    hosts = [launch(name, [ml_python(), "-c", script], *flags, env=environment) for name in "ab"]
    printed = [json.loads(line) for host in hosts for line in host.exits(0) if line[:1] == "{"]
    return sorted(printed, key=lambda each: each["rank"])


def test_torch_reduces_over_the_daemons_groups_and_meshes(client, launch):
    sums = [(11, 101), (11, 1010), (1100, 101), (1100, 1010)]
    assert run(client, launch, TORCH, dp=2) == [
        {
            "rank": rank,
            "sums": [tp, dp],
            "mesh sums": [tp, dp, dp],
            "indexes agree": True,
            "shards agree": True,
            "mesh": [["dp", "pp", "pcp", "tp"], [2, 1, 1, 2]],
            "refused": True,
        }
        for rank, (tp, dp) in enumerate(sums)
    ]


def test_jax_starts_and_shards_as_the_daemon_does(client, launch):
    assert run(client, launch, JAX, dp=1) == [
        {"rank": rank, "process": [rank, 2], "shards agree": True, "sum": 15} for rank in (0, 1)
    ]

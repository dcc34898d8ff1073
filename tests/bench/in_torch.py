"""The workers' side of the benchmark, in a Python that has torch and safetensors.

It takes a command a line, as a JSON list, checks what that made, and answers with its seconds.
"""

import json
import os
import pathlib
import subprocess
import sys
import time

import safetensors
import safetensors.torch
import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

import topod
import topod.torch
from topod.checkpoint import load_shards

client = topod.connect()


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def groups(job, ranks, tp, pp):
    """As the last rank. The backend is torch's fake one, so that no other rank need exist."""
    dist.init_process_group("fake", rank=ranks - 1, world_size=ranks, store=FakeStore())
    with topod.connect(job=job) as own:
        own.healthy()
        seconds, made = timed(topod.torch.process_groups, own, "tp", "pp")
    assert dist.get_process_group_ranks(made["tp"]) == [*range(ranks - tp, ranks)]
    assert dist.get_process_group_ranks(made["pp"]) == [*range(ranks - tp * pp + tp - 1, ranks, tp)]
    dist.destroy_process_group()
    return seconds


def get_slices(folder, shards):
    by_name, found = {shard.tensor: shard for shard in shards}, {}
    for path in folder.glob("*.safetensors"):
        with safetensors.safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                (box,) = by_name[name].boxes
                part = file.get_slice(name)[box.slices]
                found[name] = part.clone(memory_format=torch.contiguous_format)
    return found


def save_slices(folder, shards, out):
    """Synced, as extract's file is."""
    safetensors.torch.save_file(get_slices(folder, shards), out)
    with open(out, "rb") as file:
        os.fsync(file.fileno())


def evict(folder):
    for path in folder.glob("*.safetensors"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def weights(subject, cold, job, rank, folder, out, topoctl):
    folder, shards = pathlib.Path(folder), client.shards(rank, job=job)
    extract = [topoctl, "extract", job, "--rank", str(rank), "--model", folder, "--out", out]
    work = {
        "load_shards": lambda: load_shards(folder, shards),
        "get_slice": lambda: get_slices(folder, shards),
        "extract": lambda: subprocess.run(extract, check=True, capture_output=True),
        "get_slice, saved": lambda: save_slices(folder, shards, out),
    }[subject]
    if cold:
        evict(folder)
    seconds, found = timed(work)
    if os.path.exists(out):
        found = safetensors.torch.load_file(out)
        os.unlink(out)
    expected = get_slices(folder, shards)
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert torch.equal(found[name].view(torch.uint8), tensor.view(torch.uint8)), name
    return seconds


for line in sys.stdin:
    command, *arguments = json.loads(line)
    print({"groups": groups, "weights": weights}[command](*arguments), flush=True)

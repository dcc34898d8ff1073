"""topod.checkpoint, and the tensor-parallel Llama that loads through it."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from harness.checkpoints import (
    Layout,
    Tensor,
    fp8,
    load_file,
    random_tensor,
    random_weights,
    save_file,
    save_folder,
    shapes,
    small_config,
    vllm_shards,
)
from harness.paths import ROOT, clean_environment, ml_python
from harness.wire import job_spec

PACKAGE = ROOT / "client/python"
sys.path.insert(0, str(PACKAGE))

import topod  # noqa: E402
from topod.checkpoint import Checkpoint, load_shards  # noqa: E402

SECOND = "model-00002-of-00002.safetensors"


def shards_of(daemon, rank):
    with topod.connect(daemon.address) as client:
        return client.shards(rank, job="job")


def applied(daemon, folder, config, layout, weights=None):
    save_folder(folder, config, weights or random_weights(config), files=2)
    daemon.ctl("apply", "job", *layout.flags, "--model", folder)
    return folder


@pytest.mark.parametrize("config", [small_config("phi3"), small_config("deepseek_v3", **fp8(8, 4))])
def test_a_rank_reads_what_vllm_would_load(daemon, tmp_path, config):
    layout, weights = Layout(tp=4, pp=2), random_weights(config)
    checkpoint = Checkpoint(applied(daemon, tmp_path / "model", config, layout))
    for rank in layout.ranks:
        expected = vllm_shards(config, weights, layout, rank)
        found = {shard.tensor: checkpoint.read(shard) for shard in shards_of(daemon, rank)}
        assert found == {name: tensor.values.tobytes() for name, tensor in expected.items()}


def test_a_rank_needs_only_the_files_that_reads_lists(daemon, tmp_path):
    config, layout = small_config(), Layout(tp=4, pp=2)
    weights = random_weights(config)
    folder = save_folder(tmp_path / "model", config, weights, files=len(weights))
    daemon.ctl("apply", "job", *layout.flags, "--model", folder)
    listed = daemon.ctl("reads", "job", "--rank", 7, "--model", folder).stdout
    for path in folder.glob("*.safetensors"):
        if path.name not in listed:
            path.unlink()
    checkpoint, expected = Checkpoint(folder), vllm_shards(config, weights, layout, 7)
    found = {shard.tensor: checkpoint.read(shard) for shard in shards_of(daemon, 7)}
    assert found == {name: tensor.values.tobytes() for name, tensor in expected.items()}


def test_numpy_gets_arrays_of_any_shape(daemon, client, tmp_path):
    weights = {"cube": random_tensor([3, 5, 8], "I64"), "one": random_tensor([], "U8")}
    save_file(tmp_path / "w.safetensors", weights | {"short": random_tensor([1], "F32")})
    cuts = [{"dim": 1, "axes": ["dp"], "pad_parts_to": 1}, {"dim": 2, "axes": ["tp"]}]
    tensors = [
        {"name": "cube", "shape": [3, 5, 8], "splits": cuts},
        {"name": "one"},
        {"name": "short", "shape": [1], "splits": [{"axes": ["tp"]}]},
    ]
    client.apply(job_spec(tp=2, dp=2, model={"tensors": tensors}))
    found = load_shards(tmp_path, shards_of(daemon, 3), "numpy")
    cube = np.pad(weights["cube"].values.view("i8")[:, 3:, 4:], ((0, 0), (0, 1), (0, 0)))
    assert np.array_equal(found["cube"], cube) and found["one"] == weights["one"].values
    assert (found["short"].shape, found["short"].dtype) == ((0,), np.float32)


def test_padding_is_zeros_in_memory_that_was_used_before(daemon, client, tmp_path):
    whole = random_tensor([8, 1001], "U8")
    save_file(tmp_path / "model.safetensors", {"w": whole})
    cut = {"dim": 1, "axes": ["tp"], "pad_parts_to": 1}
    client.apply(
        job_spec(tp=2, model={"tensors": [{"name": "w", "shape": [8, 1001], "splits": [cut]}]})
    )
    checkpoint, (shard,) = Checkpoint(tmp_path), shards_of(daemon, 1)
    for _ in range(5):
        found = checkpoint.load(shard, "numpy")
        assert np.array_equal(found, np.pad(whole.values[:, 501:], ((0, 0), (0, 1))))
        found[:] = 255
        del found


@pytest.mark.parametrize(
    "shape, dim",
    [([3, 5000, 6], 2), ([700, 20_000], 1), ([3, 300_000], 1), ([2, 20 << 20], 1), ([20 << 20], 0)],
    ids=["more rows than a read", "more bytes than a read", "far apart", "long rows", "one run"],
)
def test_large_cuts_come_out_whole_from_python_and_from_extract(
    daemon, client, tmp_path, shape, dim
):
    whole = random_tensor(shape, "U8")
    save_file(tmp_path / "model.safetensors", {"w": whole})
    tensor = {"name": "w", "shape": shape, "splits": [{"dim": dim, "axes": ["tp"]}]}
    client.apply(job_spec(tp=2, model={"tensors": [tensor]}))
    expected = np.split(whole.values, 2, dim)[1]
    assert np.array_equal(load_shards(tmp_path, shards_of(daemon, 1), "numpy")["w"], expected)
    assert Checkpoint(tmp_path).read(*shards_of(daemon, 1)) == expected.tobytes()
    daemon.ctl("extract", "job", "--rank", 1, "--model", tmp_path, "--out", tmp_path / "out")
    assert np.array_equal(load_file(tmp_path / "out")["w"].values, expected)


@pytest.mark.parametrize("dim", [0, 1], ids=["rows", "columns"])
def test_a_file_that_shrinks_after_its_header_was_read_is_refused(daemon, client, tmp_path, dim):
    path, shape = tmp_path / "model.safetensors", [1024, 1 << 15]
    save_file(path, {"w": random_tensor(shape, "U8")})
    tensor = {"name": "w", "shape": shape, "splits": [{"dim": dim, "axes": ["tp"]}]}
    client.apply(job_spec(tp=2, model={"tensors": [tensor]}))
    checkpoint, (shard,) = Checkpoint(path), shards_of(daemon, 1)
    os.truncate(path, path.stat().st_size - 1)
    with pytest.raises(topod.Error, match="cut short while it was read"):
        checkpoint.read(shard)


@pytest.mark.parametrize(
    "damage, word",
    [
        (lambda path: path.unlink(), SECOND),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), f"{SECOND}: cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:20]), f"{SECOND}: cut short"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"dtype", b"dtipe")), SECOND),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"BF16", b" F16")), "F16"),
        (lambda path: save_file(path, {}), f"{SECOND}: lacks"),
    ],
)
def test_a_damaged_checkpoint_is_refused(daemon, tmp_path, damage, word):
    folder = applied(daemon, tmp_path / "model", small_config(), Layout())
    damage(folder / SECOND)
    with pytest.raises(topod.Error, match=word):
        checkpoint = Checkpoint(folder)
        for shard in shards_of(daemon, 0):
            checkpoint.read(shard)


@pytest.mark.heavy
def test_torch_gets_tensors_of_the_stored_dtypes(daemon, tmp_path):
    python, config = ml_python(), small_config(**fp8(4, 4))
    folder = applied(daemon, tmp_path / "model", config, Layout(tp=2))
    script = """if True:
        import json, sys, torch, topod, topod.checkpoint
        loaded = topod.checkpoint.load_shards(sys.argv[1], topod.connect().shards(1, job="job"))
        as_hex = lambda tensor: tensor.view(torch.uint8).numpy().tobytes().hex()
        print(json.dumps({k: [str(v.dtype), *v.shape, as_hex(v)] for k, v in loaded.items()}))
    """
    environment = clean_environment(PYTHONPATH=PACKAGE, TOPOD_SERVER=daemon.address)
    found = json.loads(subprocess.check_output([python, "-c", script, folder], env=environment))
    names = {"BF16": "torch.bfloat16", "F32": "torch.float32", "F8_E4M3": "torch.float8_e4m3fn"}
    assert found == {
        name: [names[tensor.dtype], *tensor.values.shape, tensor.values.tobytes().hex()]
        for name, tensor in vllm_shards(config, random_weights(config), Layout(tp=2), 1).items()
    }


@pytest.mark.heavy
def test_a_tensor_parallel_llama_gives_the_unsharded_logits(daemon, tmp_path):
    """On 4 ranks the 2 key heads are replicated, and the last rank's vocabulary is all padding."""
    python, config = ml_python(), small_config(attention_bias=True, mlp_bias=True)
    rng = np.random.default_rng(2)
    weights = {
        name: Tensor("F32", rng.normal(len(shape) == 1, 0.3, shape).astype("f4"))
        for name, (shape, _) in shapes(config).items()
    }
    folder = applied(daemon, tmp_path / "model", config, Layout(tp=4), weights)
    host = "--host", "localhost", "--address", "127.0.0.1", "--devices", 4
    example = python, ROOT / "examples/llama_tp.py", folder
    environment = {"PYTHONPATH": PACKAGE, "GLOO_SOCKET_IFNAME": "lo"}
    result = daemon.ctl("exec", "job", *host, "--", *example, env=environment)
    assert "the logits of 4 ranks match" in result.stdout

"""`topoctl reshard`, with its plans carried out on the shards of real architectures."""

import random

import numpy as np
import pytest

from harness.checkpoints import Layout, random_weights, save_folder, small_config, vllm_shards

HOSTS = "--hosts", "gpu[1-4]", "--devices-per-host", 4


def window(start, shape):
    return tuple(slice(at, at + length) for at, length in zip(start, shape, strict=True))


def random_layout(rng):
    return Layout(rng.choice([1, 2, 4]), rng.choice([1, 2]), rng.choice([1, 2]), rng.random() < 0.5)


def reshard(daemon, first, second, *flags):
    return daemon.ctl_json("reshard", "job", "--from", first, "--to", second, *flags)


@pytest.mark.parametrize("architecture", ["phi3", "qwen2", "deepseek_v3"])
def test_carrying_out_a_plan_gives_exactly_the_new_shards(daemon, tmp_path, architecture):
    config, rng = small_config(architecture), random.Random(architecture)
    weights = random_weights(config)
    model = "--model", save_folder(tmp_path / "model", config, weights)
    held, revision = None, None
    for layout in dict.fromkeys(random_layout(rng) for _ in range(4)):
        applied = daemon.ctl_json("apply", "job", *layout.flags, *model, *HOSTS)["job"]["revision"]
        wanted = [vllm_shards(config, weights, layout, rank) for rank in layout.ranks]
        moved = 0
        for rank in layout.ranks if held else ():
            built = {name: np.zeros_like(tensor.values) for name, tensor in wanted[rank].items()}
            for each in reshard(daemon, revision, applied, "--rank", rank)["transfers"]:
                source, box = held[each["source_rank"]][each["tensor"]].values, each["box"]
                part = source[window(each["source_offset"], box["shape"])]
                built[each["tensor"]][window(box["local_offset"], box["shape"])] += part
                moved += part.nbytes * (each["source_rank"] != rank)
            for name, tensor in wanted[rank].items():
                assert np.array_equal(built[name], tensor.values), f"{layout} {rank} {name}"
        if held:
            assert reshard(daemon, revision, applied)["moved_bytes"] == moved
        held, revision = wanted, applied


@pytest.fixture
def dense(daemon, tmp_path):
    model = save_folder(tmp_path / "model", small_config())
    daemon.ctl("apply", "job", "--tp", 2, "--pp", 2, "--model", model, *HOSTS)


def test_more_replicas_move_nothing_to_the_ranks_that_stay(daemon, dense):
    dry = daemon.ctl_json("update", "job", "--dp", 2, "--dry-run")["movement"]
    daemon.ctl("update", "job", "--dp", 2)
    plan = reshard(daemon, 1, 2)
    assert [each["moved_bytes"] > 0 for each in plan["ranks"]] == [False] * 4 + [True] * 4
    assert plan["moved_bytes"] == plan["kept_bytes"] == dry["moved_bytes"]
    assert reshard(daemon, 2, 1)["moved_bytes"] == 0


def test_a_plan_is_shown_by_rank_or_by_box(daemon, dense, tmp_path):
    grown = save_folder(tmp_path / "grown", small_config(mlp_bias=True))
    daemon.ctl("update", "job", "--dp", 2, "--model", grown)
    summary = daemon.ctl("reshard", "job", "--from", 1).stdout
    assert "gpu2/3" in summary and "must come from the checkpoint" in summary
    lines = daemon.ctl("reshard", "job", "--from", 1, "--device", "gpu2/1").stdout.splitlines()
    assert any("embed_tokens" in line and line.endswith("gpu1/1 (rank 1)") for line in lines)
    assert any("up_proj.bias" in line and line.endswith("checkpoint") for line in lines)
    assert daemon.ctl("reshard", "job", "--to", 2, check=False).returncode == 2

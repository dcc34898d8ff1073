"""--model with weights: the config, the index and the headers must agree."""

import json
import os
import struct

import pytest

from harness.checkpoints import (
    INDEX,
    fp8,
    load_file,
    random_tensor,
    random_weights,
    save_file,
    save_folder,
    small_config,
    write_header,
)
from harness.plans import plan, refusal

SECOND = "model-00002-of-00003.safetensors"
O_PROJ = "model.layers.1.self_attn.o_proj.weight"


@pytest.fixture
def folder(tmp_path):
    return save_folder(tmp_path / "model", small_config(), random_weights(small_config()), files=3)


@pytest.fixture
def changed(tmp_path):
    """A checkpoint with some tensors added or replaced, or removed where they are None."""

    def save(config, changes):
        weights = {k: v for k, v in (random_weights(config) | changes).items() if v is not None}
        return ["--model", save_folder(tmp_path / "changed", config, weights)]

    return save


def test_a_file_that_the_index_names_must_be_there(folder):
    (folder / SECOND).unlink()
    refusal("--model", folder, words=[SECOND, "missing"])
    refusal("--model", folder / "config.json", words=[SECOND])


def test_a_tensor_must_be_in_the_file_that_the_index_names(folder):
    weights = load_file(folder / SECOND)
    name, _ = weights.popitem()
    save_file(folder / SECOND, weights)
    refusal("--model", folder, words=[SECOND, name])


@pytest.mark.parametrize("size", [0, 5, 100, -1])
def test_a_file_cut_short_is_refused(folder, size):
    (folder / SECOND).write_bytes((folder / SECOND).read_bytes()[:size])
    refusal("--model", folder, words=[SECOND, "cut short"])


def test_a_file_that_holds_no_weights_is_refused(folder):
    path = folder / SECOND
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    refusal("--model", folder, words=[SECOND, "git lfs pull"])
    path.write_bytes(struct.pack("<Q", 1 << 60))
    refusal("--model", folder, words=[SECOND, "100 MB"])
    path.unlink()
    os.mkfifo(path)
    refusal("--model", folder, words=[SECOND, "regular"])


def entry(begin, end, shape=(2,), dtype="F16"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize(
    "header, word",
    [
        (b"{", "JSON"),
        (b'{"a": 1, "a": 2}', "duplicate"),
        ({"a": 7}, "dtype"),
        ({"a": entry(0, 8, dtype="F17")}, "F17"),
        ({"a": entry(0, 8)}, "8 bytes"),
        ({"a": entry(8, 0)}, "data_offsets"),
        ({"a": entry(0, 8, shape=[-4])}, "shape"),
        ({"a": entry(0, 0, shape=[1 << 62, 4])}, "0 bytes"),
        ({"a": entry(0, 4), "b": entry(2, 6)}, "overlap"),
        ({"a": entry(4, 8)}, "before a"),
        ({"a": entry(0, 4)}, "too long"),
    ],
)
def test_an_inconsistent_header_is_refused(folder, header, word):
    write_header(folder / SECOND, header, bytes(8))
    refusal("--model", folder, words=[SECOND, word])


@pytest.mark.parametrize(
    "index", ["{", "{}", json.dumps({"weight_map": {"a": "../other.safetensors"}})]
)
def test_a_bad_index_is_refused(folder, index):
    (folder / INDEX).write_text(index)
    refusal("--model", folder, words=[INDEX])


def test_only_the_index_says_which_files_count(folder):
    expected = plan("--model", folder)
    (folder / "consolidated.safetensors").write_bytes((folder / SECOND).read_bytes())
    assert plan("--model", folder) == expected
    (folder / INDEX).unlink()
    refusal("--model", folder, words=["consolidated.safetensors", SECOND])
    (folder / "consolidated.safetensors").rename(folder / f"._{SECOND}")
    assert plan("--model", folder) == expected


@pytest.mark.parametrize(
    "changes, words",
    [
        ({O_PROJ: None}, [O_PROJ, "lacks"]),
        ({"lm_head.weight": None}, ["lm_head.weight"]),
        ({O_PROJ: random_tensor([64, 24])}, [O_PROJ, "[64, 24]", "[24, 64]"]),
        ({"model.layers.0.adapter.weight": random_tensor([4])}, ["unknown", "adapter"]),
        ({"model.layers.3.input_layernorm.weight": random_tensor([24])}, ["unknown", "layers.3"]),
        ({f"{O_PROJ}_scale_inv": random_tensor([1, 1])}, ["unknown", "scale_inv"]),
    ],
)
def test_a_checkpoint_that_contradicts_its_config_is_refused(changed, changes, words):
    refusal(*changed(small_config(), changes), words=["model.safetensors", *words])


def test_an_fp8_weight_needs_its_scales(changed):
    config, scales = small_config(**fp8(4, 4)), f"{O_PROJ}_scale_inv"
    refusal(*changed(config, {scales: None}), words=[scales])
    refusal(*changed(config, {scales: random_tensor([3, 8], "F32")}), words=[scales, "[6, 16]"])


def test_a_projection_that_was_not_quantised_must_be_listed_in_the_config(changed):
    changes = {O_PROJ: random_tensor([24, 64]), f"{O_PROJ}_scale_inv": None}
    refusal(*changed(small_config(**fp8(4, 4)), changes), words=[O_PROJ, "modules_to_not_convert"])
    listed = small_config(**fp8(4, 4, modules_to_not_convert=[O_PROJ.removesuffix(".weight")]))
    assert plan(*changed(listed, {}))["warnings"] == []
    refusal(*changed(listed, {O_PROJ: random_tensor([24, 64], "F8_E4M3")}), words=["scale_inv"])


def test_the_experts_of_a_layer_must_be_alike(changed):
    name = "model.layers.2.block_sparse_moe.experts.3.w2.weight"
    refusal(*changed(small_config("mixtral"), {name: random_tensor([24, 64], "F16")}), words=[name])


@pytest.mark.parametrize(
    "architecture, name",
    [
        ("deepseek_v3", "model.layers.3.eh_proj.weight"),
        ("qwen2", "lm_head.weight"),
        ("llama", "model.layers.0.self_attn.rotary_emb.inv_freq"),
    ],
)
def test_what_loaders_skip_is_left_out_with_a_warning(changed, architecture, name):
    config = small_config(architecture)
    clean = plan(*changed(config, {}))
    planned = plan(*changed(config, {name: random_tensor([130, 24])}))
    assert planned["job"] == clean["job"] and clean["warnings"] == []
    (warning,) = planned["warnings"]
    assert "left out" in warning and name in warning


def test_dtypes_come_from_the_checkpoint_layer_by_layer(changed):
    planned = plan(*changed(small_config(), {O_PROJ: random_tensor([24, 64], "F32")}))
    forms = [
        (each["dtype"], each["layers"])
        for each in planned["job"]["spec"]["model"]["tensors"]
        if "o_proj" in each["name"]
    ]
    assert forms == [("BF16", [0, 2]), ("F32", [1])]

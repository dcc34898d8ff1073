"""What each quantisation makes of a linear layer, and which layers it leaves alone."""

import json

import pytest

from harness.checkpoints import fp8, save_folder, small_config
from harness.plans import plan, refusal
from harness.published import DEEPSEEK, LLAMA_8B

WIDE = small_config(hidden_size=256, intermediate_size=512, head_dim=64)
DOWN = "model.layers.{layer}.mlp.down_proj."
PARAMETERS = 8_030_261_248


@pytest.fixture
def model(tmp_path):
    return lambda config: ["--model", save_folder(tmp_path / "model", config)]


def compressed(form, activations=None, **weights):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": activations}
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": {"a": group}}


def forms(planned, prefix):
    """Each tensor's dtype, shape and cut dimension, as text."""
    return {
        each["name"].removeprefix(prefix): f"{each['dtype']} {[int(n) for n in each['shape']]}"
        + "".join(f" {split['dim']}" for split in each["splits"])
        for each in planned["job"]["spec"]["model"]["tensors"]
        if each["name"].startswith(prefix)
    }


FP8 = {"weight": "F8_E4M3 [256, 512] 1"}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128}
GPTQ_WEIGHTS = {"qweight": "I32 [64, 256] 0", "g_idx": "I32 [512] 0"}
METHODS = [
    (
        {"quant_method": "fp8", "activation_scheme": "static"},
        FP8 | {"weight_scale": "F32 []", "input_scale": "F32 []"},
    ),
    ({"quant_method": "fbgemm_fp8"}, FP8 | {"weight_scale": "F32 [256, 1]"}),
    (
        {"quant_method": "awq", "bits": 4, "group_size": 128},
        {"qweight": "I32 [512, 32] 0", "qzeros": "I32 [4, 32] 0", "scales": "BF16 [4, 256] 0"},
    ),
    (GPTQ, GPTQ_WEIGHTS | {"qzeros": "I32 [4, 32] 0", "scales": "BF16 [4, 256] 0"}),
    (
        GPTQ | {"desc_act": True},
        GPTQ_WEIGHTS | {"qzeros": "I32 [4, 32]", "scales": "BF16 [4, 256]"},
    ),
    (
        GPTQ | {"group_size": -1},
        GPTQ_WEIGHTS | {"qzeros": "I32 [1, 32]", "scales": "BF16 [1, 256]"},
    ),
    (
        compressed("int-quantized", {"dynamic": True}, type="int", strategy="channel"),
        {"weight": "I8 [256, 512] 1", "weight_scale": "BF16 [256, 1]"},
    ),
    (
        compressed("float-quantized", strategy="block", block_structure=[64, 64]),
        FP8 | {"weight_scale": "BF16 [4, 8] 1"},
    ),
    (
        compressed("pack-quantized", num_bits=8, strategy="group", group_size=64, symmetric=False),
        {
            "weight_packed": "I32 [256, 128] 1",
            "weight_scale": "BF16 [256, 8] 1",
            "weight_zero_point": "I32 [64, 8] 1",
            "weight_shape": "I64 [2]",
        },
    ),
    (
        compressed("mxfp4-pack-quantized", strategy="group", group_size=32),
        {"weight_packed": "U8 [256, 256] 1", "weight_scale": "U8 [256, 16] 1"},
    ),
    (
        {"quant_method": "modelopt", "quant_algo": "NVFP4"},
        {
            "weight": "U8 [256, 256] 1",
            "weight_scale": "F8_E4M3 [256, 32] 1",
            "weight_scale_2": "F32 []",
            "input_scale": "F32 []",
        },
    ),
]


@pytest.mark.parametrize("method, expected", METHODS)
def test_a_method_stores_a_layer_in_its_own_way_with_the_same_parameters(model, method, expected):
    planned = plan(*model(WIDE | {"quantization_config": method}), "--tp", 2)
    assert forms(planned, DOWN) == expected
    assert planned["total_parameters"] == plan(*model(WIDE))["total_parameters"]


def test_a_cut_through_a_group_is_refused(model):
    flag = model(WIDE | {"quantization_config": GPTQ})
    refusal(*flag, "--tp", 8, words=["down_proj.scales", "tp 1, 2 or 4"])


def test_the_file_beside_the_config_counts_unless_the_config_has_its_own(model):
    flag = model(LLAMA_8B)
    settings = {"quant_algo": "NVFP4", "group_size": 16, "kv_cache_quant_algo": "FP8"}
    (flag[1] / "hf_quant_config.json").write_text(json.dumps({"quantization": settings}))
    planned, plain = plan(*flag), 2 * 128256 * 4096 + 65 * 4096
    assert planned["total_bytes"] == 2 * plain + (PARAMETERS - plain) * 9 // 16 + 32 * 7 * 8
    assert planned["kv_bytes_per_token"] == 32 * 2 * 8 * 128
    assert plan(*model(LLAMA_8B | fp8(128, 128)))["total_bytes"] == 9_082_904_576
    (flag[1] / "hf_quant_config.json").write_text("{")
    refusal(*model(LLAMA_8B), words=["hf_quant_config.json"])


def test_each_module_of_a_mixed_checkpoint_has_its_own_algorithm(model):
    layers = {
        f"model.layers.{n}.mlp.down_proj": {"quant_algo": algorithm}
        for n, algorithm in enumerate(["FP8", "NVFP4"])
    }
    method = {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}
    tensors = plan(*model(WIDE | {"quantization_config": method}))["job"]["spec"]["model"][
        "tensors"
    ]
    found = [(each["layers"], each["dtype"]) for each in tensors if each["name"] == f"{DOWN}weight"]
    assert found == [([0], "F8_E4M3"), ([1], "U8"), ([2], "BF16")]


@pytest.mark.parametrize(
    "key, names",
    [
        (
            "modules_to_not_convert",
            ["model.layers.0.self_attn.qkv_proj", "layers.0.mlp.gate_up_proj"],
        ),
        ("ignored_layers", ["model.layers.0.*.[qkv]_proj", "model.layers.0.mlp.gate*"]),
        ("ignored_layers", [r"re:.*\.0\.(?:self_attn\.[qkv]|mlp\.(gate|up))_proj$"]),
    ],
)
def test_a_fused_name_a_glob_or_an_expression_covers_its_modules(model, key, names):
    planned = plan(*model(LLAMA_8B | fp8(128, 128, **{key: names})))
    assert (planned["total_bytes"], planned["total_parameters"]) == (9_225_476_096, PARAMETERS)
    assert planned["warnings"] == []


def test_a_fused_name_covers_the_parts_of_a_shared_expert(model):
    def size(*parts):
        names = [f"model.layers.3.mlp.shared_experts.{part}_proj" for part in parts]
        return plan(*model(DEEPSEEK | fp8(128, 128, ignored_layers=names)))["total_bytes"]

    assert size("gate_up") == size("gate", "up") > size()


def test_parts_of_a_fused_module_in_two_precisions_are_warned_of(model):
    names = ["model.layers.0.self_attn.q_proj"]
    (warning,) = plan(*model(LLAMA_8B | fp8(128, 128, modules_to_not_convert=names)))["warnings"]
    assert "k_proj is quantised" in warning and "q_proj is not" in warning

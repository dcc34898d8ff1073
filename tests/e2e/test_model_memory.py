"""What `plan` counts of a device's memory, and the layouts that it therefore offers."""

import re

import pytest

from harness.checkpoints import save_folder, small_config
from harness.daemon import topoctl
from harness.plans import plan, refusal
from harness.published import DEEPSEEK, LLAMA_8B, LLAMA_405B, MIXTRAL, QWEN_7B, QWEN_235B, published

GIB = 1 << 30
LONG = {"max_position_embeddings": 131072}
LLAMA_70B = published("llama", "Llama", 80, 8192, 28672, 64, 8, 128256) | LONG
INDEXER = {"index_head_dim": 128, "index_n_heads": 64}
DEEPSEEK_32 = DEEPSEEK | INDEXER | {"model_type": "deepseek_v32", "architectures": []}


@pytest.fixture
def model(tmp_path):
    return lambda config: ["--model", save_folder(tmp_path / "model", config)]


@pytest.mark.parametrize(
    "config, flags, size",
    [
        (LLAMA_8B, "", 32 * 2 * 8 * 128 * 2),
        (LLAMA_8B, "--tp 4 --pp 3", 11 * 2 * 2 * 128 * 2),
        (LLAMA_8B, "--tp 16", 32 * 2 * 128 * 2),
        (LLAMA_8B, "--tp 16 --dcp 2", 32 * 2 * 128),
        (LLAMA_8B, "--kv-cache-dtype fp8", 32 * 2 * 8 * 128),
        (LLAMA_8B, "--dtype float32", 32 * 2 * 8 * 128 * 4),
        (DEEPSEEK, "--tp 8", 61 * 576 * 2),
        (DEEPSEEK, "--tp 8 --dcp 8", 61 * 576 * 2 // 8),
        (DEEPSEEK_32, "", 61 * (576 * 2 + 132)),
        (DEEPSEEK_32, "--kv-cache-dtype fp8_ds_mla", 61 * (656 + 132)),
    ],
)
def test_a_token_takes_what_its_kind_of_attention_keeps(model, config, flags, size):
    assert plan(*model(config), *flags.split())["kv_bytes_per_token"] == size


def test_a_window_bounds_what_its_layers_keep(model):
    kinds = {"layer_types": ["sliding_attention", "full_attention"] * 16, "sliding_window": 1025}
    planned, token = plan(*model(LLAMA_8B | LONG | kinds)), 16 * 2 * 8 * 128 * 2
    assert planned["kv_bytes_per_token"] == token
    assert planned["kv_bytes_per_sequence"] == token * (131072 + 1024 + 2 * 8192 + 16)


def test_a_recurrent_layer_keeps_one_state_however_long_the_sequence(model):
    mamba = {"mamba_num_heads": 8, "mamba_head_dim": 4, "n_groups": 2, "ssm_state_size": 16}
    kinds = {"model_type": "nemotron_h", "hybrid_override_pattern": "M-M", "conv_kernel": 4}
    flag, state = model(small_config() | mamba | kinds), (32 + 2 * 32) * 3 * 2 + 32 * 16 * 4
    for length in 16, 4096:
        planned = plan(*flag, "--tp", 2, "--max-model-len", length)
        assert (planned["kv_bytes_per_token"], planned["kv_bytes_per_sequence"]) == (0, state)


@pytest.mark.parametrize(
    "changes, length",
    [
        ({}, 4096),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, 8192),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, 4096),
        ({"rope_scaling": {"type": "longrope"}, "original_max_position_embeddings": 512}, 512),
        (
            {
                "rope_parameters": {
                    "rope_type": "yarn",
                    "factor": 3,
                    "original_max_position_embeddings": 512,
                }
            },
            1536,
        ),
    ],
)
def test_the_default_length_is_that_of_vllm(model, changes, length):
    config = small_config(max_position_embeddings=4096, **changes)
    assert plan(*model(config))["max_model_len"] == length


def test_float32_is_served_in_16_bits_unless_asked_for(model):
    flag = model(LLAMA_8B | {"dtype": "float32"})
    planned = plan(*flag)
    assert planned["max_rank_bytes"] == 2 * 8_030_261_248
    assert {each["dtype"] for each in planned["job"]["spec"]["model"]["tensors"]} == {"F32"}
    assert plan(*flag, "--dtype", "float32")["max_rank_bytes"] == 4 * 8_030_261_248


def test_the_search_lists_exactly_the_layouts_that_hold_one_sequence(model):
    flag, usable = model(LLAMA_70B), int(0.92 * 80 * GIB)
    found = plan(*flag, "--devices", 8, "--device-memory", "80GiB")["layouts"]
    expected = {}
    for tp, pp in ((tp, pp) for tp in (1, 2, 4, 8) for pp in (1, 2, 4, 8) if tp * pp <= 8):
        weights = plan(*flag, "--tp", tp, "--pp", pp, "--dp", 8 // tp // pp)["max_rank_bytes"]
        tokens = (usable - weights) // (80 // pp * 2 * 8 // tp * 128 * 2)
        if tokens >= 131072:
            expected[tp, pp] = weights, tokens
    assert {(e["tp"], e["pp"]): (e["max_rank_bytes"], e["kv_tokens"]) for e in found} == expected
    assert found[0]["flags"] == "--tp 4 --pp 1 --dp 2"


def test_where_nothing_fits_the_longest_context_that_does_is_named(model):
    flags = *model(LLAMA_70B), "--devices", 2, "--device-memory", "80GiB"
    longest = int(re.search(r"--max-model-len (\d+)", refusal(*flags))[1])
    assert plan(*flags, "--max-model-len", longest)["layouts"]
    refusal(*flags, "--max-model-len", longest + 1, words=["no layout fits"])
    assert plan(*flags, "--max-model-len", "auto")["max_model_len"] == longest
    assert plan(*flags, "--max-model-len", "64K", "--gpu-memory-utilization", 0.97)["layouts"]


def test_megatron_counts_gradients_and_optimizer_state(model):
    flags = *model(LLAMA_8B), "--layout", "megatron", "--devices", 8, "--device-memory", "80GiB"
    best = plan(*flags)["layouts"][0]
    assert (best["tp"], best["needed_bytes"]) == (2, 9 * best["max_rank_bytes"])
    best = plan(*flags, "--use-distributed-optimizer")["layouts"][0]
    assert (best["dp"], best["needed_bytes"]) == (8, 8_030_261_248 * (6 * 8 + 12) // 8)


def test_the_state_of_experts_is_shared_only_among_their_own_replicas(model):
    flags = "--layout", "megatron", "--dp", 8, "--ep", 8, "--use-distributed-optimizer"
    planned, expert = plan(*model(MIXTRAL), *flags), 32 * 3 * 4096 * 14336
    dense = planned["max_rank_bytes"] // 2 - expert
    assert planned["needed_bytes"] == 18 * expert + 6 * dense + 12 * dense // 8


def test_the_search_offers_only_a_dcp_that_vllm_takes(model):
    flags = *model(QWEN_235B), "--dcp", 2
    assert {each["tp"] for each in plan(*flags, "--devices", 16)["layouts"]} == {8, 16}
    refusal(*flags, "--devices", 4, words=["no layout", "4 KV heads", "at least 8"])
    assert 2 in {e["tp"] for e in plan(*model(DEEPSEEK), "--dcp", 2, "--devices", 16)["layouts"]}


def test_layouts_with_more_ep_than_experts_come_last(model):
    spread = [each["ep"] > 8 for each in plan(*model(MIXTRAL), "--devices", 16)["layouts"]]
    assert spread == sorted(spread) and spread[-1]


def test_the_search_prefers_replicas_and_says_what_it_leaves_out(model):
    lines = topoctl("plan", *model(QWEN_7B), "--devices", 8, "--device-memory", "12GB").stdout
    assert lines.splitlines()[1].startswith("--tp 2 --pp 1 --dp 4")
    assert "Not counted: activations" in lines and "--tp 8" not in lines


@pytest.mark.parametrize("given", [["--tp", 2], ["--tp", 2, "--layout", "megatron", "--cp", 2]])
def test_the_search_keeps_given_sizes_and_prints_flags_that_work(model, given):
    flag = model(MIXTRAL)
    layouts = plan(*flag, *given, "--devices", 8)["layouts"]
    assert {each["tp"] for each in layouts} == {2}
    assert len({each["ep"] for each in layouts}) > 1
    for each in layouts:
        planned = plan(*flag, *each["flags"].split())
        assert planned["job"]["rank_count"] == 8
        assert planned["max_rank_bytes"] == each["max_rank_bytes"]


def test_a_search_that_finds_nothing_says_why(model):
    too_small = "--devices", 8, "--device-memory", "80GiB"
    refusal(*model(LLAMA_405B), *too_small, words=["no layout fits", "94.5 GiB", "more devices"])
    refusal(*model(QWEN_7B), "--devices", 8, "--tp", 8, words=["no layout", "q_proj"])
    assert topoctl("plan", "--devices", 8, check=False).returncode == 2


@pytest.mark.parametrize(
    "flags",
    [
        "--max-model-len 0",
        "--max-model-len 8x",
        "--gpu-memory-utilization 92",
        "--gpu-memory-utilization nan",
        "--use-distributed-optimizer",
        "--layout megatron --kv-cache-dtype fp8",
    ],
)
def test_a_bad_memory_flag_is_wrong_usage(model, flags):
    assert topoctl("plan", *model(LLAMA_8B), *flags.split(), check=False).returncode == 2

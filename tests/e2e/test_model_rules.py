"""Rule files: a user's own, bad ones, and those that are built in."""

import re

import numpy as np
import pytest

from harness.checkpoints import (
    Tensor,
    fp8,
    load_file,
    random_tensor,
    random_weights,
    save_folder,
    small_config,
)
from harness.daemon import topoctl
from harness.paths import ROOT
from harness.plans import plan, refusal

BUILT_IN = ROOT / "client/cli/formats/huggingface"
MANUAL = (ROOT / "docs/rules.md").read_text()
HERON = re.search(r"```\n(# heron.rules.*?)```", MANUAL, re.DOTALL)[1]
CONFIG = small_config() | {"model_type": "heron", "gate_every": 2}


@pytest.fixture
def with_rules(tmp_path):
    def save(text, weights=None, config=CONFIG):
        (tmp_path / "heron.rules").write_bytes(text if isinstance(text, bytes) else text.encode())
        folder = save_folder(tmp_path / "model", config, weights)
        return ["--model", folder, "--rules", tmp_path / "heron.rules"]

    return save


def extract(daemon, folder, rank):
    out = folder.parent / "rank.safetensors"
    daemon.ctl("extract", "job", "--rank", rank, "--model", folder, "--out", out)
    return load_file(out)


def heron_weights():
    weights = {
        k: v for k, v in random_weights(small_config()).items() if not re.search("[kv]_proj", k)
    }
    for layer in range(3):
        weights[f"model.layers.{layer}.self_attn.kv_proj.weight"] = random_tensor([32, 24])
        weights[f"model.layers.{layer}.self_attn.sinks"] = random_tensor([8], "F32")
    for layer in 0, 2:
        weights[f"model.layers.{layer}.self_attn.gate.weight"] = random_tensor([64, 24])
    return weights | {"draft.head.weight": random_tensor([4])}


def test_the_architecture_that_the_manual_makes_up_gives_the_right_shards(daemon, with_rules):
    weights = heron_weights()
    flags = with_rules(HERON, weights)
    assert len(HERON.splitlines()) <= 12
    assert "draft.head.weight" in daemon.ctl("apply", "job", "--tp", 4, "--pp", 3, *flags).stderr
    held = extract(daemon, flags[1], 11)
    for name, rows in [
        ("kv_proj.weight", [*range(8, 16), *range(24, 32)]),
        ("gate.weight", range(48, 64)),
        ("sinks", [6, 7]),
    ]:
        whole = weights[f"model.layers.2.self_attn.{name}"]
        assert held[f"model.layers.2.self_attn.{name}"] == Tensor(whole.dtype, whole.values[rows])
    middle = extract(daemon, flags[1], 4)
    assert "model.norm.weight" in middle and not any("gate.weight" in name for name in middle)
    refusal(*flags[:2], words=["unknown architecture", "heron", "--rules", "docs/rules.md"])


def test_a_model_without_a_padded_vocabulary_is_not_left_stale_either(daemon, with_rules):
    flags = with_rules("model heron\nlet layers = 2\ntensor tower [8]")
    daemon.ctl("apply", "job", "--pp", 2, *flags)
    change = "update", "job", "--layout", "megatron"
    assert "give --model again" in daemon.ctl(*change, check=False).stderr
    daemon.ctl(*change, *flags)
    assert daemon.ctl_json("shards", "job", "--rank", 1)["shards"] == []


def test_a_new_architecture_gets_every_quantisation(with_rules):
    method = {"quant_method": "awq", "bits": 4, "group_size": 8}
    planned = plan(*with_rules(HERON, config=CONFIG | {"quantization_config": method}), "--tp", 2)
    tensors = {each["name"]: each for each in planned["job"]["spec"]["model"]["tensors"]}
    (split,) = tensors["model.layers.{layer}.self_attn.kv_proj.qweight"]["splits"]
    assert (split["dim"], split["sections"], split["replicate_short"]) == (1, [2, 2], True)


def test_a_user_can_add_a_quantisation(with_rules):
    text = re.search(r"```\n(# ternary.rules.*?)```", MANUAL, re.DOTALL)[1]
    config = small_config(quantization_config={"quant_method": "ternary"})
    planned, plain = (
        plan(*with_rules(text, config=config)),
        plan(*with_rules("", config=small_config())[:2]),
    )
    assert planned["total_parameters"] == plain["total_parameters"]
    assert planned["total_bytes"] < plain["total_bytes"] / 2


@pytest.mark.parametrize(
    "saved",
    [
        HERON.replace("\n", "\r\n").encode(),
        HERON.encode("utf-8-sig"),
        HERON.encode("utf-16"),
        HERON.replace(" ", "\t").rstrip(),
        "\n\n" + HERON.replace("\n", "  # é\n\n"),
        "".join(f"    {line}\n" for line in HERON.splitlines()),
        HERON.replace(" if ", "\n  # why\n\n  if "),
    ],
    ids=range(7),
)
def test_rules_as_people_save_them_give_the_clean_result(with_rules, saved):
    assert plan(*with_rules(saved)) == plan(*with_rules(HERON))


@pytest.mark.parametrize(
    "line, words",
    [
        ("tenser x [1]", ['"tenser"', '"tensor"']),
        ("tensor x", ["ends where"]),
        ("tensor x 4", ["shape"]),
        ("tensor x [1", ["]"]),
        ("tensor x [1] when true", ['"when"', "`if`"]),
        ("tensor x [1] if true if false", ["twice"]),
        ("tensor x{ [1]", ["braces"]),
        ("tensor x [hiden]", ["hiden must be given"]),
        ("tensor x [0.5]", ["0.5", "whole number"]),
        ("tensor x [1 / 0]", ["divisor"]),
        ("tensor x [tq(4)]", ["tq()", "tp()"]),
        ("tensor x [tp()]", ["takes"]),
        ("tensor x [tp(4) + 4]", ["cut alike"]),
        ("tensor x [2 * queries]", ["lose"]),
        ("tensor x [layer + 1]", ["`layer`"]),
        ('tensor x [1] type "fp9"', ["dtype"]),
        ('tensor x [1] on "middle"', ['"ends"']),
        ('tensor {base}.x [1] on "first"', ["`on`"]),
        ("tensor x.{expert} [1]", ["experts"]),
        ("tensor {last_norm}.weight [1]", ["twice", "decoder.rules"]),
        ("linear x [1]", ["[outputs, inputs]"]),
        ("use lama", ["lama", "llama"]),
        ("let evrywhere = true", ["evrywhere", "misspelt"]),
        ("let hidden 4", ["NAME = VALUE"]),
        ("let everywhere = norm_everywhere", ["itself"]),
        ('let body = "a', ["quote"]),
        ("let hidden = " + "(" * 9999, ["nested"]),
        ("let hidden = 1" + " + 1" * 9999, ["nested"]),
        ("tensor " + "{a,b}" * 40 + " [1]", ["4096"]),
        ("skip x.*", ["because"]),
        ('limit stages divides 4 because "x"', ["hold"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_rule_is_refused_with_its_line(with_rules, line, words):
    flags = with_rules(f"model heron\nuse llama\n\n{line}\n")
    assert re.search(r"heron.rules[:,] line 4\b", refusal(*flags, words=words))


def test_rules_that_are_too_large_too_slow_or_for_another_model_are_refused(with_rules):
    refusal(*with_rules("#" * 70_000), words=["heron.rules"])
    slow = "model heron\nuse llama\nlet blocks = 2000000000\ntensor x{block} [1] if false"
    refusal(*with_rules(slow), words=["heron.rules", "steps"])
    refusal(*with_rules(HERON, config=small_config()), words=["heron.rules", "model llama"])
    assert topoctl("plan", "--tp", 2, "--rules", "x", check=False).returncode == 2


@pytest.mark.parametrize("transposed, quantisation", [(False, {}), (True, {}), (True, fp8(2, 2))])
@pytest.mark.parametrize("sizes", [["--tp", 2], ["--tp", 2, "--dp", 2, "--enable-expert-parallel"]])
def test_stacked_experts_give_a_rank_what_separate_ones_do(
    daemon, tmp_path, sizes, transposed, quantisation
):
    def stack(weights, prefix, suffix, *parts):
        own = sorted(name for name in weights if name.startswith(prefix))
        each = [[weights[n] for n in own if n.endswith(f"{p}_proj.weight{suffix}")] for p in parts]
        joined = np.concatenate([np.stack([t.values for t in part]) for part in each], axis=1)
        return Tensor(each[0][0].dtype, joined.swapaxes(1, 2) if transposed else joined)

    def stacked(weights):
        rest = {name: tensor for name, tensor in weights.items() if ".experts." not in name}
        for prefix in "model.layers.0.mlp.experts.", "model.layers.2.mlp.experts.":
            for suffix in ["", "_scale_inv"][: 1 + len(quantisation)]:
                rest[f"{prefix}gate_up_proj{suffix}"] = stack(weights, prefix, suffix, "gate", "up")
                rest[f"{prefix}down_proj{suffix}"] = stack(weights, prefix, suffix, "down")
        return rest

    config, held = small_config("qwen3_moe", moe_intermediate_size=12, **quantisation), []
    for name, form in ("separate", dict), ("stacked", stacked):
        folder = save_folder(tmp_path / name, config, form(random_weights(config)))
        daemon.ctl("apply", "job", *sizes, "--model", folder)
        held.append(extract(daemon, folder, 1))
    assert stacked(held[0]) == held[1]


def names(folder, verb):
    texts = (path.read_text() for path in sorted((BUILT_IN / folder).glob("*.rules")))
    return [re.search(rf"^{verb} (\S+)", text, re.MULTILINE)[1] for text in texts]


def test_the_manual_lists_every_family_and_method():
    page = (ROOT / "docs/models.md").read_text()
    known = names("families", "model") + names("methods", "method")
    assert [name for name in known if f"`{name}`" not in page] == ["unquantised"]


def sized(value, keys):
    return dict.fromkeys(keys.split(), value)


TOWER = (
    sized(32, "hidden_size embed_dim intermediate_size out_hidden_size image_size head_dim")
    | sized(
        32, "projector_input_dim projector_output_dim vision_output_dim position_embedding_size"
    )
    | sized(4, "num_hidden_layers num_attention_heads patch_size mlp_ratio num_position_embeddings")
    | sized(4, "init_pos_emb_height init_pos_emb_width")
    | {"merge_kernel_size": [2, 2], "vision_use_head": False}
)
EVERY_KEY = (
    sized(256, "hidden_size n_embd intermediate_size intermediate_size_mlp ffn_hidden_size")
    | sized(256, "vocab_size padded_vocab_size vocab_size_per_layer_input n_positions")
    | sized(256, "moe_intermediate_size moe_shared_expert_intermediate_size o_lora_rank")
    | sized(256, "shared_expert_intermediate_size shared_intermediate_size")
    | sized(128, "head_dim swa_head_dim v_head_dim index_head_dim q_lora_rank kv_lora_rank")
    | sized(64, "qk_nope_head_dim qk_rope_head_dim mamba_head_dim ssm_state_size mamba_d_state")
    | sized(64, "linear_key_head_dim linear_value_head_dim sliding_window sliding_window_size")
    | sized(
        4, "num_hidden_layers num_layers n_layer n_head num_attention_heads num_key_value_heads"
    )
    | sized(4, "swa_num_attention_heads swa_num_key_value_heads index_n_heads o_groups hc_mult")
    | sized(4, "num_local_experts n_routed_experts moe_num_experts linear_conv_kernel_dim")
    | sized(4, "mamba_num_heads mamba_n_heads conv_kernel mamba_d_conv")
    | sized(4, "linear_num_key_heads linear_num_value_heads")
    | sized(1, "n_groups mamba_n_groups mamba_expand n_shared_experts first_k_dense_replace")
    | sized(1, "num_hash_layers num_experts_per_tok")
    | {"dtype": "bfloat16", "vision_config": TOWER, "hybrid_override_pattern": "M*E-"}
)
THINNED = {"attention": {"n_heads_in_group": 2}, "ffn": {"ffn_mult": 1.5}}
OWN_KEYS = {
    "chatglm": {"vision_config": None},
    "deepseek_v4": {
        "compress_ratios": [0, 4, 128, 0],
        "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
    },
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 2},
    "llava": {
        "text_config": {"model_type": "llama"},
        "vision_config": TOWER | {"model_type": "clip_vision_model"},
    },
    "mimo_v2_flash": {"hybrid_layer_pattern": [0, 1, 0, 1], "moe_layer_freq": [0, 1, 1, 1]},
    "mistral3": {
        "text_config": {"model_type": "mistral"},
        "vision_config": TOWER | {"model_type": "pixtral"},
    },
    "nemotron-nas": {"block_configs": [THINNED] * 4},
    "phi3_v": {"img_processor": {"image_dim_out": 1024}},
}


@pytest.mark.parametrize("family", names("families", "model"))
def test_every_family_is_cut_over_tp_and_keeps_its_parameters_under_megatron(tmp_path, family):
    config = EVERY_KEY | {"model_type": family} | OWN_KEYS.get(family, {})
    flags = "--model", save_folder(tmp_path / "model", config), "--tp", 2
    served, trained = plan(*flags), plan(*flags, "--layout", "megatron", "--pp", 2)
    assert served["job"]["spec"]["model"]["architecture"] == family
    assert served["total_bytes"] / 2 < served["max_rank_bytes"] + 2 * int(
        served["job"]["spec"]["model"]["unloaded_parameters"]
    )
    assert served["max_rank_bytes"] < 0.8 * served["total_bytes"]
    assert served["kv_bytes_per_sequence"] > 0
    assert served["total_parameters"] == trained["total_parameters"]


def test_the_layers_that_a_tower_feeds_must_be_on_the_first_stage(tmp_path):
    tower = TOWER | {"deepstack_visual_indexes": [0, 1]}
    config = EVERY_KEY | {"model_type": "qwen3_vl", "vision_config": tower}
    flag = "--model", save_folder(tmp_path / "model", config)
    plan(*flag, "--pp", 2)
    refusal(*flag, "--pp", 4, words=["stage 0", "first 2 layers"])


def test_a_hybrid_needs_experts_on_each_stage_only_if_it_has_any(tmp_path):
    config = EVERY_KEY | {"model_type": "nemotron_h"}
    refusal("--model", save_folder(tmp_path, config), "--pp", 2, words=["stage 0", "experts"])
    plan("--model", save_folder(tmp_path, config | {"hybrid_override_pattern": "M*M-"}), "--pp", 2)


def test_gemma_has_the_same_heads_whether_they_are_given_by_kind_or_by_layer(tmp_path):
    config = EVERY_KEY | {"model_type": "gemma4_text", "num_hidden_layers": 12}
    config["attention_k_eq_v"] = True
    by_kind = config | {"global_head_dim": 256, "num_global_key_value_heads": 1}
    own = {"head_dim": 256, "num_key_value_heads": 1}
    by_layer = config | {"per_layer_config": {"05": own, "11": own}}
    planned = plan("--model", save_folder(tmp_path, by_layer))
    assert planned == plan("--model", save_folder(tmp_path, by_kind))
    assert planned["kv_bytes_per_token"] == 2 * (256 + 256) * 2

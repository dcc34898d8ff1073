"""--model with a config alone: real models' published figures, and configs that are wrong."""

import json
import re

import pytest

from harness.checkpoints import ARCHITECTURES, fp8, random_weights, save_folder, small_config
from harness.paths import shared
from harness.plans import plan, refusal
from harness.published import DEEPSEEK, LLAMA_8B, LLAMA_405B, MIXTRAL, QWEN_7B, QWEN_235B, published
from harness.wire import message

ROUTER_BIASES = 58 * 256


@pytest.fixture
def model(tmp_path):
    """Saves a config, and returns the flag that names it."""
    return lambda config: ["--model", save_folder(tmp_path / "model", config)]


def tensors(planned):
    return {each["name"]: each for each in planned["job"]["spec"]["model"]["tensors"]}


@pytest.mark.parametrize(
    "config, parameters",
    [
        (LLAMA_8B, 8_030_261_248),
        (LLAMA_405B, 405_853_388_800),
        (QWEN_7B, 7_615_616_512),
        (MIXTRAL | {"head_dim": None}, 46_702_792_704),
        (QWEN_235B, 235_093_634_560),
        (DEEPSEEK, 671_026_404_352 + ROUTER_BIASES),
        (published("mistral", "Mistral", 32, 4096, 14336, 32, 8, 32000), 7_241_732_096),
        (published("phi3", "Phi3", 32, 3072, 8192, 32, 32, 32064), 3_821_079_552),
        (
            published("qwen3", "Qwen3", 28, 1024, 3072, 16, 8, 151936, tie_word_embeddings=True),
            596_049_920,
        ),
    ],
)
def test_a_published_config_gives_its_parameter_count(model, config, parameters):
    planned = plan(*model(config))
    assert planned["total_parameters"] == parameters
    assert planned["max_rank_bytes"] == 2 * parameters


def test_each_sample_config_gives_its_parameter_count():
    folder = shared("samples/models/full-size")
    expected = json.loads((folder / "parameters.json").read_text())
    expected["deepseek-v3"] += ROUTER_BIASES
    found = {name: plan("--model", folder / name)["total_parameters"] for name in expected}
    assert found == expected


@pytest.mark.parametrize("quantisation", [{}, fp8(128, 128)])
def test_deepseek_is_a_small_spec_on_2048_ranks(model, quantisation):
    sizes = "--tp", 8, "--pp", 8, "--dp", 32, "--enable-expert-parallel"
    job = plan(*model(DEEPSEEK | quantisation), *sizes)["job"]
    assert job["rank_count"] == 2048
    assert message("JobSpec", job["spec"]).ByteSize() < 16 * 1024


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_config_alone_gives_the_model_of_its_checkpoint(tmp_path, architecture):
    config = small_config(
        architecture, **fp8(4, 4, modules_to_not_convert=["model.layers.1.self_attn.o_proj"])
    )
    alone = save_folder(tmp_path / "alone", config)
    whole = save_folder(tmp_path / "whole", config, random_weights(config))
    assert plan("--model", alone) == plan("--model", whole)


def test_heads_that_do_not_divide_are_refused_with_the_sizes_that_work(model):
    text = refusal(*model(QWEN_7B), "--tp", 8, words=["q_proj", "28 heads of 128", "tp 1, 2 or 4"])
    assert not re.search(r"\b(7|14)\b", text.splitlines()[-1])
    for tp in 7, 14:
        refusal(*model(QWEN_7B), "--tp", tp, words=["k_proj"])
    for tp in 1, 2, 4:
        plan(*model(QWEN_7B), "--tp", tp)


def test_a_cut_through_an_fp8_block_is_refused_with_the_ways_out(model):
    flag = model(QWEN_235B | {"quantization_config": {"weight_block_size": [128, 128]}})
    refusal(*flag, "--tp", 8, words=["192", "128", "expert parallel", "tp 1, 2 or 4"])
    plan(*flag, "--tp", 4)
    plan(*flag, "--tp", 8, "--enable-expert-parallel")
    plan(*model(QWEN_235B), "--tp", 8)


def test_a_key_head_smaller_than_a_block_is_not_replicated(model):
    flag = model(small_config(head_dim=4, num_attention_heads=16, **fp8(8, 8)))
    refusal(*flag, "--tp", 2, words=["k_proj"])


def test_a_length_that_is_no_whole_blocks_works_only_uncut(model):
    flag = model(small_config("phi3", intermediate_size=60, **fp8(8, 8)))
    scales = tensors(plan(*flag))["model.layers.{layer}.mlp.down_proj.weight_scale_inv"]
    assert scales["shape"] == [8, 8]
    words = ["gate_up_proj", "down_proj", "60 is not a whole number of blocks of 8"]
    refusal(*flag, "--tp", 2, words=words)
    (warning,) = plan(*model(small_config(intermediate_size=60, **fp8(8, 8))))["warnings"]
    assert "gate_proj has 60 rows" in warning and "vLLM refuses" in warning


def test_every_violation_is_reported_at_once(model):
    flag = model(QWEN_235B | {"num_experts": 256})
    text = refusal(*flag, "--layout", "megatron", "--tp", 3, "--ep", 3, "--etp", 1)
    assert re.search(r"q_proj.* 64 ", text) and re.search(r"256 experts", text), text


@pytest.mark.parametrize("key", ["num_local_experts", "num_experts", "n_routed_experts"])
def test_experts_are_counted_by_any_of_their_keys(model, key):
    config = small_config("qwen3_moe")
    del config["num_experts"]
    assert plan(*model(config | {key: 5}))["job"]["spec"]["model"]["experts"] == 5


def test_deepseek_has_one_shared_expert_unless_the_config_says(model):
    config = {key: value for key, value in DEEPSEEK.items() if key != "n_shared_experts"}
    assert plan(*model(config)) == plan(*model(DEEPSEEK))


def test_a_dcp_that_the_key_heads_do_not_allow_is_warned_of(model):
    (warning,) = plan(*model(LLAMA_8B), "--tp", 8, "--dcp", 2)["warnings"]
    assert "8 KV heads" in warning and "at least 16" in warning
    assert plan(*model(LLAMA_8B), "--tp", 16, "--dcp", 2)["warnings"] == []
    assert plan(*model(DEEPSEEK), "--tp", 8, "--dcp", 8)["warnings"] == []


def test_a_class_decides_where_the_type_is_another_name_for_it(model):
    changes = {"num_attention_heads": 64, "n_routed_experts": 384, "first_k_dense_replace": 1}
    config = DEEPSEEK | changes | {"model_type": "kimi_k2", "vocab_size": 163840}
    assert plan(*model(config))["total_parameters"] == 1_026_408_232_448
    assert plan(*model(config | {"model_type": "renamed"})) == plan(*model(config))


def test_expert_parallelism_without_experts_is_warned_of(model):
    for sizes in ["--tp", 4, "--enable-expert-parallel"], ["--layout=megatron", "--dp=4", "--ep=4"]:
        (warning,) = plan(*model(LLAMA_8B), *sizes)["warnings"]
        assert "no experts" in warning
        assert plan(*model(MIXTRAL), *sizes)["warnings"] == []


def test_experts_are_dealt_in_turn_only_where_vllm_does(model, tmp_path):
    (tmp_path / "job.yaml").write_text("model: {expert_placement: round_robin}")
    flags = "-f", tmp_path / "job.yaml", "--tp", 4, "--enable-expert-parallel"
    planned = plan(*model(MIXTRAL), *flags)
    assert planned["ranks"][0]["experts"] == [0, 1] and "n_group" in planned["warnings"][0]
    assert plan(*model(DEEPSEEK), *flags)["ranks"][0]["experts"][:2] == [0, 4]
    (warning,) = plan(*model(DEEPSEEK), *flags, "--dp", 2)["warnings"]
    assert "all2all" in warning


def test_experts_dealt_in_turn_on_a_mesh_are_not_left_so_for_vllm(daemon, model, tmp_path):
    (tmp_path / "job.yaml").write_text("model: {expert_placement: round_robin}")
    flag = model(small_config("mixtral"))
    daemon.ctl("apply", "job", "-f", tmp_path / "job.yaml", "--mesh", "ep=2,tp=1,etp=1", *flag)
    change = "update", "job", "--layout", "vllm", "--tp", 2, "--enable-expert-parallel"
    assert "give --model again" in daemon.ctl(*change, check=False).stderr
    assert "expert_placement is linear" in daemon.ctl(*change, *flag).stderr


def test_experts_that_are_no_whole_blocks_are_refused_even_uncut(model):
    flag = model(small_config("qwen3_moe", moe_intermediate_size=12, **fp8(8, 8)))
    refusal(*flag, "--tp", 2, "--enable-expert-parallel", words=["width 12", "blocks of 8"])
    plan(*flag, "--layout", "megatron")


def test_a_stage_without_experts_is_refused_where_vllm_does(model):
    flag = model(small_config("qwen3_moe"))
    refusal(*flag, "--pp", 3, words=["stage 1", "without experts", "pp 1 or 2 would work"])
    plan(*flag, "--pp", 3, "--layout", "megatron")
    plan(*model(small_config("deepseek_v3")), "--pp", 3)


def test_a_model_that_was_stored_with_fixed_cuts_is_not_left_stale(daemon, model, tmp_path):
    flag = model(small_config("deepseek_v3"))
    spec = plan(*flag, "--tp", 2)["job"]["spec"] | {"name": "job"}
    del spec["model"]["architecture"]
    for split in (split for tensor in spec["model"]["tensors"] for split in tensor["splits"]):
        del split["whole_if_sequence_parallel"]
    (tmp_path / "job.json").write_text(json.dumps(spec))
    daemon.ctl("apply", "-f", tmp_path / "job.json")
    daemon.ctl("update", "job", "--dp", 2)
    refused = daemon.ctl("update", "job", "--enable-expert-parallel", check=False)
    assert refused.returncode == 1 and "--model" in refused.stderr
    daemon.ctl("update", "job", "--enable-expert-parallel", *flag)


def test_only_vllm_has_the_head_on_every_stage(model):
    flag = model(small_config("mixtral"))
    assert tensors(plan(*flag))["lm_head.weight"]["stage"] == "STAGE_UNSPECIFIED"
    assert tensors(plan(*flag, "--layout", "megatron"))["lm_head.weight"]["stage"] == "STAGE_LAST"


def test_sparse_layers_follow_the_config(model):
    config = small_config("qwen3_moe", num_hidden_layers=8, decoder_sparse_step=2)
    found = tensors(plan(*model(config)))
    assert found["model.layers.{layer}.mlp.gate.weight"]["layers"] == [3, 5, 7]
    assert found["model.layers.{layer}.mlp.up_proj.weight"]["layers"] == [0, 1, 2, 4, 6]
    config = small_config("deepseek_v3", num_hidden_layers=7, moe_layer_freq=3)
    assert tensors(plan(*model(config)))["model.layers.{layer}.mlp.gate.weight"]["layers"] == [3, 6]


def test_megatron_pads_the_vocabulary_its_own_way(daemon, model):
    def embedding_rows():
        name = "model.embed_tokens.weight"
        reply = daemon.ctl_json("shards", "job", "--rank", 0, "--tensor", name)
        return reply["shards"][0]["local_shape"][0]

    flag = model(small_config(vocab_size=300))
    daemon.ctl("apply", "job", "--tp", 2, *flag)
    assert embedding_rows() == 160
    for layout, rows in ("megatron", 256), ("vllm", 160):
        refused = daemon.ctl("update", "job", "--layout", layout, check=False)
        assert refused.returncode == 1 and "--model" in refused.stderr
        daemon.ctl("update", "job", "--layout", layout, *flag)
        assert embedding_rows() == rows


CLEAN = json.dumps(small_config(), indent=2)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("  ", "\t").encode(),
        CLEAN.replace("130", '"130"').encode(),
        CLEAN.replace("130", "130.0").encode(),
        CLEAN.replace("torch_dtype", "dtype").encode(),
        CLEAN.replace("{", '{"limit": [NaN, Infinity, -Infinity], "name": "a \\" NaN é",').encode(),
        CLEAN.replace("{", '{"max": 1000000000000000019884624838656, "mlp_bias": null,').encode(),
    ],
)
def test_a_config_as_people_save_it_gives_the_clean_result(tmp_path, model, saved):
    folder = tmp_path / "modèle à moi"
    folder.mkdir()
    (folder / "config.json").write_bytes(saved)
    assert plan("--model", folder / "config.json") == plan(*model(small_config()))


def test_a_config_without_a_dtype_is_float32_with_a_warning(model):
    planned = plan(*model(small_config(torch_dtype=None)))
    assert {each["dtype"] for each in tensors(planned).values()} == {"F32"}
    assert "float32" in planned["warnings"][0]


@pytest.mark.parametrize(
    "changes, words",
    [
        (
            {"model_type": "mixtral2"},
            ["unknown architecture", "family is mixtral", "docs/rules.md"],
        ),
        ({"architectures": ["LlamaForSequenceClassification"]}, ["ForSequenceClassification"]),
        ({"architectures": ["Qwen2ForCausalLM"]}, ["Qwen2ForCausalLM with model_type llama"]),
        ({"model_type": None}, ["model_type"]),
        ({"hidden_size": None}, ["line 5", "hidden_size", "must be given"]),
        ({"hidden_size": -24}, ["line 5", "-24"]),
        ({"hidden_size": 24.5}, ["24.5"]),
        ({"hidden_size": float("nan")}, ["NaN"]),
        ({"vocab_size": 10**30}, ["vocab_size"]),
        ({"num_attention_heads": 0}, ["num_attention_heads"]),
        ({"num_key_value_heads": 3}, ["num_key_value_heads", "divisor"]),
        ({"head_dim": None, "hidden_size": 30}, ["give head_dim"]),
        ({"num_hidden_layers": 1_000_000}, ["65536"]),
        ({"tie_word_embeddings": "no"}, ["true or false"]),
        ({"per_layer_config": {"1": {"intermediate_size": 8}}}, ["per_layer_config"]),
        ({"torch_dtype": "int3"}, ["int3"]),
        ({"quantization_config": {"quant_method": "awq2"}}, ["awq2", "is awq", "docs/rules.md"]),
        ({"quantization_config": {"quant_method": "awq", "bits": 3}}, ["4 or 8 bits"]),
        ({"quantization_config": {"quant_method": "mxfp4"}}, ["mxfp4"]),
        ({"quantization_config": {"quant_algo": "INT4_AWQ"}}, ["int4_awq"]),
        ({"quantization_config": []}, ["quantization_config", "object"]),
        (fp8(8, 8, ignored_layers="lm_head"), ["ignored_layers"]),
        (fp8(8, 8, ignored_layers=["re:(?!a)"]), ["(?!a)"]),
        ({"layer_types": ["full_attention"], "sliding_window": 8}, ["layer_types", "2 items"]),
        (fp8(128, 0), ["weight_block_size"]),
        (fp8(8, 8, activation_scheme="static"), ["static"]),
        ({"model_type": "mixtral"}, ["num_local_experts"]),
        ({"model_type": "mixtral", "num_local_experts": 4, "num_experts": 8}, ["contradicts"]),
    ],
)
def test_a_bad_config_is_refused_by_name(model, changes, words):
    refusal(*model(small_config() | changes), words=["config.json", *words])


@pytest.mark.parametrize(
    "text, words",
    [
        ("", ["JSON"]),
        (CLEAN[:70], ["line 4"]),
        ("[]", ["object"]),
        ("[" * 100_000, ["depth"]),
        (CLEAN.replace("{", '{"hidden_size": 8,'), ["duplicate", "hidden_size"]),
        ('{"a": [' + "1," * 5_000_000 + "1]}", ["values"]),
    ],
    ids=["empty", "cut", "list", "deep", "twice", "huge"],
)
def test_a_damaged_config_is_refused_by_name(tmp_path, text, words):
    (tmp_path / "config.json").write_text(text)
    refusal("--model", tmp_path, words=["config.json", *words])


def test_a_missing_model_is_refused_by_name(tmp_path):
    refusal("--model", tmp_path, words=["config.json"])
    refusal("--model", "meta-llama/Llama-3.1-8B", words=["Llama-3.1-8B", "on this machine"])

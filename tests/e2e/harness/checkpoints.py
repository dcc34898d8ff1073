"""Small checkpoints with random bytes, and what vLLM's loaders would give each rank of them.

A tensor is a Tensor of opaque elements, so any dtype compares byte for byte.
"""

import dataclasses
import json
import math
import pathlib
import re
import struct

import numpy as np

INDEX = "model.safetensors.index.json"
WIDTHS = {"F64": 8, "I64": 8, "F32": 4, "BF16": 2, "F16": 2, "I32": 4, "F8_E4M3": 1, "U8": 1}


@dataclasses.dataclass
class Tensor:
    dtype: str
    values: np.ndarray

    def __eq__(self, other):
        return self.dtype == other.dtype and np.array_equal(self.values, other.values)


def random_tensor(shape, dtype="BF16", rng=None):
    """No element is zero, so padding can be told from data."""
    rng = rng or np.random.default_rng(0)
    data = rng.integers(1, 256, math.prod(shape) * WIDTHS[dtype], dtype=np.uint8)
    return Tensor(dtype, data.view(f"<u{WIDTHS[dtype]}").reshape(shape))


def write_header(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    pathlib.Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def save_file(path, tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + tensor.values.nbytes]
        header[name] = dict(dtype=tensor.dtype, shape=tensor.values.shape, data_offsets=offsets)
        data += tensor.values.tobytes()
    write_header(path, header, data)


def read_header(path):
    """A file's entries, and the offset of its data."""
    with open(path, "rb") as file:
        (size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(size))
    header.pop("__metadata__", None)
    return header, 8 + size


def load_file(path):
    header, start = read_header(path)
    data = pathlib.Path(path).read_bytes()[start:]
    return {
        name: Tensor(
            entry["dtype"],
            np.frombuffer(
                data[slice(*entry["data_offsets"])], f"<u{WIDTHS[entry['dtype']]}"
            ).reshape(entry["shape"]),
        )
        for name, entry in header.items()
    }


def load_folder(folder):
    files = sorted(pathlib.Path(folder).glob("*.safetensors"))
    return {name: tensor for path in files for name, tensor in load_file(path).items()}


def save_folder(folder, config, tensors=None, files=1):
    """Saves as transformers does. With no tensors, only the config."""
    folder = pathlib.Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    if tensors is not None and files == 1:
        save_file(folder / "model.safetensors", tensors)
    elif tensors is not None:
        places = {
            name: f"model-{i * files // len(tensors) + 1:05}-of-{files:05}.safetensors"
            for i, name in enumerate(tensors)
        }
        for file in set(places.values()):
            save_file(folder / file, {k: v for k, v in tensors.items() if places[k] == file})
        (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return folder


_MOE = {"moe_intermediate_size": 32}
_SMALL = {
    "llama": {},
    "mistral": {},
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {},
    "phi3": {"head_dim": None, "hidden_size": 64},
    "mixtral": {"num_local_experts": 4},
    "qwen3_moe": {"num_experts": 6, "mlp_only_layers": [1], **_MOE},
    "deepseek_v3": {
        "n_routed_experts": 8,
        "n_shared_experts": 2,
        "first_k_dense_replace": 1,
        "q_lora_rank": 16,
        "kv_lora_rank": 8,
        "qk_nope_head_dim": 8,
        "qk_rope_head_dim": 4,
        "v_head_dim": 8,
        **_MOE,
    },
}
ARCHITECTURES = list(_SMALL)


def small_config(model_type="llama", **changes):
    return {
        "model_type": model_type,
        "torch_dtype": "bfloat16",
        "vocab_size": 130,
        "hidden_size": 24,
        "intermediate_size": 64,
        "num_hidden_layers": 3,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 8,
        **_SMALL[model_type],
        **changes,
    }


def fp8(rows, columns, **more):
    """For `small_config(**fp8(4, 4))`."""
    method = {"quant_method": "fp8", "activation_scheme": "dynamic"}
    return {"quantization_config": {**method, "weight_block_size": [rows, columns], **more}}


def _expert_count(config):
    keys = "num_local_experts", "num_experts", "n_routed_experts"
    return next((config[key] for key in keys if key in config), 0)


def _attention_modules(c):
    hidden, heads = c["hidden_size"], c["num_attention_heads"]
    if c["model_type"] == "deepseek_v3":
        q_rank, kv_rank, nope = c["q_lora_rank"], c["kv_lora_rank"], c["qk_nope_head_dim"]
        q = heads * (nope + c["qk_rope_head_dim"])
        low_rank = {"q_a_proj": (q_rank, hidden), "q_a_layernorm": (q_rank,)}
        return (low_rank | {"q_b_proj": (q, q_rank)} if q_rank else {"q_proj": (q, hidden)}) | {
            "kv_a_proj_with_mqa": (kv_rank + c["qk_rope_head_dim"], hidden),
            "kv_a_layernorm": (kv_rank,),
            "kv_b_proj": (heads * (nope + c["v_head_dim"]), kv_rank),
            "o_proj": (hidden, heads * c["v_head_dim"]),
        }
    size = c.get("head_dim") or hidden // heads
    q, kv = heads * size, c["num_key_value_heads"] * size
    if c["model_type"] == "phi3":
        return {"qkv_proj": (q + 2 * kv, hidden), "o_proj": (hidden, q)}
    modules = {"q_proj": (q, hidden), "k_proj": (kv, hidden), "v_proj": (kv, hidden)}
    norms = {"q_norm": (size,), "k_norm": (size,)} if "qwen3" in c["model_type"] else {}
    return modules | norms | {"o_proj": (hidden, q)}


def _mlp_modules(c, layer):
    hidden, width, experts = c["hidden_size"], c["intermediate_size"], _expert_count(c)

    def mlp(prefix, width, names=("gate_proj", "up_proj", "down_proj")):
        shapes = (width, hidden), (width, hidden), (hidden, width)
        return {f"{prefix}.{name}": shape for name, shape in zip(names, shapes, strict=True)}

    if c["model_type"] == "phi3":
        return {"mlp.gate_up_proj": (2 * width, hidden), "mlp.down_proj": (hidden, width)}
    if c["model_type"] == "mixtral":
        modules = {"block_sparse_moe.gate": (experts, hidden)}
        for expert in range(experts):
            modules |= mlp(f"block_sparse_moe.experts.{expert}", width, ("w1", "w3", "w2"))
        return modules
    if (
        not experts
        or layer in c.get("mlp_only_layers", [])
        or layer < c.get("first_k_dense_replace", 0)
        or (layer + 1) % c.get("decoder_sparse_step", 1)
    ):
        return mlp("mlp", width)
    modules = {"mlp.gate": (experts, hidden)}
    for expert in range(experts):
        modules |= mlp(f"mlp.experts.{expert}", c["moe_intermediate_size"])
    if c.get("n_shared_experts"):
        modules |= mlp("mlp.shared_experts", c["moe_intermediate_size"] * c["n_shared_experts"])
    return modules


def _has_bias(c, module):
    if c["model_type"] == "qwen2":
        return module.endswith(("q_proj", "k_proj", "v_proj"))
    return "proj" in module and c.get("attention_bias" if "attn" in module else "mlp_bias")


def shapes(c):
    """The shape and dtype of each tensor, as transformers would save a model of this config."""
    vector, table = (c["hidden_size"],), (c["vocab_size"], c["hidden_size"])
    quantisation = c.get("quantization_config", {})
    modules = {"model.embed_tokens": table, "model.norm": vector}
    if not c.get("tie_word_embeddings"):
        modules["lm_head"] = table
    for layer in range(c["num_hidden_layers"]):
        own = {f"self_attn.{name}": shape for name, shape in _attention_modules(c).items()}
        own |= _mlp_modules(c, layer)
        own |= {"input_layernorm": vector, "post_attention_layernorm": vector}
        modules |= {f"model.layers.{layer}.{name}": shape for name, shape in own.items()}
    found = {}
    for module, shape in modules.items():
        found[f"{module}.weight"] = shape, "BF16"
        plain = module in quantisation.get("modules_to_not_convert", [])
        if quantisation and re.search(r"proj|\.w\d", module) and not plain:
            blocks = zip(shape, quantisation["weight_block_size"], strict=True)
            found[f"{module}.weight"] = shape, "F8_E4M3"
            found[f"{module}.weight_scale_inv"] = [-(-n // block) for n, block in blocks], "F32"
        if _has_bias(c, module):
            found[f"{module}.bias"] = shape[:1], "BF16"
        if c["model_type"] == "deepseek_v3" and module.endswith("mlp.gate"):
            found[f"{module}.e_score_correction_bias"] = shape[:1], "F32"
    return found


def random_weights(config):
    rng = np.random.default_rng(1)
    return {name: random_tensor(*form, rng) for name, form in shapes(config).items()}


@dataclasses.dataclass(frozen=True)
class Layout:
    """vLLM's sizes."""

    tp: int = 1
    pp: int = 1
    dp: int = 1
    ep: bool = False

    def __str__(self):
        return f"tp{self.tp}-pp{self.pp}-dp{self.dp}" + "-ep" * self.ep

    @property
    def ranks(self):
        return range(self.tp * self.pp * self.dp)

    @property
    def flags(self):
        sizes = ["--tp", self.tp, "--pp", self.pp, "--dp", self.dp]
        return sizes + ["--enable-expert-parallel"] * self.ep


def _stage_of(layer, layers, pp):
    counts = [layers // pp + (pp - 1 - layers % pp <= stage < pp - 1) for stage in range(pp)]
    return int(np.searchsorted(np.cumsum(counts), layer, side="right"))


def _cut(config, name, values, parts, index):
    module = name.split(".")[-2]
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]

    def part(array, axis=0):
        return np.split(array, parts, axis)[index]

    def kv_part(array):
        if parts <= kv_heads:
            return part(array)
        return np.split(array, kv_heads)[index // (parts // kv_heads)]

    if module in ("embed_tokens", "lm_head"):
        return part(np.pad(values, ((0, -len(values) % 64), (0, 0))))
    if module in ("k_proj", "v_proj"):
        return kv_part(values)
    if module == "qkv_proj":
        head = len(values) // (heads + 2 * kv_heads)
        q, k, v = np.split(values, [heads * head, (heads + kv_heads) * head])
        return np.concatenate([part(q), kv_part(k), kv_part(v)])
    if module == "gate_up_proj":
        return np.concatenate([part(half) for half in np.split(values, 2)])
    if module in ("q_proj", "q_b_proj", "kv_b_proj", "gate_proj", "up_proj", "w1", "w3"):
        return part(values)
    if module in ("o_proj", "down_proj", "w2") and not name.endswith(".bias"):
        return part(values, axis=1)
    return values


def vllm_shards(config, tensors, layout, rank):
    """What `rank` would hold, worked out from each tensor's name."""
    rest, tp_index = divmod(rank, layout.tp)
    dp_index, stage = divmod(rest, layout.pp)
    last = stage == layout.pp - 1
    held = {}
    for name, tensor in tensors.items():
        parts, index = layout.tp, tp_index
        if layer := re.search(r"layers\.(\d+)", name):
            holds = stage == _stage_of(int(layer[1]), config["num_hidden_layers"], layout.pp)
        elif config["model_type"] in ("mixtral", "qwen3_moe"):
            holds = True
        elif "embed_tokens" in name:
            holds = stage == 0 or (last and config.get("tie_word_embeddings"))
        else:
            holds = last
        if expert := re.search(r"\.experts\.(\d+)", name):
            parts, index = layout.dp * layout.tp, dp_index * layout.tp + tp_index
            if layout.ep:
                own = np.array_split(range(_expert_count(config)), parts)[index]
                holds, parts, index = holds and int(expert[1]) in own, 1, 0
        if "shared_experts" in name and layout.ep and layout.tp > 1 and layout.dp > 1:
            parts, index = 1, 0
        if holds:
            held[name] = Tensor(tensor.dtype, _cut(config, name, tensor.values, parts, index))
    return held

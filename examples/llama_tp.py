"""A tensor-parallel forward pass of a Llama, on CPUs, with each rank loading only its own bytes.

    topoctl apply llama --tp 4 --model ./llama
    topoctl exec llama --devices 4 -- python examples/llama_tp.py ./llama

Rank 0 also runs the unsharded model, and fails if the logits differ. Nothing here works out who
holds what: head counts follow from the shards' shapes, and the vocabulary's range from their boxes.
"""

# mypy: disable-error-code="import"

import argparse
import json
import pathlib
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.nn.functional as F
from safetensors.torch import load_file

import topod
from topod.checkpoint import load_shards
from topod.torch import process_groups

EMBEDDING = "model.embed_tokens.weight"


class Llama:
    """The whole model, or one rank's part of it. `total` sums a tensor over the ranks."""

    def __init__(
        self,
        folder: pathlib.Path,
        weights: dict[str, torch.Tensor],
        first_token: int = 0,
        total: Callable[[torch.Tensor], torch.Tensor] = lambda whole: whole,
    ) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = {name: weight.float() for name, weight in weights.items()}
        self.first_token = first_token
        self.total = total

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weight = self.weights[f"{name}.weight"]
        return F.rms_norm(x, weight.shape, weight, self.config.get("rms_norm_eps", 1e-6))

    def columns(self, name: str, x: torch.Tensor) -> torch.Tensor:
        """A projection whose outputs are cut, so it needs no communication."""
        return F.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def rows(self, name: str, x: torch.Tensor) -> torch.Tensor:
        """A projection whose inputs are cut, so each rank has a partial sum."""
        partial = F.linear(x, self.weights[f"{name}.weight"])
        return self.total(partial) + self.weights.get(f"{name}.bias", 0)

    def rotate(self, x: torch.Tensor) -> torch.Tensor:
        """Plain rotary positions, without the scaling that long-context models add."""
        _, length, size = x.shape
        theta = self.config.get("rope_parameters", self.config).get("rope_theta", 10000.0)
        angles = torch.outer(torch.arange(length), theta ** (-torch.arange(0, size, 2) / size))
        cos, sin, (low, high) = angles.cos(), angles.sin(), x.chunk(2, -1)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)

    def attention(self, name: str, x: torch.Tensor) -> torch.Tensor:
        size = self.config.get("head_dim") or x.shape[1] // self.config["num_attention_heads"]
        q, k, v = (
            self.columns(f"{name}.{part}_proj", x).view(len(x), -1, size).transpose(0, 1)
            for part in "qkv"
        )
        heads = F.scaled_dot_product_attention(
            self.rotate(q), self.rotate(k), v, is_causal=True, enable_gqa=True
        )
        return self.rows(f"{name}.o_proj", heads.transpose(0, 1).flatten(1))

    def mlp(self, name: str, x: torch.Tensor) -> torch.Tensor:
        gate, up = self.columns(f"{name}.gate_proj", x), self.columns(f"{name}.up_proj", x)
        return self.rows(f"{name}.down_proj", F.silu(gate) * up)

    def logits(self, tokens: torch.Tensor) -> torch.Tensor:
        """The scores of this rank's part of the vocabulary, padding included."""
        table = self.weights[EMBEDDING]
        local = tokens - self.first_token
        mine = (local >= 0) & (local < len(table))
        x = self.total(table[local * mine] * mine[:, None])
        for layer in range(self.config["num_hidden_layers"]):
            name = f"model.layers.{layer}"
            x = x + self.attention(f"{name}.self_attn", self.norm(f"{name}.input_layernorm", x))
            x = x + self.mlp(f"{name}.mlp", self.norm(f"{name}.post_attention_layernorm", x))
        return F.linear(self.norm("model.norm", x), self.weights.get("lm_head.weight", table))


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a Llama across the ranks of a topod job.")
    parser.add_argument("model", type=pathlib.Path, help="the folder that the job was applied with")
    folder = parser.parse_args().model

    dist.init_process_group("gloo")
    with topod.connect() as client:
        if client.rank().group("pp").size > 1:
            parser.error("this example has no pipeline; apply the job with --pp 1")
        shards, group = client.shards(), process_groups(client, "tp")["tp"]

    def all_reduce(partial: torch.Tensor) -> torch.Tensor:
        dist.all_reduce(partial, group=group)
        return partial

    (embedding,) = (shard for shard in shards if shard.tensor == EMBEDDING)
    vocabulary = embedding.global_shape[0]
    # A rank whose part of the vocabulary is all padding has no box.
    first_token = embedding.boxes[0].offset[0] if embedding.boxes else vocabulary
    model = Llama(folder, load_shards(folder, shards), first_token, all_reduce)

    tokens = torch.linspace(0, vocabulary - 1, 16).long()
    mine = model.logits(tokens)
    parts = [torch.empty_like(mine) for _ in range(group.size())]
    dist.all_gather(parts, mine, group=group)
    logits = torch.cat(parts, -1)[:, :vocabulary]

    if dist.get_rank() == 0:
        whole = {k: v for path in folder.glob("*.safetensors") for k, v in load_file(path).items()}
        expected = Llama(folder, whole).logits(tokens)
        torch.testing.assert_close(logits, expected, rtol=1e-4, atol=1e-4)
        error = (logits - expected).abs().max()
        print(f"the logits of {len(parts)} ranks match the unsharded model's, within {error:.1e}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

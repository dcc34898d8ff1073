"""--model against outside material: what vLLM's own loaders take, and published configs."""

import json
import subprocess
import sys

import pytest

from harness.daemon import topoctl
from harness.paths import TOPOCTL, clean_environment, shared

# vLLM lacks all of these but deepseek_vl_v2, whose tower is built by timm.
REFUSED = [
    "baichuan",
    "deepseek_vl_v2",
    "kimi_k3",
    "mllama",
    "multi_modality",
    "phi3small",
    "qwen",
    "xverse",
]


@pytest.mark.heavy
def test_every_rank_gets_what_the_loaders_of_vllm_take(daemon):
    command = [sys.executable, "-B", shared("conformance/models.py"), daemon.address]
    environment = clean_environment() | {"TOPOCTL": str(TOPOCTL)}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_published_config_that_vllm_serves_is_planned():
    configs = sorted(shared("samples/models/published").glob("*/config.json"))
    assert len(configs) > 100
    for path in configs:
        config = json.loads(path.read_text())
        result = topoctl("plan", "--model", path, check=False)
        if config["model_type"] in REFUSED or "LlavaLlamaForCausalLM" in config["architectures"]:
            assert "unknown architecture" in result.stderr, path
        else:
            assert result.returncode == 0, result.stderr

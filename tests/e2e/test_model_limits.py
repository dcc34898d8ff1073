"""The parts of a spec that say what an engine asks of a layout."""

import json

import pytest

from harness.plans import plan, refusal


@pytest.fixture
def spec(tmp_path):
    def save(**model):
        (tmp_path / "job.json").write_text(json.dumps({"name": "job", "model": model}))
        return ["-f", tmp_path / "job.json"]

    return save


def test_a_limit_on_a_size_is_refused_with_its_reason_and_the_sizes_that_work(spec):
    flag = spec(limits=[{"axes": ["tp"], "at_most": 2, "reason": "two experts"}])
    refusal(*flag, "--tp", 4, words=["tp=4 is more than 2: two experts", "tp 1 or 2 would work"])
    flag = spec(limits=[{"divides": 8, "reason": "eight rows"}])
    plan(*flag, "--tp", 2, "--dp", 4)
    refusal(*flag, "--tp", 2, "--dp", 3, words=["6 ranks does not divide 8: eight rows"])
    refusal(*spec(limits=[{"axes": ["tq"]}]), words=["tq"])


def test_a_limit_on_layers_holds_for_every_stage(spec):
    flag = spec(layers=4, limits=[{"layers": [1, 3], "reason": "no experts"}])
    plan(*flag, "--pp", 2)
    refusal(*flag, "--pp", 4, words=["stage 0", "no experts", "pp 1 or 2 would work"])


def test_a_split_is_left_out_only_where_vllm_cuts_the_sequence(daemon, spec):
    split = {"dim": 0, "axes": ["tp"], "whole_if_sequence_parallel": True}
    daemon.ctl("apply", *spec(tensors=[{"name": "w", "shape": [8], "splits": [split]}]), "--tp", 2)
    for change, rows in [
        (["--dp", 2], 4),
        (["--enable-expert-parallel"], 8),
        (["--dp", 1], 4),
        (["--layout", "megatron", "--dp", 2, "--ep", 2], 4),
    ]:
        daemon.ctl("update", "job", *change)
        assert daemon.ctl_json("shards", "job", "--rank", 1)["shards"][0]["local_shape"] == [rows]


@pytest.mark.parametrize(
    "cache, words",
    [
        ({"heads": 4}, "at least 8"),
        ({"heads": 1, "query_heads": 3}, "3 query heads"),
        ({"heads": 1, "window": 64}, "sliding windows"),
    ],
)
def test_a_dcp_that_a_cache_does_not_allow_is_warned_of(spec, cache, words):
    (warning,) = plan(*spec(layers=1, caches=[cache]), "--tp", 4, "--dcp", 2)["warnings"]
    assert words in warning
    assert plan(*spec(layers=1, caches=[cache]), "--tp", 4)["warnings"] == []


@pytest.mark.parametrize("cache, word", [({"layers": [2]}, "layer 2"), ({"dtype": "fp8"}, "fp8")])
def test_a_bad_cache_is_refused(spec, cache, word):
    refusal(*spec(layers=2, caches=[cache]), words=["caches", word])

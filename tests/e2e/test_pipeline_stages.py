"""Uneven and interleaved pipelines, Megatron's layout strings, and what frameworks add to them."""

import json
import random

import pytest

from harness.daemon import topoctl
from harness.plans import plan, refusal

MEGATRON = ("--layout", "megatron")
LAYOUT = "--pipeline-model-parallel-layout"


def stages(*flags):
    return [stage["layers"] for stage in plan(*flags)["stages"]]


def deal(chunks, pp):
    """The layers of each stage, if chunks of these lengths are dealt in turn."""
    held, layer = [[] for _ in range(pp)], 0
    for position, length in enumerate(chunks):
        held[position % pp] += range(layer, layer + length)
        layer += length
    return held


@pytest.fixture
def spec(tmp_path):
    def write(**model):
        path = tmp_path / "job.json"
        path.write_text(json.dumps({"megatron": {}, "model": model}))
        return "-f", path

    return write


def test_each_stage_takes_its_share_of_an_uneven_count_in_turn(spec):
    held = stages(*spec(layers=60, virtual_stages=4, layers_per_stage=[4] + [8] * 7), "--pp", 8)
    assert held[:2] == [[0, 15, 30, 45], [1, 2, 16, 17, 31, 32, 46, 47]]
    held = stages(*MEGATRON, "--pp", 4, "--virtual-stages", 2, "--layers-per-stage", "4,4,4,2")
    assert (held[1], held[3]) == ([2, 3, 9, 10], [6, 13])


def test_a_count_that_the_virtual_stages_do_not_divide_is_refused(spec):
    flags = spec(layers=14, virtual_stages=2, layers_per_stage=[4, 3, 5, 2])
    refusal(*flags, "--pp", 4, words=["stage 1 3 layers", "virtual_stages=2"])


def test_megatrons_flags_for_the_ends_leave_the_rest_to_the_others(spec):
    first, last = "--decoder-first-pipeline-num-layers", "--decoder-last-pipeline-num-layers"
    flags = (*spec(layers=14), "--pp", 4)
    assert stages(*flags, last, 2, "--virtual-stages", 2) == deal([2, 2, 2, 1] * 2, 4)
    assert stages(*flags, first, 1, last, 3) == deal([1, 5, 5, 3], 4)
    refusal(*flags, first, 1, words=["13 of 14", "3 stages"])
    refusal(*flags, first, 9, last, 9, words=["18 layers", "has 14"])


@pytest.mark.parametrize(
    ("text", "pp", "chunks"),
    [
        ("Et*4|(t*4|)*14tmL", 8, [4] * 15 + [1]),
        ("Ettt|(tt|)*29,m|L", 16, [3] + [2] * 29 + [0, 0]),
        ("E|(t|)*3,m,m||L", 7, [0, 1, 1, 1, 0, 0, 0]),
        ("Et(|tt)*2,t|*2tL", 5, [1, 2, 3, 0, 1]),
        ("E(t)*2*3|t*0,tL", 2, [4, 1]),
    ],
)
def test_a_layout_string_is_dealt_chunk_by_chunk(text, pp, chunks):
    assert stages(*MEGATRON, "--pp", pp, LAYOUT, text) == deal(chunks, pp)


def test_the_daemon_names_the_holders_of_any_layout(daemon, tmp_path):
    rng = random.Random(15)
    for pp in (1, 2, 3, 4):
        chunks = [rng.choice([0, 0, 1, 3]) for _ in range(pp * 3 - 1)] + [1]
        model = {
            "layers": sum(chunks),
            "pipeline_layout": "E" + "|".join("t" * length for length in chunks) + "L",
            "tensors": [{"name": "w{layer}", "shape": [2], "dtype": "F32"}],
        }
        (tmp_path / "job.json").write_text(json.dumps({"megatron": {}, "model": model}))
        daemon.ctl("apply", "job", "-f", tmp_path / "job.json", "--pp", pp)
        client = daemon.connect()
        for rank, layers in enumerate(deal(chunks, pp)):
            reply = client.call("GetShards", job="job", worker={"rank": rank})
            assert [shard.tensor for shard in reply.shards] == [f"w{n}" for n in layers]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Et|t|ttL", "3 chunks, which pp=2"),
        ("Et|tL", "2 layers (t), but layers is 4"),
        ("tt|ttL", "start with E"),
        ("Ett|Ltt", "end with L"),
        ("Etm|tttL", "before the prediction"),
        ("Ettttm|mL", "one chunk"),
        ("Etttt|m||L", "last pp=2 chunks"),
        ("Ett | ttL", 'at " | ttL"'),
        ("E(tt|ttL", 'at "(tt|ttL"'),
        ("E((t)*2)*2|L", "cannot be read"),
        ("E(t|)*99999999999999999999999L", "limit of 8192"),
    ],
)
def test_a_layout_that_megatron_refuses_is_refused(spec, text, words):
    refusal(*spec(layers=4), "--pp", 2, LAYOUT, text, words=[words])


def test_one_way_of_dealing_replaces_another(spec):
    flags = (*spec(layers=4, virtual_stages=2, layers_per_stage=[2, 2]), "--pp", 2)
    assert stages(*flags, LAYOUT, "Et|tttL") == [[0], [1, 2, 3]]
    flags = (*spec(layers=4, pipeline_layout="Et|tttL"), "--pp", 2)
    assert stages(*flags, "--layers-per-stage", "3,1") == [[0, 1, 2], [3]]
    assert stages(*flags, LAYOUT, "") == [[0, 1], [2, 3]]
    refusal(*flags, "--virtual-stages", 2, words=["virtual_stages is 2"])
    result = topoctl("plan", "--pp", 2, LAYOUT, "Et|tL", check=False)
    assert result.returncode == 2 and "--layout megatron" in result.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--tp", 2, "--cp", 2, "--dp", 2), "pcp=2 with dp=2"),
        (("--tp", 2, "--cp", 2), None),
        ((*MEGATRON, "--cp", 2, "--dp", 2), None),
        ((*MEGATRON, "--layers-per-stage", 24, "--virtual-stages", 2), "pp above 1"),
        ((*MEGATRON, LAYOUT, "Et|tL"), "pp above 1"),
        ((*MEGATRON, LAYOUT, "Et|t|t|tL", "--pp", 2), None),
        (("--pp", 2, "--layers-per-stage", "2,2", "--virtual-stages", 2), "vLLM does not"),
    ],
)
def test_a_rule_that_a_framework_adds_is_a_warning(flags, words):
    warnings = plan(*flags)["warnings"]
    assert [words in warning for warning in warnings] == ([True] if words else [])


def test_equal_virtual_stages_without_a_pipeline_are_warned_of(spec):
    assert "pp above 1" in plan(*spec(layers=24, virtual_stages=2))["warnings"][0]

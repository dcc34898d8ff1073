"""What topoctl makes of spec files and SPEC flags. `plan` needs no daemon."""

import json

import pytest
import yaml

from harness.daemon import topoctl
from harness.paths import shared

SPEC = """\
name: chat
parallelism:
  tensor_parallel_size: 2
  pipeline_parallel_size: 2
hosts:
  - names: gpü[01-02]
    devices_per_host: 2
model:
  layers: 4
  experts: 3
  tensors:
    - {name: embed, shape: [100, 8], dtype: BF16, stage: first, splits: [{axes: [tp], pad_to: 64}]}
    - name: l.{layer}.e.{expert}
      shape: [8, 8]
      dtype: F32
      splits: [{dim: 1, axes: [tp], rule: even}]
"""


def plan(*args, **options):
    return json.loads(topoctl("plan", *args, "-o", "json", **options).stdout)


def sizes(planned):
    return {axis["name"]: axis["size"] for axis in planned["job"]["axes"] if axis["size"] > 1}


def refusal(*args, code=1, **options):
    result = topoctl(*args, check=False, **options)
    assert (result.returncode, result.stdout) == (code, ""), result.stderr
    return result.stderr


def test_a_plan_counts_what_each_stage_and_rank_holds():
    planned = plan("-f", "-", input=SPEC)
    experts = 2 * 3 * 8 * 4 * 4
    assert planned["total_parameters"] == 800 + 4 * 3 * 64
    assert planned["max_rank_bytes"] == 64 * 8 * 2 + experts
    assert planned["warnings"] == []
    assert [stage["layers"] for stage in planned["stages"]] == [[0, 1], [2, 3]]
    assert planned["ranks"][3] == {
        "rank": 3,
        "device": "gpü02/1",
        "stage": 1,
        "layers": [2, 3],
        "experts": [0, 1, 2],
        "bytes": experts,
    }
    rows = [line.split() for line in topoctl("plan", "-f", "-", input=SPEC).stdout.splitlines()]
    assert ["3", "gpü02/1", "1", "1", "2-3", "0-2", "768", "B"] in rows


def test_a_plan_is_the_daemons_answer(daemon):
    applied = daemon.ctl_json("apply", "-f", "-", input=SPEC)["job"]
    planned = plan("-f", "-", input=SPEC)["job"]
    for field in ("spec", "rank_count", "parallelism", "axes"):
        assert planned[field] == applied[field]


def test_a_huge_plan_lists_only_its_first_ranks():
    flags = ["--tp", 8, "--dp", 131072]
    assert "1,048,544 more ranks" in topoctl("plan", *flags).stdout
    planned = plan(*flags)
    assert (len(planned["ranks"]), planned["ranks_truncated"]) == (4096, True)
    assert len(plan("--dp", 5000, "--all-ranks")["ranks"]) == 5000


def test_a_refused_plan_lists_every_violation_and_sizes_that_work():
    split = {"axes": ["tp"], "rule": "even"}
    tensors = [{"name": f"tensor{i}", "shape": [12], "splits": [split]} for i in range(200)]
    message = refusal(
        "plan", "-f", "-", "--tp", 5, input=json.dumps({"model": {"tensors": tensors}})
    )
    assert all(f"tensor{i}: " in message for i in range(200))
    assert "4" in message.splitlines()[-1] and "would work" in message.splitlines()[-1]


def test_a_warning_goes_to_stderr_and_into_the_json():
    result = topoctl("plan", "--tp", 4, "--hosts", "a,b", "--devices-per-host", 2, "-o", "json")
    (warning,) = json.loads(result.stdout)["warnings"]
    assert result.stderr == f"warning: {warning}\n"


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("--tensor-parallel-size 4 --dcp 2", {"tp": 4, "dcp": 2, "etp": 4}),
        ("--cp 2 --dp 3 --enable-expert-parallel", {"dp": 3, "pcp": 2, "ep": 6}),
        (
            "--layout megatron --tensor-model-parallel-size 2 --cp 2 --dp 2 --ep 4 --etp 1",
            {"tp": 2, "cp": 2, "dp": 2, "ep": 4, "edp": 2},
        ),
        ("--mesh dp=2,sp=3,tp=4 --tp 4", {"dp": 2, "sp": 3, "tp": 4}),
    ],
)
def test_flags_size_each_layout(flags, expected):
    assert sizes(plan(*flags.split())) == expected


@pytest.mark.parametrize(
    "flags, words",
    [
        ("", "give -f FILE"),
        ("--ep 2", "--layout megatron"),
        ("--layout megatron --enable-expert-parallel", "--ep N"),
        ("--mesh dp=2 --layout vllm", "leave out --layout"),
        ("--mesh dp", "dp=2,tp=4"),
        ("--mesh dp=2,", "dp=2,tp=4"),
        ("--hosts gpu1", "--devices-per-host"),
        ("--devices-per-host 8", "--hosts"),
    ],
)
def test_flags_that_do_not_go_together_are_wrong_usage(flags, words):
    assert words in refusal("plan", *flags.split(), code=2)


def test_a_size_may_not_contradict_the_mesh():
    assert "tp=4" in refusal("plan", "--mesh", "tp=4", "--tp", 2)


def test_flags_win_over_the_file():
    assert sizes(plan("-f", "-", "--pp", 1, "--dp", 2, input=SPEC)) == {"dp": 2, "tp": 2, "etp": 4}
    assert "names the job chat" in refusal("plan", "other", "-f", "-", input=SPEC, code=2)


@pytest.mark.parametrize("form", ["yaml", "json"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace(": ", ":\t").encode(),
    ],
    ids=["crlf", "bom", "utf16", "no-last-newline", "tabs"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form, save):
    text = SPEC if form == "yaml" else json.dumps(yaml.safe_load(SPEC), indent="\t")
    path = tmp_path / "mes modèles" / f"ジョブ.{form}"
    path.parent.mkdir()
    path.write_bytes(save(text))
    assert plan("-f", path) == plan("-f", "-", input=SPEC)


def test_a_slip_in_a_file_is_named_with_its_line(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text(SPEC.replace("devices_per_host", "device_per_host"), encoding="utf-8")
    assert refusal("plan", "-f", path) == (
        f'topoctl: {path}: line 7: hosts[0]: unknown field "device_per_host"; '
        "did you mean devices_per_host?\n"
    )
    path.write_bytes(SPEC.encode("latin-1"))
    assert "line 6" in refusal("plan", "-f", path)
    assert "absent.yaml" in refusal("plan", "-f", tmp_path / "absent.yaml")


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_printed_spec_applies_unchanged(daemon, form):
    names = ["08", "no", "1e3", "null", "~", "a: b #c", "<<", "é😀", "2026-01-31", " x", "[{"]
    tensors = [{"name": name, "shape": [2**62], "stage": "STAGE_LAST"} for name in names]
    spec = {"name": "010", "megatron": {}, "model": {"tensors": tensors}}
    daemon.ctl("apply", "-f", "-", input=json.dumps(spec))
    printed = daemon.ctl("get", "010", "--spec", "-o", form).stdout
    assert not daemon.ctl_json("apply", "-f", "-", input=printed)["changed"]
    assert [tensor["name"] for tensor in yaml.safe_load(printed)["model"]["tensors"]] == names


@pytest.mark.parametrize("name", ["inference.yaml", "training.json"])
def test_the_sample_jobs_plan(name):
    assert plan("-f", shared(f"samples/jobs/{name}"))["job"]["rank_count"] == 16

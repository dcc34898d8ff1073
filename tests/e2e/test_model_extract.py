"""reads and extract, compared byte for byte with what vLLM's loaders would take."""

import json
import math
import os
import pty
import resource
import subprocess

import numpy as np
import pytest

from harness.checkpoints import (
    ARCHITECTURES,
    Layout,
    fp8,
    load_file,
    load_folder,
    random_tensor,
    random_weights,
    read_header,
    save_file,
    save_folder,
    small_config,
    vllm_shards,
    write_header,
)
from harness.paths import SANITIZE, TOPOCTL, clean_environment, ml_python, shared
from harness.wire import job_spec

LAYOUTS = [Layout(), Layout(tp=4, pp=2), Layout(tp=2, dp=2), Layout(tp=2, pp=3, dp=2, ep=True)]
SAMPLES = ["llama", "qwen2", "phi3", "mixtral", "qwen3_moe", "deepseek_v3"]


def extract(daemon, folder, rank, out, *flags, **options):
    where = "--model", folder, "--out", out
    return daemon.ctl("extract", "job", "--rank", rank, *where, *flags, **options)


def join(joined, covered, shards, extracted):
    """Puts one rank's shards back where their boxes say."""
    for shard in shards:
        local = extracted[shard.tensor].values
        whole = joined.setdefault(shard.tensor, np.zeros(shard.global_shape, local.dtype))
        seen = covered.setdefault(shard.tensor, np.zeros(shard.global_shape, bool))
        for box in shard.boxes:
            there, here = (
                tuple(slice(at, at + n) for at, n in zip(start, box.shape, strict=True))
                for start in (box.offset, box.local_offset)
            )
            whole[there], seen[there] = local[here], True


def check_extracts(daemon, folder, layouts, out):
    config, weights = json.loads((folder / "config.json").read_text()), load_folder(folder)
    client = daemon.connect()
    for layout in layouts:
        daemon.ctl("apply", "job", *layout.flags, "--model", folder)
        joined, covered = {}, {}
        for rank in layout.ranks:
            extract(daemon, folder, rank, out)
            extracted = load_file(out)
            assert extracted == vllm_shards(config, weights, layout, rank), f"{layout} rank {rank}"
            reply = client.call("GetShards", job="job", worker={"rank": rank})
            join(joined, covered, reply.shards, extracted)
        for name, tensor in weights.items():
            assert covered[name].all() and np.array_equal(joined[name], tensor.values), name


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_sample_is_cut_as_vllm_cuts_it_and_joins_back(daemon, tmp_path, sample):
    check_extracts(daemon, shared(f"samples/models/{sample}"), LAYOUTS, tmp_path / "out")


@pytest.mark.parametrize(
    "config",
    [
        *(small_config(name) for name in ARCHITECTURES),
        small_config("llama", attention_bias=True, mlp_bias=True),
        small_config("deepseek_v3", q_lora_rank=None, n_shared_experts=None),
        small_config("deepseek_v3", **fp8(8, 4)),
        small_config("phi3", **fp8(4, 8)),
        small_config("qwen3_moe", **fp8(8, 8)),
    ],
    ids=lambda config: config["model_type"],
)
def test_each_architecture_is_cut_as_vllm_cuts_it_and_joins_back(daemon, tmp_path, config):
    folder = save_folder(tmp_path / "model", config, random_weights(config), files=2)
    layouts = [Layout(tp=4), Layout(pp=2, dp=2), Layout(tp=2, dp=2, ep=True)]
    check_extracts(daemon, folder, layouts, tmp_path / "out")


@pytest.fixture
def llama(daemon, tmp_path):
    config = small_config()
    folder = save_folder(tmp_path / "llama", config, random_weights(config), files=3)
    daemon.ctl("apply", "job", "--tp", 2, "--pp", 2, "--model", folder)
    return folder


@pytest.mark.heavy
def test_the_safetensors_package_opens_what_is_extracted(daemon, tmp_path):
    python, config = ml_python(), small_config("deepseek_v3", **fp8(8, 4))
    folders = [save_folder(tmp_path / "model", config, random_weights(config))]
    outs = []
    for folder in folders + [shared(f"samples/models/{name}") for name in SAMPLES]:
        daemon.ctl("apply", "job", "--tp", 4, "--model", folder)
        outs.append(tmp_path / f"{folder.name}.safetensors")
        extract(daemon, folder, 3, outs[-1])
    script = """if True:
        import json, sys, safetensors
        opened = [safetensors.deserialize(open(path, "rb").read()) for path in sys.argv[1:]]
        print(json.dumps([{name: bytes(t["data"]).hex() for name, t in each} for each in opened]))
    """
    found = json.loads(subprocess.check_output([python, "-c", script, *outs]))
    for path, opened in zip(outs, found, strict=True):
        assert opened == {name: t.values.tobytes().hex() for name, t in load_file(path).items()}


def offsets_read(ranges):
    return [
        each["offset"] + run * each["stride"] + byte
        for each in ranges
        for run in range(each["count"])
        for byte in range(each["length"])
    ]


def test_reads_lists_exactly_the_bytes_of_a_rank(daemon, llama):
    config = small_config()
    for rank in range(4):
        reads = daemon.ctl_json("reads", "job", "--rank", rank, "--model", llama)
        expected = {}
        for path in sorted(llama.glob("*.safetensors")):
            (header, start), places = read_header(path), load_file(path)
            # Each element becomes its own offset in the file, and is then cut like any other.
            for name, tensor in places.items():
                first, shape = start + header[name]["data_offsets"][0], tensor.values.shape
                tensor.values = first + 2 * np.arange(math.prod(shape)).reshape(shape)
            held = vllm_shards(config, places, Layout(tp=2, pp=2), rank).values()
            starts = [int(at) for tensor in held for at in tensor.values.flat if at]
            if starts:
                expected[str(path)] = sorted(starts + [at + 1 for at in starts])
        found = {file["path"]: sorted(offsets_read(file["ranges"])) for file in reads["files"]}
        assert found == expected
        assert reads["bytes"] == sum(map(len, expected.values()))


def test_a_cut_of_columns_is_one_strided_range(daemon, llama):
    flags = "--model", llama, "--tensor", "model.layers.0.mlp.down_proj.weight"
    (file,) = daemon.ctl_json("reads", "job", "--rank", 1, *flags)["files"]
    (only,) = file["ranges"]
    assert (only["length"], only["stride"], only["count"]) == (64, 128, 24)
    assert "from 1 of 3 files" in daemon.ctl("reads", "job", "--rank", 1, *flags).stdout


def test_ranges_that_touch_are_merged(daemon, llama):
    daemon.ctl("update", "job", "--tp", 1, "--pp", 1)
    files = daemon.ctl_json("reads", "job", "--rank", 0, "--model", llama)["files"]
    assert [len(file["ranges"]) for file in files] == [1, 1, 1]


def test_a_rank_needs_only_the_files_that_reads_lists(daemon, tmp_path):
    """Rank 7 is on the last stage, and its part of lm_head is all padding."""
    config, layout, out = small_config(), Layout(tp=4, pp=2), tmp_path / "out"
    weights = random_weights(config)
    folder = save_folder(tmp_path / "model", config, weights, files=len(weights))
    daemon.ctl("apply", "job", *layout.flags, "--model", folder)
    reads = daemon.ctl_json("reads", "job", "--rank", 7, "--model", folder)
    listed = [file["path"] for file in reads["files"]]
    for path in folder.glob("*.safetensors"):
        if str(path) not in listed:
            path.unlink()
    extract(daemon, folder, 7, out)
    assert load_file(out) == vllm_shards(config, weights, layout, 7)
    assert daemon.ctl_json("reads", "job", "--rank", 7, "--model", folder) == reads
    os.unlink(listed[-1])
    assert f"{listed[-1]}: missing" in extract(daemon, folder, 7, out, check=False).stderr


def apply_tensors(client, *tensors, **sizes):
    client.apply(job_spec(**sizes, model={"tensors": list(tensors)}))


def test_any_shape_and_cut_of_a_spec_is_extracted(daemon, client, tmp_path):
    weights = {
        "bytes": random_tensor([3], "U8"),
        "cube": random_tensor([3, 5, 8], "F32"),
        "scalar": random_tensor([], "I64"),
        "empty": random_tensor([0, 4]),
        'é "quoted"': random_tensor([1]),
    }
    save_file(tmp_path / "w.safetensors", weights)
    splits = {
        "cube": [
            {"dim": 1, "axes": ["dp"], "pad_parts_to": 1},
            {"dim": 2, "axes": ["tp"], "sections": [2, 6]},
        ],
        'é "quoted"': [{"axes": ["tp"]}],
    }
    specs = [dict(name=k, shape=v.values.shape, splits=splits.get(k)) for k, v in weights.items()]
    apply_tensors(client, *json.loads(json.dumps(specs)), tp=2, dp=2)
    extract(daemon, tmp_path / "w.safetensors", 3, tmp_path / "out")
    found = load_file(tmp_path / "out")
    cube = np.pad(weights["cube"].values[:, 3:, [1, 5, 6, 7]], ((0, 0), (0, 1), (0, 0)))
    assert np.array_equal(found["cube"].values, cube)
    assert found['é "quoted"'].values.shape == (0,)
    assert all(found[name] == weights[name] for name in ("bytes", "scalar", "empty"))
    header, start = read_header(tmp_path / "out")
    for name, tensor in found.items():
        assert (start + header[name]["data_offsets"][0]) % tensor.values.itemsize == 0


def test_elements_smaller_than_a_byte_are_cut_only_between_bytes(daemon, client, tmp_path):
    entry = {"dtype": "F4", "shape": [2, 4], "data_offsets": [0, 4]}
    write_header(tmp_path / "model.safetensors", {"w": entry}, b"abcd")
    tensor = {"name": "w", "shape": [2, 4], "dtype": "F4", "splits": [{"dim": 1, "axes": ["tp"]}]}
    apply_tensors(client, tensor, tp=2)
    extract(daemon, tmp_path, 1, tmp_path / "out")
    assert (tmp_path / "out").read_bytes()[read_header(tmp_path / "out")[1] :] == b"bd"
    apply_tensors(client, tensor, tp=4)
    assert "inside a byte" in extract(daemon, tmp_path, 1, tmp_path / "out", check=False).stderr


def test_extract_reads_little_more_than_its_bytes_in_little_memory(daemon, client, tmp_path):
    shape, size, source = [32768, 16384], 1 << 30, tmp_path / "model.safetensors"
    write_header(source, {"w": {"dtype": "F16", "shape": shape, "data_offsets": [0, size]}})
    os.truncate(source, source.stat().st_size + size)
    apply_tensors(client, dict(name="w", shape=shape, splits=[{"dim": 1, "axes": ["tp"]}]), tp=16)
    # A shell's counters take in those of the children that it has waited for.
    script = '"$@" >/dev/null && cat /proc/$$/io'
    limit = "" if SANITIZE else "ulimit -d 49152; "
    command = [TOPOCTL, "extract", "job", "--rank=5", "--model", source, "--out", tmp_path / "out"]
    environment = clean_environment(TOPOD_SERVER=daemon.address)
    counters = subprocess.check_output(["sh", "-c", limit + script, "-", *command], env=environment)
    assert size / 16 <= int(counters.split()[1]) < size / 16 * 1.05
    assert read_header(tmp_path / "out")[0]["w"]["shape"] == [32768, 1024]
    (tmp_path / "out").unlink()


def test_a_failed_extract_leaves_the_old_file_and_nothing_else(daemon, llama, tmp_path):
    out = tmp_path / "outs" / "rank0"
    out.parent.mkdir()
    out.write_text("old")

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    result = extract(daemon, llama, 0, out, check=False, preexec_fn=fill_up)
    assert result.returncode == 1 and str(out) in result.stderr
    assert list(out.parent.iterdir()) == [out] and out.read_text() == "old"


def test_extract_does_not_overwrite_the_checkpoint_or_a_folder(daemon, llama):
    for out in *llama.iterdir(), llama:
        result = extract(daemon, llama, 0, out, check=False)
        assert result.returncode == 1 and str(out) in result.stderr


@pytest.mark.parametrize(
    "config, word",
    [(small_config(hidden_size=32), "[130, 32]"), (small_config("mixtral"), "lacks"), (None, "no")],
)
def test_another_checkpoint_is_refused(daemon, llama, tmp_path, config, word):
    other = save_folder(tmp_path / "other", config, config and random_weights(config))
    result = extract(daemon, other, 0, tmp_path / "out", check=False)
    assert result.returncode == 1 and str(other) in result.stderr and word in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_job_without_tensors_has_nothing_to_extract(daemon, llama, tmp_path):
    daemon.ctl("apply", "job", "--tp", 2)
    assert "no tensors" in extract(daemon, llama, 0, tmp_path / "out", check=False).stderr
    assert extract(daemon, llama, 0, tmp_path / "out", "--revision", 1).stderr == ""


def test_progress_is_drawn_on_a_terminal(daemon, llama, tmp_path):
    screen, terminal = pty.openpty()
    command = [TOPOCTL, "extract", "job", "--rank=0", "--model", llama, "--out", tmp_path / "out"]
    environment = clean_environment(TOPOD_SERVER=daemon.address, TERM="xterm")
    subprocess.run(command, env=environment, stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb") as drawn:
        assert b"###] 100%" in drawn.readline()

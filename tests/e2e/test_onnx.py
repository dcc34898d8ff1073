"""--onnx and `devices -o onnx`. Models are encoded here, field by field, as proto2 has them."""

import json
import os
import subprocess

import pytest

from harness.paths import ml_python, shared
from harness.plans import plan, refusal


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, *values):
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def initializer(name="w", shape=(4, 6), data_type=1):
    return field(5, field(1, *shape) + field(2, data_type) + field(8, name) + field(9, bytes(999)))


def node(devices, *cuts, groups=None, name="w", configuration="quad"):
    """Each cut is an axis, then the shards of each of its simple shardings."""
    spec = field(1, name) + field(2, *devices)
    spec += field(3, *(field(1, key) + field(2, *ids) for key, ids in (groups or {}).items()))
    for axis, *shards in cuts:
        spec += field(4, field(1, axis) + field(2, *(field(3, count) for count in shards)))
    return field(1, field(4, "MatMul") + field(10, field(1, configuration) + field(2, spec)))


QUAD = field(26, field(1, "quad") + field(2, 4) + field(3, "CPU", "CUDA:0", "CUDA:1", "CUDA:2"))
PAIR = field(26, field(1, "pair") + field(2, 2))


@pytest.fixture
def saved(tmp_path):
    def save(*graph, configurations=QUAD):
        (tmp_path / "m.onnx").write_bytes(field(1, 11) + field(7, b"".join(graph)) + configurations)
        return tmp_path / "m.onnx"

    return save


def placement(daemon, name="w"):
    """For each rank that holds the tensor, its box."""
    shards = daemon.ctl_json("tensor", "job", name)["tensor"]["shards"]
    return {each["rank"]: each["boxes"][0]["offset"] + each["local_shape"] for each in shards}


WHOLE, TOP, BOTTOM = [0, 0, 4, 6], [0, 0, 2, 6], [2, 0, 2, 6]


@pytest.mark.parametrize(
    "nodes, expected",
    [
        (node([3, 1], (0, 2)), {3: TOP, 1: BOTTOM}),
        (
            node([2, 0, 3, 1], (0, 2), (-1, 2)),
            {2: [0, 0, 2, 3], 0: [0, 3, 2, 3], 3: [2, 0, 2, 3], 1: [2, 3, 2, 3]},
        ),
        (node([-1, 0], (0, 2), groups={-1: [3, 0], 0: [2]}), {3: TOP, 0: TOP, 2: BOTTOM}),
        (node([-1, 2], groups={-1: [0, 1]}), {0: WHOLE, 1: WHOLE, 2: WHOLE}),
        (node([0]) + node([0]) + node([2]), {0: WHOLE, 2: WHOLE}),
        (node([1], configuration="pair") + node([9], name="x"), dict.fromkeys(range(4), WHOLE)),
    ],
    ids=["rows", "grid", "groups", "replicas", "several nodes", "no spec"],
)
def test_shards_go_to_the_listed_devices(daemon, saved, nodes, expected):
    daemon.ctl("apply", "job", "--onnx", saved(nodes, initializer()))
    assert placement(daemon) == expected
    assert daemon.ctl_json("rank", "job", "--device", "CUDA:1")["rank"] == 2


def test_one_of_several_configurations_must_be_chosen(saved):
    path = saved(initializer(), configurations=QUAD + PAIR)
    refusal("--onnx", path, words=[path, "--configuration", "quad, pair"])
    refusal("--onnx", path, "--configuration", "trio", words=["trio", "quad, pair"])
    assert plan("--onnx", path, "--configuration", "pair")["job"]["rank_count"] == 2
    refusal("--onnx", saved(initializer(), configurations=b""), words=["no device configuration"])


def test_given_sizes_are_kept(saved):
    job = plan("--onnx", saved(initializer()), "--pp", 2, "--dp", 2)["job"]
    assert (job["rank_count"], job["parallelism"]["tensor_parallel_size"]) == (4, 1)


def test_dtypes_are_spelled_as_in_safetensors(saved):
    planned = plan("--onnx", saved(*(initializer(f"w{n}", [8], n) for n in (7, 16, 17, 22))))
    dtypes = [each["dtype"] for each in planned["job"]["spec"]["model"]["tensors"]]
    assert dtypes == ["I64", "BF16", "F8_E4M3", ""]
    assert any("no bytes" in each for each in planned["warnings"])


@pytest.mark.parametrize(
    "more, word",
    [
        (node([0, 1, 2], (0, 3)), "uneven"),
        (node([0, 1, 2], (0, 2)), "3 devices or groups for 2 shards"),
        (node([0, 4], (0, 2)), "4 is neither"),
        (node([0, 1], (2, 2)), "no axis 2"),
        (node([0], (0, 0)), "0 shards"),
        (node([0, 1, 2, 3], (0, 2, 2)), "simple shardings"),
        (node([0, 1, 2, 3], (0, 2), (-2, 2)), "twice"),
        (node([0, 1], (0, 2)) + node([0, 1], (1, 2)), "differently"),
        (node([0, 1], (0, 2)) + node([1, 0], (0, 2)), "two shards"),
        (node([]), "no device"),
        (node([-1, -1], (0, 2), groups={-1: [0, 1, 2]}), "6 devices, of 4"),
        (node([-1, 0], (0, 2), groups={-1: []}), "empty"),
        (initializer(), "two initializers"),
        (initializer("v", [-1]), "negative"),
        (initializer(b"\xff"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_undefined_or_inconsistent_is_refused(saved, more, word):
    path = saved(initializer(), more)
    refusal("--onnx", path, words=[path, word])


@pytest.mark.parametrize("size", [0, 1, 3, 500, -1])
def test_a_model_cut_short_is_refused(saved, size):
    path = saved(initializer())
    path.write_bytes(path.read_bytes()[:size])
    refusal("--onnx", path, words=[path, "cut short"])


def test_another_kind_of_file_is_refused(tmp_path):
    path = tmp_path / "zeros.onnx"
    path.touch()
    os.truncate(path, 1 << 40)
    refusal("--onnx", path, words=[path, "not an ONNX model"])


def test_the_weights_are_not_read(tmp_path):
    """A terabyte, of which the disk holds a few blocks."""
    size, path = 1 << 40, tmp_path / "huge.onnx"
    head = field(1, 1 << 19, 1 << 19) + field(2, 1) + field(8, "w") + b"\x4a" + varint(size)
    for number in 5, 7:
        head = varint(number << 3 | 2) + varint(len(head) + size) + head
    with open(path, "wb") as file:
        file.write(head)
        file.seek(size, os.SEEK_CUR)
        file.write(QUAD)
    assert plan("--onnx", path)["max_rank_bytes"] == size
    path.unlink()


def test_the_sample_is_placed_as_it_says(daemon):
    path = shared("samples/onnx/mlp.onnx")
    daemon.ctl("apply", "job", "--onnx", path, "--configuration", "quad")
    assert placement(daemon, "w1") == {3 - n: [0, 3 * n, 8, 3] for n in range(4)}
    assert placement(daemon, "w2") == {n: [n // 2 * 6, n % 2 * 4, 6, 4] for n in range(4)}
    assert placement(daemon, "w3") == {n: [n // 2 * 4, 0, 4, 6] for n in range(4)}
    daemon.ctl("update", "job", "--onnx", path, "--configuration", "pair")
    assert placement(daemon, "w2") == {1: [0, 0, 12, 8]}


@pytest.mark.heavy
def test_the_onnx_package_parses_the_devices(daemon):
    python = ml_python()
    daemon.ctl("apply", "job", "--tp", 2, "--hosts", "gpu[1-2]", "--devices-per-host", 1)
    script = """if True:
        import json, sys, onnx
        devices = onnx.DeviceConfigurationProto.FromString(sys.stdin.buffer.read())
        print(json.dumps([devices.name, devices.num_devices, *devices.device]))
    """
    encoded = daemon.ctl("devices", "job", "-o", "onnx", text=False).stdout
    parsed = json.loads(subprocess.check_output([python, "-c", script], input=encoded))
    assert parsed == ["default", 2, "gpu1/0", "gpu2/0"]

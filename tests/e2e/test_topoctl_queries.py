"""topoctl's queries, and the forms of its output."""

import json
import subprocess

import pytest
import yaml
from google.protobuf import json_format

from harness.daemon import topoctl
from harness.paths import TOPOCTL, clean_environment
from harness.terminal import on_terminal
from harness.waiting import eventually
from harness.wire import job_spec, message

QKV = {"dim": 0, "axes": ["tp"], "sections": [8, 4]}
MODEL = {
    "layers": 2,
    "tensors": [
        {"name": "l.{layer}.qkv", "shape": [12, 3], "dtype": "F32", "splits": [QKV]},
        {"name": "norm", "shape": [3], "dtype": "F32"},
    ],
}


@pytest.fixture
def chat(daemon, client):
    client.apply(job_spec("chat", tp=2, dp=4, hosts="gpu[1-3]", devices_per_host=4, model=MODEL))
    return daemon


def rows(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    "command, method, fields",
    [
        ("rank chat --device GPU2/1", "GetRank", {"worker": {"device": "gpu2/1"}}),
        ("groups chat --axes dp --list-ranks", "GetGroups", {"axes": ["dp"], "list_ranks": True}),
        ("shards chat --rank 3", "GetShards", {"worker": {"rank": 3}}),
        ("tensor chat l.1.qkv", "GetTensor", {"name": "l.1.qkv"}),
        ("devices chat", "GetDevices", {}),
        ("get chat --revision 1", "GetJob", {}),
        ("history chat", "ListRevisions", {}),
    ],
)
def test_json_and_yaml_are_the_reply(chat, client, command, method, fields):
    reply = client.call(method, job="chat", **fields)
    printed = chat.ctl_json(*command.split())
    assert json_format.ParseDict(printed, type(reply)()) == reply
    assert yaml.safe_load(chat.ctl(*command.split(), "-o", "yaml").stdout) == printed


def test_json_has_zero_values_and_plain_numbers(chat):
    printed = chat.ctl_json("shards", "chat", "--rank", 0, "--tensor", "norm")
    box = {"offset": [0], "shape": [3], "local_offset": [0]}
    shard = {"tensor": "norm", "rank": 0, "local_shape": [3], "boxes": [box], "dtype": "F32"}
    shard |= {"global_shape": [3]}
    assert printed == {"revision": 1, "shards": [shard], "next_page_token": ""}


def test_pages_are_joined(daemon):
    daemon.ctl("apply", "big", "--dp", 131072, "--hosts", "gpu[1-16384]", "--devices-per-host", 8)
    names = daemon.ctl_json("devices", "big")["devices"]["device"]
    assert (len(names), names[-1]) == (131072, "gpu16384/7")


def test_groups_print_as_xla_does(chat):
    def xla(*flags):
        return chat.ctl("groups", "chat", *flags, "-o", "xla").stdout

    assert xla("--axes", "dp") == "[2,4]<=[4,2]T(1,0)\n"
    assert xla("--axes", "dp", "--list-ranks") == "{{0,2,4,6},{1,3,5,7}}\n"
    assert xla("--axes", "tp", "--list-ranks", "--rank", 5) == "{{4,5}}\n"


def test_devices_print_as_onnx(chat):
    devices = message("DeviceConfigurationProto")
    devices.ParseFromString(chat.ctl("devices", "chat", "-o", "onnx", text=False).stdout)
    assert (devices.num_devices, devices.device[5]) == (12, "gpu2/1")
    assert on_terminal("devices", "chat", "-o", "onnx", server=chat.address)[0] == 2


def test_tables_hold_the_answers(chat):
    rank = rows(chat.ctl("rank", "chat", "--rank", 5))
    assert {"device gpu2/1", "layers 0-1", "dp 4 2 1 1,3,5,7", "tp 2 1 2 4-5"} <= set(rank)
    assert rows(chat.ctl("groups", "chat", "--axes", "tp,dp"))[-1] == "0 0,2,4,6,1,3,5,7"
    assert rows(chat.ctl("groups", "chat", "--axes", "dp"))[-2:] == ["0 0,2,4,6", "1 1,3,5,7"]
    held = "[6, 3] 72 B [4:8, :] + [10:12, :]"
    assert f"l.0.qkv F32 [12, 3] {held}" in rows(chat.ctl("shards", "chat", "--rank", 1))
    assert rows(chat.ctl("tensor", "chat", "l.0.qkv"))[-1] == f"1,3,5,7 4 {held}"
    assert rows(chat.ctl("devices", "chat"))[8:10] == ["7 gpu2/3", "spare gpu3/0"]
    assert rows(chat.ctl("list"))[1].startswith("chat 1 8 dp=4 tp=2")
    assert "hosts gpu[1-3], 4 devices each" in rows(chat.ctl("get", "chat"))


def test_a_small_map_is_drawn_in_full(chat):
    assert chat.ctl("map", "chat").stdout.splitlines()[1:] == [
        "",
        "gpu1  rank   0  1    2  3",
        "        dp   0---    1---",
        "        tp   0  1    0  1",
        "",
        "gpu2  rank   4  5    6  7",
        "        dp   2---    3---",
        "        tp   0  1    0  1",
        "",
        "gpu3  rank   .  .  .  .   spare",
    ]
    assert chat.ctl_json("map", "chat", "--hosts", "gpu2")["hosts"] == [
        {"name": "gpu2", "device_count": 4, "ranks": [4, 5, 6, 7]}
    ]


@pytest.mark.parametrize("hosts", [[], ["--hosts", "gpu[1-16384]", "--devices-per-host", 8]])
def test_a_huge_map_fits_a_screen(daemon, hosts):
    daemon.ctl("apply", "big", "--tp", 4, "--pp", 16, "--dp", 2048, *hosts)
    result = daemon.ctl("map", "big")
    lines = result.stdout.splitlines()
    assert len(lines) < 40 and max(map(len, lines)) <= 100
    assert "-131071 2047 " in rows(result)[-2]


def test_colour_shows_only_on_a_terminal(chat):
    assert "\x1b[" in on_terminal("map", "chat", server=chat.address)[1]
    assert "\x1b" not in on_terminal("map", "chat", server=chat.address, NO_COLOR=1)[1]
    assert "\x1b" not in on_terminal("get", "chat", "-o", "json", server=chat.address)[1]
    assert "\x1b" not in chat.ctl("map", "chat").stdout


@pytest.mark.parametrize("form", ["table", "json", "yaml"])
def test_users_text_cannot_steer_the_terminal(daemon, form):
    comment = "a\x1b]0;title\x07\nb\x9b2J\x7f%s"
    daemon.ctl("apply", "chat", "--tp", 2, "-m", comment)
    shown = daemon.ctl("history", "chat", "-o", form).stdout
    shown += daemon.ctl("get", comment, check=False).stderr
    assert not set(shown) & set("\x1b\x07\x9b\x7f")
    assert daemon.ctl_json("get", "chat")["job"]["comment"] == comment


@pytest.mark.parametrize(
    "command, code",
    [
        ("rank absent --rank 0", 1),
        ("rank chat --rank 8", 1),
        ("groups chat --axes zz", 1),
        ("map chat --hosts gpu9", 1),
        ("rank chat", 2),
        ("rank chat --rank 0 --device gpu1/0", 2),
        ("groups chat", 2),
        ("", 2),
    ],
)
def test_a_failure_prints_only_on_stderr(chat, command, code):
    result = chat.ctl(*command.split(), "-o", "json", check=False)
    assert (result.returncode, result.stdout) == (code, "")
    assert result.stderr.startswith("topoctl: ")


def test_a_result_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        command = [TOPOCTL, "plan", "--tp", "2", "-o", "yaml"]
        result = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, env=clean_environment()
        )
    assert result.returncode == 1 and b"cannot write" in result.stderr


def test_health_succeeds_only_while_serving(start_daemon):
    daemon = start_daemon("--drain-delay", "1h")
    assert daemon.ctl_json("health") == {"status": "SERVING"}
    daemon.process.terminate()
    eventually(lambda: daemon.ctl("health", check=False).returncode)
    result = daemon.ctl("health", check=False)
    assert (result.returncode, result.stdout) == (1, "NOT_SERVING\n")
    daemon.kill()
    result = daemon.ctl("health", check=False)
    assert result.returncode == 1 and daemon.address in result.stderr


def test_tls_and_token_options_reach_the_daemon(start_daemon, authority, tmp_path):
    (tmp_path / "access").write_text("ada operator * cert:ada.example\nbo reader * token:s3cret\n")
    (tmp_path / "token").write_text("s3cret\n")
    flags = ["--tls-client-ca", authority.cert, "--access-file", tmp_path / "access"]
    daemon = start_daemon(*authority.issue("topod.example").daemon_flags, *flags)
    tls = ["--ca", authority.cert, "--server-name", "topod.example", "--server", daemon.address]

    topoctl(*tls, "apply", "chat", "--tp", 2, *authority.issue("ada.example").client_flags)
    got = topoctl("get", "chat", *tls, "--token-file", tmp_path / "token", "-o", "json")
    assert json.loads(got.stdout)["job"]["updated_by"] == "ada"
    denied = topoctl("delete", "chat", *tls, env={"TOPOD_TOKEN": "s3cret"}, check=False)
    assert denied.returncode == 1 and "s3cret" not in denied.stderr

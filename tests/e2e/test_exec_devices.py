"""topoctl exec: counting a host's devices, showing workers their own, and exec's variables."""

import importlib
import os

import pytest

from harness.launch import sh
from harness.package import topod
from harness.wire import job_spec

SAY_RANK = sh("echo $RANK")
NONE_SET = {"CUDA_VISIBLE_DEVICES": None, "HIP_VISIBLE_DEVICES": None, "ROCR_VISIBLE_DEVICES": None}


def lists(**short):
    return NONE_SET | {f"{name}_VISIBLE_DEVICES": value for name, value in short.items()}


def on_n1(client, ranks):
    client.apply(job_spec(dp=ranks, hosts="n1", devices_per_host=ranks))


@pytest.mark.parametrize(
    "ranks, env, has",
    [
        (4, lists(CUDA="0,1,2,3", HIP="0,1"), 2),
        (2, lists(ROCR="0", HIP="0,1"), 1),
        (4, lists(ROCR="4,5", CUDA="0,1,2,3"), 2),
        (4, lists(ROCR="4,5,6"), 3),
        (4, lists(ROCR="4,5,6,7", HIP="0,4,1,2"), 1),
        (4, lists(ROCR="2,3", CUDA="2,3"), 2),
    ],
)
def test_a_host_has_the_devices_that_pytorch_would_find(ranks, env, has, client, launch):
    on_n1(client, ranks)
    assert launch("n1", SAY_RANK, env=env).exits(1, f"has {has} device") == []


@pytest.mark.parametrize("value", ["", "-1", "NoDevFiles", "0,0", "1,0,01", "GPU-a,GPU-a"])
def test_a_list_with_no_device_is_warned_of_unless_devices_are_given(value, client, launch):
    on_n1(client, 2)
    env, warning = lists(CUDA=value), f'CUDA_VISIBLE_DEVICES="{value}" leaves this host no GPU'
    launch("n1", SAY_RANK, env=env).exits(0, warning)
    launch("n1", SAY_RANK, "--nproc-per-node", "gpu", env=env).exits(1, warning)
    meant = launch("n1", SAY_RANK, "--devices", 2, env=env)
    assert len(meant.exits()) == 2 and "warning" not in meant.log


@pytest.mark.parametrize("word", ["auto", "gpu"])
def test_torchruns_words_count_the_devices(word, client, launch):
    client.apply(job_spec(dp=2))
    host = launch("n1", SAY_RANK, "--nproc-per-node", word, env=lists(CUDA="0,1"))
    assert sorted(host.exits()) == ["0", "1"]


def place(client, *devices):
    listed = {
        "name": "d",
        "num_devices": len(devices),
        "device": [f"n1/{each}" for each in devices],
    }
    client.apply({"name": "job", "parallelism": {"tensor_parallel_size": 2}, "devices": listed})


@pytest.mark.parametrize(
    "devices, env, expected",
    [
        ((2, 3), lists(CUDA="0,1,2,3"), "2,3//"),
        ((3, 2), lists(CUDA="4,5,GPU-6,GPU-7"), "GPU-7,GPU-6//"),
        ((2, 3), lists(CUDA="2,3"), "2,3//"),
        ((3, 2), lists(CUDA="2,3"), "3,2//"),
        ((2, 3), lists(), "2,3//"),
        ((0, 1), lists(CUDA="5,6,7"), "5,6,7//"),
        ((1, 0), lists(ROCR="4,5"), "//5,4"),
        ((1, 2), lists(ROCR="4,5,6", HIP="0,1,2", CUDA="0,1,2"), "1,2/1,2/4,5,6"),
        (("left", "right"), lists(CUDA="0,1,2"), "0,1,2//"),
    ],
)
def test_local_rank_leads_to_the_ranks_device(devices, env, expected, client, launch):
    place(client, *devices)
    shown = "$CUDA_VISIBLE_DEVICES/$HIP_VISIBLE_DEVICES/$ROCR_VISIBLE_DEVICES"
    command = sh(f"echo $LOCAL_RANK $JAX_LOCAL_DEVICE_IDS $TOPOD_DEVICE {shown}")
    assert sorted(launch("n1", command, env=env).exits()) == [
        f"{i} {i} n1/{device} {expected}" for i, device in enumerate(devices)
    ]


@pytest.mark.parametrize(
    "env, expected",
    [({}, 3), ({"CUDA_VISIBLE_DEVICES": "2,3"}, 1), ({"TOPOD_JOB": "job", "LOCAL_RANK": "0"}, 0)],
)
def test_the_jax_helper_finds_the_ranks_device(env, expected, daemon, client, monkeypatch):
    place(client, 2, 3)
    for name in NONE_SET:
        monkeypatch.delenv(name, raising=False)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with topod.connect(daemon.address, job="job") as asked:
        assert importlib.import_module("topod._machine").local_device(asked.rank(1)) == expected


@pytest.mark.parametrize("listed", [None, "2,3", "0,1,2,3", "4,5,6,7"])
def test_the_torchrun_backend_shows_the_same_devices_as_exec(listed, client, launch, monkeypatch):
    place(client, 3, 2)
    by_exec = launch("n1", sh("echo $CUDA_VISIBLE_DEVICES"), env=lists(CUDA=listed)).exits()[0]
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": listed} if listed else {})
    importlib.import_module("topod._machine").VisibleDevices().show(["n1/3", "n1/2"])
    assert os.environ == {"CUDA_VISIBLE_DEVICES": by_exec}


def test_a_device_that_is_hidden_is_refused(client, launch):
    place(client, 2, 3)
    host = launch("n1", SAY_RANK, env=lists(CUDA="0,1"))
    assert host.exits(1, "n1/2", 'CUDA_VISIBLE_DEVICES="0,1"') == []


def test_each_variable_acts_as_its_flag_and_the_flag_wins(daemon, client, launch):
    client.apply(job_spec(dp=3))
    command = sh("echo $RANK $TOPOD_DEVICE $MASTER_ADDR $TORCHELASTIC_MAX_RESTARTS")
    env = {
        "TOPOD_HOST": "n2",
        "TOPOD_ADDRESS": "127.0.0.5",
        "TOPOD_DEVICES": 2,
        "TOPOD_LOCATION": "r1",
        "TOPOD_FINGERPRINT": "x",
        "TOPOD_MAX_RESTARTS": 3,
    }
    first = launch(None, command, env=env).wait_for_log("2/3 ranks")
    assert daemon.ctl_json("status", "job")["fingerprint"] == "x"
    second = launch("n1", command, "--devices", 1, "--location", "r2", env=env)
    assert sorted(first.exits()) == ["0 n2/0 127.0.0.5 3", "1 n2/1 127.0.0.5 3"]
    assert second.exits() == ["2 n1/0 127.0.0.5 3"]


def test_the_variable_for_the_time_out_ends_the_wait_for_hosts(client, launch):
    client.apply(job_spec(dp=2))
    launch("n1", SAY_RANK, env={"TOPOD_TIMEOUT": "300ms"}).exits(1, "after 0.3s")

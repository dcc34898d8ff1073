"""`exec --engine vllm`: the same command on every host."""

import json
import pathlib
import sys

import pytest

from harness.engines import ECHO, VISIBLE, engine_starts
from harness.launch import sh
from harness.paths import ml_python

STAND_IN = pathlib.Path(__file__).parent / "harness/stand_in_vllm.py"
ENGINE = ("--engine", "vllm")


def apply(daemon, flags, hosts, devices):
    listed = ("--hosts", f"n[1-{hosts}]", "--devices-per-host", devices)
    daemon.ctl("apply", "job", *flags.split(), *listed)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("flags", "hosts", "given", "endpoints"),
    [
        ("--tp 2 --pp 2", 2, [], 1),
        ("--tp 2 --dp 3 --enable-expert-parallel", 2, [], 1),
        ("--pp 2 --dp 2 --enable-expert-parallel", 4, [], 1),
        ("--tp 2 --dp 2 --enable-expert-parallel", 1, ["--data-parallel-external-lb"], 2),
    ],
)
def test_an_engine_forms_the_jobs_groups_from_its_flags_alone(
    daemon, launch, flags, hosts, given, endpoints
):
    apply(daemon, flags, hosts, devices={1: 4, 2: 4 if "3" in flags else 2, 4: 1}[hosts])
    command = [ml_python(), STAND_IN, "serve", "model", *given]
    environment = VISIBLE | {"GLOO_SOCKET_IFNAME": "lo"}
    started = [
        launch(
            name, command, *ENGINE, "--address=127.0.0.1", env=environment | {"STAND_IN_HOST": name}
        )
        for name in (f"n{number + 1}" for number in range(hosts))
    ]
    met = {each["device"]: each for host in started for each in map(json.loads, host.exits())}
    ranks = daemon.ctl_json("get", "job")["job"]["rank_count"]
    devices = daemon.ctl_json("devices", "job")["devices"]["device"][:ranks]
    assert sorted(met) == sorted(devices)
    client = daemon.connect()
    for device in devices:
        reply = client.call("GetRank", job="job", worker={"device": device}, list_ranks=True)
        groups = {group.name: [devices[rank] for rank in group.ranks] for group in reply.groups}
        for axis in ("tp", "pp", "dp", "ep"):
            assert met[device][axis] == groups[axis], (device, axis)
    serving = {(name[:2], each["port"]) for name, each in met.items() if not each["headless"]}
    assert len(serving) == endpoints


def test_a_host_starts_one_process_that_sees_only_its_devices(daemon, launch):
    apply(daemon, "--tp 2 --pp 2 --layers-per-stage 1,3", 2, 2)
    visible = {"CUDA_VISIBLE_DEVICES": "4,5,6,7"}
    hosts = [
        launch(f"n{n}", [*ECHO, "--once"], *ENGINE, "--address", f"127.0.0.{n}", env=visible)
        for n in (1, 2)
    ]
    (first,), (second,) = ([json.loads(line) for line in host.exits()] for host in hosts)
    port = str(daemon.ctl_json("status", "job")["run"]["master_port"])
    for number, each in enumerate((first, second)):
        assert (each["--master-addr"], each["--master-port"]) == ("127.0.0.1", port)
        assert (each["--node-rank"], "--headless" in each) == (str(number), number > 0)
        assert each["CUDA_VISIBLE_DEVICES"] == "4,5"
        assert each["VLLM_HOST_IP"] == f"127.0.0.{number + 1}"
        assert each["VLLM_PP_LAYER_PARTITION"] == "1,3"
        assert "RANK" not in each


def test_a_spare_takes_the_place_of_the_first_host(start_daemon, launch, tmp_path):
    daemon = start_daemon("--grace-period", "1s")
    apply(daemon, "--tp 2", 3, 1)
    flags = [*ENGINE, "--max-restarts", 1, "--log-dir", tmp_path / "logs"]
    first, second, spare = (
        launch(f"n{n}", ECHO, *flags, "--address", f"127.0.0.{n}", server=daemon.address)
        for n in (1, 2, 3)
    )
    engine_starts(first, 1), engine_starts(second, 1), spare.wait_for_log("spare")
    first.kill()
    new_first, new_second = engine_starts(spare, 1)[0], engine_starts(second, 2)[1]
    assert (new_first["--node-rank"], "--headless" in new_first) == ("0", False)
    assert new_first["--master-addr"] == new_second["--master-addr"] == "127.0.0.3"
    assert len(list(tmp_path.glob("logs/*/attempt-2/rank-[01].log"))) == 2


def test_a_host_that_would_contradict_the_job_does_not_join(daemon, launch):
    apply(daemon, "--tp 2", 2, 1)
    launch("n1", [*ECHO, "-tp", "4"], *ENGINE).exits(1, "size 4", "size 2")
    apply(daemon, "--tp 4 --pp 3", 2, 8)
    launch("n1", ECHO, env={"TOPOD_ENGINE": "vllm"}).exits(1, "--devices-per-host 6")
    assert daemon.ctl_json("status", "job")["readiness"]["present_ranks"] == 0


def test_a_flag_that_is_wrong_for_this_host_stops_it_when_ranks_are_dealt(daemon, launch):
    daemon.ctl("apply", "job", "--tp", 2)
    command = [*ECHO, "--master-addr", "elsewhere"]
    hosts = [launch(name, command, *ENGINE, "--address", "127.0.0.1") for name in "ab"]
    assert [host.exits(1) for host in hosts] == [[], []]
    assert any("--master-addr elsewhere, but the job needs" in host.log for host in hosts)


def test_a_shell_that_drops_the_flags_is_warned_of(daemon, launch):
    daemon.ctl("apply", "job", "--tp", 1)
    launch("a", sh("true"), *ENGINE).exits(0, "will not reach")
    passing = launch("a", [*sh(f'{sys.executable} -c "" "$@"'), "sh"], *ENGINE)
    passing.exits(0)
    assert "will not reach" not in passing.log

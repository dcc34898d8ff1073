"""topoctl exec: the name that a host joins under, when the job does not list the machine's own."""

import subprocess

import pytest

from harness.launch import sh
from harness.wire import job_spec

SAY_PLACE = sh("echo $RANK $TOPOD_DEVICE")


def test_a_host_joins_as_the_address_that_it_is_given(daemon, client, launch):
    client.apply(job_spec(dp=2, hosts="127.0.0.1,127.0.0.2"))
    launch(None, SAY_PLACE, "--address", "127.0.0.3").exits(1, "is not one of")
    hosts = [launch(None, SAY_PLACE, "--address", f"127.0.0.{n}") for n in (1, 2)]
    assert [each.exits() for each in hosts] == [["0 127.0.0.1/0"], ["1 127.0.0.2/0"]]


def test_a_host_joins_as_an_address_that_it_finds(client, launch):
    found = subprocess.run(["hostname", "-I"], capture_output=True, text=True).stdout.split()
    if not found:
        pytest.skip("this machine has only loopback")
    client.apply(job_spec(dp=2, hosts=f"other,{found[0]}"))
    launch("other", SAY_PLACE)
    assert launch(None, SAY_PLACE).exits() == [f"1 {found[0]}/0"]


@pytest.mark.parametrize("flags", [[], ["--address", "192.0.2.1"]])
def test_any_machine_is_the_localhost_of_a_job_of_one(flags, client, launch):
    client.apply(job_spec(dp=2, hosts="localhost", devices_per_host=2))
    assert sorted(launch(None, SAY_PLACE, *flags).exits()) == ["0 localhost/0", "1 localhost/1"]


def test_among_other_hosts_localhost_is_the_daemons_machine(client, launch):
    client.apply(job_spec(dp=2, hosts="localhost,n2"))
    launch("n3", SAY_PLACE).exits(1, "is not one of")
    launch("n2", SAY_PLACE)
    assert launch(None, SAY_PLACE).exits() == ["0 localhost/0"]


@pytest.mark.parametrize(
    "pods",
    [
        [("pool-7", 0), ("pool-1", 1), ("pool-4", 2)],
        [("t-0-0", 0), ("t-0-1", 1), ("t-1-0", 0), ("t-1-1", 1)],
    ],
)
def test_pods_are_ranked_by_index_unless_indexes_repeat(pods, client, launch):
    client.apply(job_spec(dp=len(pods)))
    hosts = [
        launch(None, sh("echo $RANK"), env={"HOSTNAME": name, "JOB_COMPLETION_INDEX": index})
        for name, index in pods
    ]
    assert [each.exits() for each in hosts] == [[str(rank)] for rank in range(len(pods))]

"""Groups stay together, wherever topod chooses the order of hosts."""

import pytest

from harness.daemon import topoctl
from harness.plans import plan, refusal

RACKS = "BlockName=rack1 Nodes=n[01-18]\nBlockName=rack2 Nodes=n[19-36]\n"
TENSORS = "--tp", 16, "--dp", 8
EXPERTS = "--layout", "megatron", "--ep", 16, "--dp", 128


@pytest.fixture
def racks(tmp_path):
    (tmp_path / "topology.conf").write_text(RACKS)
    return "--topology-conf", tmp_path / "topology.conf", "--devices-per-host", 4


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "job.yaml").write_text(
        "hosts:\n"
        "- {names: 'n[01-18]', devices_per_host: 4, location: [rack1]}\n"
        "- {names: 'n[19-36]', devices_per_host: 4, location: [rack2]}\n"
    )
    return "-f", tmp_path / "job.yaml"


def names(planned):
    return [group["names"] for group in planned["job"]["spec"]["hosts"]]


def about_racks(planned):
    return [warning for warning in planned["warnings"] if "rack" in warning]


@pytest.mark.parametrize("layout", [TENSORS, EXPERTS])
def test_each_rack_gets_whole_groups_and_keeps_its_spares(racks, layout):
    planned = plan(*racks, *layout)
    assert names(planned) == ["n[01-16]", "n[19-34]", "n[17-18]", "n[35-36]"]
    assert about_racks(planned) == []


@pytest.mark.parametrize(("layout", "kind"), [(TENSORS, "tensor"), (EXPERTS, "expert")])
def test_a_listed_order_is_kept_and_the_group_that_it_cuts_is_named(listed, layout, kind):
    planned = plan(*listed, *layout)
    assert names(planned) == ["n[01-18]", "n[19-36]"]
    [warning] = about_racks(planned)
    assert kind in warning and "ranks 64-79 are in rack1 (n17) and rack2 (n19)" in warning


def test_the_stages_of_vllms_experts_each_get_a_rack(racks):
    planned = plan(*racks, "--tp", 4, "--pp", 2, "--dp", 16, "--enable-expert-parallel")
    crossed = {each["axis"]: each["crosses"] for each in planned["crossings"]}
    assert (crossed["tp"], crossed["ep"], crossed["pp"]) == ("nothing", "hosts", "locations")


def test_keep_together_refuses_what_cannot_keep_it(racks, listed):
    must = *TENSORS, "--keep-together", "tp"
    refusal(*racks, "--hosts", "n[01-32]", *must, words=["rack2 lacks 2 hosts"])
    refusal(*listed, *must, words=["keep_together", "ranks 64-79", "rack1", "rack2"])
    refusal(*racks, *TENSORS, "--keep-together", "tp,xp", words=["keep_together", "xp"])
    assert plan(*racks, *must)["job"]["spec"]["keep_together"] == ["tp"]


def test_plan_and_map_show_what_each_axis_crosses(daemon, racks):
    daemon.ctl("apply", "job", *racks, *TENSORS)
    daemon.ctl("replace", "job", "n03", "n17")
    mapped, planned = daemon.ctl_json("map", "job"), plan(*racks, *TENSORS)
    assert mapped["crossings"] == planned["crossings"]
    assert planned["crossings"][0] == {
        "axis": "dp",
        "crosses": "locations",
        "level": 1,
        "within": "",
        "between": ["rack1", "rack2"],
    }
    for result in daemon.ctl("map", "job"), topoctl("plan", *racks, *TENSORS):
        text = " ".join(result.stdout.split())
        assert "dp crosses location level 1, as between rack1 and rack2" in text
        assert "tp crosses hosts, as between n01 and n02 in rack1" in text


def test_unequal_hosts_get_a_warning_about_vllms_own_launch():
    def warnings(devices, *layout):
        planned = plan(*layout, "--hosts", "n[1-2]", "--devices-per-host", devices)
        return [warning for warning in planned["warnings"] if "--nnodes" in warning]

    assert "--devices-per-host 6" in warnings(8, "--tp", 4, "--pp", 3)[0]
    assert warnings(6, "--tp", 4, "--pp", 3) == []
    assert warnings(8, "--tp", 4, "--dp", 3) == []
    assert warnings(8, "--layout", "megatron", "--tp", 4, "--pp", 3) == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--dp", 2, "--min-dp", 3], ["min_dp is 3", "dp=2"]),
        (["--dp", 2, "--min-dp", 1, "--independent-replicas"], ["min_dp"]),
        (["--dp", 2, "--enable-expert-parallel", "--independent-replicas"], ["expert groups"]),
        (["--layout", "megatron", "--dp", 4, "--ep", 2, "--independent-replicas"], ["ep=2"]),
    ],
)
def test_rules_that_the_layout_contradicts_are_refused(flags, words):
    refusal(*flags, words=words)


def test_update_sets_and_removes_each_rule_alone(daemon):
    def rules(*flags):
        daemon.ctl("update", "job", *flags)
        spec = daemon.ctl_json("get", "job")["job"]["spec"]
        return spec["min_dp"], spec["keep_together"], spec["independent_replicas"]

    daemon.ctl("apply", "job", "--tp", 2, "--dp", 4, "--min-dp", 2)
    assert rules("--keep-together", "tp,ep") == (2, ["tp", "ep"], False)
    assert rules("--min-dp", 0, "--independent-replicas") == (0, ["tp", "ep"], True)
    assert rules("--keep-together", "") == (0, [], True)
    assert rules("--no-independent-replicas") == (0, [], False)

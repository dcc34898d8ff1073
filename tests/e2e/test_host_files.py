"""--hostfile and --topology-conf, in every form that clusters write them."""

import pytest

from harness.daemon import topoctl
from harness.paths import shared
from harness.plans import plan, refusal

TREE = """\
SwitchName=leaf0 Nodes=gpu[1,3]
SwitchName=leaf1 Nodes=gpu[2,4] LinkSpeed=400
SwitchName=spine Switches=leaf[0-1]
"""
LOCATED = [("gpu[1,3]", 2, "spine", "leaf0"), ("gpu[2,4]", 2, "spine", "leaf1")]
FOUR = "--hosts", "gpu[1-4]", "--devices-per-host", 2


@pytest.fixture
def saved(tmp_path):
    def save(text, name="hôtes.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def hosts(*flags):
    groups = plan(*flags)["job"]["spec"]["hosts"]
    return [(each["names"], each["devices_per_host"], *each["location"]) for each in groups]


def as_people_save(text):
    return [
        text.rstrip("\n").encode(),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        text.replace(" ", "\t").replace("\n", "  \n\n").encode(),
        ("# pool\n" + text.replace("\n", " # note\n  ")).encode(),
        text.replace("=", " = ").encode(),
        text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
    ]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("b slots=4\na slots=4\n", [("b,a", 4)]),
        ("a slots=4 max-slots=8\nb max_slots=2\n", [("a", 4), ("b", 2)]),
        ("a:4\nb:08\n", [("a", 4), ("b", 8)]),
        ("ml@a.ib slots=2\nml@10.0.0.1:2\n", [("a.ib,10.0.0.1", 2)]),
        ("fd00::a slots=2\n[fd00::b]:2\n", [("fd00::a,fd00::b", 2)]),
        ("n7\n" * 4 + "n12\n" * 4, [("n[7,12]", 4)]),
        ("b\na\nB\na\nb\n", [("b", 3), ("a", 2)]),
        ("no slots=1\nnœud slots=1\n", [("no,nœud", 1)]),
        ("n1:4 ifhn=n1-ib\nn2:4 user=ml binding=rr\nn3 slots=4 port=2222\n", [("n[1-3]", 4)]),
        ("a count=2 username=ml\nb cpu=2 max_slots=0\n", [("a,b", 2)]),
        ("head slots=0\nn1 slots=4\nlogin:0\nn2 slots=4\n", [("n[1-2]", 4)]),
    ],
)
def test_a_host_file_gives_hosts_in_its_order(saved, text, expected):
    assert hosts("--hostfile", saved(text)) == expected


def test_a_bare_name_needs_devices_per_host(saved):
    path = saved("a slots=2\nb\nc\nc\nc\n")
    refusal("--hostfile", path, words=[path, "line 2", "--devices-per-host"])
    assert hosts("--hostfile", path, "--devices-per-host", 8) == [("a", 2), ("b,c", 8)]


def test_devices_per_host_beats_the_lines_that_pbs_writes_for_each_core(saved):
    flags = "--hostfile", saved("n1\n" * 32 + "n2\n" * 32), "--tp", 4, "--dp", 2
    assert hosts(*flags, "--devices-per-host", 4) == [("n[1-2]", 4)]
    assert hosts(*flags) == [("n[1-2]", 32)]


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["n1:4,n2:4", "--devices-per-host", 4], [("n[1-2]", 4)]),
        (["n[1,2]:4 head:0 n3:2"], [("n[1-2]", 4), ("n3", 2)]),
        (["n1,n2:2", "--devices-per-host", 4], [("n1", 4), ("n2", 2)]),
        (["fd00::1:4,fd00::2", "--devices-per-host", 2], [("fd00::1:4,fd00::2", 2)]),
    ],
)
def test_a_host_list_may_count_devices_as_mpirun_and_horovod_do(flags, expected):
    assert hosts("--hosts", *flags) == expected


@pytest.mark.parametrize("item", ["n2:four", "n2", "N1:4", ":4"])
def test_a_bad_item_of_such_a_list_is_quoted(item):
    refusal("--hosts", f"n1:4,{item}", words=[f'"{item}"'])


@pytest.mark.parametrize("text", as_people_save("b slots=4\na slots=2 max-slots=2\n"))
def test_a_host_file_as_people_save_it_gives_the_clean_result(saved, text):
    assert hosts("--hostfile", saved(text)) == [("b", 4), ("a", 2)]


@pytest.mark.parametrize(
    "line",
    [
        "b lots=8",
        "b 8",
        "b port",
        "b slots=-1",
        "b slots=4.5",
        "b slots=99999999999999999999",
        "b:2 slots=2",
        "b:",
        "b slots=9 max-slots=8",
        "slots=8",
        "b/0 slots=1",
        "ml@ slots=1",
        "A slots=8",
        "a",
    ],
)
def test_a_bad_line_is_quoted_with_its_number(saved, line):
    path = saved(f"a slots=8\n\n{line}\n")
    refusal("--hostfile", path, words=[path, "line 3", line])


def test_a_host_file_must_list_a_host_and_stand_alone(saved):
    path = saved("# nothing\n")
    refusal("--hostfile", path, words=[path, "no host"])
    refusal("--hostfile", saved("head slots=0\n"), words=["no host that has a slot"])
    assert topoctl("plan", "--hostfile", path, *FOUR, check=False).returncode == 2


@pytest.mark.parametrize(
    "names, doubted",
    [
        ("localhost", []),
        ("127.0.0.1 127.0.0.2", []),
        ("n2 LocalHost", ["localhost"]),
        ("127.0.0.1 10.0.0.2", ["127.0.0.1"]),
    ],
)
def test_a_name_that_could_be_any_machine_is_warned_of(saved, names, doubted):
    path = saved("".join(f"{name} slots=1\n" for name in names.split()))
    assert [each.split()[0] for each in plan("--hostfile", path)["warnings"]] == doubted


def test_a_long_host_file_becomes_a_short_spec(saved):
    path = saved("".join(f"gpu{n:06} slots=8\n" for n in range(131072)))
    assert hosts("--hostfile", path) == [("gpu[000000-131071]", 8)]


@pytest.mark.parametrize(
    "text",
    [
        *as_people_save(TREE),
        TREE.lower(),
        TREE.replace(" Nodes", " \\\n    NODES"),
        TREE.replace("gpu[1,3]", "gpu1,\\\n  gpu3"),
        TREE.replace("gpu[1,3]", '"gpu[1,3]"'),
        "".join(reversed(TREE.splitlines(keepends=True))),
        TREE + "SwitchName=spine2 Switches=leaf1,leaf0\n",
    ],
)
def test_the_hosts_of_a_switch_become_neighbours(saved, text):
    assert hosts(*FOUR, "--topology-conf", saved(text)) == LOCATED


def test_a_topology_file_alone_supplies_the_hosts(saved):
    assert hosts("--topology-conf", saved(TREE), "--devices-per-host", 2) == LOCATED
    refusal("--topology-conf", saved(TREE), words=["--devices-per-host"])


def test_listed_hosts_keep_their_names_and_slots_and_order_in_a_switch(saved):
    listed = saved("x:1\nGPU3.ib:1\ngpu2:4\ngpu1:1\n", "hosts")
    flags = "--hostfile", listed, "--topology-conf", saved(TREE)
    assert hosts(*flags) == [
        ("GPU3.ib,gpu1", 1, "spine", "leaf0"),
        ("gpu2", 4, "spine", "leaf1"),
        ("x", 1),
    ]
    assert "has x" in plan(*flags)["warnings"][0]


def test_a_short_name_matches_one_long_name(saved):
    path = saved("BlockName=b Nodes=gpu[1-3].ib,gpu2.eth\nBlockSizes=4\n")
    assert hosts(*FOUR, "--topology-conf", path) == [("gpu[1,3]", 2, "b"), ("gpu[2,4]", 2)]


@pytest.mark.parametrize(
    "more, words",
    [
        ("SwitchName=x Node=a", ["line 4", "Node"]),
        ("SwitchName=x Nodes=a[1-", ["line 4", "a[1-"]),
        ("SwitchName=x Nodes=a, b", ["line 4"]),
        ("SwitchName=x", ["line 4", "Nodes="]),
        ("Nodes=a", ["line 4", "SwitchName"]),
        ("SwitchName=leaf0 Nodes=a", ["line 4", "line 1"]),
        ("SwitchName=x Switches=nowhere", ["line 4", "nowhere"]),
        ("SwitchName=x Switches=y\nSwitchName=y Switches=x", ["below itself"]),
        ("".join(f"SwitchName=s{n} Nodes=a[1-1000000]\n" for n in range(99)), ["more than"]),
    ],
)
def test_a_bad_topology_file_is_refused_with_its_line(saved, more, words):
    path = saved(TREE + more)
    refusal(*FOUR, "--topology-conf", path, words=[path, *words])


BLOCKS_YAML = """\
---
- topology: other
  tree:
    switches:
      - switch: all
        nodes: gpu[1-4]
- topology: racks
  cluster_default: true
  block:
    block_sizes:
      - 2
    blocks:
      - block: b1
        nodes: gpu[1,3]
      - block: padding
      - block: blank
        nodes: ""
      - block: b2
        nodes: gpu[2,4]
- topology: later
  cluster_default: true
  flat: true
"""
TREE_YAML = """\
[{topology: t, tree: {switches: [{switch: spine, children: "leaf[0-1]"},
  {switch: leaf0, nodes: "gpu[1,3]"}, {switch: leaf1, nodes: "gpu2,gpu4"}]}}]
"""


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (BLOCKS_YAML, "b1"),
        (("# ours\n" + BLOCKS_YAML).replace("\n", "\r\n").encode("utf-16"), "b1"),
        ("BlockName=b1 Nodes=gpu[1,3]\nBlockName=pad\nBlockName=b2 Nodes=gpu[2,4]", "b1"),
        ("RingName=r Nodes=gpu[1,3]\nRingName=b2 Nodes=gpu[2,4]", "r"),
        ('SwitchName="leaf 1" Nodes="gpu1, gpu3"\nSwitchName=b2 Nodes="gpu2 gpu4"', "leaf 1"),
    ],
)
def test_yaml_padding_rings_and_quotes_are_read_as_slurm_reads_them(saved, text, first):
    expected = [("gpu[1,3]", 2, first), ("gpu[2,4]", 2, "b2")]
    assert hosts(*FOUR, "--topology-conf", saved(text)) == expected


def test_a_tree_in_yaml_is_the_same_tree(saved):
    assert hosts(*FOUR, "--topology-conf", saved(TREE_YAML)) == LOCATED


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BLOCKS_YAML.replace("nodes: gpu[2,4]", "node: gpu[2,4]"), ["line 19", "key node"]),
        (BLOCKS_YAML.replace("gpu[1,3]", "[gpu1, gpu3]"), ["line 14", "one text"]),
        (BLOCKS_YAML.replace("b2", "b1"), ["line 18", "line 13"]),
        (BLOCKS_YAML.replace("true", "false", 1), ["later", "is flat"]),
        (TREE_YAML.replace("0-1", "0-2"), ["leaf2"]),
        ("topology: t\nflat: true\n", ["is a list"]),
        ('SwitchName=s Nodes="gpu1, gpu2', ["line 1", "quotes"]),
    ],
)
def test_bad_yaml_and_open_quotes_are_refused_with_the_line(saved, text, words):
    refusal(*FOUR, "--topology-conf", saved(text), words=words)


def test_the_topology_file_of_another_cluster_is_refused(saved):
    refusal(*FOUR, "--topology-conf", saved("SwitchName=s Nodes=cpu1"), words=["gpu[1-4]"])


def test_the_samples_are_read():
    folder = shared("samples/hosts")
    assert hosts("--hostfile", folder / "hostfile") == [
        ("worker-2", 4),
        ("worker-10.cluster.local,worker-1", 2),
    ]
    assert hosts("--hostfile", folder / "pbs-nodefile") == [("n[7,12]", 4)]
    refusal("--hostfile", folder / "typo-hostfile", words=["line 2", "worker-2 lots=8"])
    assert hosts("--topology-conf", folder / "topology.conf", "--devices-per-host", 8) == [
        ("gpu[01,03,05,07]", 8, "spine", "leaf0"),
        ("gpu[02,04,06,08]", 8, "spine", "leaf1"),
    ]

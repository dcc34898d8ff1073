"""topoctl's commands that change jobs, and those that show the changes."""

import concurrent.futures
import json
import stat

import pytest
import yaml

from harness.daemon import topoctl
from harness.package import topod
from harness.terminal import on_terminal
from harness.wire import job_spec

HOSTS = ["--hosts", "gpu[1-4]", "--devices-per-host", 4]
MODEL = {"tensors": [{"name": "w", "shape": [64], "dtype": "F32", "splits": [{"axes": ["tp"]}]}]}


def spec_of(daemon, job="chat"):
    return yaml.safe_load(daemon.ctl("get", job, "--spec", "-o", "yaml").stdout)


def refusal(daemon, *args, code=1, **options):
    result = daemon.ctl(*args, check=False, **options)
    assert result.returncode == code, result.stderr
    return result.stderr


def test_apply_says_what_became_of_the_job(daemon):
    def apply(*flags):
        return daemon.ctl("apply", "chat", *flags).stdout

    assert apply("--tp", 2, "--dry-run") == "chat would be at revision 1: 2 ranks, tp=2 (dry run)\n"
    assert daemon.ctl_json("list")["jobs"] == []
    assert apply("--tp", 2) == "chat is now at revision 1: 2 ranks, tp=2\n"
    assert apply("--tp", 2) == "chat is unchanged at revision 1: 2 ranks, tp=2\n"
    assert "chat" in refusal(daemon, "apply", "chat", "--tp", 4, "--create-only")
    assert "7" in refusal(daemon, "apply", "chat", "--tp", 4, "--if-revision", 7)
    assert "revision 2" in apply("--tp", 4, "--if-revision", 1)


def test_a_name_alone_does_not_replace_a_job(daemon):
    assert "flags such as" in refusal(daemon, "apply", "chat", code=2)


def test_update_changes_only_what_is_named(daemon, client):
    spec = job_spec("chat", tp=2, pp=2, hosts="gpu[1-4]", devices_per_host=4, model=MODEL)
    spec["parallelism"]["world_size"] = 4
    client.apply(spec | {"megatron": {"order": "tp-pp-dp"}})
    expected = spec_of(daemon)

    same = ["--tp", 2, "--cp", 1, "--layout", "megatron", "--hosts", "gpu[1-4]"]
    assert not daemon.ctl_json("update", "chat", *same)["changed"]
    daemon.ctl("update", "chat", "--tp", 4, "--hosts", "gpu[5-8]")
    expected["parallelism"] |= {"tensor_parallel_size": 4}
    del expected["parallelism"]["world_size"]
    expected["hosts"][0]["names"] = "gpu[5-8]"
    assert spec_of(daemon) == expected
    assert "at revision 2, not 1" in refusal(
        daemon, "update", "chat", "--dp", 2, "--if-revision", 1
    )


def test_update_resizes_an_axis_of_a_mesh(daemon):
    daemon.ctl("apply", "chat", "--mesh", "dp=2,sp=2")
    assert "dp=3 sp=2" in daemon.ctl("update", "chat", "--dp", 3).stdout
    assert "no axis for --tp" in refusal(daemon, "update", "chat", "--tp", 2)


def test_sizes_carry_over_to_another_layout(daemon):
    daemon.ctl("apply", "chat", "--tp", 2, "--cp", 3, "--enable-expert-parallel")
    result = daemon.ctl("update", "chat", "--layout", "megatron")
    assert "6 ranks, tp=2 cp=3" in result.stdout
    assert "ep=6 does not carry over" in result.stderr
    assert "4 ranks, pp=4" in daemon.ctl("update", "chat", "--mesh", "pp=4").stdout
    assert "4 ranks, pp=4" in daemon.ctl("update", "chat", "--layout", "vllm").stdout


def test_a_change_of_layout_asks_for_the_model_again(daemon, tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = sizes | {"vocab_size": 100, "num_hidden_layers": 2, "torch_dtype": "float32"}
    config |= {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
    (tmp_path / "config.json").write_text(json.dumps(config))

    def vocabulary():
        name = "model.embed_tokens.weight"
        return daemon.ctl_json("tensor", "chat", name)["tensor"]["shards"][0]["local_shape"][0]

    daemon.ctl("apply", "chat", "--tp", 2, "--model", tmp_path)
    assert vocabulary() == 64
    assert "--model" in refusal(daemon, "update", "chat", "--layout", "megatron")
    daemon.ctl("update", "chat", "--layout", "megatron", "--model", tmp_path)
    assert vocabulary() == 128


def test_racing_updates_all_take_effect(daemon):
    daemon.ctl("apply", "chat", "--tp", 1)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda flag: daemon.ctl("update", "chat", flag, 2), ["--tp", "--pp", "--dp", "--cp"]
            )
        )
    job = daemon.ctl_json("get", "chat")["job"]
    assert (job["revision"], job["rank_count"]) == (5, 16)


def test_a_dry_run_shows_what_would_move(daemon, client):
    client.apply(job_spec("chat", tp=2, hosts="gpu1", devices_per_host=4, model=MODEL))
    shown = daemon.ctl("update", "chat", "--dp", 2, "--dry-run").stdout
    rows = [" ".join(line.split()) for line in shown.splitlines()]
    assert rows[1:4] == [
        "ranks that change device 2 of 4",
        "bytes that move 256 B",
        "bytes that stay 256 B",
    ]
    assert daemon.ctl_json("get", "chat")["job"]["revision"] == 1


def test_history_diff_and_rollback(daemon):
    daemon.ctl("apply", "chat", "--tp", 4, *HOSTS, "-m", "first")
    daemon.ctl("update", "chat", "--dp", 2, "--hosts", "gpu[2-4]", "-m", "more replicas")
    assert daemon.ctl_json("diff", "chat")["changes"] == [
        {"field": "parallelism.data_parallel_size", "from": "", "to": "2"},
        {"field": "hosts[0].names", "from": "gpu[1-4]", "to": "gpu[2-4]"},
        {"field": "host of ranks 0-3", "from": "gpu1", "to": "gpu2"},
        {"field": "host of ranks 4-7", "from": "", "to": "gpu3"},
    ]
    assert "+ hosts[0].names: gpu[1-4]\n" in daemon.ctl("diff", "chat", 2, 1).stdout

    assert "now at revision 3: 4 ranks" in daemon.ctl("rollback", "chat", 1, "-m", "back").stdout
    assert daemon.ctl("diff", "chat", 1).stdout == ""
    rows = daemon.ctl("history", "chat").stdout.splitlines()[1:]
    assert [(row.split()[0], row.split("  ")[-1]) for row in rows] == [
        ("3", "back"),
        ("2", "more replicas"),
        ("1", "first"),
    ]
    assert "9" in refusal(daemon, "rollback", "chat", 9)
    assert "a revision is a number" in refusal(daemon, "diff", "chat", "old", code=2)


def test_diff_matches_items_by_name(daemon):
    daemon.ctl("apply", "chat", "--mesh", "a=2,b=3")
    daemon.ctl("apply", "chat", "--mesh", "c=1,b=4,a=2")
    assert daemon.ctl_json("diff", "chat")["changes"] == [
        {"field": "mesh.axes[b].size", "from": "3", "to": "4"},
        {"field": "mesh.axes[c]", "from": "", "to": "{name: c, size: 1}"},
        {"field": "mesh.axes (order)", "from": "a, b", "to": "b, a"},
    ]


@pytest.mark.parametrize(
    "change", ["apply chat --tp 1", "update chat --tp 1", "rollback chat 1", "delete chat"]
)
def test_disturbing_hosts_needs_force_and_never_prompts(daemon, client, change):
    daemon.ctl("apply", "chat", "--tp", 2, *HOSTS)
    daemon.ctl("update", "chat", "--tp", 4)
    with topod.connect(daemon.address) as host, host.join("chat", host="gpu1"):
        code, shown = on_terminal(*change.split(), server=daemon.address)
        assert code == 1 and "gpu1" in shown and "--force" in shown
        daemon.ctl(*change.split(), "--force")
    assert 4 not in [job.rank_count for job in client.call("ListJobs").jobs]


def test_a_backup_moves_every_revision_to_another_daemon(start_daemon, tmp_path):
    old, new, path = start_daemon(), start_daemon(), tmp_path / "topod.backup"
    for job, tp in [("chat", 1), ("chat", 2), ("tune", 4), ("gone", 1)]:
        old.ctl("apply", job, "--tp", tp, "-m", f"tp {tp}")
    old.ctl("delete", "gone")
    assert "2 jobs and 3 revisions" in old.ctl("backup", path).stdout
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert topoctl("restore", path, "--dry-run").stdout.split()[3:6] == ["chat", "2", "2"]

    new.ctl("restore", path, "--job", "tune")
    assert [job["spec"]["name"] for job in new.ctl_json("list")["jobs"]] == ["tune"]
    piped = old.ctl("backup", "-", text=False).stdout
    outcome = json.loads(new.ctl("restore", "-", "-o", "json", input=piped, text=False).stdout)
    assert {job["job"]: job["changed"] for job in outcome["jobs"]} == {
        "chat": True,
        "gone": True,
        "tune": False,
    }
    assert new.ctl_json("history", "chat") == old.ctl_json("history", "chat")


def test_a_damaged_backup_restores_nothing(start_daemon, tmp_path):
    old, new, path = start_daemon(), start_daemon(), tmp_path / "topod.backup"
    old.ctl("apply", "a", "--tp", 2)
    old.ctl("apply", "b", "--tp", 2)
    old.ctl("backup", path)
    whole = path.read_bytes()
    for damaged in (whole[:-40], whole[:-50] + b"\xff" + whole[-49:], whole + b"\n", b""):
        path.write_bytes(damaged)
        assert str(path) in refusal(new, "restore", path)
    assert new.ctl_json("list")["jobs"] == []


def test_one_refused_job_does_not_hold_back_the_rest(start_daemon, tmp_path):
    old, new, path = start_daemon(), start_daemon(), tmp_path / "topod.backup"
    old.ctl("apply", "a", "--tp", 2)
    old.ctl("apply", "b", "--tp", 2)
    new.ctl("apply", "a", "--tp", 8)
    old.ctl("backup", path)
    assert "1 job was not restored" in refusal(new, "restore", path)
    assert [job["rank_count"] for job in new.ctl_json("list")["jobs"]] == [8, 2]


def test_a_failed_backup_leaves_the_old_file(daemon, tmp_path):
    path = tmp_path / "backups" / "topod.backup"
    path.parent.mkdir()
    path.write_text("yesterday's")
    daemon.stop()
    refusal(daemon, "backup", path, "--timeout", "100ms")
    assert [(each.name, each.read_text()) for each in path.parent.iterdir()] == [
        (path.name, "yesterday's")
    ]

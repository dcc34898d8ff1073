"""Real PyTorch on gloo under topoctl exec, with a script that has never heard of topod."""

import pytest

from harness.paths import ml_python
from harness.waiting import eventually
from harness.wire import job_spec

pytestmark = pytest.mark.heavy

# It sums over all ranks until told to stop, and keeps its step in a file, as a checkpoint.
TRAIN = """
import os, pathlib, time
import torch, torch.distributed as dist

out = os.dup(1)
os.dup2(2, 1)  # gloo greets on standard output
dist.init_process_group("gloo")
rank, saved = dist.get_rank(), pathlib.Path("step")
step = int(saved.read_text()) if saved.exists() else 0
os.write(out, f"rank {rank} from {'step' if step else 'scratch'}\\n".encode())
dist.barrier()
while True:
    total = torch.tensor([rank + 1, os.path.exists("stop")])
    dist.all_reduce(total)
    assert total[0] == sum(range(dist.get_world_size() + 1))
    if total[1]:
        break
    step += 1
    if rank == 0:
        pathlib.Path("next").write_text(str(step))
        os.replace("next", saved)
    time.sleep(0.05)
dist.destroy_process_group()
"""
ON_LOOPBACK = {"env": {"GLOO_SOCKET_IFNAME": "lo"}}


@pytest.fixture
def train(launch, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    command = [ml_python(), "train.py"]
    return lambda host, server, *flags: launch(
        host, command, "--address", "127.0.0.1", *flags, server=server, **ON_LOOPBACK
    )


def wait_for_progress(folder):
    def step():
        return int((folder / "step").read_text()) if (folder / "step").exists() else 0

    goal = step() + 3
    eventually(lambda: step() >= goal, "training to advance", timeout=180)


def test_training_outlasts_the_daemon_and_a_host(start_daemon, train, tmp_path):
    daemon = start_daemon("--grace-period", "3s")
    daemon.connect().apply(job_spec(tp=2, dp=2))
    flags = ["--devices", 2, "--max-restarts", 1]
    steady, doomed = (train(name, daemon.address, *flags) for name in ("gpu1", "gpu2"))
    wait_for_progress(tmp_path)

    daemon.kill()
    wait_for_progress(tmp_path)
    daemon.start()
    eventually(lambda: daemon.ctl_json("status", "job")["present"]["count"] == 2)
    wait_for_progress(tmp_path)
    assert sorted(doomed.lines) == ["rank 2 from scratch", "rank 3 from scratch"]

    spare = train("gpu3", daemon.address, *flags).wait_for_log("spare")
    doomed.kill()
    spare.wait_for_lines(2)
    wait_for_progress(tmp_path)
    (tmp_path / "stop").touch()
    assert sorted(spare.exits()) == ["rank 2 from step", "rank 3 from step"]
    assert sorted(steady.exits()[2:]) == ["rank 0 from step", "rank 1 from step"]


def test_training_runs_on_when_its_replica_is_killed(etcd, start_daemon, train, tmp_path):
    first, second = (start_daemon("--store", etcd.url()) for _ in range(2))
    first.connect().apply(job_spec(dp=2))
    # With the second down, both hosts must join through the first.
    second.stop()
    hosts = [train(name, f"{first.address},{second.address}") for name in ("gpu1", "gpu2")]
    wait_for_progress(tmp_path)
    second.start()

    first.kill()
    for each in hosts:
        each.wait_for_log("the daemon is back")
    wait_for_progress(tmp_path)
    status = second.ctl_json("status", "job")
    assert (status["present"]["count"], status["run"]["attempt"]) == (2, 1)
    (tmp_path / "stop").touch()
    assert [each.exits() for each in hosts] == [["rank 0 from scratch"], ["rank 1 from scratch"]]

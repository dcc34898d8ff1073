"""A model is trained through a hang, a bad host and a lost one, with no operator."""

import json

import pytest

from harness.paths import ml_python
from harness.waiting import eventually

pytestmark = pytest.mark.heavy

# Every step has the same global batch however many ranks share it, so the result is known.
TRAIN = """
import json, os, pathlib, time
import torch, torch.distributed as dist

STEPS = 20
host = os.environ["TOPOD_DEVICE"].partition("/")[0]

def make():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    return model, torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)

def train(model, optimizer, step, rank, size):
    x = torch.randn(24, 8, generator=torch.Generator().manual_seed(step)).chunk(size)[rank]
    torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True)).backward()
    optimizer.step()
    optimizer.zero_grad()

def meet_faults(step):
    if host == "n1" and step == 4 and not os.path.exists("hung"):
        pathlib.Path("hung").touch()
        time.sleep(1000)
    if host == "n2" and step >= 8:
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    if step == 12 and not os.path.exists("power cut"):
        pathlib.Path(f"{host} is at 12").touch()
        time.sleep(1000)

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
model, optimizer = make()
first = 0
if os.path.exists("checkpoint"):
    first, weights, moments = torch.load("checkpoint")
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
shared = torch.nn.parallel.DistributedDataParallel(model)
for step in range(first, STEPS):
    meet_faults(step)
    train(shared, optimizer, step, rank, size)
    if rank == 0:
        torch.save((step + 1, model.state_dict(), optimizer.state_dict()), "next")
        os.replace("next", "checkpoint")
    dist.barrier()
dist.destroy_process_group()

if rank == 0:
    alone, optimizer = make()
    for each in range(STEPS):
        train(alone, optimizer, each, 0, 1)
    torch.testing.assert_close(model.state_dict(), alone.state_dict())
    pathlib.Path("result").write_text(json.dumps({"first": first, "last": step, "ranks": size}))
"""


def test_training_reaches_its_last_step(start_daemon, launch, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    daemon = start_daemon("--grace-period", "3s")
    daemon.ctl(
        "apply", "job", "--dp", 3, "--min-dp", 2, "--hosts", "n[0-3]", "--devices-per-host", 1
    )
    flags = ["--address", "127.0.0.1", "--hang-timeout", "5s", "--max-restarts", 4]
    options = {"server": daemon.address, "env": {"GLOO_SOCKET_IFNAME": "lo"}}
    hosts = [launch(f"n{n}", [ml_python(), "train.py"], *flags, **options) for n in range(4)]

    def until(condition):
        eventually(lambda: condition() or hosts[0].process.poll() is not None, timeout=400)

    # The spare has the bad host's rank by now, and is lost in its turn.
    until(lambda: len(list(tmp_path.glob("* is at 12"))) == 3)
    assert (tmp_path / "n3 is at 12").exists(), hosts[0].log
    (tmp_path / "power cut").touch()
    hosts[3].kill()

    until((tmp_path / "result").exists)
    for host in hosts[:3]:
        host.exits()
    assert json.loads((tmp_path / "result").read_text()) == {"first": 12, "last": 19, "ranks": 2}
    attempts = daemon.ctl_json("runs", "job")["attempts"][::-1]
    assert [(each["outcome"], each["failed_host"]) for each in attempts] == [
        ("OUTCOME_HUNG", "n1"),
        ("OUTCOME_WORKER_FAILED", "n2"),
        ("OUTCOME_WORKER_FAILED", "n2"),
        ("OUTCOME_HOST_LOST", "n3"),
        ("OUTCOME_SUCCEEDED", ""),
    ]
    assert "uncorrectable ECC" in attempts[1]["cause"] and "in meet_faults" in hosts[1].log

"""deploy/slurm/train.sbatch under a real Slurm: four nodes of two GPUs, two nodes to a switch."""

import os
import re
import signal
import socket
import sys

import pytest

from harness.clusters import cluster
from harness.paths import ROOT, missing, ml_python, tool
from harness.waiting import eventually

pytestmark = pytest.mark.heavy

# Says where it is and which signals it gets, and runs until there is a file `stop`.
WORKER = """
import os, signal, time

def say(text):
    os.write(1, f"{text}\\n".encode())

def note(number, _):
    say(f"rank {rank} got {signal.Signals(number).name}")
    if number == signal.SIGTERM:
        deadline.append(time.monotonic() + 1)

rank, deadline = os.environ["RANK"], []
signal.signal(signal.SIGUSR1, note)
signal.signal(signal.SIGTERM, note)
say(f"rank {rank} of {os.environ['WORLD_SIZE']} on {os.environ['SLURMD_NODENAME']}")
while not os.path.exists("stop"):
    if deadline and time.monotonic() > deadline[0]:
        os._exit(143)
    time.sleep(0.05)
"""

# Fits a line by gradient descent, with each rank's own data, and resumes from its checkpoint.
TRAIN = """
import os, time, torch, torch.distributed as dist

dist.init_process_group("gloo")
rank, node = dist.get_rank(), os.environ["SLURMD_NODENAME"]
step, weight = torch.load("saved") if os.path.exists("saved") else (0, torch.zeros(1))
os.write(1, f"rank {rank} of 2 on {node} from step {step}\\n".encode())
dist.barrier()
while step < 40:
    while step == 10 and not os.path.exists("go-on"):
        time.sleep(0.05)
    gradient = (rank + 1) ** 2 * (weight - 3)
    dist.all_reduce(gradient)
    step, weight = step + 1, weight - 0.01 * gradient
    if rank == 0:
        torch.save((step, weight), "next")
        os.replace("next", "saved")
        os.write(1, f"step {step}: {weight.item():.4f}\\n".encode())
dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def slurm():
    tool("slurmctld")
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        missing("a loopback address for this machine's name, where Slurm would listen,")
    with cluster("slurm", ["munged", "slurmctld", "slurmd", "sbatch"], 4, 2) as made:
        yield made


class Batch:
    def __init__(self, slurm, daemon, folder, flags, command, env):
        self.slurm, self.daemon, self.folder = slurm, daemon, folder
        env = {"TOPOD_SERVER": daemon.address, "TOPOD_ADDRESS": "127.0.0.1"} | env
        words = "--parsable", "--output=out", "--open-mode=append", *flags
        script = ROOT / "deploy/slurm/train.sbatch"
        self.id = slurm.run("sbatch", *words, script, *command, env=env, cwd=folder).stdout.strip()
        self.job = f"slurm-{self.id}"

    @property
    def output(self):
        return (self.folder / "out").read_text() if (self.folder / "out").exists() else ""

    def field(self, name):
        shown = self.slurm.run("scontrol", "show", "job", self.id).stdout
        return re.search(rf"\s{name}=(\S*)", shown)[1]

    def lines(self, pattern, count):
        def found():
            matches = re.findall(pattern, self.output, re.M)
            assert len(matches) >= count or not self.ended(), self.output
            return len(matches) >= count and matches

        return eventually(found, f"{count} of {pattern}", timeout=180)

    def nodes(self, ranks, earlier=0):
        """The node of each rank, once so many have started after the earlier ones."""
        started = self.lines(r"^rank (\d+) of \d+ on (\w+)", earlier + ranks)[earlier:]
        return [node for _, node in sorted(started)]

    def ended(self):
        return self.field("JobState") in ("COMPLETED", "FAILED", "CANCELLED", "NODE_FAIL")

    def finish(self):
        (self.folder / "stop").touch()
        eventually(self.ended, "the job to end", timeout=180)
        return self.field("JobState")

    def launcher(self, node):
        """The pid of this job's `topoctl exec` on a node."""
        for pid in filter(str.isdigit, os.listdir("/proc")):
            try:
                with open(f"/proc/{pid}/environ", "rb") as file:
                    env = file.read().decode(errors="replace").split("\0")
                with open(f"/proc/{pid}/comm") as file:
                    program = file.read().strip()
            except OSError:
                continue
            mine = {f"SLURMD_NODENAME={node}", f"TOPOD_SERVER={self.daemon.address}"} <= set(env)
            if mine and program == "topoctl":
                return int(pid)
        raise AssertionError(f"no launcher on {node}")


@pytest.fixture
def sbatch(slurm, start_daemon, tmp_path):
    daemon, jobs = start_daemon("--grace-period", "1s"), []

    def submit(*flags, command=(sys.executable, "-c", WORKER), **env):
        jobs.append(Batch(slurm, daemon, tmp_path, flags, command, env))
        return jobs[-1]

    yield submit
    for job in jobs:
        print(job.output)
        slurm.run("scancel", job.id, check=False)
    eventually(lambda: not slurm.run("squeue", "-h").stdout, "the nodes to be free")
    slurm.run("scontrol", "update", "nodename=gpu[1-4]", "state=resume", check=False)


@pytest.mark.parametrize(
    ("flags", "ranks"),
    [
        ("--gres=gpu:2", 8),
        ("-N2", 4),
        ("-N2 --gpus-per-node=1", 2),
        ("-N2 --gpus=3", 3),
        ("-N2 --ntasks-per-node=2 --gpus-per-task=1", 4),
        ("-N2 --ntasks=3 --gpus-per-task=1", 3),
    ],
)
def test_there_is_a_rank_for_each_gpu_however_they_were_asked_for(sbatch, flags, ranks):
    batch = sbatch(*flags.split())
    assert batch.finish() == "COMPLETED"
    started = re.findall(rf"^rank (\d) of {ranks} ", batch.output, re.M)
    assert sorted(map(int, started)) == list(range(ranks))
    assert not batch.daemon.connect().call("ListJobs").jobs


def test_a_tensor_group_stays_under_one_switch_and_the_extra_node_is_a_spare(sbatch):
    batch = sbatch("-N3", "--nodelist=gpu[2-4]", "--gres=gpu:2", TP=4, SPEC="--keep-together tp")
    assert batch.nodes(4) == ["gpu3", "gpu3", "gpu4", "gpu4"]
    eventually(lambda: batch.daemon.ctl_json("status", batch.job)["spare"]["names"] == "gpu2")
    assert batch.finish() == "COMPLETED"


def test_sizes_that_do_not_fit_are_refused_at_once(sbatch):
    batch = sbatch("-N2", "--gres=gpu:2", TP=4, SPARES=1)
    assert batch.finish() == "FAILED" and "do not fit the 2 GPUs" in batch.output


def test_a_failed_run_stays_for_status(sbatch):
    batch = sbatch("-N2", "--gres=gpu:2", command=["sh", "-c", "exit 3"], TOPOD_MAX_RESTARTS=0)
    assert (batch.finish(), batch.field("ExitCode")) == ("FAILED", "3:0")
    run = batch.daemon.ctl_json("status", batch.job)["run"]
    assert run["state"] == "RUN_STATE_FAILED" and "exited with code 3" in run["cause"]


@pytest.mark.parametrize(("code", "state"), [(0, "COMPLETED"), (3, "FAILED")])
def test_a_node_that_misses_the_run_does_not_hold_the_allocation(sbatch, code, state):
    flags = "-N3", "--nodelist=gpu[1-3]", "--gres=gpu:2"
    check = "test $SLURMD_NODENAME != gpu3 || sleep 600"
    batch = sbatch(*flags, command=["sh", "-c", f"exit {code}"], SPARES=1, TOPOD_CHECK=check)
    assert (batch.finish(), batch.field("ExitCode")) == (state, f"{code}:0")


def test_each_worker_gets_each_signal_once(sbatch, slurm):
    batch = sbatch("-N2", "--gres=gpu:2")
    batch.nodes(4)
    for sent in range(1, 5):
        slurm.run("scancel", "--signal=USR1", batch.id)
        batch.lines("got SIGUSR1", 4 * sent)
    slurm.run("scancel", batch.id)
    eventually(batch.ended, "the job to end")
    for rank in range(4):
        got = re.findall(rf"^rank {rank} got (\w+)", batch.output, re.M)
        assert got == ["SIGUSR1"] * 4 + ["SIGTERM"]


@pytest.mark.parametrize("how", ["replace", "kill"])
def test_a_run_that_a_spare_finishes_is_completed(sbatch, how):
    batch = sbatch("-N3", "--gres=gpu:2", SPARES=1)
    before = batch.nodes(4)
    eventually(lambda: batch.daemon.ctl_json("status", batch.job)["spare"]["names"])
    if how == "replace":
        batch.daemon.ctl("replace", batch.job, before[2])
    else:
        os.kill(batch.launcher(before[2]), signal.SIGKILL)
    after = batch.nodes(4, earlier=4)
    assert after[:2] == before[:2] and after[2] not in before
    assert batch.finish() == "COMPLETED"


def test_a_requeued_job_starts_afresh_on_other_nodes(sbatch, slurm):
    batch = sbatch("-N2", "--gres=gpu:2")
    before = batch.nodes(4)
    first = batch.daemon.ctl_json("status", batch.job)["run"]["id"]
    drained = "nodename=" + ",".join(set(before))
    slurm.run("scontrol", "update", drained, "state=drain", "reason=test")
    slurm.run("scontrol", "requeue", batch.id)
    eventually(lambda: batch.field("JobState") == "PENDING", "the job to wait")
    slurm.run("scontrol", "update", f"jobid={batch.id}", "starttime=now")
    assert not set(batch.nodes(4, earlier=4)) & set(before)
    run = batch.daemon.ctl_json("status", batch.job)["run"]
    assert run["id"] != first and run["restart_count"] == 0
    assert batch.finish() == "COMPLETED"


def test_pytorch_trains_through_the_loss_of_a_node(sbatch, slurm, tmp_path):
    command = ml_python(), "-c", TRAIN
    batch = sbatch("-N3", "--gres=gpu:1", command=command, SPARES=1, GLOO_SOCKET_IFNAME="lo")
    lost = batch.nodes(2)[1]
    if lost == batch.field("BatchHost"):  # Slurm ends a job with the node that runs its script
        lost = batch.nodes(2)[0]
    batch.lines("^step 10:", 1)
    os.kill(batch.launcher(lost), signal.SIGKILL)
    slurm.run("scontrol", "update", f"nodename={lost}", "state=down", "reason=test")
    assert lost not in batch.nodes(2, earlier=2)
    (tmp_path / "go-on").touch()
    assert batch.finish() == "COMPLETED"
    assert batch.output.count("from step 10") == 2
    assert f"step 40: {3 * (1 - 0.95**40):.4f}" in batch.output

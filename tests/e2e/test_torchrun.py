"""Stock torchrun with `--rdzv-backend topod`, and the package as pip installs it."""

import pathlib
import shutil
import subprocess

import pytest

from harness.package import PACKAGE
from harness.paths import clean_environment, ml_python
from harness.waiting import PATIENCE, eventually
from harness.wire import job_spec

pytestmark = pytest.mark.heavy

TRAIN = """
import os, torch, torch.distributed as dist
from torch.distributed.elastic.multiprocessing.errors import record
import topod

@record
def main():
    dist.init_process_group("gloo")
    total, restarts = torch.tensor([dist.get_rank()]), os.environ["TORCHELASTIC_RESTART_COUNT"]
    dist.all_reduce(total)
    if dist.get_rank() == 2 and restarts == "0":
        raise ValueError("loss is NaN")
    dist.barrier()
    device = topod.connect().rank().device
    os.write(1, f"= {dist.get_rank()} {device} {int(total)} {restarts}\\n".encode())
    dist.destroy_process_group()

main()
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shutil.copytree(PACKAGE, folder / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--quiet"]
    install = [ml_python(), "-m", "pip", "install", *offline, "--target", folder / "site"]
    subprocess.run([*install, folder / "source"], check=True)
    return folder / "site"


@pytest.fixture
def torchrun(site, daemon, tmp_path):
    started = []

    def start(host, *args):
        program = pathlib.Path(ml_python()).with_name("torchrun")
        backend = ["--rdzv-backend", "topod", "--rdzv-endpoint", daemon.address, "--rdzv-id", "job"]
        env = {"TOPOD_HOST": host, "TOPOD_ADDRESS": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
        with open(tmp_path / host, "w") as output:
            started.append(
                subprocess.Popen(
                    [program, *backend, *map(str, args)],
                    env=clean_environment(PYTHONPATH=site, **env),
                    cwd=tmp_path,
                    stdout=output,
                    stderr=output,
                )
            )
        process = started[-1]

        def exits(code):
            found, output = process.wait(5 * PATIENCE), (tmp_path / host).read_text()
            assert found == code, output
            return output

        return exits

    yield start
    for process in started:
        process.terminate()
        process.wait()


def results(output):
    return sorted(line[2:] for line in output.splitlines() if line.startswith("= "))


def test_workers_get_topods_ranks_and_restart_together(client, torchrun, tmp_path):
    client.apply(job_spec(dp=3, hosts="b,a,spare", devices_per_host=2))
    (tmp_path / "train.py").write_text(TRAIN)
    flags = "--nnodes", 2, "--nproc-per-node", 2, "--max-restarts", 1, "train.py"
    spare = torchrun("spare", *flags)
    eventually(lambda: client.call("GetStatus", job="job").spare.count, timeout=5 * PATIENCE)
    a, b = torchrun("a", *flags), torchrun("b", *flags)
    assert results(b(0)) == ["0 b/0 3 1", "1 b/1 3 1"]
    assert results(a(0)) == ["2 a/0 3 1"]
    assert results(spare(0)) == []
    run = client.call("GetStatus", job="job").run
    assert (run.restart_count, run.end_unix_ms > 0) == (1, True)


def test_a_failure_ends_every_host_with_its_cause(client, torchrun):
    client.apply(job_spec(dp=2))
    command = "--no-python", "sh", "-c", "[ $RANK = 1 ] && exit 7; exec sleep 600"
    for exits in [torchrun(host, *command) for host in ("n10", "n9")]:
        assert "job job failed: n10: rank 1 exited with code 7" in exits(1)

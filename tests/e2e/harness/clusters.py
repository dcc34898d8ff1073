"""A real Slurm and a real Kubernetes control plane, on loopback. ../clusters has their scripts."""

import contextlib
import os
import pathlib
import subprocess
import sys
import tempfile

from .paths import TOPOCTL, clean_environment, tool
from .waiting import PATIENCE

SCRIPTS = pathlib.Path(__file__).parents[1] / "clusters"


class Cluster:
    def __init__(self, kind, home, programs):
        self.script = [sys.executable, "-B", SCRIPTS / f"{kind}.py"]
        self.home = pathlib.Path(home)
        folders = [os.path.dirname(tool(name)) for name in programs]
        path = [str(TOPOCTL.parent), os.environ["PATH"], *folders]
        self.env = {
            name: value
            for name, value in clean_environment(PATH=os.pathsep.join(path), HOME=home).items()
            if not name.startswith(("HELM_", "KUBE", "SBATCH_", "XDG_"))
        }

    def run(self, *command, check=True, env=None, **options):
        """Runs a program against this cluster, and no other."""
        result = subprocess.run(
            list(map(str, command)),
            env=self.env | {name: str(value) for name, value in (env or {}).items()},
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
            **options,
        )
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result

    def manage(self, verb, *words):
        return self.run(*self.script, verb, self.home / "c", *words).stdout


@contextlib.contextmanager
def cluster(kind, programs, *sizes):
    """Skips the test where one of the programs is absent."""
    # Not under pytest's folder, whose path is too long for the sockets.
    with tempfile.TemporaryDirectory(prefix=kind) as home:
        made = Cluster(kind, home, programs)
        name, value = made.manage("up", *sizes).strip().split("=")
        made.env[name] = value
        try:
            yield made
        finally:
            made.manage("down")

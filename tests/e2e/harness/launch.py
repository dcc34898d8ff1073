"""`topoctl exec` in the background, as on the hosts of a cluster."""

import contextlib
import itertools
import pathlib
import subprocess

import pytest

from .paths import TOPOCTL, clean_environment
from .waiting import PATIENCE, eventually

# What exec would take from the machine that runs the tests.
AMBIENT = ("JOB_COMPLETION_INDEX", "POD_IP", "SLURMD_NODENAME", "OMP_NUM_THREADS")


def sh(script):
    return ["sh", "-c", script]


def is_alive(pid):
    """Whether the process exists and has not exited."""
    try:
        stat = pathlib.Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False
    return stat.rpartition(") ")[2][0] != "Z"


def descendants(pid):
    """The names of the processes below this one, by their ids, parents first."""
    stats = {}
    for path in pathlib.Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            name, _, rest = path.read_text().partition("(")[2].rpartition(") ")
            stats[int(path.parent.name)] = name, int(rest.split()[1])
    found = [pid]
    for parent in found:
        found += [each for each in stats if stats[each][1] == parent]
    return {each: stats[each][0] for each in found[1:]}


class Background:
    """One topoctl, with its output in files. It runs in the folder above `folder`."""

    def __init__(self, folder, server, args, env, program=TOPOCTL):
        self.folder = folder
        folder.mkdir()
        base = clean_environment(TOPOD_SERVER=server, CUDA_VISIBLE_DEVICES=-1)
        with open(folder / "out", "ab") as out, open(folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [program, *map(str, args)],
                env={name: value for name, value in base.items() if name not in (*AMBIENT, *env)}
                | {name: str(value) for name, value in env.items() if value is not None},
                cwd=folder.parent,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=log,
                start_new_session=True,
            )

    @property
    def lines(self):
        """The whole lines on its standard output, and its workers'."""
        return (self.folder / "out").read_text().split("\n")[:-1]

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def _wait_for(self, condition, what):
        def found():
            exited = self.process.poll() is not None
            result = condition()
            assert result or not exited, f"topoctl exited before {what}:\n{self.log}"
            return result

        return eventually(found, what)

    def wait_for_lines(self, count):
        self._wait_for(lambda: len(self.lines) >= count, f"{count} lines of output")
        return self.lines

    def wait_for_log(self, text):
        self._wait_for(lambda: text in self.log, f"{text} in the log")
        return self

    def exits(self, code=0, *words):
        """Waits, holds that it exits so and has logged these words, and returns its lines."""
        assert self.process.wait(2 * PATIENCE) == code, self.log
        assert [word for word in words if word not in self.log] == [], self.log
        return self.lines

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def background(tmp_path):
    """`background(daemon.address, "watch", "job")`. What still runs after the test is killed."""
    numbers, started = itertools.count(), []

    def start(server, *args, env=None, program=TOPOCTL):
        folder = tmp_path / f"topoctl-{next(numbers)}"
        started.append(Background(folder, server, args, env or {}, program))
        return started[-1]

    yield start
    for each in started:
        each.kill()


@pytest.fixture
def launch(background, request):
    """`launch("gpu1", sh("echo $RANK"), "--devices", 2)` runs exec for the job named "job"."""

    def start(host, command, *flags, server=None, **options):
        server = server or request.getfixturevalue("daemon").address
        named = ["--host", host] if host else []
        return background(server, "exec", "job", *named, *flags, "--", *command, **options)

    return start

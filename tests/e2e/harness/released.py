"""The last release, built from the repository's history into the build folder."""

import fcntl
import os
import subprocess
import tempfile
import types

import pytest

from .paths import BUILD, ROOT

COMMIT = "97515308524469d701f18db5f2b5fd9cf452f7e1"  # 0.1.0
TARGETS = {"topod": "server/topod", "topoctl": "client/cli/topoctl", "worker": "examples/worker"}


def _run(*command, **options):
    result = subprocess.run(command, capture_output=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
    return result.stdout


def _in_history():
    asked = ["git", "-C", ROOT, "cat-file", "-e", COMMIT]
    return (ROOT / ".git").exists() and subprocess.run(asked, capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def released():
    """The paths of its `source`, its `build` and each of TARGETS."""
    if not _in_history():
        pytest.skip(f"the release, {COMMIT[:7]}, is not in this checkout's history")
    source = BUILD / f"released-{COMMIT[:7]}"
    build = source / "build"
    with open(BUILD / "released.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not source.exists():
            unpacked = tempfile.mkdtemp(dir=BUILD)
            _run("tar", "-xC", unpacked, input=_run("git", "-C", ROOT, "archive", COMMIT))
            os.rename(unpacked, source)
        if not (build / "build.ninja").exists():
            _run(
                "meson",
                "setup",
                "-Dtests=false",
                "-Doptimization=0",
                "-Ddebug=false",
                build,
                source,
            )
        _run("ninja", "-C", build, *TARGETS.values())
    programs = {name: build / target for name, target in TARGETS.items()}
    return types.SimpleNamespace(source=source, build=build, **programs)

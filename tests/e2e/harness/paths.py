"""Where the programs under test, the optional tools and the shared material are."""

import os
import pathlib
import shutil

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[3]
BUILD = pathlib.Path(os.environ.get("TOPOD_TEST_BUILD", ROOT / "build")).resolve()
TOPOD = BUILD / "server" / "topod"
TOPOCTL = BUILD / "client" / "cli" / "topoctl"
SHARED = ROOT.parent / "shared"
# Where .ci/run installs what the distribution lacks.
CI_CACHE = pathlib.Path(os.environ.get("TOPOD_CI_CACHE", pathlib.Path.home() / ".cache/topod-ci"))
# The build's sanitizers, such as "address,undefined"; empty for none. They inflate memory figures.
SANITIZE = os.environ.get("TOPOD_TEST_SANITIZE", "")


def shared(relative):
    """A path in the shared material. Skips the test where that is absent."""
    if not (SHARED / relative).exists():
        pytest.skip(f"../shared/{relative} is absent")
    return SHARED / relative


def missing(what):
    """Skips the test, or in CI fails it."""
    (pytest.fail if os.environ.get("TOPOD_TEST_REQUIRE_TOOLS") else pytest.skip)(
        f"{what} is absent"
    )


def tool(name):
    """An optional program. Where it is absent the test is skipped, but fails in CI."""
    more = f"{CI_CACHE}/tools/bin:{CI_CACHE}/kubernetes/bin:/usr/sbin"
    return shutil.which(name) or shutil.which(name, path=more) or missing(name)


def ml_python():
    """A Python that has torch, jax, safetensors, onnx and grpcio. Optional, as for `tool`."""
    python = CI_CACHE / "ml/bin/python"
    return str(python) if python.exists() else missing("the Python with torch and jax")


def clean_environment(**extra):
    """This process's environment, less what would steer a program under test or its gRPC."""
    steering = ("TOPOD_", "SLURM_", "NOTIFY_SOCKET")
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(steering) and not name.lower().endswith("_proxy")
    } | {name: str(value) for name, value in extra.items()}

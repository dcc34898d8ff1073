"""A program that was built against a released libtopod keeps working."""

import re
import struct
import subprocess

import pytest

from harness import abi
from harness.paths import BUILD

pytestmark = pytest.mark.skipif(struct.calcsize("P") != 8, reason="the stored layouts are 64-bit")

LIBRARY = BUILD / "client/lib/libtopod.so"


def output(*command):
    return subprocess.run([*command, LIBRARY], capture_output=True, text=True, check=True).stdout


def test_the_header_keeps_the_stored_interface():
    now = abi.describe()
    assert abi.breaks(abi.stored(), now) == []
    assert now == abi.stored(), abi.__doc__


def test_the_library_exports_the_stored_functions_and_nothing_else():
    stored = re.findall(r"^function .*?(topod_\w+)\(", "\n".join(abi.stored()), flags=re.MULTILINE)
    exported = [line.split()[-1] for line in output("nm", "-D", "--defined-only").splitlines()]
    assert sorted(exported) == sorted(["TOPOD_0", *(f"{name}@@TOPOD_0" for name in stored)])
    assert "[libtopod.so.0]" in output("readelf", "-d")


@pytest.mark.parametrize(
    ("before", "after", "breaking"),
    [
        ("} topod_stride;", "uint64_t more; } topod_stride;", False),
        ("} topod_vllm_layout;", "bool more; } topod_vllm_layout;", True),
        ("} topod_error;", "uint64_t more; } topod_error;", True),
        ("uint32_t step;", "uint64_t more; uint32_t step;", True),
        ("uint32_t step;", "int32_t step;", True),
        ("TOPOD_STEP_RUN = 2", "TOPOD_STEP_RUN = 9", True),
        ("topod_version(void)", "topod_version(int part)", True),
        ("topod_free(const void *result)", "topod_free(const void *what)", False),
    ],
)
def test_the_guard_tells_a_break_from_an_addition(before, after, breaking, tmp_path):
    text = abi.HEADER.read_text()
    assert before in text
    (tmp_path / "topod.h").write_text(text.replace(before, after))
    assert bool(abi.breaks(abi.stored(), abi.describe(tmp_path / "topod.h"))) == breaking

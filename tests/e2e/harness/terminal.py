"""topoctl with a terminal for its output."""

import contextlib
import os
import pty
import subprocess

from .paths import TOPOCTL, clean_environment
from .waiting import PATIENCE


def on_terminal(*args, server, **env):
    """Returns the exit code, and all that the terminal was sent."""
    ours, theirs = pty.openpty()
    settings = {"TOPOD_SERVER": server, "TERM": "xterm", "NO_COLOR": ""} | env
    with subprocess.Popen(
        [TOPOCTL, *map(str, args)],
        env=clean_environment(**settings),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    ) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # EIO is how a terminal ends
            while piece := os.read(ours, 65536):
                shown += piece
        os.close(ours)
        return process.wait(PATIENCE), shown.decode()

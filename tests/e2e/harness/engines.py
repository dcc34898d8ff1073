"""A program for exec to start in place of an engine or a worker, which says what it was given."""

import json
import sys

VISIBLE = {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}

# It prints its flags, variables and pid as one object, and stays unless it has --once.
_SCRIPT = """
import json, os, signal, sys
given = dict(zip(sys.argv[1:], [*sys.argv[2:], ""]))
os.write(1, json.dumps(given | dict(os.environ) | {"pid": os.getpid()}).encode() + b"\\n")
if "--once" not in given:
    signal.pause()
"""
ECHO = [sys.executable, "-S", "-c", _SCRIPT, "serve", "model"]


def engine_starts(host, count):
    """Waits until the host has started ECHO so many times, and returns what each said."""
    return [json.loads(line) for line in host.wait_for_lines(count)]

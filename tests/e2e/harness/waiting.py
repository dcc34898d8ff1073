"""Waiting for a condition. The time-outs only end a test that has already failed."""

import time

PATIENCE = 60


def eventually(condition, what="the condition", timeout=PATIENCE):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value

"""topoctl exec: each signal reaches a worker once, and a kill is said aloud."""

import os
import signal
import sys

import pytest

from harness.launch import descendants, sh
from harness.wire import job_spec

# A wake-up descriptor gets a byte for each delivery, where handlers may run once for several. It
# ends a second after SIGTERM, which is long after a copy would have come.
COUNT = """
import os, select, signal
near, far = os.pipe()
os.set_blocking(far, False)
signal.set_wakeup_fd(far)
for number in signal.SIGUSR1, signal.SIGTERM:
    signal.signal(number, lambda *_: None)
os.write(1, b"ready\\n")
patience = None
while select.select([near], [], [], patience)[0]:
    number = signal.Signals(os.read(near, 1)[0])
    os.write(1, number.name.encode() + b"\\n")
    patience = 1 if number == signal.SIGTERM else patience
"""


@pytest.mark.parametrize("aim", ["exec", "exec first", "exec last"])
def test_a_signal_reaches_each_worker_once(aim, client, launch):
    client.apply(job_spec(dp=2))
    host = launch("a", [sys.executable, "-c", COUNT], "--devices", 2)
    host.wait_for_lines(2)
    own, others = [host.process.pid], list(descendants(host.process.pid))
    pids = {"exec": own, "exec first": own + others, "exec last": others[::-1] + own}[aim]
    for count, number in (4, signal.SIGUSR1), (6, signal.SIGTERM):
        for pid in pids:
            os.kill(pid, number)
        host.wait_for_lines(count)
    assert host.exits(143)[2:] == ["SIGUSR1"] * 2 + ["SIGTERM"] * 2


def test_a_kill_after_the_time_out_is_said_aloud(client, launch):
    client.apply(job_spec(dp=3))
    script = "[ $RANK = 0 ] || trap '' TERM; echo; exec sleep 600"
    host = launch("a", sh(script), "--devices", 3, env={"TOPOD_STOP_TIMEOUT": "1s"})
    host.wait_for_lines(3)
    host.process.terminate()
    host.exits(143, "did not stop within 1s (--stop-timeout); killed ranks 1-2 with SIGKILL")


def test_a_worker_that_is_stopped_is_woken_to_hear_that_it_should_end(client, launch):
    client.apply(job_spec())
    host = launch("a", sh("trap 'exit 42' TERM; echo $$; kill -STOP $$"), "--stop-timeout", "1h")
    host.wait_for_lines(1)
    host.process.terminate()
    host.exits(42)


def test_the_keeper_does_not_answer_to_execs_command_line(client, launch):
    client.apply(job_spec())
    host = launch("a", sh("cat /proc/$PPID/cmdline | tr '\\0' ' '; echo"))
    assert host.exits()[0].split()[:3] == ["topod-keeper", "--", "sh"]

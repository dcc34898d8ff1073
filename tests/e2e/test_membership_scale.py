"""A launch of 131,072 ranks."""

import random

from harness.paths import SANITIZE
from harness.swarm import Swarm
from harness.wire import job_spec

HOSTS = 2048 if SANITIZE else 16384


def test_thousands_of_hosts_join_and_start_together(daemon, client):
    client.apply(job_spec(tp=8, dp=HOSTS))
    before_kib = daemon.memory_kib()
    numbers = random.Random(3).sample(range(HOSTS), HOSTS)
    ready = {"attempt": 1, "state": "WORKER_STATE_READY", "master_port": 29500}
    with Swarm(daemon.address) as swarm:
        for number in numbers:
            host = {"name": f"n{number}", "process_id": "p", "devices": 8}
            host["location"] = [f"leaf{number // 32}"]
            swarm.open("Join", job="job", host=host, report=ready)
        swarm.until(lambda stream: stream.latest.run.attempt == 1)

        for number, stream in zip(numbers, swarm.streams, strict=True):
            assert stream.latest.ranks == list(range(8 * number, 8 * number + 8))
        assert sum(stream.count for stream in swarm.streams) < 20 * HOSTS
        status = client.call("GetStatus", job="job")
        assert (status.present.names, status.revision) == (f"n[0-{HOSTS - 1}]", 2)
        assert SANITIZE or daemon.memory_kib("VmHWM") - before_kib < 8 * HOSTS

"""An allocation fails somewhere in a job's life. Hosts that reconnect still get through it."""

import itertools
import os
import struct

import grpc

from harness.hosts import Host, enum_name, watch
from harness.waiting import eventually
from harness.wire import job_spec
from test_allocation_failures import HONEST, starved  # noqa: F401

# A failure may cost half a second, so only the long run tries every one.
STRIDE = 1 if os.environ.get("TOPOD_TEST_LONG") else 97


def keep(stream, reopen, condition):
    """Returns a stream whose latest reply meets `condition`."""
    while True:
        try:
            stream.until(condition)
            return stream
        except grpc.RpcError as error:
            assert error.code().name in HONEST, error.details()
            stream = reopen(stream)


def live(starved, job):  # noqa: F811
    client = starved.client

    def rejoin(host):
        assert starved.daemon.process.poll() is None, starved.daemon.log
        return host.reconnect(client)

    ready = {"attempt": 1, "state": "WORKER_STATE_READY", "master_port": 1}
    host = keep(Host(client, job, "a", ready), rejoin, lambda reply: reply.run.attempt)
    assert (host.ranks(), enum_name(host.replies[-1], "step")) == ([0], "RUN")
    watcher = keep(watch(client, job), lambda _: watch(client, job), lambda state: state.run.id)
    assert starved.insist("GetStatus", job=job).run.attempt == 1
    replaced = starved.insist("ReplaceHost", job=job, old_host="a", new_host="b", request_id="r")
    assert (replaced.revision, replaced.ranks) == (3, "0")
    keep(watcher, lambda _: watch(client, job), lambda state: state.run.cause).drop()
    eventually(lambda: host.ended)


def test_no_fault_of_memory_stops_a_launch(starved):  # noqa: F811
    for nth in itertools.count(1, STRIDE):
        starved.insist("ApplyJob", spec=job_spec(f"job{nth}"))
        struct.pack_into("q", starved.count, 0, nth)
        live(starved, f"job{nth}")
        (left,) = struct.unpack_from("q", starved.count)
        struct.pack_into("q", starved.count, 0, 0)
        if left > 0:
            assert nth > 1, "no allocation was failed"
            return

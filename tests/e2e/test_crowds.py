"""Very many callers at once, and very costly ones, beside those who must still be served."""

import contextlib
import resource

import pytest

from harness.frames import Connection, data, prefixed, request
from harness.paths import SANITIZE
from harness.waiting import eventually
from harness.wire import job_spec, message


def test_100_000_waits_on_absent_jobs_are_held_and_then_freed(daemon, client):
    client.apply(job_spec())
    descriptors = daemon.descriptors()
    template = request("GetRank", job="absent-0000000", worker={"rank": 0}, wait=True)
    with contextlib.ExitStack() as stack:
        for number in range(25):
            raw = stack.enter_context(Connection(daemon.address))
            opened = [raw.headers("GetRank") for _ in range(2)]
            # From the second call on, the headers are the same few references to HPACK's table.
            later = opened[1][1]
            streams = range(5, 8001, 2)
            opened += [(each, later[:5] + each.to_bytes(4, "big") + later[9:]) for each in streams]
            names = (b"%07d" % (number * 10_000 + stream) for stream, _ in opened)
            bodies = (template.replace(b"0000000", name) for name in names)
            raw.send(*(head + data(each, next(bodies)) for each, head in opened))
            raw.round_trip()
        assert client.call("GetRank", job="job", worker={"rank": 0}).revision == 1
        assert SANITIZE or daemon.memory_kib("VmHWM") < 600 * 1024
        client.apply(job_spec("absent-0240003"))
        assert raw.wait(3).code == "OK"
        assert not raw.replies[1].ended
    eventually(lambda: daemon.descriptors() <= descriptors, "the connections to be closed")


def test_16_000_connections_at_once_are_all_answered(daemon, client):
    count = 2_000 if SANITIZE else 16_000
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < count + 1_000:
        pytest.skip(f"the limit on open files is {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    client.apply(job_spec(dp=count))
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(Connection(daemon.address)) for _ in range(count)]
        template = message("GetRankRequest", {"job": "job"})
        for rank, raw in enumerate(crowd):
            template.worker.rank = rank
            raw.start("GetRank", prefixed(template.SerializeToString()))
        decode = type(message("GetRankResponse")).FromString
        assert [decode(raw.wait(1).body[5:]).rank for raw in crowd] == list(range(count))


def test_the_costliest_spec_and_query_do_not_stall_another_job(start_daemon):
    """On one loop and one connection, calls that are sent later are answered first."""
    daemon = start_daemon("--threads", 1)
    tensor = {"name": "l{layer}", "shape": [64], "dtype": "F32", "splits": [{"axes": ["tp"]}]}
    model = {"layers": 64, "tensors": [tensor]}
    hosts = 1 << (18 if SANITIZE else 20)
    costly = job_spec("costly", tp=4, dp=hosts // 4, hosts=f"{'h' * 240}[1-{hosts}]", model=model)
    daemon.connect().apply(job_spec())
    daemon.connect().apply(job_spec("costly", tp=2, dp=hosts // 2, model=model))
    for name, fields in [
        ("ApplyJob", {"spec": costly}),
        ("PlanReshard", {"job": "costly", "from_revision": 1, "page_size": 1}),
    ]:
        with Connection(daemon.address) as raw:
            stream = raw.start(name, request(name, **fields))
            raw.round_trip()
            assert raw.call("ListJobs", request("ListJobs")).code == "OK"
            assert (
                raw.call("GetRank", request("GetRank", job="job", worker={"rank": 0})).code == "OK"
            )
            assert not raw.replies[stream].ended
            assert raw.wait(stream).code == "OK"

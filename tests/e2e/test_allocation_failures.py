"""Each allocation of a change or a query fails in turn. The answer is right or an error, and the
daemon goes on with all that it acknowledged. Under ASan, nothing leaks either."""

import itertools
import mmap
import struct

import grpc
import pytest

from harness.paths import BUILD
from harness.waiting import eventually
from harness.wire import job_spec

TENSOR = {"name": "l{layer}.w", "shape": [64, 8], "dtype": "F32", "splits": [{"axes": ["tp"]}]}
MODEL = {"layers": 40, "tensors": [TENSOR]}
# Its request is decoded, and its reply encoded, in the pool.
LARGE_MODEL = {"tensors": [{"name": f"{n:x<1000}"} for n in range(70)]}
# A lost connection or stream is UNAVAILABLE or INTERNAL.
HONEST = {"RESOURCE_EXHAUSTED", "UNAVAILABLE", "INTERNAL"}


def spec(name="job", dp=1, model=MODEL):
    return job_spec(name, tp=2, dp=dp, hosts=f"n[1-{dp}]", devices_per_host=2, model=model)


class Starved:
    def __init__(self, start_daemon, folder):
        (folder / "count").write_bytes(bytes(8))
        with open(folder / "count", "r+b") as file:
            self.count = mmap.mmap(file.fileno(), 8)
        program = BUILD / "tests/starve/topod-starved"
        self.daemon = start_daemon(program=program, env={"STARVE_FILE": folder / "count"})
        self.client = self.daemon.connect()
        self.client.apply(spec())

    def attempt(self, method, **fields):
        """The reply, or None after an honest error."""
        try:
            return self.client.call(method, **fields)
        except grpc.RpcError as error:
            assert self.daemon.process.poll() is None, self.daemon.log
            assert error.code().name in HONEST, error.details()
            return None

    def insist(self, method, **fields):
        return eventually(lambda: self.attempt(method, **fields), f"{method} to recover")

    def each_failure(self, method, fields_of):
        """Yields each call's fields and its reply or None, until one needs fewer allocations."""
        for nth in itertools.count(1):
            fields = fields_of(nth)
            struct.pack_into("q", self.count, 0, nth)
            reply = self.attempt(method, **fields)
            (left,) = struct.unpack_from("q", self.count)
            struct.pack_into("q", self.count, 0, 0)
            yield fields, reply
            if left > 0:
                assert nth > 1, "no allocation was failed"
                return


@pytest.fixture
def starved(start_daemon, tmp_path):
    return Starved(start_daemon, tmp_path)


@pytest.mark.parametrize(
    ("name_of", "model"),
    [(lambda n: "job", MODEL), (lambda n: f"new{n}", MODEL), (lambda n: "job", LARGE_MODEL)],
    ids=["change", "create", "large"],
)
def test_an_apply_is_whole_or_absent_and_can_be_repeated(starved, name_of, model):
    def fields_of(nth):
        return {"spec": spec(name_of(nth), nth + 1, model), "request_id": str(nth)}

    made = {}
    for fields, reply in starved.each_failure("ApplyJob", fields_of):
        repeated = starved.insist("ApplyJob", **fields)
        assert reply in (None, repeated)
        job = repeated.job
        assert (
            job.revision
            == (made["job"].revision if "job" in made else int(job.spec.name == "job")) + 1
        )
        rank = starved.insist("GetRank", job=job.spec.name, worker={"rank": 0})
        assert (rank.revision, rank.rank_count) == (
            job.revision,
            2 * (int(fields["request_id"]) + 1),
        )
        made[job.spec.name] = job
    starved.daemon.stop()
    client = starved.daemon.start().connect()
    assert {name: client.call("GetJob", job=name).job for name in made} == made


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("GetShards", {"worker": {"device": "n1/1"}}),
        ("GetRank", {"worker": {"rank": 1}, "list_ranks": True}),
        ("GetTensor", {"name": "l3.w"}),
        ("GetGroups", {"axes": ["dp", "tp"], "list_ranks": True}),
        ("GetDevices", {}),
        ("PlanReshard", {"from_revision": 1}),
    ],
)
def test_a_query_is_right_or_refused(starved, method, fields):
    def fields_of(nth):
        # Of a revision that must be compiled again, so that this is starved too.
        return {"job": "job", "revision": nth % 7 + 1, **fields}

    for dp in range(2, 10):
        starved.client.apply(spec(dp=dp))
    for asked, reply in starved.each_failure(method, fields_of):
        assert reply in (None, starved.insist(method, **asked))

"""What each server is asked, and the proof that its replies are right.

Every question is first asked once, and the reply is checked here against an answer worked out
independently. While the server is measured, each reply must then have exactly those bytes.
"""

import contextlib
import dataclasses
import itertools
import random

import processes

from harness import wire

DEVICES_PER_HOST = 8
QUESTION_COUNT = 4096


def field(number, content):
    """A length-prefixed protobuf field, for the schemas of the peers."""
    size, prefix = len(content), bytes([number << 3 | 2])
    while size >= 0x80:
        prefix, size = prefix + bytes([size & 0x7F | 0x80]), size >> 7
    return prefix + bytes([size]) + content


def encode(name, **fields):
    return wire.message(name, fields).SerializeToString()


def decode(name, content):
    return wire.message(name).FromString(content)


@dataclasses.dataclass(frozen=True)
class Job:
    """A job in vLLM's layout, with hosts."""

    tp: int
    pp: int
    dp: int

    @property
    def name(self):
        return f"job-{self.ranks:07}"

    @property
    def ranks(self):
        return self.tp * self.pp * self.dp

    def spec(self):
        hosts = f"gpu[000000-{self.ranks // DEVICES_PER_HOST - 1:06}]"
        return wire.job_spec(self.name, self.tp, self.pp, self.dp, hosts, DEVICES_PER_HOST)

    def check(self, rank, content):
        reply = decode("GetRankResponse", content)
        host, local = divmod(rank, DEVICES_PER_HOST)
        assert (reply.rank, reply.rank_count, reply.node_rank) == (rank, self.ranks, host)
        assert (reply.device, reply.local_rank) == (f"gpu{host:06}/{local}", local)
        groups = {group.name: group for group in reply.groups}
        axes = {"tp": (self.tp, 1), "pp": (self.pp, self.tp), "dp": (self.dp, self.tp * self.pp)}
        for name, (size, step) in axes.items():
            group, index = groups[name], rank // step % size
            assert (group.size, group.index, group.first_rank) == (size, index, rank - index * step)
            strides = [(stride.size, stride.step) for stride in group.strides if stride.size > 1]
            assert strides == [(size, step)] * (size > 1)


USUAL_JOB = Job(tp=8, pp=16, dp=1024)
SERVERS = ["topod", "floor", "grpc++ async", "grpc++ callback", "etcd"]
# The peers check no caller, so neither does the topod of the targets. These two are for comparison.
CHECKING, ONE_LOOP = "topod, checking users", "topod, one loop"
FLAGS = {"topod": ["--insecure"], CHECKING: [], ONE_LOOP: ["--insecure", "--threads", 1]}


@dataclasses.dataclass
class Target:
    """A server, with requests and the replies that they must get."""

    server: processes.Server
    path: str
    requests: list
    replies: list = dataclasses.field(default_factory=list)
    ca: object = None

    @contextlib.contextmanager
    def load(self, scratch, connections=1, streams=1):
        arguments = (self.server.address, self.path, self.requests, connections, streams, self.ca)
        with processes.load(scratch, *arguments) as load:
            if self.replies:
                load.expect(self.replies)
            yield load

    def prove(self, scratch, check):
        """`check` takes a request's index and its reply."""
        with self.load(scratch, streams=16) as load:
            load.call(len(self.requests))
            self.replies = load.replies()
        for index, reply in enumerate(self.replies):
            check(index, reply)
        return self


def ranks_of(scratch, server, job=USUAL_JOB, authority=None):
    """GetRank, for ranks all over the job."""
    with server.daemon.connect(credentials=authority and authority.credentials()) as client:
        client.apply(job.spec())
    different = random.Random(1).sample(range(job.ranks), min(job.ranks, QUESTION_COUNT))
    ranks = list(itertools.islice(itertools.cycle(different), QUESTION_COUNT))
    requests = [encode("GetRankRequest", job=job.name, worker={"rank": rank}) for rank in ranks]
    target = Target(server, wire.path("GetRank"), requests, ca=authority and authority.cert)
    return target.prove(scratch, lambda index, reply: job.check(ranks[index], reply))


def _stored(scratch, server, path, request, stored):
    def check(_, reply):
        assert stored in reply and len(reply) < len(stored) + 80

    return Target(server, path, [request]).prove(scratch, check)


@contextlib.contextmanager
def serve(name, scratch, stored):
    """One of SERVERS, or of FLAGS, newly started. A peer returns `stored`."""
    if name in FLAGS:
        with processes.topod(scratch, *FLAGS[name]) as server:
            yield ranks_of(scratch, server)
    elif name == "etcd":
        with processes.etcd(scratch) as server:
            server.member.put("rank", stored)
            serializable = b"\x38\x01"
            request = field(1, b"rank") + serializable
            yield _stored(scratch, server, "/etcdserverpb.KV/Range", request, stored)
    elif name == "floor":
        # It reads none of this, but HTTP/2 has as much to do as for topod.
        request = encode("GetRankRequest", job=USUAL_JOB.name, worker={"rank": 99_999})
        with processes.peer(processes.PROGRAMS / "floor", scratch.file(stored)) as server:
            yield _stored(scratch, server, wire.path("GetRank"), request, stored)
    else:
        api = name.removeprefix("grpc++ ")
        with processes.peer(processes.PROGRAMS / "grpc-peer", api, scratch.file(stored)) as server:
            yield _stored(scratch, server, "/bench.Stored/Get", field(1, b"rank"), stored)

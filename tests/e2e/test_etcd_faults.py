"""Three replicas on three etcd members, under racing clients, while things break.

TOPOD_TEST_SEED picks the faults and their order. With TOPOD_TEST_LONG it goes on for minutes.
"""

import concurrent.futures
import contextlib
import itertools
import os
import random
import re
import signal
import threading
import time

import grpc
import pytest

from harness.history import Call, Placement, check
from harness.hosts import Host
from harness.replicas import BRISK, bulky_spec, chunks, history, until_answered
from harness.waiting import eventually
from harness.wire import Client, job_spec

SEED = int(os.environ.get("TOPOD_TEST_SEED", 1))
ROUNDS = 10 if os.environ.get("TOPOD_TEST_LONG") else 1
JOBS = ("red", "blue")
CALL_SECONDS = 2


class Cluster:
    """Each replica reaches each member through a relay of its own."""

    def __init__(self, etcd, new_daemon):
        self.etcd = etcd
        self.relays = [[etcd.relay(i) for i in range(len(etcd.members))] for _ in range(3)]
        self.replicas = []
        for relays in self.relays:
            url = etcd.url(addresses=[each.address for each in relays])
            flags = ("--store-lease", "2s", "--grace-period", "1s", "--keep-revisions", 10000)
            self.replicas.append(new_daemon("--store", url, *BRISK, *flags))
            self.replicas[-1].address = f"{etcd.host}:0"
            self.replicas[-1].start()

    def leader(self):
        return eventually(lambda: [each for each in self.etcd.members if each.is_leader()])[0]

    def follower(self):
        leader = self.leader()
        return next(each for each in self.etcd.members if each is not leader)

    # Each of these breaks something, and returns what mends it.

    def kill_replica(self, i):
        self.replicas[i].kill()
        return self.replicas[i].start

    def pause_replica(self, i):
        self.replicas[i].process.send_signal(signal.SIGSTOP)
        return lambda: self.replicas[i].process.send_signal(signal.SIGCONT)

    def cut_replica(self, i, requests=True):
        def mend():
            self.leader().compact()
            for relay in self.relays[i]:
                relay.reset()
                relay.heal()

        for relay in self.relays[i]:
            relay.cut(requests=requests)
        return mend

    def kill_member(self, member):
        member.kill()
        return member.start

    def pause_member(self, member):
        member.pause()
        return member.resume

    def cut_member(self, member):
        self.etcd.isolate(member)
        return self.etcd.heal

    def faults(self, rng):
        """One of each kind, in a random order."""
        kinds = [
            lambda: self.kill_replica(rng.randrange(3)),
            lambda: self.pause_replica(rng.randrange(3)),
            lambda: self.cut_replica(rng.randrange(3)),
            lambda: self.cut_replica(rng.randrange(3), requests=False),
            lambda: self.kill_member(self.leader()),
            lambda: self.pause_member(self.leader()),
            lambda: self.cut_member(self.leader()),
            lambda: rng.choice([self.kill_member, self.pause_member, self.cut_member])(
                self.follower()
            ),
        ]
        return rng.sample(kinds, len(kinds))


class Workload:
    """Clients that write, read and join through any replica, and record what they are told."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.calls, self.placements = [], []
        self.newest = dict.fromkeys(JOBS, 0)
        self.acknowledged = 0
        self._numbers = itertools.count(1)
        self._stopping = threading.Event()

    @contextlib.contextmanager
    def running(self):
        actors = [self.write] * 4 + [self.read] * 2 + [self.gather]
        with concurrent.futures.ThreadPoolExecutor(len(actors)) as pool:
            self._actors = [pool.submit(self._repeat, *pair) for pair in enumerate(actors)]
            try:
                yield
            finally:
                self._stopping.set()
        for actor in self._actors:
            actor.result()

    def wait_for_writes(self, count):
        goal = self.acknowledged + count
        eventually(
            lambda: self.acknowledged >= goal or any(each.done() for each in self._actors),
            "writes to be acknowledged",
        )

    def _repeat(self, index, act):
        rng = random.Random(f"{SEED}/{index}")
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(Client(each.address)) for each in self.cluster.replicas]
            while not self._stopping.wait(rng.uniform(0, 0.03)):
                act(rng, clients)

    @staticmethod
    def _try(call, *args, tolerated=(), **fields):
        """The reply, or else the error, which must be one that a fault can explain."""
        try:
            return call(*args, timeout=CALL_SECONDS, **fields), None
        except grpc.RpcError as error:
            assert error.code().name in ("UNAVAILABLE", "DEADLINE_EXCEEDED", *tolerated), error
            return None, error

    def write(self, rng, clients):
        job, size = rng.choice(JOBS), next(self._numbers)
        expected = self.newest[job] if rng.random() < 0.7 else 0
        spec = bulky_spec(job, 40, dp=size) if rng.random() < 0.1 else job_spec(job, dp=size)
        call = Call(job, time.monotonic(), spec=size, is_write=True, expected=expected)
        self.calls.append(call)
        fields = {"expected_revision": expected, "request_id": str(size)}
        for tries in range(1, rng.randint(2, 4)):
            reply, error = self._try(
                rng.choice(clients).apply, spec, tolerated=["ABORTED"], **fields
            )
            if reply:
                call.end, call.revision = time.monotonic(), reply.job.revision
                self.newest[job] = max(self.newest[job], call.revision)
                self.acknowledged += 1
                return
            if error.code().name == "ABORTED" or "was not stored" in error.details():
                call.refused = tries == 1
                return

    def read(self, rng, clients):
        client, call = rng.choice(clients), Call(rng.choice(JOBS), time.monotonic())
        query = {"job": call.job, "worker": {"rank": 0}, "freshness": {"newest": True}}
        if not self.newest[call.job]:
            return
        if rng.random() < 0.5:
            answer, _ = self._try(client.call, "GetRank", **query)
        else:
            reply, _ = self._try(client.call, "GetJob", job=call.job)
            answer = reply and reply.job
        if answer:
            call.end, call.revision, call.spec = (
                time.monotonic(),
                answer.revision,
                answer.rank_count,
            )
            self.newest[call.job] = max(self.newest[call.job], call.revision)
            self.calls.append(call)

    def gather(self, rng, clients):
        """Hosts race for the ranks of a new job, and then operators race to replace one."""
        job = f"gathering-{next(self._numbers)}"
        if not self._try(rng.choice(clients).apply, job_spec(job, dp=3))[0]:
            return
        hosts = [Host(rng.choice(clients), job, f"h{i}", timeout=CALL_SECONDS) for i in range(6)]
        with contextlib.suppress(grpc.RpcError):
            rng.choice(hosts).until(lambda reply: reply.ranks or reply.spare)
            old = clients[0].call("GetRank", job=job, worker={"rank": 0}, timeout=CALL_SECONDS).host
            swaps = [
                client.future("ReplaceHost", job=job, old_host=old, new_host=f"new{i}", timeout=2)
                for i, client in enumerate(clients)
            ]
            self.placements += [
                Placement(job, swap.result().revision, 0, swap.result().new_host)
                for swap in swaps
                if not swap.exception()
            ]
        for host in hosts:
            host.drop()
            self.placements += [
                Placement(job, reply.revision, rank, reply.host)
                for reply in list(host.replies)
                for rank in reply.ranks
            ]

    def verdict(self):
        clients = [each.connect() for each in self.cluster.replicas]
        stored = []
        for i, told in enumerate(set(self.placements)):
            fields = {"job": told.job, "revision": told.revision, "worker": {"rank": told.rank}}
            host = until_answered(clients[i % 3].call, "GetRank", **fields).host
            stored.append(Placement(told.job, told.revision, told.rank, host))
        # A replica's own write settles whatever it still had in doubt.
        for i, client in enumerate(clients):
            until_answered(client.apply, job_spec(f"last-{i}"), request_id="last")
        finals = [
            {(job, number): spec for job in JOBS for number, spec in history(client, job).items()}
            for client in clients
        ]
        return check(self.calls, self.placements + stored, finals)


def test_the_history_is_sound_whatever_the_faults(start_etcd, new_daemon):
    cluster = Cluster(start_etcd(size=3), new_daemon)
    workload, rng = Workload(cluster), random.Random(SEED)
    with workload.running():
        workload.wait_for_writes(10)
        eventually(lambda: any(each.revision > 2 for each in workload.placements), "a replacement")
        for _ in range(ROUNDS):
            for fault in cluster.faults(rng):
                mend = fault()
                time.sleep(rng.uniform(0, 3 if ROUNDS > 1 and rng.random() < 0.3 else 0.3))
                # No one fault stops the others from writing.
                workload.wait_for_writes(5)
                mend()
                workload.wait_for_writes(5)
    assert workload.verdict() == {}
    print(f"seed {SEED}: {len(workload.calls)} calls, {workload.acknowledged} acknowledged writes")

    client = cluster.replicas[0].connect()
    for job in JOBS:
        until_answered(client.call, "DeleteJob", job=job, request_id="last")
    eventually(lambda: not chunks(cluster.etcd), "every chunk to be collected")


def without_compares(request):
    """Renumbers each compare of a record in a TxnRequest, so that etcd skips it as unknown."""
    return re.sub(rb"(?s)\x0a(?=.\x10\x02\x1a./topod/@key/)", b"\x7a", request)


def test_the_checker_finds_fault_once_the_compare_is_removed(etcd, new_daemon):
    cluster = Cluster(etcd, new_daemon)
    for (relay,) in cluster.relays:
        relay.on_request = without_compares
    workload = Workload(cluster)
    wanted = {"a revision has two specs", "a compare-and-swap has two winners"}
    with workload.running():
        eventually(lambda: wanted <= set(check(list(workload.calls), [], [])), "a broken rule")


def write(revision, spec, start=0, **fields):
    return Call("job", start, start + 1, spec, revision, is_write=True, **fields)


@pytest.mark.parametrize(
    ("rule", "calls", "placements", "finals"),
    [
        ("an acknowledged write was lost", [write(1, 10)], [], [{}]),
        ("a write made two revisions", [write(1, 10)], [], [{("job", 1): 10, ("job", 2): 10}]),
        ("a write that was refused is there", [write(0, 10, refused=True)], [], [{("job", 1): 10}]),
        ("a compare-and-swap passed over a revision", [write(3, 10, expected=1)], [], []),
        ("time went backwards", [write(1, 9), write(2, 10), Call("job", 2, 3, 9, 1)], [], []),
        ("the replicas disagree", [write(0, 10)], [], [{}, {("job", 1): 10}]),
        ("a rank has two hosts", [], [Placement("job", 2, 0, host) for host in "ab"], []),
    ],
)
def test_the_checker_names_each_other_fault(rule, calls, placements, finals):
    assert list(check(calls, placements, finals)) == [rule]

"""Rows about what a query and a connection cost the server."""

import collections
import contextlib
import pathlib
import time

import processes
import questions
from report import Table

from harness.certs import Authority

# Fewer calls for the slower servers, so that each is measured for about as long.
CALL_SHARE = {"grpc++ async": 4, "grpc++ callback": 4, "etcd": 12}
# A machine's speed changes within a second, so in each round the servers take many short turns.
TURNS = 8
# How long a connection has been quiet when it is measured as idle.
SETTLING_SECONDS = 0.5
# Even in a quick run: among fewer, what OpenSSL sets up once would count against each.
TLS_CLIENTS = 1000


def per_call(run, table, loads):
    """Measures in turn, round after round. `loads` has a server, a caller and a turn's calls."""
    for _, call, count in loads.values():
        call(max(count, 64))
    for _ in range(run.rounds):
        costs = collections.Counter()
        for _ in range(TURNS):
            for name, (server, call, count) in loads.items():
                costs[name] += server.cost_us(call, count) / count
        for name, cost in costs.items():
            table.add(name, cost / TURNS)


def _all_servers(run, stack, connections, streams, calls):
    loads = {}
    for name in [*questions.SERVERS, questions.CHECKING, questions.ONE_LOOP]:
        target = stack.enter_context(questions.serve(name, run.scratch, run.stored))
        load = stack.enter_context(target.load(run.scratch, connections, streams))
        loads[name] = (target.server, load.call, run.scaled(calls) // CALL_SHARE.get(name, 1))
    return loads


def busy(run):
    table = Table("Server CPU a request, 16 connections of 32 streams", "µs")
    with contextlib.ExitStack() as stack:
        per_call(run, table, _all_servers(run, stack, 16, 32, 12_000))
    table.at_most("topod", 1.15, "floor").at_most("topod", 1 / 4, "grpc++")
    return [table.at_most("topod", 1 / 15, "etcd")]


def _tcpstore(run, stack, connections):
    script = pathlib.Path(__file__).with_name("tcpstore.py")
    server = stack.enter_context(processes.peer(run.torch_python, script, "server"))
    arguments = [server.address.split(":")[1], run.scratch.file(run.stored), connections]
    client = stack.enter_context(processes.child(run.torch_python, script, "client", *arguments))

    def call(count):
        assert processes.ask(client, count) == 0, "TCPStore returned wrong bytes"

    return server, call, connections * run.scaled(30)


def single(run):
    table = Table("Server CPU a request, 64 connections of 1 stream", "µs")
    with contextlib.ExitStack() as stack:
        loads = _all_servers(run, stack, 64, 1, 3_000)
        if run.torch_python:
            loads["TCPStore"] = _tcpstore(run, stack, 64)
        per_call(run, table, loads)
    table.at_most("topod", 1.15, "floor").at_most("topod", 0.4, "grpc++")
    return [table.at_most("topod", 1 / 6, "etcd").at_most("topod", 1, "TCPStore")]


def _crowd(run, target, count):
    """The CPU, from connecting to closing, and the memory when idle, of each of `count` clients."""
    server = target.server
    descriptors, memory, cpu = server.descriptors(), server.memory_kib(), server.cpu_us()
    with target.load(run.scratch, count) as load:
        load.call(count)
        assert server.descriptors() >= descriptors + count - 2
        time.sleep(SETTLING_SECONDS)
        held = server.memory_kib() - memory
    server.wait_for_descriptors(descriptors + 16)
    return (server.cpu_us() - cpu) / count, held / count


def connections(run):
    count = run.scaled(16_000)
    cpu = Table(f"Server CPU a connection, {count:,} at once with one query each", "µs")
    memory = Table("Memory of an idle connection", "KiB")
    authority = Authority(run.scratch.path())

    def measure(name, target, clients):
        for table, value in zip((cpu, memory), _crowd(run, target, clients), strict=True):
            table.add(name, value)

    for number in range(run.rounds):
        # The peers take long, and are far behind.
        every = [*questions.SERVERS, questions.CHECKING]
        for name in every if number < run.long_rounds else ["topod", "floor", questions.CHECKING]:
            with questions.serve(name, run.scratch, run.stored) as target:
                measure(name, target, count)
    for _ in range(run.few_rounds):
        with processes.topod(run.scratch, *authority.server().daemon_flags) as server:
            target = questions.ranks_of(run.scratch, server, authority=authority)
            measure("topod, TLS", target, TLS_CLIENTS)
    cpu.at_most("topod", 1.05, "floor").at_most("topod", 1 / 3, "grpc++")
    cpu.at_most("topod", 1 / 4, "etcd")
    return [cpu, memory.at_most("topod", 15).at_most("topod, TLS", 38)]


def scale(run):
    table = Table("Server CPU a request by the size of the job", "µs")
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(processes.topod(run.scratch))
        loads = {}
        for job in (questions.Job(2, 2, 2), questions.Job(8, 16, 8192)):
            target = questions.ranks_of(run.scratch, server, job)
            load = stack.enter_context(target.load(run.scratch, 16, 32))
            loads[f"{job.ranks:,} ranks"] = (server, load.call, run.scaled(12_000))
        per_call(run, table, loads)
    return [table.at_most("1,048,576 ranks", 1.2, "8 ranks")]

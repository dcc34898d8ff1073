"""Rows about what a query, a connection and a shard cost the server."""

import collections
import contextlib
import json
import pathlib
import time

import processes
import questions
from report import Table

from harness import wire
from harness.certs import Authority

# Fewer calls for the slower servers, so that each is measured for about as long.
CALL_SHARE = {"grpc++ async": 4, "grpc++ callback": 4, "etcd": 12}
# A machine's speed changes within a second, so in each round the servers take many short turns.
TURNS = 8
# How long a connection has been quiet when it is measured as idle.
SETTLING_SECONDS = 0.5


def _per_call(run, table, loads):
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
    for name in [*questions.SERVERS, questions.ONE_LOOP]:
        target = stack.enter_context(questions.serve(name, run.scratch, run.stored))
        load = stack.enter_context(target.load(run.scratch, connections, streams))
        loads[name] = (target.server, load.call, run.scaled(calls) // CALL_SHARE.get(name, 1))
    return loads


def busy(run):
    table = Table("Server CPU a request, 16 connections of 32 streams", "µs")
    with contextlib.ExitStack() as stack:
        _per_call(run, table, _all_servers(run, stack, 16, 32, 12_000))
    table.at_most("topod", 1.5, "floor").at_most("topod", 1 / 4, "grpc++")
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
        _per_call(run, table, loads)
    table.at_most("topod", 1.25, "floor").at_most("topod", 0.4, "grpc++")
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
        for name in questions.SERVERS if number < run.few_rounds else ["topod", "floor"]:
            with questions.serve(name, run.scratch, run.stored) as target:
                measure(name, target, count)
    for _ in range(run.few_rounds):
        with processes.topod(run.scratch, *authority.server().daemon_flags) as server:
            target = questions.ranks_of(run.scratch, server, authority=authority)
            measure("topod, TLS", target, count // 16)
    cpu.at_most("topod", 1.25, "floor").at_most("topod", 1 / 3, "grpc++")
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
        _per_call(run, table, loads)
    return [table.at_most("1,048,576 ranks", 1.2, "8 ranks")]


# The published figures of DeepSeek-V3.
DEEPSEEK_V3 = {
    "model_type": "deepseek_v3",
    "dtype": "bfloat16",
    "vocab_size": 129280,
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "num_hidden_layers": 61,
    "first_k_dense_replace": 3,
    "num_attention_heads": 128,
    "num_key_value_heads": 128,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "tie_word_embeddings": False,
}
EXPERTS_A_RANK = 8


def _shards_of(run, server, experts):
    """All shards of each of 32 ranks, which hold as much whatever `experts` is; and their count."""
    folder = run.scratch.path()
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(DEEPSEEK_V3 | {"n_routed_experts": experts}))
    job, sizes = f"experts-{experts}", ["--tp", 8, "--dp", experts // EXPERTS_A_RANK // 8]
    server.daemon.ctl("apply", job, *sizes, "--enable-expert-parallel", "--model", folder)
    counts = set()

    def check(rank, content):
        reply = questions.decode("GetShardsResponse", content)
        names = [shard.tensor for shard in reply.shards]
        held = range(rank * EXPERTS_A_RANK, (rank + 1) * EXPERTS_A_RANK)
        assert not reply.next_page_token
        assert {name for name in names if ".experts." in name} == {
            f"model.layers.{layer}.mlp.experts.{expert}.{part}_proj.weight"
            for layer in range(3, 61)
            for expert in held
            for part in ("gate", "up", "down")
        }
        embedding = reply.shards[names.index("model.embed_tokens.weight")]
        assert list(embedding.local_shape) == [129280 // 8, 7168]
        counts.add(len(names))

    requests = [
        questions.encode("GetShardsRequest", job=job, worker={"rank": rank}) for rank in range(32)
    ]
    target = questions.Target(server, wire.path("GetShards"), requests).prove(run.scratch, check)
    (count,) = counts
    return target, count


def shards(run):
    subjects = {"DeepSeek-V3": 256, "16 times its experts": 4096}
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(processes.topod(run.scratch))
        loads = {}
        for name, experts in subjects.items():
            target, count = _shards_of(run, server, experts)
            load = stack.enter_context(target.load(run.scratch))

            def call(total, load=load, count=count):
                load.call(max(total // count, 1))

            loads[name] = (server, call, count * run.scaled(50))
        table = Table(f"Server CPU a shard, for all {count:,} shards of a rank", "µs")
        _per_call(run, table, loads)
    return [table.at_most("DeepSeek-V3", 1).at_most("16 times its experts", 1.2, "DeepSeek-V3")]

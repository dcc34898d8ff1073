"""The row about what a shard costs the server."""

import contextlib

import processes
import questions
from queries import per_call
from report import Table

from harness import wire
from harness.checkpoints import save_folder
from harness.published import DEEPSEEK

EXPERTS_A_RANK = 8
LISTED_A_RANK = 256


def _ask(run, server, job, ranks, check):
    requests = [
        questions.encode("GetShardsRequest", job=job, worker={"rank": rank})
        for rank in range(ranks)
    ]
    return questions.Target(server, wire.path("GetShards"), requests).prove(run.scratch, check)


def _experts(run, server, experts):
    """All shards of each of 32 ranks, which hold as much whatever `experts` is; and their count."""
    folder = save_folder(run.scratch.path(), DEEPSEEK | {"n_routed_experts": experts})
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

    target = _ask(run, server, job, 32, check)
    (count,) = counts
    return target, count


def _listed(run, server, ranks):
    """The same for a model without templates, whose tensors each name the rank that holds them."""
    job = f"listed-{ranks}"
    tensors = [
        {"name": f"w{n:05}", "shape": [64, 64], "device_group": [{"replica_ids": [n % ranks]}]}
        for n in range(ranks * LISTED_A_RANK)
    ]
    with server.daemon.connect() as client:
        client.apply(wire.job_spec(job, tp=ranks, model={"tensors": tensors}))

    def check(rank, content):
        reply = questions.decode("GetShardsResponse", content)
        held = [tensor["name"] for tensor in tensors[rank::ranks]]
        assert [shard.tensor for shard in reply.shards] == held

    return _ask(run, server, job, 8, check), LISTED_A_RANK


def _compare(run, title, subjects, ask):
    """`subjects` has, by name, the size that `ask` takes. The last is 16 times the first."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(processes.topod(run.scratch))
        loads = {}
        for name, size in subjects.items():
            target, count = ask(run, server, size)
            load = stack.enter_context(target.load(run.scratch))

            def call(total, load=load, count=count):
                load.call(max(total // count, 1))

            loads[name] = (server, call, count * (run.scaled(120_000) // count))
        table = Table(f"Server CPU a shard, for all {count:,} shards of a rank{title}", "µs")
        per_call(run, table, loads)
    small, large = subjects
    return table.at_most(large, 1.2, small)


def shards(run):
    deepseek = _compare(run, "", {"DeepSeek-V3": 256, "16 times its experts": 4096}, _experts)
    ranks = {f"{count * LISTED_A_RANK:,} tensors": count for count in (8, 128)}
    listed = _compare(run, ", without templates", ranks, _listed)
    return [deepseek.at_most("DeepSeek-V3", 1), listed]

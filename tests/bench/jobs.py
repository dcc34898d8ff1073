"""Rows about many jobs in one daemon: their turns at its pool, and restoring them."""

import subprocess
import time

import processes
import questions
from crowds import meanwhile
from questions import decode, encode
from report import Table

from harness import wire
from harness.checkpoints import save_folder
from harness.paths import TOPOCTL, clean_environment
from harness.published import DEEPSEEK

TENSOR_BYTES = 64 * 64 * 4


def _seconds(work, *arguments):
    start = time.monotonic()
    work(*arguments)
    return time.monotonic() - start


def _small_job(tp):
    whole = {"name": "w", "shape": [64, 64], "dtype": "F32"}
    return wire.job_spec("small", tp=tp, model={"tensors": [whole]})


def _check_plan(rank, content):
    plan = decode("PlanReshardResponse", content)
    assert (plan.from_revision, plan.revision, plan.ranks[0].rank) == (1, 2, rank)
    assert not plan.next_page_token and not plan.checkpoint_bytes
    assert sum(each.bytes for each in plan.transfers) == plan.moved_bytes + plan.kept_bytes > 0


def turns(run):
    replicas = 1 << run.scaled(32).bit_length() - 1
    count = 64 * replicas
    table = Table(f"Slowest call of a small job while {count:,} workers ask for their plans", "ms")
    folder = save_folder(run.scratch.path(), DEEPSEEK)
    requests = [
        encode("PlanReshardRequest", job="large", from_revision=1, worker={"rank": rank})
        for rank in range(count)
    ]
    with processes.topod(run.scratch) as server:
        client, times = server.daemon.connect(), {"PlanReshard": [], "dry run": []}
        for tp in (4, 8):
            sizes = ["--tp", tp, "--pp", 8, "--dp", 8 * replicas // tp]
            server.daemon.ctl("apply", "large", *sizes, "--model", folder)
        for tp in (1, 2):
            client.apply(_small_job(tp))

        # Each new rank fetches the whole tensor.
        def plan():
            reply = client.call("PlanReshard", job="small", from_revision=1, worker={"rank": 1})
            assert reply.moved_bytes == TENSOR_BYTES

        def dry_run():
            reply = client.apply(_small_job(4), dry_run=True)
            assert reply.movement.moved_bytes == 2 * TENSOR_BYTES

        def small_job():
            times["PlanReshard"].append(_seconds(plan))
            times["dry run"].append(_seconds(dry_run))
            time.sleep(0.02)

        target = questions.Target(server, wire.path("PlanReshard"), requests)
        for _ in range(run.few_rounds):
            with target.load(run.scratch, count) as load:
                with meanwhile(small_job):
                    table.add("all the workers' plans", 1000 * _seconds(load.call, count))
                if not target.replies:
                    target.replies = load.replies()
                    for rank, reply in enumerate(target.replies):
                        _check_plan(rank, reply)
            for name, seconds in times.items():
                table.add(name, 1000 * max(seconds))
                seconds.clear()
    return [table.at_most("PlanReshard", 500).at_most("dry run", 500)]


def _apply_and_restore(run, count):
    """The seconds of each. Both send one job at a time, and wait until it is stored."""
    names, backup = [f"job{n:05}" for n in range(count)], run.scratch.path()
    requests = [encode("ApplyJobRequest", spec=wire.job_spec(name, tp=8)) for name in names]
    with processes.topod(run.scratch) as server:
        with questions.Target(server, wire.path("ApplyJob"), requests).load(run.scratch) as load:
            applying = _seconds(load.call, count)
            made = [decode("ApplyJobResponse", reply).job for reply in load.replies()]
        assert [(job.spec.name, job.revision) for job in made] == [(name, 1) for name in names]
        server.daemon.ctl("backup", backup)
        listed = server.daemon.ctl_json("list")
    with processes.topod(run.scratch) as server:
        command = [TOPOCTL, "--server", server.address, "restore", backup]
        restoring = _seconds(lambda: subprocess.check_output(command, env=clean_environment()))
        assert server.daemon.ctl_json("list") == listed
    return applying, restoring


def restore(run):
    table = Table("Time to apply jobs, and to restore them into an empty daemon", "s")
    few, many = run.scaled(1500), run.scaled(15_000)
    for _ in range(run.long_rounds):
        for count in (few, many):
            applying, restoring = _apply_and_restore(run, count)
            table.add(f"apply {count:,}", applying)
            table.add(f"restore {count:,}", restoring)
    table.at_most(f"restore {many:,}", 12, f"restore {few:,}")
    return [table.at_most(f"restore {many:,}", 3, f"apply {many:,}")]

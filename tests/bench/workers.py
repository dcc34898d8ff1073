"""Rows about a worker's own set-up: its process groups and its weights. They need torch."""

import contextlib
import json
import pathlib

import processes
import questions
from report import Table

from harness.checkpoints import random_weights, save_folder, small_config
from harness.package import PACKAGE
from harness.paths import TOPOCTL, clean_environment

# Three layers of Llama 3 8B, and a smaller vocabulary: 1.7 GiB.
LLAMA = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 32768}
LLAMA |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}


@contextlib.contextmanager
def _worker(run):
    """A daemon, and a function that has in_torch.py run a command and gives its milliseconds."""
    script = pathlib.Path(__file__).with_name("in_torch.py")
    with processes.topod(run.scratch) as server:
        environment = clean_environment(PYTHONPATH=PACKAGE, TOPOD_SERVER=server.address)
        with processes.child(run.torch_python, script, env=environment) as worker:
            yield (
                server.daemon,
                lambda *words: 1000 * processes.ask(worker, json.dumps(words, default=str)),
            )


def groups(run):
    if not run.torch_python:
        return []
    table = Table("process_groups for tp and pp, in one worker", "ms")
    jobs = [questions.Job(tp=8, pp=16, dp=dp) for dp in (128, 1024)]
    with _worker(run) as (daemon, measure):
        for job in jobs:
            daemon.connect().apply(job.spec())
        for _ in range(run.rounds):
            for job in jobs:
                table.add(f"{job.ranks:,} ranks", measure("groups", job.name, job.ranks, 8, 16))
    return [table.at_most("131,072 ranks", 1.5, "16,384 ranks")]


def weights(run):
    if not run.torch_python:
        return []
    config = small_config(**LLAMA, num_hidden_layers=max(run.scaled(3), 1))
    folder = save_folder(run.scratch.path(), config, random_weights(config), files=4)
    tables = []
    with _worker(run) as (daemon, measure):
        daemon.ctl("apply", "llama", "--tp", 8, "--model", folder)
        arguments = ["llama", 3, folder, run.scratch.path(), TOPOCTL]
        for cold, limit in ((False, 0.8), (True, 1)):
            table = Table(f"The shards of a rank of tp 8, {'cold' if cold else 'warm'}", "ms")
            for _ in range(run.rounds):
                for subject in ("load_shards", "get_slice", "extract", "get_slice, saved"):
                    table.add(subject, measure("weights", subject, cold, *arguments))
            table.at_most("load_shards", limit, "get_slice")
            tables.append(table.at_most("extract", limit, "get_slice, saved"))
    return tables

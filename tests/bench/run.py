"""topod beside its peers, in one interleaved run on loopback. See docs/performance.md.

It fails if a call fails or a reply is wrong. A missed target is reported, and is no failure.
"""

import argparse
import json
import os
import pathlib
import resource
import signal
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))

import crowds  # noqa: E402
import hangs  # noqa: E402
import jobs  # noqa: E402
import launches  # noqa: E402
import processes  # noqa: E402
import queries  # noqa: E402
import questions  # noqa: E402
import shards  # noqa: E402
import startup  # noqa: E402
import workers  # noqa: E402

from harness.paths import CI_CACHE  # noqa: E402

ROWS = {
    row.__name__: row
    for row in (
        *(queries.busy, queries.single, queries.connections, queries.scale, shards.shards),
        *(crowds.watch, crowds.join, crowds.spares, crowds.applies, crowds.storm),
        *(startup.handshakes, startup.startup, jobs.turns, jobs.restore, launches.launch),
        *(workers.groups, workers.weights, hangs.watching, hangs.verdicts),
    )
}
DESCRIPTORS = 17_500


class Run:
    """What the rows share."""

    def __init__(self, arguments, folder):
        self.scratch = processes.Scratch(folder)
        self._divisor = 10 if arguments.quick else 1
        self.rounds = arguments.rounds or (3 if arguments.quick else 5)
        # For what takes many seconds a round, and for what takes half a minute.
        self.few_rounds = arguments.rounds or (1 if arguments.quick else 3)
        self.long_rounds = arguments.rounds or 1
        self.torch_python = arguments.torch_python if arguments.torch_python.exists() else None
        with processes.topod(self.scratch) as server:
            replies = sorted(questions.ranks_of(self.scratch, server).replies, key=len)
        # What the peers return: topod's reply of median size.
        self.stored = replies[len(replies) // 2]

    def scaled(self, count):
        return count // self._divisor


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default: all"
    )
    parser.add_argument("--quick", action="store_true", help="a tenth of the sizes, in few rounds")
    parser.add_argument("--rounds", type=int, help="how often each figure is measured")
    parser.add_argument("--json", type=pathlib.Path, help="also write every sample to this file")
    parser.add_argument(
        "--torch-python",
        type=pathlib.Path,
        default=CI_CACHE / "ml/bin/python",
        help="a Python that has torch; without one, TCPStore and torchrun are left out",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no row {min(unknown)}; there are {', '.join(ROWS)}")
    return arguments


def main():
    arguments = parse_arguments()
    # OpenSSL's stock settings, in every program that this starts. A machine's may prefer P-384.
    os.environ["OPENSSL_CONF"] = os.devnull
    # So that the servers are stopped too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if most < DESCRIPTORS and not arguments.quick:
        sys.exit(
            f"this needs {DESCRIPTORS} open files, and may have {most}; raise it, or use --quick"
        )
    tables = []
    with tempfile.TemporaryDirectory(prefix="topod-bench-") as folder:
        run = Run(arguments, folder)
        print(f"A reply has {len(run.stored)} bytes.")
        for name in arguments.rows or ROWS:
            start = time.monotonic()
            for table in ROWS[name](run):
                print(f"\n{table}", flush=True)
                tables.append(table.as_json())
            print(f"  ({name} took {time.monotonic() - start:.0f} s)", flush=True)
            if arguments.json:
                arguments.json.write_text(json.dumps(tables, indent=1) + "\n")


if __name__ == "__main__":
    main()

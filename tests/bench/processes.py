"""The processes of the benchmark: the servers under test, and the load generator."""

import contextlib
import itertools
import json
import os
import pathlib
import re
import struct
import subprocess
import time

from harness.daemon import Daemon
from harness.etcd import Etcd
from harness.paths import BUILD, TOPOD, clean_environment
from harness.waiting import eventually

PROGRAMS = BUILD / "tests" / "bench"


class Scratch:
    """Names for files that go when the run ends."""

    def __init__(self, folder):
        self._paths = (pathlib.Path(folder) / str(number) for number in itertools.count())

    def path(self):
        return next(self._paths)

    def file(self, content):
        path = self.path()
        path.write_bytes(content)
        return path

    def messages(self, messages):
        return self.file(b"".join(struct.pack("<I", len(each)) + each for each in messages))


class Server:
    """A running server, seen from outside."""

    def __init__(self, pid, address):
        self.pid, self.address = pid, address

    def cpu_us(self):
        """User and system time of all its threads, from the kernel's clock for the process."""
        return time.clock_gettime_ns(~self.pid << 3 | 2) / 1000

    def memory_kib(self):
        rollup = pathlib.Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(re.search(r"Rss:\s+(\d+)", rollup)[1])

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def wait_for_descriptors(self, count):
        eventually(lambda: self.descriptors() <= count, "the server to close its connections")

    def cost_us(self, work, *arguments):
        before = self.cpu_us()
        work(*arguments)
        return self.cpu_us() - before


@contextlib.contextmanager
def child(*command, **options):
    """A process with pipes for text, which is killed at the end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([str(word) for word in command], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def ask(process, line):
    process.stdin.write(f"{line}\n")
    process.stdin.flush()
    answer = process.stdout.readline()
    assert answer.endswith("\n"), f"{process.args[0]} failed at: {line}"
    return json.loads(answer)


@contextlib.contextmanager
def peer(*command):
    """A server that prints its port."""
    with child(*command) as process:
        yield Server(process.pid, f"127.0.0.1:{int(process.stdout.readline())}")


class DefaultDaemon(Daemon):
    """Without the settings that tests use."""

    def launch(self):
        command = [TOPOD, "--listen", self.address, "--data-dir", self.data_dir, *self.flags]
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(command, env=clean_environment(), stderr=log)


@contextlib.contextmanager
def topod(scratch, *flags):
    """topod with its default settings. Its `daemon` is the tests' handle on it."""
    with contextlib.closing(DefaultDaemon(scratch.path(), *flags)) as daemon:
        daemon.start()
        server = Server(daemon.process.pid, daemon.address)
        server.daemon = daemon
        yield server


@contextlib.contextmanager
def etcd(scratch):
    """One member, at etcd's own pace of heartbeats. Its `member` can put keys."""
    flags = ["--heartbeat-interval=100", "--election-timeout=500"]
    with contextlib.closing(Etcd(scratch.path(), *flags)) as cluster:
        (member,) = cluster.start().members
        server = Server(member.process.pid, member.address)
        server.member = member
        yield server


class Load:
    """The load generator; load.c describes its commands."""

    def __init__(self, scratch, process):
        self._scratch, self._process = scratch, process

    def expect(self, replies):
        ask(self._process, f"expect {self._scratch.messages(replies)}")

    def call(self, count, command="call"):
        outcome = ask(self._process, f"{command} {count}")
        assert outcome["wrong"] == 0, f"{outcome['wrong']} of {count} replies were wrong"
        return outcome

    def pace(self, count):
        return self.call(count, "pace")

    def open(self, both_ways):
        ask(self._process, "open both" if both_ways else "open replies")

    def wait_for(self, part):
        ask(self._process, f"await {self._scratch.messages([part])}")

    def send(self, messages):
        ask(self._process, f"send {self._scratch.messages(messages)}")

    def idle(self, seconds):
        ask(self._process, f"idle {round(1000 * seconds)}")

    def replies(self):
        path = self._scratch.path()
        ask(self._process, f"dump {path}")
        replies = []
        with open(path, "rb") as file:
            while length := file.read(4):
                replies.append(file.read(*struct.unpack("<I", length)))
        return replies


@contextlib.contextmanager
def load(scratch, address, path, requests, connections=1, streams=1, ca=None):
    arguments = [address, path, scratch.messages(requests), connections, streams]
    with child(PROGRAMS / "load", *arguments, *([ca] if ca else [])) as process:
        yield Load(scratch, process)

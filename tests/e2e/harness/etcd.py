"""A real etcd of the test's own, of one member or several.

first, second = (start_daemon("--store", etcd.url()) for _ in range(2))
etcd.members[0].kill()
"""

import base64
import contextlib
import http.client
import json
import os
import pathlib
import random
import shutil
import signal
import socket
import subprocess

import pytest

from .paths import tool
from .relay import Relay
from .waiting import PATIENCE, eventually


def _encode(key):
    return base64.b64encode(key if isinstance(key, bytes) else key.encode()).decode()


def _prefix_range(prefix):
    return {"key": _encode(prefix), "range_end": _encode(prefix[:-1] + chr(ord(prefix[-1]) + 1))}


class Member:
    """One etcd process. It can be started again, with its data and addresses."""

    def __init__(self, folder, host, stack, relayed):
        self.folder = folder
        self.folder.mkdir(parents=True)
        self.process = None
        self.flags = []
        with socket.create_server((host, 0)) as client, socket.create_server((host, 0)) as peer:
            self.address = f"{host}:{client.getsockname()[1]}"
            self.peer_address = f"{host}:{peer.getsockname()[1]}"
            self.relay = Relay(self.peer_address) if relayed else None
        if self.relay:
            stack.callback(self.relay.close)
        self.peer_url = f"http://{self.relay.address if relayed else self.peer_address}"
        # Its logs are preallocated, and large.
        stack.callback(shutil.rmtree, folder / "data", ignore_errors=True)
        stack.callback(self.kill)

    def launch(self):
        clean = {name: value for name, value in os.environ.items() if name == "PATH"}
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                [tool("etcd"), *self.flags], env=clean, stdout=log, stderr=log
            )

    def wait_until_serving(self):
        def serving():
            log = (self.folder / "log").read_text(errors="replace")
            assert self.process.poll() is None, log
            return "ready to serve client requests" in log

        eventually(serving, "etcd to serve")

    def start(self):
        self.launch()
        self.wait_until_serving()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def _http(self, method, path, body, timeout):
        connection = http.client.HTTPConnection(self.address, timeout=timeout)
        with contextlib.closing(connection):
            connection.request(method, path, body)
            reply = connection.getresponse()
            text = reply.read().decode()
        if reply.status != 200:
            raise OSError(text)
        return text

    def call(self, path, /, timeout=PATIENCE, **fields):
        """etcd's JSON API, without TLS: `call("kv/range", key=...)`. Raises OSError."""
        return json.loads(self._http("POST", f"/v3/{path}", json.dumps(fields), timeout))

    def is_leader(self, timeout=PATIENCE):
        status = self.call("maintenance/status", timeout=timeout)
        return status.get("leader") == status["header"]["member_id"]

    def compact(self, timeout=PATIENCE):
        """Forgets all history."""
        now = self.call("kv/put", key=_encode("tick"), timeout=timeout)["header"]["revision"]
        self.call("kv/compaction", revision=now, timeout=timeout)

    def fill(self):
        """Writes until the quota is used up."""
        with pytest.raises(OSError, match="space exceeded"):
            for number in range(1000):
                self.put(f"ballast/{number}", bytes(100_000))

    def free(self):
        """What etcd's manual says to do once it is full."""
        self.delete("ballast/")
        now = self.call("kv/range", key=_encode("ballast/"))["header"]["revision"]
        self.call("kv/compaction", revision=now, physical=True)
        self.call("maintenance/defragment")
        for alarm in self.call("maintenance/alarm", action="GET").get("alarms", []):
            self.call("maintenance/alarm", action="DEACTIVATE", **alarm)

    def request_count(self):
        """The unary gRPC calls that it has received."""
        lines = self._http("GET", "/metrics", None, PATIENCE).splitlines()
        return sum(
            int(float(line.split()[-1]))
            for line in lines
            if line.startswith("grpc_server_started_total") and 'grpc_type="unary"' in line
        )

    def read(self, prefix):
        """The keys that begin with `prefix`, and their values."""
        found = self.call("kv/range", **_prefix_range(prefix)).get("kvs", [])
        return {
            base64.b64decode(each["key"]).decode(): base64.b64decode(each.get("value", ""))
            for each in found
        }

    def count_puts(self, key):
        return int(self.call("kv/range", key=_encode(key))["kvs"][0]["version"])

    def put(self, key, value):
        self.call("kv/put", key=_encode(key), value=_encode(value))

    def delete(self, prefix):
        self.call("kv/deleterange", **_prefix_range(prefix))


class Etcd:
    """A cluster. With `authority` it speaks TLS and asks for client certificates."""

    def __init__(self, folder, *flags, size=1, authority=None):
        self._stack = contextlib.ExitStack()
        # An address of its own, so that no other test takes a port while a member is down.
        self.host = "127." + ".".join(str(random.SystemRandom().randint(1, 254)) for _ in range(3))
        self.members = [
            Member(pathlib.Path(folder) / f"m{i}", self.host, self._stack, relayed=size > 1)
            for i in range(size)
        ]
        cluster = ",".join(f"{each.folder.name}={each.peer_url}" for each in self.members)
        scheme, flags = "https" if authority else "http", [str(flag) for flag in flags]
        if authority:
            own = authority.issue(self.host)
            flags += [f"--cert-file={own.cert}", f"--key-file={own.key}", "--client-cert-auth"]
            flags += [f"--trusted-ca-file={authority.cert}", "--enable-grpc-gateway=false"]
        for each in self.members:
            each.flags = [
                f"--name={each.folder.name}",
                f"--data-dir={each.folder / 'data'}",
                f"--listen-client-urls={scheme}://{each.address}",
                f"--advertise-client-urls={scheme}://{each.address}",
                f"--listen-peer-urls=http://{each.peer_address}",
                f"--initial-advertise-peer-urls={each.peer_url}",
                f"--initial-cluster={cluster}",
                "--heartbeat-interval=50",
                f"--election-timeout={250 if size == 1 else 750}",
                "--pre-vote",
                *flags,
            ]

    def start(self):
        """Starts the members that are down."""
        down = [each for each in self.members if not each.process]
        for each in down:
            each.launch()
        for each in down:
            each.wait_until_serving()
        return self

    def kill(self):
        for each in self.members:
            each.kill()

    def close(self):
        self._stack.close()

    def url(self, prefix="topod", addresses=None):
        """For --store."""
        return f"etcd://{','.join(addresses or [each.address for each in self.members])}/{prefix}"

    def relay(self, member=0):
        """A way to one member that can be cut: `etcd.url(addresses=[relay.address])`."""
        made = Relay(self.members[member].address)
        self._stack.callback(made.close)
        return made

    def isolate(self, member):
        """Cuts one member of several off from the others. Its clients still reach it."""
        for each in self.members:
            # A peer names its own URL in the headers that open a connection.
            each.relay.cut(b"" if each is member else member.peer_url.encode())

    def heal(self):
        for each in self.members:
            each.relay.heal()


@pytest.fixture
def start_etcd(tmp_path):
    """`start_etcd(size=3)`"""
    made = []

    def start(*flags, **options):
        made.append(Etcd(tmp_path / f"etcd-{len(made)}", *flags, **options))
        return made[-1].start()

    yield start
    for each in made:
        each.close()


@pytest.fixture
def etcd(start_etcd):
    return start_etcd()

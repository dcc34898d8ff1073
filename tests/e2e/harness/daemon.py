"""A real topod, and topoctl run against it."""

import json
import os
import pathlib
import re
import signal
import socket
import subprocess

from .paths import TOPOCTL, TOPOD, clean_environment
from .waiting import PATIENCE, eventually
from .wire import Client


def topoctl(*args, server=None, check=True, env=None, program=TOPOCTL, **options):
    """Runs topoctl to its end. With no server it is given none, for commands that need none."""
    settings = {"TOPOD_SERVER": server} if server else {}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("text", True)
    result = subprocess.run(
        [program, *map(str, args)],
        env=clean_environment(**settings | (env or {})),
        capture_output=True,
        timeout=2 * PATIENCE,
        **options,
    )
    assert result.returncode in ((0,) if check else (0, 1, 2)), result.stderr
    return result


class Daemon:
    """One daemon, with its files in `folder`. It can be started again, on the same port."""

    def __init__(self, folder, *flags, env=None, prefix=(), program=TOPOD):
        self.folder = pathlib.Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.folder / "data"
        self.flags = [str(flag) for flag in flags]
        self.env = env or {}
        self.prefix = list(prefix)
        self.program = program
        self.address = "127.0.0.1:0"
        self.process = None
        self._clients = []
        self._reservation = None

    def reserve_port(self):
        """Keeps a port from other programs until `close`. The daemon may still listen on it."""
        if not self._reservation:
            self._reservation = socket.socket()
            self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._reservation.bind(("127.0.0.1", 0))
            self.address = f"127.0.0.1:{self._reservation.getsockname()[1]}"
        return self.address

    def launch(self):
        """Starts the process, and does not wait for it."""
        if self.address == "127.0.0.1:0" and "--listen" not in self.flags:
            self.reserve_port()
        defaults = {"--listen": self.address, "--threads": "2"}
        if "--store" not in self.flags:
            defaults["--data-dir"] = self.data_dir
        flags = [word for pair in defaults.items() if pair[0] not in self.flags for word in pair]
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                [*self.prefix, self.program, *flags, *self.flags],
                env=clean_environment(**self.env),
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        return self

    def start(self, ready=True):
        """Starts it, and waits until it listens and, if `ready`, has loaded its store."""
        self.launch()
        self.address = self.wait_for_log(r"listening on ([^\s\"]+)")[1]
        if ready:
            self.wait_for_log(r"\bready\b")
        return self

    def restart(self):
        self.kill()
        return self.start()

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def wait_for_log(self, pattern):
        def found():
            exited = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not exited, f"topod exited before it logged {pattern}:\n{self.log}"
            return match

        return eventually(found, f"{pattern} in the log")

    @property
    def health_address(self):
        return self.wait_for_log(r"health probes on ([^\s\"]+)")[1]

    @property
    def http_address(self):
        return self.wait_for_log(r"HTTPS? on ([^\s\"]+)")[1]

    def connect(self, **options):
        """A stock client on a new connection, which is closed with the daemon."""
        self._clients.append(Client(self.address, **options))
        return self._clients[-1]

    def ctl(self, *args, **options):
        return topoctl(*args, server=self.address, **options)

    def ctl_json(self, *args, **options):
        return json.loads(self.ctl(*args, "-o", "json", **options).stdout)

    def memory_kib(self, field="VmRSS"):
        status = pathlib.Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1])

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def wait(self):
        """Waits for its exit, and returns the code. The test has then judged that exit."""
        code = self.process.wait(PATIENCE)
        self.process = None
        return code

    def kill(self):
        if self.process:
            self.process.kill()
            self.wait()

    def stop(self):
        """Ends it as an orchestrator would. A crash, or a sanitizer's report, fails the test."""
        if self.process:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            try:
                assert self.wait() == 0, self.log
            finally:
                self.kill()

    def close(self):
        for client in self._clients:
            client.close()
        if self._reservation:
            self._reservation.close()
        self.stop()

"""Rows about TLS: a handshake, and the start of a whole job."""

import contextlib
import hashlib

import processes
from queries import per_call
from report import Table

from harness import wire
from harness.certs import Authority

TOKEN = "secret"
# What hosts.c asks for each host: its 8 ranks, rank 0, and the groups of two axes.
QUESTIONS_A_HOST = 11


def _handshaker(stack, server, authority):
    program = processes.PROGRAMS / "handshakes"
    client = stack.enter_context(processes.child(program, server.address, authority.cert))
    descriptors = server.descriptors()

    def shake(kind):
        def call(count):
            processes.ask(client, f"{kind} {count}")
            server.wait_for_descriptors(descriptors)

        return call

    return shake


def handshakes(run):
    table = Table("Server CPU a TLS handshake, from accept to close, 64 at a time", "µs")
    authority = Authority(run.scratch.path())
    identity = authority.server()
    bare = [processes.PROGRAMS / "handshakes", "serve", identity.cert, identity.key]
    with contextlib.ExitStack() as stack:
        servers = {
            "topod": stack.enter_context(processes.topod(run.scratch, *identity.daemon_flags)),
            "OpenSSL": stack.enter_context(processes.peer(*bare)),
        }
        loads = {}
        for name, server in servers.items():
            shake = _handshaker(stack, server, authority)
            for kind in ("full", "resumed"):
                loads[f"{name}, {kind}"] = (server, shake(kind), 64)
        per_call(run, table, loads)
    table.at_most("topod, full", 1.15, "OpenSSL, full")
    return [table.at_most("topod, resumed", 0.5, "topod, full")]


def startup(run):
    count = run.scaled(16_384) // 16 * 16
    title = f"for {count:,} hosts of 8 workers to start, under TLS and an access file"
    cpu, memory = Table(f"Server CPU {title}", "s"), Table(f"Server memory {title}", "MiB")
    authority = Authority(run.scratch.path())
    identity = authority.issue("127.0.0.1", "*.topod.test")
    digest = hashlib.sha256(TOKEN.encode()).hexdigest()
    access = run.scratch.file(f"ada operator * sha256:{digest}\n".encode())
    for _ in range(run.long_rounds):
        with processes.topod(
            run.scratch, *identity.daemon_flags, "--access-file", access
        ) as server:
            with server.daemon.connect(credentials=authority.credentials(), token=TOKEN) as client:
                client.apply(wire.job_spec(tp=8, pp=16, dp=count // 16))
            arguments = [server.address, count, authority.cert, f"Bearer {TOKEN}"]
            before = server.cpu_us()
            with processes.child(processes.PROGRAMS / "hosts", *arguments) as hosts:
                assert hosts.stdout.readline() == f"{count * QUESTIONS_A_HOST}\n"
                cpu.add("topod", (server.cpu_us() - before) / 1e6)
                memory.add("topod", server.daemon.memory_kib("VmHWM") / 1024)
    return [cpu.at_most("topod", 15), memory]

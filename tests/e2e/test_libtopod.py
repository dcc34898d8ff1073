"""libtopod against real daemons. The assertions about its answers are in tests/unit/lib/live*.c."""

import collections
import concurrent.futures
import shutil
import signal
import subprocess

import pytest

from harness.certs import Authority
from harness.daemon import topoctl
from harness.paths import BUILD, ROOT, SANITIZE, clean_environment, tool
from harness.relay import Relay
from harness.waiting import PATIENCE, eventually
from harness.wire import job_spec

LIVE = BUILD / "tests/unit/lib/live"
WORKER = BUILD / "examples/worker"
ON_ETCD = "a_client_that_changes_replica_never_goes_back"


def run_live(name, server, **actions):
    """Runs one C test, and does for it each action that it asks for."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    env = clean_environment(TOPOD_SERVER=server, TOPOD_TIMEOUT=PATIENCE)
    with subprocess.Popen([LIVE, name], env=env, text=True, **pipes) as process:
        try:
            output = ""
            for line in process.stdout:
                output += line
                if line.startswith("? "):
                    actions[line[2:].strip()]()
                    print(file=process.stdin, flush=True)
            assert process.wait() == 0, output
        finally:
            process.kill()


def live_tests():
    return subprocess.run([LIVE], capture_output=True, text=True, check=True).stdout.split()


@pytest.mark.parametrize("name", [name for name in live_tests() if name != ON_ETCD])
def test_with_one_daemon(name, daemon, request):
    server = daemon.address
    if "lost" in name:
        relay = Relay(daemon.address)
        request.addfinalizer(relay.close)
        server = relay.address
    later = []

    def wipe():
        daemon.kill()
        shutil.rmtree(daemon.data_dir)
        daemon.start()

    def start_and_apply():
        daemon.start().connect().apply(job_spec("late"))

    def lose_a_reply():
        stock = daemon.connect()
        eventually(lambda: stock.call("ListJobs").jobs, "the write")
        relay.reset()
        relay.heal()

    def lose_the_next_reply():
        relay.cut(requests=False)
        later.append(pool.submit(lose_a_reply))

    with concurrent.futures.ThreadPoolExecutor() as pool:
        run_live(
            name,
            server,
            kill=daemon.kill,
            restart=daemon.restart,
            pause=lambda: daemon.process.send_signal(signal.SIGSTOP),
            wipe=wipe,
            start_and_apply_later=lambda: later.append(pool.submit(start_and_apply)),
            lose_the_next_reply=lose_the_next_reply,
        )
        for each in later:
            each.result()


def test_a_client_that_changes_replica_never_goes_back(etcd, start_daemon):
    link = etcd.relay()
    near = start_daemon("--store", etcd.url())
    far = start_daemon("--store", etcd.url(addresses=[link.address]))
    far.kill()

    def cut_off():
        far.start().connect().call("GetRank", job="chat", worker={"rank": 0})
        link.cut()

    run_live(
        ON_ETCD,
        f"{near.address},{far.address}",
        cut_off_the_other_replica=cut_off,
        move_to_the_other_replica=near.kill,
        heal=link.heal,
    )


def test_each_allocation_may_fail(daemon):
    program = LIVE.with_name("live_allocation")
    subprocess.run([program], env=clean_environment(TOPOD_SERVER=daemon.address), check=True)


def worker(server, *args, program=WORKER, **env):
    return subprocess.run(
        [program, *args],
        env=clean_environment(TOPOD_SERVER=server, **env),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def test_the_example_prints_a_workers_place(daemon, client):
    client.apply(job_spec("chat", tp=4, dp=2))
    assert "rank 6 of 8: member 2 of tp group 1" in worker(daemon.address, "chat", "6").stdout
    assert "topoctl exec" in worker(daemon.address).stderr
    launched = daemon.ctl("exec", "chat", "--devices", 8, "--", WORKER)
    assert "rank 7 of 8: member 3 of tp group 1" in launched.stdout


def test_clients_spread_over_the_addresses_and_avoid_a_dead_one(start_daemon):
    daemons = [start_daemon() for _ in range(3)]
    for tp, each in enumerate(daemons, 1):
        each.connect().apply(job_spec("chat", tp=tp))
    servers = ",".join(each.address for each in daemons)
    daemons[2].kill()
    answers = collections.Counter(worker(servers, "chat", "0").stdout[:11] for _ in range(32))
    assert set(answers) == {"rank 0 of 1", "rank 0 of 2"}


def test_a_replica_that_accepts_but_is_stuck_is_passed_over(start_daemon):
    stuck, good = start_daemon(), start_daemon()
    good.connect().apply(job_spec("chat"))
    stuck.process.send_signal(signal.SIGSTOP)
    servers = f"{stuck.address},{good.address}"
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda _: worker(servers, "chat", "0"), range(8))
    assert [each.stderr for each in results] == [""] * 8


def test_a_name_is_tried_at_all_its_addresses(daemon, client):
    client.apply(job_spec("chat"))
    name = daemon.address.replace("127.0.0.1", "localhost")
    assert [worker(name, "chat", "0").stderr for _ in range(8)] == [""] * 8


def test_tls_tokens_and_certificates_come_from_the_environment(start_daemon, authority, tmp_path):
    access = tmp_path / "access"
    access.write_text("root operator * token:sesame-sesame-sesame\nada reader * cert:ada.example\n")
    flags = [*authority.server().daemon_flags, "--tls-client-ca", authority.cert]
    daemon = start_daemon(*flags, "--access-file", access)
    trust, token = {"TOPOD_CA": authority.cert}, {"TOPOD_TOKEN": "sesame-sesame-sesame"}
    daemon.ctl("apply", "chat", "--tp", 2, env=trust | token)

    def ask(**env):
        return worker(daemon.address, "chat", "1", **env)

    ada = authority.issue("ada.example")
    assert ask(**trust, **token).returncode == 0
    assert ask(**trust, TOPOD_CERT=ada.cert, TOPOD_KEY=ada.key).returncode == 0
    assert ask(**trust, TOPOD_TOKEN="wrong").returncode == 1
    assert "certificate" in ask(TOPOD_CA=Authority(tmp_path / "other").cert, **token).stderr
    assert "certificate" in ask(**trust, **token, TOPOD_SERVER_NAME="elsewhere").stderr
    assert "absent.crt" in ask(TOPOD_CA=tmp_path / "absent.crt").stderr

    # exec's workers reach the daemon as exec was told to, from any folder.
    (tmp_path / "token").write_text("sesame-sesame-sesame\n")
    options = ["--ca", authority.cert.relative_to(tmp_path), "--token-file", "token"]
    command = ["sh", "-c", f"cd / && {WORKER}"]
    launch = ["exec", "chat", "--server", daemon.address, "--devices", 2, *options, "--", *command]
    assert "rank 1 of 2" in topoctl(*launch, cwd=tmp_path, env={"TOPOD_TOKEN": "wrong"}).stdout


CPP = """
#include <topod.h>
#include <iostream>
#include <memory>

int main() {
    topod_error error;
    std::unique_ptr<topod_client, void (*)(topod_client *)> client(
        topod_connect(nullptr, &error), topod_disconnect);
    topod_query query{};
    query.struct_size = sizeof query;
    query.job = "chat";
    std::shared_ptr<const topod_rank> me(topod_get_rank(client.get(), &query, &error), topod_free);
    std::cout << me->rank_count;
}
"""


@pytest.mark.skipif(bool(SANITIZE), reason="a plain program cannot load a sanitized library")
def test_the_header_stands_alone_in_c_and_cpp(daemon, client, tmp_path):
    shutil.copy(ROOT / "client/lib/topod.h", tmp_path)
    (tmp_path / "main.cc").write_text(CPP)
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{tmp_path}"]
    c99 = ["cc", "-std=c99", "-fsyntax-only", *strict, ROOT / "examples/worker.c"]
    subprocess.run(c99, check=True)
    library = BUILD / "client/lib"
    link = [f"-L{library}", f"-Wl,-rpath,{library}", "-ltopod", "-o", tmp_path / "main"]
    subprocess.run([tool("c++"), "-std=c++11", *strict, tmp_path / "main.cc", *link], check=True)
    client.apply(job_spec("chat", tp=4))
    assert worker(daemon.address, program=tmp_path / "main").stdout == "4"

"""deploy/ and the Dockerfile: each file's own checker, and then its commands, run for real."""

import os
import re
import signal
import socket
import subprocess

import pytest
import yaml

from harness import web
from harness.daemon import topoctl
from harness.paths import ROOT, TOPOCTL, TOPOD, clean_environment, tool
from harness.waiting import PATIENCE

pytestmark = pytest.mark.heavy

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/topod"
SECURED = "tls.secret=tls,tls.clientCertificates=true,access.secret=access"
REPLICATED = "replicas=3,etcd.endpoints={e1:2379,e2:2379},etcd.tlsSecret=etcd"
SHOW_RANK = ["sh", "-c", "echo rank $RANK of $WORLD_SIZE"]


def run(*command, check=True, **options):
    options = {"capture_output": True, "text": True, "timeout": PATIENCE} | options
    result = subprocess.run(list(map(str, command)), **options)
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def run_together(commands, environments):
    """Runs the hosts of a job, and returns the lines that they print, sorted."""
    hosts = [
        subprocess.Popen(command, env=clean_environment(**env), stdout=subprocess.PIPE, text=True)
        for command, env in zip(commands, environments, strict=True)
    ]
    try:
        printed = [host.communicate(timeout=PATIENCE)[0] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0] * len(hosts)
    return sorted("".join(printed).splitlines())


def render(values, **options):
    return run(tool("helm"), "template", "topod", CHART, "--set", values, **options)


def pod_of(values):
    objects = {each["kind"]: each for each in yaml.safe_load_all(render(values).stdout)}
    assert set(objects) == {"StatefulSet", "Service", "PodDisruptionBudget"}
    workload = objects["StatefulSet"]["spec"]
    pod = workload["template"]["spec"]
    volumes = [volume["name"] for volume in pod["volumes"] or []]
    claims = [claim["metadata"]["name"] for claim in workload.get("volumeClaimTemplates", [])]
    mounts = [mount["name"] for mount in pod["containers"][0]["volumeMounts"]]
    assert sorted(mounts) == sorted(volumes + claims)
    return pod, claims


@pytest.mark.parametrize("values", ["insecure=true", SECURED, f"{SECURED},{REPLICATED}"])
def test_the_chart_lints_and_gives_the_daemon_flags_that_it_knows(values):
    run(tool("helm"), "lint", "--strict", CHART, "--set", values)
    pod, claims = pod_of(values)
    (container,) = pod["containers"]
    assert claims == ([] if "etcd" in values else ["data"])
    assert pod["securityContext"]["runAsNonRoot"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    known = re.findall(r"--[a-z-]+", run(TOPOD, "--help").stdout)
    assert [flag for flag in container["args"] if flag.split("=")[0] not in known] == []


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ("tls.secret=tls", "access.secret"),
        ("insecure=true,replicas=2", "etcd.endpoints"),
        ("insecure=true,replica=3", "replica"),
        ("insecure=no", "insecure"),
        ("insecure=true,volume.size=10GB", "size"),
    ],
)
def test_the_chart_refuses_values_that_cannot_work(values, words):
    assert words in render(values, check=False).stderr


def test_the_charts_daemon_passes_its_probes_without_credentials(start_daemon, authority, tmp_path):
    (container,) = pod_of(f"{SECURED},listenHost=127.0.0.1,drainDelay=0s")[0]["containers"]
    own = authority.server()
    files = {
        "tls/tls.crt": own.cert.read_text(),
        "tls/tls.key": own.key.read_text(),
        "tls/ca.crt": authority.cert.read_text(),
        "access/access": "ada operator * token:ada",
    }
    for name, text in files.items():
        (tmp_path / "etc/topod" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "etc/topod" / name).write_text(text)
    here = [
        re.sub(r":\d+$", ":0", flag).replace("=/", f"={tmp_path}/") for flag in container["args"]
    ]
    daemon = start_daemon(*(word for flag in here for word in flag.split("=")))

    liveness = container["livenessProbe"]["httpGet"]["path"]
    assert web.get(daemon, liveness, host="10.0.0.7:7480").status == 200
    assert (
        f"--health-listen=127.0.0.1:{container['readinessProbe']['grpc']['port']}"
        in container["args"]
    )
    topoctl("health", server=daemon.health_address)


def test_the_chart_and_the_job_name_this_version():
    version = run(TOPOD, "--version").stdout.split()[-1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    for manifest in (DEPLOY / "kubernetes").iterdir():
        assert f"image: topod:{version}\n" in manifest.read_text()


def test_the_indexed_job_trains_through_its_copy_of_topoctl(daemon, tmp_path):
    text = (DEPLOY / "kubernetes/train-job.yaml").read_text().replace("/launcher", str(tmp_path))
    job = yaml.safe_load(text)["spec"]
    (copier,), (trainer,) = (
        job["template"]["spec"][key] for key in ("initContainers", "containers")
    )
    run(*copier["command"], env={"PATH": f"{TOPOCTL.parent}:{os.defpath}"})
    daemon.ctl(*re.search(r"topoctl (apply .*)", text)[1].replace("'", "").split())

    pods = range(job["completions"])
    printed = run_together(
        [[*trainer["command"], *trainer["args"][:-2], *SHOW_RANK] for _ in pods],
        [
            {"TOPOD_SERVER": daemon.address, "JOB_COMPLETION_INDEX": i, "HOSTNAME": f"train-{i}"}
            for i in pods
        ],
    )
    assert printed == sorted(f"rank {rank} of 32" for rank in range(32))


def test_the_compose_demo_prints_every_rank(daemon):
    services = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]
    daemon.ctl(*services["apply"]["command"])
    verb, *words = (word.replace("$$", "$") for word in services["host"]["command"])
    hosts = range(services["host"]["deploy"]["replicas"])
    printed = run_together(
        [[TOPOCTL, verb, f"--host=h{i}", "--address=127.0.0.1", *words] for i in hosts],
        [{"TOPOD_SERVER": daemon.address} for _ in hosts],
    )
    assert printed == [f"rank {r} of 4 has tp {r % 2} and dp {r // 2}" for r in range(4)]


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "systemd/topod.service").read_text()
    (tmp_path / "topod.service").write_text(unit.replace("/usr/bin/topod", str(TOPOD)))
    result = run(tool("systemd-analyze"), "verify", "--man=no", tmp_path / "topod.service")
    assert "topod" not in result.stderr


def test_the_daemon_notifies_systemd(start_daemon, tmp_path):
    name = f"topod-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(PATIENCE)

        def next_state():
            while (state := manager.recv(100)) == b"WATCHDOG=1":
                continue
            return state.split(b"\n")[0]

        daemon = start_daemon(env={"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": 30_000_000})
        assert next_state() == b"READY=1"
        assert manager.recv(100) == b"WATCHDOG=1"
        daemon.process.send_signal(signal.SIGHUP)
        assert [next_state(), next_state()] == [b"RELOADING=1", b"READY=1"]
        daemon.stop()
        assert next_state() == b"STOPPING=1"


def test_promtool_accepts_the_alerts_and_they_fire_when_they_should():
    run(tool("promtool"), "check", "rules", DEPLOY / "prometheus/alerts.yml")
    run(tool("promtool"), "test", "rules", DEPLOY / "prometheus/alerts_test.yml")


def test_the_alerts_and_the_manual_name_the_metrics_that_there_are(start_daemon, authority):
    daemon = start_daemon(*web.HTTP, *authority.server().daemon_flags)
    served = set(re.findall(r"^# TYPE (\w+)", web.get(daemon, "/metrics").text, re.M))

    def named_in(path):
        return {
            name.removesuffix("_bucket") for name in re.findall(r"topod_[a-z]\w+", path.read_text())
        }

    assert named_in(DEPLOY / "prometheus/alerts.yml") <= served
    assert named_in(ROOT / "docs/operations.md") == served


def test_the_manual_has_every_flag_of_the_daemon():
    flags = set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", run(TOPOD, "--help").stdout, re.M))
    manual = set(re.findall(r"--[a-z-]+", (ROOT / "docs/operations.md").read_text()))
    assert "--listen" in flags
    assert flags <= manual

"""The chart and the manifests, against a real API server, controllers and scheduler.

There is no kubelet. Where a pod must run, its containers' commands run as local processes.
"""

import itertools
import json
import re
import subprocess

import pytest

from harness.clusters import cluster
from harness.paths import ROOT
from harness.waiting import PATIENCE, eventually

pytestmark = pytest.mark.heavy

CHART = ROOT / "deploy/helm/topod"
RELEASED_CHART = ROOT / "tests/released/chart"
MANIFESTS = ROOT / "deploy/kubernetes"
ON_ETCD = "replicas=3,etcd.endpoints={e1:2379,e2:2379}"
PROGRAMS = "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm"
CLAIM = "data-topod-0"
SLOW_TO_STOP = """
trap 'until test -e stop; do sleep 1; done; exit 143' TERM
test -e stop && done=yes
echo "rank $RANK"
test "$done" || { sleep 300 & wait; }
"""
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def kubernetes():
    with cluster("kubernetes", PROGRAMS) as made:
        made.manage("nodes", 6, 3)
        yield made


class Namespace:
    def __init__(self, kubernetes, name):
        self.cluster, self.name = kubernetes, name

    def kubectl(self, *words, **options):
        return self.cluster.run("kubectl", "-n", self.name, *words, **options)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-o", "json").stdout)

    def create(self, kind, name, api="v1", **fields):
        made = {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}
        self.kubectl("create", "-f-", input=json.dumps(made))

    def apply(self, manifest):
        text = (MANIFESTS / manifest).read_text()
        text = text.replace("namespace: default}", f"namespace: {self.name}}}")
        assert self.kubectl("apply", "-f-", input=text).stderr == ""

    def helm(self, chart, values, *flags):
        words = "-n", self.name, "--set", f"insecure=true,{values}", *flags
        return self.cluster.run("helm", "upgrade", "--install", "topod", chart, *words).stdout

    def pods(self, count, selector="", placed=False):
        def found():
            pods = self.get("pods", "-l", selector)["items"]
            pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
            pods = [pod for pod in pods if "nodeName" in pod["spec"] or not placed]
            return len(pods) == count and pods

        return eventually(found, f"{count} pods")


@pytest.fixture
def namespace(kubernetes):
    """One in which the restricted Pod Security level is enforced."""
    made = Namespace(kubernetes, f"test-{next(NUMBERS)}")
    made.create("Namespace", made.name)
    levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
    made.kubectl("label", "namespace", made.name, *levels)
    eventually(lambda: made.get("serviceaccounts")["items"], "the default service account")
    yield made
    made.kubectl("delete", "jobs,statefulsets", "--all", "--wait=false")
    made.kubectl("delete", "pods", "--all", "--force", "--wait=false")


# ---- The chart ----


def install_with_volume(namespace, chart):
    """Returns the claim, once it is bound to a volume that can grow."""
    name = namespace.name
    namespace.create(
        "StorageClass", name, "storage.k8s.io/v1", provisioner="none", allowVolumeExpansion=True
    )
    volume = {
        "storageClassName": name,
        "capacity": {"storage": "5Gi"},
        "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "none", "volumeHandle": name},
    }
    namespace.create("PersistentVolume", name, spec=volume)
    namespace.helm(chart, f"volume.storageClass={name}")
    namespace.pods(1)
    eventually(lambda: namespace.get("pvc", CLAIM)["status"]["phase"] == "Bound", "a volume")
    return namespace.get("pvc", CLAIM)


def size_of(namespace, claim):
    """Holds that it is still the same claim."""
    now = namespace.get("pvc", CLAIM)
    assert now["metadata"]["uid"] == claim["metadata"]["uid"]
    assert "deletionTimestamp" not in now["metadata"]
    return now["spec"]["resources"]["requests"]["storage"]


def test_an_upgrade_grows_the_volume_and_one_to_etcd_keeps_it(namespace):
    claim = install_with_volume(namespace, CHART)
    for size in "10Gi", "20Gi":
        namespace.helm(CHART, f"volume.size={size}")
        assert size_of(namespace, claim) == size
    assert "topoctl restore" in namespace.helm(CHART, ON_ETCD)
    for pod in namespace.pods(3):
        assert "--store=etcd://e1:2379,e2:2379/topod" in pod["spec"]["containers"][0]["args"]
    namespace.cluster.run("helm", "uninstall", "topod", "-n", namespace.name)
    namespace.helm(CHART, "volume.size=20Gi")
    assert size_of(namespace, claim) == "20Gi"


def test_a_claim_that_has_no_volume_yet_does_not_stop_an_upgrade(namespace):
    namespace.helm(CHART, "replicas=1")
    namespace.pods(1)
    assert "keeps its 5Gi" in namespace.helm(CHART, "volume.size=10Gi")


def test_a_release_of_the_first_chart_upgrades_with_its_data(namespace):
    claim = install_with_volume(namespace, RELEASED_CHART)
    workload = namespace.get("statefulset", "topod")["metadata"]["uid"]
    assert "WARNING" not in namespace.helm(CHART, "replicas=1")
    notes = namespace.helm(CHART, "volume.size=10Gi")
    assert namespace.get("statefulset", "topod")["metadata"]["uid"] == workload
    namespace.cluster.run("sh", "-c", re.search(r"kubectl .* patch pvc .*", notes)[0])
    assert size_of(namespace, claim) == "10Gi"
    namespace.helm(CHART, ON_ETCD, "--reuse-values")
    namespace.pods(3)
    assert size_of(namespace, claim) == "10Gi"


def test_a_release_of_the_first_chart_on_etcd_keeps_its_statefulset(namespace):
    namespace.helm(RELEASED_CHART, ON_ETCD)
    before = namespace.get("statefulset", "topod")["metadata"]["uid"]
    namespace.helm(CHART, ON_ETCD)
    assert [each["metadata"]["uid"] for each in namespace.get("statefulsets")["items"]] == [before]


def test_what_was_applied_from_helm_template_upgrades_the_same_way(namespace):
    for chart in RELEASED_CHART, CHART:
        rendered = namespace.cluster.run("helm", "template", "topod", chart, "--set=insecure=true")
        namespace.kubectl("apply", "-f-", input=rendered.stdout)
    namespace.pods(1)


# ---- The manifests ----


class Kubelet:
    """Runs the containers of pods here, with a folder for each volume and the test's daemon."""

    def __init__(self, namespace, daemon, folder):
        self.namespace, self.daemon, self.folder = namespace, daemon, folder
        self.processes = []

    def _prepare(self, pod, container):
        home = self.folder / pod["metadata"]["name"]
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        command = container["command"] + container.get("args", [])
        for mount in container["volumeMounts"]:
            folder = home / mount["name"]
            folder.mkdir(parents=True, exist_ok=True)
            command = [word.replace(mount["mountPath"], str(folder)) for word in command]
            if source := volumes[mount["name"]].get("configMap"):
                for name, text in self.namespace.get("configmap", source["name"])["data"].items():
                    (folder / name).write_text(text)
        fields = {"spec.nodeName": pod["spec"]["nodeName"], "status.podIP": "127.0.0.1"}
        env = {"HOSTNAME": pod["spec"].get("hostname", pod["metadata"]["name"])}
        for each in container.get("env", []):
            path = each.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath", "")
            index = pod["metadata"]["labels"].get("batch.kubernetes.io/job-completion-index")
            env[each["name"]] = each.get("value") or fields.get(path, index)
        if "JOB_COMPLETION_INDEX" not in env:
            env.setdefault("TOPOD_HOST", env["HOSTNAME"])
        env |= {"TOPOD_SERVER": self.daemon.address, "TOPOD_CA": "", "TOPOD_TOKEN_FILE": ""}
        env |= {"HOME": str(home), "PATH": f"{self.folder}:{self.namespace.cluster.env['PATH']}"}
        return command, env

    def _as_its_account(self, pod):
        """A kubeconfig with no more rights than the pod has."""
        config = json.loads(self.namespace.kubectl("config", "view", "-o", "json").stdout)
        token = self.namespace.kubectl("create", "token", pod["spec"]["serviceAccountName"]).stdout
        config["users"][0]["user"] = {"token": token.strip()}
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        return self.folder / "kubeconfig"

    def program(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def start(self, pod):
        for container in pod["spec"].get("initContainers", []):
            command, env = self._prepare(pod, container)
            if any(mount["name"] == "api" for mount in container["volumeMounts"]):
                env["KUBECONFIG"] = self._as_its_account(pod)
            self.namespace.cluster.run(*command, env=env)
        command, env = self._prepare(pod, pod["spec"]["containers"][0])
        with open(self.folder / "out", "a") as out:
            self.processes.append(
                subprocess.Popen(command, env=env, cwd=self.folder, stdout=out, stderr=out)
            )
        return self.processes[-1]

    def said(self, pattern, count):
        def found():
            matches = re.findall(pattern, (self.folder / "out").read_text(), re.M)
            return len(matches) >= count and matches

        return eventually(found, f"{count} of {pattern}")


@pytest.fixture
def kubelet(namespace, daemon, tmp_path):
    made = Kubelet(namespace, daemon, tmp_path)
    yield made
    print((tmp_path / "out").read_text())
    for process in made.processes:
        process.kill()
        process.wait()


def apply_as_its_comment_says(daemon, manifest):
    command = re.search(r"topoctl (apply .*)", (MANIFESTS / manifest).read_text())[1]
    daemon.ctl(*command.replace("'", "").split())


def test_a_new_pod_waits_for_the_terminating_one_and_takes_its_ranks(namespace, kubelet, daemon):
    kubelet.program("python", SLOW_TO_STOP)
    apply_as_its_comment_says(daemon, "train-job.yaml")
    namespace.apply("train-job.yaml")
    pods = namespace.pods(4, placed=True)
    running = [kubelet.start(pod) for pod in pods]
    kubelet.said(r"^rank \d+$", 32)

    namespace.kubectl("delete", "pod", pods[1]["metadata"]["name"], "--wait=false")
    known = [pod["metadata"]["name"] for pod in pods]
    (new,) = (pod for pod in namespace.pods(4, placed=True) if pod["metadata"]["name"] not in known)
    assert new["spec"]["hostname"] == pods[1]["spec"]["hostname"]
    successor = kubelet.start(new)
    kubelet.said("already present", 1)
    running.pop(1).terminate()
    kubelet.said("still stopping its workers", 1)
    (kubelet.folder / "stop").touch()
    assert [process.wait(PATIENCE) for process in (*running, successor)] == [0] * 4
    assert sorted(map(int, kubelet.said(r"^rank (\d+)$", 64)[32:])) == list(range(32))


def test_a_configmaps_job_keeps_its_groups_in_the_racks_of_the_nodes(namespace, kubelet, daemon):
    kubelet.program("python", "until test -e stop; do sleep 1; done")
    namespace.apply("job-spec.yaml")
    assert kubelet.start(*namespace.pods(1, placed=True)).wait(PATIENCE) == 0
    namespace.apply("train-racks.yaml")
    pods = namespace.pods(6, "job-name=pretrain", placed=True)
    running = [kubelet.start(pod) for pod in sorted(pods, key=lambda pod: pod["spec"]["nodeName"])]
    kubelet.said("starts ranks .* of 32", 4)
    hosts = daemon.connect().call("GetDevices", job="pretrain").hosts
    assert [group.names for group in hosts] == ["gpu[1-2]", "gpu[4-5]"]
    for group, node in zip(hosts, ("gpu1", "gpu4"), strict=True):
        labels = namespace.get("node", node)["metadata"]["labels"]
        assert list(group.location) == [labels["nvidia.com/gpu.clique"]]
    eventually(lambda: daemon.ctl_json("status", "pretrain")["spare"]["count"] == 2, "the spares")
    (kubelet.folder / "stop").touch()
    assert [process.wait(PATIENCE) for process in running] == [0] * 6


def test_the_serving_pods_start_vllm_once_each_with_its_flags(namespace, kubelet, daemon):
    kubelet.program("vllm", 'echo "vllm $*"; exec sleep 300')
    apply_as_its_comment_says(daemon, "serve-vllm.yaml")
    namespace.apply("serve-vllm.yaml")
    for pod in namespace.pods(3, placed=True):
        kubelet.start(pod)
    started = kubelet.said(r"^vllm serve your-model --tensor-parallel-size 8 .*", 2)
    assert sorted("--headless" in line for line in started) == [False, True]
    eventually(lambda: daemon.ctl_json("status", "chat")["spare"]["count"] == 1, "the spare")

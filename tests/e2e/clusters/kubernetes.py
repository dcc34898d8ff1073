#!/usr/bin/python3 -B
"""A real Kubernetes control plane on loopback, with no kubelet, and all its state in DIR.

usage: kubernetes.py up DIR                  Prints the KUBECONFIG to export
       kubernetes.py nodes DIR N [PER_RACK]  Makes Ready nodes of 8 GPUs, by default 2 to a rack
       kubernetes.py down DIR
"""

import json
import os
import secrets
import subprocess
import sys
import time

from daemons import Daemons, free_ports


def kubectl(*words, **options):
    return subprocess.run(
        ["kubectl", f"--cache-dir={home}/cache", "--request-timeout=20s", *words],
        capture_output=True,
        text=True,
        **options,
    )


def up():
    with cluster.starting(
        "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "openssl"
    ):
        home.chmod(0o700)
        store, peer, api = free_ports(3)
        store, peer, token = (
            f"http://127.0.0.1:{store}",
            f"http://127.0.0.1:{peer}",
            secrets.token_hex(16),
        )
        subprocess.run(
            "openssl genrsa -out accounts.key 2048 &&"
            " openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=kubernetes"
            " -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt",
            shell=True,
            cwd=home,
            check=True,
            capture_output=True,
        )
        (home / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        (home / "kubeconfig").touch(0o600)
        (home / "kubeconfig").write_text(
            json.dumps(
                {
                    "apiVersion": "v1",
                    "kind": "Config",
                    "current-context": "local",
                    "clusters": [
                        {
                            "name": "local",
                            "cluster": {
                                "server": f"https://127.0.0.1:{api}",
                                "certificate-authority": f"{home}/tls.crt",
                            },
                        }
                    ],
                    "users": [{"name": "admin", "user": {"token": token}}],
                    "contexts": [
                        {"name": "local", "context": {"cluster": "local", "user": "admin"}}
                    ],
                }
            )
        )
        cluster.start(
            "etcd",
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        # The reconciler of the `kubernetes` Service's endpoints refuses a loopback address.
        cluster.start(
            "apiserver",
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={api}",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--anonymous-auth=false",
            "--profiling=false",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.96.0.0/16",
        )
        cluster.wait(
            "ready API server", lambda: kubectl("get", "--raw=/readyz").returncode == 0, 90
        )
        # These two do not listen at all. The node lifecycle controller would find that
        # no kubelet reports, and evict the pods.
        client = (
            "--kubeconfig=kubeconfig",
            "--bind-address=127.0.0.1",
            "--secure-port=0",
            "--leader-elect=false",
        )
        cluster.start(
            "controller-manager",
            "kube-controller-manager",
            *client,
            "--controllers=*,-node-lifecycle-controller",
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=tls.crt",
            f"--flex-volume-plugin-dir={home}/flex",
        )
        cluster.start("scheduler", "kube-scheduler", *client)
        cluster.wait(
            "default service account",
            lambda: kubectl("get", "serviceaccount", "default").returncode == 0,
            60,
        )
    print(f"KUBECONFIG={home}/kubeconfig")


def nodes(count, per_rack=2):
    def node(n):
        name, rack, room = (
            f"gpu{n + 1}",
            n // per_rack,
            {"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": "8"},
        )
        labels = {
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "topology.kubernetes.io/zone": "zone0",
            "nvidia.com/gpu.clique": f"00000000-0000-4000-8000-{rack:012}.1",
            "network.topology.nvidia.com/leaf": f"leaf{rack}",
            "network.topology.nvidia.com/spine": "spine0",
        }
        ready = {
            "type": "Ready",
            "status": "True",
            "reason": "KubeletReady",
            "lastHeartbeatTime": time.strftime("%FT%TZ", time.gmtime()),
        }
        # With no address, the API server has nowhere to dial for logs or exec.
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
        }

    made = json.dumps(
        {"apiVersion": "v1", "kind": "List", "items": [node(n) for n in range(count)]}
    )
    # Admission taints every new node as not ready, and the controller that lifts it is off.
    for words in (
        ["apply", "-f-"],
        ["patch", "-f-", "--type=merge", '-p={"spec": {"taints": null}}'],
    ):
        if (done := kubectl(*words, input=made)).returncode:
            sys.exit(done.stderr)


if (
    len(sys.argv) < 3
    or sys.argv[1] not in ("up", "nodes", "down")
    or sys.argv[1] == "nodes"
    and len(sys.argv) < 4
):
    sys.exit(__doc__)
cluster = Daemons(sys.argv[2])
home = cluster.home
os.environ.update(KUBECONFIG=f"{home}/kubeconfig", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
{"up": up, "nodes": nodes, "down": cluster.stop}[sys.argv[1]](*map(int, sys.argv[3:]))

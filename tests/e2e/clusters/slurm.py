#!/usr/bin/python3 -B
"""A real Slurm on loopback, with all its state in DIR.

usage: slurm.py up DIR [NODES [GPUS]]   4 nodes of 8 by default. Prints the SLURM_CONF to export
       slurm.py down DIR
"""

import getpass
import os
import socket
import subprocess
import sys

from daemons import Daemons, free_ports, within


def output(*command):
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=15).stdout
    except subprocess.TimeoutExpired:
        return ""


def up(nodes=4, gpus=8):
    # Slurm listens either on every interface or on the address of the machine's name.
    host = socket.gethostname()
    address = socket.gethostbyname(host)
    if not address.startswith("127."):
        sys.exit(
            f"{host} is {address}, so Slurm would listen beyond loopback:"
            " map that name to 127.0.0.1 in /etc/hosts"
        )
    with cluster.starting("munged", "slurmctld", "slurmd", "sinfo"):
        names = [f"gpu{n}" for n in range(1, nodes + 1)]
        controller, *ports = free_ports(1 + nodes)
        for folder in "state", "dev", *names:
            (home / folder).mkdir()
        for n in range(gpus):
            (home / f"dev/gpu{n}").symlink_to("/dev/null")  # Slurm wants a device behind each
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        (home / "gres.conf").write_text(
            f"AutoDetect=off\nName=gpu File={home}/dev/gpu[0-{gpus - 1}]\n"
        )
        (home / "topology.conf").write_text(
            "".join(
                f"SwitchName=leaf{n // 2} Nodes={','.join(names[n : n + 2])}\n"
                for n in range(0, nodes, 2)
            )
            + f"SwitchName=spine Switches=leaf[0-{(nodes - 1) // 2}]\n"
        )
        (home / "slurm.conf").write_text(
            f"""\
ClusterName=local
SlurmctldHost={host.split(".")[0]}({address})
SlurmctldPort={controller}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={getpass.getuser()}
SlurmdUser={getpass.getuser()}
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmctldPidFile={home}/slurmctld.pid
SlurmdSpoolDir={home}/%n
SlurmdPidFile={home}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
TopologyPlugin=topology/tree
GresTypes=gpu
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
KillWait=5
MinJobAge=3600
"""
            + "".join(
                f"NodeName={name} NodeHostname={name} NodeAddr={address} Port={port}"
                f" CPUs=8 RealMemory=8192 Gres=gpu:{gpus}\n"
                for name, port in zip(names, ports, strict=True)
            )
            + "PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP\n"
        )
        # Without --force, munged wants every folder above its socket open to all users.
        cluster.start(
            "munged",
            "munged",
            "--foreground",
            "--force",
            "--origin=127.0.0.1",
            f"--socket={home}/munge.socket",
            f"--key-file={home}/munge.key",
            f"--pid-file={home}/munged.pid",
            f"--seed-file={home}/munged.seed",
        )
        cluster.wait("socket of munged", (home / "munge.socket").exists, 10)
        cluster.start("slurmctld", "slurmctld", "-D", "-i")
        for name in names:
            cluster.start(name, "slurmd", "-D", "-N", name)
        cluster.wait(
            "idle nodes", lambda: output("sinfo", "-hN", "-o%t").split() == ["idle"] * nodes, 40
        )
    print(f"SLURM_CONF={home}/slurm.conf")


def down():
    # A step outlives its slurmd, so Slurm ends the jobs first.
    if cluster.started() and (jobs := output("squeue", "-h", "-o%A").split()):
        output("scancel", *jobs)
        within(20, lambda: not output("squeue", "-h"))
    cluster.stop()


if len(sys.argv) < 3 or sys.argv[1] not in ("up", "down"):
    sys.exit(__doc__)
cluster = Daemons(sys.argv[2])
home = cluster.home
os.environ.update(SLURM_CONF=f"{home}/slurm.conf", PATH=os.environ["PATH"] + ":/usr/sbin")
{"up": up, "down": down}[sys.argv[1]](*map(int, sys.argv[3:]))

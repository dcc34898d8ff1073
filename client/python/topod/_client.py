"""The client: one method for each question."""

import socket
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from . import _settings
from ._errors import Error, invalid
from ._membership import Membership
from ._settings import Path, number_variable, variable
from ._transport import Transport
from ._types import (
    Devices,
    Group,
    Groups,
    HostGroup,
    Iota,
    Job,
    JobState,
    Rank,
    Reshard,
    Runs,
    Shards,
    Status,
    Tensor,
)
from ._wire import Message, unpack

Axes = str | Sequence[str]

_SERVING = 1
_GRIDS = {"vllm": ("dp", "pp", "pcp", "tp"), "megatron": ("pp", "dp", "cp", "tp")}


def connect(
    server: str | None = None,
    *,
    job: str | None = None,
    ca_file: Path | None = None,
    cert_file: Path | None = None,
    key_file: Path | None = None,
    server_name: str | None = None,
    token: str | None = None,
    token_file: Path | None = None,
    timeout: float | None = None,
) -> "Client":
    """Makes a client, which connects with its first call.

    What is not given comes from the environment: TOPOD_SERVER ("HOST:PORT", several with commas),
    TOPOD_JOB, TOPOD_CA, TOPOD_CERT, TOPOD_KEY, TOPOD_SERVER_NAME, TOPOD_TOKEN, TOPOD_TOKEN_FILE and
    TOPOD_TIMEOUT. `timeout` is in seconds, for each call with its retries and pages.
    """
    settings = _settings.choose(
        server=server,
        ca_file=ca_file,
        cert_file=cert_file,
        key_file=key_file,
        server_name=server_name,
        token=token,
        token_file=token_file,
        timeout=timeout,
    )
    return Client(Transport(settings), job)


def axis_names(axes: Axes) -> list[str]:
    """From "dp,tp" or ("dp", "tp")."""
    return [name.strip() for name in axes.split(",")] if isinstance(axes, str) else list(axes)


def _rank_lists(groups: Sequence[Message]) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(group.replica_ids) for group in groups)


def _worker(rank: int | None, device: str | None) -> dict[str, Any] | None:
    if rank is not None and device is not None:
        raise invalid("give rank or device, not both")
    if rank is not None:
        return {"rank": rank}
    return None if device is None else {"device": device}


class Client:
    """Asks topod. Any number of threads may share one; a forked process needs its own.

    Every query takes `job`, by default the client's, and `revision`. Under `topoctl exec` that
    defaults to the revision that the run was started with, and the worker to this process.
    Otherwise, and for revision=0, the answer is of the newest revision, and never older than one
    that this client has seen. `newest=True` has the replica check with its store first.
    """

    def __init__(self, transport: Transport, job: str | None) -> None:
        """Use connect()."""
        self._transport = transport
        self._launched_job = variable("TOPOD_JOB")
        self._job = job or self._launched_job

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    # ---- Defaults ----

    def _name(self, job: str | None) -> str:
        name = job or self._job
        if not name:
            raise invalid("no job is named: pass job=, or set TOPOD_JOB as `topoctl exec` does")
        return name

    def _target(self, job: str | None, revision: int | None) -> dict[str, Any]:
        name = self._name(job)
        if revision is None and name == self._launched_job:
            revision = number_variable("TOPOD_REVISION")
        return {"job": name, "revision": revision or 0}

    def _own_worker(self, job: str | None, rank: int | None, device: str | None) -> dict[str, Any]:
        worker = _worker(rank, device)
        # The launcher's variables say nothing about another job.
        if not worker and self._launched_job in (None, self._name(job)):
            rank = number_variable("TOPOD_RANK" if variable("TOPOD_RANK") else "RANK")
            worker = _worker(rank, variable("TOPOD_DEVICE") if rank is None else None)
        if not worker:
            raise invalid("no worker is named: pass rank= or device=, or run under `topoctl exec`")
        return worker

    def _query(
        self, method: str, job: str | None, revision: int | None, newest: bool, **fields: Any
    ) -> Message:
        if newest:
            fields["freshness"] = {"newest": True}
        target = self._target(job, revision or 0 if newest else revision)
        return self._transport.call(f"TopologyService/{method}", **target, **fields)

    # ---- Queries ----

    def rank(
        self,
        rank: int | None = None,
        *,
        device: str | None = None,
        list_ranks: bool = False,
        wait: bool = False,
        job: str | None = None,
        revision: int | None = None,
        newest: bool = False,
    ) -> Rank:
        """A worker's place. `wait` waits for the job to exist and, by device, to have its hosts."""
        worker = self._own_worker(job, rank, device)
        reply = self._query(
            "GetRank", job, revision, newest, worker=worker, list_ranks=list_ranks, wait=wait
        )
        return unpack(Rank, reply)

    def groups(
        self,
        axes: Axes,
        *,
        rank: int | None = None,
        device: str | None = None,
        list_ranks: bool = True,
        job: str | None = None,
        revision: int | None = None,
        newest: bool = False,
    ) -> Groups:
        """The groups along `axes`, slowest first: all of them, unless a worker is named."""
        fields = {"axes": axis_names(axes), "worker": _worker(rank, device)}
        reply = self._query("GetGroups", job, revision, newest, list_ranks=list_ranks, **fields)
        return Groups(
            revision=reply.revision,
            iota=unpack(Iota, reply.device_list.iota_replica_group_list),
            ranks=_rank_lists(reply.device_list.replica_groups),
            group=unpack(Group, reply.group) if reply.HasField("group") else None,
        )

    def shards(
        self,
        rank: int | None = None,
        *,
        device: str | None = None,
        tensors: Sequence[str] | None = None,
        job: str | None = None,
        revision: int | None = None,
        newest: bool = False,
    ) -> Shards:
        """What a worker holds of each tensor, or of those named."""
        worker = self._own_worker(job, rank, device)
        names = [tensors] if isinstance(tensors, str) else tensors
        if names is not None and not names:
            raise invalid("tensors is empty; leave it out to ask for all")
        reply = self._query("GetShards", job, revision, newest, worker=worker, tensors=names)
        return unpack(Shards, reply)

    def tensor(
        self,
        name: str,
        *,
        job: str | None = None,
        revision: int | None = None,
        newest: bool = False,
    ) -> Tensor:
        """What each worker holds of one tensor."""
        reply = self._query("GetTensor", job, revision, newest, name=name)
        device_group = _rank_lists(reply.tensor.device_group)
        return unpack(Tensor, reply.tensor, revision=reply.revision, device_group=device_group)

    def devices(
        self, *, job: str | None = None, revision: int | None = None, newest: bool = False
    ) -> Devices:
        reply = self._query("GetDevices", job, revision, newest)
        hosts = tuple(unpack(HostGroup, group) for group in reply.hosts)
        return unpack(Devices, reply.devices, revision=reply.revision, hosts=hosts)

    def reshard(
        self,
        from_revision: int,
        revision: int | None = None,
        *,
        rank: int | None = None,
        device: str | None = None,
        job: str | None = None,
        newest: bool = False,
    ) -> Reshard:
        """From one revision to another: a worker's transfers, or with none every rank's sums."""
        fields = {"from_revision": from_revision, "worker": _worker(rank, device)}
        return unpack(Reshard, self._query("PlanReshard", job, revision, newest, **fields))

    def job(self, job: str | None = None, *, revision: int | None = None) -> Job:
        found = self._transport.call("AdminService/GetJob", **self._target(job, revision)).job
        spec, layout = found.spec, found.spec.WhichOneof("layout") or "vllm"
        self._transport.saw(spec.name, found.revision)
        grid = _GRIDS.get(layout) or tuple(axis.name for axis in spec.mesh.axes)
        return unpack(
            Job,
            found,
            name=spec.name,
            layout=layout,
            grid=grid,
            min_dp=spec.min_dp,
            keep_together=tuple(spec.keep_together),
            independent_replicas=spec.independent_replicas,
        )

    def jobs(self) -> list[str]:
        """The names of the jobs that the caller may see."""
        return [job.spec.name for job in self._transport.call("AdminService/ListJobs").jobs]

    def healthy(self) -> bool:
        """Whether a daemon is serving now. It does not wait for one to come up."""
        try:
            return bool(self._transport.call("Health/Check", True).status == _SERVING)
        except Error as error:
            if error.code in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
                return False
            raise

    # ---- Hosts ----

    def status(self, job: str | None = None) -> Status:
        """Who is present, missing, spare and refused."""
        name = self._name(job)
        return unpack(Status, self._transport.call("MembershipService/GetStatus", job=name))

    def runs(self, job: str | None = None) -> Runs:
        """The job's latest attempts, and what failures have cost it."""
        return unpack(Runs, self._transport.call("MembershipService/ListRuns", job=self._name(job)))

    def watch(
        self, job: str | None = None, *, resume_token: str = ""
    ) -> Generator[JobState, None, None]:
        """The job's state now, and after each change of its revision, readiness or run.

        It outlasts daemons, and raises NOT_FOUND when the job is deleted. With the `resume_token`
        of a state, it yields nothing until the state differs from that one.
        """
        for reply in self._transport.watch(self._name(job), resume_token):
            yield unpack(JobState, reply)

    def join(
        self,
        job: str | None = None,
        *,
        host: str | None = None,
        address: str = "",
        devices: int = 0,
        location: Sequence[str] = (),
        fingerprint: str = "",
        expect: Mapping[str, int] | None = None,
        aliases: Sequence[str] = (),
        ordinal: int = 0,
    ) -> Membership:
        """Joins as `host`, by default this machine, and returns once it is admitted.

        This is for a launcher of your own. Under `topoctl exec` the host has joined already.
        """
        described = {
            "name": host or socket.gethostname(),
            "address": address,
            "devices": devices,
            "location": axis_names(location) if location else [],
            "fingerprint": fingerprint,
            "expect": [{"name": name, "size": size} for name, size in (expect or {}).items()],
            "aliases": axis_names(aliases) if aliases else [],
            "ordinal": ordinal,
        }
        return Membership(self._transport, self._name(job), described)

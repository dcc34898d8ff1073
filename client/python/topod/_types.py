"""The daemon's answers as plain, frozen dataclasses.

Fields have the names and meanings of the .proto files. An enum is its short name in lower case,
such as "tensor", and is "" where it is unspecified.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ._errors import Error


@dataclass(frozen=True)
class Parallelism:
    tensor_parallel_size: int
    pipeline_parallel_size: int
    data_parallel_size: int
    data_parallel_rank: int
    decode_context_parallel_size: int
    world_size: int  # of one data-parallel replica, as vLLM counts; the job has `rank_count`
    data_parallel_size_local: int


@dataclass(frozen=True)
class Axis:
    name: str
    size: int
    kind: str


@dataclass(frozen=True)
class Job:
    name: str
    layout: str  # "vllm", "megatron" or "mesh"
    grid: tuple[str, ...]  # axes that hold each rank once: the default of the mesh helpers
    revision: int
    rank_count: int
    parallelism: Parallelism
    axes: tuple[Axis, ...]
    update_unix_ms: int
    updated_by: str
    comment: str
    min_dp: int  # 0: the run never shrinks
    keep_together: tuple[str, ...]
    independent_replicas: bool


@dataclass(frozen=True)
class Stride:
    size: int
    step: int


@dataclass(frozen=True)
class Group:
    """One worker's collective group."""

    name: str
    id: int  # the color of ncclCommSplit
    size: int
    index: int  # the worker's position: the key of ncclCommSplit
    first_rank: int
    strides: tuple[Stride, ...]
    ranks: tuple[int, ...]  # empty unless `list_ranks` was set


@dataclass(frozen=True)
class Rank:
    """A worker's whole place in the job."""

    revision: int
    rank: int
    rank_count: int
    parallelism: Parallelism
    groups: tuple[Group, ...]
    device: str
    host: str
    local_rank: int
    local_rank_count: int
    node_rank: int
    node_count: int
    layers: tuple[int, ...]
    experts: tuple[int, ...]

    def group(self, axis: str) -> Group:
        """The group along one of the job's own axes. Client.groups() takes any other."""
        for group in self.groups:
            if group.name == axis:
                return group
        names = ", ".join(group.name for group in self.groups)
        raise Error("NOT_FOUND", f"the job has no axis {axis!r}; it has {names}")


@dataclass(frozen=True)
class Iota:
    """XLA's form of all the groups."""

    num_replica_groups: int
    num_devices_per_group: int
    iota_reshape_dims: tuple[int, ...]
    iota_transpose_perm: tuple[int, ...]


@dataclass(frozen=True)
class Groups:
    revision: int
    iota: Iota
    ranks: tuple[tuple[int, ...], ...]  # of each group, unless a worker was named
    group: Group | None  # that worker's, with its ranks


@dataclass(frozen=True)
class Box:
    offset: tuple[int, ...]
    shape: tuple[int, ...]
    local_offset: tuple[int, ...]

    @property
    def slices(self) -> tuple[slice, ...]:
        """For `shard[box.local_slices] = whole[box.slices]`."""
        return self._slices_at(self.offset)

    @property
    def local_slices(self) -> tuple[slice, ...]:
        return self._slices_at(self.local_offset)

    def _slices_at(self, starts: tuple[int, ...]) -> tuple[slice, ...]:
        return tuple(slice(at, at + size) for at, size in zip(starts, self.shape, strict=True))


@dataclass(frozen=True)
class Shard:
    """What one rank holds of one tensor. What no box covers of `local_shape` is padding."""

    tensor: str
    rank: int
    local_shape: tuple[int, ...]
    boxes: tuple[Box, ...]
    dtype: str
    global_shape: tuple[int, ...]


@dataclass(frozen=True)
class Shards:
    revision: int
    shards: tuple[Shard, ...]

    def __iter__(self) -> Iterator[Shard]:
        return iter(self.shards)

    def __len__(self) -> int:
        return len(self.shards)


@dataclass(frozen=True)
class Split:
    dim: int
    axes: tuple[str, ...]
    parts: int
    rule: str
    granule: int
    replicate_short: bool
    pad_to: int
    pad_parts_to: int
    sections: tuple[int, ...]
    section_granules: tuple[int, ...]
    groups: int
    whole_if_sequence_parallel: bool


@dataclass(frozen=True)
class Tensor:
    revision: int
    name: str
    global_shape: tuple[int, ...]
    strategy: tuple[Split, ...]
    shards: tuple[Shard, ...]
    total_elements: int
    device_group: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class HostGroup:
    names: str  # a Slurm host list
    devices_per_host: int
    location: tuple[str, ...]  # outermost first


@dataclass(frozen=True)
class Devices:
    revision: int
    name: str
    num_devices: int
    device: tuple[str, ...]  # by rank, then the spares; empty if they have no names
    hosts: tuple[HostGroup, ...]  # only where some have a location


@dataclass(frozen=True)
class RankMovement:
    rank: int
    device: str
    from_rank: int  # -1 if its device had none
    moved_bytes: int
    kept_bytes: int
    checkpoint_bytes: int


@dataclass(frozen=True)
class Transfer:
    tensor: str
    box: Box
    bytes: int
    source: str  # "kept", "device" or "checkpoint"
    source_rank: int
    source_device: str
    source_offset: tuple[int, ...]


@dataclass(frozen=True)
class Reshard:
    revision: int
    from_revision: int
    moved_ranks: int
    moved_bytes: int
    kept_bytes: int
    checkpoint_bytes: int
    ranks: tuple[RankMovement, ...]
    transfers: tuple[Transfer, ...]


@dataclass(frozen=True)
class Hang:
    """Why an attempt stopped making progress."""

    kind: str  # "behind", "mismatch", "deadlock" or "stuck"
    ranks: tuple[int, ...]  # at fault, the likeliest first
    host: str  # that of the first
    waiting_ranks: str  # "0-2,4-63"; a long list ends with "..."
    group: str  # where the first is waited for: "tp", "world", or ""
    group_ranks: str
    collective: str  # "barrier #41", "recv" or "step 12"
    waited_ms: int
    summary: str


@dataclass(frozen=True)
class Run:
    id: str
    state: str  # "running", "restarting", "succeeded", "failed", or for a replica "stopped"
    attempt: int
    restart_count: int
    max_restarts: int
    revision: int
    master_address: str
    master_port: int
    cause: str
    failed_host: str
    exit_code: int
    start_unix_ms: int
    end_unix_ms: int
    outcome: str  # as in Attempt. This and the ranks go with `cause`
    failed_ranks: tuple[int, ...]
    planned_restarts: int  # not in restart_count
    attempt_start_unix_ms: int
    ports: tuple[int, ...]  # an engine's, at master_address
    replica: int  # with independent replicas: its index on the dp axis
    hang: Hang | None


@dataclass(frozen=True)
class Attempt:
    """One start of a run's workers."""

    run_id: str
    attempt: int
    revision: int
    start_unix_ms: int
    end_unix_ms: int  # 0 while it runs
    # "" while it runs; then "succeeded", "planned", "worker_failed", "hung", "host_lost",
    # "host_left", "abandoned" or "superseded"
    outcome: str
    cause: str
    failed_host: str
    failed_ranks: tuple[int, ...]
    replica: int
    hang: Hang | None


@dataclass(frozen=True)
class OutcomeTotal:
    """What the attempts with one outcome add up to, since the job was made."""

    outcome: str
    replica: int
    count: int
    lost_ms: int  # from their ends until the same run had started again


@dataclass(frozen=True)
class Runs:
    attempts: tuple[Attempt, ...]  # the latest, newest first
    totals: tuple[OutcomeTotal, ...]
    independent_replicas: bool


@dataclass(frozen=True)
class JobState:
    """What a watch yields."""

    job: str
    revision: int
    rank_count: int
    ready: bool
    run: Run | None
    resume_token: str
    replicas: tuple[Run, ...]  # the run of each independent replica


@dataclass(frozen=True)
class Readiness:
    ready: bool
    present_ranks: int
    summary: str


@dataclass(frozen=True)
class HostSet:
    count: int
    names: str  # a Slurm host list
    ranks: str
    truncated: bool


@dataclass(frozen=True)
class Refusal:
    host: str
    reason: str
    unix_ms: int
    second_claimant: bool


@dataclass(frozen=True)
class Straggler:
    """The rank that is usually last into collectives."""

    rank: int
    host: str
    waiting_percent: int  # of its time, roughly
    others_waiting_percent: int


@dataclass(frozen=True)
class Status:
    revision: int
    rank_count: int
    assigned: bool
    readiness: Readiness
    present: HostSet
    missing: HostSet
    unknown: HostSet
    done: HostSet
    spare: HostSet
    refused: HostSet
    refusals: tuple[Refusal, ...]
    run: Run | None
    fingerprint: str
    replicas: tuple[Run, ...]  # the run of each independent replica
    warnings: tuple[str, ...]
    displaced: tuple[Refusal, ...]  # hosts whose ranks the daemon gave to a spare
    stragglers: tuple[Straggler, ...]  # of the running attempts that have one


@dataclass(frozen=True)
class Seat:
    """What a host that has joined is told."""

    revision: int
    host: str
    ranks: tuple[int, ...]  # by local rank; none for a spare, or until ranks are dealt
    devices: tuple[str, ...]
    spare: bool
    rank_count: int
    node_rank: int
    node_count: int
    readiness: Readiness
    warnings: tuple[str, ...]  # about the way in which ranks were dealt

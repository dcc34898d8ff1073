"""What the torch and JAX helpers share: the daemon's groups, in the ranks of the caller's world."""

import math
from dataclasses import dataclass
from functools import cached_property

from ._client import Axes, Client, axis_names
from ._settings import number_variable, variable
from ._types import Iota, Job

RankLists = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class OwnGroup:
    id: int  # its place among the world's groups of these axes
    ranks: tuple[int, ...]


def _renumber(number: int, digits: list[tuple[int, int, int]]) -> int:
    """Each digit has a size, a weight in `number`, and a weight in the result."""
    return sum(number // old % size * new for size, old, new in digits)


def _group_in(iota: Iota, rank: int) -> OwnGroup:
    """The groups, end to end, are arange(n).reshape(dims).transpose(perm). So a rank and its place
    in that row have the same digits, in another order."""
    dims, perm = iota.iota_reshape_dims, iota.iota_transpose_perm
    sizes = [dims[dim] for dim in perm]
    to_rank = [
        (sizes[at], math.prod(sizes[at + 1 :]), math.prod(dims[dim + 1 :]))
        for at, dim in enumerate(perm)
    ]
    size = iota.num_devices_per_group
    number = _renumber(rank, [(count, new, old) for count, old, new in to_rank]) // size
    places = range(number * size, (number + 1) * size)
    return OwnGroup(number, tuple(_renumber(place, to_rank) for place in places))


class World:
    """The whole job or, where `topoctl exec` has started replicas independently, this one's ranks.

    Every answer is pinned to one revision.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        first = client.rank(0)
        self.revision, self.size = first.revision, first.rank_count
        self.axes = [group.name for group in first.groups]
        self._own: dict[int, int] | None = None  # from ranks of the job to ranks of the replica
        rank = number_variable("TOPOD_RANK")
        if rank is not None and self.job.name == variable("TOPOD_JOB"):
            across = self._job_groups(_replica_axis(self.job))
            replica = next(group.index(rank) for group in across if rank in group)
            self._own = {group[replica]: place for place, group in enumerate(across)}
            self.size = len(across)

    @cached_property
    def job(self) -> Job:
        return self._client.job(revision=self.revision)

    @property
    def name(self) -> str:
        return f"job {self.job.name}" if self._own is None else f"a replica of job {self.job.name}"

    def _job_groups(self, axes: Axes) -> RankLists:
        return self._client.groups(axes, revision=self.revision).ranks

    def groups(self, axes: Axes) -> RankLists:
        """In a replica, a group along dp has only the one member that is here."""
        groups, own = self._job_groups(axes), self._own
        if own is None:
            return groups
        here = (tuple(own[rank] for rank in group if rank in own) for group in groups)
        return tuple(group for group in here if group)

    def group_of(self, rank: int, axes: Axes) -> OwnGroup:
        if self._own is not None:
            return next(OwnGroup(*each) for each in enumerate(self.groups(axes)) if rank in each[1])
        return _group_in(self._iota(axes), rank)

    def _iota(self, axes: Axes) -> Iota:
        """Every worker asks the same, so under `topoctl exec` a host asks the daemon once."""
        return self._client.groups(axes, list_ranks=False, revision=self.revision).iota

    def axis_size(self, name: str) -> int:
        if self._own is not None:
            return len(self.groups([name])[0])
        return self._iota([name]).num_devices_per_group


def _replica_axis(job: Job) -> str:
    """A mesh may give it any name."""
    wanted = ("data", job.parallelism.data_parallel_size)
    return next((axis.name for axis in job.axes if (axis.kind, axis.size) == wanted), "dp")


@dataclass(frozen=True)
class Grid:
    names: tuple[str, ...]
    shape: tuple[int, ...]
    groups: RankLists  # each is row-major over `shape`; one, if it has all ranks


def fetch_grid(world: World, axes: Axes | None) -> Grid:
    names = world.job.grid if axes is None else tuple(axis_names(axes))
    return Grid(names, tuple(map(world.axis_size, names)), world.groups(names))

"""What the torch and JAX helpers share: the daemon's ranks along some axes, as one array."""

from dataclasses import dataclass

from ._client import Axes, Client, axis_names


@dataclass(frozen=True)
class Grid:
    names: tuple[str, ...]
    shape: tuple[int, ...]
    groups: tuple[tuple[int, ...], ...]  # each is row-major over `shape`; one, if it has all ranks
    revision: int
    rank_count: int


def fetch_grid(client: Client, axes: Axes | None) -> Grid:
    """Every answer is pinned to one revision."""
    job = client.job()
    names = job.grid if axes is None else tuple(axis_names(axes))
    each = [client.groups([name], list_ranks=False, revision=job.revision) for name in names]
    shape = tuple(groups.iota.num_devices_per_group for groups in each)
    groups = client.groups(names, revision=job.revision).ranks
    return Grid(names, shape, groups, job.revision, job.rank_count)

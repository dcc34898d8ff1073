"""PyTorch process groups and a DeviceMesh, from the daemon's answers.

These are collective: every rank calls them in the same order, after init_process_group().
"""

# mypy: disable-error-code="import"

from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from ._client import Axes, Client
from ._errors import Error
from ._grid import fetch_grid

__all__ = ["device_mesh", "process_groups"]

_OTHER_AXES = "_others"


def _check_world(client: Client, rank_count: int) -> None:
    if not dist.is_initialized():
        raise Error("FAILED_PRECONDITION", "call torch.distributed.init_process_group() first")
    if dist.get_world_size() != rank_count:
        raise Error(
            "FAILED_PRECONDITION",
            f"job {client.job().name} has {rank_count} ranks, "
            f"but torch's world has {dist.get_world_size()}",
        )


def _ascending_groups(client: Client, axes: str, revision: int) -> list[list[int]]:
    """torch sorts a group's ranks. A rank in another place would be given the wrong shard."""
    groups = [list(ranks) for ranks in client.groups(axes, revision=revision).ranks]
    if groups[0] != sorted(groups[0]):
        raise Error(
            "INVALID_ARGUMENT",
            f"the ranks along {axes} do not ascend ({', '.join(map(str, groups[0][:8]))}), but "
            "torch sorts a group; name the axes slowest first",
        )
    return groups


def process_groups(client: Client, *axes: str, **options: Any) -> dict[str, dist.ProcessGroup]:
    """This rank's group along each of `axes`, such as "tp" or "dp,tp"; by default along each of
    the job's. Its rank in a group is the daemon's index. `options` go to new_group()."""
    job = client.job()
    _check_world(client, job.rank_count)
    names = axes or [axis.name for axis in job.axes]
    wanted = {name: _ascending_groups(client, name, job.revision) for name in names}
    return {
        name: dist.new_subgroups_by_enumeration(groups, **options)[0]
        for name, groups in wanted.items()
    }


def device_mesh(client: Client, device_type: str, axes: Axes | None = None) -> DeviceMesh:
    """A mesh with a dimension for each of `axes`, by default the job's grid. If they leave out
    some of the ranks, it is the sub-mesh that holds this rank."""
    grid = fetch_grid(client, axes)
    _check_world(client, grid.rank_count)
    for name in grid.names:
        _ascending_groups(client, name, grid.revision)
    ranks = torch.tensor(grid.groups, dtype=torch.int, device="cpu").reshape(-1, *grid.shape)
    if len(grid.groups) == 1:
        return DeviceMesh(device_type, ranks[0], mesh_dim_names=grid.names)
    return DeviceMesh(device_type, ranks, mesh_dim_names=(_OTHER_AXES, *grid.names))[grid.names]

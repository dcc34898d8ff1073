"""PyTorch process groups and a DeviceMesh, from the daemon's answers.

These are collective: every rank calls them in the same order, after init_process_group().
"""

# mypy: disable-error-code="import"

import os
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from ._client import Axes, Client
from ._errors import Error
from ._grid import OwnGroup, World, fetch_grid

__all__ = ["device_mesh", "process_groups"]

_OTHER_AXES = "_others"


def _checked_world(client: Client) -> World:
    if not dist.is_initialized():
        raise Error("FAILED_PRECONDITION", "call torch.distributed.init_process_group() first")
    world = World(client)
    if dist.get_world_size() != world.size:
        raise Error(
            "FAILED_PRECONDITION",
            f"{world.name} has {world.size} ranks, but torch's world has {dist.get_world_size()}",
        )
    return world


def _own_group(world: World, axes: str) -> OwnGroup:
    """torch sorts a group's ranks. A rank in another place would be given the wrong shard."""
    group = world.group_of(dist.get_rank(), axes)
    if list(group.ranks) != sorted(group.ranks):
        raise Error(
            "INVALID_ARGUMENT",
            f"the ranks along {axes} do not ascend ({', '.join(map(str, group.ranks[:8]))}), but "
            "torch sorts a group; name the axes slowest first",
        )
    return group


def _needs_every_rank(backend: str | None) -> bool:
    """Whether ranks have a part in making the groups that they are not in."""
    return bool(
        dist.group.WORLD.bound_device_id  # the world's communicator is split
        or dist.Backend.MPI in (dist.get_backend(), backend)
        or int(os.environ.get("TORCH_DIST_INIT_BARRIER", "0"))
    )


def _new_own_group(group: OwnGroup, options: dict[str, Any]) -> dist.ProcessGroup:
    """For another rank's group, new_group() only counts it, and the count names the next group.

    Its use_local_synchronization would hang in a program whose ranks are in unequally many groups.
    """
    world = dist.distributed_c10d._world
    first = world.group_count
    world.group_count = first + group.id
    try:
        return dist.new_group(list(group.ranks), **options)
    finally:
        world.group_count = first + dist.get_world_size() // len(group.ranks)


def process_groups(client: Client, *axes: str, **options: Any) -> dict[str, dist.ProcessGroup]:
    """This rank's group along each of `axes`, such as "tp" or "dp,tp"; by default along each of
    the job's. Its rank in a group is the daemon's index. `options` go to new_group()."""
    world = _checked_world(client)
    own = {name: _own_group(world, name) for name in axes or world.axes}
    if not _needs_every_rank(options.get("backend")):
        return {name: _new_own_group(group, options) for name, group in own.items()}
    every = {name: world.groups(name) for name in own}
    return {
        name: dist.new_subgroups_by_enumeration([list(each) for each in groups], **options)[0]
        for name, groups in every.items()
    }


def device_mesh(client: Client, device_type: str, axes: Axes | None = None) -> DeviceMesh:
    """A mesh with a dimension for each of `axes`, by default the job's grid. If they leave out
    some of the ranks, it is the sub-mesh that holds this rank."""
    world = _checked_world(client)
    grid = fetch_grid(world, axes)
    for name in grid.names:
        _own_group(world, name)
    ranks = torch.tensor(grid.groups, dtype=torch.int, device="cpu").reshape(-1, *grid.shape)
    if len(grid.groups) == 1:
        return DeviceMesh(device_type, ranks[0], mesh_dim_names=grid.names)
    return DeviceMesh(device_type, ranks, mesh_dim_names=(_OTHER_AXES, *grid.names))[grid.names]

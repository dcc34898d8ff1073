"""JAX's distributed runtime and a Mesh, from the daemon's answers. A rank is one JAX process."""

# mypy: disable-error-code="import"

import os
from typing import Any

import jax
import numpy

from ._client import Axes, Client
from ._errors import Error
from ._grid import World, fetch_grid
from ._machine import local_device
from ._settings import join_address, number_variable, variable
from ._types import Rank

__all__ = ["initialize", "mesh"]


def _coordinator() -> str | None:
    host, port = variable("MASTER_ADDR"), number_variable("MASTER_PORT")
    return join_address(host, port) if host and port else None


def initialize(client: Client, **options: Any) -> Rank:
    """Calls jax.distributed.initialize() for this worker, on its own device, and returns its
    place. The coordinator is JAX_COORDINATOR_ADDRESS, or else the master of `topoctl exec`.
    `options` go to JAX, and win."""
    me = client.rank()
    rank, rank_count = me.rank, me.rank_count
    if variable("TOPOD_RANK"):  # an independent replica, which counts only its own ranks
        rank, rank_count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    arguments = {
        "coordinator_address": variable("JAX_COORDINATOR_ADDRESS") or _coordinator(),
        "num_processes": rank_count,
        "process_id": rank,
        "local_device_ids": [local_device(me)] if me.host else None,
    } | options
    if not arguments["coordinator_address"]:
        raise Error(
            "FAILED_PRECONDITION",
            "no coordinator is named: run under `topoctl exec`, or pass coordinator_address=",
        )
    jax.distributed.initialize(**arguments)
    return me


def mesh(client: Client, axes: Axes | None = None, **options: Any) -> jax.sharding.Mesh:
    """A mesh over `axes`, by default the job's grid. They must hold every rank. `options` go to
    jax.sharding.Mesh."""
    world = World(client)
    grid = fetch_grid(world, axes)
    if len(grid.groups) > 1:
        raise Error(
            "INVALID_ARGUMENT",
            f"{','.join(grid.names)} holds {len(grid.groups[0])} of {world.size} ranks; "
            "a JAX mesh needs them all",
        )
    by_rank = {device.process_index: device for device in jax.devices()}
    if not len(by_rank) == jax.device_count() == world.size:
        raise Error(
            "FAILED_PRECONDITION",
            f"{world.name} has {world.size} ranks, each a process with one device, but JAX has "
            f"{jax.device_count()} devices in {len(by_rank)} processes",
        )
    devices = numpy.array([by_rank[rank] for rank in grid.groups[0]]).reshape(grid.shape)
    return jax.sharding.Mesh(devices, grid.names, **options)

"""The client of topod, the topology service of an ML cluster.

    import topod

    me = topod.connect().rank()  # the server, job and rank come from the environment
    print(me.rank, me.group("tp").index, me.layers)

`topod.torch` and `topod.jax` set those frameworks up from the daemon's answers.
"""

from ._client import Client, connect
from ._errors import Error
from ._membership import Membership
from ._progress import progress
from ._types import (
    Attempt,
    Axis,
    Box,
    Devices,
    Group,
    Groups,
    Hang,
    HostGroup,
    HostSet,
    Iota,
    Job,
    JobState,
    OutcomeTotal,
    Parallelism,
    Rank,
    RankMovement,
    Readiness,
    Refusal,
    Reshard,
    Run,
    Runs,
    Seat,
    Shard,
    Shards,
    Split,
    Status,
    Straggler,
    Stride,
    Tensor,
    Transfer,
)

__all__ = [
    "Attempt",
    "Axis",
    "Box",
    "Client",
    "Devices",
    "Error",
    "Group",
    "Groups",
    "Hang",
    "HostGroup",
    "HostSet",
    "Iota",
    "Job",
    "JobState",
    "Membership",
    "OutcomeTotal",
    "Parallelism",
    "Rank",
    "RankMovement",
    "Readiness",
    "Refusal",
    "Reshard",
    "Run",
    "Runs",
    "Seat",
    "Shard",
    "Shards",
    "Split",
    "Status",
    "Straggler",
    "Stride",
    "Tensor",
    "Transfer",
    "connect",
    "progress",
]

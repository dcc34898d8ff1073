"""The groups that the torch and JAX helpers work out from the daemon's short form of them."""

import itertools
import sys

import pytest

from harness.package import PACKAGE
from harness.wire import job_spec

sys.path.insert(0, str(PACKAGE))

import topod  # noqa: E402
from topod._grid import OwnGroup, World  # noqa: E402


@pytest.mark.parametrize("sizes", [{"tp": 2, "pp": 3, "dp": 4}, {"tp": 1, "pp": 1, "dp": 1}])
def test_a_ranks_own_group_is_the_one_that_the_daemon_lists(daemon, client, sizes):
    client.apply(job_spec(**sizes))
    with topod.connect(daemon.address, job="job") as own:
        world = World(own)
        for axes in (each for count in (1, 2, 3) for each in itertools.permutations(sizes, count)):
            for rank in range(world.size):
                listed = own.groups(axes, rank=rank).group
                assert world.group_of(rank, axes) == OwnGroup(listed.id, listed.ranks), axes

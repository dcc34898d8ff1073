"""`topoctl plan`, which needs no daemon."""

import json

from .daemon import topoctl


def plan(*flags):
    return json.loads(topoctl("plan", *flags, "-o", "json").stdout)


def refusal(*flags, words=()):
    """The message of a plan that is refused, which must have each of `words`."""
    result = topoctl("plan", *flags, check=False)
    assert result.returncode == 1, result.stdout + result.stderr
    assert [word for word in words if str(word) not in result.stderr] == [], result.stderr
    return result.stderr

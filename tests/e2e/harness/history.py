"""What clients saw during a fault test, and the checker of it.

A spec is known by its rank count, which no two writes share.
"""

import collections
import dataclasses


@dataclasses.dataclass
class Call:
    """A write or a read of the newest revision. A write spans all its retries."""

    job: str
    start: float
    end: float = float("inf")
    spec: int = 0
    revision: int = 0  # 0 unless it was answered
    is_write: bool = False
    expected: int = 0
    refused: bool = False  # the daemon said that it was not stored


@dataclasses.dataclass(frozen=True)
class Placement:
    """Somebody was told that a host has a rank."""

    job: str
    revision: int
    rank: int
    host: str


def _grouped(pairs):
    groups = collections.defaultdict(set)
    for key, value in pairs:
        groups[key].add(value)
    return groups


def _several(pairs):
    return [(key, sorted(values)) for key, values in _grouped(pairs).items() if len(values) > 1]


def _backwards(answered):
    """Calls that began after another had ended, and do not follow it."""
    by_end = collections.deque(sorted(answered, key=lambda call: call.end))
    newest = collections.Counter()
    for call in sorted(answered, key=lambda call: call.start):
        while by_end[0].end < call.start:
            earlier = by_end.popleft()
            newest[earlier.job] = max(newest[earlier.job], earlier.revision)
        if call.revision < newest[call.job] + call.is_write:
            yield call, newest[call.job]


def check(calls, placements, finals):
    """The rules that were broken, each with its cases.

    `finals` has, for each replica at the end, the spec of every (job, revision).
    """
    answered = [call for call in calls if call.revision]
    writes = [call for call in answered if call.is_write]
    swaps = [call for call in writes if call.expected]
    seen = [((call.job, call.revision), call.spec) for call in answered]
    seen += [pair for final in finals for pair in final.items()]
    allowed = {call.spec for call in calls if call.is_write and not call.refused}
    rules = {
        "an acknowledged write was lost": [
            call
            for call in writes
            if any(final.get((call.job, call.revision)) != call.spec for final in finals)
        ],
        "a revision has two specs": _several(seen),
        "a write made two revisions": _several((spec, place) for place, spec in seen),
        "a write that was refused is there": [pair for pair in seen if pair[1] not in allowed],
        "a compare-and-swap has two winners": _several(
            ((call.job, call.expected), call.spec) for call in swaps
        ),
        "a compare-and-swap passed over a revision": [
            call for call in swaps if call.revision != call.expected + 1
        ],
        "time went backwards": list(_backwards(answered)),
        "the replicas disagree": [final for final in finals if final != finals[0]],
        "a rank has two hosts": _several(
            ((each.job, each.revision, each.rank), each.host) for each in placements
        ),
    }
    return {rule: cases for rule, cases in rules.items() if cases}

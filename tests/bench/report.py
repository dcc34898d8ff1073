"""Samples, their medians and spread, and how they stand against the targets."""

import collections
import statistics


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _spread(values):
    return f"{_figure(min(values))} to {_figure(max(values))}" if values else ""


class Table:
    """One measure, for several subjects."""

    def __init__(self, title, unit):
        self.title, self.unit = title, unit
        self.samples = collections.defaultdict(list)
        self.targets = []

    def add(self, subject, value):
        self.samples[subject].append(value)

    def _best(self, subject):
        """The samples of a subject; of a family, such as grpc++'s two APIs, those of the best."""
        members = [
            values
            for name, values in self.samples.items()
            if name == subject or name.startswith(f"{subject} ")
        ]
        return min(members, key=statistics.median, default=[])

    def at_most(self, subject, limit, of=None):
        """Sets a target, in the table's unit or as a multiple of another subject's figure.

        A machine's speed drifts, so a ratio is taken within each round that measured both.
        """
        values = self._best(subject)
        if of:
            values = [value / base for value, base in zip(values, self._best(of), strict=False)]
        measured = statistics.median(values) if values else None
        what = f"{subject} / {of}" if of else f"{subject}, {self.unit}"
        met = None if measured is None else measured <= limit
        self.targets.append(
            {"what": what, "measured": measured, "rounds": values, "at_most": limit, "met": met}
        )
        return self

    def as_json(self):
        return {
            "title": self.title,
            "unit": self.unit,
            "samples": self.samples,
            "targets": self.targets,
        }

    def __str__(self):
        lines = [f"{self.title} ({self.unit}: median, least to most)"]
        for subject, values in self.samples.items():
            median = _figure(statistics.median(values))
            lines.append(f"  {subject:<28}{median:>9}   {_spread(values)}")
        for target in self.targets:
            verdict = {True: "met", False: "MISSED", None: "not measured"}[target["met"]]
            measured = "" if target["met"] is None else _figure(target["measured"])
            figures = f"{measured:>7}   {_spread(target['rounds']):<20}"
            limit = _figure(target["at_most"])
            lines.append(f"  > {target['what']:<42}{figures} at most {limit}: {verdict}")
        return "\n".join(lines)

"""Samples, their medians and spread, and how they stand against the targets."""

import collections
import statistics


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Table:
    """One measure, for several subjects."""

    def __init__(self, title, unit):
        self.title, self.unit = title, unit
        self.samples = collections.defaultdict(list)
        self.targets = []

    def add(self, subject, value):
        self.samples[subject].append(value)

    def median(self, subject):
        """Of a family, such as grpc++ with its two APIs, that of the best member."""
        members = [
            name for name in self.samples if name == subject or name.startswith(f"{subject} ")
        ]
        return min((statistics.median(self.samples[name]) for name in members), default=None)

    def at_most(self, subject, limit, of=None):
        """Sets a target, in the table's unit or as a multiple of another subject's figure."""
        value, base = self.median(subject), self.median(of) if of else 1
        measured = None if value is None or base is None else value / base
        what = f"{subject} / {of}" if of else f"{subject}, {self.unit}"
        met = None if measured is None else measured <= limit
        self.targets.append({"what": what, "measured": measured, "at_most": limit, "met": met})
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
            spread = f"{_figure(min(values))} to {_figure(max(values))}"
            lines.append(f"  {subject:<28}{_figure(statistics.median(values)):>9}   {spread}")
        for target in self.targets:
            verdict = {True: "met", False: "MISSED", None: "not measured"}[target["met"]]
            measured = "" if target["met"] is None else _figure(target["measured"])
            limit = _figure(target["at_most"])
            lines.append(f"  > {target['what']:<42}{measured:>7}   at most {limit}: {verdict}")
        return "\n".join(lines)

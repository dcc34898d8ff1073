"""The benchmark's verdicts, on made-up samples."""

import runpy

from harness.paths import ROOT

Table = runpy.run_path(str(ROOT / "tests/bench/report.py"))["Table"]


def verdict(samples, *target):
    table = Table("title", "µs")
    for subject, values in samples.items():
        for value in values:
            table.add(subject, value)
    (found,) = table.at_most(*target).targets
    assert ("MISSED" in str(table)) == (found["met"] is False)
    return found["measured"], found["met"]


def test_a_ratio_is_the_median_of_the_rounds_that_measured_both():
    # The medians, 3 and 2, would meet the target.
    samples = {"topod": [2, 4, 5, 1], "floor": [1, 2, 4]}
    assert verdict(samples, "topod", 1.5, "floor") == (2, False)


def test_a_family_counts_by_its_best_member():
    samples = {"topod": [3, 3], "grpc++ async": [12, 12], "grpc++ callback": [6, 6]}
    assert verdict(samples, "topod", 0.5, "grpc++") == (0.5, True)


def test_a_limit_may_be_absolute_and_an_absent_peer_gives_no_verdict():
    assert verdict({"topod": [9, 16, 17]}, "topod", 15) == (16, False)
    assert verdict({"topod": [1]}, "topod", 1, "TCPStore") == (None, None)

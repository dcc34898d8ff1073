"""Adds up JUnit reports, prints `N passed, N failed`, and exits with 1 unless all went well."""

import argparse
import pathlib
import sys
from xml.etree import ElementTree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--failed-steps", type=int, default=0, help="failures outside the reports")
    parser.add_argument("reports", nargs="+", type=pathlib.Path)
    arguments = parser.parse_args()
    passed = failed = skipped = 0
    for report in arguments.reports:
        if not report.exists():
            print(f"{report} is missing, so those tests did not run")
            failed += 1
            continue
        for case in ElementTree.parse(report).iter("testcase"):
            marks = {child.tag for child in case}
            if marks & {"failure", "error"}:
                failed += 1
            elif "skipped" in marks:
                skipped += 1
            else:
                passed += 1
    failed = max(failed, arguments.failed_steps)
    print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())

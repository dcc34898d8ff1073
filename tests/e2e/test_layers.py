"""Folders depend one way: no circle of includes runs between them."""

import graphlib
import itertools
import re

from harness.paths import ROOT


def find_circle(root):
    """Returns the includes that lead from some folder back to itself, or [] if there are none."""
    includes = {}
    # A build directory has no meson.build, and its sources are generated.
    for top in root.glob("*/meson.build"):
        for path in top.parent.rglob("*.[ch]"):
            source = path.relative_to(root)
            for name in re.findall(r'^\s*#\s*include\s+["<](.+?)[">]', path.read_text(), re.M):
                found = [base / name for base in (path.parent, root) if (base / name).exists()]
                header = found[0].resolve().relative_to(root) if found else None
                if header and header.parent != source.parent:
                    includes.setdefault(source.parent, {})[header.parent] = (
                        f"{source} includes {header}"
                    )
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        return [includes[user][used] for used, user in itertools.pairwise(error.args[1])]
    return []


def test_no_circle_of_includes_runs_between_folders():
    circle = find_circle(ROOT)
    assert not circle, "\n".join(circle)


def test_only_main_lies_loose_in_the_programs_folders():
    for folder in ("server", "client/cli"):
        assert [path.name for path in (ROOT / folder).glob("*.[ch]")] == ["main.c"]


def test_a_circle_through_three_folders_is_found_and_named(tmp_path):
    chain = {"a/x.h": "b/y.h", "b/y.h": "b/deep/z.h", "b/deep/z.h": "a/x.h"}
    for name, included in chain.items():
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#include "{included}"\n')
        (path.parent / "meson.build").touch()
    assert sorted(find_circle(tmp_path)) == sorted(f"{a} includes {b}" for a, b in chain.items())
    (tmp_path / "b/deep/z.h").write_text("#include <stdio.h>\n")
    assert find_circle(tmp_path) == []

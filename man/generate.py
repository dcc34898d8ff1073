#!/usr/bin/env python3
"""generate.py man|bash|zsh|fish PROGRAM VERSION: prints a man page or a completion script."""

import sys

import completions
import page
import usage


def main() -> None:
    form, path, version = sys.argv[1:]
    program = usage.read(path)
    shells = {"bash": completions.bash, "zsh": completions.zsh, "fish": completions.fish}
    print(page.render(program, version) if form == "man" else shells[form](program), end="")


if __name__ == "__main__":
    main()

"""A man page: the program's .roff file, with its @NAME@ lines filled in from --help."""

from __future__ import annotations

import itertools
import pathlib
import re

from usage import Command, Option


def _escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return r"\&" + text if text.startswith(".") else text


def _option(option: Option) -> list[str]:
    names = [f"-{option.letter}"] * bool(option.letter) + [f"--{option.name}"]
    term = ", ".join(rf"\fB{_escape(name)}\fR" for name in names)
    value = rf" \fI{_escape(option.value)}\fR" if option.value else ""
    return [".TP", term + value, _escape(option.help) + "."]


def _verbatim(lines: list[str]) -> list[str]:
    return [".PP", ".RS 4", ".nf", *map(_escape, lines), ".fi", ".RE"] if lines else []


def _options(options: list[Option]) -> list[str]:
    lines = []
    groups = [(key, list(group)) for key, group in itertools.groupby(options, lambda o: o.heading)]
    for heading, group in groups:
        lines += [f".SS {_escape(heading)}"] if len(groups) > 1 else []
        lines += [line for option in group for line in _option(option)]
    return lines


def _command(command: Command, shared: list[Option]) -> list[str]:
    lines = [f".SS {command.name}", ".nf"]
    lines += [rf"\fB{_escape(usage)}\fR" for usage in command.usages] + [".fi"]
    lines += [line for text in command.paragraphs for line in (".PP", _escape(text))]
    own = [option for option in command.options if _is_own(option, shared)]
    return lines + _options(own) + _verbatim(command.examples)


def _is_own(option: Option, shared: list[Option]) -> bool:
    return not any(option.name == each.name and option.choices == each.choices for each in shared)


def render(program: Command, version: str) -> str:
    parts = {
        "VERSION": [version],
        "OPTIONS": _options(program.options),
        "EXAMPLES": _verbatim(program.examples)[1:],
        "COMMANDS": [line for each in program.commands for line in _command(each, program.options)],
    }
    template = pathlib.Path(__file__).with_name(f"{program.name}.roff").read_text(encoding="utf-8")
    return re.sub("@([A-Z]+)@", lambda match: "\n".join(parts[match[1]]), template)

"""Reads a program's --help back into its commands and options."""

from __future__ import annotations

import os
import re
import subprocess
import textwrap
from dataclasses import dataclass, field

OPTION = re.compile(r"(?:-(\w), )?--([\w-]+)(?: (\S+))?")


@dataclass
class Option:
    letter: str
    name: str
    value: str
    help: str
    heading: str

    @property
    def takes_path(self) -> bool:
        return self.value in ("FILE", "DIR", "PATH")

    @property
    def choices(self) -> list[str]:
        if self.value == "FORMAT":
            return re.findall(r"\b(?:table|json|yaml|xla|onnx)\b", self.help)
        return self.value.split("|") if "|" in self.value else []


@dataclass
class Command:
    name: str
    paragraphs: list[str] = field(default_factory=list)
    usages: list[str] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    summary: str = ""

    @property
    def argument(self) -> str:
        """What its usage calls its first argument: "JOB", "FILE" or something else."""
        words = self.usages[0].split() if self.usages else []
        return words[2].strip("[]") if len(words) > 2 else ""


def _entries(body: str) -> list[tuple[str, str]]:
    """A term starts a line. Its meaning follows after a gap, or on indented lines."""
    found = []
    for entry in re.split(r"\n(?=\S)", body):
        term, meaning = re.split(r"\s{2,}", entry, maxsplit=1)
        found.append((term, " ".join(meaning.split())))
    return found


def _read(words: list[str]) -> Command:
    environment = {**os.environ, "COLUMNS": "100"}
    text = subprocess.check_output([*words, "--help"], env=environment, encoding="utf-8")
    command = Command(os.path.basename(words[-1]))
    for block in text.strip().split("\n\n"):
        heading, _, body = block.partition("\n")
        body = textwrap.dedent(body)
        if heading.startswith("Usage:"):
            command.usages = (heading[len("Usage:") :].strip() or body).splitlines()
        elif not heading.endswith(":") or not block.startswith(heading + "\n  "):
            command.paragraphs.append(" ".join(block.split()))
        elif heading == "Examples:":
            command.examples = body.splitlines()
        else:
            for term, meaning in _entries(body):
                match = OPTION.fullmatch(term)
                if match:
                    letter, name, value = match.groups("")
                    command.options.append(Option(letter, name, value, meaning, heading[:-1]))
                else:
                    command.commands.append(_read([*words, term]))
                    command.commands[-1].summary = meaning
    return command


def read(path: str) -> Command:
    return _read([os.path.abspath(path)])

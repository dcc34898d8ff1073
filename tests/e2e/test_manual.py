"""Help, man pages and completions, and that docs/commands.md keeps up with them."""

import functools
import re
import shlex
import subprocess

import pytest

from harness.daemon import topoctl
from harness.paths import BUILD, ROOT, TOPOCTL, clean_environment, tool
from harness.waiting import eventually

MAN = BUILD / "man"


@functools.cache
def helps():
    overview = topoctl("--help").stdout.partition("Options")[0]
    names = re.findall(r"^  (\w+)  ", overview, re.MULTILINE)
    return {name: topoctl(name, "--help").stdout for name in names}


def options(text):
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE))


def run(*command, server=""):
    environment = clean_environment(TOPOD_SERVER=server)
    environment["PATH"] = f"{TOPOCTL.parent}:{environment['PATH']}"
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stderr == ""
    return result.stdout


def test_every_example_parses():
    examples = re.findall(
        r"^  topoctl (.*)",
        "".join(h.partition("Examples:")[2] for h in helps().values()),
        re.MULTILINE,
    )
    assert len(examples) > len(helps()) > 20
    for example in examples:
        topoctl("--help", *shlex.split(re.split(r" [|>] | \\$", example)[0]))


def test_the_docs_and_the_man_page_have_every_command_and_option():
    docs = "".join(
        (ROOT / "docs" / f"{name}.md").read_text()
        for name in ("commands", "launch", "models", "serving")
    )
    page = run(tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", MAN / "topoctl.1")
    for name, text in helps().items():
        assert f"topoctl {name}" in page and f"`{name}" in docs
        assert [flag for flag in options(text) if flag not in page or flag not in docs] == []
    daemon_page = run(tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", MAN / "topod.8")
    assert "--access-file FILE" in daemon_page


COMPLETIONS = [
    ("topoctl ro", ["rollback"]),
    ("topoctl --timeout 5s rank --devi", ["--device"]),
    ("topoctl apply chat --layout m", ["megatron"]),
    ("topoctl groups chat -o x", ["xla"]),
    ("topoctl map ch", ["chat"]),
    ("topod --log-format j", ["json"]),
]


def complete_in_bash(line, server):
    program = line.split()[0]
    script = f"""source {shlex.quote(str(MAN / program))}; COMP_WORDS=({line})
        COMP_CWORD={line.count(" ")}; _{program}; echo "${{COMPREPLY[@]}}" """
    return run("bash", "-c", script, server=server).split()


def complete_in_fish(line, server):
    script = f"source {shlex.quote(str(MAN / line.split()[0]))}.fish; complete -C '{line}'"
    found = run(tool("fish"), "--no-config", "-c", script, server=server)
    return [each.split("\t")[0] for each in found.splitlines()]


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish])
def test_a_shell_completes_commands_options_values_and_jobs(daemon, complete):
    daemon.ctl("apply", "chat", "--tp", 2)
    for line, expected in COMPLETIONS:
        eventually(
            lambda line=line, expected=expected: complete(line, daemon.address) == expected, line
        )


def test_zsh_reads_its_scripts():
    for name in ("_topoctl", "_topod"):
        assert run(tool("zsh"), "-n", MAN / name) == ""

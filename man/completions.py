"""Completion scripts for bash, zsh and fish: commands, options, their values, and job names."""

from __future__ import annotations

import re
import shlex

from usage import Command, Option

# From the daemon that the environment names. A daemon that is away must not hold up the shell.
LIST_JOBS = "topoctl list --timeout 500ms 2>/dev/null | awk 'NR > 1 { print $1 }'"


def _options(program: Command, command: Command) -> list[Option]:
    """A command repeats --output and --server; the first may have more choices there."""
    own = [option for option in command.options if option.name != "server"]
    names = {option.name for option in own}
    return own + [option for option in program.options if option.name not in names]


def _flags(option: Option) -> list[str]:
    return [f"--{option.name}"] + [f"-{option.letter}"] * bool(option.letter)


def _brief(option: Option) -> str:
    return re.split(r"\. | \(default| \[", option.help)[0]


def _bash_case(command: Command, options: list[Option], program: Command) -> str:
    def flags(chosen: list[Option]) -> str:
        return " ".join(flag for option in chosen for flag in _flags(option))

    choices = [f"{flag}={word}" for o in options for flag in _flags(o) for word in o.choices]
    return f"""\
    {"*" if command is program else command.name})
        options="{" ".join("--" + option.name for option in options)}"
        valued=" {flags([option for option in options if option.value])} "
        paths=" {flags([option for option in options if option.takes_path])} "
        choices="{" ".join(choices)}"
        argument={"COMMAND" if command is program and program.commands else command.argument!r}
        ;;
"""


def bash(program: Command) -> str:
    names = " ".join(command.name for command in program.commands)
    cases = [_bash_case(each, _options(program, each), program) for each in program.commands]
    cases.append(_bash_case(program, program.options, program))
    return f"""\
# bash completion for {program.name}

_{program.name}_select() {{
    case $1 in
{"".join(cases)}    esac
}}

_{program.name}() {{
    local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
    local options valued paths choices argument command="" count=0 words="" i word
    _{program.name}_select ""
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${{COMP_WORDS[i]}}
        if [[ $word == -- ]]; then
            compopt -o default 2>/dev/null
            mapfile -t COMPREPLY < <(((i + 1 == COMP_CWORD)) && compgen -c -- "$current")
            return
        elif [[ $word == [=:] || $valued == *" $word "* ]]; then
            # bash makes "=" and ":" words of their own.
            [[ ${{COMP_WORDS[i + 1]}} == = ]] || ((i += 1))
        elif [[ $word != -* && -z $command ]]; then
            command=$word
            _{program.name}_select "$command"
        elif [[ $word != -* ]]; then
            ((count += 1))
        fi
    done
    if [[ $current == = ]]; then
        current=""
    elif [[ $previous == = ]]; then
        previous=${{COMP_WORDS[COMP_CWORD - 2]}}
    fi

    COMPREPLY=()
    if [[ $paths == *" $previous "* ]]; then
        argument=FILE count=0
    elif [[ $valued == *" $previous "* ]]; then
        argument=""
        for word in $choices; do
            [[ $word == "$previous="* ]] && words+=" ${{word#*=}}"
        done
    elif [[ $current == -* ]] || ((count > 0)) || [[ ! $argument =~ ^(COMMAND|JOB|FILE)$ ]]; then
        argument="" words=$options
    fi
    case $argument in
    FILE)
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -f -- "$current")
        return
        ;;
    COMMAND) words="{names}" ;;
    JOB) words=$({LIST_JOBS} | grep -x '[A-Za-z0-9._-]*') ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}

complete -F _{program.name} {program.name}
"""


def _zsh_options(options: list[Option]) -> list[str]:
    specs = []
    for option in options:
        action = "_files" if option.takes_path else " "
        action = f"({' '.join(option.choices)})" if option.choices else action
        value = ":{}:{}".format(option.value.replace(":", r"\:"), action) if option.value else ""
        brief = re.sub(r"([\[\]\\])", r"\\\1", _brief(option))
        for flag in _flags(option):
            joint = "" if not option.value else "=" if flag.startswith("--") else "+"
            repeats = "*" if option.value.endswith("...") else ""
            specs.append(f"{repeats}{flag}{joint}[{brief}]{value}")
    return specs


def _zsh_arguments(specs: list[str], indent: str) -> str:
    return f" \\\n{indent}".join(map(shlex.quote, specs))


def zsh(program: Command) -> str:
    head = f"#compdef {program.name}\n\n"
    shared = _zsh_arguments(_zsh_options(program.options), "    ")
    if not program.commands:
        return f"{head}_arguments {shared}\n"
    first = {"JOB": "1:job:_topoctl_jobs", "FILE": "1:file:_files", "COMMAND": "1: :_topoctl_all"}
    cases = ""
    for command in program.commands:
        specs = _zsh_options(_options(program, command))
        specs += [first[command.argument]] if command.argument in first else []
        specs += ["*:program:_files"] if " -- " in command.usages[0] else []
        cases += f"{command.name})\n    _arguments -S {_zsh_arguments(specs, ' ' * 8)}\n    ;;\n"
    summaries = [f"{command.name}:{command.summary}" for command in program.commands]
    return f"""{head}_topoctl_all() {{
    local -a all=({_zsh_arguments(summaries, " " * 8)})
    _describe command all
}}

_topoctl_jobs() {{
    compadd -- ${{(f)"$({LIST_JOBS})"}}
}}

local curcontext=$curcontext state state_descr line
local -A opt_args
_arguments -C {shared} \\
    '1: :_topoctl_all' '*:: :->command' && return
[[ $state == command ]] && case $words[1] in
{cases}esac
"""


def _fish_quote(text: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"


def _fish_option(option: Option) -> str:
    words = [f"-l {option.name}"] + [f"-s {option.letter}"] * bool(option.letter)
    if option.value:
        words.append("-r -F" if option.takes_path else "-x")
    if option.choices:
        words.append(f"-a {_fish_quote(' '.join(option.choices))}")
    return " ".join([*words, "-d", _fish_quote(_brief(option))])


def fish(program: Command) -> str:
    names = " ".join(command.name for command in program.commands)
    rules = ["-f", *map(_fish_option, program.options)]
    for command in program.commands:
        named = f"-a {command.name} -d {_fish_quote(command.summary)}"
        rules.append(f"-n 'not __fish_seen_subcommand_from {names}' {named}")
        first = {"JOB": f"-a {_fish_quote(f'({LIST_JOBS})')}", "FILE": "-F"}
        own = [_fish_option(option) for option in command.options if option.name != "server"]
        own += [first[command.argument]] if command.argument in first else []
        rules += [f"-n '__fish_seen_subcommand_from {command.name}' {rule}" for rule in own]
    lines = [f"complete -c {program.name} {rule}\n" for rule in rules]
    return f"# fish completion for {program.name}\n" + "".join(lines)

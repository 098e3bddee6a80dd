"""The command line. argparse has no way to take any `--setting=value` beside its own flags."""

from collections.abc import Iterator, Sequence
from textwrap import fill
from typing import Any

from recbole_poi import __version__
from recbole_poi.cli.flags import COMMANDS, JOINED, REPEATABLE, SWITCH, TAKE_SETTINGS
from recbole_poi.errors import InputError, unknown

_HELP = ("-h", "--help")
_SETTINGS = "Any setting follows as --KEY=VALUE, such as --epochs=5 or --protocol=temporal: see docs/runs.md."
_POSITIONALS = {None: "", "sources": " FILE [FILE ...]", "run_dir": " RUN_DIR"}
_WIDTH, _INDENT = 100, 28


def help_for(argv: Sequence[str]) -> str | None:
    """What to print in place of running a command, if the words ask for help or the version."""
    command = argv[0] if argv else "--help"
    if command == "--version":
        return __version__
    if command in _HELP:
        summaries = {name: summary for name, (summary, _, _) in COMMANDS.items()}
        ending = "`recbole-poi COMMAND --help` lists a command's flags, and `recbole-poi --version` gives the version."
        return _page("COMMAND ...", "Next-POI recommendation with RecBole", summaries, ending)
    if command not in COMMANDS or not any(word in _HELP for word in argv):
        return None
    summary, positional, flags = COMMANDS[command]
    lines = {f"--{flag}={value}".removesuffix("="): text for flag, (value, text) in flags.items()}
    ending = _SETTINGS if command in TAKE_SETTINGS and not positional else ""
    return _page(f"{command}{_POSITIONALS[positional]} [FLAGS]", summary, lines, ending)


def _page(usage: str, summary: str, lines: dict[str, str], ending: str) -> str:
    indent = " " * _INDENT
    rows = [fill(f"  {name} ".ljust(_INDENT) + text, _WIDTH, subsequent_indent=indent) for name, text in lines.items()]
    parts = [f"usage: recbole-poi {usage}", f"{summary[0].upper()}{summary[1:]}.", "\n".join(rows), ending]
    return "\n\n".join(filter(None, parts))


def parse(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and its flags and settings as keyword arguments."""
    command, *rest = argv
    if command not in COMMANDS:
        raise unknown("command", command, COMMANDS)
    _, positional, flags = COMMANDS[command]
    joined = (*JOINED, "dataset") if command == "compare" else JOINED
    words, values = list[str](), dict[str, Any]()
    for key, value in _pairs(rest, flags):
        if key is None:
            words.append(value)
        elif key not in flags and command not in TAKE_SETTINGS:
            raise unknown("flag", f"--{key}", (f"--{flag}" for flag in flags))
        elif key in flags and key in REPEATABLE:
            values.setdefault(key, []).append(value)
        elif key in joined and key in values:
            values[key] = f"{values[key].rstrip(']')},{value.lstrip('[')}"
        elif values.setdefault(key, value) != value:
            raise InputError(f"--{key} is given twice, as {values[key]} and {value}. Give it once.")

    see = f"See `recbole-poi {command} --help`."
    if positional and not words:
        raise InputError(f"`{command}` needs{_POSITIONALS[positional]}. {see}")
    if positional == "sources":
        values[positional], words = words, []
    elif positional:
        values[positional] = words.pop(0)
    if words:
        raise InputError(f"`{command}` does not know what {words[0]!r} is for. {see}")
    if command == "convert" and "dataset" not in values:
        raise InputError(f"`convert` needs --dataset, the name to give the data. {see}")
    return command, values


def _pairs(rest: list[str], flags: dict[str, tuple[str, str]]) -> Iterator[tuple[str | None, Any]]:
    """Each flag with its value, which follows `=` or is the next word, and each other word with None."""
    while rest:
        word = rest.pop(0)
        if not word.startswith("--"):
            yield None, word
            continue
        key, has_value, value = word[2:].partition("=")
        key = key.replace("-", "_")
        if key in flags and flags[key][0] == SWITCH:
            if not has_value and rest and rest[0].lower() in ("true", "false"):
                value = rest.pop(0)
            if value.lower() not in ("", "true", "false"):
                raise InputError(f"--{key} takes no value, or True or False.")
            yield key, value.lower() != "false"
        elif has_value:
            yield key, value
        elif rest and not rest[0].startswith("--"):
            yield key, rest.pop(0)
        elif key in flags:
            raise InputError(f"--{key} needs a value, as in --{key}={flags[key][0]}.")
        else:
            yield key, "True"

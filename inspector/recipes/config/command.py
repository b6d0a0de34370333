"""The command line that starts a trainer, alone or in a script → its settings by name. Nothing is run."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from inspector.core.errors import InspectorError
from inspector.core.printable import listing, quote
from inspector.recipes.config.reading import NotModelled

_OPENS_DOCUMENT = re.compile(r"""\s*(?:---|\{|["']?[\w.-]+["']?[ \t]*:(?:\s|$))""")
_FILE = re.compile(r"(?:--config=)?([^=]+\.(?:ya?ml|json))", re.IGNORECASE)
_STAGES = "sft|dpo|reward|kto|grpo|rloo|orpo|cpo|ppo|simpo|bco|gkd|gold|prm|xpo|nash_md|online_dpo|distillation"
_STAGE_SCRIPT = re.compile(rf"(?:^|/)(?:run_|train_)?({_STAGES})(?:_modeling)?\.py$|^\w+\.scripts\.({_STAGES})$")
_LAUNCH = re.compile(r"[\s$!]*(?:\w+=\S* +)*(?:python[\d.]*|torchrun|deepspeed|accelerate launch) +(?:-m |\S+\.py\b)")
_LAUNCHER = re.compile(r"(?:\S*/|!)?(?:python[\d.]*|torchrun|deepspeed|accelerate)")
_OTHER_WORK = re.compile(
    r" (?:export|chat|api|webui|webchat|eval|env|version|preprocess|inference|merge-lora|evaluate|vllm-serve)(?: |$)"
)
# The splitter drops line ends, also after a comment.
_LINE_END = "\n\0\n"
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::-([^${}]*))?\}")
_SETTING_UP = re.compile(r"\b(?:pip3?|conda|apt(?:-get)?) install [^\n;&|]*")
_CONTINUED = re.compile(r"[\\^`][ \t]*\n")
# A program follows each of these, and no value.
_LAUNCHER_SWITCHES = ("--module", "--", "--standalone", "--multi_gpu", "--use_deepspeed", "--use_fsdp", "--no_python")
_WINDOWS_PATH = re.compile(r"""(?<!\S)((?:--\S+|train)\s+)([^\s'"\\]+\\\w[^\s'"]*)""")


class CommandLine(NamedTuple):
    values: dict[str, Any]
    trainer: str | None
    """If the command names it."""
    file: str | None
    """The config that `values` override."""
    programs: list[str]
    """The words that are no flag's value and no package to install."""


def is_command(text: str, programs: Iterable[str], is_program: Callable[[str], object]) -> bool:
    """`programs` tell a command wherever they stand. `is_program` is asked about the first word of each line."""
    flag_or_program = re.compile(rf"(?<!\S)--[a-z]|\b(?:{'|'.join(programs)})(?:\s|\.cli|\.scripts)")
    lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    is_started = any(
        flag_or_program.search(line) or _LAUNCH.match(line) or (" " in line and is_program(line.split()[0]))
        for line in lines
    )
    return is_started and not _OPENS_DOCUMENT.match(lines[0])


def read_command(text: str, trainers: Mapping[str, str]) -> CommandLine:
    """`trainers` names the trainer that each program starts."""
    words = _of_one_training(_commands(text), trainers)
    values: dict[str, Any] = {}
    file, programs = None, []
    for before, word in pairwise(["", *words]):
        is_value = before.startswith("--") and "=" not in before and not word.startswith("--")
        is_value = is_value and before not in _LAUNCHER_SWITCHES
        if (named := _FILE.fullmatch(word)) and (not is_value or before == "--config"):
            file = named[1]
        elif is_value:
            values[_key(before)] = _typed(word)
        elif word.startswith("--") or re.match(r"\+*[a-z_][a-z_.]*=", word):
            key, has_value, value = word.partition("=")
            values[_key(key)] = _typed(value) if has_value else True
        elif _program(before) in trainers and re.fullmatch(_STAGES, word):
            values.setdefault("stage", word)
        elif script := _STAGE_SCRIPT.search(word):
            values.setdefault("stage", script[1] or script[2])
        if not is_value and before not in ("activate", "cd"):
            programs.append(word)
    for key in [key for key, value in values.items() if key.startswith("no_") and value is True]:
        values[key.removeprefix("no_")] = not values.pop(key)
    trainer = next(filter(None, (trainers.get(_program(word)) for word in programs)), None)
    return CommandLine(values, trainer, file, programs)


def as_one_line(text: str) -> str | None:
    """The command as it could follow another. None for a script of several."""
    lines = [line.strip() for line in _CONTINUED.sub(" ", text).splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    line = re.sub(r"\s+", " ", lines[0]).removeprefix("$ ").removeprefix("!") if len(lines) == 1 else ""
    if not line or len(line) > 2000 or re.search(r"&&|[;|]", line):
        return None
    return f"env {line}" if re.match(r"\w+=", line) else line


def _of_one_training(commands: list[list[str]], trainers: Mapping[str, str]) -> list[str]:
    """A script also prepares data and exports models. Lines that start no program may hold the flags of any."""

    def by_trainer(words: list[str]) -> list[str] | None:
        """The words after a trainer's program."""
        return next((words[at + 1 :] for at, word in enumerate(words) if _program(word) in trainers), None)

    def is_program(words: list[str]) -> bool:
        is_trainer = by_trainer(words) is not None and words[0] not in ("cd", "conda", "source", "echo", "mkdir")
        return is_trainer or any(_LAUNCHER.fullmatch(word) for word in words)

    programs = [*filter(is_program, commands)]
    training = [words for words in programs if not _OTHER_WORK.search(" ".join(filter(_is_no_flag, words[:8])))]
    named = [words for words in training if by_trainer(words) is not None]
    with_model = [words for words in training if any(word.startswith("--model") for word in words)]
    chosen = named or with_model or training or programs
    if len(different := [*dict.fromkeys(map(" ".join, chosen))]) > 1:
        starts = listing([quote(line, 50) for line in different], 3)
        raise NotModelled(f"The script has {len(different)} commands that may train: {starts}. Give the one to check.")
    return [word for words in commands if words in chosen or words not in programs for word in words]


def _is_no_flag(word: str) -> bool:
    return not word.startswith("-") and "=" not in word and not _FILE.fullmatch(word)


def _commands(text: str) -> list[list[str]]:
    """Their words as a shell splits them, with the variables that the text itself sets filled in."""
    joined = _CONTINUED.sub(" ", text.replace("\0", ""))
    joined = _SETTING_UP.sub("", joined).replace("\n", _LINE_END)
    splitter = shlex.shlex(_WINDOWS_PATH.sub(r"\1'\2'", joined), posix=True)
    splitter.whitespace_split = True
    splitter.whitespace += "\N{NO-BREAK SPACE}"  # As copied from a web page.
    try:
        words = [word.replace(_LINE_END, "\n") for word in splitter]
    except ValueError as error:
        raise InspectorError(f"The command cannot be read: {str(error).lower()}.") from error
    variables: dict[str, str] = {}

    def value_of(use: re.Match[str]) -> str:
        return variables.get(use[1] or use[2], use[0] if use[3] is None else use[3])

    for at, word in enumerate(words):
        words[at] = _VARIABLE.sub(value_of, word)
        # A long value is no path or setting, and could double with each assignment.
        if assignment := re.fullmatch(r"(\w+)=(.{0,300})", words[at]):
            variables[assignment[1]] = assignment[2]
    return [[*command] for is_end, command in groupby(words, ("\0", ";", "&&", "||", "|").__contains__) if not is_end]


def _program(word: str) -> str:
    """Also as a notebook, `python -m` or a checkout names it: `!name`, `name.cli.train`, `name/scripts/sft.py`."""
    return re.split(r"\.cli|[./]scripts", word.lstrip("!"))[0].rpartition("/")[2]


def _key(flag: str) -> str:
    return flag.removeprefix("--").lstrip("+").replace("-", "_")


def _typed(word: str) -> Any:
    if re.fullmatch(r"\d{1,18}", word):
        return int(word)
    return {"true": True, "false": False, "none": None, "null": None}.get(word.lower(), word)

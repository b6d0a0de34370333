"""The `inspector` command. Each subcommand is a module with `add_parser`, which names its `run`."""

import argparse
import atexit
import errno
import gc
import io
import os
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType

from inspector.cli.output import INTERRUPTED, UNUSABLE, print_json
from inspector.core.errors import InspectorError
from inspector.core.printable import harmless
from inspector.core.writing import sparing_inputs

_COMMANDS = ("serve", "run", "show", "check", "diff", "audit", "explain", "probe")
_PIPE_CLOSED = 141
_NOT_WRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)


def main(arguments: list[str] | None = None) -> int:
    atexit.register(gc.freeze)  # Spares a short run the last collection, which walks every library.
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115 (the caller closed it, and wants only the status)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            return _run(sys.argv[1:] if arguments is None else arguments)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except OSError as error:
        if error.errno not in _NOT_WRITABLE:
            raise
        with suppress(OSError):
            print(f"inspector: Cannot write {error.filename or 'the output'}: {error.strerror}.", file=sys.stderr)
        _discard_output()
        return UNUSABLE


@sparing_inputs()
def _run(arguments: list[str]) -> int:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments = ["serve", *arguments]
    modules = [*map(_command, arguments[:1] if arguments[0] in _COMMANDS else _COMMANDS)]
    from inspector.cli import project
    from inspector.core.case import SCHEMA
    from inspector.pipeline.report_json import own_version

    parser = argparse.ArgumentParser(
        prog="inspector",
        description="Shows exactly what a language model will read and be trained on. With no command, opens the page.",
        epilog="Exit status: 0 clean or notes only, 1 an error or a warning was found, 2 unusable input.",
    )
    version = own_version() if arguments[0] == "--version" else None  # It takes a search of the installed packages.
    parser.add_argument("--version", action="version", version=version or "unknown")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for module in modules:
        module.add_parser(commands)
    project.add_flag(commands.choices.values())
    flags = parser.parse_args(arguments)
    try:
        project.fill_in(flags, commands.choices[arguments[0]], arguments)
        status: int = flags.run(flags)
    except InspectorError as error:
        print(f"inspector: {harmless(str(error))}", file=sys.stderr)
        if getattr(flags, "json", False):
            print_json({"schema": SCHEMA, "error": str(error)})
        return UNUSABLE
    return status


@cache
def _command(name: str) -> ModuleType:
    """What is imported stays, so the collector is kept from walking it, which took a twentieth of a short run."""
    gc.disable()
    try:
        return import_module(f"inspector.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()


def _discard_output() -> None:
    """Python would complain again when it flushes at exit, and change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

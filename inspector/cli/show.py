"""`inspector show`: one example in its lanes."""

import sys
from argparse import Namespace
from functools import partial
from os.path import lexists
from pathlib import Path
from typing import Any

from inspector.api.report import Report, run
from inspector.cli.files import add_output_flag, check_output, write_report, write_run
from inspector.cli.flags import access_of, add_shared_flags, add_tokenizer_flag, ignored_rules, lanes_of
from inspector.cli.output import UNUSABLE, exit_status, print_json, terminal
from inspector.cli.progress import progress_shown, show_rows
from inspector.cli.project import fill_in_set_up
from inspector.core.access import Access
from inspector.core.case import BUILTIN, Case, Lane, parse_case
from inspector.core.errors import InspectorError
from inspector.core.files import decode_text, read_bytes
from inspector.core.printable import harmless
from inspector.core.writing import spare
from inspector.engines.formats import holds_saved_run
from inspector.runs import OWN_TOKENIZER
from inspector.sharing import link, png
from inspector.sharing.portable import with_supplied

# A saved report lists every token, so it is far larger than its example.
_REPORT_GROWTH = 20
_STANDARD_INPUT = 0


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("show", help="show one example's tokens, labels and faults")
    parser.add_argument(
        "case",
        nargs="?",
        metavar="CASE",
        help="a case, a saved run or PNG, a link, a dataset row or printed ids; - for stdin",
    )
    parser.add_argument("--text", help="a text to encode")
    parser.add_argument("--prompt", help="a prompt; needs --completion")
    parser.add_argument("--completion", help="its answer")
    add_tokenizer_flag(parser)
    add_output_flag(parser)
    add_shared_flags(parser)
    parser.set_defaults(run=show)


def show(flags: Namespace) -> int:
    check_output(flags.output)
    access = access_of(flags)
    if flags.case and flags.text is flags.prompt is flags.completion is None and holds_saved_run(Path(flags.case)):
        return _show_run(Path(flags.case), flags, access)
    case = _case(flags, access)
    if not case.lanes:
        fill_in_set_up(flags)
    supplied = with_supplied(case.lanes, flags.tokenizer)
    lanes = lanes_of(flags, [], supplied) if supplied else lanes_of(flags, flags.tokenizer, case.lanes)
    lanes = tuple(lane.edited({"tokenizer": lane.tokenizer}) for lane in lanes) if case.is_written else lanes
    report = run(Case(case.example, lanes), access, ignored_rules(flags))
    if flags.output:
        write_report(report, flags.output, access)
    emit(report, flags)
    return status_of(report, flags)


def _show_run(path: Path, flags: Namespace, access: Access) -> int:
    from inspector.api.running import reported
    from inspector.runs.measuring import Wanted, opened_run

    lanes, ignored = lanes_of(flags, flags.tokenizer, [Lane(tokenizer=OWN_TOKENIZER)]), ignored_rules(flags)
    with progress_shown() as show:
        report = reported(
            opened_run(path, Wanted(lanes, access, ignored, sys.maxsize, partial(show_rows, show))), ignored
        )
    if flags.output:
        write_run(report, flags.output, access)
    emit(report, flags)
    return status_of(report, flags)


def status_of(report: Report, flags: Namespace) -> int:
    if any(lane.error for lane in report.lanes):
        return UNUSABLE
    return exit_status((finding.severity for finding in report.findings), flags.fail_on)


def emit(report: Report, flags: Namespace) -> None:
    if flags.json:
        print_json(report.to_dict())
        for lane in report.lanes:
            if lane.error:
                print(f"inspector: {harmless(lane.error)}", file=sys.stderr)
    else:
        report._print(terminal())


def _case(flags: Namespace, access: Access) -> Case:
    has_pair = flags.prompt is not None or flags.completion is not None
    if (flags.case is not None) + (flags.text is not None) + has_pair != 1:
        raise InspectorError(
            "Give one example: a case file, - for standard input, --text, or --prompt with --completion."
        )
    if flags.text is not None:
        return Case({"text": flags.text}, ())
    if has_pair:
        if flags.prompt is None or flags.completion is None:
            raise InspectorError("--prompt and --completion go together. To encode one text, use --text.")
        return Case({"prompt": flags.prompt, "completion": flags.completion}, ())
    limit = access.limits.example_bytes * _REPORT_GROWTH
    if flags.case == "-":
        spare([_STANDARD_INPUT])
        return _parsed(sys.stdin.buffer.read(limit), "The input", access)
    if link.MARK in flags.case:
        return _linked(flags.case, access)
    path = Path(flags.case)
    case = _parsed(read_bytes(path, limit), path.name, access)
    return case._replace(lanes=tuple(_beside(path.parent, lane) for lane in case.lanes))


def _parsed(data: bytes, what: str, access: Access) -> Case:
    text = png.text_in(data, what)
    return _linked(text, access) if link.is_link(text) else _pasted(text)


def _linked(address: str, access: Access) -> Case:
    if access.trust_remote_code:
        raise InspectorError("A link never runs a repo's code. Save its case with --json, read it, and open that.")
    packed = link.case_in_link(address, access.limits.case_bytes)
    return _pasted(decode_text(packed, "The case in this link"))


def _pasted(text: str) -> Case:
    from inspector.inputs.pasted import read_pasted

    return parse_case(read_pasted(text))


def _beside(folder: Path, lane: Lane) -> Lane:
    """A case that travels with its tokenizer names it relative to itself. The working folder comes first."""
    nearby = str(folder / lane.tokenizer)
    # Unlike Path.exists, this never raises on a source that is no valid path.
    is_nearby = lane.tokenizer != BUILTIN and not lexists(lane.tokenizer) and lexists(nearby)
    return lane.edited({"tokenizer": nearby}) if is_nearby else lane

"""`inspector diff`: what changed between two tokenizers, two runs or two datasets of ids."""

from argparse import Namespace
from typing import Any

from inspector.api.diffing import Diff, diff_rows
from inspector.cli.files import add_output_flag, check_output, write_sheet
from inspector.cli.flags import access_of, add_shared_flags, ignored_rules, lanes_of
from inspector.cli.output import exit_status, print_json, terminal
from inspector.core.errors import InspectorError
from inspector.core.writing import spare
from inspector.rules.loaders import tokenizer_mismatch


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("diff", help="show what changed between two tokenizers, saved runs or datasets of ids")
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="the earlier one, then the later one")
    parser.add_argument(
        "-t", "--tokenizer", action="append", default=[], metavar="SOURCE", help="of the datasets' ids, or one for each"
    )
    add_output_flag(parser)
    add_shared_flags(parser, has_serving=False)
    parser.set_defaults(run=run)


def run(flags: Namespace) -> int:
    spare([*flags.sources, *flags.tokenizer])
    check_output(flags.output)
    ignored = ignored_rules(flags)
    lanes = lanes_of(flags, flags.tokenizer) if flags.tokenizer else ()
    rows = diff_rows(flags.sources, lanes, access_of(flags), ignored) if len(flags.sources) == 2 else None
    result = rows or _of_tokenizers(flags)
    if flags.json:
        print_json(result.to_dict())
    else:
        result._print(terminal())
    if flags.output:
        write_sheet(result, flags.output)
    if rows is None:
        return exit_status(["warning"] * (result.changes_ids and tokenizer_mismatch.name not in ignored), flags.fail_on)
    return exit_status([rows._result.verdict], flags.fail_on)


def _of_tokenizers(flags: Namespace) -> Diff:
    from inspector.tokenizer.diff import diff

    if flags.tokenizer:
        raise InspectorError("-t is for two saved runs, or two datasets whose rows have `input_ids`.")
    if len(lanes := lanes_of(flags, flags.sources)) != 2:
        raise InspectorError(f"diff compares two lanes, not {len(lanes)}. Give two sources, or one and --lane twice.")
    return Diff(diff(lanes[0], lanes[1], access_of(flags)))

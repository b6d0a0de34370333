"""`inspector diff`: what changed between two tokenizers, two runs or two datasets of ids."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from inspector.api.diffing import Diff, RowsDiff, diff_rows
from inspector.cli.flags import access_of, add_shared_flags, ignored_rules, lanes_of
from inspector.cli.output import exit_status, print_json, terminal, write_file
from inspector.cli.show import check_output
from inspector.core.errors import InspectorError
from inspector.core.writing import spare
from inspector.rules.loaders import tokenizer_mismatch


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("diff", help="show what changed between two tokenizers, saved runs or datasets of ids")
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="the earlier one, then the later one")
    parser.add_argument(
        "-t", "--tokenizer", action="append", default=[], metavar="SOURCE", help="of the datasets' ids, or one for each"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="for runs and datasets: also write FILE.html or FILE.png"
    )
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
    if rows is None:
        return exit_status(["warning"] * (result.changes_ids and tokenizer_mismatch.name not in ignored), flags.fail_on)
    if flags.output:
        _write(rows, flags.output)
    return exit_status([rows._result.verdict], flags.fail_on)


def _of_tokenizers(flags: Namespace) -> Diff:
    from inspector.tokenizer.diff import diff

    if flags.tokenizer or flags.output:
        raise InspectorError("-t and -o are for two saved runs, or two datasets whose rows have `input_ids`.")
    if len(lanes := lanes_of(flags, flags.sources)) != 2:
        raise InspectorError(f"diff compares two lanes, not {len(lanes)}. Give two sources, or one and --lane twice.")
    return Diff(diff(lanes[0], lanes[1], access_of(flags)))


def _write(rows: RowsDiff, path: Path) -> None:
    from inspector.views.diff_html import run_diff_file, run_diff_html
    from inspector.views.screenshot import screenshot

    document = run_diff_file(run_diff_html(rows._result))
    write_file(
        path, screenshot(document) if path.suffix.lower() == ".png" else document.encode(errors="backslashreplace")
    )

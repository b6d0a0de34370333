"""`inspector check`: a tokenizer and its template, with no example needed."""

from argparse import Namespace
from typing import Any

from inspector.api.tokenizers import Check
from inspector.cli.files import add_output_flag, check_output, write_sheet
from inspector.cli.flags import access_of, add_shared_flags, ignored_rules, lanes_of
from inspector.cli.output import exit_status, print_json, terminal
from inspector.core.errors import InspectorError


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("check", help="check a tokenizer and its template, with no example needed")
    parser.add_argument("source", metavar="SOURCE", help="builtin, a Hub id, a folder or a file")
    parser.add_argument("--weights", action="store_true", help="fetch the embedding rows of a model on the Hub")
    add_output_flag(parser)
    add_shared_flags(parser)
    parser.set_defaults(run=run)


def run(flags: Namespace) -> int:
    from inspector.tokenizer.check import check

    lanes = lanes_of(flags, [flags.source])
    check_output(flags.output)
    if flags.output and len(lanes) > 1:
        raise InspectorError(f"-o writes the check of one lane, and there are {len(lanes)}. Check each by itself.")
    checks = [check(lane, access_of(flags), ignored_rules(flags), weights=flags.weights) for lane in lanes]
    if flags.json:
        first, *others = (result.to_dict() for result in checks)
        print_json(first | {"others": others} if others else first)
    else:
        from inspector.views.tokenizer_terminal import print_check

        for result in checks:
            print_check(result, terminal())
    if flags.output:
        write_sheet(Check(checks[0]), flags.output)
    return exit_status((finding.severity for result in checks for finding in result.findings), flags.fail_on)

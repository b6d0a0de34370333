"""`inspector check`: a tokenizer and its template, with no example needed."""

from argparse import Namespace
from typing import Any

from inspector.cli.flags import access_of, add_shared_flags, ignored_rules, lanes_of
from inspector.cli.output import exit_status, print_json, terminal


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("check", help="check a tokenizer and its template, with no example needed")
    parser.add_argument("source", metavar="SOURCE", help="builtin, a Hub id, a folder or a file")
    parser.add_argument("--weights", action="store_true", help="fetch the embedding rows of a model on the Hub")
    add_shared_flags(parser)
    parser.set_defaults(run=run)


def run(flags: Namespace) -> int:
    from inspector.tokenizer.check import check

    lanes = lanes_of(flags, [flags.source])
    checks = [check(lane, access_of(flags), ignored_rules(flags), weights=flags.weights) for lane in lanes]
    if flags.json:
        first, *others = (result.to_dict() for result in checks)
        print_json(first | {"others": others} if others else first)
    else:
        from inspector.views.tokenizer_terminal import print_check

        for result in checks:
            print_check(result, terminal())
    return exit_status((finding.severity for result in checks for finding in result.findings), flags.fail_on)

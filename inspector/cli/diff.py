"""`inspector diff`: what changed between two tokenizers."""

from argparse import Namespace
from typing import Any

from inspector.cli.flags import access_of, add_shared_flags, ignored_rules, lanes_of
from inspector.cli.output import exit_status, print_json, terminal
from inspector.core.errors import InspectorError
from inspector.rules.loaders import tokenizer_mismatch


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("diff", help="show what changed between two tokenizers")
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="the earlier tokenizer, then the later one")
    add_shared_flags(parser, has_serving=False)
    parser.set_defaults(run=run)


def run(flags: Namespace) -> int:
    from inspector.tokenizer.diff import diff

    lanes, ignored = lanes_of(flags, flags.sources), ignored_rules(flags)
    if len(lanes) != 2:
        raise InspectorError(f"diff compares two lanes, not {len(lanes)}. Give two sources, or one and --lane twice.")
    result = diff(lanes[0], lanes[1], access_of(flags))
    if flags.json:
        print_json(result.to_dict())
    else:
        from inspector.views.tokenizer_terminal import print_diff

        print_diff(result, terminal())
    return exit_status(["warning"] * (result.changes_ids and tokenizer_mismatch.name not in ignored), flags.fail_on)

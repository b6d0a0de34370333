"""`inspector explain`: what a rule means."""

import json
from argparse import Namespace
from typing import Any

from inspector.cli.output import CLEAN, print_json, terminal
from inspector.core.case import SCHEMA
from inspector.core.errors import InspectorError, unknown_name
from inspector.rules import RULES
from inspector.views.explanations import example_case, manual, sections


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("explain", help="explain a rule, or list them all")
    parser.add_argument("rule", nargs="?", metavar="RULE")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--markdown", action="store_true", help="print every rule as one Markdown page")
    parser.set_defaults(run=explain)


def explain(flags: Namespace) -> int:
    name = flags.rule and flags.rule.strip().lower().replace("_", "-")
    if name and name not in RULES:
        raise InspectorError(unknown_name("rule", name, sorted(RULES)))
    rules = [RULES[name]] if name else [RULES[known] for known in sorted(RULES)]
    if flags.markdown:
        print(manual(), end="")
    elif flags.json:
        texts = [dict(zip(("what", "why", "fine", "fix"), sections(rule).values(), strict=True)) for rule in rules]
        listed = [
            {"rule": rule.name, **text, "case": example_case(rule)} for rule, text in zip(rules, texts, strict=True)
        ]
        print_json({"schema": SCHEMA, "rules": listed})
    elif name:
        _print_table(name, sections(rules[0]))
        print(f"\nAn example, for `inspector show -`:\n{json.dumps(example_case(rules[0]), ensure_ascii=False)}")
    else:
        _print_table("Run `inspector explain RULE` for more.", {rule.name: rule.explanation.what for rule in rules})
    return CLEAN


def _print_table(title: str, rows: dict[str, str]) -> None:
    from rich.table import Table

    from inspector.views.terminal import prose

    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    for heading, text in rows.items():
        table.add_row(heading, prose(text))
    terminal().print(prose(title, "bold"), "", table, sep="\n")

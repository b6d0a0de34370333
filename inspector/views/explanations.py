"""A rule's explanation as Markdown, for `inspector explain` and the manual."""

import json

from inspector.core.case import SCHEMA
from inspector.rules import RULES, Rule

_INTRODUCTION = """# Rules

A rule judges the final ids and labels, not the settings that led to them. An **error** means that the row teaches
nothing or something wrong, a **warning** that it may, and a **note** is worth knowing. Where one fault meets two rules,
only its cause is reported. A rule that lacks an input is listed as not checked.

A fix is shown only after the inspector has run it and found the finding gone, with no new error or warning.

`inspector explain RULE` prints one section. Each example is a case for `inspector show`, and opens from the page's
Samples menu. `inspector explain --markdown` writes this page from the texts beside the checks.
"""


def example_case(rule: Rule) -> dict[str, object]:
    return {
        "schema": SCHEMA,
        "example": rule.explanation.example,
        "lanes": [{"tokenizer": "builtin", **rule.explanation.lane}],
    }


def sections(rule: Rule) -> dict[str, str]:
    text = rule.explanation
    return {"What it is": text.what, "Why it matters": text.why, "When it is fine": text.fine, "The fix": text.fix}


def manual() -> str:
    parts = [_INTRODUCTION]
    for name, rule in sorted(RULES.items()):
        points = "".join(f"- **{title}.** {text}\n" for title, text in sections(rule).items())
        parts.append(f"## {name}\n\n{points}\n```json\n{json.dumps(example_case(rule), ensure_ascii=False)}\n```\n")
    return "\n".join(parts)

"""Copy as Markdown: its code is run, and its text goes through a real Markdown parser."""

import json
import random

import pytest
from markdown_it import MarkdownIt

import inspector
from inspector.core.access import LOCAL
from inspector.inputs.pasted import read_pasted
from inspector.rules import samples
from inspector.sharing.markdown import markdown
from tests.support import AWKWARD_TEXTS, SMOL, chat

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
BERT = "google-bert/bert-base-uncased"
SEAM, CHAT = samples.SPACE_AT_SEAM, samples.CHAT_WITH_SYSTEM
PAIR = {"prompt": "Which way?", "chosen": " Left.", "rejected": " No idea."}
OWN_HTML = ("<details><summary>The case", "</details>")


def blocks(text, language):
    return [token.content for token in PARSER.parse(text) if token.type == "fence" and token.info == language]


def printed_by(text):
    printed = []
    for code in blocks(text, "python"):
        exec(code, {"print": printed.append})
    return printed


@pytest.mark.parametrize(
    ("example", "lane"),
    [
        ({"text": "".join(AWKWARD_TEXTS) + "```\n'''\"\\"}, {}),
        (SEAM, {"recipe": "joint"}),
        (SEAM, {"recipe": "separate", "overrides": {"add_bos_token": True}}),
        (SEAM, {"max_length": 4, "options": {"truncation_side": "left"}}),
        (SEAM, {"options": {"pad_to_length": 20}, "overrides": {"pad_token": "<pad>", "eos_token": "<stop>"}}),
        ({"text": "a <x> b<y>"}, {"overrides": {"added_tokens": [{"content": "<x>", "lstrip": True}, "<y>"]}}),
        ({"text": "a<|im_end|>"}, {"overrides": {"split_special_tokens": True}}),
        (CHAT, {}),
        (CHAT, {"template": samples.chatml("{{ m.content }}{{ mark }}"), "template_args": {"mark": 1.0}}),
        (CHAT, {"template": samples.chatml("{{ eos_token }}{{ m.content }}"), "overrides": {"eos_token": "<stop>"}}),
        (CHAT, {"recipe": "separate"}),
        (CHAT, {"recipe": "trl", "max_length": 12}),
        (CHAT, {"recipe": "axolotl"}),
        (CHAT, {"recipe": "llama-factory", "options": {"template": "llama3"}}),
        ({"instruction": "Add.", "input": "1, 2", "output": "3"}, {"recipe": "alpaca"}),
        (PAIR, {"recipe": "trl"}),
        ({"text": "A man eats.", "text_pair": "A meal."}, {"tokenizer": BERT}),
        (SEAM, {"tokenizer": BERT, "recipe": "separate"}),
        ({"tokens": ["241", "##5", "人", "no-such-piece"], "pair": ["a"]}, {"tokenizer": BERT}),
    ],
)
def test_running_the_code_prints_the_lanes_ids(hub, example, lane):
    report = inspector.inspect(example, {"tokenizer": SMOL, **lane})
    expected = [sequence["input_ids"] for sequence in report.to_dict()["lanes"][0]["sequences"]]
    assert expected
    assert printed_by(markdown(report, LOCAL)) == expected


def test_a_chats_code_renders_it_with_the_pinned_template(hub):
    (code,) = blocks(markdown(inspector.inspect(CHAT, SMOL), LOCAL), "python")
    assert "apply_chat_template(messages" in code
    assert "revision='" in code


@pytest.mark.parametrize(
    ("example", "lane", "reason"),
    [
        (SEAM, "builtin", "not by AutoTokenizer"),
        (SEAM, f"lpe:{SMOL}", "not by AutoTokenizer"),
        (SEAM, {"tokenizer": SMOL, "loader": "files"}, "not by AutoTokenizer"),
        ({"input_ids": [1, 2]}, SMOL, "given, not encoded"),
        ({"prompt": "a", "completion": ""}, SMOL, "it has no ids"),
    ],
)
def test_a_lane_that_transformers_cannot_give_has_a_reason_and_no_code(hub, example, lane, reason):
    text = markdown(inspector.inspect(example, lane), LOCAL)
    assert reason in text
    assert blocks(text, "python") == []


def test_the_case_at_the_end_gives_the_same_report():
    report = inspector.inspect({**SEAM, "completion": "```\n</details>"}, {"recipe": "joint"})
    case = json.loads(*blocks(markdown(report, LOCAL), "json"))
    assert read_pasted(markdown(report, LOCAL)) == case
    assert inspector.inspect(case["example"], *case["lanes"]).to_dict() == report.to_dict()


def test_a_long_example_gets_a_short_table_around_its_finding():
    text = markdown(inspector.inspect({**SEAM, "prompt": "word " * 5000}, {"recipe": "joint"}), LOCAL)
    assert "masked (crosses the seam)" in text
    assert text.count("\n|") < 60


def test_no_text_of_a_user_becomes_markup_or_breaks_a_table():
    parts = [
        "<script>",
        "`",
        "``",
        "```",
        "|",
        "\\",
        "\\|",
        "\n\n# ",
        "![a](b)",
        "*a*",
        "_a_",
        " ",
        " @ann",
        "~~a~~",
        "&lt;",
        "\x1b[31m",
    ]
    chance = random.Random(3)
    for _ in range(60):
        evil = "".join(chance.choices(parts, k=7))
        refusing = {"name": evil, "template": "{{ raise_exception(messages[0].content) }}"}
        lanes = refusing, {"overrides": {"added_tokens": [evil]}}, {"tokenizer": f"tiktoken:{evil}"}
        text = markdown(inspector.inspect(chat(evil, evil), *lanes), LOCAL)
        tokens = PARSER.parse(text)
        inline = [child for token in tokens for child in token.children or ()]
        assert "\x1b" not in text
        assert {child.type for child in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
        assert not any(" @ann" in child.content for child in inline if child.type == "text")
        assert all(token.content.startswith(OWN_HTML) for token in tokens if token.type == "html_block")
        assert "heading_open" not in {token.type for token in tokens}
        cells = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "td_open"]
        assert cells[3] == "row dropped"

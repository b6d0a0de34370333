"""Ids that a model is to continue: pasted, or a row of reinforcement learning. The ids come from transformers."""

import json

import pytest
from jinja2 import TemplateError

import inspector
from inspector.cli import main
from inspector.core.access import LOCAL
from inspector.core.case import parse_lane
from inspector.rules.samples import chatml
from inspector.templates.lane_tokenizer import LaneTokenizer
from tests.real_templates import TEMPLATES, as_transformers, lane_for
from tests.support import SMOL, named, real, saved_lines
from tests.test_real_templates import OF_ANOTHER_MODEL

QUESTION = [{"role": "user", "content": "Name a knot."}]
HISTORY = [*QUESTION, {"role": "assistant", "content": "Bowline."}, {"role": "user", "content": "Another?"}]
GPT2 = "distilbert/distilgpt2"
pytestmark = pytest.mark.usefixtures("hub")


def rendered(messages, **settings):
    return real(SMOL).apply_chat_template(messages, tokenize=False, **{"add_generation_prompt": True, **settings})


def judged(example, lane=SMOL):
    lane = inspector.inspect(example, named(lane)).to_dict()["lanes"][0]
    return lane["task"], [(it["rule"], it["severity"]) for it in lane["findings"]]


def pasted(text, source=SMOL):
    return {"input_ids": real(source).encode(text, add_special_tokens=False)}


@pytest.mark.parametrize("messages", [QUESTION, HISTORY])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda text: text, []),
        (lambda text: text.removesuffix("<|im_start|>assistant\n"), [("generation-prompt-mismatch", "error")]),
        (str.strip, [("generation-prompt-mismatch", "warning")]),
        (lambda text: f"<|im_start|>{text}", [("double-bos", "error")]),
    ],
)
def test_a_pasted_chat_prompt_is_held_to_the_template(messages, change, expected):
    assert judged(pasted(change(rendered(messages)))) == ("prompt", expected)


@pytest.mark.parametrize(
    ("text", "source", "expected"),
    [
        ("Which knot holds best?", SMOL, [("template-mismatch", "warning")]),
        ("Which knot holds best?", GPT2, []),
        ("Question: Name a knot.\nAnswer:", SMOL, [("template-mismatch", "note")]),
        ("Question: Name a knot.\nAnswer: ", GPT2, [("boundary-merge", "warning")]),
    ],
)
def test_a_plain_prompt_is_judged_for_its_model_and_the_same_text_is_only_encoded(text, source, expected):
    assert judged(pasted(text, source), source) == ("prompt", expected)
    assert judged({"text": text}, source) == ("unknown", [])


@pytest.mark.parametrize(
    "text", ["A knot holds.", "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHo<|im_end|>"]
)
def test_ids_that_end_as_no_prompt_does_are_not_taken_for_one(text):
    assert judged(pasted(text))[0] == "unknown"


def test_a_dataset_of_texts_is_no_set_of_prompts_for_having_questions_in_it(tmp_path):
    rows = [pasted(text) for text in ("A knot holds.", "Does it?", "It has these parts:")]
    saved_lines(path := tmp_path / "texts.jsonl", rows)
    assert inspector.audit(path, SMOL).findings == []


@pytest.mark.parametrize(
    ("side", "keys", "expected"),
    [
        ("left", ["input_ids", "attention_mask"], []),
        ("right", ["input_ids", "attention_mask"], [("padding-side", "error")]),
        ("left", ["input_ids"], [("padding-side", "warning")]),
    ],
)
def test_padding_belongs_before_a_prompt_and_under_a_mask(side, keys, expected):
    batch = real(SMOL)([rendered(QUESTION), rendered(HISTORY)], padding=True, padding_side=side)
    assert judged({key: batch[key] for key in keys}) == ("prompt", expected)


@pytest.mark.parametrize(("stop_ids", "expected"), [([0, 2], []), ([0], [("stop-token-mismatch", "error")])])
def test_generation_must_stop_at_the_templates_closer(stop_ids, expected):
    lane = {"tokenizer": SMOL, "model": {"stop_token_ids": stop_ids}}
    assert judged(pasted(rendered(QUESTION)), lane) == ("prompt", expected)


@pytest.mark.parametrize("prefilled", ["<think>\n", "<think>\n\n</think>\n\n"])
def test_what_the_generation_prompt_pre_fills_is_said_of_a_row_and_of_its_ids(prefilled):
    template = chatml(prompt=f"<|im_start|>assistant\n{prefilled}").removeprefix("{{ bos_token }}")
    lane, expected = {"tokenizer": SMOL, "template": template}, ("prompt", [("generation-prompt-mismatch", "note")])
    assert judged({"prompt": QUESTION}, {**lane, "options": {"stage": "grpo"}})[1][-1:] == expected[1]
    assert judged(pasted(rendered(QUESTION, chat_template=template)), lane) == expected


@pytest.mark.parametrize(("prompt", "rule"), [("Name a knot.", "template-mismatch"), ("Knot: ", "boundary-merge")])
def test_a_plain_prompt_of_reinforcement_learning_is_judged_as_a_prompt(prompt, rule):
    lane = {"tokenizer": SMOL, "recipe": "trl", "options": {"stage": "grpo"}}
    assert (rule, "warning") in judged({"prompt": prompt}, lane)[1]


def test_an_empty_list_of_tools_is_found_in_every_real_template_that_writes_instructions_for_it(shared):
    found = {}
    for path in sorted((shared / "data" / "templates").rglob("*.jinja")):
        tool = {"type": "function", "function": {"name": "tie", "description": "Ties.", "parameters": {}}}
        lane = {"tokenizer": SMOL, "template": path.read_text(encoding="utf-8")}
        try:
            texts = [rendered(QUESTION, chat_template=lane["template"], tools=tools) for tools in (None, [], [tool])]
        except (TemplateError, TypeError):
            continue
        fires = [("empty-tools", "warning") in judged(pasted(text), lane)[1] for text in texts]
        has_instructions = len(texts[1]) > len(texts[0]) + 10
        found[path.name] = fires == [False, has_instructions, False], has_instructions
    assert [name for name, (is_right, _) in found.items() if not is_right] == []
    assert sum(has_instructions for _, has_instructions in found.values()) > 2


@pytest.mark.parametrize("path", TEMPLATES)
def test_a_real_templates_own_prompt_raises_no_alarm(shared, path):
    lane = lane_for(path)
    tokenizer = LaneTokenizer(parse_lane(lane), LOCAL)
    for text in filter(None, (as_transformers(lane["template"], {"messages": it}, True) for it in (QUESTION, HISTORY))):
        result = inspector.inspect({"input_ids": tokenizer.encode(text).ids}, named(lane)).lanes[0]
        assert {finding.rule for finding in result.faults} <= OF_ANOTHER_MODEL
        assert result.batch.task == "prompt" or result.sequences[0].chat is None


def test_a_models_folder_serves_with_its_own_template_and_stop_ids(tmp_path):
    row, rules = {"messages": HISTORY[:2]}, []
    for template, stop in ((None, 2), (chatml(), 2), (None, 0)):
        folder = tmp_path / f"model-{len(rules)}"
        real(SMOL).save_pretrained(folder)
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": stop}))
        if template:
            (folder / "chat_template.jinja").write_text(template)
        rules.append([it.rule for it in inspector.inspect(row, SMOL, serving=folder).findings if it.severity != "note"])
    assert rules == [[], ["template-mismatch"], ["stop-token-mismatch"]]


@pytest.mark.parametrize("name", ["answer.py", "answer"])
def test_a_script_given_as_serving_points_to_the_command_that_measures_it(name, tmp_path, capsys):
    (path := tmp_path / name).write_text("# Answers.\nfrom transformers import pipeline\n")
    assert main(["show", "--text", "hi", "--serving", str(path)]) == 2
    assert f"inspector run -- python {name}" in capsys.readouterr().err

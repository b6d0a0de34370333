"""Faults in a row's own text, of each kind, beside their look-alikes; and what their fixes make of the row."""

import json

import pyarrow as pa
import pytest

import inspector
from inspector.rules.samples import CHAT, chatml
from tests.real_templates import as_transformers
from tests.support import SHARED, SMOL, chat

USER = {"role": "user", "content": "Name a knot."}
REPLY = {"role": "assistant", "content": "A bowline."}
CALLS = {
    "template": chatml("{{ m.get('content') }}{% for c in m.tool_calls or [] %}{{ c.function | tojson }}{% endfor %}")
}
CALLS["template"] = "{{ bos_token }}{{ tools | tojson if tools }}" + CALLS["template"].removeprefix("{{ bos_token }}")


def faults(example, lane="builtin"):
    findings = inspector.inspect(example, lane).to_dict()["lanes"][0]["findings"]
    return [finding for finding in findings if finding["severity"] != "note"]


def rules(example, lane="builtin"):
    return [finding["rule"] for finding in faults(example, lane)]


def mended(example, rule, lane="builtin"):
    (finding,) = faults(example, lane)
    assert finding["rule"] == rule
    return finding["fix"]["case"]["example"]


def calling(*arguments, content=""):
    calls = [{"type": "function", "function": {"name": f"f{n}", "arguments": own}} for n, own in enumerate(arguments)]
    return {"messages": [USER, {"role": "assistant", "content": content, "tool_calls": calls}]}


@pytest.mark.parametrize("answer", ["", " \n", "<think>\n\n</think>\n\n"])
def test_an_answer_with_nothing_in_it_is_named(answer):
    assert rules(chat("Hi", answer), {"recipe": "trl"}) == ["answer-empty"]


@pytest.mark.parametrize(
    "opening",
    ["### Instruction:\nHi\n\n### Response:\n", "USER: Hi ASSISTANT:", "Question: Hi\nAnswer: ", "[INST] Hi [/INST]"],
)
def test_a_text_that_stops_at_its_heading_is_named_and_one_that_goes_on_is_not(opening):
    assert "answer-empty" in rules({"text": opening}, {"recipe": "trl"})
    assert "answer-empty" not in rules({"text": opening + "Hello."}, {"recipe": "trl"})


@pytest.mark.parametrize("number", [42, 0, 2.5])
@pytest.mark.parametrize("content", ["{{ m.content if m.content is string }}", "{{ m.content + '' }}"])
def test_a_number_that_the_template_cannot_write_is_given_as_text(number, content):
    (finding,) = faults(chat("6*7?", number), {"recipe": "trl", "template": chatml(content)})
    assert finding["fix"]["case"]["example"] == chat("6*7?", str(number))


def test_a_number_that_the_template_prints_is_no_fault():
    assert rules(chat("6*7?", 42), {"recipe": "trl", "template": chatml()}) == []


@pytest.mark.parametrize(
    "ending",
    [
        "<|eot_id|>",
        "\n<end_of_turn>\n",
        " <|end|><|endoftext|>",
        "<|eot_id|><|start_header_id|>user<|end_header_id|>\n\nMore?",
    ],
)
def test_another_formats_closer_is_taken_off_a_reply(ending):
    assert mended(chat("Name a knot.", "A bowline." + ending), "foreign-marker") == chat("Name a knot.", "A bowline.")


@pytest.mark.parametrize(
    "reply",
    [
        "<|eot_id|>",
        "It ends with `<|eot_id|>`",
        "The token is:\n<|eot_id|>",
        "```\nHi<|eot_id|><|start_header_id|>user<|end_header_id|>\n```",
    ],
)
def test_a_marker_that_is_talked_about_is_no_fault(reply):
    assert rules(chat("How does Llama 3 end a turn?", reply)) == []


@pytest.mark.parametrize("name", ["trl/llama3", "trl/gemma", "trl/phi3", "trl/cohere", "trl/qwen3"])
def test_a_prompt_that_was_rendered_by_a_real_template_is_turned_back_into_messages(shared, name):
    earlier = chat("Hi", "Hello.", "Name a knot.")
    text = as_transformers((SHARED / f"data/templates/{name}.jinja").read_text(), earlier, True)
    finding = faults(chat(text, "A bowline."))[0]
    assert finding["rule"] in ("foreign-marker", "special-in-content")
    assert finding["fix"]["case"]["example"] == {"messages": [*earlier["messages"], REPLY]}


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1"])
@pytest.mark.parametrize(
    "text", ["Größe 42, café brown.", "It’s fine — really.", "北京是首都。", "Привет, мир", "Nice 😀"]
)
def test_text_read_in_the_wrong_encoding_is_mended_and_the_real_text_is_not_touched(text, encoding):
    assert rules(chat("Say it.", text)) == []
    misread = "".join(bytes([byte]).decode(encoding, "ignore") or chr(byte) for byte in text.encode())
    assert mended(chat("Say it.", misread), "text-damaged") == chat("Say it.", text)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("caf\ufffd au lait", ["text-damaged"]), ("a\0b", ["text-damaged"]), ("You see `cafÃ©` or '\ufffd'.", [])],
)
def test_lost_characters_are_named_unless_quoted(reply, expected):
    assert rules(chat("Why?", reply)) == expected


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("alpaca_en", None),
        ("alpaca_zh", None),
        ("glaive_toolcall_en", None),
        ("dpo_en", "fiancÃ©"),
        ("dpo_zh", "\ufffd"),
    ],
)
def test_real_datasets_raise_only_the_damage_that_they_have(shared, name, damage):
    path = shared / f"data/datasets/llama-factory/{name}_demo.json"
    about_content = {
        "answer-empty",
        "foreign-marker",
        "prompt-repeated",
        "reasoning-malformed",
        "repr-in-text",
        "text-damaged",
    }
    found = [
        (f["rule"], f["rows"])
        for f in inspector.audit(path, jobs=1).to_dict()["findings"]
        if f["rule"] in about_content
    ]
    damaged = [row for row in json.loads(path.read_bytes()) if damage and damage in json.dumps(row, ensure_ascii=False)]
    assert found == [("text-damaged", len(damaged))] * bool(damage)


def test_what_arrow_fills_with_null_is_named_and_taken_out():
    row = calling({"level": 3}, {"tone": "low"})
    filled = pa.Table.from_pylist([row]).to_pylist()[0]
    assert rules(row, CALLS) == []
    assert mended(filled, "repr-in-text", CALLS) == row


def test_a_null_that_the_call_means_is_no_fault():
    assert rules(calling({"level": None}), CALLS) == []


@pytest.mark.parametrize(
    ("example", "lane"),
    [
        (calling({"level": 3}, content=None), CALLS),
        (chat("Hi", float("nan")), {"recipe": "trl", "template": chatml()}),
        (chat("Hi", {"answer": 1}), {"recipe": "trl", "template": chatml()}),
        ({"instruction": "Hi", "input": None, "output": "Yo"}, {"recipe": "alpaca"}),
    ],
)
def test_a_printed_python_value_is_named(example, lane):
    assert "repr-in-text" in rules(example, lane)


def test_escaped_arguments_are_written_with_their_characters():
    lane = {
        "template": chatml(
            "{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function.name + c.function.arguments }}{% endfor %}"
        )
    }
    arguments = {"city": "北京 😀"}
    assert mended(calling(json.dumps(arguments)), "tool-args-encoding", lane) == calling(
        json.dumps(arguments, ensure_ascii=False)
    )
    assert rules(calling(json.dumps({"pattern": "[\\u4e00-\\u9fff]"})), lane) == []


@pytest.mark.parametrize(
    ("reply", "is_faulty"),
    [
        ("<think>Hm.</think>No.", False),
        ("<think>Should I write <think> here? No.</think>No.", False),
        ("Wrap it in <think> and </think> tags.", False),
        ("Like this:\n```\n<think>a</think><think>b</think>\n```", False),
        ("<think>a</think><search>q</search><think>b</think>No.", False),
        ("<think>a</think>\n<think>b</think>No.", True),
        ("<think>\n<think>a</think>No.", True),
        ("<think>Three divides it. No.", True),
        ("Three divides it.</think>No.", True),
        ("<think>a</think>No.</think>", True),
    ],
)
def test_reasoning_must_open_and_close_once(reply, is_faulty):
    assert rules(chat("Is nine prime?", reply), {"template": chatml()}) == ["reasoning-malformed"] * is_faulty


def test_a_prompt_may_open_the_reasoning():
    assert rules({"prompt": "Is nine prime?\n<think>\n", "completion": "Hm.</think>No."}) == []


def test_an_answer_that_holds_the_prompts_turns_is_cut_to_its_reply():
    system = {"role": "system", "content": "Be brief."}
    row = {"prompt": [system, USER], "completion": [system, USER, REPLY]}
    assert mended(row, "prompt-repeated", {"recipe": "trl"}) == {"prompt": [system, USER], "completion": [REPLY]}


def test_unknown_roles_are_blamed_and_not_the_template():
    row = {"messages": [{**USER, "role": "human"}, {**REPLY, "role": "gpt"}]}
    refusing = chatml("{{ raise_exception('Roles must alternate') if m.role == 'gpt' else m.content }}")
    for template in (refusing, chatml(skip="m.role in ('human', 'gpt')")):
        finding = faults(row, {"recipe": "trl", "template": template})[0]
        assert finding["message"].startswith("The row has the roles `human` and `gpt`")
        assert finding["fix"]["case"]["example"] == {"messages": [USER, REPLY]}


class TestAFixDoesNoHarm:
    @pytest.fixture
    def offered(self, monkeypatch):
        """The checked fix of a finding to which only the given change is offered."""
        from inspector.core.fix import Fix
        from inspector.pipeline import fixes

        def check(example, lane, change):
            monkeypatch.setattr(fixes, "candidates", lambda *_: [Fix("change it", "", change)])
            return faults(example, lane)[0]["fix"]

        return check

    def test_it_may_not_train_the_prompt(self, offered):
        lane = {"options": {"mask_source": "generation-tags"}}
        assert offered(CHAT, lane, {"options": {"mask_source": None}})
        assert not offered(CHAT, lane, {"recipe": "trl", "options": {"mask_source": None}})

    def test_it_may_not_leave_a_reply_untrained(self, offered):
        row = chat("Hi", "<think>Hm.</think>Yo.", "Bye", "Bye.")
        lane = {"template": chatml("{{ m.content if loop.last else m.content.split('</think>')[-1] }}")}
        assert offered(row, lane, {"template": chatml()})
        assert not offered(row, lane, {"recipe": "marker", "options": {"response_marker": "assistant\n"}})

    def test_it_may_not_stop_generation_inside_the_reply(self, offered):
        row = chat("Hi", "<think>Hm.</think>Yo.")
        lane = {"overrides": {"added_tokens": ["</think>"]}, "model": {"stop_token_ids": [2]}}
        assert offered(row, lane, {"model": {"stop_token_ids": [2, 5]}})
        assert not offered(row, lane, {"model": {"stop_token_ids": [2, 5, 24_265]}})


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"text": "[INST] Name a knot. [/INST] A bowline."}, ["messages"]),
        ({"prompt": "[INST] Name a knot. [/INST]", "completion": " A bowline."}, ["prompt", "completion"]),
    ],
)
def test_text_in_another_familys_format_is_turned_back_into_messages(row, columns, hub):
    (finding,) = inspector.inspect(row, {"tokenizer": SMOL, "recipe": "trl"}).to_dict()["lanes"][0]["findings"]
    fixed = finding["fix"]["case"]["example"]
    assert [*fixed] == columns
    assert [message for column in columns for message in fixed[column]] == chat("Name a knot.", "A bowline.")[
        "messages"
    ]

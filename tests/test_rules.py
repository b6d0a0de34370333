"""Each rule fires on its own example and stays silent on a healthy look-alike."""

import json
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import inspector
from inspector.rules import RULES, judge, samples
from inspector.rules.document import documents_of
from inspector.rules.needs import task_in
from inspector.rules.samples import CHAT, CHAT_WITH_SYSTEM, CLEAN_SEAM, IDS, LABELS, chatml
from inspector.views.explanations import example_case, manual
from tests.support import SMOL, chat, named

BERT, XLMR, T5 = "google-bert/bert-base-uncased", "FacebookAI/xlm-roberta-base", "google-t5/t5-small"
TAGGED = chatml(
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}"
    "{% else %}{{ m.content }}<|im_end|>{% endif %}"
).replace("{% endif %}<|im_end|>\n", "{% endif %}{{ '\\n' }}")
MARKERS = {"response_marker": "<|im_start|>assistant\n", "instruction_marker": "<|im_start|>user\n"}
THINKING = "<think>Three divides it.</think>No."
STRIPS_HISTORY = RULES["history-rewritten"].explanation.lane
PADDED_LEFT = {key: [[*row[11:], *row[:11]], rest] for key, (row, rest) in samples.PROMPTS_PADDED_RIGHT.items()}
NEW_MARKER = {"added_tokens": ["<|answer|>"]}


def call(arguments):
    reply = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "dim", "arguments": arguments}}]}
    return {"messages": [{"role": "user", "content": "Dim it."}, reply]}


LOOK_ALIKES = {
    "empty-tools": ({**CHAT, "tools": []}, {**samples.EMPTY_TOOLS_PASSED_ON, "recipe": "trl"}),
    "padding-side": (PADDED_LEFT, {}),
    "added-token-inside-word": (chat("Say sop, 他说", "sop"), {"overrides": {"added_tokens": ["sop", "他"]}}),
    "added-token-renumbered": ({"text": "<|user|>hello"}, {"tokenizer": "sample:gaps", "loader": "files"}),
    "answer-empty": (call({"level": 3}), {}),
    "foreign-marker": (chat("What ends a turn, `<|eot_id|>`?", "In Llama 3 it is <|eot_id|>"), {}),
    "prompt-repeated": (chat("Name a knot.", "Name a knot. Gladly: a bowline."), {}),
    "reasoning-malformed": (chat("Is nine prime?", "<think>\n\n</think>\n\nNo, and <think> is a tag."), {}),
    "repr-in-text": (chat("Show a part.", "[{'type': 'text', 'text': None}]"), {"template": chatml()}),
    "saved-truncation": ({"text": "hello"}, {"tokenizer": BERT}),
    "text-damaged": (chat("Onde?", "SÃO PAULO, não à toa 👨‍👩‍👧, می‌خواهم"), {}),
    "too-long": ({"text": "knot " * 510}, {"tokenizer": BERT}),
    "assistant-mask-empty": (CHAT, {"template": TAGGED, "options": {"mask_source": "generation-tags"}}),
    "boundary-merge": ({"prompt": "How many? ", "completion": "8"}, {"recipe": "joint"}),
    "boundary-split": (CLEAN_SEAM, {"recipe": "separate"}),
    "content-dropped": (chat('  "padded" \n', "é"), {"template": chatml("{{ m.content | trim | tojson }}")}),
    "document-split": (
        {"input_ids": [[*IDS, *IDS[:4]], [*IDS[4:], *IDS[:8]]], "labels": [[*IDS, *IDS[:4]], [*IDS[4:], *IDS[:8]]]},
        {},
    ),
    "documents-attend": ({**samples.UNMARKED_PACKING, "position_ids": [*range(len(IDS))] * 2}, {}),
    "input-unread": ({"input_ids": IDS, "labels": LABELS, "token_type_ids": [0] * len(IDS)}, {}),
    "double-bos": (
        chat("a", "b", "c", "d"),
        {"template": chatml("{{ m.content }}{{ bos_token if m.role == 'user' }}")},
    ),
    "double-eos": (CHAT, {"options": {"append_eos": True}}),
    "eos-masked": ({"input_ids": [*IDS, 5], "labels": [*LABELS, -100]}, {}),
    "generation-prompt-mismatch": (
        chat("Is nine prime?", THINKING),
        RULES["generation-prompt-mismatch"].explanation.lane,
    ),
    "history-rewritten": (
        chat("a", "b", "c", "d"),
        {"template": chatml() + "{{ eos_token if not add_generation_prompt }}"},
    ),
    "id-out-of-range": (CLEAN_SEAM, {"model": {"embedding_rows": samples.BUILTIN_SIZE + 31}}),
    "labels-shifted": ({"input_ids": IDS, "labels": [*LABELS[1:], -100]}, {"options": {"loss_shifts_labels": False}}),
    "cache-stale": (
        {"input_ids": [samples.IDS], "labels": [samples.LABELS], "measured": {"rows": [{"name": "main"}]}},
        {},
    ),
    "loss-ignores-labels": (
        {
            "input_ids": [samples.IDS],
            "labels": [samples.LABELS],
            "measured": {"rows": [{"name": "main"}], "asked_by": ["labels"]},
        },
        {},
    ),
    "lossy-encoding": ({"text": "Héllo,  WORLD (ﬁne)\n中文"}, {"tokenizer": BERT}),
    "marker-not-found": (CLEAN_SEAM, {"recipe": "marker", "options": {"response_marker": " is:"}}),
    "marker-split": (chat("What is <|user|>?", "A marker."), {"template": chatml("[INST] {{ m.content }} <tools>")}),
    "mask-leak": (chat("a", "b", "c", "d"), {"recipe": "marker", "options": MARKERS}),
    "mask-offset": (chat("a", "b", "c", "d"), {"recipe": "marker", "options": {"response_marker": "assistant\n"}}),
    "missing-bos": (CHAT, {"tokenizer": SMOL, "template": chatml().replace("{{ bos_token }}", "")}),
    "missing-eos": (CHAT, {"template": chatml("{{ m.content }} \n")}),
    "pad-masks-eos": (CLEAN_SEAM, {"overrides": {"pad_token": "</s>"}, "options": {"mask_pad_by_id": False}}),
    "pad-trained": (
        {"input_ids": [*IDS, 2], "labels": [*LABELS, -100], "attention_mask": [1] * 9 + [0, 0]},
        {"overrides": {"pad_token": "</s>"}},
    ),
    "pair-identical": ({"prompt": "Go", "chosen": " left now", "rejected": " right now"}, {"max_length": 5}),
    "per-turn-mismatch": (
        CHAT,
        {
            "recipe": "separate",
            "template": chatml().replace("{{ bos_token }}", ""),
            "options": {"add_special_tokens": True},
        },
    ),
    "phantom-space": ({"text": "(Name) a knot"}, {"tokenizer": XLMR}),
    "pretokenized-resplit": ({"tokens": ["snorkeling", "##hashtagged"]}, {"tokenizer": BERT}),
    "retokenization-drift": ({"input_ids": IDS, "labels": LABELS}, {}),
    "row-dropped": (call({"level": 3}), {}),
    "setting-ignored": ({"text": "Raw text has no mask to lose."}, samples.MASK_LOST_TO_KERNEL),
    "special-in-content": (
        {"prompt": "<s><|im_start|>user\nHi<|im_end|>\n", "completion": "Yo</s>"},
        {"options": {"add_special_tokens": False}},
    ),
    "stop-token-mismatch": (CHAT, {"model": {"stop_token_ids": [5]}}),
    "stray-special": ({"text": "One", "text_pair": "Two"}, {"recipe": "offsets"}),
    "template-error": (CHAT, {"template": "{{ raise_exception('Too short') if messages | length < 2 }}" + chatml()}),
    "template-mismatch": (CHAT, {"template": chatml(), "model": {"serving_template": "shipped"}}),
    "tokenizer-mismatch": ({"text": "Shelf 2048 holds 15 jars."}, {"tokenizer": SMOL}),
    "tool-args-encoding": (call('{"level": 3}'), {}),
    "truncated-all-labels": ({"text": "A raw text that just fits."}, {"recipe": "offsets", "max_length": 16}),
    "truncated-text": ({"text": "The rope held.\n", "label": 0}, {"max_length": 16}),
    "tags-misaligned": (
        {"input_ids": [101, 160, 12666, 4553, 4553, 1110, 3258, 102], "labels": [-100, 7, 8, 8, 8, 0, 0, -100]},
        {"tokenizer": "dslim/bert-base-NER"},
    ),
    "span-misplaced": (
        {"question": "Who?", "context": "Nobody knows.", "answers": {"text": [], "answer_start": []}},
        {},
    ),
    "wrong-tokenizer": ({"input_ids": samples.OTHER_IDS}, {"tokenizer": "openai-community/gpt2"}),
    "truncated-answer": (chat("a", "b"), {"max_length": 12}),
    "truncated-prompt": (chat("a", "b"), {"max_length": 13, "options": {"truncation_side": "left"}}),
    "untrained-token": (
        CLEAN_SEAM,
        {"overrides": {"pad_token": "[PAD]"}, "options": {"pad_to_length": 20}, "model": {"train_embeddings": False}},
    ),
}
# The audit's own tests cover the rule that needs a whole dataset.
ROW_RULES = sorted(name for name, rule in RULES.items() if not rule.explanation.needs_dataset)
# Their examples can be mended only by a choice that is the user's, or by a measurement. They get advice.
WITHOUT_FIX = {
    "answer-empty",
    "cache-stale",
    "saved-truncation",
    "document-split",
    "documents-attend",
    "input-unread",
    "padding-side",
    "loss-ignores-labels",
    "phantom-space",
    "tokenizer-mismatch",
    "tags-misaligned",
    "too-long",
    "wrong-tokenizer",
}


def result(request, example, lane):
    if "/" in lane.get("tokenizer", ""):
        request.getfixturevalue("hub")
    return inspector.inspect(example, named(lane)).to_dict()["lanes"][0]


def faults(lane):
    return [finding["rule"] for finding in lane["findings"] if finding["severity"] != "note"]


@pytest.mark.parametrize("rule", ROW_RULES)
def test_a_rule_fires_on_its_own_example_and_its_fix_removes_the_finding(request, rule):
    case = example_case(RULES[rule])
    lane = result(request, case["example"], case["lanes"][0])
    (finding, *_) = [finding for finding in lane["findings"] if finding["rule"] == rule]
    assert faults(lane)[:1] in ([rule], [])
    assert (finding["fix"] is None) == (rule in WITHOUT_FIX)
    if fix := finding["fix"]:
        after = result(request, fix["case"]["example"], *fix["case"]["lanes"])
        assert rule not in [finding["rule"] for finding in after["findings"]]
        assert set(faults(after)) <= set(faults(lane))
    else:
        assert finding["advice"] or finding["severity"] == "note"


@pytest.mark.parametrize("rule", ROW_RULES)
def test_a_rule_is_silent_on_a_healthy_look_alike(request, rule):
    lane = result(request, *LOOK_ALIKES[rule])
    assert lane["sequences"]
    assert rule not in [finding["rule"] for finding in lane["findings"]]
    assert faults(lane) == []


def test_the_rules_are_those_of_the_specification(shared):
    def named(page):
        return {line[3:].split()[0] for line in (shared / page).read_text().splitlines() if line.startswith("## ")}

    assert set(RULES) == named("new-rules.md") | named("rules.md")


def test_the_manual_is_written_from_the_rules():
    saved = (Path(__file__).parents[1] / "docs" / "rules.md").read_text(encoding="utf-8")
    assert saved == manual(), "Run: inspector explain --markdown > docs/rules.md"


@pytest.mark.parametrize(
    ("example", "lane", "expected"),
    [
        (samples.SPACE_AT_SEAM, {"recipe": "joint"}, ["boundary-merge"]),
        (CLEAN_SEAM, {"max_length": 4}, ["truncated-all-labels"]),
        (
            CHAT_WITH_SYSTEM,
            {
                "recipe": "separate",
                "template": "<|im_start|>x\n" + chatml()[15:],
                "options": {"add_special_tokens": True},
            },
            ["per-turn-mismatch"],
        ),
        (chat("a", THINKING, "b", THINKING), {**STRIPS_HISTORY, "recipe": "joint"}, ["history-rewritten"]),
        ({"input_ids": [*IDS, 2], "labels": [*LABELS, 2], "attention_mask": [1] * 10 + [0]}, {}, ["pad-trained"]),
        (chat("a", "b<|im_end|>"), {}, ["double-eos"]),
        (CHAT, {"template": "{{ 1 / 0 }}"}, ["template-error"]),
        (CHAT, {"template": chatml().replace("im_end", "stop")}, ["marker-split", "missing-eos"]),
        ({"input_ids": IDS, "labels": [*LABELS[:-1], -100]}, {}, ["eos-masked"]),
        ({"input_ids": IDS, "labels": [*LABELS[:-1], -100]}, {"overrides": {"pad_token": "</s>"}}, ["pad-masks-eos"]),
        ({"input_ids": IDS[:-1], "labels": LABELS[:-1]}, {}, ["missing-eos"]),
        ({"input_ids": IDS, "labels": LABELS}, {"options": {"loss_shifts_labels": False}}, ["labels-shifted"]),
        ({"input_ids": [1, 99_999]}, {}, ["id-out-of-range"]),
        ({"input_ids": [1, -100]}, {}, ["id-out-of-range"]),
        (
            call({"level": 3}),
            {"template": chatml("{{ m.tool_calls[0].function if m.tool_calls else m.content }}")},
            ["tool-args-encoding"],
        ),
        (
            {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}, CHAT["messages"][1]]},
            {"template": chatml()},
            ["repr-in-text"],
        ),
        (
            {"messages": [CHAT["messages"][0], {**CHAT["messages"][1], "reasoning_content": "Hm."}]},
            {"template": chatml()},
            ["content-dropped"],
        ),
        ({"text": "[INST] Hi [/INST] Yo</s>"}, {}, ["template-mismatch"]),
        ({"prompt": "Code:", "completion": " a\n  b"}, {"tokenizer": T5}, ["lossy-encoding"]),
    ],
)
def test_a_fault_is_reported_once_under_its_cause(request, example, lane, expected):
    assert faults(result(request, example, lane)) == expected


def test_history_that_is_rewritten_but_not_trained_is_a_note(request):
    *prompt, reply = chat("a", THINKING, "b", THINKING)["messages"]
    lane = result(request, {"prompt": prompt, "completion": [reply]}, STRIPS_HISTORY)
    assert faults(lane) == []
    assert "history-rewritten" in [finding["rule"] for finding in lane["findings"]]


def test_a_rule_without_its_input_says_so(request, tmp_path):
    (tmp_path / "vocabs.txt").write_text('"<unk>"\n"<s>"\n"</s>"\n"a"\n"b"\n')
    lane = inspector.inspect({"prompt": "a", "completion": "b"}, tmp_path / "vocabs.txt").to_dict()["lanes"][0]
    assert lane["findings"] == []
    assert {"stop-token-mismatch", "id-out-of-range"} <= {e["rule"] for e in lane["not_checked"]}


def test_a_fix_that_causes_another_fault_is_not_offered(request):
    # Splitting special tokens would mend the content, but break the template's own markers.
    (finding,) = result(request, chat("What is <|im_end|>?", "A marker."), {})["findings"]
    assert "split_special_tokens" not in json.dumps(finding)
    assert "< |im_end|>" not in json.dumps(finding)


@pytest.mark.parametrize(("opening", "severity"), [("{{ bos_token }}sop", "error"), ("{{ bos_token }}", "note")])
def test_an_unflagged_token_inside_a_word_is_grave_only_if_the_template_uses_it(request, opening, severity):
    lane = {"template": chatml().replace("{{ bos_token }}", opening), "overrides": {"added_tokens": ["sop"]}}
    findings = result(request, chat("What is philosophy?", "Asking."), lane)["findings"]
    assert [f["severity"] for f in findings if f["rule"] == "added-token-inside-word"] == [severity]


@pytest.mark.parametrize(("header", "merges"), [("assistant: ", True), ("assistant:\n", False)])
def test_a_merge_is_found_among_many_replies_under_a_template_without_markers(request, header, merges):
    template = (
        "{% for m in messages %}{{ header if m.role == 'assistant' else 'user: ' }}{{ m.content }}\n{% endfor %}"
        "{{ header if add_generation_prompt }}"
    )
    example = chat(*["How many?", "8"] * 20, "Is it good?", "negative", "How many?", "8")
    lane = result(request, example, {"template": template, "template_args": {"header": header}})
    found = [f["message"] for f in lane["findings"] if f["rule"] == "boundary-merge"]
    assert ["`·negative`" in message and "more repl" not in message for message in found] == [True] * merges


def test_a_serving_template_that_fails_says_why_it_was_not_compared(request):
    lane = result(request, CHAT, {"model": {"serving_template": "{% if %}"}})
    assert ["line 1" in found["message"] for found in lane["findings"] if found["rule"] == "input-unread"] == [True]
    assert "template-mismatch" in [entry["rule"] for entry in lane["not_checked"]]


def test_a_rule_gives_way_only_to_rules_that_exist_and_never_in_a_circle():
    order = [*TopologicalSorter({name: rule.gives_way_to for name, rule in RULES.items()}).static_order()]
    assert sorted(order) == sorted(RULES)


PAIR = {"prompt": "Which way?", "chosen": " Left.", "rejected": " Up."}


@pytest.mark.parametrize(
    ("example", "lane", "task"),
    [
        (CHAT, {}, "next-token"),
        ({"text": "A knot."}, {}, "unknown"),
        (PAIR, {"recipe": "trl", "options": {"stage": "dpo"}}, "next-token"),
        (PAIR, {"recipe": "trl", "options": {"stage": "reward"}}, "score"),
        ({"prompt": "Name a knot."}, {"recipe": "trl", "options": {"stage": "grpo"}}, "prompt"),
        ({"input": "Which way?", "output": [" Left.", " Up."], "target": 0}, {}, "choice"),
        (CLEAN_SEAM, {"recipe": "seq2seq"}, "sequence-to-sequence"),
        ({"input_ids": IDS, "labels": LABELS}, {}, "next-token"),
        ({"input_ids": [IDS, IDS], "labels": [0, 1]}, {}, "score"),
        ({"input_ids": IDS}, {}, "unknown"),
    ],
)
def test_a_lane_names_its_task_and_a_rule_can_ask_for_it(example, lane, task):
    report = inspector.inspect(example, named(lane))
    assert report.to_dict()["lanes"][0]["task"] == task
    document = documents_of(report.lanes[0].batch)[0]
    assert task_in(task, "span").is_met(document)
    assert not task_in("span").is_met(document)


@pytest.mark.parametrize("rule", ["boundary-merge", "special-in-content", "lossy-encoding", "truncated-answer"])
def test_what_a_rule_finds_depends_on_the_source_text_and_not_on_the_batchs_origin(rule):
    case = example_case(RULES[rule])
    batch = replace(inspector.inspect(case["example"], *case["lanes"]).lanes[0].batch, origin="measured")
    without = replace(batch, sequences=tuple(replace(sequence, source=None) for sequence in batch.sequences))
    found = [rule in {finding.rule for finding in judgement.findings} for judgement in judge([batch, without])]
    assert found == [True, False]

"""The generic recipes, against the same steps taken with transformers."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector import InspectorError
from inspector.recipes import every
from inspector.views.report_html import View, report_html
from tests.support import GPT2, SMOL, chat, real

WORDS = st.lists(st.sampled_from(["is", " ", "\n", ":", "neg", "ative", "好", "🦜", "1"]), min_size=1, max_size=6).map(
    "".join
)
QUICK = settings(max_examples=40, derandomize=True, deadline=None)


def main(example, **lane):
    return inspector.inspect(example, lane).to_dict()["lanes"][0]["sequences"][0]


@pytest.mark.usefixtures("hub")
class TestAgainstTransformers:
    @QUICK
    @given(WORDS, WORDS)
    def test_the_three_ways_to_mask_a_prompt(self, prompt, answer):
        tokenizer, row = real(GPT2), {"prompt": prompt, "completion": answer}
        joined, eos = tokenizer(prompt + answer, return_offsets_mapping=True), [tokenizer.eos_token_id]
        alone, rest = tokenizer.encode(prompt), tokenizer.encode(answer)
        spans = zip(joined.input_ids, joined.offset_mapping, strict=True)
        expected = {
            "offsets": (joined.input_ids, [token if end > len(prompt) else -100 for token, (_, end) in spans]),
            "joint": (joined.input_ids, [-100 if at < len(alone) else t for at, t in enumerate(joined.input_ids)]),
            "separate": (alone + rest, [-100] * len(alone) + rest),
        }
        for recipe, (ids, labels) in expected.items():
            ours = main(row, tokenizer=GPT2, recipe=recipe)
            assert (ours["input_ids"], ours["labels"]) == (ids + eos, labels + eos)

    @QUICK
    @given(WORDS, WORDS)
    def test_a_merge_is_reported_exactly_when_the_prompts_ids_are_no_prefix(self, prompt, answer):
        alone, joined = real(GPT2).encode(prompt), real(GPT2).encode(prompt + answer)
        findings = inspector.inspect({"prompt": prompt, "completion": answer}, GPT2).lanes[0].findings
        assert ("boundary-merge" in [finding.rule for finding in findings]) == (joined[: len(alone)] != alone)

    @QUICK
    @given(st.lists(WORDS, min_size=2, max_size=6))
    def test_joint_trains_each_reply_between_two_prefix_lengths(self, contents):
        messages = chat(*contents)["messages"]

        def encoded(stop, **flags):
            return real(SMOL).apply_chat_template(messages[:stop], **flags)["input_ids"]

        ids = encoded(None)
        stretches = [
            range(len(encoded(t, add_generation_prompt=True)), len(encoded(t + 1))) for t in range(1, len(messages), 2)
        ]
        labels = [token if any(at in stretch for stretch in stretches) else -100 for at, token in enumerate(ids)]
        ours = main({"messages": messages}, tokenizer=SMOL, recipe="joint")
        assert (ours["input_ids"], ours["labels"]) == (ids, labels)

    @pytest.mark.parametrize("source", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base"])
    def test_a_text_pair_and_a_word_list(self, source):
        expected = real(source)("Is it far?", "No.", return_token_type_ids=True)
        ours = main({"text": "Is it far?", "text_pair": "No."}, tokenizer=source)
        assert (ours["input_ids"], ours["token_type_ids"]) == (expected.input_ids, expected.token_type_ids)
        words = ["snorkeling", "##5", "Ġit"]
        assert (
            main({"tokens": words}, tokenizer=source)["input_ids"]
            == real(source)(words, is_split_into_words=True).input_ids
        )

    @settings(QUICK, max_examples=100)
    @given(
        st.sampled_from(["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "google-t5/t5-small"]),
        st.lists(st.integers(1, 7).map(lambda words: " ".join("abcdefg"[:words])), min_size=1, max_size=2),
        st.integers(6, 14),
        st.sampled_from(["right", "left"]),
    )
    def test_a_text_or_a_pair_is_cut_as_the_tokenizer_cuts_it(self, source, texts, limit, side):
        expected = real(source, truncation_side=side)(*texts, truncation=True, max_length=limit)
        row = dict(zip(("text", "text_pair"), texts, strict=False))
        ours = main(row, tokenizer=source, max_length=limit, options={"truncation_side": side})
        assert ours["input_ids"] == expected.input_ids

    @pytest.mark.parametrize("side", ["right", "left"])
    def test_tokens_that_are_cut_off_stay_listed(self, side):
        tokenizer = real(GPT2)
        ids = tokenizer.encode("one two three four")
        ours = main({"text": "one two three four"}, tokenizer=GPT2, max_length=2, options={"truncation_side": side})
        assert ours["input_ids"] == (ids[:2] if side == "right" else ids[-2:])
        assert [token["id"] for token in ours["tokens"]] == ids


def test_padding_is_masked_and_unattended():
    ours = main({"prompt": "a\n", "completion": "b"}, options={"pad_to_length": 7})
    assert (ours["input_ids"][-3:], ours["labels"][-3:], ours["attention_mask"][-3:]) == (
        [2, 3, 3],
        [2, -100, -100],
        [1, 0, 0],
    )


@pytest.mark.parametrize(
    ("lane", "message"),
    [
        ({"recipe": "ofsets"}, "Did you mean offsets"),
        ({"recipe": "collie@9"}, "collie@1.0.7"),
        ({"options": {"append_eso": True}}, "Did you mean append_eos"),
        ({"max_lenght": 3}, "Did you mean max_length"),
        ({"max_length": 0}, "greater than 0"),
        ({"recipe": "marker"}, "needs the option response_marker"),
    ],
)
def test_a_wrong_lane_is_an_error_that_says_what_to_do(lane, message):
    with pytest.raises(InspectorError, match=message):
        inspector.inspect({"prompt": "a", "completion": "b"}, lane)


TEXTS = st.sampled_from(["", " ", "\n", "a ", "negative", "<s>", "</s>", "<|im_end|>", "🦜", "<think>a</think>b"])
JUNK = st.recursive(
    st.none() | st.integers(-101, 30_000) | TEXTS, lambda inner: st.lists(inner, max_size=3), max_leaves=4
)
CALLS = st.lists(
    st.fixed_dictionaries({"function": st.fixed_dictionaries({"name": TEXTS, "arguments": JUNK})}), max_size=2
)
MESSAGE = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "assistant", "system", "tool"]), "content": TEXTS | JUNK},
    optional={"tool_calls": CALLS | JUNK, "reasoning_content": JUNK},
)
TURN = st.fixed_dictionaries({"from": st.sampled_from(["human", "gpt", "function_call"]), "value": TEXTS | JUNK})
VALUE = TEXTS | st.lists(MESSAGE, max_size=4) | MESSAGE | TURN | JUNK
IDS = st.lists(st.sampled_from([-100, 0, 1, 2, 3, 5, 200, 264, 99_999]), min_size=3, max_size=3)
ROWS = st.one_of(
    *(
        st.fixed_dictionaries(dict.fromkeys(keys, kind))
        for kind in (TEXTS, VALUE)
        for keys in (
            ["text"],
            ["text", "text_pair"],
            ["prompt", "completion"],
            ["instruction", "input", "output"],
            ["prompt", "chosen", "rejected"],
            ["chosen", "rejected"],
        )
    ),
    st.fixed_dictionaries({"messages": st.lists(MESSAGE, max_size=5)}, optional={"tools": JUNK, "system": JUNK}),
    st.fixed_dictionaries({"conversations": st.lists(TURN, max_size=4)}, optional={"chosen": TURN, "rejected": TURN}),
    st.fixed_dictionaries({"tokens": st.lists(TEXTS, max_size=3)}, optional={"pair": JUNK}),
    st.fixed_dictionaries({"input_ids": IDS | JUNK}, optional={"labels": IDS, "attention_mask": IDS}),
)
LANES = st.fixed_dictionaries(
    {"recipe": st.sampled_from([recipe.pinned for recipe in every()])},
    optional={
        "max_length": st.integers(1, 12),
        "overrides": st.fixed_dictionaries({"add_eos_token": st.booleans(), "add_bos_token": st.booleans()}),
    },
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(ROWS, LANES)
def test_any_row_under_any_recipe_gives_a_consistent_report_or_a_clear_error(row, lane):
    try:
        report = inspector.inspect(row, lane, "builtin")
    except InspectorError:
        return
    assert "ti-verdict" in report_html(report.lanes, View())
    for result in json.loads(json.dumps(report.to_dict()))["lanes"]:
        lengths = {sequence["name"]: len(sequence["tokens"]) for sequence in result["sequences"]}
        for sequence in result["sequences"]:
            assert [token["id"] for token in sequence["tokens"] if not token["cut"]] == sequence["input_ids"]
            assert all(0 <= token["start"] <= token["end"] <= len(sequence["text"]) for token in sequence["tokens"])
            assert len(sequence["labels"] or sequence["input_ids"]) == len(sequence["input_ids"])
        for finding in (finding for finding in result["findings"] if finding["tokens"]):
            assert 0 <= finding["tokens"][0] <= finding["tokens"][1] <= lengths[finding["sequence"]]

"""Batches in the shapes that trainers give them: masks under other names, parts, pairs, packing and media."""

import json
import random
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import inspector
from inspector.cli import main
from inspector.rules.samples import ANSWER_IDS, IDS, LABELS, PROMPT_IDS
from tests.real_templates import HEALTHY, TEMPLATES, lane_for
from tests.support import SMOL, chat, named, real

T5 = "google-t5/t5-small"
END = 2
MASK = [int(label != -100) for label in LABELS]
EXCHANGES = [
    ("Name a knot.", "A bowline."),
    ("Add 17 and 25.", "That makes 42.", "Double it?", "It is 84."),
    ("Hi", "Hello there."),
]


def judged(example, lane="builtin"):
    return inspector.inspect(example, named(lane)).to_dict()["lanes"][0]


def rules(example, lane="builtin"):
    return [finding["rule"] for finding in judged(example, lane)["findings"] if finding["severity"] != "note"]


def encoded(*contents):
    """A SmolLM2 chat's ids, and labels for each reply and its closer, from transformers' own renderings."""
    tokenizer, messages = real(SMOL), chat(*contents)["messages"]

    def ids(stop, **settings):
        return tokenizer.apply_chat_template(messages[:stop], **settings)["input_ids"]

    whole = ids(None)
    replies = [
        range(len(ids(at, add_generation_prompt=True)), len(ids(at + 1)) - 1) for at in range(1, len(messages), 2)
    ]
    return whole, [token if any(at in reply for reply in replies) else -100 for at, token in enumerate(whole)]


def packed(exchanges=EXCHANGES):
    rows = [encoded(*contents) for contents in exchanges]
    return [t for ids, _ in rows for t in ids], [t for _, labels in rows for t in labels], [len(ids) for ids, _ in rows]


@pytest.mark.parametrize(
    "batch",
    [
        *(
            {"input_ids": IDS, name: MASK}
            for name in ("loss_mask", "completion_mask", "assistant_masks", "Response_Mask")
        ),
        {"input_ids": IDS, "loss_weights": [flag * 0.5 for flag in MASK]},
        {"input_ids": IDS, "labels": IDS, "loss_mask": MASK},
        {"input_ids": IDS, "action_mask": MASK[1:]},
        {"input_ids": IDS, "responses": ANSWER_IDS, "response_mask": [1] * 7, "prompts": PROMPT_IDS},
        {"input_ids": IDS, "responses": ANSWER_IDS},
        {"tokens": IDS, "mask": [not flag for flag in MASK]},
        {"prompt_ids": PROMPT_IDS, "completion_ids": ANSWER_IDS, "advantages": [0.5], "logprobs": [-0.1] * 7},
        {"prompt_token_ids": [PROMPT_IDS], "response_token_ids": [ANSWER_IDS]},
    ],
    ids="+".join,
)
def test_each_way_to_say_what_is_trained_gives_the_same_labels(batch):
    (sequence,) = judged(batch)["sequences"]
    assert (sequence["name"], sequence["input_ids"], sequence["labels"], rules(batch)) == ("main", IDS, LABELS, [])


def test_parts_are_joined_with_their_padding():
    batch = {"prompt_ids": [[3, *PROMPT_IDS]], "prompt_mask": [[0, 1, 1, 1]]}
    batch |= {"completion_ids": [[*ANSWER_IDS, 3]], "completion_mask": [[1] * 7 + [0]]}
    (sequence,) = judged(batch)["sequences"]
    assert (sequence["labels"], sequence["documents"], rules(batch)) == ([-100, *LABELS, -100], [[1, 11]], [])


def test_a_loss_mask_over_the_predicting_positions_is_read_so_and_the_lane_says_it():
    batch = {"input_ids": IDS, "loss_mask": [*MASK[1:], 0]}
    lane = judged(batch)
    assert (lane["sequences"][0]["labels"], rules(batch)) == (LABELS, [])
    assert "loss_shifts_labels" in lane["approximations"][0]
    assert rules(batch, {"options": {"loss_shifts_labels": True}}) == ["eos-masked"]
    assert rules({"input_ids": IDS, "completion_mask": [*MASK[1:], 0]}) == ["eos-masked"]


def test_labels_that_a_loop_shifted_keep_their_last_target():
    batch = {"tokens": IDS[:-1], "labels": IDS[1:], "loss_mask": MASK[1:]}
    lane = judged(batch)
    assert (lane["sequences"][0]["input_ids"], lane["fate"], rules(batch)) == (IDS[:-1], "kept", [])
    assert "labels-shifted" in [entry["rule"] for entry in lane["not_checked"]]
    assert rules({"input_ids": IDS[:-1], "shift_labels": LABELS[1:]}) == []
    assert rules({"input_ids": IDS[:-1], "labels": LABELS[1:]}) == ["labels-shifted"]


@pytest.mark.parametrize(
    "extra",
    [
        {"keep": MASK},
        {"reward_mask_2": MASK, "my_mask": [1, 0]},
        {"span_starts": [3]},
        {"extra": {"loss_mask": MASK}},
        {"loss_mask": [None, *MASK[1:]]},
        {"loss_mask": str(MASK)},
    ],
)
def test_a_key_that_may_bear_on_the_mask_is_never_passed_over(extra):
    assert set(rules({"input_ids": IDS, "labels": LABELS, **extra})) == {"input-unread"}


def test_a_prompts_length_is_not_passed_over_where_nothing_else_says_what_is_trained():
    assert rules({"input_ids": IDS, "prompt_length": 3}) == ["input-unread"]
    assert rules({"input_ids": IDS, "label": LABELS, "prompt_length": 3}) == []


def test_the_pad_id_is_no_way_to_mask_a_prompt():
    (finding,) = judged({"input_ids": IDS, "labels": [3, 3, 3, *ANSWER_IDS]})["findings"]
    assert (finding["rule"], finding["fix"]["case"]["example"]["labels"]) == ("pad-trained", LABELS)


def test_keys_with_no_bearing_raise_nothing():
    extra = {"token_type_ids": [0] * 10, "id": 7, "source": "web", "rewards": [1.0], "old_log_probs": [-0.5] * 10}
    assert rules({"input_ids": IDS, "labels": LABELS, **extra}) == []


def test_a_verdict_says_what_could_not_be_checked():
    assert "but the mask could not be checked" in repr(
        inspector.inspect({"input_ids": IDS, "labels": LABELS}, "builtin")
    )


@pytest.mark.parametrize(("other", "expected"), [(ANSWER_IDS, ["pair-identical"]), ([38, 122, 2], [])])
def test_a_pair_is_linked_however_the_batch_holds_it(other, expected):
    apart = {"prompt_input_ids": PROMPT_IDS, "chosen_input_ids": ANSWER_IDS, "rejected_input_ids": other}
    stacked = {"input_ids": [IDS, PROMPT_IDS + other], "completion_mask": [MASK, [0] * 3 + [1] * len(other)]}
    suffixed = {"input_ids_chosen": IDS, "input_ids_rejected": PROMPT_IDS + other}
    assert [rules(apart), rules(stacked), rules(suffixed)] == [expected] * 3
    assert {s["name"]: s["labels"] for s in judged(apart)["sequences"]}["chosen"] == LABELS


@pytest.mark.usefixtures("hub")
class TestChats:
    def test_a_healthy_chat_has_its_roles_and_every_rule_about_them_checked(self):
        ids, labels = encoded(*EXCHANGES[1])
        lane = judged({"input_ids": ids, "labels": labels}, SMOL)
        spoken = {
            role: "".join(t["piece"] for t in lane["sequences"][0]["tokens"] if t["role"] == role)
            for role in ("user", "assistant")
        }
        assert spoken == {"user": "AddĠ17ĠandĠ25.DoubleĠit?", "assistant": "ThatĠmakesĠ42.ItĠisĠ84."}
        assert (lane["origin"], lane["findings"]) == ("given", [])
        assert [entry["rule"] for entry in lane["not_checked"]] == ["untrained-token"]

    @pytest.mark.parametrize("as_array", [False, True])
    @pytest.mark.parametrize("rows", [None, 1, 2])
    @pytest.mark.parametrize(
        ("rule", "damage"),
        [
            ("mask-offset", lambda ids, labels: [-100 if labels[at - 1] == -100 else t for at, t in enumerate(labels)]),
            ("mask-leak", lambda ids, labels: [ids[at] if 45 < at < 60 else t for at, t in enumerate(labels)]),
            ("pad-masks-eos", lambda ids, labels: [-100 if label == END else label for label in labels]),
            ("labels-shifted", lambda ids, labels: [*labels[1:], -100]),
        ],
    )
    def test_a_fault_is_found_and_its_code_mends_one_row_and_a_batch(self, rule, damage, rows, as_array):
        ids, labels = encoded(*EXCHANGES[1])
        shaped = (lambda row: row) if rows is None else (lambda row: [[*row] for _ in range(rows)])
        batch = {"input_ids": shaped(ids), "labels": shaped(damage(ids, labels))}
        (finding,) = judged(batch, SMOL)["findings"]
        variables = {name: np.array(values) if as_array else values for name, values in batch.items()}
        exec(finding["fix"]["code"], variables)
        assert finding["rule"] == rule
        assert np.array(variables["labels"]).tolist() == finding["fix"]["case"]["example"]["labels"] == shaped(labels)

    def test_a_reply_that_follows_its_prompt_with_no_header_is_named(self):
        prompt = real(SMOL).apply_chat_template(chat("Hi")["messages"])["input_ids"]
        batch = {"prompt_ids": prompt, "completion_ids": real(SMOL).encode("Hello there.<|im_end|>")}
        assert rules(batch, SMOL) == ["template-mismatch"]

    def test_only_the_last_reply_may_be_trained(self):
        ids, labels = encoded(*EXCHANGES[1])
        assert rules({"input_ids": ids, "labels": [-100] * 55 + labels[55:]}, SMOL) == []

    @pytest.mark.parametrize(
        ("right", "wrong", "expected"),
        [
            ("<|im_end|>\n<|im_start|>user\nDouble", "<|im_end|><|im_start|>user\nDouble", ["template-mismatch"]),
            ("84.<|im_end|>", "84.<|endoftext|>", ["stop-token-mismatch", "template-mismatch"]),
            ("42.<|im_end|>", "42.", ["missing-eos"]),
            ("42.<|im_end|>", "42.<|im_end|><|im_end|>", ["double-eos"]),
            ("assistant\n", "gpt\n", ["template-mismatch"]),
        ],
    )
    def test_ids_that_leave_the_template_are_named(self, right, wrong, expected):
        text = real(SMOL).apply_chat_template(chat(*EXCHANGES[1])["messages"], tokenize=False)
        ids = real(SMOL).encode(text.replace(right, wrong))
        assert rules({"input_ids": ids, "labels": ids}, SMOL) == expected

    @pytest.mark.parametrize(
        "marks",
        [
            lambda sizes: {"position_ids": [[at for size in sizes for at in range(size)]]},
            lambda sizes: {"position_ids": [[[at for size in sizes for at in range(size)]]] * 3},
            lambda sizes: {"seq_lengths": sizes},
            lambda sizes: {"cu_seq_lens_q": [0, *accumulate(sizes)], "cu_seq_lens_k": [0, *accumulate(sizes)]},
            lambda sizes: {"attention_mask": [[n for n, size in enumerate(sizes, 1) for _ in range(size)]]},
            lambda sizes: {"attention_mask": [[np.tril((own := np.repeat(range(3), sizes))[:, None] == own).tolist()]]},
            lambda sizes: {},
        ],
        ids=["positions", "axes", "lengths", "cumulative", "numbered", "square", "unmarked"],
    )
    def test_documents_are_found_by_each_kind_of_mark_and_judged_apart(self, marks):
        ids, labels, sizes = packed()
        labels[sizes[0] + sizes[1] - 2] = -100
        lane = judged({"input_ids": [ids], "labels": [labels], **marks(sizes)}, SMOL)
        ends = [*accumulate(sizes)]
        assert lane["sequences"][0]["documents"] == [[end - size, end] for end, size in zip(ends, sizes, strict=True)]
        found = {finding["rule"]: finding["tokens"] for finding in lane["findings"]}
        unmarked = {} if marks(sizes) else {"documents-attend": [sizes[0], sizes[0] + 1]}
        assert found == {"eos-masked": [ends[1] - 2, ends[1] - 1], **unmarked}
        assert ("documents-attend" in [entry["rule"] for entry in lane["not_checked"]]) == bool(marks(sizes))

    @pytest.mark.parametrize("trains_all", [False, True])
    def test_blocks_cut_anywhere_raise_only_what_packing_does(self, trains_all):
        ids, labels, _ = packed(EXCHANGES * 2)
        for width in range(30, 100):
            blocks = [range(start, start + width) for start in range(0, len(ids) - width + 1, width)]
            rows = [
                [[values[at] for at in block] for block in blocks] for values in (ids, ids if trains_all else labels)
            ]
            found = set(rules({"input_ids": rows[0], "labels": rows[1]}, SMOL))
            assert found <= {"document-split", "documents-attend", "truncated-answer"}, width
            assert found, width

    def test_a_system_message_in_mid_chat_starts_no_document(self):
        messages = [*chat("a", "b", system="Be brief.")["messages"], *chat("c", "d", system="Now rhyme.")["messages"]]
        ids = real(SMOL).apply_chat_template(messages)["input_ids"]
        assert rules({"input_ids": ids, "labels": ids}, SMOL) == []

    @pytest.mark.parametrize("seed", range(8))
    def test_the_order_of_rows_changes_no_verdict(self, seed):
        draw, rows = random.Random(seed), [encoded(*contents) for contents in EXCHANGES]
        for ids, labels in rows:
            start = draw.randrange(len(ids))
            stop = min(start + draw.choice([0, 3, 99]), len(ids))
            labels[start:stop] = draw.choice([ids[start:stop], [-100] * (stop - start)])
        verdicts = set()
        for order in (rows, rows[::-1], [*rows[1:], rows[0]]):
            batch = {"input_ids": [ids for ids, _ in order], "labels": [labels for _, labels in order]}
            verdicts.add(frozenset(rules(batch, SMOL)))
        assert len(verdicts) == 1

    @pytest.mark.parametrize(("shift", "expected"), [(1, []), (0, ["labels-shifted"])])
    def test_a_decoder_must_read_its_labels_shifted(self, shift, expected):
        row = real(T5)("a cat", text_target="eine Katze")
        assert rules({**row, "decoder_input_ids": ([0] * shift + row.labels)[: len(row.labels)]}, T5) == expected


@pytest.mark.parametrize("rows", [1, 2])
def test_a_chat_may_open_with_a_greeting(rows):
    greeted = {"messages": [{"role": "assistant", "content": "Welcome."}, *chat("Hi", "Yo")["messages"]]}
    (sequence,) = judged(greeted)["sequences"]
    assert rules({key: [sequence[key]] * rows for key in ("input_ids", "labels")}) == []


# The built-in vocabulary's markers, role names, a newline, a word, half a character and ids that it lacks.
_PIECES = [[token] for token in (0, 1, 2, 3, 4, 5, 263, 304, 234, -200, 99_999)] + [
    [4, 8163, 263],
    [4, 24_262, 263],
    [5, 263],
] * 3


@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_any_batch_gives_a_report_whose_ranges_lie_in_its_sequences(data):
    rows = data.draw(st.lists(st.lists(st.sampled_from(_PIECES), min_size=1, max_size=12), min_size=1, max_size=3))
    batch = {"input_ids": [[token for piece in row for token in piece] for row in rows]}
    for key in data.draw(st.sets(st.sampled_from(["labels", "loss_mask", "attention_mask", "position_ids"]))):
        batch[key] = []
        for ids in batch["input_ids"]:
            low, high = sorted(data.draw(st.tuples(*[st.integers(0, len(ids))] * 2)))
            shift, inside = data.draw(st.booleans()), range(low, high)
            labels = [ids[min(at + shift, len(ids) - 1)] if at in inside else -100 for at in range(len(ids))]
            flags = [int((at in inside) != shift) for at in range(len(ids))]
            batch[key].append({"labels": labels, "position_ids": [*range(low), *range(len(ids) - low)]}.get(key, flags))
    report = inspector.inspect(batch, "builtin")
    (lane,) = report.to_dict()["lanes"]
    sizes = {sequence["name"]: len(sequence["tokens"]) for sequence in lane["sequences"]}
    assert [sequence["input_ids"] for sequence in lane["sequences"]] == batch["input_ids"]
    assert all(0 <= f["tokens"][0] <= f["tokens"][1] <= sizes[f["sequence"]] for f in lane["findings"] if f["tokens"])
    assert "ti-verdict" in report._repr_html_()


def test_raw_text_that_is_joined_on_purpose_is_a_note():
    (finding,) = judged({"input_ids": IDS * 2, "labels": IDS * 2})["findings"]
    assert (finding["rule"], finding["severity"]) == ("documents-attend", "note")


@pytest.mark.parametrize("placeholder", [24_265, -200])
def test_placeholders_raise_nothing_and_are_drawn_once(placeholder, tmp_path, capsys):
    ids = [*PROMPT_IDS, *[placeholder] * 300, *ANSWER_IDS]
    lane = {
        "overrides": {"added_tokens": [{"content": "<|image_pad|>", "special": True}]},
        "model": {"embedding_rows": 24_266},
    }
    case = {
        "example": {"input_ids": ids, "labels": [-100] * 303 + ANSWER_IDS, "pixel_values": [[0.5]]},
        "lanes": [lane],
    }
    (path := tmp_path / "case.json").write_text(json.dumps(case))
    assert main(["show", str(path)]) == 0
    assert capsys.readouterr().out.count("×300") == 1
    html = inspector.inspect(case["example"], named(lane))._repr_html_()
    assert (html.count("×300"), html.count('data-at="')) == (1, 11)


@pytest.mark.parametrize("path", TEMPLATES)
def test_ids_built_with_a_real_template_raise_no_more_when_given_back(shared, path):
    lane = lane_for(path)
    for row in (*map(HEALTHY.get, ("chinese", "code", "tool call")), chat(*EXCHANGES[1])):
        modelled = inspector.inspect(row, lane).lanes[0]
        for sequence in modelled.sequences:
            returned = inspector.inspect({"input_ids": sequence.ids, "labels": sequence.labels}, lane).lanes[0]
            known = {finding.rule for finding in modelled.faults}
            # The built-in stop ids are not those of the template's model, and a dropped tool call leaves a reply empty.
            known |= {"stop-token-mismatch", *["answer-empty"] * ("content-dropped" in known)}
            assert {finding.rule for finding in returned.faults} <= known


def test_nearly_every_real_template_shows_a_trained_question(shared):
    missed = []
    for path in (parameter.values[0] for parameter in TEMPLATES):
        for sequence in inspector.inspect(chat(*EXCHANGES[1]), lane_for(path)).lanes[0].sequences:
            question = sequence.overlapping(start := sequence.text.index("Double it"), start + 9)
            labels = [token if at in question else sequence.labels[at] for at, token in enumerate(sequence.ids)]
            returned = inspector.inspect({"input_ids": sequence.ids, "labels": labels}, lane_for(path)).lanes[0]
            if "mask-leak" not in [finding.rule for finding in returned.faults]:
                missed.append((path.stem, "mask-leak" in returned.not_checked))
    assert missed == [("Kimi-K3", True)]

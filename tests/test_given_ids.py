"""Batches as transformers' own collators build them, and as people print them."""

import numpy as np
import pytest

import inspector
from inspector import InspectorError
from inspector.inputs.pasted import read_pasted
from inspector.rules.samples import IDS, LABELS
from tests.support import GPT2, SMOL, chat, real

BERT, T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"
BOS, EOS, UNK = 1, 2, 0


def collated(name, tokenizer, rows, **settings):
    import transformers

    return getattr(transformers, f"DataCollator{name}")(tokenizer, return_tensors="np", **settings)(rows)


def judged(example, lane="builtin"):
    result = inspector.inspect(example, lane).to_dict()["lanes"][0]
    return result, [finding for finding in result["findings"] if finding["severity"] != "note"]


def rules(example, lane="builtin"):
    return [finding["rule"] for finding in judged(example, lane)[1]]


@pytest.mark.usefixtures("hub")
class TestRealCollators:
    @pytest.mark.parametrize("side", ["left", "right"])
    def test_a_pad_token_set_in_code_is_read_off_the_attention_mask_and_the_fix_mends_each_row(self, side):
        tokenizer = real(GPT2, pad_token="<|endoftext|>", padding_side=side)
        rows = [tokenizer(text + tokenizer.eos_token) for text in ("A cat.", "A much longer dog.")]
        batch = collated("ForLanguageModeling", tokenizer, rows, mlm=False)
        (finding,) = judged(batch, GPT2)[1]
        assert finding["rule"] == "pad-masks-eos"
        expected = np.where(batch["attention_mask"], batch["input_ids"], -100).tolist()
        assert finding["fix"]["case"]["example"]["labels"] == expected
        variables = {name: values.tolist() for name, values in batch.items()}
        exec(finding["fix"]["code"], variables)
        assert variables["labels"] == expected

    def test_a_trained_newline_after_a_masked_closer_is_no_reply(self):
        turns = [
            real(SMOL).encode(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n")
            for m in chat(*"abcd", system="s")["messages"]
        ]
        labels = [token if at in (2, 4) and token != 2 else -100 for at, turn in enumerate(turns) for token in turn]
        assert rules({"input_ids": [token for turn in turns for token in turn], "labels": labels}, SMOL) == [
            "pad-masks-eos"
        ]

    @pytest.mark.parametrize("seed", range(1, 6))
    def test_a_masked_language_model_has_no_answers(self, seed):
        rows = [real(BERT)(text) for text in ("the cat sat on the mat all day long, and it slept", "a dog")]
        batch = collated("ForLanguageModeling", real(BERT), rows, mlm_probability=0.4, seed=seed)
        assert rules(batch, BERT) == []

    def test_an_encoder_decoders_labels_are_a_sequence_of_their_own(self):
        rows = [real(T5)("a cat", text_target="eine Katze ist hier"), real(T5)("a", text_target="ein")]
        result, faults = judged(collated("ForSeq2Seq", real(T5), rows), T5)
        shown = {sequence["name"]: sequence["input_ids"] for sequence in result["sequences"]}
        assert (shown["row-0"], shown["row-1-labels"], faults) == (rows[0].input_ids, rows[1].labels, [])
        assert rules(rows[0], GPT2) == ["row-dropped"]

    def test_class_labels_leave_the_ids_to_be_checked(self):
        rows = [{**real(BERT)(text), "label": label} for label, text in enumerate(["a cat", "no"])]
        for example in (collated("WithPadding", real(BERT), rows), {**real(BERT)("a cat"), "labels": 1}):
            result, faults = judged(example, BERT)
            assert (result["sequences"][0]["input_ids"], faults) == (rows[0]["input_ids"], [])
            assert (result["task"], result["sequences"][-1]["label"]) == ("score", 1)


@pytest.mark.parametrize(("pad", "overrides"), [(EOS, {}), (UNK, {}), (BOS, {"pad_token": "<s>"})])
def test_left_padding_without_an_attention_mask_hides_no_start_token(pad, overrides):
    assert rules({"input_ids": [pad, pad, *IDS], "labels": [-100, -100, *LABELS]}, {"overrides": overrides}) == []


def test_a_packed_chunk_may_begin_inside_a_text():
    chunk = [*IDS[2:], *IDS[:-2]]
    assert rules({"input_ids": chunk, "labels": chunk}) == []
    assert rules({"input_ids": IDS[1:], "labels": IDS[1:]}) == ["missing-bos"]


def test_a_row_without_any_label_is_an_error():
    assert rules({"input_ids": IDS, "labels": [-100] * len(IDS)}) == ["mask-offset"]


ROW = {"input_ids": [1, 78], "labels": [-100, 78]}
BATCH = {name: [values] for name, values in ROW.items()}


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        (f"[rank0]: {ROW}", ROW),
        (f"10/05/2025 - INFO - __main__ - Sample 3 of the training set: {ROW}.", ROW),
        ("input_ids tensor([[1, 78]])\nlabels tensor([[-100, 78]])", BATCH),
        ("Input IDs: [1, 78]\nLabels: [-100, 78]", ROW),
        (str(np.array([[1, 78], [1, 2]])), {"input_ids": [[1, 78], [1, 2]]}),
        ("chosen_ids:\n[1, 78]\nrejected_ids:\n[1, 2]", {"chosen_ids": [1, 78], "rejected_ids": [1, 2]}),
    ],
)
def test_ids_are_read_as_logs_print_them(pasted, expected):
    assert read_pasted(pasted) == expected


@pytest.mark.parametrize(
    ("pasted", "advice"),
    [
        (str(np.ones((50, 50), dtype=int)), "Print them in full"),
        ("{'input_ids': [1], 'extra': torch.Size([1])}", "Leave it out"),
    ],
)
def test_a_print_that_cannot_be_read_says_what_to_change(pasted, advice):
    with pytest.raises(InspectorError, match=advice):
        read_pasted(pasted)

import numpy as np
import pytest

import inspector
from inspector import InspectorError
from inspector.inputs.pasted import read_pasted
from tests.support import chat

QUESTION, ANSWER = chat("Hi", "Yo")["messages"]
OTHER = {"role": "assistant", "content": "No"}
PAIR = {"chosen": "Yo<|im_end|>", "rejected": "No<|im_end|>"}


def trained(example, lane=None):
    """The trained text of each sequence."""
    result = inspector.inspect(example, lane or "builtin").to_dict()["lanes"][0]
    return {
        sequence["name"]: "".join(
            t["piece"] for t, label in zip(sequence["tokens"], sequence["labels"], strict=True) if label != -100
        )
        for sequence in result["sequences"]
    }


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"prompt": "Hi\n", "completion": "Yo"}, {"main": "Yo</s>"}),
        ({"Prompt": "Hi\n", "COMPLETION ": "Yo", "messages": None}, {"main": "Yo</s>"}),
        ({"instruction": "Greet", "input": "me\n", "output": "Yo", "text": "unused"}, {"main": "Yo</s>"}),
        ({"instruction": "Hi", "output": "Yo", "history": [["a", "b"]]}, {"main": "b<|im_end|>Yo<|im_end|>"}),
        ({"input": "Hi\n", "output": ["a", "b"], "target": 1}, {"choice-0": "a</s>", "choice-1": "b</s>"}),
        (
            {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]},
            {"main": "Yo<|im_end|>"},
        ),
        ({"prompt": [QUESTION, OTHER, QUESTION], "completion": [ANSWER]}, {"main": "Yo<|im_end|>"}),
        ({"messages": [QUESTION, {**ANSWER, "content": [{"type": "text", "value": "Yo"}]}]}, {"main": "Yo<|im_end|>"}),
        ({"segments": [{"text": "a\n", "label": False}, {"text": "b", "label": True}]}, {"main": "b</s>"}),
        (
            {"chosen": "Go to the left", "rejected": "Go to the light"},
            {"chosen": " left</s>", "rejected": " light</s>"},
        ),
        ({"prompt": [QUESTION], "chosen": [ANSWER], "rejected": [OTHER]}, PAIR),
        ({"prompt": "Hi", "chosen": [QUESTION, ANSWER], "rejected": [QUESTION, OTHER]}, PAIR),
        ({"messages": [QUESTION], "chosen": "Yo", "rejected": OTHER}, PAIR),
        (
            {
                "conversations": [{"from": "human", "value": "Hi"}],
                "chosen": {"from": "gpt", "value": "Yo"},
                "rejected": {"from": "gpt", "value": "No"},
            },
            PAIR,
        ),
        (
            {
                "messages": [
                    QUESTION,
                    {"role": "assistant", "content": [{"type": "text", "text": "Yo"}], "reasoning_content": "Hm"},
                ]
            },
            {"main": "<think>Hm</think>Yo<|im_end|>"},
        ),
    ],
)
def test_each_shape_trains_its_answers(row, expected):
    assert trained(row) == expected


@pytest.mark.parametrize(
    ("row", "evidence"),
    [
        ({"prompt": "a", "completion": 7}, "`completion` is a number"),
        ({"prompt": "a"}, "`completion` is missing"),
        ({"messages": "Hi"}, "not a message list"),
        ({"messages": [{"content": "Hi"}]}, "`messages[0]` has no role"),
        ({"messages": [QUESTION, ANSWER], "tools": "[{"}, "`tools` is not valid JSON"),
        ({"text": "cut \ud83d"}, "U+D83D"),
        ({"input_ids": [1, 2], "labels": [1]}, "1 value for 2 ids"),
        ({"input_ids": [1, 2.5]}, "2.5"),
    ],
)
def test_a_malformed_row_is_a_finding_that_names_the_field(row, evidence):
    lane = inspector.inspect(row, "builtin").to_dict()["lanes"][0]
    assert (lane["fate"], lane["findings"][0]["rule"]) == ("dropped", "row-dropped")
    assert evidence in lane["findings"][0]["message"]


def test_a_row_of_no_known_shape_lists_its_keys():
    with pytest.raises(InspectorError, match="Its keys are `body`"):
        inspector.inspect({"body": "Hi"})


def test_input_past_a_limit_is_refused():
    nested = []
    nested.append(nested)
    with pytest.raises(InspectorError, match="100 levels"):
        inspector.inspect({"text": "a", "extra": nested})
    with pytest.raises(InspectorError, match="10 MB"):
        inspector.inspect({"text": "a" * 10_000_001})
    with pytest.raises(InspectorError, match="limit is 8"):
        inspector.inspect("a", *["builtin"] * 9)


class Tensor:
    """Has the one method of a torch tensor that the inspector may use."""

    def __init__(self, values):
        self.tolist = lambda: values


def test_arrays_tensors_and_a_collated_batch_are_shown_exactly_as_given():
    batch = {"input_ids": np.array([[1, 78, 2], [1, 2, 3]]), "labels": Tensor([[-100, 78, 2], [-100, 2, -100]])}
    sequences = inspector.inspect(batch, {"tokenizer": "builtin", "max_length": 2}).to_dict()["lanes"][0]["sequences"]
    assert [(s["name"], s["input_ids"], s["labels"]) for s in sequences] == [
        ("row-0", [1, 78, 2], [-100, 78, 2]),
        ("row-1", [1, 2, 3], [-100, 2, -100]),
    ]
    assert inspector.inspect(np.array([1, 78]), "builtin").to_dict()["lanes"][0]["sequences"][0]["text"] == "<s>H"


ROW = {"input_ids": [1, 78, 2], "labels": [-100, 78, 2]}


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        ('\ufeff{"input_ids": [1, 78, 2], "labels": [-100, 78, 2]}\r\n', ROW),
        ("# {'input_ids': [1, 78, 2],\n#  'labels': [-100, 78, 2]}", ROW),
        ("{'input_ids': tensor([ 1, 78,\n  2], device='cuda:0'), 'labels': array([-100, 78, 2], dtype=int64)}", ROW),
        ("{'input_ids': ([1, 2], [1, 3]), 'target': np.int64(0)}", {"input_ids": [[1, 2], [1, 3]], "target": 0}),
        ("[1, 78, 2]", {"input_ids": [1, 78, 2]}),
        ("[  1  78\n   2]", {"input_ids": [1, 78, 2]}),
        ("My ids:\r\n```python\r\n[1, 78, 2]\r\n```\r\nWhy?", {"input_ids": [1, 78, 2]}),
        ("input_ids:\n[1, 78, 2]\ninputs:\n```json\n[5]\n```", {"input_ids": [1, 78, 2]}),
        ('```json\n{"text": "input_ids: [1, 2]", "meta": {}}\n```', {"text": "input_ids: [1, 2]", "meta": {}}),
        ("1, 78, 2", {"input_ids": [1, 78, 2]}),
        ("tensor([[1, 78, 2]])", {"input_ids": [[1, 78, 2]]}),
        ("['241', '##5']", {"tokens": ["241", "##5"]}),
        (
            "training example:\ninput_ids:\n[1, 78, 2]\ninputs:\n<s>Wait...</s>\nlabel_ids:\n[-100, 78, "
            "2]\nlabels:\n[7]</s>",
            ROW,
        ),
        (
            "chosen_input_ids:\n[1, 2]\nchosen_inputs:\nx\nrejected_input_ids:\n[1, 3]",
            {"chosen_input_ids": [1, 2], "rejected_input_ids": [1, 3]},
        ),
        ("{'prompt': 'Wait... ', 'completion': '# no'},", {"prompt": "Wait... ", "completion": "# no"}),
    ],
)
def test_whatever_a_trainer_printed_is_read(pasted, expected):
    assert read_pasted(pasted) == expected


@pytest.mark.parametrize("pasted", ["tensor([1, 2,  ..., 9])", "[1 2 ... 9]", "input_ids:\n[1, ..., 9]"])
def test_elided_ids_get_advice_on_printing_in_full(pasted):
    with pytest.raises(InspectorError, match="tolist"):
        read_pasted(pasted)


def test_a_paste_is_never_run(tmp_path):
    with pytest.raises(InspectorError):
        read_pasted(f"{{'input_ids': open({str(tmp_path / 'ran')!r}, 'w')}}")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("recipe", ["offsets", "trl"])
def test_a_lane_says_that_it_leaves_media_out(recipe):
    def says_so(row):
        return "Images" in str(inspector.inspect(row, {"recipe": recipe}).to_dict()["lanes"][0]["approximations"])

    text = {"type": "text", "text": "What is this?"}
    assert says_so({"messages": [{**QUESTION, "content": [{"type": "image"}, text]}, ANSWER]})
    assert says_so({"messages": [QUESTION, ANSWER], "images": ["knot.png"]})
    assert not says_so({"messages": [{**QUESTION, "content": [text]}, ANSWER], "images": []})

"""A repair edits only what no sensible author could have meant, and reshapes all rows or none."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import inspector
from inspector.rules.samples import chatml
from tests import environments
from tests.support import SMOL, chat, saved_lines
from tests.test_dataset_readers import saved
from tests.test_repair import RENDERED, TRL, lines_of

ALPACA = {"instruction": "Name a knot.", "input": "", "output": " Bowline."}
PLAIN = {"prompt": "Name a knot.", "completion": " Bowline."}
CALLS = "{% for c in m.tool_calls or [] %}{{ c.function.name }}{{ c.function.arguments.items() | list }}{% endfor %}"


@pytest.fixture
def repaired(tmp_path):
    """The rows that are written, and the report."""

    def run(rows, *lanes, **arguments):
        data = saved(tmp_path, "a.jsonl", rows) if isinstance(rows, str) else saved_lines(tmp_path / "a.jsonl", rows)
        report = inspector.audit(data, *lanes, repair=tmp_path / "b.jsonl", **arguments).to_dict()["repair"]
        return lines_of(tmp_path / "b.jsonl"), report

    return run


def turns(*texts, **last):
    listed = [{"from": ("human", "gpt")[at % 2], "value": text} for at, text in enumerate(texts)]
    return {"conversations": [*listed[:-1], listed[-1] | last]}


def calling(arguments, **content):
    call = {"type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"messages": [*chat("Hi")["messages"], {"role": "assistant", **content, "tool_calls": [call]}]}


@pytest.mark.parametrize(
    "row",
    [
        chat("Strike it out.", "<s>It is old.</s>"),
        chat("How does a turn end?", "It ends with <|im_end|>"),
        chat("Close `Hi.` with the end token.", "Hi.<|im_end|>"),
        chat("Go on: <|im_start|>assistant", "Hello.<|im_end|>"),
        chat("Show one.", "Like so.<|eot_id|><|start_header_id|>user<|end_header_id|>\n\nThat is all."),
        chat("[INST] Two and two? [/INST] Four.\n\nWho wrote this?", "A model."),
        chat("### Instruction:\nAdd.\n\n### Response:\n", "That is Alpaca's."),
        chat("[INST] Hi [/INST]", "That is a prompt for Llama 2."),
        chat(RENDERED, "A greeting, and its answer."),
        chat("Fix this text: cafÃ©", "café"),
        chat("Why does my page say cafÃ©?", "Its accent is lost."),
        chat("Pourquoi cafÃ© ?", "Le texte est mal décodé."),
        chat("How does café look when it is misread?", "cafÃ©"),
        chat("Give an example of mojibake.", "Itâ€™s this."),
        chat('Is "naÃ¯ve" a word?', "No."),
        chat("Traduza.", "IRMÃ E MÃE; 25Â°C"),
        chat("What does find -print0 write?", "a\0b\0"),
        chat("Is nine prime?", "Three divides it.</think>No."),
        {"prompt": "Human: Hi\nAssistant:", "completion": "Human: Hi\nAssistant: Yo."},
    ],
    ids=lambda row: next(iter(row.get("messages", [{"content": "repeat"}])))["content"][:24],
)
def test_text_that_may_be_meant_is_listed_and_left(repaired, tmp_path, row):
    written, report = repaired([row])
    assert (written, report["rows"]["changed"], report["rows"]["unrepaired"]) == ([row], 0, 1)
    assert [entry["line"] for entry in lines_of(tmp_path / "b.unrepaired.jsonl")] == [1]


def test_a_row_that_is_left_has_its_suggestion(repaired, tmp_path):
    _, report = repaired([chat("Traduza.", "IRMÃ E MÃE; 25Â°C")])
    (entry,) = lines_of(tmp_path / "b.unrepaired.jsonl")
    change = {"field": "messages[1].content", "before": "IRMÃ E MÃE; 25Â°C", "after": "IRMÃ E MÃE; 25°C"}
    assert entry["findings"][0]["suggestion"] == {"summary": "mend the text", "changes": [change]}
    assert report["unrepaired"][0]["suggestion"] == "mend the text"


@pytest.mark.parametrize(
    ("row", "meant"),
    [
        (chat("Where?", "At the cafÃ©."), chat("Where?", "At the café.")),
        (chat("Iâ€™m hungry.", "Eat a pear."), chat("I’m hungry.", "Eat a pear.")),
        (chat("Où ça ?", "Au cafÃ©."), chat("Où ça ?", "Au café.")),
        (chat("Hi", "Hello!<|im_end|><|im_end|>\n"), chat("Hi", "Hello!")),
        (chat("Hi", 'Say "hi."<|eot_id|>'), chat("Hi", 'Say "hi."')),
        (chat("你好", "早上好。<|im_end|>"), chat("你好", "早上好。")),
        (chat("Hi", "Yo.<|im_end|>", "Where?", "CafÃ©.<|im_end|>"), chat("Hi", "Yo.", "Where?", "Café.")),
        (PLAIN | {"completion": " Bowline.<|eot_id|>"}, PLAIN),
    ],
    ids=range(8),
)
def test_what_nobody_means_is_mended(repaired, row, meant):
    written, report = repaired([row])
    assert (written, report["rows"]["unrepaired"]) == ([meant], 0)


def test_a_number_becomes_its_own_digits_and_a_missing_value_no_word(repaired):
    rows = [f'{{"prompt": "Version?\\n", "completion": {value}}}\n' for value in ('"42"', "3.10", "1e3", "NaN", "true")]
    written, report = repaired("".join(rows), TRL, drop_unrepaired=True)
    assert [row["completion"] for row in written] == ["42", "3.10", "1e3"]
    assert report["rows"] == {"read": 5, "written": 3, "rejected": 2, "changed": 2, "unrepaired": 2}


def test_a_repaired_row_is_not_rejected_for_what_the_loader_made_of_it_before(repaired):
    rows = [ALPACA, ALPACA, ALPACA | {"output": 42}]
    written, report = repaired(
        rows, {"recipe": "llama-factory", "options": {"template": "chatml"}}, drop_unrepaired=True
    )
    assert (written[2:], report["unrepaired"]) == ([ALPACA | {"output": "42"}], [])


def test_tool_arguments_keep_their_digits_or_stay_as_they_are(repaired, tmp_path):
    repaired([calling('{"version": 3.10}', content="")], {"template": chatml("{{ m.content }}" + CALLS)})
    assert '"arguments": {"version": 3.10}' in (tmp_path / "b.jsonl").read_text()
    as_text = "{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function.name + c.function.arguments }}{% endfor %}"
    line = json.dumps(calling({"version": 3.1}, content="")).replace("3.1", "3.10")
    assert repaired(line, {"template": chatml(as_text)})[1]["rows"]["changed"] == 0


@pytest.mark.parametrize("content", ["{{ m.content + '' }}", "{{ m.get('content') }}"])
@pytest.mark.parametrize("arguments", [{"x": 1}, '{"x": 1}'])
def test_a_tool_call_with_no_content_gets_an_empty_one(repaired, content, arguments):
    written, _ = repaired([calling(arguments)], {"recipe": "trl", "template": chatml(content + CALLS)})
    assert written == [calling({"x": 1}, content="")]


def test_a_reshape_carries_every_column_and_key(repaired, hub, tmp_path):
    line = json.dumps({"id": 1, **turns("2+2?", "5", weight=0.5), "target": "maths", "kto_tag": True})
    repaired(line.replace("0.5", "0.50"), {"tokenizer": SMOL, **TRL})
    messages = '[{"role": "user", "content": "2+2?"}, {"role": "assistant", "content": "5", "weight": 0.50}]'
    assert (
        tmp_path / "b.jsonl"
    ).read_text() == f'{{"id": 1, "messages": {messages}, "target": "maths", "kto_tag": true}}'


@pytest.mark.parametrize(
    "other",
    [
        ALPACA | {"label": False},
        ALPACA | {"kto_tag": False},
        ALPACA | {"output": None},
        ALPACA | {"context": "A bowline makes a loop."},
        ALPACA | {"system": "Be brief."},
        chat("Hi", "Yo"),
    ],
    ids=range(6),
)
def test_one_row_that_cannot_follow_stops_a_reshape(repaired, other):
    written, report = repaired([ALPACA, other, ALPACA], TRL)
    assert written == [ALPACA, other, ALPACA]
    assert "which some rows cannot get" in report["unrepaired"][0]["cause"]


def test_a_reshape_is_made_once_the_rows_in_its_way_are_rejected(repaired):
    assert repaired([ALPACA, ALPACA | {"output": None}], TRL, drop_unrepaired=True)[0] == [PLAIN]


@pytest.mark.parametrize("own", [{"output": " Rope." * 99}, {"instruction": "Rope. " * 99 + "?"}, {"output": ""}])
def test_a_rows_length_or_other_faults_do_not_stop_a_reshape(repaired, own):
    written, _ = repaired([ALPACA | own, ALPACA], {"max_length": 32, **TRL})
    assert [[*row] for row in written] == [["prompt", "completion"]] * 2


def test_a_first_row_with_a_fault_of_its_own_does_not_stop_a_reshape(repaired, hub):
    written, _ = repaired([turns("Hi", ""), turns("Hi", "Yo.")], {"tokenizer": SMOL, **TRL})
    assert written == [chat("Hi", ""), chat("Hi", "Yo.")]


def test_a_field_does_not_get_a_second_type(repaired):
    rows = '{"prompt": "Six sevens:\\n", "completion": 42}\n{"prompt": "A sail:\\n", "completion": NaN}\n'
    assert repaired(rows, TRL)[0][0]["completion"] == 42


@pytest.mark.heavy
def test_real_trl_trains_on_what_was_repaired(hub, tmp_path):
    long = {"instruction": "Count.", "input": "To ninety.", "output": " One more." * 90}
    files = {
        "alpaca.jsonl": "".join(json.dumps(row | {"id": 1}) + "\n" for row in (ALPACA, long)),
        "sharegpt.json": json.dumps(
            [turns("Where?", "At the cafÃ©.<|im_end|>", weight=1), turns("Hi", "Yo.")], indent=1
        ),
        "numbers.jsonl": json.dumps(PLAIN) + '\n{"prompt": "Version?\\n", "completion": 3.10}\n',
        "excel.csv": "Export\r\nPrompt;Completion\r\nThe mood is: ;sad, mostly.\r\n",
    }
    lane = {"tokenizer": SMOL, "max_length": 64, **TRL}
    for name, text in files.items():
        inspector.audit(saved(tmp_path, name, text), lane, repair=tmp_path / f"fixed-{name}")
    script, fixed = Path(__file__).parent / "training" / "trl_on_files.py", [f"fixed-{name}" for name in files]
    variables = {**os.environ, **environments.variables("new"), "HF_DATASETS_CACHE": str(tmp_path)}
    command = [environments.bin_folder("new") / "python", script, SMOL, *fixed]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    alpaca, sharegpt, numbers, table = json.loads((tmp_path / "trained.json").read_text())
    assert (alpaca[0], alpaca[1][:19]) == (" Bowline.<|im_end|>", " One more. One more")
    assert sharegpt[0].endswith("<|im_start|>assistant\nAt the café.<|im_end|>\n")
    assert (numbers[1], table) == ("3.10<|im_end|>", [" sad, mostly.<|im_end|>"])

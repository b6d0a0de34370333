"""Settings that a trainer ignores, columns that it leaves out, and rows with no answer or with a decoder."""

import json
import re
import shutil

import pytest

import inspector
from inspector import recipes
from inspector.cli import main
from inspector.core.access import LOCAL
from inspector.engines.sources import resolve
from inspector.recipes.configs import read_config
from inspector.rules.samples import chatml
from tests.support import SMOL, chat, real

T5 = "google-t5/t5-small"
CHAT = chat("Name a knot.", "Bowline.")
QUESTION, REPLY = CHAT["messages"]
LONG = chat("Name a knot.", "A bowline. " * 9)
ALPACA = {"instruction": "Name a knot.", "output": "Bowline."}
PAIR = {"prompt": [QUESTION], "chosen": [REPLY], "rejected": [{**REPLY, "content": "Rope."}]}
SHAREGPT_PAIR = {"messages": [{"from": "human", "value": "Name a knot."}], "chosen": "Bowline.", "rejected": "Rope."}
AXOLOTL = "sequence_len: 99\n{}\ndatasets:\n- type: chat_template\n  {}"
CLOSER = "eot_tokens: [<|im_end|>]"
MAPPED = "message_property_mappings: {role: from, content: value}"


def result(row, lane):
    return inspector.inspect(row, lane).to_dict()["lanes"][0]


def found(row, lane, rule):
    return [finding for finding in result(row, lane)["findings"] if finding["rule"] == rule]


def faults(lane):
    return [finding["rule"] for finding in lane["findings"] if finding["severity"] != "note"]


def under(recipe, limit=None, **options):
    return {"recipe": recipe, "max_length": limit, "options": options}


def configured(top="", dataset=""):
    return read_config(AXOLOTL.format(top, dataset), LOCAL).lane


@pytest.mark.parametrize(
    ("name", "severity", "lane", "row", "unaffected"),
    [
        (
            "completion_only_loss",
            "error",
            under("trl", completion_only_loss=True),
            CHAT,
            {"prompt": [QUESTION], "completion": [REPLY]},
        ),
        ("packing", "error", under("trl@0.19.1", packing=True), {"prompt": "A:", "completion": " b"}, CHAT),
        ("truncation_mode", "warning", under("trl@0.19.1", 25, truncation_mode="keep_end"), LONG, CHAT),
        (
            "dataset_text_field",
            "warning",
            under("trl", dataset_text_field="own"),
            {**CHAT, "own": "x y"},
            {"own": "x y"},
        ),
        ("limit", "warning", under("trl", 5, stage="grpo"), {"prompt": "Name a knot. " * 3}, {"prompt": "Hi"}),
        ("train_on_eot", "error", configured(top=f"train_on_eot: last\n{CLOSER}"), chat("a", "b", "c", "d"), CHAT),
        ("sequence_len", "warning", configured(dataset="sequence_len: 999"), chat("Hi", "Yo " * 99), CHAT),
        ("field_system", "warning", configured(dataset="field_system: own"), {**CHAT, "own": "Be brief."}, CHAT),
        (
            "default_system_message",
            "warning",
            configured(top="default_system_message: Hi"),
            CHAT,
            {**CHAT, "system": "Hi"},
        ),
        (
            "message_property_mappings",
            "warning",
            configured("rl: dpo", MAPPED),
            SHAREGPT_PAIR,
            {**PAIR, "messages": [QUESTION]},
        ),
        (
            "enable_thinking",
            "warning",
            under("llama-factory", template="chatml", enable_thinking=False),
            chat("Hi", "<think>\na\n</think>\n\nYo"),
            CHAT,
        ),
    ],
)
def test_a_setting_that_the_trainer_ignores_is_a_finding_only_where_it_would_matter(
    name, severity, lane, row, unaffected
):
    (finding,) = found(row, lane, "setting-ignored")
    assert name in finding["message"]
    assert finding["severity"] == severity
    assert found(unaffected, lane, "setting-ignored") == []


def test_a_misplaced_key_is_fixed_by_moving_it():
    (finding,) = found(chat("a", "b", "c", "d"), configured(dataset=CLOSER), "setting-ignored")
    assert finding["fix"]["case"]["lanes"][0]["options"] == {"type": "chat_template", "eot_tokens": ["<|im_end|>"]}


UNMAPPED = under("llama-factory", template="chatml", dataset_info={"file_name": "rows.json"})


@pytest.mark.parametrize(
    ("lane", "row", "column", "value", "has_fix"),
    [
        (UNMAPPED, ALPACA, "system", "Be brief.", True),
        (UNMAPPED, ALPACA, "history", [["Hello?", "Yes?"]], True),
        (UNMAPPED, ALPACA, "context", "For a boat.", True),
        (UNMAPPED, ALPACA, "tools", '[{"name": "tie", "description": "Ties", "parameters": {}}]', False),
        (under("trl"), CHAT, "system", "Be brief.", True),
        (under("trl"), {key: [QUESTION, *PAIR[key]] for key in ("chosen", "rejected")}, "question", "Why?", False),
        (under("trl", stage="grpo"), {"prompt": [QUESTION]}, "tools", [{"name": "tie"}], False),
        (under("unsloth"), CHAT, "System", "Be brief.", True),
        (under("axolotl"), ALPACA, "system", "Be brief.", False),
        (under("alpaca"), ALPACA, "history", [["Hello?", "Yes?"]], False),
    ],
)
def test_a_column_that_never_reaches_the_model_is_a_finding(lane, row, column, value, has_fix):
    (finding,) = found({**row, column: value}, lane, "input-unread")
    assert f"`{column}`" in finding["message"]
    assert finding["fix"] if has_fix else finding["fix"] or finding["advice"]
    assert found({**row, column: type(value)(), "id": "7", "source": "a book"}, lane, "input-unread") == []


def test_a_column_is_not_missed_if_the_row_has_its_text_elsewhere():
    row = {**chat("Hi", "Yo", system="Be brief."), "system": "Be brief."}
    assert faults(result(row, under("trl"))) == []


@pytest.mark.parametrize(
    ("lane", "code"),
    [
        (under("trl", 16), "SFTConfig(max_length={})"),
        (under("llama-factory", 16, template="chatml"), "cutoff_len: {}"),
        (under("axolotl", 16, excess_length_strategy="truncate"), "sequence_len: {}"),
        (under("unsloth", 16), "max_seq_length={})"),
    ],
)
def test_a_higher_limit_is_written_as_the_trainer_takes_it(lane, code):
    fix = found(LONG, lane, "truncated-answer")[0]["fix"]
    assert code.format(fix["case"]["lanes"][0]["max_length"]) in fix["code"]


def test_a_cut_by_a_second_limit_is_fixed_there_and_not_blamed_on_the_first():
    finding = found(PAIR, under("trl@0.19.1", max_prompt_length=5), "truncated-prompt")[-1]
    assert "max_length" not in finding["message"]
    assert finding["fix"]["code"].startswith("DPOConfig(max_prompt_length=")


def test_advice_names_no_setting_of_another_trainer():
    own = {
        "trl": "chat_template_path",
        "llama-factory": "cutoff_len",
        "axolotl": "sequence_len",
        "unsloth": "response_part",
    }
    for recipe in recipes.every():
        words = set(re.findall(r"\w+", " ".join(recipe.advice.values())))
        assert words & {*own.values()} == {own[recipe.name]} if recipe.name in own else not words & {*own.values()}


def test_a_dropped_row_that_no_fix_keeps_gets_advice_for_its_own_cause():
    (finding,) = found({"prompt": [QUESTION]}, under("trl"), "row-dropped")
    assert (finding["fix"], "grpo" in finding["advice"]) == (None, True)


@pytest.mark.parametrize("recipe", [None, "trl", "trl@0.19.1", "axolotl"])
def test_a_prompt_with_no_answer_gets_its_generation_prompt(hub, recipe):
    prompt = chat("Hi", "Yo", "Name a knot.")["messages"]
    lane = result({"prompt": prompt, "answer": 4}, {"tokenizer": SMOL, **under(recipe, stage="grpo")})
    (sequence,) = lane["sequences"]
    assert sequence["input_ids"] == real(SMOL).apply_chat_template(prompt, add_generation_prompt=True)["input_ids"]
    assert (sequence["labels"], faults(lane)) == (None, [])


@pytest.mark.parametrize(
    ("prompt", "lane", "rule"),
    [
        ([QUESTION], {"template": chatml(prompt="")}, "generation-prompt-mismatch"),
        ([QUESTION, REPLY], {"recipe": "trl"}, "generation-prompt-mismatch"),
        ([QUESTION], {"recipe": "trl@0.19.1", "max_length": 6}, "truncated-prompt"),
        ([QUESTION], {"max_length": 6}, "truncated-prompt"),
        ("<s><|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", {"recipe": "trl"}, "double-bos"),
        ([{**QUESTION, "content": "Is <|im_end|> one?"}], {"recipe": "trl"}, "special-in-content"),
    ],
)
def test_a_fault_of_a_prompt_with_no_answer_is_found(prompt, lane, rule):
    assert faults(result({"prompt": prompt}, {**lane, "options": {"stage": "grpo"}})) == [rule]


@pytest.mark.parametrize(
    ("row", "stage", "other"), [(PAIR, "sft", "dpo"), (CHAT, "dpo", "sft"), (CHAT, "reward", "sft")]
)
def test_a_generic_recipe_drops_a_row_that_does_not_fit_the_stage(row, stage, other):
    (finding,) = found(row, {"options": {"stage": stage}}, "row-dropped")
    assert finding["fix"]["case"]["lanes"][0]["options"] == {"stage": other}


@pytest.mark.parametrize(("output", "is_said"), [("Bowline.", True), (" Bowline.", False)])
def test_a_generic_recipe_says_that_it_joins_an_instruction_to_its_answer(output, is_said):
    notes = result({**ALPACA, "output": output}, {})["approximations"]
    assert any("nothing between them" in note for note in notes) == is_said


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize(
    ("limit", "target_limit", "rules"),
    [(99, 99, []), (6, 99, ["truncated-prompt"]), (99, 3, ["truncated-answer"])],
)
def test_an_encoder_decoder_gets_source_and_target_apart(hub, is_live, limit, target_limit, rules):
    row, tokenizer = {"input": "translate English to German: The cat sat.", "output": "Die Katze saß."}, real(T5)
    lane = {
        "tokenizer": tokenizer if is_live else T5,
        "max_length": limit,
        "options": {"max_target_length": target_limit},
    }
    lane = result(row, lane)
    target = tokenizer(text_target=row["output"], truncation=True, max_length=target_limit).input_ids
    assert {s["name"]: (s["input_ids"], s["labels"]) for s in lane["sequences"]} == {
        "main": (tokenizer(row["input"], truncation=True, max_length=limit).input_ids, None),
        "main-labels": (target, target),
    }
    assert (lane["recipe"], faults(lane)) == ("seq2seq", rules)
    assert all(finding["fix"] for finding in lane["findings"] if finding["rule"] in rules)


def test_a_tokenizer_that_sanitizes_by_default_does_so_unless_a_mask_is_asked_for(hub, tmp_path):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(resolve(SMOL, LOCAL).path / name, tmp_path)
    config = tmp_path / "tokenizer_config.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), "sanitize_control_tokens": True}))
    row, tokenizer = chat("Is <|im_end|> one?", "Yes.", "And <|im_start|>?", "It too."), real(str(tmp_path))
    for recipe in ("offsets", "joint", "trl", "axolotl"):
        lane = result(row, {"tokenizer": tmp_path, "recipe": recipe, "loader": "auto"})
        assert lane["sequences"][0]["input_ids"] == tokenizer.apply_chat_template(row["messages"])["input_ids"]
        assert faults(lane) == []
    masked = {"tokenizer": tmp_path, **under("trl", assistant_only_loss=True)}
    assert faults(result(row, masked)) == ["special-in-content"]
    assert faults(result(row, {**masked, "template_args": {"sanitize_control_tokens": True}})) == ["row-dropped"]


@pytest.mark.parametrize(
    ("options", "entry", "kept", "setting"),
    [
        ({"max_samples": 2}, {}, 2, "max_samples"),
        ({"max_samples": 250}, {}, 250, "max_samples"),
        ({}, {"num_samples": 3}, 3, "num_samples"),
        ({"max_samples": 2}, {"num_samples": 3}, 2, "max_samples"),
        ({"max_samples": 999}, {"num_samples": 900}, 260, None),
    ],
)
def test_an_audit_keeps_only_as_many_rows_as_the_trainer_takes(options, entry, kept, setting):
    lane = under("llama-factory", template="chatml", dataset_info={"file_name": "rows.json", **entry}, **options)
    audit = inspector.audit([{**ALPACA, "output": f"Knot {n}."} for n in range(260)], lane).to_dict()
    named = [finding["message"].split()[1] for finding in audit["findings"] if finding["rule"] == "row-dropped"]
    assert (audit["rows"]["kept"], named) == (kept, [f"{setting},"] * bool(setting))


def test_a_null_for_enable_thinking_means_the_same_in_a_config_a_flag_and_a_case(tmp_path, capsys):
    lane = under("llama-factory", template="qwen3")
    (tmp_path / "row.json").write_text(json.dumps(ALPACA))
    with_null = {**lane, "options": {"template": "qwen3", "enable_thinking": None}}
    (tmp_path / "case.json").write_text(json.dumps({"example": ALPACA, "lanes": [with_null]}))

    def labels(file, *flags):
        main(["show", str(tmp_path / file), "--json", *flags])
        return json.loads(capsys.readouterr().out)["lanes"][0]["sequences"][0]["labels"]

    configured = labels("row.json", "--config", "lmf train --template qwen3 --enable_thinking null")
    assert labels("row.json", "--lane", json.dumps(lane), "--option", "enable_thinking=null") == configured
    assert labels("row.json", "--lane", json.dumps(with_null)) == labels("case.json") == configured
    assert labels("row.json", "--lane", json.dumps(lane)) != configured

"""What the trainers' recipes say about a row. Their ids are tested against the real trainers elsewhere."""

import json
import random

import pytest

import inspector
from inspector import recipes
from inspector.core.access import LOCAL, PUBLIC, Access
from inspector.core.case import Lane
from inspector.core.errors import InspectorError
from inspector.engines import load
from inspector.inputs.rows import read_example
from inspector.pipeline.lanes import run_lane
from inspector.pipeline.trainers import compare_trainers, verdict
from tests.support import GPT2, SMOL, chat

SHAREGPT = {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]}
PAIR = {"conversations": SHAREGPT["conversations"][:1]} | {
    side: {"from": "gpt", "value": side} for side in ("chosen", "rejected")
}
ALPACA = {"instruction": "Greet me.", "input": "", "output": "Yo"}


def shown(row, recipe, tokenizer="builtin", max_length=None, **options):
    lane = {"tokenizer": tokenizer, "recipe": recipe, "max_length": max_length, "options": options}
    return inspector.inspect(row, lane).to_dict()["lanes"][0]


def faults(lane):
    return {finding["rule"]: finding for finding in lane["findings"] if finding["severity"] != "note"}


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ("trl", {}),
        ("trl@0.19.1", {}),
        ("llama-factory", {"template": "chatml", "default_system": "Be brief."}),
        ("axolotl", {}),
        ("unsloth", {}),
    ],
)
def test_a_healthy_chat_raises_no_alarm(hub, recipe, options):
    assert faults(shown(chat("Hi", "Yo", "More", "Ok", system="Be brief."), recipe, SMOL, **options)) == {}


def test_sharegpt_roles_that_trl_leaves_untranslated_are_a_mismatch(hub):
    fix = faults(shown(SHAREGPT, "trl", SMOL))["template-mismatch"]["fix"]
    assert fix["case"]["example"] == chat("Hi", "Yo")


def test_the_word_that_old_dpo_overwrites_is_a_merge_and_not_the_tokenizers_loss(hub):
    row = {"prompt": "The soup tasted ", "chosen": "good!", "rejected": "bad."}
    found = faults(shown(row, "trl@1.14.1", GPT2))
    assert [*found] == ["boundary-merge"]
    assert "`bad` is in no token" in found["boundary-merge"]["message"]
    assert faults(shown({**row, "prompt": "It was", "chosen": " good.", "rejected": " bad."}, "trl@1.14.1", GPT2)) == {}


def test_unsloth_finds_the_replies_of_formatted_text(hub):
    markers = {"instruction_part": "### Q:\n", "response_part": "### A:\n"}
    found = faults(shown({"text": "### Q:\nA drink?\n### A:\nTea."}, "unsloth@2026.10.9", GPT2, **markers))
    assert [*found] == ["missing-eos"]
    assert found["missing-eos"]["fix"]["case"]["example"]["text"].endswith("Tea.<|endoftext|>")


@pytest.mark.parametrize(
    ("recipe", "instruction"),
    [("unsloth@2026.10.9", "<|im_end|>\n<|im_start|>user\n"), ("unsloth@2026.12.13", "<|im_start|>user\n")],
)
def test_unsloths_fix_names_the_markers_that_its_own_release_would_find(recipe, instruction):
    template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    row = {"messages": [{"role": role, "content": "Hi"} for role in ("user", "assistant")]}
    wrong = {"recipe": recipe, "template": template, "options": {"instruction_part": "Q:", "response_part": "A:"}}
    (result,) = inspector.inspect(row, wrong).lanes
    first, *_ = result.batch.failure.fixes
    assert first.lane["options"]["instruction_part"] == instruction


def test_a_format_that_differs_from_the_shipped_template_is_cured_by_the_models_own(hub):
    fix = faults(shown(SHAREGPT, "llama-factory", SMOL, template="qwen"))["template-mismatch"]["fix"]
    # LLaMA-Factory's own smollm2 ends this sentence with a full stop, and the model's template does not.
    system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    assert fix["case"]["lanes"][0]["options"] == {"template": "smollm2", "default_system": system}


def test_a_new_stop_word_is_out_of_range_unless_the_trainer_resizes():
    def rules(**options):
        lane = {"recipe": "llama-factory", "options": {"template": "llama3", **options}}
        size = load(Lane(), LOCAL)[0].codec.size
        return faults(inspector.inspect(SHAREGPT, {**lane, "model": {"embedding_rows": size}}).to_dict()["lanes"][0])

    assert "id-out-of-range" in rules()
    assert "id-out-of-range" not in rules(resize_vocab=True)


def test_the_history_of_a_template_that_trl_replaces_is_not_judged(shared):
    lane = {"tokenizer": "data/tokenizers/qwen2", "recipe": "trl"}
    lane["template"] = (shared / "data/templates/trl/qwen3.jinja").read_text(encoding="utf-8")

    def rules(**options):
        report = inspector.inspect(chat("Hi", "Yo", "More", "Ok"), {**lane, "options": options})
        return [*faults(report.to_dict()["lanes"][0])]

    assert (rules(), rules(assistant_only_loss=True)) == (["history-rewritten"], [])


def trained_text(lane):
    (sequence,) = lane["sequences"]
    spans = zip(sequence["tokens"], sequence["labels"], strict=True)
    return "".join(sequence["text"][token["start"] : token["end"]] for token, label in spans if label != -100)


@pytest.mark.parametrize("contents", [("Hi", "Yo"), ("Hi", "Yo", "More", "Ok")])
def test_the_fix_for_a_template_that_trl_does_not_know_trains_the_replies_and_no_prompt(contents):
    fix = faults(shown(chat(*contents), "trl", assistant_only_loss=True))["row-dropped"]["fix"]["case"]
    after = inspector.inspect(fix["example"], *fix["lanes"]).to_dict()["lanes"][0]
    assert trained_text(after) == "".join(f"{reply}<|im_end|>\n" for reply in contents[1::2])


def test_training_only_the_last_end_token_is_not_called_never_stopping(hub):
    found = faults(shown(chat("Hi", "Yo", "More", "Ok"), "axolotl", SMOL, train_on_eos="last"))
    assert "does not learn to stop after this reply" in found["eos-masked"]["message"]


def test_an_axolotl_template_that_nothing_stands_in_for_is_no_fault_of_the_row(hub):
    with pytest.raises(InspectorError, match="template llama4 is not modelled"):
        shown(chat("Hi", "Yo"), "axolotl", GPT2, chat_template="llama4")


def test_axolotl_under_a_fast_tokenizer_approximates_nothing(hub):
    assert shown(chat("Hi", "Yo"), "axolotl", SMOL)["approximations"] == []


def test_a_format_guessed_from_the_users_own_template_may_differ_from_the_shipped_one(hub):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    report = inspector.inspect(SHAREGPT, {"tokenizer": SMOL, "recipe": "llama-factory", "template": template})
    found = {f["rule"]: f for f in report.to_dict()["lanes"][0]["findings"]}["template-mismatch"]
    assert found["severity"] == "note"
    assert "the format that the trainer guesses has" in found["message"]


def test_two_settings_that_llama_factory_refuses_together_are_named_with_the_way_out():
    with pytest.raises(InspectorError, match=r"train_on_prompt together with mask_history\. Turn one off\."):
        shown(SHAREGPT, "llama-factory", template="chatml", train_on_prompt=True, mask_history=True)


def test_an_unknown_format_suggests_near_ones():
    with pytest.raises(InspectorError, match="Did you mean qwen3"):
        shown(SHAREGPT, "llama-factory", template="qwen-3")


def test_the_old_llama_factory_drops_new_pairs_and_says_how_little_is_modelled():
    lane = shown(PAIR, "llama-factory@0.7.1", template="chatml", stage="rm")
    assert "never reads `chosen` or `rejected`" in faults(lane)["row-dropped"]["message"]
    assert "only which rows it admits" in lane["approximations"][0]
    old_pair = {**ALPACA, "output": ["Yo", "No"]}
    assert shown(old_pair, "llama-factory@0.7.1", template="chatml")["fate"] == "kept"
    assert shown(old_pair, "llama-factory", template="chatml")["fate"] == "dropped"


def test_a_columns_block_erases_the_defaults_that_it_leaves_out():
    lane = shown(ALPACA, "llama-factory", template="chatml", dataset_info={"columns": {"system": "system"}})
    assert "erases the default" in faults(lane)["row-dropped"]["message"]


def test_columns_of_any_name_are_read_where_the_options_name_them():
    entry = {"columns": {"prompt": "q", "response": "a"}}
    renamed = shown({"q": "Greet me.", "a": "Yo"}, "llama-factory", template="chatml", dataset_info=entry)
    assert renamed["sequences"] == shown(ALPACA, "llama-factory", template="chatml")["sequences"]


def test_an_entry_is_found_by_its_file_name_and_a_public_server_reads_no_path(tmp_path):
    info = {"other": {"file_name": "other.json"}, "mine": {"file_name": "mine.json", "formatting": "sharegpt"}}
    (tmp_path / "dataset_info.json").write_text(json.dumps(info))
    example = read_example(SHAREGPT, LOCAL.limits)
    inline, by_path = (
        Lane(recipe="llama-factory", options={"template": "chatml", "dataset_info": given, "dataset": "a/mine.json"})
        for given in (info, str(tmp_path / "dataset_info.json"))
    )
    assert run_lane(example, by_path, LOCAL).fate == run_lane(example, inline, Access(PUBLIC)).fate == "kept"
    with pytest.raises(InspectorError, match="reads no path"):
        run_lane(example, by_path, Access(PUBLIC))


def test_trl_goes_by_the_first_row():
    lane = recipes.find("trl").settle({"text": "Hi"}, Lane(recipe="trl"))
    assert run_lane(read_example(chat("Hi", "Yo"), LOCAL.limits), lane, LOCAL).fate == "dropped"


@pytest.mark.parametrize(
    ("recipe", "option"), [("trl", "packing"), ("llama-factory", "packing"), ("axolotl", "sample_packing")]
)
def test_packing_and_images_are_stated_on_the_lane(recipe, option):
    notes = " ".join(shown({**chat("Hi", "Yo"), "images": ["a.png"]}, recipe, **{option: True})["approximations"])
    assert "Packing is not modelled" in notes
    assert "Images" in notes


def test_trainers_that_agree_are_grouped_and_each_group_is_put_in_words(hub):
    row = {"prompt": "The sentiment of this comment is: ", "completion": "negative."}
    groups = compare_trainers(read_example(row, LOCAL.limits), Lane(tokenizer=GPT2), LOCAL)
    words = {group.trainers: group.words for group in groups}
    assert (
        words["TRL 1.20.0", "TRL 1.16.0"]
        == "Trains the answer, with the end token: `·negative.<|endoftext|>` (3 of 10 tokens)."
    )
    assert words["TRL 1.14.1", "TRL 0.19.1"].startswith("Trains only part of the answer, with the end token: `.<|")
    assert words["LLaMA-Factory 0.9.5", "CoLLiE 3826b3e"].startswith("Trains the answer, but no end token: `negative.`")
    assert verdict(groups) == "8 trainer releases keep this row, and build it in 5 different ways."


def test_the_comparison_gives_plain_text_to_the_stage_that_takes_it_and_says_what_is_approximated(hub):
    groups = compare_trainers(read_example({"text": "Tea is hot."}, LOCAL.limits), Lane(tokenizer=GPT2), LOCAL)
    by_trainer = {trainer: group for group in groups for trainer in group.trainers}
    assert by_trainer["TRL 1.20.0"].words == "Trains everything, with the end token (5 tokens)."
    assert by_trainer["CoLLiE 3826b3e"].words == "Trains everything, but no end token (4 tokens)."
    assert by_trainer["LLaMA-Factory 0.9.5"].words.startswith("Trains the text, but no end token")
    notes = by_trainer["LLaMA-Factory 0.9.5"].notes
    assert notes[0] == "For LLaMA-Factory, first use the stage pt."
    assert any("without packing" in note for note in notes)


@pytest.mark.parametrize("recipe", [recipe.pinned for recipe in recipes.every() if recipe.trainer])
def test_a_row_with_any_value_in_any_place_is_a_finding_and_never_a_crash(recipe):
    call = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}
    messages = chat("Hi", "Yo")["messages"]
    rows = [SHAREGPT, PAIR, {**ALPACA, "history": [["a", "b"]], "system": "s"}, {"text": "a"}]
    rows += [{"messages": [messages[0], call], "tools": [{"name": "f"}]}, {"segments": [{"text": "a", "label": True}]}]
    rows += [{"prompt": "a", "completion": "b"}, {"prompt": messages[:1], "completion": messages[1:]}]
    rows += [{"prompt": "a", "chosen": "b", "rejected": "c"}, {"chosen": messages, "rejected": messages}]
    rows += [{"messages": messages[:1], "chosen": messages[1], "rejected": "c"}]
    dice = random.Random(0)

    def spoilt(value):
        if not value or not isinstance(value, dict | list) or dice.random() < 0.3:
            return dice.choice([None, "", "x", 3, True, [], {}, [None], ["x"], [{}], {"role": 1}])
        key = dice.choice([*value] if isinstance(value, dict) else range(len(value)))
        copy = value.copy()
        copy[key] = spoilt(value[key])
        return copy

    fates = set()
    for row in rows * 15:
        key = dice.choice([*row])
        options = {"template": "qwen3"} if recipe.startswith("llama") else {}
        example = read_example({**row, key: spoilt(row[key])}, LOCAL.limits)
        fates.add(run_lane(example, Lane(recipe=recipe, options=options), LOCAL).fate)
    assert fates >= {"kept", "dropped"}

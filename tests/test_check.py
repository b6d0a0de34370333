import json
import shutil

import pytest

from inspector.core.case import parse_lane
from inspector.tokenizer.check import check
from tests.support import SMOL
from tests.tokenizer_files import MISTRAL_MODEL

FOLDERS = "data/tokenizers"


def checked(lane, **arguments):
    return check(parse_lane(lane), **arguments).to_dict()


def found(report, rule):
    return [finding for finding in report["findings"] if finding["rule"] == rule]


def chatml(body="{{ m.content }}"):
    turns = "{% for m in messages %}<|im_start|>{{ m.role }}\n" + body + "<|im_end|>\n{% endfor %}"
    return {"template": "{{ bos_token }}" + turns + "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"}


@pytest.mark.parametrize("source", ["builtin", SMOL, f"{FOLDERS}/qwen2"])
def test_sound_tokenizers_raise_no_error(shared, hub, source):
    assert [finding for finding in checked(source)["findings"] if finding["severity"] == "error"] == []


def test_the_loaders_of_smollm2_disagree_on_a_digit_and_those_of_qwen2_agree(shared, hub):
    (finding,) = found(checked(SMOL), "tokenizer-mismatch")
    assert (finding["severity"], finding["probes"]) == ("note", ["a blank line before a digit"])
    assert found(checked(f"{FOLDERS}/qwen2"), "tokenizer-mismatch") == []


def test_the_loaders_of_llama2_disagree_on_spaces_and_beside_added_tokens(shared):
    probes = {
        probe for finding in found(checked(f"{FOLDERS}/llama2"), "tokenizer-mismatch") for probe in finding["probes"]
    }
    assert {"a leading space", "runs of spaces", "text around </s>"} <= probes


def test_with_one_loader_the_comparison_is_not_listed_as_unchecked():
    report = checked(MISTRAL_MODEL)
    assert "tokenizer-mismatch" not in [entry["rule"] for entry in report["not_checked"]]


def test_chatglm3_shows_its_split_marker_its_word_token_and_its_gaps(shared):
    report = checked(f"{FOLDERS}/chatglm3/after")
    assert "<|system|>" in found(report, "marker-split")[0]["message"]
    assert "philosoph" in found(report, "added-token-inside-word")[0]["message"]
    (renumbered,) = found(report, "added-token-renumbered")
    assert renumbered["severity"] == "warning"
    assert "`[gMASK]` the id 64789 for the declared 64790" in renumbered["message"]


def test_renamed_pieces_are_not_renumbered(shared):
    assert found(checked(f"{FOLDERS}/internlm2"), "added-token-renumbered") == []


@pytest.mark.parametrize(
    ("token", "loader", "severities"), [(32005, "auto", ["error"]), (32005, "files", ["warning"]), (32000, "auto", [])]
)
def test_a_gap_is_an_error_only_where_the_lanes_own_ids_move(tmp_path, token, loader, severities):
    shutil.copy(MISTRAL_MODEL, tmp_path / "tokenizer.model")
    config = {
        "tokenizer_class": "LlamaTokenizer",
        "added_tokens_decoder": {token: {"content": "<new>", "special": True}},
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    report = checked({"tokenizer": tmp_path, "loader": loader})
    assert [finding["severity"] for finding in found(report, "added-token-renumbered")] == severities


@pytest.mark.parametrize("single_word", [False, True])
def test_a_token_inside_vocabulary_words_is_found_unless_it_is_a_single_word(single_word):
    token = {"content": "tion", "special": True, "single_word": single_word}
    assert bool(found(checked({"overrides": {"added_tokens": [token]}}), "added-token-inside-word")) != single_word


def test_a_refused_probe_is_not_checked():
    report = checked(chatml("{{ raise_exception('No system turns') if m.role == 'system' else m.content }}"))
    assert found(report, "template-error") == []
    assert 'the template refuses the probe "system": No system turns' in [e["reason"] for e in report["not_checked"]]


def test_missing_support_is_a_note_but_a_dropped_system_message_is_an_error():
    report = checked(chatml("{{ m.content if m.role != 'system' }}"))
    dropped = {finding["probes"][0]: finding["severity"] for finding in found(report, "content-dropped")}
    assert dropped == {"system": "error", "tools": "note", "reasoning": "note"}


def test_a_template_may_take_arguments_as_text_and_reasoning_under_another_name():
    calls = "{% for c in m.tool_calls or [] %}{{ c.function.name + c.function.arguments }}{% endfor %}"
    report = checked(chatml("{{ tools | tojson if tools and loop.first }}{{ m.thinking }}{{ m.content }}" + calls))
    assert found(report, "content-dropped") == found(report, "tool-args-encoding") == []
    assert not any("probe" in entry["reason"] for entry in report["not_checked"])


@pytest.mark.parametrize("template", ["{% for %}", "{{ messages.a.b }}"])
def test_a_template_that_renders_nothing_is_one_error(template):
    assert [finding["severity"] for finding in found(checked({"template": template}), "template-error")] == ["error"]


def test_a_fault_of_every_chat_is_reported_once_with_its_probes_and_can_be_ignored():
    lane = {"model": {"stop_token_ids": [500]}}
    (finding,) = found(checked(lane), "stop-token-mismatch")
    assert finding["probes"][:3] == ["one turn", "system", "multi-turn"]
    assert found(checked(lane, ignored=["stop-token-mismatch"]), "stop-token-mismatch") == []


def test_the_summary_has_the_tokenizers_own_facts(hub):
    from transformers import AutoTokenizer

    real, summary = AutoTokenizer.from_pretrained(SMOL), checked(SMOL)["tokenizer"]
    assert (summary["size"], summary["template"], summary["template_family"]) == (
        len(real),
        real.chat_template,
        "ChatML",
    )
    assert {token["content"]: token["id"] for token in summary["added_tokens"]} == real.get_added_vocab()
    assert summary["stop_ids"] == [real.eos_token_id]

"""Tokenizers side by side. The expected figures come from transformers."""

import pytest

import inspector
from inspector.cli import main
from inspector.tokenizer.scripts import PASSAGES
from tests.support import GPT2, chat, real, saved_lines

T5 = "google-t5/t5-small"
TEXTS = {name: PASSAGES[name] for name in ("Latin (English)", "Cyrillic", "Chinese")}
ROWS = [{"text": text, "meta": {"language": name}} for name, text in TEXTS.items()]


def test_lost_text_and_bytes_are_counted_for_each_group(hub):
    found = inspector.audit(ROWS, T5, GPT2, group_by="meta.language").to_dict()["comparison"]
    for source, lane in zip((T5, GPT2), found["lanes"], strict=True):
        tokenizer = real(source)
        for group in lane["groups"]:
            text = TEXTS[group["group"]]
            encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
            spans = [*zip(encoded.input_ids, encoded.offset_mapping, strict=True)]
            lost = {
                at for token, span in spans if source == T5 and token == tokenizer.unk_token_id for at in range(*span)
            }
            split = {
                at for at in range(len(text)) if source == GPT2 and sum(at in range(*span) for _, span in spans) > 1
            }
            assert group["tokens_per_character"] == len(spans) / len(text)
            assert (group["unknown_share"], group["byte_share"]) == (len(lost) / len(text), len(split) / len(text))
            assert group["tokens_per_word"] == (None if "Chinese" in group["group"] else len(spans) / len(text.split()))
        assert lane["tokens"] == sum(group["tokens"] for group in lane["groups"])


def test_a_tokenizer_that_loses_text_is_not_called_the_cheapest(hub, tmp_path, capsys):
    rows = [{"text": TEXTS["Chinese"], "language": "<img src=x>\x1b[2J"}]
    flags = ["-t", T5, "-t", GPT2, "--group-by", "Language", "-o", str(tmp_path / "audit.html")]
    main(["audit", saved_lines(tmp_path / "a.jsonl", rows), *flags])
    said, page = " ".join(capsys.readouterr().out.split()), (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert "Lane B needs the fewest tokens among those that keep the text" in said
    assert "Lane A loses 9" in said
    assert ('aria-label="Tokens per character"' in page, "<img src=x>" in page, "\x1b" in said) == (True, False, False)


def test_the_figures_are_of_the_rows_own_text_whatever_the_template_or_the_limit():
    pair = {"prompt": "Name a knot.", "chosen": " Bowline.", "rejected": " Oak."}
    lanes = inspector.audit([chat("Hi", "Yo"), pair], {}, {"max_length": 4}).to_dict()["comparison"]["lanes"]
    assert lanes[0] == lanes[1]
    assert lanes[0]["characters"] == len("HiYo" + "".join(pair.values()))
    assert inspector.audit([pair]).to_dict()["comparison"] is None


@pytest.mark.parametrize(("column", "message"), [("lang", "no column `lang`"), ("id", "more than 1,000 values")])
def test_a_column_that_makes_no_groups_is_refused(column, message):
    with pytest.raises(inspector.InspectorError, match=message):
        inspector.audit([{"text": "a", "id": at} for at in range(1001)], group_by=column)

import re

import pytest

from inspector.core.errors import InspectorError
from inspector.tokenizer.scripts import PASSAGES, costs
from inspector.tokenizer.vocabulary import PAGE_SIZE, search
from tests.support import GPT2
from tests.tokenizer_files import engine_of


def test_text_is_found_as_it_reads_and_as_it_is_spelt_with_the_equal_piece_first(hub):
    engine = engine_of(GPT2)
    assert search(engine, " world").ids[0] == search(engine, "Ġworld").ids[0] == 995
    assert 2159 in search(engine, "WORLD").ids


def test_ids_come_in_the_order_typed():
    assert search(engine_of("builtin"), "[9, 3, 5-7, 99999999]", "id").ids == [9, 3, 5, 6, 7]


@pytest.mark.parametrize("mode", ["text", "id"])
@pytest.mark.parametrize(
    "printed",
    [
        "[995 13 -100]",
        "[-100, -100, 995, 13]",
        "tensor([[995,  13]], device='cuda:0')",
        "array([995, ..., 13], dtype=int64)",
        "{'input_ids': [995, 13], 'attention_mask': [1, 1]}",
        str([-100] * 500 + [995, 13]),
    ],
    ids=lambda printed: printed[:12],
)
def test_a_printed_list_gives_its_tokens(printed, mode):
    assert search(engine_of("builtin"), printed, mode).ids == [995, 13]


@pytest.mark.parametrize("typed", ["5-7", "5 - 7", "5..7", "7–5"])
def test_a_range_holds_both_ends(typed):
    assert search(engine_of("builtin"), typed, "id").ids == [5, 6, 7]


@pytest.mark.parametrize(("drawn", "token"), [("·world", 995), ("↵↵", 628), ("⇥", 197), ("‹U+00A0›", 1849)])
def test_a_token_is_found_as_the_lanes_draw_it(hub, drawn, token):
    assert search(engine_of(GPT2), drawn).ids[0] == token


def test_a_pattern_finds_what_pythons_re_finds():
    engine = engine_of("builtin")
    expected = [token for token in range(engine.codec.size) if re.search(r"^ [A-Z][a-z]+ing\Z", engine.text(token))]
    found = search(engine, "^ [A-Z][a-z]+ing$", "regex")
    assert expected and (found.total, found.ids) == (len(expected), expected[:PAGE_SIZE])


@pytest.mark.parametrize(
    ("query", "mode", "message"),
    [
        ("(", "regex", "RE2"),
        ("(a{999}){999}", "regex", "RE2"),
        ("five", "id", "Give ids"),
        ("a" * 501, "text", "Shorten"),
    ],
)
def test_a_bad_search_says_what_to_do(query, mode, message):
    with pytest.raises(InspectorError, match=message):
        search(engine_of("builtin"), query, mode)


def test_250_000_pieces_come_a_page_at_a_time_and_a_runaway_pattern_ends(tmp_path):
    (tmp_path / "vocabs.txt").write_text("".join(f'"{"a" * 40}{number}"\n' for number in range(250_000)))
    engine = engine_of(tmp_path / "vocabs.txt")
    assert search(engine, "", page=10**9) == (250_000, 249_950, list(range(249_950, 250_000)))
    assert search(engine, "(a+)+b", "regex").total == 0


def test_the_cost_of_a_script_is_the_real_tokenizers(hub):
    from transformers import AutoTokenizer

    real = AutoTokenizer.from_pretrained("google-t5/t5-small")
    for cost in costs(engine_of("google-t5/t5-small")):
        ids = real.encode(PASSAGES[cost.script], add_special_tokens=False)
        assert (cost.tokens, cost.unknown) == (len(ids), ids.count(real.unk_token_id))

"""The audit's short cut for comparing two loaders, held to the full comparison."""

import random
import re
import sys
import unicodedata
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from inspector.core.access import LOCAL
from inspector.core.case import Lane, parse_lane
from inspector.dataset.judging import judge_chunk
from inspector.dataset.records import record_of
from inspector.dataset.request import Request
from inspector.dataset.run import DataAudit
from inspector.dataset.transfer import packed, unpacked
from inspector.engines import load, other_reading
from inspector.engines.agreement import _MAYBE_NUMBER, Agreement, _merges_no_digit, agreement, ids_under
from tests.support import GPT2, SMOL, chat

PARTS = [
    "a",
    "It",
    "'s",
    "'",
    " ",
    "  ",
    "\n",
    "\n\n",
    "\t",
    "1",
    "20",
    "²",
    "½",
    "٣",
    "１",
    ".",
    "，",
    "。",
    "早",
    "é",
    "🦜",
]
# SmolLM2 has no token for the bytes 04 and F1.
ALL_PARTS = [*PARTS, "<|im_end|>", "\xa0", "\x85", "\u3000", "\r", "\x1c", "\x04", "\U00040000", "：", "\n\n3"]
TEXTS = st.lists(st.sampled_from(ALL_PARTS), max_size=14).map("".join)
QUICK = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


@cache
def readings(source):
    return load(Lane(tokenizer=source), LOCAL)[0], other_reading(Lane(tokenizer=source), LOCAL)


def agreed(one, other):
    return agreement(one, other, lambda codec: codec.to_data())


def test_only_pipelines_that_are_alike_are_said_to_agree(hub):
    assert (agreed(*readings(GPT2)), agreed(*readings(SMOL))) == (Agreement.ALWAYS, Agreement.BUT_FOR_NUMBERS)
    for overrides in ({"added_tokens": ["knot"]}, {"split_special_tokens": True}):
        changed = load(parse_lane({"tokenizer": GPT2, "overrides": overrides}), LOCAL)[0]
        assert agreed(changed, readings(GPT2)[1]) is Agreement.UNKNOWN
    assert agreed(readings(GPT2)[0], readings(SMOL)[0]) is Agreement.UNKNOWN


def test_no_number_is_taken_for_another_character():
    numbers = [letter for letter in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(letter)[0] == "N"]
    assert all(map(re.compile(_MAYBE_NUMBER).match, numbers))


def test_a_vocabulary_that_joins_digits_gets_no_short_cut(hub):
    models = [readings(source)[0].codec.to_data()[0].partition(',"model":')[2][:-1] for source in (SMOL, GPT2)]
    assert [*map(_merges_no_digit, models)] == [True, False]


def test_the_words_with_numbers_tell_what_the_whole_text_does(hub):
    chance, differing = random.Random(0), 0
    for _ in range(6000):
        text = "".join(chance.choices(ALL_PARTS, k=chance.randrange(24)))
        one, other = chance.sample(readings(SMOL), 2)
        own, expected = one.codec.encode(text), other.codec.encode(text).ids
        assert ids_under(other, Agreement.BUT_FOR_NUMBERS, text, own) == expected, text
        differing += own.ids != expected
    assert differing > 500


@cache
def plans(recipe):
    run = DataAudit([chat("Hi", "Yo")], Request([Lane(tokenizer=SMOL, recipe=recipe)]))
    fast = unpacked.__wrapped__(packed(run.plan))
    assert fast.planned_lanes[0].agreement is Agreement.BUT_FOR_NUMBERS
    return fast, replace(fast, planned_lanes=(replace(fast.planned_lanes[0], agreement=Agreement.UNKNOWN),))


@pytest.mark.parametrize("recipe", ["offsets", "separate"])
@settings(QUICK, max_examples=10)
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=4, max_size=8))
def test_an_audit_with_the_short_cut_equals_one_without(hub, recipe, pairs):
    rows = [row for prompt, answer in pairs for row in (chat(prompt, answer), {"prompt": prompt, "completion": answer})]
    fast, slow = (judge_chunk(plan, [*map(record_of, rows)]) for plan in plans(recipe))
    assert fast == slow

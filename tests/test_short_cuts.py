"""What makes an audit fast, each held to the plain way of doing the same."""

import json
import random

import pytest
import tokenizers
from tokenizers.normalizers import NFC, Replace
from tokenizers.pre_tokenizers import ByteLevel, Digits, Split

from inspector.core.access import LOCAL, Limits
from inspector.core.case import parse_lane
from inspector.core.rendering import RenderError, whole
from inspector.engines import load, split_rules
from inspector.engines.known_words import KnownWords, encodes_words_apart
from inspector.engines.pipeline_json import compacted, parsed, written
from inspector.engines.spelling import SpanTable, byte_level_bytes, spans_from_lengths
from inspector.inputs.rows import read_example
from inspector.pipeline.lanes import batches_of, built, judged
from inspector.templates import skeleton
from inspector.templates.lane_tokenizer import LaneTokenizer
from tests.real_templates import TEMPLATES, lane_for
from tests.support import GPT2, SMOL, chat

WORDS = ["a", "It's", " ", "  ", "\n", "\n\n", "20", ".", "早", "é", "e\u0301", "🦜", "\x04", "user", "assistant"]
WORDS += ['"', "\\", "<", "&", "/think", "<think>", "</think>", "<|im_end|>", "<|im_start|>", "<|endoftext|>", "<x>"]


def random_text(chance, most=8):
    return "".join(chance.choices(WORDS, k=chance.randrange(most)))


@pytest.mark.parametrize("source", [GPT2, SMOL])
@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"split_special_tokens": True},
        {"added_tokens": [{"content": "<x>", "normalized": False}, {"content": "a<x>a", "normalized": False}]},
        {"added_tokens": [{"content": "<x>", "normalized": False, "single_word": True}]},
        {"added_tokens": [{"content": "<x>", "normalized": False, "lstrip": True, "rstrip": True}]},
        {"added_tokens": [{"content": "<x>", "normalized": False, "lstrip": True}, {"content": "  "}]},
        {"added_tokens": [{"content": "a a"}]},
        {"added_tokens": [{"content": "<x>", "normalized": True}, {"content": ">a", "normalized": False}]},
    ],
)
def test_texts_that_share_words_get_the_ids_that_the_library_gives_each(hub, source, overrides):
    codec = load(parse_lane({"tokenizer": source, "overrides": overrides}), LOCAL)[0].codec
    library, chance = tokenizers.Tokenizer.from_str(codec.to_data()[0]), random.Random(0)
    library.encode_special_tokens = "split_special_tokens" in overrides
    for _ in range(300):
        opening = random_text(chance) + chance.choice(["", "a<x>", " <x>", "<|endoftext|>"])
        texts = [opening + chance.choice(["", "a"]) + random_text(chance) for _ in range(3)]
        for text, encoded in zip(texts, codec.encode_all(texts), strict=True):
            assert encoded.ids == library.encode(text, add_special_tokens=False).ids, texts
            assert encoded == codec.encode(text)
            pieces = [*map(codec.token_bytes, encoded.ids)]
            if b"".join(pieces) == text.encode():
                assert encoded == spans_from_lengths(text, encoded.ids, map(len, pieces))


def _split(rule):
    return [Split(tokenizers.Regex(rule), "isolated"), ByteLevel(add_prefix_space=False, use_regex=False)]


@pytest.mark.parametrize(
    ("splits", "normalizer", "is_apart"),
    [
        *((_split(rule), NFC(), True) for rule in (split_rules.GPT4O, split_rules.LLAMA3, split_rules.QWEN2)),
        ([Digits(individual_digits=True), ByteLevel(add_prefix_space=False)], None, True),
        ([ByteLevel(add_prefix_space=False, use_regex=False)], None, False),
        (_split(r"\S+ ?"), None, False),
        (_split(split_rules.QWEN2)[::-1], None, False),
        (_split(split_rules.QWEN2), Replace("a a", "aa"), False),
    ],
)
def test_words_are_encoded_apart_only_where_the_library_would_cut_there(splits, normalizer, is_apart):
    """The vocabulary is learnt from uncut text, so it has a merge for each wrong cut to break."""
    chance = random.Random(0)
    texts = ["".join(chance.choices([*WORDS, *[" ", "a"] * 9, "'s", "\r", "\u0301"], k=30)) for _ in range(400)]
    library = tokenizers.Tokenizer(tokenizers.models.BPE())
    library.pre_tokenizer = ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=900, initial_alphabet=ByteLevel.alphabet(), show_progress=False)
    library.train_from_iterator(texts, trainer)
    library.pre_tokenizer, library.normalizer = tokenizers.pre_tokenizers.Sequence(splits), normalizer
    spans = SpanTable(900, lambda token: byte_level_bytes(library.id_to_token(token)))
    words, expected = KnownWords(library, spans), [encoding.ids for encoding in library.encode_batch(texts)]
    assert encodes_words_apart(library) == is_apart
    assert (words.ids(texts[:200]) + words.ids(texts[200:]) == expected) == is_apart


def located(tokenizer, row):
    try:
        found = tokenizer.for_another_example().locate(read_example(row, Limits()).variants[0])
    except RenderError as error:
        return str(error)
    return found.layout, found.renderings, found.dropped, found.generation_spans, found.approximations


def random_chat(chance):
    def text():
        return random_text(chance, 4).strip() or "a"

    turns = [text() for _ in range(chance.choice([2, 2, 3, 4]))]
    return chat(*turns, system=chance.choice([None, text()]))


@pytest.mark.parametrize("path", TEMPLATES)
def test_a_skeleton_finds_what_the_marks_do(shared, path, monkeypatch):
    chance, tokenizer = random.Random(path.stem), LaneTokenizer(parse_lane(lane_for(path)), LOCAL)
    rows = [random_chat(chance) for _ in range(12)]
    fast = [located(tokenizer, row) for row in rows]
    monkeypatch.setattr(skeleton, "_gaps", lambda renderer, roles: ())
    for row, found in zip(rows, fast, strict=True):
        assert found == located(tokenizer, row), json.dumps(row)


@pytest.mark.parametrize(
    ("written", "fits"),
    [("m.content", True), ("m.content | upper", False), ("m.content * 2", False), ("m.content[:2]", False)],
)
def test_a_skeleton_fits_only_a_template_that_writes_each_message_once_as_it_is(written, fits):
    template = "{% for m in messages %}[{{ " + written + " }}]{% endfor %}"
    renderer = LaneTokenizer(parse_lane({"template": template}), LOCAL).renderer()
    plain = read_example(chat("Name a knot.", "Bowline."), Limits()).variants[0]
    segments = skeleton.plain_segments(renderer, plain, renderer.text(whole(plain)))
    assert (segments and [segment[:2] for segment in segments]) == ([(1, 13), (15, 23)] if fits else None)


@pytest.mark.parametrize("first", ["a", " ", '"', "#version"])
def test_merges_come_back_from_their_shorter_spelling(first):
    model = tokenizers.models.BPE({first: 0, "b": 1, first + "b": 2}, [(first, "b")])
    pipeline = written(tokenizers.Tokenizer(model))
    assert written(parsed(compacted(pipeline))) == pipeline
    assert (compacted(pipeline) == pipeline) == (first in (" ", "#version"))


def test_markers_are_found_among_any_ids():
    engine, chance = load(parse_lane({"overrides": {"added_tokens": ["<x>"]}}), LOCAL)[0], random.Random(0)
    size = engine.codec.size
    pool = [*engine.marker_ids, *range(300, 320), -1, -100, -size - 1, size, 2**40]
    for _ in range(500):
        ids = chance.choices(pool, k=chance.randrange(6))
        assert engine.marker_positions(ids) == [at for at, token in enumerate(ids) if token in engine.marker_ids]


@pytest.mark.parametrize("source", ["builtin", SMOL])
def test_rows_that_share_template_text_get_the_findings_that_each_gets_alone(hub, source):
    chance = random.Random(0)
    template = (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{{ eos_token if m.content[-1:] == '.' }}{% endfor %}"
    )
    rows = [chat(random_text(chance), random_text(chance)) for _ in range(60)]
    for lane in ({"tokenizer": source}, {"tokenizer": source, "template": template}):
        tokenizer = LaneTokenizer(parse_lane(lane), LOCAL)
        examples = [read_example(row, Limits()) for row in rows]
        together = judged(tokenizer, [*batches_of(tokenizer, examples)])
        for example, result in zip(examples, together, strict=True):
            own = LaneTokenizer(parse_lane(lane), LOCAL)
            (alone,) = judged(own, [built(own, example)])
            assert [(it.message, it.tokens) for it in result.findings] == [
                (it.message, it.tokens) for it in alone.findings
            ]
        assert {it.rule for result in together for it in result.findings} & {"marker-split", "special-in-content"}

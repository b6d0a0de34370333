"""Whether tags lie on their words, and a span on its answer."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from inspector.core.finding import Finding
from inspector.core.fix import Fix
from inspector.core.printable import count, quote
from inspector.core.sequence import IGNORED
from inspector.core.spelling import letters_of, sides_of
from inspector.core.targets import Span, Tags, WrittenAnswer
from inspector.rules.document import Document, one, others
from inspector.rules.needs import task_in
from inspector.rules.rule import Explanation, NotChecked, document_rule

_BY_WORD_IDS = (
    "Give each word's tag to its first piece, and -100 to all other tokens: `words = encoded.word_ids()`, then "
    "`[-100 if word in (None, before) else tags[word] for before, word in zip([None, *words], words)]`."
)
_OFF_WORDS = "the tags do not follow the words"


@document_rule(
    "tags-misaligned",
    Explanation(
        what="The labels do not follow the words. They are laid on the tokens by position, are off by the start "
        "token, stand on special tokens or padding, or repeat a `B-` tag on a word's later pieces.",
        why="A word can be several tokens. From the first such word on, each tag is learnt for another word.",
        fine="Later pieces have -100 or the `I-` tag, or repeat a tag in a scheme with no `B-`.",
        fix=_BY_WORD_IDS,
        # "Wollongong is warm", in three pieces and two.
        example={"input_ids": [101, 160, 12666, 4553, 4553, 1110, 3258, 102], "labels": [-100, 7, 0, 0] + [-100] * 4},
        lane={"tokenizer": "dslim/bert-base-NER"},
    ),
    needs=[task_in("tags")],
    gives_way_to=["pretokenized-resplit"],
)
def tags_misaligned(document: Document) -> Finding | None:
    tags = document.sequence.target
    assert isinstance(tags, Tags)
    if tags.written is None:
        words = [word.tokens for word in tags.words if word.tokens] or [*_guessed_words(document)]
        return _by_position(document, tags, words) or _off_words(document, tags, words)
    if tags.written != len(tags.words):
        message = f"The row has {count(len(tags.words), 'word')} and {count(tags.written, 'tag')}. Each word needs one."
        advice = "Mend the row. Words that hold a space, or a split that drops empty words, are the usual causes."
        return Finding("error", "the row has not one tag for each word", message, advice=advice, kind="count")
    return None


def _guessed_words(document: Document) -> Iterator[range]:
    """Only what is certain to be one word is taken for one."""
    sequence, engine = document.sequence, document.engine
    texts = [*map(engine.text, sequence.ids)]
    marks_starts = any(text.startswith(" ") for text in texts)

    def continues(at: int) -> bool:
        if "WordPiece" in engine.algorithm:
            return texts[at].startswith("##")
        # Scripts without letter case often have no spaces either.
        return marks_starts and all(letter.lower() != letter.upper() for letter in (texts[at - 1][-1:], texts[at][:1]))

    for side in sides_of(engine, sequence.ids):
        starts = [at for at in side if at == side.start or not continues(at)]
        yield from (range(*edges) for edges in pairwise([*starts, side.stop]) if edges[0] not in sequence.inserted)


def _by_position(document: Document, tags: Tags, words: Sequence[range]) -> Finding | None:
    """The labels are one unbroken run, which covers later pieces and ends before the words do."""
    run = sorted(tags.captions)
    if not (run and words) or run[-1] - run[0] + 1 != len(run) or run[0] > words[0].start:
        return None
    bare = [word for word in words if word.start > run[-1] and word.start not in document.sequence.cut]
    split = next((word for word in words if len(word) > 1 and word[1] in tags.captions), None)
    if not (bare and split) or (tags.words and len(run) not in (len(tags.words), len(tags.words) + 1, len(words))):
        return None
    message = (
        f"The {count(len(run), 'tag')} lie on the first {len(run):,} tokens, as if each word were one token. "
        f"{_word(document, split)} is {len(split)}, so {document.token(split[1])} gets the next word's tag, "
        f"{quote(tags.captions[split[1]])}, and {_word(document, bare[0])} gets none."
    )
    return Finding("error", _OFF_WORDS, message, range(split[1], bare[-1].stop))


def _off_words(document: Document, tags: Tags, words: Sequence[range]) -> Finding | None:
    tagged = [word for word in words if any(at in tags.captions for at in word)]
    # A process reward model has a label at the end of each step only, whatever token that is.
    is_sparse = 2 * len(tagged) < len(words) and not document.engine.is_encoder
    if is_sparse:
        return None
    if strays := sorted({*tags.captions}.difference(*words)):
        at = strays[0]
        what = "padding" if document.sequence.inserted.get(at) == "padding" else "special token"
        is_shifted = bool(words) and at < words[0].start and words[-1].start not in tags.captions
        message = f"The {what} {document.token(at)} has the tag {quote(tags.captions[at])}, and belongs to no word."
        message += " The last word has none, so each tag may stand one token early." * is_shifted
        return Finding("error", _OFF_WORDS, message + others(len(strays), "token"), one(at))
    is_on_last_pieces = len(tagged) == len(words) and not any(at in tags.captions for it in words for at in it[:-1])
    if is_on_last_pieces:
        return None
    if late := [word for word in tagged if word.start not in tags.captions]:
        at = next(at for at in late[0] if at in tags.captions)
        message = (
            f"{_word(document, late[0])} has no tag on its first piece, and {quote(tags.captions[at])} on a later."
        )
        return Finding("error", _OFF_WORDS, message + others(len(late), "word"), late[0])
    return _later_pieces(document, tags, tagged)


def _later_pieces(document: Document, tags: Tags, words: Sequence[range]) -> Finding | None:
    def later(word: range) -> list[str]:
        # BERT's authors gave later pieces the tag X.
        return [tags.captions[at] for at in word[1:] if tags.numbers[at] != IGNORED and tags.captions[at] != "X"]

    def disagrees(word: range) -> bool:
        if tags.has_names:
            return len({name.split("-", 1)[-1] for name in (tags.captions[word.start], *later(word))}) > 1
        return len({*later(word)[:-1]}) > 1  # The last piece may have a tag that ends the entity.

    def spelt(word: range) -> str:
        names = ", ".join(quote(tags.captions[at]) for at in word[:6] if at in tags.captions)
        return f"The pieces of {_word(document, word)} have the tags {names}."

    if mixed := [*filter(disagrees, words)]:
        return Finding("error", _OFF_WORDS, f"{spelt(mixed[0])}{others(len(mixed), 'word')}", mixed[0])
    if repeated := [word for word in words if any(name.startswith("B-") for name in later(word))]:
        message = f"{spelt(repeated[0])} Each `B-` begins a new entity, so one is learnt and counted as several."
        return Finding(
            "warning",
            "a word's later pieces repeat its `B-` tag",
            message + others(len(repeated), "word"),
            repeated[0],
            advice="Give a word's later pieces -100, or the `I-` tag of the same kind.",
            kind="repeated",
        )
    return None


def _word(document: Document, tokens: range) -> str:
    return quote(document.engine.spelling(document.sequence.ids[tokens.start : tokens.stop]).replace("##", "").strip())


@document_rule(
    "span-misplaced",
    Explanation(
        what="The start and end positions do not spell the row's answer, are reversed, or lie in the question, on a "
        "separator or on padding. Or a row's `answer_start` does not point at its answer.",
        why="The model learns to pick other words than the answer, and the loss falls all the same.",
        fine="Both are on the first token, for no answer or one outside the window. The span is wider only because "
        "the answer ends inside a token.",
        fix="Take the offsets from the very text that is encoded: strip or change a passage before `answer_start` "
        "is worked out, and not after. Give both positions the first token if the window lacks a part of the answer.",
        example={
            "question": "Where?",
            "context": "It went to Lima.",
            "answers": {"text": ["Lima"], "answer_start": [8]},
        },
    ),
    needs=[task_in("span")],
)
def span_misplaced(document: Document) -> Finding | None:
    span, sequence, engine = document.sequence.target, document.sequence, document.engine
    assert isinstance(span, Span)
    if document.example.given is None:
        return _off_its_text(span.written) if span.written else None
    first, last, sides = span.first, span.last, sides_of(engine, sequence.ids)
    is_start_token = first < len(sequence) and sequence.ids[first] == engine.special_id("cls_token")
    if max(first, last) >= len(sequence) or (first == last and (first == 0 or is_start_token)):
        return None
    positions = f"The span runs from {document.token(first)} to {document.token(last)}"
    tokens, side = range(min(first, last), max(first, last) + 1), next((it for it in sides if first in it), range(0))
    if first > last:
        return Finding("error", "the answer ends before it starts", f"{positions}, backwards.", tokens, kind="reversed")
    if last not in side or first in sequence.inserted or last in sequence.inserted:
        message = f"{positions}, and so not within the passage. A window that ends inside the answer often does that."
        return Finding("error", "the answer's span leaves the passage", message, tokens, kind="outside")
    if side == _question(document, sides):
        message = f"{positions}, which is in the question. Offsets start again at 0 in each of the two texts."
        return Finding("error", "the answer's span lies in the question", message, tokens, kind="question")
    if span.answers is None:
        raise NotChecked("the row's answer is not known, so only the place of the span is checked")
    if any(_spells(document, tokens, answer) for answer in span.answers):
        return None
    wanted = f"the row's answer is {quote(span.answers[0])}" if span.answers else "the row has no answer"
    spelt = engine.codec.decode(sequence.ids[first : last + 1]).strip().removeprefix("##")
    message = f"The span spells {quote(spelt)}, and {wanted}."
    return Finding("error", "the span that is trained is not the answer", message, tokens)


def _question(document: Document, sides: list[range]) -> range | None:
    asking = [it for it in sides if document.engine.text(document.sequence.ids[it[-1]]).strip() in ("?", "？")]
    if len(sides) != 2:
        return None
    shorter = min(sides, key=len)
    return shorter if shorter in asking or (not asking and shorter is sides[0]) else None


def _spells(document: Document, tokens: range, answer: str) -> bool:
    """Neither its first token nor its last could go."""
    engine, ids = document.engine, document.sequence.ids[tokens.start : tokens.stop]
    wanted = letters_of(engine, document.tokenizer.encode(answer).ids)
    if any(map(engine.is_unknown, ids)):
        return True
    ids = tuple(token for token in ids if engine.text(token).strip())
    whole, *shorter = (letters_of(engine, part) for part in (ids, ids[1:], ids[:-1]))
    return wanted in whole and not any(wanted in part for part in shorter)


def _off_its_text(answer: WrittenAnswer) -> Finding | None:
    text, start, passage = answer[:3]
    found = passage[max(start, 0) : start + len(text)]
    if found == text:
        return None
    message = f"At `answer_start` {start:,} the passage has {quote(found)}, and the answer is {quote(text)}."
    places = [at for at in (passage.rfind(text, 0, max(start, 0) + len(text)), passage.find(text, start)) if at >= 0]
    nearest = min(places, key=lambda at: abs(at - start), default=None)
    message += " That is nowhere in the passage." if nearest is None else f" That stands at {nearest:,}."
    code, is_only_one = "answer_start = context.index(answer)", passage.count(text) == 1
    fixes = (
        [Fix("move `answer_start` to the answer", code, fields={answer.field: nearest}, repairs=is_only_one)]
        if answer.field and nearest is not None
        else []
    )
    return Finding("error", "`answer_start` does not point at the answer", message, None, fixes.copy, kind="offset")

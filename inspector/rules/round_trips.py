"""Whether text survives becoming ids, and ids survive becoming text."""

from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from inspector.core.batch import Batch
from inspector.core.case import AddedToken
from inspector.core.engine import Engine
from inspector.core.finding import Finding, Severity
from inspector.core.fix import Fix, Goal
from inspector.core.overlap import first_difference
from inspector.core.printable import listing, quote
from inspector.core.sequence import IGNORED
from inspector.core.spelling import folded
from inspector.rules import common_fixes, samples
from inspector.rules.document import REPLY_ROLES, Document, documents_of, one, others, place, spelt
from inspector.rules.needs import SOURCE_WORDS, TEXT_OR_WORDS
from inspector.rules.rule import Explanation, NotChecked, batch_rule, document_rule

_LOSSES = {
    "vanishes": "text vanishes in encoding",
    "unknown": "text becomes the unknown token",
    "swallowed": "a marker swallows whitespace",
}


class _Loss(NamedTuple):
    position: int
    character: int
    text: str


@document_rule(
    "lossy-encoding",
    Explanation(
        what="Text becomes the unknown token, or vanishes in encoding.",
        why="The model cannot read or learn what its ids do not hold: braces under T5, collapsed whitespace, a byte "
        "without a token, a newline that a marker swallows.",
        fine="Lower-casing and Unicode normalisation that the model is built on, WordPiece's spacing, strip flags that "
        "it was trained with, and a character spread over byte tokens.",
        fix="Add the tokens, replace the characters, or choose a vocabulary that covers them.",
        example=samples.CHAT,
        lane={"overrides": {"added_tokens": [{"content": "<|im_end|>", "special": True, "rstrip": True}]}},
    ),
    Goal.ALL_TEXT,
    needs=[TEXT_OR_WORDS],
    gives_way_to=["text-damaged"],
)
def lossy_encoding(document: Document) -> Finding | None:
    if document.sequence.overwritten:
        raise NotChecked("the trainer splices two encodings, so text may be lost that the tokenizer can encode")
    target = document.sequence.target
    if vanished := [word for word in (target.words if target else ()) if not word.tokens]:
        message = (
            f"The word {quote(vanished[0].text)} gets no token. Its tag is not trained, and in prediction there is one "
            f"tag fewer than there are words.{others(len(vanished), 'word')}"
        )
        advice = "Remove such words together with their tags, or replace them with the unknown token."
        return Finding("warning", "a word vanishes in encoding", message, advice=advice, kind="word")
    losses = [*_losses(document)]
    if not losses:
        return None
    sequence, engine = document.sequence, document.engine
    in_answers = [loss for loss in losses if (s := document.segment_at(loss.character)) and s.role in REPLY_ROLES]
    at, character, lost = (in_answers or losses)[0]
    where = f"{quote(lost)} in {place(document.segment_at(character))}"
    if at >= len(sequence):
        kind, message = "vanishes", f"{where} gets no token."
    elif engine.is_unknown(sequence.ids[at]):
        kind, message = "unknown", f"{where} becomes the unknown token {document.token(at)}."
    elif _swallows(document, at):
        kind, message = "swallowed", f"{where} is swallowed by the strip flag of {document.token(at)}."
    else:
        kind, message = "vanishes", f"{where}, at {document.token(at)}, is in no token."
    message += f" The model {'cannot learn to write' if in_answers else 'never sees'} it." + others(
        len(losses), "place"
    )
    tokens = one(min(at, len(sequence) - 1)) if sequence.ids else None
    severity: Severity = "error" if in_answers else "warning"
    return Finding(severity, _LOSSES[kind], message, tokens, lambda: _fixes(document, losses), kind=kind)


def _losses(document: Document) -> Iterator[_Loss]:
    """Compares each group of tokens with the text since the group before it."""
    sequence, engine, text = document.sequence, document.engine, document.sequence.text
    positions = sequence.text_positions
    ids = [sequence.ids[at] for at in positions] if sequence.inserted else sequence.ids
    if document.tokenizer.has_spelt(text, ids) or engine.spelling(ids) == text:
        return
    done, group, drops_spaces = 0, "", "WordPiece" in engine.algorithm
    for at, following in zip(positions, [*positions[1:], None], strict=False):
        end = sequence.ends[at]
        group += engine.text(sequence.ids[at])
        if following is not None and sequence.starts[following] < end:
            continue
        source = text[done:end]
        if group != source and not (drops_spaces and _is_lowered(source, group) and not _swallows(document, at)):
            yield from _lost_in(document, at, done, end, group.encode(errors="surrogateescape").decode(errors="ignore"))
        done, group = max(done, end), ""
    yield from _lost_in(document, len(sequence), done, len(text), "")


def _is_lowered(source: str, spelling: str) -> bool:
    """The usual word under BERT, which is not worth a search letter by letter."""
    return source.isascii() and source.lstrip(" ").lower() == spelling.lstrip(" ").lower()


def _lost_in(document: Document, position: int, start: int, end: int, spelling: str) -> Iterator[_Loss]:
    sequence, engine = document.sequence, document.engine
    source = sequence.text[start:end]
    if position < len(sequence) and engine.is_unknown(sequence.ids[position]):
        begin = min(max(start, sequence.starts[position]), end)
        if source.strip() != engine.text(sequence.ids[position]) and document.segment_at(max(end - 1, begin)):
            yield _Loss(position, max(end - 1, begin), sequence.text[begin:end].strip() or source)
        return
    swallows = position < len(sequence) and _swallows(document, position)
    if swallows and _was_published_so(document, position):
        return
    remaining, lost = folded(spelling), []
    for offset, letter in enumerate(source):
        wanted = folded(letter)
        if (found := remaining.find(wanted)) >= 0:
            remaining = remaining[found + len(wanted) :]
        elif swallows or _matters(document, start + offset):
            lost.append(start + offset)
    if lost:
        yield _Loss(position, lost[0], "".join(sequence.text[at] for at in lost))


def _matters(document: Document, character: int) -> bool:
    letter, segment = document.sequence.text[character], document.segment_at(character)
    if segment is None:
        return False
    if not letter.isspace():
        return letter in document.engine.codec.normalize(letter)
    if "WordPiece" in document.engine.algorithm:
        # It keeps no whitespace at all, which matters only in text that the model must write.
        return letter != " " and segment.role in REPLY_ROLES
    if letter != " ":
        return True
    # T5's added tokens, like its words, stand apart without a space of their own.
    stands_apart = document.engine.marker_pattern.match(document.sequence.text, character + 1)
    return not stands_apart and character not in (0, len(document.sequence.text) - 1, *document.sequence.joins)


def _swallows(document: Document, position: int) -> bool:
    flags = document.engine.added.get(document.sequence.ids[position])
    return flags is not None and (flags.lstrip or flags.rstrip)


def _was_published_so(document: Document, position: int) -> bool:
    spelling = document.engine.text(document.sequence.ids[position])
    return all(token.content != spelling for token in document.tokenizer.lane.overrides.added_tokens)


def _fixes(document: Document, losses: list[_Loss]) -> Iterator[Fix]:
    sequence, tokens = document.sequence, {}
    for at, _, lost in losses:
        if at < len(sequence) and _swallows(document, at):
            flags = document.engine.added[sequence.ids[at]]
            tokens[flags.content] = flags.model_copy(update={"lstrip": False, "rstrip": False})
        else:
            tokens |= {letter: AddedToken(content=letter, normalized=False) for letter in lost if letter != " "}
    if tokens and len(tokens) <= 50:
        exist = all(text in document.engine.added_ids for text in tokens)
        summary = f"{'turn off the strip flags of' if exist else 'add tokens for'} {listing([*map(quote, tokens)])}"
        yield common_fixes.with_tokens(document.tokenizer, [*tokens.values()], summary)


@document_rule(
    "retokenization-drift",
    Explanation(
        what="Ids are decoded and encoded again, and come back different.",
        why="A model can sample a split that the tokenizer would never choose. Trained on the re-encoded ids, it is "
        "updated for tokens that it did not generate, which biases reinforcement learning.",
        fine="The ids are passed on untouched; the rule runs only with the option `reencode`.",
        fix="Carry the ids from the sampler to the trainer.",
        example={"input_ids": [*samples.PROMPT_IDS, *samples.ANSWER_IDS], "labels": [IGNORED] * 3 + samples.ANSWER_IDS},
        lane={"options": {"reencode": True}},
    ),
    of_set_up=True,
)
def retokenization_drift(document: Document) -> Finding | None:
    sequence, engine = document.sequence, document.engine
    if not document.batch.facts.reencodes:
        return None
    positions = sequence.text_positions
    prefix, suffix = engine.wrapping.prefix, engine.wrapping.suffix
    if tuple(sequence.ids[at] for at in positions[: len(prefix)]) == prefix:
        positions = positions[len(prefix) :]
    if suffix and tuple(sequence.ids[at] for at in positions[-len(suffix) :]) == suffix:
        positions = positions[: -len(suffix)]
    given = [sequence.ids[at] for at in positions]
    again = document.tokenizer.encode(engine.codec.decode(given)).ids
    if again == given:
        return None
    head, before, after = first_difference(given, again)
    message = (
        f"Decoded and encoded again, {spelt(engine, before)} becomes {spelt(engine, after)}. The trainer scores "
        "tokens that the model did not generate."
    )
    changed = positions[head : head + len(before)] or positions[-1:]
    fix = Fix(
        "pass the ids on untouched", "input_ids = sampled_ids  # not tokenizer(text)", {"options": {"reencode": False}}
    )
    return Finding(
        "error",
        "the ids change when they are encoded again",
        message,
        range(changed[0], changed[-1] + 1),
        lambda: [fix],
    )


@batch_rule(
    "pretokenized-resplit",
    Explanation(
        what="A list of vocabulary pieces is passed as words, and is split a second time.",
        why="`is_split_into_words=True` expects words. It cuts `##5` into `#`, `#`, `5`, so the ids are "
        "wrong and a row "
        "that was cut to length outgrows its limit.",
        fine="Real words that split into pieces, and literal text that starts with hash signs.",
        fix="Look the pieces up with `convert_tokens_to_ids`.",
        example={"tokens": ["241", "##5", "人"]},
        lane={"tokenizer": "google-bert/bert-base-uncased", "max_length": 6},
    ),
    needs=[SOURCE_WORDS],
)
def pretokenized_resplit(batch: Batch) -> Finding | None:
    # The readings of one list share its words, and so its fault.
    return next(
        filter(None, (_resplit(document) for document in documents_of(batch) if document.has_source_words)), None
    )


def _resplit(document: Document) -> Finding | None:
    sequence, engine, limit = document.sequence, document.engine, document.batch.facts.limit
    words = {segment: sequence.text[segment.start : segment.end] for segment in sequence.layout.segments}
    ids = {segment: token for segment, word in words.items() if (token := engine.token_id(word)) is not None}
    if len(ids) < len(words) or not any(_has_mark(engine, words[segment], token) for segment, token in ids.items()):
        return None
    for segment, word in words.items():
        tokens = sequence.overlapping(segment.start, segment.end)
        if (pieces := [sequence.ids[at] for at in tokens if at not in sequence.inserted]) != [ids[segment]]:
            placed = [(sequence.starts[at], sequence.ids[at]) for at in sorted(sequence.inserted)]
            placed += [(own.start, token) for own, token in ids.items()]
            looked_up = [token for _, token in sorted(placed, key=itemgetter(0))]
            message = (
                f"{quote(word)} is the vocabulary piece {ids[segment]}. As a word it is encoded again, as "
                f"{spelt(engine, pieces)}."
            )
            if len(sequence) != len(looked_up):
                message += f" The row has {len(sequence):,} tokens instead of {len(looked_up):,}"
                message += f", over the limit of {limit:,}." if limit and len(sequence) > limit else "."
            code = "input_ids = tokenizer.convert_tokens_to_ids(tokens)  # and add the special tokens"
            fix = Fix("look the pieces up", code, fields={(): {"input_ids": looked_up}})
            headline = "vocabulary pieces are split a second time"
            return document.placed(Finding("error", headline, message, tokens, [fix].copy))
    return None


def _has_mark(engine: Engine, word: str, token: int) -> bool:
    """A run of hash signs is text, and so is `é`, although a byte-level vocabulary spells a byte that way."""
    if "WordPiece" in engine.algorithm:
        return word.startswith("##") and bool(word.strip("#"))
    return engine.text(token)[:1].isspace() and not word[:1].isspace()

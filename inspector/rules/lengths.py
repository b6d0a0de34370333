"""What a length limit, or a trainer's admission rules, take away."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from inspector.core.batch import Batch, Dropped
from inspector.core.finding import Drop, Finding
from inspector.core.fix import Fix, Goal
from inspector.core.markers import family
from inspector.core.printable import count, quote
from inspector.core.row_fixes import towards_kept
from inspector.core.sequence import ReplyTokens, TokenSequence
from inspector.core.targets import Choice, Span
from inspector.rules import common_fixes, samples
from inspector.rules.document import REPLY_ROLES, Document, one, place
from inspector.rules.needs import CUT_TEXT, LABELS, TRAINED_OR_ASKED, TRAINING_OR_SPAN
from inspector.rules.rule import Explanation, batch_rule, document_rule


@batch_rule(
    "row-dropped",
    Explanation(
        what="The recipe does not admit this row.",
        why="Trainers drop rows quietly: an empty answer, an unmapped role, turns out of order, the wrong "
        "shape for the "
        "stage, or too many tokens. A dataset can lose most of itself.",
        fine="You meant to filter such rows out.",
        fix="Correct the column or role mapping, the stage, or the row.",
        example={"messages": [{"role": "human", "content": "Name a knot."}, {"role": "gpt", "content": "Bowline."}]},
    ),
    Goal.KEPT_ROW,
)
def row_dropped(batch: Batch) -> Finding | None:
    failure = batch.failure
    if not isinstance(failure, Dropped):
        return None
    fixes = (*failure.fixes, *towards_kept(batch.example))
    return replace(dropped_finding(failure.drop, failure.message, fixes), advice=failure.advice)


def dropped_finding(drop: Drop, message: str, fixes: Sequence[Fix] = ()) -> Finding:
    headline = f"the row is dropped: {drop.cause}"
    return Finding("error", headline, message, fixes=lambda: fixes, drop=drop, rule=row_dropped.name)


@batch_rule(
    "pair-identical",
    Explanation(
        what="After truncation, chosen and rejected have the same ids, or two choices of a question have.",
        why="The pair holds no preference, so its loss is constant and its gradient is zero.",
        fine="The two share an opening and differ inside the limit.",
        fix="Raise the limit, or drop the pair.",
        example={
            "prompt": "Which way?",
            "chosen": " Past the market, then left.",
            "rejected": " Past the market, then right.",
        },
        lane={"max_length": 9},
    ),
    Goal.HIGHER_LIMIT,
)
def pair_identical(batch: Batch) -> Iterator[Finding]:
    yield from _equal_choices(batch)
    for chosen, rejected in batch.linked("pair"):
        if (ids := _read(chosen)) != _read(rejected):
            continue
        message = f"Chosen and rejected are the same {count(len(ids), 'token')}, so the pair teaches nothing."
        if chosen.source and rejected.source:
            is_cut = chosen.ids != rejected.ids
            message += (
                " They differ only in what the limit cuts off." if is_cut else " They are the same before any cut."
            )
        name = chosen.name if len(batch.sequences) > 2 else None
        yield Finding("warning", "chosen and rejected are identical", message, fixes=_raised(batch), sequence=name)


def _equal_choices(batch: Batch) -> Iterator[Finding]:
    """Wrong choices that were equal all along only fill a question up."""
    seen: dict[tuple[object, ...], TokenSequence] = {}
    leaders, found = batch.leaders, dict[str, tuple[str, str]]()
    for choice in (it for it in batch.sequences if isinstance(it.target, Choice)):
        question = leaders.get(choice.name, choice.name)
        other = seen.setdefault((question, *_read(choice)), choice)
        is_right = any(isinstance(it.target, Choice) and it.target.is_right for it in (other, choice))
        if other is not choice and (is_right or (choice.is_cut and other.ids != choice.ids)):
            message = f"{other.name} and {choice.name} are the same {count(len(_read(choice)), 'token')}"
            message += ", and differ only in what the limit cuts off" * (other.ids != choice.ids and choice.is_cut)
            found.setdefault(question, (choice.name, f"{message}. The model cannot tell them apart."))
    for name, message in found.values():
        headline = "two choices of a question are identical"
        yield Finding("warning", headline, message, fixes=_raised(batch), sequence=name, kind="choices")


def _read(sequence: TokenSequence) -> list[int]:
    positions = sequence.kept(range(len(sequence)))
    return [sequence.ids[at] for at in positions if sequence.inserted.get(at) != "padding"]


@document_rule(
    "truncated-all-labels",
    Explanation(
        what="The length limit cuts off every trained token of the answer.",
        why="The row teaches no answer, and a batch of such rows has a loss of zero or NaN.",
        fine="The trainer drops, splits or wraps long rows.",
        fix="Raise the limit, shorten the prompt, or drop the row and count it.",
        example=samples.CLEAN_SEAM,
        lane={"max_length": 6},
    ),
    Goal.HIGHER_LIMIT,
    needs=[LABELS],
)
def truncated_all_labels(document: Document) -> Finding | None:
    sequence = document.sequence
    if not sequence.is_cut:
        return _cut_before_reply(document)
    answers = (
        [at for reply in document.targets for at in reply.with_closer] if document.targets else range(len(sequence))
    )
    targets = [at for at in answers if at and sequence.is_trained(at)]
    # Nothing predicts the first token that is kept.
    first = next((at for at in range(len(sequence)) if at not in sequence.cut), None)
    if not targets or any(at not in sequence.cut and at != first for at in targets):
        return None
    rest = "Only the prompt is trained." if document.masking.trains_all else "The row teaches nothing."
    message = f"{_over(document)} That leaves none of the answer's {count(len(targets), 'trained token')}. {rest}"
    return Finding(
        "error",
        "the length limit cuts off the whole answer",
        message,
        range(targets[0], targets[-1] + 1),
        _raised(document.batch),
    )


def _cut_before_reply(document: Document) -> Finding | None:
    sequence = document.sequence
    if not document.recovery.is_cut or document.batch.facts.splits_documents or document.replies:
        return None
    rest = "Only the prompt is trained." if sequence.trained_count else "The row teaches nothing."
    message = f"The row ends in its prompt, after {count(len(sequence), 'token')}, as a length limit leaves it. {rest}"
    return Finding("error", "the length limit cuts off the whole answer", message, one(len(sequence) - 1))


@document_rule(
    "truncated-answer",
    Explanation(
        what="The length limit cuts off part of an answer, or its end token. Or no window over a passage holds the "
        "whole answer.",
        why="Without the end token the row does not teach stopping; with one appended after the cut, it teaches "
        "stopping in mid-sentence.",
        fine="Only the newline after the closer is cut, or raw text is chunked on purpose.",
        fix="Raise the limit, cut at a turn boundary, or drop the row.",
        example=samples.CHAT,
        lane={"max_length": 18},
    ),
    Goal.HIGHER_LIMIT,
    needs=[TRAINING_OR_SPAN],
    gives_way_to=["truncated-all-labels", "span-misplaced"],
)
def truncated_answer(document: Document) -> Finding | None:
    sequence = document.sequence
    if isinstance(sequence.target, Span):
        return _outside_window(document, sequence.target)
    if not sequence.is_cut:
        return _cut_inside_turn(document)
    cut_replies = [(reply, lost) for reply in document.targets if (lost := _cut_part(document, reply))]
    if not cut_replies:
        return _cut_exchange(document)
    reply, lost = cut_replies[0]
    total = sum(len(positions) for _, positions in cut_replies)
    message = f"{_over(document)} That cuts {count(total, 'token')} of the answer: {document.excerpt(lost)}."
    if reply.closer in sequence.cut:
        message += " The end token is lost, so this answer does not teach stopping."
    elif reply.closer is not None and lost[-1] == reply.tokens[-1]:
        message += " The end token is kept, so the model learns to stop in mid-answer."
    return Finding(
        "warning", "the length limit cuts the answer", message, range(lost[0], lost[-1] + 1), _raised(document.batch)
    )


def _outside_window(document: Document, span: Span) -> Finding | None:
    if span.written and not span.written.is_held:
        return in_no_window(span.written.text)
    is_past_end = max(span.first, span.last) >= len(document.sequence)
    message = "The answer's position is past the end of the row, so the loss leaves it out."
    return replace(in_no_window(""), message=message) if is_past_end else None


def in_no_window(answer: str) -> Finding:
    message = f"No window holds all of the answer {quote(answer)}, so its row teaches that there is none."
    advice = (
        "Split long passages into windows, with `return_overflowing_tokens=True` and a `stride` of more tokens than "
        "the longest answer has."
    )
    return Finding(
        "warning", "no window holds the answer", message, advice=advice, kind="window", rule=truncated_answer.name
    )


def _cut_exchange(document: Document) -> Finding | None:
    """Where every token is trained, a prompt and its answer still show as two encoded texts, or by a known format."""
    sequence = document.sequence
    if document.replies or not document.masking.trains_all or document.batch.facts.splits_documents:
        return None
    if len(sequence.parts) != 2 and not family(sequence.text):
        return None
    lost = [*takewhile(sequence.cut.__contains__, reversed(sequence.documents[0]))][::-1]
    if all(map(document.is_blank, lost)):
        return None
    message = f"{_over(document)} That cuts off its end: {document.excerpt(lost)}. So this row does not teach stopping."
    return Finding(
        "warning", "the length limit cuts the answer", message, range(lost[0], lost[-1] + 1), _raised(document.batch)
    )


def _cut_inside_turn(document: Document) -> Finding | None:
    sequence = document.sequence
    if not document.recovery.is_cut or document.batch.facts.splits_documents or not document.replies:
        return None
    last = sequence.layout.segments[-1]
    lost = "This answer does not teach stopping." if last.role in REPLY_ROLES else "The reply to it is lost."
    message = (
        f"The row ends inside {place(last)}, after {count(len(sequence), 'token')}, as a length limit leaves it. {lost}"
    )
    return Finding("warning", "the length limit cuts the answer", message, one(len(sequence) - 1))


def _cut_part(document: Document, reply: ReplyTokens) -> list[int]:
    return [at for at in reply.with_closer if at in document.sequence.cut]


@document_rule(
    "truncated-prompt",
    Explanation(
        what="The length limit removes part of the prompt and keeps the answer.",
        why="Cutting from the left takes the start token and the system turn first; cutting the prompt's end takes the "
        "assistant's header. The model learns to answer a question that it was not shown.",
        fine="Whole old turns are removed and the row is rendered again.",
        fix="Shorten the content before rendering, or raise the limit.",
        example=samples.CHAT_WITH_SYSTEM,
        lane={"max_length": 20, "options": {"truncation_side": "left"}},
    ),
    Goal.WHOLE_PROMPT,
    needs=[TRAINED_OR_ASKED],
    gives_way_to=["truncated-all-labels"],
)
def truncated_prompt(document: Document) -> Finding | None:
    sequence = document.sequence
    if document.recovery.starts_inside and not document.batch.facts.splits_documents and document.trained_replies:
        (real,) = sequence.documents
        message = (
            f"The row begins in the middle of a chat, with {document.excerpt(real[:8])}, as a cut from the left leaves "
            "it. The model learns to answer a prompt that it sees only in part."
        )
        return Finding("warning", "the length limit cuts the prompt", message, one(real.start))
    if not sequence.cut or not document.has_source:
        return None
    answers = {at for reply in document.targets for at in reply.with_closer}
    last_kept = len(sequence) if document.is_prompt else max(answers - sequence.cut, default=0)
    lost = [at for at in sorted(sequence.cut - answers) if at < last_kept]
    if all(map(document.is_blank, lost)):
        return None
    segment = next(
        filter(None, (document.segment_at(sequence.starts[at]) for at in lost if at not in sequence.inserted)), None
    )
    message = (
        f"{_over(document)} That cuts {count(len(lost), 'token')} before the answer, from {place(segment)}: "
        f"{document.excerpt(lost)}."
    )
    return Finding(
        "warning", "the length limit cuts the prompt", message, range(lost[0], lost[-1] + 1), _raised(document.batch)
    )


@document_rule(
    "truncated-text",
    Explanation(
        what="A length limit cuts a text that has no answer: raw text, tagged words, or the input of a classifier or "
        "an embedding model. The limit may be the model's own, from `sentence_bert_config.json`.",
        why="The model never sees the rest, and nothing says so. A long document is classified, or found, by its "
        "opening alone.",
        fine="The text is split into blocks or windows, and nothing is lost.",
        fix="Raise the limit, or split the text.",
        example={"text": "The rope held, and the knot did not.", "label": 0},
        lane={"max_length": 8},
    ),
    Goal.HIGHER_LIMIT,
    needs=[CUT_TEXT],
    gives_way_to=["truncated-all-labels", "truncated-answer", "truncated-prompt", "pair-identical"],
)
def truncated_text(document: Document) -> Finding | None:
    sequence, target = document.sequence, document.sequence.target
    lost = [at for at in sorted(sequence.cut) if at not in sequence.inserted]
    if document.replies or document.is_prompt or isinstance(target, Span) or all(map(document.is_blank, lost)):
        return None
    text = quote(sequence.text[sequence.starts[lost[0]] : sequence.ends[lost[-1]]])
    message = f"{_over(document)} That cuts {count(len(lost), 'token')}: {text}."
    if words := sum(word.tokens.start in sequence.cut for word in (target.words if target else ()) if word.tokens):
        message += f" So {count(words, 'word')} and {'its tag' if words == 1 else 'their tags'} are never trained."
    return Finding(
        "warning", "the length limit cuts the text", message, range(lost[0], lost[-1] + 1), _raised(document.batch)
    )


@document_rule(
    "too-long",
    Explanation(
        what="The row has more tokens than the model has positions.",
        why="A model with a table of positions, such as BERT or GPT-2, stops with an index error. Any other is trained "
        "at distances that it has never seen.",
        fine="No length is declared, the positions are relative (T5), or you have scaled the rotary positions.",
        fix="Set a length limit within the model's, and shorten or split the rows that exceed it.",
        example={"text": "knot " * 520},
        lane={"tokenizer": "google-bert/bert-base-uncased"},
    ),
)
def too_long(document: Document) -> Finding | None:
    sequence, engine, facts = document.sequence, document.engine, document.batch.facts
    # Without marks, positions count on through all the documents of a sequence.
    if not facts.marks_documents and len(sequence) < len(whole := document.whole):
        if document.start:
            return None
        sequence = whole
    length = sequence.kept_length
    if (most := engine.max_positions) is None or length <= most:
        return _outgrown(document) if isinstance(sequence.target, Choice) and not sequence.is_cut else None
    effect = (
        "Training stops with an index error at this row."
        if engine.has_absolute_positions
        else "The rest is trained at positions that the model has never seen."
    )
    message = f"The row has {length:,} tokens, and the model has {most:,} positions. {effect}"
    fix = Fix(f"set the limit to {most:,}", facts.limit_line.format(most), {"max_length": most})
    kept = sequence.kept(range(len(sequence)))
    return Finding(
        "error" if engine.has_absolute_positions else "warning",
        "the row is longer than the model can take",
        message,
        one(kept[max(len(kept) - (length - most), 0)]),
        ([fix] * document.has_source_text).copy,
        f"Set {facts.limit_name} to {most:,} or less, and shorten or split the rows that this would cut.",
    )


def _outgrown(document: Document) -> Finding | None:
    length, limit = len(document.sequence.documents[0]), document.batch.facts.limit
    if limit is None or length <= limit:
        return None
    message = f"The choice has {length:,} tokens, and the limit is {limit:,}. Stacking it with others then fails."
    advice = "Let the tokenizer cut the pair itself, with `truncation=True`, so that its special tokens count too."
    return Finding("warning", "the row outgrows its limit", message, one(limit), advice=advice, kind="limit")


def _over(document: Document) -> str:
    sequence, facts = document.sequence, document.batch.facts
    length = len(sequence.documents[0]) if sequence.parts else len(sequence)
    kept = length - len(sequence.cut)
    limit = facts.limit or kept
    if length < limit or (sequence.parts and kept != facts.limit):  # A second limit holds for a part of the row.
        return f"The row has {length:,} tokens, and the trainer keeps {kept:,}."
    return f"The row has {length:,} tokens and {facts.limit_name} is {limit:,}."


def _raised(batch: Batch) -> Callable[[], Iterator[Fix]]:
    def fixes() -> Iterator[Fix]:
        longest = max(map(len, batch.sequences))
        # A trainer may keep a place or two for tokens of its own.
        for length in (longest, longest + 2) if all(sequence.source for sequence in batch.sequences) else ():
            yield from common_fixes.raise_limit(batch.facts.limit_line, length)

    return fixes

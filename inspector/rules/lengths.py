"""What a length limit, or a trainer's admission rules, take away."""

from collections.abc import Callable, Iterator

from inspector.core.fix import Fix
from inspector.core.printable import count
from inspector.core.sequence import ReplyTokens
from inspector.recipes import RowDropped
from inspector.rules import common_fixes, samples
from inspector.rules.rule import DROPPED_AS, Explanation, Finding, Rule, row_rule, sequence_rule
from inspector.rules.subject import Row, Subject, place


@row_rule(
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
)
def row_dropped(row: Row) -> Finding | None:
    failure = row.failure
    if not isinstance(failure, RowDropped):
        return None
    return Finding("error", DROPPED_AS + failure.cause, str(failure), fixes=lambda: failure.fixes)


# No single row can show it: an audit reports it.
dataset_empty = Rule(
    "dataset-empty",
    lambda *_: (),
    Explanation(
        what="An audit keeps no row of the dataset.",
        why="Most trainers drop rows one by one without a word, and then fail on the empty result with an error that "
        "names no row and no cause. In LLaMA-Factory 0.7.1 that is a bare `StopIteration`.",
        fine="Never.",
        fix="Use the version, stage or mapping that keeps the rows. The audit tries them and names one that does.",
        example={
            "conversations": [{"from": "human", "value": "Name a knot."}],
            "chosen": {"from": "gpt", "value": "Bowline."},
            "rejected": {"from": "gpt", "value": "Rope."},
        },
        lane={"recipe": "llama-factory@0.7.1", "max_length": 1024, "options": {"template": "qwen", "stage": "reward"}},
        needs_dataset=True,
    ),
)


@row_rule(
    "pair-identical",
    Explanation(
        what="After truncation, chosen and rejected have the same ids.",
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
)
def pair_identical(row: Row) -> Finding | None:
    if [sequence.name for sequence in row.sequences] != ["chosen", "rejected"]:
        return None
    chosen, rejected = row.sequences
    if chosen.kept(chosen.ids) != rejected.kept(rejected.ids):
        return None
    cause = (
        "They are the same before any cut."
        if chosen.ids == rejected.ids
        else "They differ only in what the limit cuts off."
    )
    message = (
        f"Chosen and rejected are the same {count(chosen.kept_length, 'token')}, so the pair teaches nothing. {cause}"
    )
    return Finding("warning", "chosen and rejected are identical", message, fixes=_raised(row))


@sequence_rule(
    "truncated-all-labels",
    Explanation(
        what="The length limit cuts off every trained token of the answer.",
        why="The row teaches no answer, and a batch of such rows has a loss of zero or NaN.",
        fine="The trainer drops, splits or wraps long rows.",
        fix="Raise the limit, shorten the prompt, or drop the row and count it.",
        example=samples.CLEAN_SEAM,
        lane={"max_length": 6},
    ),
    needs="labels",
)
def truncated_all_labels(subject: Subject) -> Finding | None:
    sequence = subject.sequence
    if not sequence.cut:
        return None
    answers = [at for reply in subject.targets for at in reply.with_closer] if subject.targets else range(len(sequence))
    targets = [at for at in answers if at and sequence.is_trained(at)]
    # Nothing predicts the first token that is kept.
    first = next((at for at in range(len(sequence)) if at not in sequence.cut), None)
    if not targets or any(at not in sequence.cut and at != first for at in targets):
        return None
    rest = "Only the prompt is trained." if subject.masking.trains_all else "The row teaches nothing."
    message = f"{_over(subject)} That leaves none of the answer's {count(len(targets), 'trained token')}. {rest}"
    return Finding(
        "error",
        "the length limit cuts off the whole answer",
        message,
        range(targets[0], targets[-1] + 1),
        _raised(subject.row),
    )


@sequence_rule(
    "truncated-answer",
    Explanation(
        what="The length limit cuts off part of an answer, or its end token.",
        why="Without the end token the row does not teach stopping; with one appended after the cut, it teaches "
        "stopping in mid-sentence.",
        fine="Only the newline after the closer is cut, or raw text is chunked on purpose.",
        fix="Raise the limit, cut at a turn boundary, or drop the row.",
        example=samples.CHAT,
        lane={"max_length": 18},
    ),
    needs="training",
)
def truncated_answer(subject: Subject) -> Finding | None:
    sequence = subject.sequence
    cut_replies = (
        [(reply, lost) for reply in subject.targets if (lost := _cut_part(subject, reply))] if sequence.cut else []
    )
    if not cut_replies:
        return None
    reply, lost = cut_replies[0]
    total = sum(len(positions) for _, positions in cut_replies)
    message = f"{_over(subject)} That cuts {count(total, 'token')} of the answer: {subject.excerpt(lost)}."
    if reply.closer in sequence.cut:
        message += " The end token is lost, so this answer does not teach stopping."
    elif reply.closer is not None and lost[-1] == reply.tokens[-1]:
        message += " The end token is kept, so the model learns to stop in mid-answer."
    return Finding(
        "warning", "the length limit cuts the answer", message, range(lost[0], lost[-1] + 1), _raised(subject.row)
    )


def _cut_part(subject: Subject, reply: ReplyTokens) -> list[int]:
    return [at for at in reply.with_closer if at in subject.sequence.cut]


@sequence_rule(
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
    needs="training",
)
def truncated_prompt(subject: Subject) -> Finding | None:
    sequence = subject.sequence
    if not sequence.cut:
        return None
    answers = {at for reply in subject.targets for at in reply.with_closer}
    last_kept = max(answers - sequence.cut, default=0)
    lost = [at for at in sorted(sequence.cut - answers) if at < last_kept]
    if all(map(subject.is_blank, lost)):
        return None
    segment = next(
        filter(None, (subject.segment_at(sequence.starts[at]) for at in lost if at not in sequence.inserted)), None
    )
    message = (
        f"{_over(subject)} That cuts {count(len(lost), 'token')} before the answer, from {place(segment)}: "
        f"{subject.excerpt(lost)}."
    )
    return Finding(
        "warning", "the length limit cuts the prompt", message, range(lost[0], lost[-1] + 1), _raised(subject.row)
    )


def _over(subject: Subject) -> str:
    limit = subject.row.limit or subject.sequence.kept_length
    return f"The row has {len(subject.sequence):,} tokens and {subject.row.recipe.limit_name} is {limit:,}."


def _raised(row: Row) -> Callable[[], Iterator[Fix]]:
    def fixes() -> Iterator[Fix]:
        longest = max(map(len, row.sequences))
        # A trainer may keep a place or two for tokens of its own.
        for length in (longest, longest + 2):
            yield from common_fixes.raise_limit(row.recipe.limit_name, length)

    return fixes

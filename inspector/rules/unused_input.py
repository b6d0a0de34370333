"""Whether all that the user gave was understood, and is used."""

from collections.abc import Iterator

from inspector.core.batch import Batch, Unread
from inspector.core.finding import Finding
from inspector.rules import samples
from inspector.rules.rule import Explanation, listing_rule


@listing_rule(
    "input-unread",
    Explanation(
        what="A part of the input that could change the ids or the mask was not understood, or is not used.",
        why="The report then shows something other than what is trained, or a column never reaches the model.",
        fine="Keys with no bearing on tokens, such as an id, a reward or a learning rate, and pixels beside their "
        "placeholders.",
        fix="Give the key its usual name, map the column, or measure the run with `inspector run`.",
        example={"input_ids": samples.IDS, "labels": samples.IDS, "keep": [0, 0, 0] + [1] * len(samples.ANSWER_IDS)},
    ),
)
def input_unread(batch: Batch) -> Iterator[Finding]:
    for remark in batch.remarks:
        if isinstance(remark, Unread):
            yield Finding("warning", remark.headline, remark.message, None, [*remark.fixes].copy, remark.advice)

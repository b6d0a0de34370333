"""Whether all that the user gave was understood, and is used."""

from collections.abc import Iterator

from inspector.core.batch import Batch, IgnoredSetting, Unread
from inspector.core.finding import Finding, Severity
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


@listing_rule(
    "setting-ignored",
    Explanation(
        what="The config asks for something that this release of the trainer drops or overrides without a word.",
        why="The run looks as you set it up, and trains something else, such as the prompts along with the replies.",
        fine="The setting would change nothing for this row anyway.",
        fix="Use the release, or the other setting, under which it works.",
        example=samples.CLEAN_SEAM,
        lane=samples.MASK_LOST_TO_KERNEL,
    ),
)
def setting_ignored(batch: Batch) -> Iterator[Finding]:
    for remark in batch.remarks:
        if isinstance(remark, IgnoredSetting):
            severity: Severity = "error" if remark.changes_mask else "warning"
            headline = f"the trainer ignores {remark.name}"
            yield Finding(severity, headline, remark.message, None, [*remark.fixes].copy, remark.advice)

"""Whether all that the user gave was understood, and is used."""

from collections.abc import Iterator
from dataclasses import replace

from inspector.core.batch import Batch, IgnoredSetting, Misread, Unread
from inspector.core.finding import Finding, Severity
from inspector.rules import samples
from inspector.rules.rule import Explanation, batch_rule


@batch_rule(
    "loader-misreads",
    Explanation(
        what="The trainer's file loader stops on the file, or hands the trainer another value than the row has.",
        why="`datasets` gives each column one type and each row every column. A CSV cell `None` becomes a missing "
        "value, `007` becomes 7 and a column of dates becomes timestamps. The trainer then stops, or trains on "
        "something else.",
        fine="The recipe is a generic one, or the trainer never reads the column. Your own script passes the loader "
        "the file's separator, encoding or types.",
        fix="Write a file that loads as you mean it. An audit's repair does, as JSON Lines.",
        example={"prompt": "The day after 4 March 2021:\n", "completion": "2021-03-05"},
        lane={"recipe": "trl"},
        needs_dataset=True,
        sample_file="dates.jsonl",
    ),
)
def loader_misreads(batch: Batch) -> Iterator[Finding]:
    return (misread_finding(remark) for remark in batch.remarks if isinstance(remark, Misread))


def misread_finding(remark: Misread) -> Finding:
    return replace(_finding("error", remark), rule=loader_misreads.name)


def _finding(severity: Severity, remark: Misread | Unread) -> Finding:
    fixes = [*remark.fixes].copy
    return Finding(severity, remark.headline, remark.message, None, fixes, remark.advice, kind=remark.kind)


@batch_rule(
    "input-unread",
    Explanation(
        what="A part of the input that could change the ids or the mask was not understood, or is not used.",
        why="The report then shows something other than what is trained, or a column never reaches the model.",
        fine="Keys with no bearing on tokens, such as an id, a reward or a learning rate, and pixels beside their "
        "placeholders.",
        fix="Give the key its usual name, map the column, or measure the run with `inspector run`.",
        example={"input_ids": samples.IDS, "labels": samples.IDS, "keep": [0, 0, 0] + [1] * len(samples.ANSWER_IDS)},
    ),
    of_set_up=True,
)
def input_unread(batch: Batch) -> Iterator[Finding]:
    for remark in batch.remarks:
        if isinstance(remark, Unread):
            found = _finding("note" if remark.is_fault_of_all else "warning", remark)
            yield replace(found, is_fault_of_all=remark.is_fault_of_all)


@batch_rule(
    "setting-ignored",
    Explanation(
        what="The config asks for something that this release of the trainer drops or overrides without a word.",
        why="The run looks as you set it up, and trains something else, such as the prompts along with the replies.",
        fine="The setting would change nothing for this row anyway.",
        fix="Use the release, or the other setting, under which it works.",
        example=samples.CLEAN_SEAM,
        lane=samples.MASK_LOST_TO_KERNEL,
    ),
    of_set_up=True,
)
def setting_ignored(batch: Batch) -> Iterator[Finding]:
    for remark in batch.remarks:
        if isinstance(remark, IgnoredSetting):
            severity: Severity = "error" if remark.changes_mask else "warning"
            headline = f"the trainer ignores {remark.name}"
            yield Finding(
                severity, headline, remark.message, None, [*remark.fixes].copy, remark.advice, kind=remark.name
            )

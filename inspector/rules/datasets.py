"""What only a whole stream of rows shows."""

from inspector.core.finding import Finding
from inspector.core.printable import count
from inspector.core.totals import Totals
from inspector.rules import samples
from inspector.rules.rule import Explanation, tally_rule

_AFTER_STEP = {
    "map": "Its function returns empty lists. Check the column names that it reads, and what makes it skip a row.",
    "filter": "Its function is false for every row. Check the column names and the limit that it tests.",
}


@tally_rule(
    "dataset-empty",
    Explanation(
        what="No row of the dataset is left to train on.",
        why="Most trainers drop rows one by one without a word, and then fail on the empty result with an error that "
        "names no row and no cause, such as a bare `StopIteration`.",
        fine="Never.",
        fix="Use the version, stage or mapping that keeps the rows. The audit tries them and names one that does.",
        example=samples.SHAREGPT_PAIR,
        lane=samples.OLD_REWARD_TRAINER,
        needs_dataset=True,
    ),
)
def dataset_empty(totals: Totals) -> Finding | None:
    if step := totals.emptied_by:
        had = f"gets {count(step.rows_in, 'row')}, and keeps none" if step.rows_in else "gives no row"
        message = f"A `{step.kind}` of the dataset {had}. The command then ended before its first training step."
        advice = _AFTER_STEP.get(step.kind, "Check the file's path and the split, and that the file has rows.")
        return Finding(
            "error", f"a `{step.kind}` leaves no row to train on", message, advice=advice, where=step.where, kind="step"
        )
    rows = totals.rows
    if not (totals.is_dataset and totals.drops) or sum(totals.drops.values()) < rows:
        return None
    (cause, stops_trainer), commonest = next(iter(totals.drops.items()))
    ending = "The trainer would stop with an error at the first such row." if stops_trainer else totals.when_empty
    subject = f"all {rows:,} rows{'' if totals.is_whole else ' checked'} are" if rows > 1 else "the only row is"
    share = "" if commonest == rows else f". In {commonest:,} of them"
    release = f" under {totals.release}" if totals.release else ""
    headline = f"{subject} dropped{release}{share}: {cause}"
    return Finding("error", headline, f"{headline[0].upper()}{headline[1:]}. {ending}")

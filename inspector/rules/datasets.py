"""What only a whole stream of rows shows."""

from inspector.core.finding import Finding
from inspector.core.printable import count, quote
from inspector.core.totals import Totals
from inspector.rules import samples
from inspector.rules.rule import Explanation, tally_rule

_AFTER_STEP = {
    "map": "Its function returns empty lists. Check the column names that it reads, and what makes it skip a row.",
    "filter": "Its function is false for every row. Check the column names and the limit that it tests.",
}

# Of ids in one row that the tokenizer would not write.
_MORE_THAN_SEAMS = 4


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


@tally_rule(
    "wrong-tokenizer",
    Explanation(
        what="Most rows' ids are not what this tokenizer gives for the text that they spell. Or a token file's numbers "
        "are too small for its ids, or a server has another vocabulary.",
        why="To the model the ids stand for other tokens, so it is trained on nonsense. Whatever else they seem to "
        "show has the same cause, and is not reported.",
        fine="A few rows, differences only where two encoded parts meet, and ids that a model wrote itself.",
        fix="If the ids are for another model, name that model's tokenizer. If they are for this one, encode the data "
        "again with its tokenizer.",
        # GPT-2's, for two sentences on knots.
        example={"input_ids": samples.OTHER_IDS},
        lane={"tokenizer": samples.SMOL},
    ),
)
def wrong_tokenizer(totals: Totals) -> Finding | None:
    ids = totals.ids
    is_most = 2 * ids.differing > ids.compared and 3 * ids.foreign > ids.compared
    if ids.respelt and is_most and ids.has_many_changed:
        text, changed, compared, _ = ids.respelt
        message = (
            f"Under this tokenizer, the ids read {quote(text, 120)}. It would write that text with other ids, at "
            f"{changed:,} of the first {compared:,}."
        )
        message += f" That is so in {ids.differing:,} of {count(ids.compared, 'row')}." * (ids.compared > 1)
        return Finding("error", "the ids were made by another tokenizer", message, voids_others=True)
    if totals.ids_past_type:
        message = (
            f"The file holds 16-bit numbers, which are too small for {count(totals.ids_past_type, 'id')} of this "
            "tokenizer. Each of those has turned into another token."
        )
        advice = "Encode the data again, and write it as uint32. Or name the tokenizer that made the ids."
        return Finding("error", "the file cannot hold this tokenizer's ids", message, advice=advice, kind="type")
    if ids.other_server:
        message = (
            f"The ids that {ids.other_server} gives do not spell its own prompt under this tokenizer, so the two have "
            "different vocabularies. Serving was not compared with training."
        )
        advice = "Give the export of the model that you train, or name the tokenizer that this one was made from."
        return Finding("error", "the server has another vocabulary", message, advice=advice, kind="served")
    if 2 * ids.differing > ids.compared and ids.changed >= _MORE_THAN_SEAMS * ids.differing:
        message = (
            f"These ids may come from another tokenizer. They read {quote(ids.sample, 120)}, which this one would "
            "write with other ids. Parts that were encoded one by one can also explain that."
        )
        return Finding("note", "the ids may come from another tokenizer", message, kind="unsure")
    return None

"""A recipe beside a measured run, in words and as JSON."""

from typing import Any

from inspector.core.engine import Engine
from inspector.core.printable import count, quote
from inspector.core.sequence import IGNORED
from inspector.runs.comparison import MOST_ROWS, Comparison, IdsAndLabels, RowDifference


def sentence(comparison: Comparison, engine: Engine) -> str:
    recipe, same, different = comparison.recipe, comparison.same, len(comparison.differences)
    if comparison.problem:
        return f"The recipe {recipe} was not compared with the run. {comparison.problem}"
    if comparison.agrees is None:
        return (
            f"The recipe {recipe} was not compared with the run: none of its documents is among the data's first "
            f"{MOST_ROWS:,} rows. Give the rows that the trainer gets with --data."
        )
    missing = f" The data lacks the row of {count(comparison.not_found, 'more document')}." * bool(comparison.not_found)
    if comparison.agrees:
        return (
            f"The recipe {recipe} agrees with the run: the same ids and labels in {count(same, 'document')}.{missing}"
        )
    return (
        f"The recipe {recipe} differs from the run in {different:,} of {count(same + different, 'document')}. "
        f"{_evidence(comparison.differences[0], engine)} Trust the run: the recipe may have other settings, or model "
        f"another release.{missing}"
    )


def _evidence(difference: RowDifference, engine: Engine) -> str:
    at, ours, theirs = difference.position, difference.measured, difference.modelled
    if theirs is None:
        return f"It drops the row of {difference.sequence}."

    def rest(tokens: IdsAndLabels) -> str:
        return quote(engine.spelling(tokens.ids[at : at + 8])) if at < len(tokens.ids) else "nothing"

    if ours.ids != theirs.ids:
        return f"At token {at} of {difference.sequence}, the run has {rest(ours)} and the recipe {rest(theirs)}."
    if IGNORED not in (ours.labels[at], theirs.labels[at]):
        return f"From token {at} of {difference.sequence}, they train towards other ids."
    run, recipe = ("masks", "trains") if ours.labels[at] == IGNORED else ("trains", "masks")
    return f"From token {at} of {difference.sequence}, the run {run} {rest(ours)} and the recipe {recipe} it."


def comparison_json(comparison: Comparison, engine: Engine) -> dict[str, Any]:
    counts = {"same": comparison.same, "different": len(comparison.differences), "not_found": comparison.not_found}
    return {"recipe": comparison.recipe, "agrees": comparison.agrees, **counts, "message": sentence(comparison, engine)}

"""The sentences that every view of two compared runs shares."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from inspector.core.controls import with_tokenizer
from inspector.core.printable import count, listing, visible
from inspector.runs.diff import RowDifference, RunDiff
from inspector.runs.diff.aligning import AlignedRow, AlignedToken
from inspector.views import tokenizer_wording
from inspector.views.tokenizer_wording import Listing
from inspector.views.wording import Verdict

LEGEND = "token|token  ⟦trained⟧  ✂cut off✂"
NO_EXAMPLE = "None of them is among the rows that were saved whole."
_MARKS = {"trained": "⟦{}⟧", "cut": "✂{}✂", "masked": "{}"}
_KINDS = {
    "mask": "the same ids, and other tokens trained",
    "cut": "cut at another place",
    "ids": "the same text as other ids, as from another template or tokenizer",
    "field": "less text in B, as when a field no longer arrives",
    "text": "other text, or more of it in B",
    "only_a": "only in A",
    "only_b": "only in B",
}


def verdict(diff: RunDiff) -> Verdict:
    if diff.rows is None:
        return _of_frames(diff)
    rows, causes = diff.rows, listing([*diff.other_causes], 3)
    figures = [f"{rows['same']:,} the same", f"{rows['different']:,} different"]
    figures += [f"{rows[f'only_{side}']:,} only in {side.upper()}" for side in "ab" if rows[f"only_{side}"]]
    if diff.differs and diff.differences:
        return Verdict("warning", "rows differ", f"Rows: {listing(figures)}.")
    if diff.differs:
        return Verdict("warning", "differs", f"The {count(rows['same'], 'row is', 'rows are')} the same, but {causes}.")
    if diff.verdict == "unsure":
        return Verdict("note", "unsure", f"Rows: {listing(figures)}. Not every row was read, so others may differ.")
    return Verdict("ok", "same", f"The model sees the same ids and labels in all {count(rows['same'], 'row')}.")


def _of_frames(diff: RunDiff) -> Verdict:
    if diff.findings:
        gravest = diff.findings[0]
        badge = count(sum(found.severity == gravest.severity for found in diff.findings), gravest.severity)
        return Verdict(gravest.severity, badge, f"The model is not asked as it was trained: {gravest.cause}.")
    if diff.not_checked:
        return Verdict("note", "unsure", f"No difference found, but {listing([*diff.not_checked.values()])}.")
    prompts = count(diff.compared_prompts, "prompt")
    return Verdict("ok", "clean", f"The model is asked as it was trained, in the {prompts} compared.")


def sides(diff: RunDiff) -> Iterator[str]:
    for letter, side in zip("AB", diff.sides, strict=True):
        yield f"{letter}: {side.name}, {count(len(side.rows), 'prompt' if side.purpose == 'prompts' else 'row')}"


def caveats(diff: RunDiff) -> Iterator[str]:
    yield from (f"{side.name}: {side.partial}" for side in diff.sides if side.partial)
    if not all(side.has_own_tokenizer for side in diff.sides):
        yield (
            f"The ids are compared as numbers. Give their tokenizer {with_tokenizer()} to see the text, and to pair "
            "more rows."
        )
    if diff.rows is None:
        yield "The frames are read off the rows that the runs saved whole, 200 at most of each."


def heading(difference: RowDifference) -> str:
    return f"{count(difference.rows, 'row')}: {_KINDS[difference.kind]}"


def cells(letter: str, row: AlignedRow) -> tuple[str, str, str, str]:
    """Its name, the tokens before the difference, those that differ, and those after."""
    before, differing, after = map(_spelt, (row.before, row.differing, row.after))
    return (
        f"{letter}, row {row.row + 1:,}",
        "…" * bool(row.start) + before,
        differing or "(nothing)",
        after + "…" * row.has_more,
    )


def _spelt(tokens: Sequence[AlignedToken]) -> str:
    runs = groupby(tokens, lambda token: token.state)
    return "|".join(
        _MARKS[state].format("|".join(str(it.id) if it.text is None else visible(it.text) for it in run))
        for state, run in runs
    )


def changes(diff: RunDiff) -> Listing:
    settings = [*diff.settings, *(diff.tokenizers.settings if diff.tokenizers else ())]
    return Listing("Other changes", ("", "A", "B"), [*map(tuple, settings[:30])], len(settings[30:]))


def tokenizers(diff: RunDiff) -> str | None:
    found = diff.tokenizers and tokenizer_wording.diff_verdict(diff.tokenizers)
    return f"The tokenizers: {found.sentence}" if found and found.tone != "ok" else None

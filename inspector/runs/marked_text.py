"""A row as one short line of text, which shows what is trained and what is cut off."""

from itertools import groupby, pairwise

from inspector.core.sequence import TokenSequence

LEGEND = "⟦trained⟧  ✂cut off✂"
_MARKS = {"trained": "⟦{}⟧", "cut": "✂{}✂", "masked": "{}"}
_END_CHARACTERS, _NEARBY_STRETCHES = 45, 3


def marked_text(document: TokenSequence, focus: int | None = None) -> str:
    """A long stretch loses its middle, except around the token at `focus`."""

    targeted = (document.target and document.target.trained) or ()

    def state(at: int) -> str:
        return "cut" if at in document.cut else "trained" if document.is_trained(at) or at in targeted else "masked"

    (real,) = document.documents
    stretches = [(kind, [*run]) for kind, run in groupby(real, state)]
    centre = next((number for number, (_, run) in enumerate(stretches) if focus in run), 0)
    first, stop = max(centre - _NEARBY_STRETCHES, 0), centre + _NEARBY_STRETCHES + 1
    texts = []
    for kind, run in stretches[first:stop]:
        end = document.starts[run[-1] + 1] if run[-1] + 1 < len(document) else len(document.text)
        edges = [document.starts[run[0]], *(document.starts[at] for at in run[1:] if at == focus), end]
        texts.append(_MARKS[kind].format("".join(_ends(document.text[a:b]) for a, b in pairwise(edges))))
    return "…" * bool(first) + "".join(texts).replace("\n", "↵") + "…" * (stop < len(stretches))


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _END_CHARACTERS + 3 else f"{text[:_END_CHARACTERS]} … {text[-_END_CHARACTERS:]}"

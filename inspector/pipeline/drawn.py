"""A measured lane as it is drawn, for a link or a picture, in which the run's tokenizer cannot travel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, cast

from pydantic import model_validator

from inspector.core.access import Access
from inspector.core.batch import Batch, Facts, Task, Tokenizer
from inspector.core.budget import budget_under
from inspector.core.case import Lane, Settings
from inspector.core.engine import Codec, Engine, TokenKind
from inspector.core.example import Example
from inspector.core.finding import Finding, Severity
from inspector.core.layout import Layout, Reply, Segment
from inspector.core.measurement import Place, SourceText
from inspector.core.provenance import CodeLine
from inspector.core.sequence import EncodedPart, Insertion, Masking, TokenSequence
from inspector.core.targets import Target
from inspector.pipeline.carried import checksum
from inspector.pipeline.results import LaneResult
from inspector.rules import RULES

_NOT_JUDGED_AGAIN = (
    "These tokens and findings came with the case. Without the run's tokenizer they are not judged again."
)
_Stretch = tuple[Place, Place]


class _Sequence(Settings):
    name: str
    text: str
    ids: tuple[int, ...]
    starts: tuple[Place, ...]
    ends: tuple[Place, ...]
    labels: tuple[int, ...] | None
    label_shift: Place
    inserted: dict[Place, Insertion]
    cut: frozenset[Place]
    is_cut: bool
    roles: list[tuple[Place, Place, str]]
    seams: list[Place]
    documents: list[_Stretch]
    media: list[_Stretch]
    parts: list[tuple[Place, Place, SourceText]]
    target: tuple[str, frozenset[Place] | None, dict[Place, str]] | None

    @model_validator(mode="after")
    def _fits_its_ids(self) -> Self:
        stretches = [*self.documents, *self.media]
        places = [*self.inserted, *self.cut, *(at for start, stop in stretches for at in (start, stop - 1))]
        is_even = {len(self.starts), len(self.ends), len(self.labels or self.ids)} == {len(self.ids)}
        is_bounded = max(places, default=-1) < len(self.ids) and max(self.ends, default=0) <= len(self.text) + 1
        is_small = sum(abs(stop - start) for start, stop in stretches) <= 2 * len(self.ids)
        if not (is_even and is_bounded and is_small and self.labels != ()):
            raise ValueError("it does not fit its ids")
        return self


class _Finding(Settings):
    rule: str
    severity: Severity
    headline: str
    message: str
    advice: str | None
    sequence: str | None
    tokens: _Stretch | None
    where: CodeLine | None


class _Drawn(Settings):
    """All that the views read of a measured lane."""

    row: str
    encoder: str
    task: Task
    limit: int | None
    step_line: CodeLine | None
    pieces: dict[int, tuple[str, TokenKind]]
    """Each token's bytes in hex, and its kind."""
    sequences: list[_Sequence]
    findings: list[_Finding]
    not_checked: dict[str, str]
    approximations: tuple[str, ...]


def drawn(result: LaneResult, row: Mapping[str, Any]) -> str:
    batch = result.batch
    assert batch
    engine, tokens = batch.engine, sorted({token for sequence in batch.sequences for token in sequence.ids})
    findings = [
        _Finding(
            **{name: getattr(it, name) for name in ("rule", "severity", "headline", "message", "sequence", "where")},
            advice=result.advice_for(it),
            tokens=(it.tokens.start, it.tokens.stop) if it.tokens else None,
        )
        for it in result.findings
    ]
    return _Drawn(
        row=checksum(row),
        encoder=engine.description,
        task=batch.task,
        limit=batch.facts.limit,
        step_line=batch.facts.step_line,
        pieces={it: (engine.text(it).encode(errors="surrogateescape").hex(), engine.kind(it)) for it in tokens},
        sequences=[*map(_packed, batch.sequences)],
        findings=findings,
        not_checked=dict(result.not_checked),
        approximations=batch.approximations,
    ).model_dump_json()


def _packed(it: TokenSequence) -> _Sequence:
    target = it.target
    trained = None if target is None or target.trained is None else frozenset(target.trained)
    return _Sequence(
        name=it.name,
        text=it.text,
        ids=it.ids,
        starts=it.starts,
        ends=it.ends,
        labels=it.labels or None,
        label_shift=it.masking.label_shift if it.masking else 0,
        inserted=dict(it.inserted),
        cut=it.cut,
        is_cut=it.is_cut,
        roles=[(segment.start, segment.end, segment.role) for segment in it.layout.segments],
        seams=[reply.start if reply.seam is None else reply.seam for reply in it.layout.replies],
        documents=[(document.start, document.stop) for document in it.documents if it.packed and document],
        media=[(run.start, run.stop) for run in it.media],
        parts=[(span.start, span.stop, source.model_copy(update={"texts": [""]})) for span, source in it.parts],
        target=(target.summary, trained, dict(target.captions)) if target else None,
    )


@dataclass(frozen=True, eq=False)
class _DrawnEngine(Engine):
    """It knows the tokens that are shown, and encodes nothing."""

    shown: Mapping[int, tuple[str, TokenKind]] = field(default_factory=dict)

    def text(self, token: int) -> str:
        return self.shown.get(token, (f"‹no token {token}›", "unknown"))[0]

    def kind(self, token: int) -> TokenKind:
        return self.shown.get(token, ("", "unknown"))[1]

    def piece(self, token: int) -> str:
        return self.text(token)


@dataclass(frozen=True)
class _Holder:
    lane: Lane
    engine: Engine


def drawn_result(example: Example, lane: Lane, name: str, access: Access) -> LaneResult | None:
    """None unless the lane carries a drawing of this very example, which this version can read."""
    try:
        kept = _Drawn.model_validate_json(lane.drawn or "")
        texts = {
            it: (bytes.fromhex(data).decode(errors="surrogateescape"), kind) for it, (data, kind) in kept.pieces.items()
        }
    except ValueError:
        return None
    longest = max((len(it.ids) for it in kept.sequences), default=0)
    is_known = all(it.rule in RULES and max(it.tokens or (0,)) <= longest for it in kept.findings)
    if kept.row != checksum(example.row) or not is_known or not RULES.keys() >= kept.not_checked.keys():
        return None
    if budget := budget_under(access.limits):
        budget.spend(built=sum(len(it.ids) for it in kept.sequences))
    engine = _DrawnEngine(cast(Codec, None), "tokenization-inspector", "", title=kept.encoder, shown=texts)
    batch = Batch(
        "measured",
        example,
        cast(Tokenizer, _Holder(lane, engine)),
        tuple(map(_unpacked, kept.sequences)),
        facts=Facts(kept.limit, step_line=kept.step_line),
        remarks=(_NOT_JUDGED_AGAIN, *kept.approximations),
        task=kept.task,
    )
    findings = [Finding(**{**dict(it), "tokens": it.tokens and range(*it.tokens)}) for it in kept.findings]
    return LaneResult(lane, name, batch, None, tuple(findings), kept.not_checked, advice_for=lambda it: it.advice)


def _unpacked(it: _Sequence) -> TokenSequence:
    layout = Layout(it.text, tuple(Segment(*role) for role in it.roles), tuple(Reply(at, at) for at in it.seams))

    def document(start: int, stop: int) -> tuple[int, TokenSequence]:
        own: Sequence[tuple[int, ...]] = [values[start:stop] for values in (it.ids, it.starts, it.ends)]
        return start, TokenSequence(it.name, layout, own[0], own[1], own[2])

    return TokenSequence(
        it.name,
        layout,
        it.ids,
        it.starts,
        it.ends,
        it.labels,
        None if it.labels is None else Masking("given", label_shift=it.label_shift),
        it.inserted,
        it.cut,
        media=tuple(range(*run) for run in it.media),
        source="text" if it.is_cut else None,
        parts=tuple(EncodedPart(range(start, stop), source) for start, stop, source in it.parts),
        packed=tuple(document(*stretch) for stretch in it.documents),
        target=it.target and Target(summary=it.target[0], trained=it.target[1], captions=it.target[2]),
    )

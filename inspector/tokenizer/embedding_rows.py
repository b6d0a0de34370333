"""A model's tables of token rows, as a check reports them."""

from collections import Counter
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

from inspector.core.case import Lane
from inspector.core.controls import worded
from inspector.core.errors import InspectorError
from inspector.core.finding import Finding
from inspector.core.weights import Cause, Table
from inspector.engines import Engine
from inspector.rules.embeddings import id_out_of_range, untrained_token
from inspector.rules.weights import short_table, unsaved_rows

_BARS = 40


class Suspect(NamedTuple):
    id: int
    cause: Cause
    norm: float
    is_marker: bool
    is_in_template: bool


class Histogram(NamedTuple):
    """Of the norms, in equal steps from 0 to `top`."""

    top: float
    counts: list[int]


def insist_on_weights(lane: Lane, engine: Engine) -> None:
    found = engine.weights
    if found is None or not (found.tables or found.is_adapter):
        reason = found.unread if found else "it is not a folder or repo with a safetensors file"
        rest = worded(command="Without --weights, the rest is checked", page="The rest can be checked without them")
        raise InspectorError(f"No weights of {lane.tokenizer} can be read: {reason}. {rest}.")


def table_findings(lane: Lane, engine: Engine) -> list[Finding]:
    """Those that hold whatever the probes use."""
    rows = lane.model.embedding_rows or engine.embedding_rows
    found = {untrained_token: unsaved_rows(engine), id_out_of_range: short_table(engine, rows)}
    return [replace(finding, rule=rule.name) for rule, finding in found.items() if finding]


def suspects(engine: Engine, table: Table, template: str | None) -> list[Suspect]:
    """The tokens with untrained rows: first the template's, then other markers. A spare row has no token."""
    named = [engine.special[name] for name in engine.special if name in (template or "")]

    def suspect(token: int, cause: Cause) -> Suspect:
        is_marker, text = token in engine.marker_ids, engine.text(token)
        return Suspect(
            token, cause, table.norms[token], is_marker, is_marker and (text in (template or "") or text in named)
        )

    found = [suspect(token, cause) for token, cause in table.untrained.items() if engine.piece(token) is not None]
    return sorted(found, key=lambda one: (not one.is_in_template, not one.is_marker, one.id))


def histogram(table: Table) -> Histogram:
    top = max(table.norms) or 1.0
    counts = Counter(min(int(norm / top * _BARS), _BARS - 1) for norm in table.norms)
    return Histogram(top, [counts[bar] for bar in range(_BARS)])


def weights_json(engine: Engine, template: str | None) -> dict[str, Any] | None:
    if (weights := engine.weights) is None:
        return None

    def table_json(table: Table) -> dict[str, Any]:
        untrained = suspects(engine, table, template)
        return {
            "name": table.name,
            "roles": list(table.roles),
            "rows": len(table.norms),
            "width": table.width,
            "median_norm": median(table.norms),
            "histogram": histogram(table)._asdict(),
            "untrained": [{**one._asdict(), "piece": engine.piece(one.id)} for one in untrained],
        }

    return {
        "is_adapter": weights.is_adapter,
        "tables": [*map(table_json, weights.tables)],
        "unsaved": {role: sorted(ids) for role, ids in weights.unsaved.items() if ids},
        "not_read": weights.unread,
    }

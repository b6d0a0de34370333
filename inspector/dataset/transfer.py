"""Takes a plan to another process, on this machine or on a cluster, and works on chunks there."""

import copyreg
import gc
import pickle
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, lru_cache
from io import BytesIO
from typing import TypeVar

from inspector.core.case import parse_lane
from inspector.core.controls import on_page
from inspector.dataset.plan import Plan, PlannedLane
from inspector.engines import Engine, load
from inspector.engines.agreement import Agreement, agreement
from inspector.engines.tokenizers_backend import TokenizersCodec
from inspector.templates.in_process import rendering_in_process

T = TypeVar("T")
Chunk = TypeVar("Chunk")
ChunkTask = Callable[[Plan, Chunk], T]
"""What a worker does with a chunk. It travels by its name."""


def packed(plan: Plan) -> bytes | None:
    """None if a lane holds a tokenizer object that exists only in this process.

    A `tokenizers` pipeline travels whole, which spares each worker the seconds that transformers takes to import.
    """
    # Writing a pipeline out is dear, and both the comparison and the pickle need it.
    planned_lanes, reduced = [], cache(TokenizersCodec.__reduce__)
    for planned in plan.planned_lanes:
        engine, source = planned.loaded or load(planned.lane, plan.access)
        travels = _travels(engine)
        # One rule loads the tokenizer again without its add_bos_token override.
        if source is None and not (travels and planned.lane.overrides.add_bos_token is None):
            return None
        lane = parse_lane(planned.lane.to_dict() | ({"tokenizer": source.pinned} if source else {}))
        other = planned.other if planned.other and all(one is None or _travels(one) for one in planned.other) else None
        second = other[0] if travels and other else None
        known = agreement(engine, second, lambda codec: reduced(codec)[1]) if second else Agreement.UNKNOWN
        planned_lanes.append(PlannedLane(lane, (engine, source) if travels else None, other, known))
    pickler = pickle.Pickler(data := BytesIO())
    pickler.dispatch_table = copyreg.dispatch_table | {TokenizersCodec: reduced}
    pickler.dump(replace(plan, planned_lanes=tuple(planned_lanes), asked_lanes=()))
    return data.getvalue()


def _travels(engine: Engine) -> bool:
    return isinstance(engine.codec, TokenizersCodec)


@lru_cache(maxsize=1)
def unpacked(data: bytes) -> Plan:
    plan: Plan = pickle.loads(data)
    planned_lanes = tuple(
        replace(planned, loaded=planned.loaded or load(planned.lane, plan.access)) for planned in plan.planned_lanes
    )
    # The collector would otherwise walk the libraries and the vocabulary again after each chunk.
    gc.freeze()
    return replace(plan, planned_lanes=planned_lanes)


def done_alone(plan: Plan, task: ChunkTask[Chunk, T], chunk: Chunk, *, is_careful: bool) -> T:
    """A runaway template ends this process. The caller then asks again with `is_careful`, which costs only its row."""
    # All of a chunk is in use until its end, so collecting any earlier would find nothing.
    gc.disable()
    try:
        with on_page(plan.is_for_page), nullcontext() if is_careful else rendering_in_process(plan.access.limits):
            return task(plan, chunk)
    finally:
        gc.enable()

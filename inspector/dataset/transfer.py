"""Takes a plan to another process, on this machine or on a cluster, and judges chunks there."""

import gc
import pickle
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache

from inspector.core.case import parse_lane
from inspector.dataset.judging import judge_chunk
from inspector.dataset.plan import Plan, PlannedLane
from inspector.dataset.records import Record
from inspector.dataset.summary import Summary
from inspector.engines import load
from inspector.engines.tokenizers_backend import TokenizersCodec
from inspector.templates.in_process import rendering_in_process


def packed(plan: Plan) -> bytes | None:
    """None if a lane holds a tokenizer object that exists only in this process.

    A `tokenizers` pipeline travels whole, which spares each worker the seconds that transformers takes to import.
    """
    planned_lanes = []
    for planned in plan.planned_lanes:
        engine, source = planned.loaded or load(planned.lane, plan.access)
        travels = isinstance(engine.codec, TokenizersCodec)
        # One rule loads the tokenizer again without its add_bos_token override.
        if source is None and not (travels and planned.lane.overrides.add_bos_token is None):
            return None
        lane = parse_lane(planned.lane.to_dict() | ({"tokenizer": source.pinned} if source else {}))
        planned_lanes.append(PlannedLane(lane, (engine, source) if travels else None))
    return pickle.dumps(replace(plan, planned_lanes=tuple(planned_lanes)))


@lru_cache(maxsize=1)
def unpacked(data: bytes) -> Plan:
    plan: Plan = pickle.loads(data)
    planned_lanes = tuple(
        PlannedLane(planned.lane, planned.loaded or load(planned.lane, plan.access)) for planned in plan.planned_lanes
    )
    # The collector would otherwise walk the libraries and the vocabulary again after each chunk.
    gc.freeze()
    return replace(plan, planned_lanes=planned_lanes)


def judge_alone(plan: Plan, chunk: Sequence[Record], *, is_careful: bool) -> Summary:
    """A runaway template ends this process. The caller then asks again with `is_careful`, which costs only its row."""
    # All of a chunk is in use until its end, so collecting any earlier would find nothing.
    gc.disable()
    try:
        with nullcontext() if is_careful else rendering_in_process(plan.access.limits):
            return judge_chunk(plan, chunk)
    finally:
        gc.collect()
        gc.enable()

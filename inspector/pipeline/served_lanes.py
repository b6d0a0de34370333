"""The served prompts of a report, as lanes of their own."""

from collections.abc import Sequence

from inspector.core.batch import Batch, Origin
from inspector.core.case import Lane
from inspector.core.serving import Prompt
from inspector.pipeline.results import LaneResult, Served


def with_served(lanes: Sequence[LaneResult]) -> list[LaneResult]:
    """They come last, so that the others keep the numbers that they have in the case."""
    trained = [lane for lane in lanes if lane.served is None]
    return [*trained, *filter(None, (_served_lane(*entry) for entry in enumerate(trained)))]


def _served_lane(number: int, lane: LaneResult) -> LaneResult | None:
    batch, serving = lane.batch, lane.batch and lane.batch.serving
    if not batch or not serving:
        return None
    firsts = (serving.prompts.get(whole.packed[0][1] if whole.packed else whole) for whole in batch.sequences)
    prompts = [(prompt.served, prompt) for prompt in firsts if isinstance(prompt, Prompt) and prompt.served is not None]
    if not prompts:
        return None
    origin: Origin = "measured" if serving.is_measured else "modelled"
    return LaneResult(
        Lane(),
        f"served with {serving.name}",
        Batch(origin, batch.example, batch.tokenizer, tuple(served for served, _ in prompts), task="prompt"),
        served=Served(number, {served.name: prompt.first_difference for served, prompt in prompts}),
    )

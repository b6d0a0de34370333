"""Cases to start from: stories of real faults, and one example for each rule."""

from typing import Any, NamedTuple

from inspector.core.case import BUILTIN
from inspector.recipes.tasks import TASKS
from inspector.rules import RULES, samples
from inspector.rules.control_tokens import marker_split
from inspector.rules.datasets import dataset_empty
from inspector.rules.end_tokens import pad_masks_eos
from inspector.rules.round_trips import pretokenized_resplit
from inspector.rules.unused_input import loader_misreads
from inspector.views.explanations import example_case


class GalleryCase(NamedTuple):
    title: str
    case: dict[str, Any]
    dataset: str | None = None
    """A sample file, which the Dataset tab audits in the case's lanes."""

    @property
    def downloads(self) -> list[str]:
        sources = (lane["tokenizer"].removeprefix("lpe:") for lane in self.case["lanes"])
        return [*dict.fromkeys(source for source in sources if "/" in source)]


def _case(example: Any, *lanes: dict[str, Any]) -> dict[str, Any]:
    return {"example": example, "lanes": [{"tokenizer": BUILTIN, **lane} for lane in lanes]}


OPENING = GalleryCase(
    "The space that merges at the seam",
    _case(samples.SPACE_AT_SEAM, {"recipe": "joint"}, {"recipe": "separate"}, {"tokenizer": samples.SMOL}),
)

EMPTIED = GalleryCase("The dataset that empties", example_case(dataset_empty), "preferences.json")
DATASETS = [
    EMPTIED,
    GalleryCase("Chats with a few bad rows", _case({}, {"max_length": 96}), "chats.jsonl"),
    GalleryCase("Reviews, under two recipes", _case({}, {"recipe": "joint"}, {"recipe": "separate"}), "reviews.csv"),
    GalleryCase(
        "Dates that the loader changes", example_case(loader_misreads), loader_misreads.explanation.sample_file
    ),
]

STORIES = [
    OPENING,
    GalleryCase("Word pieces that are split again", example_case(pretokenized_resplit)),
    GalleryCase("Template markers that are not tokens", example_case(marker_split)),
    EMPTIED,
    GalleryCase("A fine-tune that never stops", example_case(pad_masks_eos)),
    GalleryCase(
        "LPE against BPE, on one vocabulary",
        _case(
            {"text": "Unfriendliness and sightseeing are tokenized differently."},
            {"tokenizer": "openai-community/gpt2"},
            {"tokenizer": "lpe:openai-community/gpt2"},
        ),
    ),
    GalleryCase("A healthy chat", _case(samples.CHAT_WITH_SYSTEM, {})),
]


def groups() -> dict[str, list[GalleryCase]]:
    rules = [
        GalleryCase(
            name,
            example_case(rule),
            rule.explanation.sample_file or (EMPTIED.dataset if rule.explanation.needs_dataset else None),
        )
        for name, rule in sorted(RULES.items())
    ]
    tasks = [GalleryCase(task.sample_title, _case(task.sample, {**task.sample_lane})) for task in TASKS]
    return {"Faults that people met": STORIES, "Other tasks": tasks, "One for each rule": rules}

"""Mounts the page's script, and tells it what this server offers."""

from collections.abc import Mapping
from typing import Any

from inspector import recipes
from inspector.core.access import MB, Access, Limits
from inspector.core.case import BUILTIN, ModelFacts, Overrides
from inspector.rules import samples
from inspector.web import (
    dataset_tab,
    gallery,
    inspect_tab,
    intake,
    repairs,
    runs,
    serving,
    sharing,
    tokenizer_tab,
    trainers,
    uploads,
)
from inspector.web.forms import fields_of
from inspector.web.hosting import Hosting
from inspector.web.panel import panel
from inspector.web.reshaping import reshape
from inspector.web.stamps import stamp_files

_SUGGESTIONS = [
    BUILTIN,
    samples.SMOL,
    "Qwen/Qwen3-0.6B",
    "Qwen/Qwen2.5-0.5B-Instruct",
    "meta-llama/Llama-3.2-1B-Instruct",
    "google/gemma-3-1b-it",
    "mistralai/Mistral-7B-Instruct-v0.3",
    "internlm/internlm2-chat-7b",
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
]


def build(hosting: Hosting) -> None:
    parts = (dataset_tab, inspect_tab, intake, repairs, runs, serving, sharing, tokenizer_tab, trainers, uploads)
    panel(hosting, start, reshape, stamp_files, *(handler for part in parts for handler in part.HANDLERS))


def start(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    newest = {recipe.name: recipe for recipe in reversed(recipes.every())}
    return {
        "opening": _sample(gallery.OPENING),
        "samples": {group: [*map(_sample, entries)] for group, entries in gallery.groups().items()},
        "datasets": [*map(_sample, gallery.DATASETS)],
        "recipes": [
            {
                "name": recipe.name if newest[recipe.name] is recipe else recipe.pinned,
                "pinned": recipe.pinned,
                "trainer": recipe.trainer,
                "version": recipe.version,
                "summary": recipe.summary,
                "limit_name": recipe.limit_name,
                "limit": recipe.default_max_length,
                "options": fields_of(recipe.options),
            }
            for recipe in recipes.every()
        ],
        "tokenizer_options": recipes.TOKENIZER_OPTIONS,
        "overrides": fields_of(Overrides),
        "model": fields_of(ModelFacts),
        "suggestions": _SUGGESTIONS,
        "most_lanes": access.limits.lanes,
        "upload_bytes": access.limits.upload_bytes,
        "dataset_bytes": access.limits.dataset_bytes,
        "dataset_limits": _dataset_limits(access.limits),
        "is_public": not access.policy.reads_paths,
        "may_run_code": access.runs_repo_code,
    }


def _sample(entry: gallery.GalleryCase) -> dict[str, Any]:
    return {
        "title": entry.title,
        "downloads": entry.downloads,
        "dataset": entry.dataset,
        "example": inspect_tab.example_text(entry.case["example"]),
        "lanes": entry.case["lanes"],
    }


def _dataset_limits(limits: Limits) -> str:
    stated = [
        limits.dataset_bytes and f"Up to {limits.dataset_bytes / MB:g} MB.",
        limits.dataset_rows and f"The first {limits.dataset_rows:,} rows are read.",
        limits.upload_seconds and f"It is deleted {limits.upload_seconds / 60:.3g} minutes after its last use.",
    ]
    return " ".join(sentence for sentence in stated if sentence)

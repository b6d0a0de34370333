"""Settings that LLaMA-Factory accepts and then passes over."""

from collections.abc import Iterator

from inspector.core.batch import IgnoredSetting
from inspector.core.fields import strings
from inspector.recipes.llama_factory.entries import DatasetEntry
from inspector.recipes.llama_factory.formats import formats
from inspector.recipes.llama_factory.options import TRAINER, LlamaFactoryOptions
from inspector.recipes.recipe import Row


def without_effect(row: Row, entry: DatasetEntry, options: LlamaFactoryOptions) -> Iterator[IgnoredSetting]:
    chosen = formats().get(options.template or "")
    if chosen is None or chosen.kind == "reasoning" or not options.removes_thoughts:
        return
    read = [row.get(column) for column in entry.columns.values()]
    if any(chosen.thought_words[1].strip() in text for _, text in strings(read)):
        message = (
            f"{TRAINER} applies enable_thinking only to its reasoning templates, and {chosen.name} is none. The "
            "reasoning in this row is trained although the setting is false."
        )
        advice = "Remove the reasoning from the rows, or use the model's reasoning `template`."
        yield IgnoredSetting("enable_thinking", message, advice)

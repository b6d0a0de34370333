"""Puts the guards and taps into one process, and sums up what they measured."""

from __future__ import annotations

import base64
import gzip
import io
import json
import os
import sys
from pathlib import Path
from typing import Any

from inspector.core.provenance import DataStep, StaleColumn
from inspector.probe.guards import install_guards
from inspector.probe.records import (
    FORMAT,
    MOST_ROWS,
    PURPOSES,
    RECORDS_SUFFIX,
    VERSION,
    Encoding,
    LoaderBatch,
    LoaderEnd,
    ModelInput,
    RowAnswers,
)
from inspector.probe.stand_in import StandIn
from inspector.probe.state import RunState
from inspector.probe.taps.answers import AnswerTap
from inspector.probe.taps.generation import GenerationTap
from inspector.probe.taps.gradient import ForwardPass
from inspector.probe.taps.holdings import HeldTokenizers, model_files, short_name
from inspector.probe.taps.loader import LoaderTap
from inspector.probe.taps.model import ModelTap
from inspector.probe.taps.prompts import FirstCall, PromptTap
from inspector.probe.taps.steps import StepTap
from inspector.probe.taps.texts import TextTap

HOLDS_ALL_ROWS = "It holds every row that was read, with its text, and your tokenizer."


class Probe:
    def __init__(self, run: RunState, steps: int, rows: int, tokenizer: Any = None) -> None:
        self.run, self._rows = run, rows
        texts = TextTap(run)
        self._tokenizers = HeldTokenizers(run.patches, texts, tokenizer)
        self.loader = LoaderTap(run)
        self.model = ModelTap(run, steps, self.loader, GenerationTap(run))
        self.prompts = PromptTap(run, texts, rows)
        self._answers = AnswerTap(run)
        StepTap(run, texts, max(rows, MOST_ROWS))
        install_guards(run)
        self.stand_in = StandIn(run) if run.has_stand_in else None

    def saved_run(self) -> dict[str, Any] | None:
        """None if no step was measured."""
        model = self.model
        model.finish()
        if (seen := model.shown) is None:
            return None
        return {
            **self._described(seen, model.results, model.tables),
            "steps": {"asked": model.wanted, "measured": model.steps, "passed_over": model.passed_over},
            "has_loader": self.loader.has_batches,
            "loader_size": seen.match and seen.match.size,
            "crashed": model.crashed,
        }

    def asking_run(self, call: FirstCall) -> dict[str, Any]:
        """The saved run of code that only asks the model."""
        seen, given, stop_ids = call
        tables = {"input": {"trains": True, "exceptions": []}, "output": None}
        run = self._described(seen, [{**seen.record, "step": 1, "trains": "nothing"}], tables)
        if stop_ids is not None:
            run["model"]["files"]["generation_config.json"] = json.dumps({"eos_token_id": stop_ids})
        asked = {"purpose": given.purpose, "is_masked": given.is_masked, "knows_stops": stop_ids is not None}
        return {**run, "steps": {"asked": 1, "measured": 1, "passed_over": 0}, "crashed": False, "asked": asked}

    def _described(self, seen: ForwardPass, passes: list[dict[str, Any]], tables: dict[str, Any]) -> dict[str, Any]:
        is_frozen = any(table and (table["exceptions"] or not table["trains"]) for table in tables.values())
        ids = {token for result in passes for row in result["input_ids"] for token in row}
        tokenizer = self._tokenizers.describe(seen, ids, needs_new_ids=is_frozen)
        config = getattr(seen.backbone, "config", None)
        packages = [*seen.callers["packages"], "transformers", "torch"]
        versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
        return {
            "format": FORMAT,
            "version": VERSION,
            "libraries": {name: str(version) for name, version in versions.items() if version},
            "trainer": seen.callers["trainer"] and type(seen.callers["trainer"]).__name__,
            "where": seen.callers["where"],
            "stand_in": self.stand_in and {"dropped": sorted(self.stand_in.dropped)},
            "model": {
                "name": short_name(getattr(seen.model, "name_or_path", "")),
                "architecture": type(seen.model).__name__,
                "fills_masks": type(seen.model).__name__.endswith(("ForMaskedLM", "ForPreTraining")),
                "attention": getattr(config, "_attn_implementation", None),
                "tables": tables,
                "files": model_files(seen.model, seen.rows, self._answers.class_names),
            },
            "passes": passes,
            "tokenizer": tokenizer,
        }

    def read_rows(self) -> None:
        seen = self.model.shown
        if seen and "start_positions" in self.model.results[0].get("per_row", ()):
            self._answers.note(seen.match and seen.match.batch.iterator._dataset, max(self._rows, MOST_ROWS))
        if seen and seen.match:
            self.loader.read_rest(seen.match, (seen.record.get("source") or seen.record)["attention_mask"], self._rows)

    def with_all_rows(self) -> dict[str, Any] | None:
        """The saved run where no inspector is at hand to judge the rows: it holds their records."""
        calls = [self.prompts.first_calls[purpose] for purpose in PURPOSES if purpose in self.prompts.first_calls]
        kinds: list[type] = [Encoding, DataStep, StaleColumn, RowAnswers, LoaderBatch, LoaderEnd]
        if run := self.saved_run():
            self.read_rows()
        elif calls and not self.run.has_stepped:
            run = self.asking_run(calls[0])
            kinds.append(ModelInput)
        else:
            return None
        tags = tuple(f"{kind.__name__} ".encode() for kind in kinds)
        packed = io.BytesIO()
        with gzip.open(packed, "wb", compresslevel=1) as archive:
            for path in sorted(self.run.folder.glob(f"*{RECORDS_SUFFIX}")):
                with path.open("rb") as lines:
                    archive.writelines(line for line in lines if line.startswith(tags) and line.endswith(b"\n"))
        return {**run, "records": base64.b64encode(packed.getvalue()).decode()}


def write_whole(path: Path, document: Any) -> None:
    """Whole or not at all."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_text(json.dumps(document, separators=(",", ":")), encoding="utf-8")
    partial.replace(path)

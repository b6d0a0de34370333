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
from inspector.probe.records import FORMAT, MOST_ROWS, RECORDS_SUFFIX, VERSION, Encoding, LoaderBatch, LoaderEnd
from inspector.probe.stand_in import StandIn
from inspector.probe.state import RunState
from inspector.probe.taps.generation import GenerationTap
from inspector.probe.taps.holdings import HeldTokenizers, model_files, short_name
from inspector.probe.taps.loader import LoaderTap
from inspector.probe.taps.model import ModelTap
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
        StepTap(run, texts, max(rows, MOST_ROWS))
        install_guards(run)
        self.stand_in = StandIn(run) if run.has_stand_in else None

    def saved_run(self) -> dict[str, Any] | None:
        """None if nothing was measured."""
        model = self.model
        model.finish()
        if (seen := model.shown) is None:
            return None
        is_frozen = any(table and (table["exceptions"] or not table["trains"]) for table in model.tables.values())
        ids = {token for result in model.results for row in result["input_ids"] for token in row}
        tokenizer = self._tokenizers.describe(seen, ids, needs_new_ids=is_frozen)
        config = getattr(seen.backbone, "config", None)
        packages = [*seen.callers["packages"], "transformers", "torch"]
        versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
        return {
            "format": FORMAT,
            "version": VERSION,
            "libraries": {name: str(version) for name, version in versions.items() if version},
            "trainer": seen.callers["trainer"] and type(seen.callers["trainer"]).__name__,
            "steps": {"asked": model.wanted, "measured": model.steps, "passed_over": model.passed_over},
            "where": seen.callers["where"],
            "has_loader": self.loader.has_batches,
            "loader_size": seen.match and seen.match.size,
            "crashed": model.crashed,
            "stand_in": self.stand_in and {"dropped": sorted(self.stand_in.dropped)},
            "model": {
                "name": short_name(getattr(seen.model, "name_or_path", "")),
                "architecture": type(seen.model).__name__,
                "fills_masks": type(seen.model).__name__.endswith(("ForMaskedLM", "ForPreTraining")),
                "attention": getattr(config, "_attn_implementation", None),
                "tables": model.tables,
                "files": model_files(seen.model, seen.rows),
            },
            "passes": model.results,
            "tokenizer": tokenizer,
        }

    def read_rows(self) -> None:
        if (seen := self.model.shown) and seen.match:
            self.loader.read_rest(seen.match, (seen.record.get("source") or seen.record)["attention_mask"], self._rows)

    def with_all_rows(self) -> dict[str, Any] | None:
        """The saved run where no inspector is at hand to judge the rows: it holds their records."""
        if (run := self.saved_run()) is None:
            return None
        self.read_rows()
        tags = tuple(f"{kind.__name__} ".encode() for kind in (Encoding, DataStep, StaleColumn, LoaderBatch, LoaderEnd))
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

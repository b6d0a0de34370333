"""An audit with the files that go with it, for the command and the Python API: its baseline and its repair."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.core.writing import check_targets, sparing_inputs, whole_or_absent
from inspector.dataset.baseline import read_baseline
from inspector.dataset.processes import started_ahead, usable_cores
from inspector.dataset.repair.results import Repair
from inspector.dataset.repair.targets import Targets
from inspector.dataset.repair.writing import Stopped, repair
from inspector.dataset.request import OnProgress, Request
from inspector.dataset.results import Outcome
from inspector.dataset.run import DataAudit
from inspector.dataset.sources import Data

_BYTES_FOR_A_WORKER = 1_000_000


@dataclass(frozen=True)
class Outputs:
    repair: Path | None = None
    drops_unrepaired: bool = False
    baseline: Path | None = None
    updates_baseline: bool = False

    def __post_init__(self) -> None:
        if self.drops_unrepaired and not self.repair:
            raise InspectorError("--drop-unrepaired needs --repair FILE.")
        if self.updates_baseline and not self.baseline:
            raise InspectorError("--update-baseline needs --baseline FILE.")

    @property
    def targets(self) -> Targets | None:
        return Targets(self.repair, self.drops_unrepaired) if self.repair else None

    @property
    def paths(self) -> list[Path]:
        """Of all that is written."""
        baseline = [self.baseline] if self.baseline and self.updates_baseline else []
        return [*(self.targets.paths if self.targets else ()), *baseline]


class AuditJob:
    def __init__(self, data: Data, request: Request, outputs: Outputs, access: Access) -> None:
        path, updates = outputs.baseline, outputs.updates_baseline
        # An update may write over the baseline that it read.
        with sparing_inputs() if updates else nullcontext():
            known = read_baseline(path, may_be_new=updates) if path else None
        request = replace(request, baseline=known, accepts_all=updates)
        self.run, self._outputs = DataAudit(data, request, access), outputs
        if outputs.targets:
            outputs.targets.check(self.run)
        check_targets(*outputs.paths)

    def finish(self, on_progress: OnProgress = lambda progress: None) -> tuple[Outcome, Repair | None]:
        """Writes nothing once `run.stop` is set."""
        outcome, outputs = self.run.finish(on_progress), self._outputs
        if outputs.baseline and outputs.updates_baseline and not self.run.stop.is_set():
            # Another dataset's audit may have updated it meanwhile.
            with whole_or_absent(outputs.baseline) as draft:
                known = read_baseline(outputs.baseline, may_be_new=True)
                draft.write_bytes(known.updated_text(outcome.summary.entries, self.run.data).encode())
        if outputs.targets and not self.run.stop.is_set():
            with suppress(Stopped):
                return outcome, repair(self.run, outcome, outputs.targets, on_progress)
        return outcome, None


@contextmanager
def audit_job(data: Data, request: Request, outputs: Outputs, access: Access) -> Iterator[AuditJob]:
    """Where the files are large enough to need workers, those start first."""
    request.check(access)
    size = 0 if request.ray or request.sample else data.shard_bytes
    with started_ahead(min(request.jobs or usable_cores(), size // _BYTES_FOR_A_WORKER)):
        yield AuditJob(data, request, outputs, access)

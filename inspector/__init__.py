"""Shows exactly what a language model will read and be trained on. These names are the whole public API."""

from inspector.api.auditing import Audit, audit
from inspector.api.diffing import Diff, RowsDiff, diff
from inspector.api.lanes import lane
from inspector.api.report import Report, inspect
from inspector.api.results import Finding
from inspector.api.running import RunReport, run
from inspector.api.tokenizers import Check, check
from inspector.core.errors import InspectorError
from inspector.engines.lpe import Lpe

__all__ = [
    "Audit",
    "Check",
    "Diff",
    "Finding",
    "InspectorError",
    "Lpe",
    "Report",
    "RowsDiff",
    "RunReport",
    "audit",
    "check",
    "diff",
    "inspect",
    "lane",
    "run",
]

"""Shows exactly what a language model will read and be trained on. These names are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each is imported at its first use, so that a command or a worker loads only what it needs.
_MODULES = {
    "api.auditing": ("Audit", "audit"),
    "api.diffing": ("Diff", "RowsDiff", "diff"),
    "api.lanes": ("lane",),
    "api.report": ("Report", "inspect"),
    "api.results": ("Finding",),
    "api.running": ("RunReport", "run"),
    "api.tokenizers": ("Check", "check"),
    "core.errors": ("InspectorError",),
    "engines.lpe": ("Lpe",),
}

if TYPE_CHECKING:
    from inspector.api.auditing import Audit as Audit
    from inspector.api.auditing import audit as audit
    from inspector.api.diffing import Diff as Diff
    from inspector.api.diffing import RowsDiff as RowsDiff
    from inspector.api.diffing import diff as diff
    from inspector.api.lanes import lane as lane
    from inspector.api.report import Report as Report
    from inspector.api.report import inspect as inspect
    from inspector.api.results import Finding as Finding
    from inspector.api.running import RunReport as RunReport
    from inspector.api.running import run as run
    from inspector.api.tokenizers import Check as Check
    from inspector.api.tokenizers import check as check
    from inspector.core.errors import InspectorError as InspectorError
    from inspector.engines.lpe import Lpe as Lpe
else:
    __all__ = sorted(name for names in _MODULES.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"inspector.{module}"), name)
        raise AttributeError(f"module 'inspector' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]

"""Shows exactly what a language model will read and be trained on. These names are the whole public API."""

from inspector.api.auditing import Audit, audit
from inspector.api.report import Report, inspect
from inspector.core.errors import InspectorError
from inspector.engines.lpe import Lpe

__all__ = ["Audit", "InspectorError", "Lpe", "Report", "audit", "inspect"]

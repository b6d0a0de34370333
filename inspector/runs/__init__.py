"""A training command → a saved run → a case."""

from pathlib import Path

PROBE_FILE = Path(__file__).with_name("probe.py")
PROBE_NAME = "inspector_probe.py"
"""What the probe's file is called where it runs."""


def probe_source() -> str:
    """The one file that measures a run in a notebook or on another machine."""
    return PROBE_FILE.read_text(encoding="utf-8")

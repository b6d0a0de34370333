"""`inspector probe`: the probe's source."""

import sys
from argparse import Namespace
from typing import Any

from inspector.cli.output import CLEAN
from inspector.runs.bundle import PROBE_NAME, probe_source


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "probe",
        help="print the file that measures a run in a notebook or on another machine",
        description=f"Prints the probe. Save it as {PROBE_NAME}; its first lines say how to use it.",
    )
    parser.set_defaults(run=probe)


def probe(flags: Namespace) -> int:
    sys.stdout.write(probe_source())
    return CLEAN

"""Serves the page, and opens a browser on one run."""

import sys
import webbrowser

from inspector.api.running import RunReport
from inspector.web import launch
from inspector.web.runs import hand_over


def serve_run(report: RunReport) -> None:
    """Until it is interrupted."""

    def open_page(page: str) -> None:
        address = page + hand_over(report)
        print(f"The run is at {address}\nCtrl-C stops the page.", file=sys.stderr, flush=True)
        webbrowser.open(address)

    launch(on_ready=open_page)

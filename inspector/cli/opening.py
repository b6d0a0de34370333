"""Serves the page, and opens a browser on one case."""

import html
import sys
import webbrowser
from pathlib import Path

from inspector.sharing import link

# A browser is started with the address as an argument, whose length systems limit.
_LONGEST_ADDRESS = 8000


def serve_case(case_text: str, folder: Path) -> None:
    """Until it is interrupted. A file may be left in `folder`."""
    from inspector.web import launch

    def open_case(page: str) -> None:
        address = page + link.fragment(case_text)
        if len(address) > _LONGEST_ADDRESS:
            forward = folder / "open.html"
            forward.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(address)}">')
            address = forward.as_uri()
        print(f"The run is at {address}\nCtrl-C stops the page.", file=sys.stderr, flush=True)
        webbrowser.open(address)

    launch(on_ready=open_case)

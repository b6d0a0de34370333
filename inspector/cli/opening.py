"""Serves the page, and opens a browser on one case."""

import html
import socket
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

from inspector.sharing import link

_HOST = "127.0.0.1"
# A browser is started with the address as an argument, whose length systems limit.
_LONGEST_ADDRESS = 8000


def serve_case(case_text: str, folder: Path) -> None:
    """Until it is interrupted. A file may be left in `folder`."""
    from inspector.web import launch

    with socket.create_server((_HOST, 0)) as free:
        port = free.getsockname()[1]
    address = f"http://{_HOST}:{port}/{link.fragment(case_text)}"
    if len(address) > _LONGEST_ADDRESS:
        forward = folder / "open.html"
        forward.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(address)}">')
        address = forward.as_uri()
    threading.Thread(target=_open_when_served, args=(port, address), daemon=True).start()
    launch(host=_HOST, port=port)


def _open_when_served(port: int, address: str) -> None:
    while True:
        with suppress(OSError), socket.create_connection((_HOST, port)):
            break
        time.sleep(0.1)
    print(f"The run is at {address}\nCtrl-C stops the page.", file=sys.stderr, flush=True)
    webbrowser.open(address)

"""`inspector serve`: the page."""

from argparse import Namespace
from typing import Any

from inspector.cli.output import CLEAN
from inspector.core.errors import InspectorError


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("serve", help="open the page (the default)")
    parser.add_argument("--host", help="default: 127.0.0.1. Any other host without --auth turns public mode on")
    parser.add_argument("--port", type=int, help="default: the first free one from 7860")
    parser.add_argument("--public", action="store_true", help="no server paths, no repo code, lower limits")
    parser.add_argument("--auth", metavar="USER:PASSWORD", help="ask for a password")
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser")
    parser.add_argument("--trust-remote-code", action="store_true", help="run the tokenizer code in a model's repo")
    parser.set_defaults(run=serve)


def serve(flags: Namespace) -> int:
    user, _, password = (flags.auth or "").partition(":")
    if flags.auth is not None and not (user and password):
        raise InspectorError("--auth takes USER:PASSWORD, and neither may be empty.")
    import webbrowser

    from inspector.web import launch

    launch(
        host=flags.host,
        port=flags.port,
        public=flags.public,
        auth=(user, password) if user else None,
        on_ready=None if flags.no_browser else webbrowser.open,
        trust_remote_code=flags.trust_remote_code,
    )
    return CLEAN

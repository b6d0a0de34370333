"""The page: Gradio around markup, styles and scripts of our own."""

import ctypes
import logging
import os
import platform
import signal
import socket
import threading
from collections.abc import Callable

import gradio as gr
from starlette.middleware import Middleware
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from inspector.core.errors import InspectorError
from inspector.views.audit_html import AUDIT_FILES, audit_stylesheet
from inspector.views.report_html import stylesheet
from inspector.views.tokenizer_html import tokenizer_stylesheet
from inspector.web import api, page, repairs
from inspector.web.gate import Gate
from inspector.web.hosting import Hosting, hosted
from inspector.web.panel import STATIC, STATIC_ROUTE
from inspector.web.secret import PARAMETER, SecretCheck

TITLE = "Tokenization Inspector"
_MOST_QUEUED = 100
# Gradio keeps the last case of each client of the endpoint, and we need none of them.
_MOST_SESSIONS = 4
_M_ARENA_MAX = -8
"""In glibc's malloc.h, the number of the setting for the most heaps."""


def build(hosting: Hosting) -> gr.Blocks:
    with gr.Blocks(title=TITLE, analytics_enabled=False, fill_width=True) as blocks:
        page.build(hosting)
        api.build(hosting)
    built: gr.Blocks = blocks
    # At a Space's own address, where links lead, Gradio would lay a badge over our buttons and fetch Google's fonts.
    built.space_id = None
    return built


def launch(
    *,
    host: str | None = None,
    port: int | None = None,
    public: bool = False,
    auth: tuple[str, str] | None = None,
    on_ready: Callable[[str], object] | None = None,
    trust_remote_code: bool = False,
) -> None:
    """Serves the page until it is interrupted. `on_ready` gets its address."""
    # A Space names the address to listen on in this variable.
    host = host or (os.environ.get("GRADIO_SERVER_NAME") if "SPACE_ID" in os.environ else None) or "127.0.0.1"
    _check_address(host, port)
    with hosted(host, public=public, has_auth=auth is not None, trust_remote_code=trust_remote_code) as hosting:
        _prepare_process(hosting)
        blocks = build(hosting).queue(max_size=_MOST_QUEUED)
        styles = [
            stylesheet(),
            audit_stylesheet(),
            tokenizer_stylesheet(),
            *(path.read_text("utf-8") for path in sorted(STATIC.glob("*.css"))),
        ]
        checks = [Middleware(SecretCheck, hosting.secret)] if hosting.secret else []
        blocks.launch(
            server_name=host,
            server_port=port,
            auth=auth,
            quiet=True,
            inline=False,
            prevent_thread_lock=True,
            share=False,
            ssr_mode=False,
            run_history=False,
            enable_monitoring=False,
            state_session_capacity=_MOST_SESSIONS,
            footer_links=[],
            theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
            head=f"<style>{''.join(styles)}</style>",
            app_kwargs={"routes": _routes(), "middleware": [*checks, Middleware(Gate, hosting)]},
        )
        address = f"{blocks.local_url}?{PARAMETER}={hosting.secret}" if hosting.secret else str(blocks.local_url)
        print(f"* Running on local URL:  {address}", flush=True)
        if on_ready:
            on_ready(address)
        blocks.block_thread()


def _prepare_process(hosting: Hosting) -> None:
    os.environ["GRADIO_TEMP_DIR"] = str(hosting.arrivals)
    # With a heap for each thread, what large requests have freed adds up to 200 MB that the server never uses again.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # A container is stopped by this signal, which would otherwise leave the uploads behind.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not hosting.policy.logs_text:
        os.environ["TRANSFORMERS_VERBOSITY"] = "critical"
        logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)


def _check_address(host: str, port: int | None) -> None:
    """Gradio reports every failure as a lack of free ports."""
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)[0]
        socket.create_server((address[0], port or 0), family=family).close()
    except (OSError, OverflowError, UnicodeError) as error:
        place, reason = f"{host}, port {port}" if port else host, getattr(error, "strerror", None) or str(error)
        raise InspectorError(
            f"Cannot listen on {place}: {reason.partition(' (while')[0]}. Check --host and --port."
        ) from error


def _routes() -> list[BaseRoute]:
    return [
        Route(f"/{repairs.ROUTE}/{{secret}}/{{name}}", repairs.download),
        Mount(f"/{STATIC_ROUTE}", StaticFiles(directory=STATIC)),
        Mount("/inspector-audit", StaticFiles(directory=AUDIT_FILES)),
        Mount("/inspector-plotly", StaticFiles(packages=[("plotly", "package_data")])),
    ]

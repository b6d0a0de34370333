"""A real public server on loopback, and visitors who call it as the page's script does."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from tests.browser.harness import PATIENCE_SECONDS, ROOT, free_port, wait_for_port


@dataclass
class Server:
    url: str
    process: psutil.Process
    home: Path
    """Its working folder. Its log, its temporary files and its Hub cache are inside."""

    @property
    def log(self):
        return (self.home / "log").read_text(errors="replace")

    def files(self, pattern):
        return [*self.home.glob(f"tmp/inspector-*/{pattern}")]


@contextmanager
def public_server(home, command=(sys.executable, "-m", "inspector", "--public", "--no-browser"), **environment):
    port = free_port()
    (home / "tmp").mkdir()
    places = {
        "PYTHONPATH": str(ROOT),
        "TMPDIR": str(home / "tmp"),
        "HF_HOME": str(home / "hf"),
        "PYTHONUNBUFFERED": "1",
        "GRADIO_SERVER_PORT": str(port),
    }
    with (home / "log").open("a+b") as log:
        process = subprocess.Popen(
            command, cwd=home, env={**os.environ, **places, **environment}, stdout=log, stderr=log
        )
        try:
            wait_for_port(process, port, log)
            yield Server(f"http://127.0.0.1:{port}", psutil.Process(process.pid), home)
        finally:
            process.terminate()
            process.wait()


class Visitor:
    """Each has an address of its own, from the block for examples, and comes as through a Space's proxies."""

    def __init__(self, server, hub_token="", address=None, *, is_local=False):
        self.address = address or f"2001:db8:{secrets.token_hex(2)}:{secrets.token_hex(2)}::1"
        self.headers = {"X-Forwarded-For": f"{self.address}, 10.16.{secrets.randbelow(256)}.80"}
        self.headers = {} if is_local else self.headers
        self.http = httpx.Client(base_url=server.url, headers=self.headers, timeout=PATIENCE_SECONDS, trust_env=False)
        self._identity = {"visit": secrets.token_hex(), "hub_token": hub_token, "trusts_code": True}
        self.dataset = self.audit_key = ""
        self._session = secrets.token_hex(4)
        components = self.http.get("/config").json()["components"]
        self._owners = {name: part["id"] for part in components for name in part["props"].get("server_fns") or ()}

    def body(self, function, **data):
        call = {"component_id": self._owners[function], "fn_name": function, "session_hash": self._session}
        return json.dumps({**call, "data": {**data, **self._identity}})

    def send(self, body):
        return self.http.post(
            "/gradio_api/component_server/", content=body, headers={"Content-Type": "application/json"}
        )

    def call(self, function, **data):
        return self.send(self.body(function, **data)).raise_for_status().json()

    def show(self, example, *lanes):
        return self.call("show", example=json.dumps(example), lanes=[*lanes] or [{}])

    def upload(self, files):
        """Returns the source that names them."""
        return self.call("keep_upload", **self._sent(files))["source"]

    def drop(self, files):
        return self.call("take_files", **self._sent(files))

    def upload_dataset(self, files):
        self.dataset = self.call("keep_dataset", **self._sent(files))["upload"]

    def audit(self, **request):
        """Returns the last answer: the audit, or an error."""
        answer = self.call("begin_audit", **{"lanes": [{}], "upload": self.dataset, **request})
        self.audit_key = answer.get("audit")
        while not answer.keys() & {"error", "html"}:
            answer = self.call("follow_audit", audit=self.audit_key)
        return answer

    def _sent(self, files):
        parts = [("files", (secrets.token_hex(), content)) for content in files.values()]
        return {"paths": self.http.post("/gradio_api/upload", files=parts).json(), "names": [*files]}

"""A Hub that serves one repo, in process."""

import io
from urllib.error import URLError

import httpx2
import huggingface_hub
import pytest
from huggingface_hub.utils._http import default_client_factory

from inspector.engines.hub import download

COMMIT = "c" * 40


class FakeHub:
    def __init__(self):
        self.files, self.token, self.sent_bytes = {}, None, 0
        self.commit, self.requests = COMMIT, []
        self.refusal, self.refusal_headers = lambda request: None, {}

    def urlopen(self, url, timeout):
        response = self(httpx2.Request("GET", url))
        if response.is_error:
            raise URLError(str(response.status_code))
        return io.BytesIO(response.content)

    def __call__(self, request):
        path = request.url.path
        self.requests.append(path)
        if status := self.refusal(request):
            return httpx2.Response(status, headers=self.refusal_headers)
        if "/tree/" in path:
            listed = [
                {"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in self.files.items()
            ]
            return httpx2.Response(200, json=listed)
        if path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in self.files]
            return httpx2.Response(200, json={"id": "acme/model", "sha": self.commit, "siblings": siblings})
        if self.token and request.headers.get("authorization") != f"Bearer {self.token}":
            return httpx2.Response(401, headers={"X-Error-Code": "GatedRepo"})
        if (data := self.files.get(path.partition(f"{self.commit}/")[2])) is None:
            return httpx2.Response(404, headers={"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": self.commit, "ETag": f'"{abs(hash(data))}"', "Content-Length": str(len(data))}
        if request.method == "HEAD":
            return httpx2.Response(200, headers=headers)
        first, _, last = request.headers.get("range", "bytes=0-").removeprefix("bytes=").partition("-")
        part = data[int(first) : int(last or len(data)) + 1]
        self.sent_bytes += len(part)
        return httpx2.Response(206 if last else 200, content=part)


@pytest.fixture
def fake_hub(tmp_path, monkeypatch):
    served = FakeHub()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr("inspector.engines.hub.urlopen", served.urlopen)
    huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=httpx2.MockTransport(served)))
    yield served
    huggingface_hub.set_client_factory(default_client_factory)
    download.cache_clear()

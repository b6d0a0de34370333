import os
from functools import cache
from pathlib import Path

import pytest

from inspector.core.access import LOCAL
from inspector.core.errors import LoadError
from inspector.engines.sources import resolve
from tests.support import SHARED, SMOL

os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")

# One pass through every layer, in under a minute.
QUICK = {
    *("examples", "printouts", "given_ids", "lpe", "trainers", "rules"),
    *("row_faults", "baseline", "views", "intake", "cli", "project_settings"),
}
HEAVY = {
    "real_runs",
    "real_rows",
    "whole_trainers",
    "real_trainers",
    "servers",
    "cluster",
    "install",
    "public_visitors",
}
HEAVY_FIXTURES = {"browser", "playwright", "ollama", "trainer_python"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        name, fixtures = item.path.stem.removeprefix("test_"), {*item.fixturenames}
        if name in HEAVY or item.path.parent.name == "browser" or fixtures & HEAVY_FIXTURES:
            item.add_marker(pytest.mark.heavy)
        if "shared" in fixtures:
            item.add_marker(pytest.mark.needs_data)
        if name in QUICK and not {"hub", "shared"} & fixtures:
            item.add_marker(pytest.mark.quick)


@pytest.fixture
def shared(monkeypatch) -> Path:
    """The folder of real tokenizers, templates and cases. The test runs inside it, as the cases' paths need."""
    if SHARED is None:
        pytest.skip("set INSPECTOR_TEST_DATA to the folder that holds data/ and cases/")
    monkeypatch.chdir(SHARED)
    return SHARED


@pytest.fixture
def hub():
    if problem := _hub_problem():
        pytest.skip(problem)


@cache
def _hub_problem():
    try:
        resolve(SMOL, LOCAL)
    except LoadError as error:
        return str(error)
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    """A real server with the model `tiny`, whose file is `ollama.gguf`."""
    from tests.servers import ollama_server

    if problem := _hub_problem():
        pytest.skip(problem)
    with ollama_server(tmp_path_factory.mktemp("ollama")) as server:
        server.gguf = server.convert("tiny")
        yield server


@pytest.fixture(scope="session")
def llama_cpp(ollama):
    """The URL of a real server with the same model."""
    from tests.servers import llama_server

    with llama_server(ollama.gguf, ollama.folder) as url:
        yield url

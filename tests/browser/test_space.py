"""The repository as a Hugging Face Space: https://huggingface.co/docs/hub/spaces-config-reference"""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from gradio_client import Client
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from playwright.sync_api import expect

from inspector.rules.samples import CHAT, SPACE_AT_SEAM
from inspector.sharing.link import fragment
from tests.browser.harness import ROOT, as_file, drop, finding, opened, press, setup, toast
from tests.browser.test_runs import FILE, shows_the_run
from tests.tokenizer_files import tiny_json
from tests.visitors import Visitor, public_server

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
FRONT_MATTER = yaml.safe_load((ROOT / "README.md").read_text("utf-8").removeprefix("---\n").partition("\n---\n")[0])
BY_THE_BUILDER = (f"gradio=={FRONT_MATTER['sdk_version']}", "pydantic<=2.12.5")
SPACE = {"SYSTEM": "spaces", "SPACE_ID": "acme/inspector", "SPACE_HOST": "acme-inspector.hf.space"}


def test_requirements_txt_holds_the_projects_dependencies():
    lines = (ROOT / "requirements.txt").read_text("utf-8").splitlines()
    assert [line for line in lines if not line.startswith("#")] == PROJECT["dependencies"] + PROJECT[
        "optional-dependencies"
    ]["ollama"]


def test_the_front_matter_names_versions_that_the_project_accepts():
    (gradio,) = (wanted for wanted in map(Requirement, PROJECT["dependencies"]) if wanted.name == FRONT_MATTER["sdk"])
    assert FRONT_MATTER["sdk_version"] in gradio.specifier
    assert FRONT_MATTER["python_version"] in SpecifierSet(PROJECT["requires-python"])


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    """A copy of the program, run from a new environment in which the project itself is not installed."""
    home, python = tmp_path_factory.mktemp("space"), tmp_path_factory.mktemp("space-env") / "bin/python"
    for folder in ("inspector", "assets"):
        shutil.copytree(ROOT / folder, home / folder)
    shutil.copy(ROOT / FRONT_MATTER["app_file"], home)
    uv("venv", "--python", sys.executable, python.parents[1])
    uv("pip", "install", "--python", python, "-r", ROOT / "requirements.txt", *BY_THE_BUILDER)
    # ZeroGPU's package, which lets only an app start that has marked a function.
    marking = "def GPU(function):\n    open('marked', 'w').close()\n"
    (home / "spaces.py").write_text(f"{marking}def gradio_auto_wrap(function):\n    return function\n")
    command = [python, FRONT_MATTER["app_file"]]
    variables = {**SPACE, "SPACES_ZERO_GPU": "true", "PYTHONPATH": "", "HF_HUB_OFFLINE": "1", "GRADIO_SSR_MODE": "true"}
    with public_server(home, command, **variables) as running:
        assert (home / "marked").exists()
        yield running


def test_the_space_serves_the_page_and_links_to_its_own_address(space, context):
    with opened(context, space.url) as page:
        finding(page, "boundary-merge").first.wait_for()
        press(page, "Copy link")
        page.get_by_text("Link copied").wait_for()
        assert page.evaluate("navigator.clipboard.readText()").startswith("https://acme-inspector.hf.space/#case=")
        expect(toast(page)).not_to_contain_text("only here")
    # Gradio's thread for hot reloading ends without the package `spaces`, which would open a port beyond loopback.
    assert space.log.count("Traceback") == space.log.count("`spaces` package is required")


def test_a_case_with_more_lanes_than_the_space_allows_opens_with_those_that_fit(space, context):
    case = {"example": SPACE_AT_SEAM, "lanes": [{"name": name} for name in "abcde"]}
    with opened(context, f"{space.url}/{fragment(json.dumps(case))}") as page:
        expect(page.locator(".ti-sources strong")).to_have_text([*"abcd"])
        expect(page.locator("#ti-lanes")).to_contain_text("4 lanes at most, so the last one of the case is left out")


def test_two_visitors_upload_the_same_files_at_once(space, context):
    """Both uploads have arrived before either visitor claims its own."""
    claims = []

    def hold_claims(route):
        return claims.append(route) if "take_files" in route.request.post_data else route.continue_()

    with opened(context, space.url) as ann, opened(context, space.url) as bob:
        for page in (ann, bob):
            page.route("**/component_server/", hold_claims)
            with page.expect_request(lambda request: "take_files" in (request.post_data or "")):
                drop(page, as_file("tokenizer.json", tiny_json()), waits=False)
        bob.wait_for_function("true")
        for claim in claims:
            claim.continue_()
        for page in (ann, bob):
            expect(page.locator("#ti-tokenizer-summary")).to_contain_text("tokenizer.json")
            expect(setup(page).locator(".ti-failure")).to_have_count(0)


def test_a_saved_run_opens_on_the_space(space, context):
    with opened(context, space.url) as page:
        drop(page, FILE)
        shows_the_run(page)


def test_the_space_is_public_and_has_its_endpoint(space):
    case = {"example": SPACE_AT_SEAM, "lanes": [{"recipe": "joint"}, {"tokenizer": "./inspector/engines/builtin"}]}
    client = Client(space.url, verbose=False, analytics_enabled=False, token=False)
    builtin, by_path = client.predict(case, api_name="/inspect")["lanes"]
    assert builtin["findings"][0]["rule"] == "boundary-merge"
    assert "public server" in by_path["error"]


def test_a_chat_renders_in_the_spaces_template_worker(space):
    assert "&lt;|im_start|&gt;" in Visitor(space).show(CHAT)["html"]

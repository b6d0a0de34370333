"""Installs the project as a user would, in a new environment outside the checkout."""

import json
import os
import subprocess
import sys
from urllib.request import urlopen

import pytest

from inspector.rules.samples import CHAT
from tests.browser.harness import ROOT, served

OUTSIDE = {"PYTHONPATH": "", "HF_HUB_OFFLINE": "1"}


def run(*command, **options):
    done = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, env={**os.environ, **OUTSIDE}, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_shows_an_example_and_serves_the_page_without_torch(origin, tmp_path):
    if origin == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    requirement = next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")
    programs = tmp_path / "env" / "bin"
    uv("venv", "--python", sys.executable, programs.parent)
    uv("pip", "install", "--python", programs / "python", requirement)

    assert not [*programs.parent.glob("lib/*/site-packages/torch")]
    report = json.loads(run(programs / "inspector", "show", "-", "--json", input=json.dumps(CHAT), cwd=tmp_path))
    assert report["lanes"][0]["sequences"][0]["text"].endswith("Lima.<|im_end|>\n")
    samples = "from inspector.dataset.sources import SAMPLES; print(*sorted(path.name for path in SAMPLES.iterdir()))"
    offered = run(programs / "python", "-c", samples, cwd=tmp_path).split()
    assert offered == sorted(path.name for path in (ROOT / "assets/datasets").iterdir())
    with served(command=[programs / "inspector"], cwd=tmp_path, **OUTSIDE) as url:
        assert b"ti-chip" in urlopen(url).read()
        assert b"export async function mount" in urlopen(f"{url}/inspector-static/page/main.js").read()

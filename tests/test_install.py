"""Installs the project as a user would, in a new environment outside the checkout."""

import json
import os
import subprocess
import sys
from urllib.request import urlopen

import pytest

from inspector.rules.samples import BUILTIN_SIZE, CHAT, IDS, LABELS
from tests.browser.harness import ROOT, served
from tests.environments import bin_folder

OUTSIDE = {"PYTHONPATH": "", "HF_HUB_OFFLINE": "1"}
TRAINING = f"""
import torch
model = torch.nn.Sequential(torch.nn.Embedding({BUILTIN_SIZE}, 8), torch.nn.Linear(8, {BUILTIN_SIZE}))
ids, labels = torch.tensor([{IDS}]), torch.tensor([{LABELS}])
torch.nn.functional.cross_entropy(model(ids)[0, :-1], labels[0, 1:]).backward()
torch.optim.SGD(model.parameters(), 0.1).step()
"""


def run(*command, **options):
    done = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, env={**os.environ, **OUTSIDE}, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_shows_audits_measures_and_serves_the_page_without_torch(origin, tmp_path):
    if origin == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    requirement = next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")
    programs = tmp_path / "env" / "bin"
    uv("venv", "--python", sys.executable, programs.parent)
    uv("pip", "install", "--python", programs / "python", requirement)

    assert not [*programs.parent.glob("lib/*/site-packages/torch")]
    report = json.loads(run(programs / "inspector", "show", "-", "--json", input=json.dumps(CHAT), cwd=tmp_path))
    assert report["lanes"][0]["sequences"][0]["text"].endswith("Lima.<|im_end|>\n")
    (tmp_path / "rows.jsonl").write_text((json.dumps(CHAT) + "\n") * 300)
    audit = json.loads(run(programs / "inspector", "audit", "rows.jsonl", "--json", cwd=tmp_path))
    assert (audit["rows"]["kept"], audit["verdict"]) == (300, "clean")
    (tmp_path / "train.py").write_text(TRAINING)
    command = ["run", "--json", "--fail-on", "never", "-t", "builtin", "--", bin_folder("new") / "python", "train.py"]
    (measured,) = json.loads(run(programs / "inspector", *command, cwd=tmp_path))["lanes"][0]["sequences"]
    assert measured["labels"] == LABELS
    (tmp_path / "Modelfile").write_text("FROM model.gguf\nTEMPLATE {{ .Prompt }}")
    with pytest.raises(AssertionError, match="extra `ollama`"):
        run(programs / "inspector", "show", "-", "--serving", "Modelfile", input=json.dumps(CHAT), cwd=tmp_path)
    samples = "from inspector.dataset.sources import SAMPLES; print(*sorted(path.name for path in SAMPLES.iterdir()))"
    offered = run(programs / "python", "-c", samples, cwd=tmp_path).split()
    assert offered == sorted(path.name for path in (ROOT / "assets/datasets").iterdir())
    with served(command=[programs / "inspector"], cwd=tmp_path, **OUTSIDE) as url:
        assert b"ti-chip" in urlopen(url).read()
        assert b"export async function mount" in urlopen(f"{url}/inspector-static/page/main.js").read()

"""Healthy rows under every real template and each trainer's usual settings raise only the alarms that are listed."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.real_templates import TEMPLATES
from tests.usual_setups import TRAINERS, alarms, model_folder

HERE = Path(__file__).parent
LISTED = {
    (template, trainer, alarm["rule"], alarm["severity"])
    for alarm in tomllib.loads((HERE / "usual_alarms.toml").read_text(encoding="utf-8"))["alarm"]
    for group in alarm["under"]
    for template in group["templates"]
    for trainer in group["trainers"]
    if alarm["reason"]
}


@pytest.mark.parametrize("path", TEMPLATES)
def test_each_alarm_on_a_healthy_row_is_listed_and_says_what_to_change(shared, path, tmp_path):
    name = f"{path.parent.name}/{path.stem}"
    found = [
        (trainer, finding) for trainer, own in alarms(model_folder(path, tmp_path / "model")).items() for finding in own
    ]
    assert {(name, trainer, f["rule"], f["severity"]) for trainer, f in found} == {
        entry for entry in LISTED if entry[0] == name
    }
    assert [finding for _, finding in found if not finding["fix"] and not finding["advice"]] == []


def test_the_manual_gives_the_count(shared):
    def figures(trainer):
        own = [(template, severity) for template, under, _, severity in LISTED if under == trainer]
        alarmed, harmed = (
            {template for template, _ in own},
            {template for template, severity in own if severity == "error"},
        )
        return [len(TEMPLATES) - len(alarmed), len(alarmed - harmed), len(harmed)]

    manual = (HERE.parent / "docs" / "verdicts.md").read_text(encoding="utf-8")
    rows = {
        name: [*map(int, cells.split("|"))] for name, cells in re.findall(r"(?m)^\| `([\w-]+)` \|([\d |]+) \|$", manual)
    }
    assert rows == {trainer: figures(trainer) for trainer in TRAINERS}

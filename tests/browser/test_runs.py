"""A measured run on the page: how to make one, and opening, keeping and sharing it."""

import json
import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from inspector.cli import main
from inspector.runs.bundle import probe_source
from tests.browser.harness import (
    as_file,
    chips,
    downloaded,
    drop,
    finding,
    opened,
    paste_example,
    press,
    reload,
    set_trainer,
    setup,
    toast,
    upload,
    verdict,
)
from tests.browser.test_sharing import copied
from tests.recorded_runs import HANDS_OVER, asking, joined_script
from tests.support import chat
from tests.test_runs import GOLDEN, wait_for
from tests.visitors import public_server

RUN = json.loads(GOLDEN.read_bytes())
FILE = as_file("run.json", GOLDEN.read_bytes())
FAULT = "loss-ignores-labels"


def of_steps(number):
    passes = [{**RUN["passes"][0], "step": step} for step in range(1, number + 1)]
    return json.dumps({**RUN, "passes": passes, "steps": {"asked": number, "measured": number, "passed_over": 0}})


def shows_the_run(page):
    expect(page.locator("#ti-run .ti-verdict")).to_contain_text("error")
    expect(finding(page, FAULT)).to_contain_text("Advice (not checked)")
    press(page, "Inspect the measured steps")
    shows_the_steps(page)


def shows_the_steps(page):
    expect(page.locator(".ti-visit .ti-badge")).to_have_text("Run")
    expect(page.locator(".ti-sources")).to_contain_text("measured ids")
    expect(finding(page, FAULT)).to_contain_text("Advice (not checked)")
    second = page.locator('[data-sequence="row-1"] [data-id]')
    expect(second).to_have_count(len(ids := RUN["passes"][0]["input_ids"][1]))
    assert second.evaluate_all("(chips) => chips.map((chip) => Number(chip.dataset.id))") == ids


@pytest.fixture(scope="module")
def public_url(tmp_path_factory):
    with public_server(tmp_path_factory.mktemp("public"), HF_HUB_OFFLINE="1") as server:
        yield server.url


@pytest.mark.parametrize("server", ["app_url", "public_url"])
def test_the_start_hands_out_the_probe_and_opens_a_run_that_outlasts_a_reload(context, request, server):
    with opened(context, request.getfixturevalue(server)) as page:
        press(page, "A training run")
        assert downloaded(page, "Download the probe") == probe_source().encode()
        upload(page, "Open a saved run…", FILE)
        shows_the_run(page)
        reload(page)
        shows_the_steps(page)
        drop(page, as_file("steps.json", of_steps(4)))
        press(page, "Inspect the measured steps")
        names = [f"step-{step}/row-{row}" for step in range(1, 5) for row in range(4)]
        expect(page.locator(".ti-sequence strong")).to_have_text(names[:12])
        press(page, "Later ›")
        expect(page.locator(".ti-pager")).to_contain_text("Sequences 13–16 of 16, and those that a finding names")
        expect(page.locator(".ti-sequence strong")).to_have_text([names[0], *names[12:]])
        press(page, "Go to the findings ↓")
        expect(finding(page, FAULT)).to_be_in_viewport()


@pytest.mark.parametrize("server", ["app_url", "public_url"])
def test_two_dropped_runs_are_compared_and_give_a_picture(context, request, server, tmp_path):
    paths = [joined_script(40, every).saved(tmp_path / f"{name}.json") for name, every in (("a", 10), ("b", 41))]
    a, b, asked = (as_file(it.name, it.read_bytes()) for it in (*paths, asking(tmp_path / "c.json", ["<b>Hi</b>"])))
    with opened(context, request.getfixturevalue(server)) as page:
        drop(page, a, b)
        expect(page.locator("#ti-run .ti-verdict")).to_contain_text("36 the same and 4 different")
        expect(page.locator('[data-kind="mask"] td:nth-child(3)')).to_have_text(["·many", "⟦·many⟧"])
        assert downloaded(page, "Save PNG").startswith(b"\x89PNG")
        drop(page, b, asked)
        expect(finding(page, "template-mismatch")).to_contain_text("<b>Hi</b>")
        drop(page, FILE)
        shows_the_run(page)


def test_a_run_is_a_visit_that_neither_takes_from_the_set_up_nor_leaves_anything_in_it(own):
    set_trainer(setup(own), "joint")
    paste_example(own, chat("Mine?", "Yes."))
    paste_example(own, GOLDEN.read_text())
    press(own, "Open it")
    shows_the_run(own)
    expect(own.get_by_role("button", name="Compare trainers")).to_have_count(0)
    press(own, "‹ Back to the run")
    drop(own, as_file("Modelfile", "FROM ./model.gguf\nTEMPLATE {{ .Prompt }}"))
    expect(finding(own, "template-mismatch")).to_be_visible()
    press(own, "Leave the run")
    expect(own.locator(".ti-sources li")).to_contain_text(["builtin joint"])
    assert json.loads(own.locator("#ti-example textarea").input_value()) == chat("Mine?", "Yes.")


def test_a_shared_run_says_that_it_was_measured_and_draws_without_its_file(context, page, tmp_path, capsys):
    drop(page, FILE)
    shows_the_run(page)
    sentence = verdict(page).locator("span").last.inner_text()
    markdown = copied(page, "Copy as Markdown")
    assert all(part in markdown for part in ("`measured ids`", "ids were measured", "Advice (not checked)"))
    (picture := tmp_path / "run.png").write_bytes(downloaded(page, "Save PNG"))
    for given in ([], ["-t", str(GOLDEN)]):
        assert main(["show", str(picture), *given]) == 1
        assert sentence in " ".join(capsys.readouterr().out.split())
    example = page.locator("#ti-example textarea")
    example.evaluate("(box) => box.setSelectionRange(...Array(2).fill(box.value.indexOf('sdpa')))")
    example.press_sequentially("my-")
    link = copied(page, "Copy link")
    with opened(context, link) as other:
        shows_the_steps(other)
        expect(other.locator(".ti-tokens")).to_have_text(page.locator(".ti-tokens").all_text_contents())
        assert '"my-sdpa"' in other.locator("#ti-example textarea").input_value()
        drop(other, as_file("run.json", joined_script(rows=9).saved(tmp_path / "healthy.json").read_bytes()))
        expect(verdict(other)).to_have_text("clean No fault found in 9 of 9 rows.")


def test_a_whole_run_is_shared_by_a_row_with_its_gravest_fault(context, page, tmp_path):
    drop(page, as_file("run.json", joined_script().saved(tmp_path / "run.json").read_bytes()))
    with opened(context, copied(page, "Copy link")) as other:
        expect(finding(other, "boundary-merge")).to_contain_text("train.py:6 encodes the prompt")


@pytest.mark.parametrize(
    ("content", "message"),
    [(json.dumps({**RUN, "version": 99}), "version"), (GOLDEN.read_text()[:5000], "JSON"), (of_steps(30), "100 rows")],
    ids=["newer", "cut short", "too large"],
)
def test_a_run_that_cannot_be_opened_says_why_and_changes_nothing(context, public_url, content, message):
    with opened(context, public_url) as page:
        drop(page, as_file("run.json", content))
        expect(toast(page)).to_contain_text(message)
        expect(chips(page, 0).first).to_have_text("<s>")


@pytest.mark.parametrize("server", ["app_url", "public_url"])
def test_a_fault_outside_the_measured_step_is_shown_and_its_rows_open(context, request, server, tmp_path):
    faulty = joined_script().saved(tmp_path / "faulty.json")
    healthy = joined_script(rows=9).saved(tmp_path / "healthy.json")
    with opened(context, request.getfixturevalue(server)) as page:
        drop(page, as_file(faulty.name, faulty.read_bytes()))
        expect(verdict(page)).to_contain_text("In 4 of 40 rows")
        expect(page.locator("#ti-run .ti-chart .main-svg").first).to_be_visible()
        press(page, "row 20")
        expect(page.locator("#ti-report")).to_contain_text("train.py:6 encodes the prompt")
        expect(finding(page, "boundary-merge")).to_be_visible()
        assert "Animal 19," in page.locator("#ti-example textarea").input_value()
        press(page, "‹ Back to the run")
        press(page, "Inspect the measured steps")
        expect(verdict(page).locator(".ti-badge")).to_have_text("part of a run")
        expect(page.locator(".ti-whole-run")).to_contain_text("In 4 of 40 rows")

        drop(page, as_file(healthy.name, healthy.read_bytes()))
        expect(verdict(page)).to_have_text("clean No fault found in 9 of 9 rows.")
        expect(page.locator(".ti-finding, .ti-whole-run")).to_have_count(0)
        drop(page, as_file("rows.jsonl", [chat("Mine?", "Yes."), chat("Yours?", "No.")]))
        expect(verdict(page)).to_contain_text("2 rows")
        expect(page.locator("#ti-run")).to_have_count(0)


def test_open_brings_a_browser_to_the_run(context, tmp_path):
    (browser := tmp_path / "browser").write_text('#!/bin/sh\nprintf %s "$1" > partial && mv partial address\n')
    browser.chmod(0o755)
    joined_script().saved(tmp_path / "given.json")
    command = [sys.executable, "-m", "inspector", "run", "--open", "--", sys.executable, "-c", HANDS_OVER, "given.json"]
    variables = {**os.environ, "BROWSER": str(browser), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for((tmp_path / "address").exists)
            address = (tmp_path / "address").read_text()
            with opened(context, address) as page:
                expect(verdict(page)).to_contain_text("In 4 of 40 rows")
                press(page, "row 10")
                expect(page.locator('#ti-report [data-rule="boundary-merge"]')).to_be_visible()
        finally:
            process.terminate()

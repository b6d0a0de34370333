"""Links, pictures and saved cases: each opens to the case that it was made from, now and later."""

import base64
import json
import random
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import inspector
from inspector.cli import main
from inspector.core.access import LOCAL, PUBLIC, PUBLIC_LIMITS, Access
from inspector.core.errors import InspectorError
from inspector.core.files import decode_text
from inspector.rules import RULES
from inspector.sharing.link import case_in_link, fragment
from inspector.sharing.png import SIGNATURE, case_in_png, with_case
from inspector.sharing.portable import case_text, shareable
from inspector.views.explanations import example_case
from inspector.views.picture import picture_html
from inspector.web import sharing
from tests.support import AWKWARD_TEXTS, SMOL
from tests.tokenizer_files import tiny_json

# Files of these versions are in other people's hands. Add new ones; never change these.
GOLDEN = Path(__file__).with_name("golden")
GOLDEN_CASE = json.loads((GOLDEN / "case-1.json").read_bytes())
GOLDEN_LINK = (GOLDEN / "link-1.txt").read_text().strip()
GOLDEN_PNG = base64.b64decode((GOLDEN / "picture-1.png.base64").read_bytes())
SEAM = {"prompt": "The sentiment of this comment is: ", "completion": "negative."}


def request(example, *lanes):
    return {"example": json.dumps(example), "lanes": [*lanes]}


def shown(capsys, *arguments):
    main(["show", *map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out)


def drawn_by_command(path, *arguments):
    """In a process of its own, since the browser tests keep Playwright running in this one."""
    command = [sys.executable, "-m", "inspector", "show", *map(str, arguments), "--json", "-o", str(path)]
    return json.loads(subprocess.run(command, capture_output=True, check=False, cwd=GOLDEN.parents[1]).stdout)


@pytest.fixture
def private_folder(tmp_path):
    folder = tmp_path / "secret-project" / "checkpoint-500"
    folder.mkdir(parents=True)
    (folder / "tokenizer.json").write_text(tiny_json())
    return folder


@pytest.mark.parametrize("form", ["case", "link", "picture"])
def test_each_first_version_still_opens(tmp_path, capsys, form):
    (tmp_path / "report.png").write_bytes(GOLDEN_PNG)
    given = {"case": GOLDEN / "case-1.json", "link": GOLDEN_LINK, "picture": tmp_path / "report.png"}[form]
    report = shown(capsys, given)
    assert report["case"] == GOLDEN_CASE
    assert repr(report["case"]["example"]["weight"]) == "1.0"
    assert report["lanes"][0]["findings"][0]["rule"] == "boundary-merge"
    assert "checkpoint-500, whose files cannot travel" in report["lanes"][1]["error"]


def test_a_first_version_link_still_opens_to_its_view():
    opened = sharing.open_case({"link": GOLDEN_LINK}, LOCAL)
    assert opened["view"] == {"ids": False, "lanes_apart": True, "pages": {"main": 0}}
    assert opened["absent"] == ["checkpoint-500 (lane B)"]


@pytest.mark.parametrize("text", [*AWKWARD_TEXTS, "half \ud83d"])
def test_a_link_keeps_every_character_and_the_type_of_every_number(text):
    example = {"messages": [{"role": "user", "content": text, "10": 1.0, "2": 2**70}]}
    link = sharing.as_link(request(example, {"tokenizer": "builtin"}), LOCAL)["fragment"]
    assert repr(json.loads(sharing.open_case({"link": link}, LOCAL)["example"])) == repr(example)


def test_a_link_or_picture_that_was_cut_or_changed_is_refused_or_unharmed():
    chance, whole = random.Random(7), case_in_png(GOLDEN_PNG)
    for original, read in (
        (GOLDEN_LINK.encode(), lambda link: case_in_link(link.decode(), 9999)),
        (GOLDEN_PNG, case_in_png),
    ):
        for _ in range(300):
            at = chance.randrange(len(original))
            try:
                found = read(original[:at] + chance.choice([b"", b"A" + original[at + 1 :]]))
            except InspectorError:
                continue
            assert found == whole


FUZZ = settings(max_examples=200, derandomize=True, deadline=None, database=None)
KEYS = st.sampled_from(
    [
        *("schema", "example", "lanes", "view", "case", "ids", "pages", "text", "messages", "role", "content"),
        *("input", "output", "input_ids", "tokenizer", "recipe", "options", "overrides", "max_length", "template"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
CASES = (VALUES | st.builds(lambda key, value: {**GOLDEN_CASE, key: value}, KEYS, VALUES)).map(json.dumps)


def spliced(original):
    """With a stretch replaced by other bytes."""
    places = st.integers(0, len(original))
    return st.builds(
        lambda at, length, data: original[:at] + data + original[at + length :], places, places, st.binary(max_size=8)
    )


def link_to(data):
    return "#case=1." + base64.urlsafe_b64encode(zlib.compress(data)).decode()


@FUZZ
@given(
    st.text().map("#case={}".format)
    | spliced(GOLDEN_LINK.encode()).map(lambda link: link.decode("latin-1"))
    | (st.binary() | spliced(json.dumps(GOLDEN_CASE).encode())).map(link_to)
    | CASES.map(fragment)
)
def test_any_link_gives_a_case_or_a_message(link):
    with suppress(InspectorError):
        assert isinstance(json.loads(sharing.open_case({"link": link}, LOCAL)["example"]), dict)


@FUZZ
@given(
    st.binary().map(SIGNATURE.__add__)
    | spliced(GOLDEN_PNG)
    | st.text(st.characters(max_codepoint=127)).map(lambda text: with_case(GOLDEN_PNG, text))
    | CASES.map(lambda text: with_case(GOLDEN_PNG, text))
)
def test_any_png_gives_a_case_or_a_message(image):
    with suppress(InspectorError):
        text = decode_text(case_in_png(image), "The case")
        assert isinstance(json.loads(sharing.open_case({"text": text}, LOCAL)["example"]), dict)


@pytest.mark.parametrize(
    ("link", "message"),
    [
        (GOLDEN_LINK[:-20], "cut short"),
        (GOLDEN_LINK.replace("=1.", "=2."), "newer than this inspector"),
        (fragment(" " * 20_000_000), "larger than the limit"),
        (fragment(json.dumps({"example": {"text": "a" * 1_000_001}})), "larger than the limit of 1 MB"),
        (fragment('{"text": "a", "x": ' + "[" * 200 + "]" * 200 + "}"), "nested"),
        (
            fragment(json.dumps({"example": {"text": "a"}, "lanes": [{"trust_remote_code": True}]})),
            "Unknown lane field",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_link_gets_a_message_that_names_the_cause(link, message):
    with pytest.raises(InspectorError, match=message):
        sharing.open_case({"link": link}, Access(PUBLIC, limits=PUBLIC_LIMITS))


def test_the_command_trusts_no_repo_that_a_link_names(capsys):
    assert "never runs a repo's code" in shown(capsys, GOLDEN_LINK, "--trust-remote-code")["error"]


def test_on_a_space_the_link_has_the_spaces_address(monkeypatch):
    monkeypatch.setenv("SPACE_HOST", "acme-inspector.hf.space")
    assert sharing.as_link(request(SEAM), LOCAL)["address"] == "https://acme-inspector.hf.space/"


def test_a_saved_case_pins_the_commit_and_the_trainer_and_keeps_its_paths(hub, private_folder):
    lanes = {"tokenizer": SMOL, "recipe": "trl"}, {"tokenizer": str(private_folder)}
    hub_lane, own_lane = json.loads(sharing.as_case(request(SEAM, *lanes), LOCAL)["text"])["lanes"]
    assert len(hub_lane["tokenizer"].removeprefix(f"{SMOL}@")) == 40
    assert hub_lane["recipe"].startswith("trl@")
    assert own_lane["tokenizer"] == str(private_folder)


@pytest.mark.parametrize("source", ["{}", "{}/", "lpe:{}", '"{}"', "{}/tokenizer.json", "{}/missing", "{}/.."])
def test_no_export_names_the_folders_above_a_tokenizer(private_folder, source):
    (hidden := private_folder.parent / "runs").mkdir()
    asked = request(SEAM, {"tokenizer": source.format(private_folder.rename(hidden / "checkpoint-500"))})
    picture = sharing.as_picture(asked, LOCAL)
    link = case_in_link(sharing.as_link(asked, LOCAL)["fragment"], 9999).decode()
    assert "local:" in link
    for export in (
        picture["html"],
        str(base64.b64decode(picture["chunk"])),
        link,
        sharing.as_markdown(asked, LOCAL)["text"],
    ):
        assert "secret-project" not in export


def test_the_entry_of_a_dataset_info_file_travels_in_place_of_its_path(private_folder):
    entry = {"file_name": str(private_folder / "data.json"), "columns": {"prompt": "input", "response": "output"}}
    (info := private_folder / "dataset_info.json").write_text(json.dumps({"mine": entry, "other": {}}))
    options = {"dataset_info": str(info), "dataset": "mine", "template": "default"}
    example, lane = {"input": "Hi", "output": "there"}, {"recipe": "llama-factory", "options": options}
    text = case_in_link(sharing.as_link(request(example, lane), LOCAL)["fragment"], 9999).decode()
    assert "secret-project" not in text
    expected = inspector.inspect(example, lane).to_dict()["lanes"][0]["sequences"]
    assert expected
    assert inspector.inspect(example, *json.loads(text)["lanes"]).to_dict()["lanes"][0]["sequences"] == expected


@pytest.mark.heavy
def test_the_command_writes_a_png_that_it_and_pillow_read_back(tmp_path, capsys):
    path = tmp_path / "report.PNG"
    written = drawn_by_command(path, "--prompt", "早上好 مرحبا: ", "--completion", "yes 🦜", "--recipe", "joint")
    with Image.open(path) as image:
        assert image.width == 1920
        assert json.loads(image.text["tokenization-inspector"]) == written["case"]
    assert shown(capsys, path) == written


@pytest.mark.heavy
def test_a_picture_of_a_local_tokenizer_reopens_once_that_is_named(tmp_path, capsys, private_folder):
    written = drawn_by_command(tmp_path / "a.png", "--text", "hello world", "-t", private_folder, "--max-length", 1)
    assert b"secret-project" not in (tmp_path / "a.png").read_bytes()
    assert shown(capsys, tmp_path / "a.png", "-t", private_folder) == written


def test_two_tokenizers_of_one_name_stay_apart_in_a_picture(tmp_path, capsys):
    folders = [tmp_path / run / "final" for run in ("r1", "r2")]
    for folder, end in zip(folders, ("hello", "world"), strict=True):
        folder.mkdir(parents=True)
        (folder / "tokenizer.json").write_text(tiny_json())
        (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": end}))
    lanes = [{"tokenizer": str(folders[at]), "recipe": recipe} for at, recipe in [(0, "joint"), (1, "trl"), (0, "trl")]]
    expected = inspector.inspect(SEAM, *lanes).to_dict()
    case = case_in_png(SIGNATURE + base64.b64decode(sharing.as_picture(request(SEAM, *lanes), LOCAL)["chunk"])).decode()
    assert [lane["tokenizer"] for lane in json.loads(case)["lanes"]] == ["local:final", "local:final-2", "local:final"]
    (path := tmp_path / "p.png").write_bytes(with_case(GOLDEN_PNG, case))
    assert shown(capsys, path, "-t", folders[0], "-t", folders[1]) == expected
    assert "needs final and final-2" in shown(capsys, path, "-t", folders[0])["error"]
    assert "'./final-2'" in sharing.as_markdown(request(SEAM, *lanes), LOCAL)["text"]
    path.write_bytes(with_case(GOLDEN_PNG, case.replace("final-2", "final")))
    assert shown(capsys, path, *(part for at in (0, 1, 0) for part in ("-t", folders[at]))) == expected


def test_a_png_without_a_case_says_where_to_get_one(tmp_path, capsys):
    Image.new("RGB", (4, 4)).save(tmp_path / "screenshot.png")
    assert "no saved case inside" in shown(capsys, tmp_path / "screenshot.png")["error"]


def test_without_the_extra_writing_a_png_says_what_to_install(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "playwright.sync_api", None)
    assert "pip install playwright" in shown(capsys, "--text", "a", "-o", tmp_path / "a.png")["error"]


def test_a_long_examples_picture_shows_the_tokens_around_each_finding():
    example = {
        "prompt": "one two " * 3000 + "</s>" + "three " * 3000 + "is: ",
        "completion": "negative." + " four" * 3000,
    }
    lanes = inspector.inspect(example, {"recipe": "joint"}).lanes
    html = picture_html(lanes)
    located = [finding.tokens.start for finding in lanes[0].findings if finding.tokens]
    assert len(located) >= 2
    assert all(f'data-at="0 {position} ' in html for position in located)
    assert html.count("data-at=") < 300
    assert "tokens not shown" in html


def test_a_picture_of_many_choices_says_how_many_it_leaves_out():
    lanes = inspector.inspect({"input": "Pick:", "output": [f" {n}" for n in range(50)], "target": 0}).lanes
    assert "more sequences not shown" in picture_html(lanes)


@pytest.mark.parametrize(
    "columns", [{"example": "See above."}, {"example": {"text": "other"}, "schema": "CREATE TABLE"}]
)
def test_a_row_with_a_column_named_example_is_a_row(tmp_path, capsys, columns):
    (path := tmp_path / "row.json").write_text(json.dumps({**SEAM, **columns}))
    report = shown(capsys, path)
    assert report["case"]["example"] == {**SEAM, **columns}
    path.write_text(json.dumps(report))
    assert shown(capsys, path) == report


PRIVATE = {"api_key": "sk-hunter2", "meta": {"email": "ann@hunter2.example"}, "id": 7}
KNOT = [{"role": "user", "content": "Name a knot."}, {"role": "assistant", "content": "Bowline."}]
OWN_NAMES = {"dataset_info": {"columns": {"prompt": "ask", "response": "say", "kto_tag": "good"}}, "stage": "kto"}


def without_cases(report):
    """A fix holds its row."""
    return json.loads(json.dumps(report["lanes"]), object_hook=lambda fields: {**fields, "case": None})


@pytest.mark.parametrize(
    ("example", "lane"),
    [
        (SEAM, {}),
        ({"prompt": "Count.", "completion": 3}, {}),
        ({"messages": KNOT, "chat_template_kwargs": {"a": 1}, "tools": [{"name": "tie"}]}, {}),
        ({"messages": KNOT, "system_prompt": "Be brief."}, {"recipe": "trl"}),
        ({"body": "Bowline."}, {"recipe": "trl", "options": {"dataset_text_field": "body"}}),
        ({"ask": "Name a knot.", "say": "Bowline.", "good": False}, {"recipe": "llama-factory", "options": OWN_NAMES}),
        ({"input_ids": [5, 6, 7], "labels": [-100, 6, 7], "attention_mask": [1, 1, 0]}, {"tokenizer": "builtin"}),
    ],
)
def test_an_export_holds_just_the_columns_in_use_and_opens_to_the_same_report(capsys, example, lane):
    asked = request({**PRIVATE, **example}, lane)
    link = sharing.as_link(asked, LOCAL)["fragment"]
    reopened, whole = shown(capsys, link), inspector.inspect({**PRIVATE, **example}, lane).to_dict()
    assert reopened["case"]["example"] == example
    assert without_cases(reopened) == without_cases(whole)
    picture, text = sharing.as_picture(asked, LOCAL), sharing.as_markdown(asked, LOCAL)["text"]
    for export in (picture["html"], base64.b64decode(picture["chunk"]).decode("latin-1"), text):
        assert "hunter2" not in export
        assert "api_key" not in export
    assert "hunter2" in sharing.as_case(asked, LOCAL)["text"]


def test_a_column_that_a_finding_only_names_travels_without_its_value(capsys):
    row, lane = {**PRIVATE, "text": "Bowline."}, {"recipe": "alpaca"}
    reopened = shown(capsys, sharing.as_link(request(row, lane), LOCAL)["fragment"])
    assert "api_key" in reopened["lanes"][0]["findings"][0]["message"]
    assert "hunter2" not in json.dumps(reopened)
    assert without_cases(reopened) == without_cases(inspector.inspect(row, lane).to_dict())


def test_a_lane_whose_tokenizer_is_absent_keeps_the_columns_that_it_will_need():
    lane = {"tokenizer": "local:mine", "recipe": "trl", "options": {"dataset_text_field": "body"}}
    link = sharing.as_link(request({**PRIVATE, "body": "Bowline."}, lane), LOCAL)["fragment"]
    assert json.loads(case_in_link(link, 10**6))["example"] == {"body": "Bowline."}


@pytest.mark.heavy
def test_a_wide_row_is_shared_and_so_is_the_commands_picture(tmp_path):
    row = {"messages": KNOT, "system_prompt": "Be brief."}
    (tmp_path / "row.json").write_text(json.dumps({**row, **{f"key_{at}": "hunter2" for at in range(2000)}}))
    drawn_by_command(tmp_path / "row.png", tmp_path / "row.json", "--recipe", "trl")
    assert json.loads(case_in_png((tmp_path / "row.png").read_bytes()))["example"] == row


def test_each_rules_example_is_shared_without_a_private_column_and_keeps_its_findings():
    for name, rule in RULES.items():
        case = example_case(rule)
        if case["lanes"][0]["tokenizer"] == "builtin" and not rule.explanation.needs_dataset:
            whole = inspector.inspect({**PRIVATE, **case["example"]}, *case["lanes"])
            text = case_text(shareable(whole, LOCAL))
            assert "hunter2" not in text, name
            assert inspector.inspect(json.loads(text)["example"], *case["lanes"]).findings == whole.findings, name

"""Training beside serving, through the command and the Python API."""

import json
from pathlib import Path

import pytest

import inspector
from inspector.api.report import run
from inspector.cli import main
from inspector.core.access import LOCAL, PUBLIC, Access
from inspector.core.case import parse_case
from inspector.rules import samples
from inspector.serving.modelfile import read_modelfile
from inspector.serving.sources import open_serving
from inspector.sharing.markdown import markdown
from inspector.sharing.portable import case_text, portable
from tests.command_cases import run_case
from tests.mock_servers import mock_server, vllm
from tests.real_templates import TEMPLATES, lane_for
from tests.servers import llama_server
from tests.support import SMOL, chat, real, saved_lines, shared_cases

ROW = chat("Name a knot.", "Bowline. It holds.", "Another?", "Hitch.")
PROMPT = ROW["messages"][:-1]
WITH_SYSTEM = {"messages": [{"role": "system", "content": "Be brief."}, *ROW["messages"]]}
LOOP = (
    'TEMPLATE """{{- range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n'
    '{{ end }}<|im_start|>assistant\n"""\n'
)
CHATML = f"FROM tiny\n{LOOP}"
RIGHT = CHATML + "SYSTEM You are a helpful AI assistant named SmolLM, trained by Hugging Face\n"
HEADINGS = 'FROM tiny\nTEMPLATE """### Question:\n{{ .Prompt }}\n\n### Answer:\n{{ .Response }}"""\nPARAMETER top_k 9\n'
CASES = [case for case in shared_cases("serving.jsonl") if case.id not in ("gguf-faithful", "no-data")]


def chatml(*content):
    return samples.chatml(*content).replace("{{ bos_token }}", "")


def served(row, serving, tokenizer=SMOL, **lane):
    model = {**lane.pop("model", {}), "serving_template": serving}
    return inspector.inspect(row, {"tokenizer": tokenizer, "model": model, **lane}).to_dict()["lanes"]


def faults(lane):
    return {finding["rule"]: finding for finding in lane["findings"] if finding["severity"] != "note"}


def ids_of(lane):
    return lane["sequences"][0]["input_ids"]


def prompt_ids(messages, **settings):
    return real(SMOL).apply_chat_template(messages, add_generation_prompt=True, **settings)["input_ids"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in a folder that holds `row.json`, and gives the status and the output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "row.json").write_text(json.dumps(ROW))

    def run_command(*arguments, files=()):
        for name, content in dict(files).items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main([*map(str, arguments)])
        output, errors = capsys.readouterr()
        return status, json.loads(output) if "--json" in arguments else output + errors

    return run_command


@pytest.mark.parametrize("case", CASES)
def test_a_shared_case_gets_its_verdict(shared, hub, case, tmp_path, monkeypatch, capsys):
    run_case(case, tmp_path, monkeypatch, capsys)


def test_the_served_prompt_is_a_lane_after_the_trained_ones_with_its_first_difference(hub):
    lanes = [{"tokenizer": SMOL, "model": {"serving_template": text}} for text in (CHATML, RIGHT)]
    report = inspector.inspect(ROW, *lanes)
    wrong, right, differing, equal = report.to_dict()["lanes"]
    assert ([*faults(wrong)], [*faults(right)]) == (["template-mismatch"], [])
    assert (differing["served_for"], differing["first_difference"]) == (0, {"main": 1})
    assert (equal["served_for"], equal["first_difference"], ids_of(equal)) == (1, {"main": None}, prompt_ids(PROMPT))
    assert report._repr_html_().count(' ti-first-difference" data-id="4093"') == 1
    assert "unlike lane A from token 1 on" in markdown(report, LOCAL)
    assert len(report.to_dict()["case"]["lanes"]) == 2


def test_an_equal_prompt_shows_no_difference_though_only_the_server_adds_its_start_token():
    report = inspector.inspect(ROW, {"model": {"serving_template": CHATML}})
    trained, lane = report.to_dict()["lanes"]
    assert ids_of(trained)[: len(ids_of(lane))] == ids_of(lane)
    assert "ti-col ti-differs" not in report._repr_html_()


FORMATS = {
    "its own template": ({}, ROW),
    "another template": ({"template": chatml('{{ \'{{\' }}\t{{ m.content }}\u00a0"""')}, ROW),
    "a trainer's format": ({"recipe": "llama-factory", "options": {"template": "qwen"}}, ROW),
    "given ids": ({}, None),
    "a rendered text": ({"recipe": "trl"}, "text"),
    "Alpaca": ({"recipe": "alpaca"}, {"instruction": "Name a knot.", "output": "Hitch."}),
}


@pytest.mark.parametrize("name", FORMATS)
def test_the_fixed_modelfile_makes_a_real_ollama_send_the_trained_ids(ollama, name):
    lane, row = FORMATS[name]
    if not isinstance(row, dict):
        rendered = real(SMOL).apply_chat_template(ROW["messages"], tokenize=row is None)
        row = {"text": rendered} if row else dict.fromkeys(("input_ids", "labels"), rendered["input_ids"])
    trained = served(row, HEADINGS, **lane)[0]
    fixed = faults(trained)["template-mismatch"]["fix"]["code"]
    assert ollama.create("fixed", fixed) is None
    sent = real(SMOL).encode(ollama.prompt("fixed", messages=PROMPT[:1] if name == "Alpaca" else PROMPT))
    assert ids_of(trained)[: len(sent)] == sent
    assert "Hitch." in real(SMOL).decode(ids_of(trained)[len(sent) :])[:15]
    assert ollama.show("fixed")["parameters"].split() in (
        ["stop", '"<|im_end|>"', "top_k", "9"],
        ["top_k", "9", "stop", '"<|im_end|>"'],
    )


@pytest.mark.parametrize("answer", ["Bowline.", '"Bowline".', "\\frac12", "7 knots."])
def test_a_real_ollama_sends_the_whole_heading_however_the_answer_starts(ollama, answer):
    row = {"instruction": "Name a knot.", "input": "", "output": answer}
    fixed = faults(served(row, HEADINGS, recipe="alpaca")[0])["template-mismatch"]["fix"]["code"]
    assert ollama.create("heading", fixed) is None
    assert ollama.prompt("heading", messages=PROMPT[:1]).endswith("Name a knot.\n\n### Response:")


def test_a_modelfile_says_where_a_current_ollama_would_pass_over_it():
    plain = chat("Name a knot.", "Bowline.")
    lane = served(plain, HEADINGS, "builtin", overrides={"add_bos_token": False})[0]
    assert "OLLAMA_GO_TEMPLATE=1" in faults(lane)["template-mismatch"]["fix"]["summary"]
    forced = {"serving_template": CHATML, "server": {"kind": "ollama", "name": "m.gguf", "architecture": "gemma4"}}
    assert "code of its own" in inspector.inspect(plain, {"model": forced}).findings[0].message


@pytest.mark.parametrize(("name", "starts"), [("Ollama 0.24.0 with m", 2), ("Ollama 0.33.3 with m", 1)])
def test_ollama_stopped_doubling_gemmas_start_token(name, starts):
    model = {"serving_template": CHATML.replace("{{-", "<bos>{{-"), "server": {"kind": "ollama", "name": name}}
    overrides = {"added_tokens": [{"content": "<bos>", "special": True}], "bos_token": "<bos>", "add_bos_token": True}
    lanes = inspector.inspect(ROW, {"model": model, "overrides": overrides}).to_dict()["lanes"]
    assert [token["piece"] for token in lanes[1]["sequences"][0]["tokens"]].count("<bos>") == starts


@pytest.mark.parametrize("path", TEMPLATES[::3])
def test_a_real_template_gets_a_modelfile(shared, path):
    lane = lane_for(path)
    lane["overrides"]["add_bos_token"] = False
    trained = served(ROW, HEADINGS, **lane)[0]
    if trained["sequences"]:
        fixed = served(ROW, faults(trained)["template-mismatch"]["fix"]["code"], **lane)[1]
        assert trained["sequences"][0]["text"].startswith(fixed["sequences"][0]["text"])
        assert "Another?" in fixed["sequences"][0]["text"]


def test_a_modelfile_copied_from_the_terminal_is_the_checked_one(hub, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    arguments = ("show", "row.json", "-t", SMOL, "--serving", "Modelfile")
    status, shown = command(*arguments, files={"Modelfile": HEADINGS.replace("\n", "\r\n")})
    assert status == 1
    assert faults(command(*arguments, "--json")[1]["lanes"][0])["template-mismatch"]["fix"]["code"] in shown
    assert "≠ ###" in shown


def test_given_ids_are_served_without_the_system_turn_that_the_template_wrote(hub):
    ids = real(SMOL).apply_chat_template(ROW["messages"])["input_ids"]
    assert [[*faults(served({"input_ids": ids, "labels": ids}, text)[0])] for text in (CHATML, RIGHT)] == [
        ["template-mismatch"],
        [],
    ]


def test_a_prompt_that_already_has_the_servers_wrapping_is_no_mismatch(hub):
    row = {"prompt": "### Question:\nName a knot.\n\n### Answer:\n", "completion": "Hitch."}
    assert faults(served(row, HEADINGS)[0]) == {}
    assert [*faults(served(row, HEADINGS.replace("Answer", "Reply"))[0])] == ["template-mismatch"]


@pytest.mark.parametrize(
    ("row", "lane", "reason"),
    [
        ({"messages": [PROMPT[0], *ROW["messages"]]}, {}, "joins messages of one role"),
        (chat(" Name a knot. ", "Hitch."), {"template": chatml("{{ m.content | trim }}")}, "trims or edits"),
        ({**ROW, "tools": [{"name": "now"}]}, {}, "No Modelfile is written for tools"),
        (ROW, {"model": {"server": {"kind": "ollama", "name": "m.gguf", "start_ids": [0]}}}, "before every prompt"),
    ],
)
def test_where_no_modelfile_gives_the_trained_ids_the_advice_says_why(hub, row, lane, reason):
    finding = faults(served(row, RIGHT, **lane)[0])["template-mismatch"]
    assert finding["fix"] is None
    assert reason in finding["advice"]


def test_a_chat_longer_than_num_ctx_loses_its_oldest_messages(hub):
    finding = faults(served(ROW, RIGHT + "PARAMETER num_ctx 40")[0])["template-mismatch"]
    assert (finding["severity"], read_modelfile(finding["fix"]["code"]).context_length) == ("warning", 64)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{% for m in messages %}{{ m.content }", "does not parse as Jinja"),
        (read_modelfile(CHATML).value("TEMPLATE"), "Go template"),
        ("FROM tiny\nTEMPLATE {{ if .Prompt }}", "does not parse as a Go template"),
        (CHATML + "RENDERER qwen3-coder", "give the server's URL"),
        ("FROM ./model.gguf\nSYSTEM Hi", "no TEMPLATE"),
    ],
)
@pytest.mark.parametrize("row", [WITH_SYSTEM, {"text": "Hi"}])
def test_serving_that_is_not_understood_is_never_clean(hub, text, said, row):
    assert said in faults(served(row, text)[0])["input-unread"]["message"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CHATML + "RENDERER gemma4", "RENDERER `gemma4`"),
        (LOOP, "no FROM"),
        (" ", "is empty"),
        (b"\xff\x00\xfe", "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_modelled_is_refused_by_name(command, content, said):
    status, shown = command("show", "row.json", "--serving", "Modelfile", files={"Modelfile": content})
    assert (status, said in shown) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_modelfile_that_windows_saved_is_read_as_ollama_reads_it(ollama, command, encoding):
    assert ollama.create("saved", RIGHT.encode(encoding)) is None
    arguments = ("show", "row.json", "-t", SMOL, "--json", "--serving", "tuned.txt")
    status, report = command(*arguments, files={"tuned.txt": RIGHT.encode(encoding)})
    assert (status, report["lanes"][1]["sequences"][0]["text"]) == (0, ollama.prompt("saved", messages=PROMPT))


OWN_CLOSER = {"template": chatml().replace("<|im_end|>", "<file_sep>")}
OWN_CLOSER_MODELFILE = CHATML.replace("<|im_end|>", "<file_sep>")


def test_a_modelfiles_stop_strings_count_and_the_fix_adds_one(hub):
    (finding,) = faults(served(ROW, OWN_CLOSER_MODELFILE + "PARAMETER stop END", **OWN_CLOSER)[0]).values()
    assert (finding["rule"], finding["severity"]) == ("stop-token-mismatch", "error")
    assert read_modelfile(finding["fix"]["code"]).stop_strings == ["END", "<file_sep>"]
    assert faults(served(ROW, finding["fix"]["code"], **OWN_CLOSER)[0]) == {}


def test_a_stop_string_that_a_reply_holds_cuts_it_short(hub):
    finding = faults(served(ROW, RIGHT + 'PARAMETER stop "."')[0])["stop-token-mismatch"]
    assert read_modelfile(finding["fix"]["code"]).stop_strings == ["<|im_end|>"]
    assert faults(served(chat("Name a knot.", "Hitch."), RIGHT + 'PARAMETER stop "."')[0]) == {}


CHANNELS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.reasoning_content %}{{ m.reasoning_content }}<file_sep>"
    "{% endif %}{{ m.content }}{{ LAST if loop.last else '<file_sep>' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def stop_finding(row, last, stop_ids):
    lane = {"tokenizer": SMOL, "template": CHANNELS.replace("LAST", repr(last)), "model": {"stop_token_ids": stop_ids}}
    return faults(inspector.inspect(row, lane).to_dict()["lanes"][0]).get("stop-token-mismatch")


def test_no_fix_stops_at_a_token_that_also_ends_reasoning(hub):
    assert stop_finding(ROW, "<|im_end|>", [2]) is None
    finding = stop_finding(ROW, "<file_sep>", [2])
    assert (finding["fix"], "Do not stop at `<file_sep>`" in finding["advice"]) == (None, True)


def test_a_stop_id_between_reasoning_and_answer_is_an_error(hub):
    row = {"messages": [PROMPT[0], {"role": "assistant", "reasoning_content": "Hm.", "content": "Hitch."}]}
    finding = stop_finding(row, "<|im_end|>", [2, real(SMOL).convert_tokens_to_ids("<file_sep>")])
    assert finding["fix"]["code"].endswith("eos_token_id = [2]")


@pytest.mark.parametrize(
    ("addition", "severity"),
    [
        ("<|im_start|>system\nCutting Knowledge Date: May 2024\nToday Date: 2 Jul 2024\n\n<|im_end|>\n", "warning"),
        ("<|im_start|>system\nToday Date: 2 Jul 2024\n\nObey.<|im_end|>\n", "error"),
        ("<|im_start|>system\n<|im_end|>\n", "error"),
    ],
)
def test_a_date_header_alone_is_a_warning(hub, addition, severity):
    assert faults(served(ROW, addition + chatml(), template=chatml())[0])["template-mismatch"]["severity"] == severity


def test_an_empty_reasoning_block_is_a_warning_unless_training_has_it_too(hub):
    filled_in = CHATML.replace('assistant\n"""', 'assistant\n<think>\n\n</think>\n\n"""')
    assert faults(served(WITH_SYSTEM, filled_in)[0])["template-mismatch"]["severity"] == "warning"
    block = "{{ '<think>\\n\\n</think>\\n\\n' if m.role == 'assistant' and loop.last }}{{ m.content }}"
    assert "template-mismatch" not in faults(served(ROW, filled_in, template=chatml(block))[0])


def test_a_running_ollama_lacks_the_default_system_turn_and_gets_a_modelfile(ollama, command):
    arguments = ("show", "row.json", "-t", SMOL, "--json", "--serving", ollama.url, "--serving-model")
    status, report = command(*arguments, "tiny")
    assert (status, report["lanes"][1]["origin"]) == (1, "measured")
    assert ollama.create("mended", faults(report["lanes"][0])["template-mismatch"]["fix"]["code"]) is None
    assert command(*arguments, "mended")[0] == 0


def test_the_modelfile_that_ollama_prints_is_read_with_its_gguf(ollama, command):
    assert ollama.create("printed", RIGHT + 'LICENSE """Say "FROM x"\n"""') is None
    arguments = ("show", "row.json", "-t", SMOL, "--json", "--serving", "printed")
    status, report = command(*arguments, files={"printed": ollama.show("printed")["modelfile"]})
    assert (status, report["case"]["lanes"][0]["model"]["server"]["architecture"]) == (0, "llama")


def test_a_start_token_is_added_as_the_real_servers_add_it(ollama, tmp_path):
    """The templates write this model's start token, `<|im_start|>`, too: Ollama doubles it, llama.cpp does not."""
    gguf = ollama.convert("starting", add_bos_token=True)
    (modelfile := tmp_path / "Modelfile").write_text(RIGHT.replace("tiny", str(gguf)))
    assert ollama.create("starting", modelfile.read_text()) is None
    for source, model in ((modelfile, None), (ollama.url, "starting")):
        trained, lane = inspector.inspect(ROW, SMOL, serving=source, serving_model=model).to_dict()["lanes"]
        assert len(ids_of(lane)) == ollama.prompt_length("starting", PROMPT) == len(prompt_ids(PROMPT)) + 1
    assert ollama.create("starting", faults(trained)["template-mismatch"]["fix"]["code"]) is None
    assert ollama.prompt_length("starting", PROMPT) == len(prompt_ids(PROMPT))
    with llama_server(gguf, tmp_path) as url:
        for source in (url, gguf):
            assert ids_of(inspector.inspect(ROW, SMOL, serving=source).to_dict()["lanes"][1]) == prompt_ids(PROMPT)


def test_a_gguf_gives_the_ids_and_stops_of_a_running_llama_cpp(ollama, llama_cpp, tmp_path):
    def told(source):
        report = inspector.inspect(
            chat("Count:\n\n1. 2024 早", "Yes."), {"tokenizer": SMOL, **OWN_CLOSER}, serving=source
        )
        case, (trained, lane) = report.to_dict()["case"], report.to_dict()["lanes"]
        assert "--override-kv" in faults(trained)["stop-token-mismatch"]["advice"]
        return ids_of(lane), sorted(case["lanes"][0]["model"]["server"]["stop_ids"])

    assert told(ollama.gguf) == told(llama_cpp)
    with llama_server(bare := ollama.convert("plain", chat_template=None), tmp_path) as url:
        assert told(bare) == told(url)


def test_a_shared_case_holds_the_servers_answer_and_never_calls_it(hub, command, monkeypatch):
    monkeypatch.setenv("INSPECTOR_SERVING_KEY", "s3cret")
    with mock_server(vllm(real(SMOL), template=chatml(), key="s3cret")) as (url, requests):
        report = inspector.inspect(ROW, SMOL, serving=url)
        case = case_text(portable(report, LOCAL))
        written = case + json.dumps(report.to_dict()) + report._repr_html_() + markdown(report, LOCAL)
        assert "127.0.0.1" not in written and "s3cret" not in written
        assert "--chat-template" in faults(report.to_dict()["lanes"][0])["template-mismatch"]["advice"]
        requests.clear()
        assert run(parse_case(json.loads(case)), Access(PUBLIC)).to_dict()["lanes"] == report.to_dict()["lanes"]
        edited = command("show", "case.json", "--json", files={"case.json": case.replace("Another?", "More?", 1)})[1]
        assert [*faults(edited["lanes"][0])] == ["input-unread"]
        for model in ({"serving_template": url}, {"server": {"kind": "vllm", "name": url}}, {"server": {"url": url}}):
            hostile = json.dumps({"example": ROW, "lanes": [{"model": model}]})
            assert command("show", "case.json", files={"case.json": hostile})[0] in (1, 2)
        assert requests == []


def test_a_public_server_reads_no_file_as_serving(tmp_path):
    (tmp_path / "Modelfile").write_text(RIGHT)
    with pytest.raises(inspector.InspectorError, match="no file"):
        open_serving(tmp_path / "Modelfile", None, Access(PUBLIC))


def test_a_shared_modelfile_has_no_folder_of_the_sender(hub):
    lane = {"tokenizer": SMOL, "model": {"serving_template": CHATML.replace("tiny", "/home/ann/out/m.gguf")}}
    shared = portable(inspector.inspect(ROW, lane), LOCAL)
    assert "FROM ./m.gguf" in shared._repr_html_()
    assert "/home/ann" not in case_text(shared) + shared._repr_html_()


def test_an_audit_renders_a_modelfile_for_every_row_and_asks_a_server_about_a_stated_sample(hub, command, tmp_path):
    data = saved_lines(tmp_path / "rows.jsonl", [chat(f"Knot {number}?", "Yes.") for number in range(230)])
    arguments = ("audit", data, "-t", SMOL, "--jobs", "1", "--serving")
    _, shown = command(*arguments, "Modelfile", files={"Modelfile": CHATML})
    assert "In 230 of 230 rows, training and the Modelfile give different ids" in shown
    with mock_server(vllm(real(SMOL), template=chatml())) as (url, requests):
        _, shown = command(*arguments, url)
    assert "on a sample of 200 rows" in shown
    assert "In 200 of the 200 rows compared" in shown
    assert sum(request.path == "/tokenize" for request in requests) == 200
    saved_lines(tmp_path / "rows.jsonl", [chat(f"Knot {number}?", "Yes.") for number in reversed(range(230))])
    with mock_server(vllm(real(SMOL), template=chatml())) as (url, again):
        command(*arguments, url)
    assert [request.body for request in again] == [request.body for request in requests]


def test_check_compares_its_probes_with_serving(hub, command):
    arguments = ("check", SMOL, "--json", "--serving", "Modelfile")
    found = [faults(command(*arguments, files={"Modelfile": text})[1]) for text in (CHATML, RIGHT)]
    assert found[0]["template-mismatch"]["probes"] == ["one turn", "multi-turn"]
    assert "template-mismatch" not in found[1]


def test_a_measured_run_gets_a_checked_modelfile(command):
    arguments = ("show", Path(__file__).with_name("golden") / "run-1.json", "--json", "--serving", "Modelfile")
    measured = command(*arguments, files={"Modelfile": HEADINGS})[1]["lanes"][0]
    fixed = faults(measured)["template-mismatch"]["fix"]["code"]
    measured, lane = command(*arguments, files={"Modelfile": fixed})[1]["lanes"]
    assert (measured["origin"], ids_of(measured)[: len(ids_of(lane))]) == ("measured", ids_of(lane))

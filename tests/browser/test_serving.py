"""Serving in the set-up. The only server that is asked is a mock on loopback, which the test starts."""

import json

from playwright.sync_api import expect

from inspector.sharing.link import case_in_link, fragment
from tests.browser.harness import (
    as_file,
    chips,
    drop,
    enter,
    finding,
    open_panel,
    opened,
    paste_example,
    press,
    reload,
    setup,
    toast,
    upload,
    verdict,
)
from tests.mock_servers import mock_server, vllm
from tests.support import chat, real
from tests.weight_files import write_tokenizer

MODELFILE = 'FROM ./model.gguf\nTEMPLATE "[INST] {{ .Prompt }} [/INST]{{ .Response }}"\n'
OTHER_TEMPLATE = "{% for m in messages %}<|go|>{{ m.content }}<|halt|>{% endfor %}"


def test_a_dropped_modelfile_gets_a_lane_and_its_fix_is_a_modelfile(own):
    paste_example(own, chat("Hi", "Hello"))
    drop(own, as_file("Modelfile", MODELFILE))
    expect(setup(own)).to_contain_text("A Modelfile")
    expect(own.locator(".ti-sources li")).to_have_count(2)
    assert "INST" in "".join(chips(own, 1).all_text_contents())
    press(finding(own, "template-mismatch"), "Apply")
    expect(own.locator(".ti-sources")).to_contain_text("the same as in lane A")
    assert "<|im_start|>" in open_panel(setup(own), "Serving").get_by_label("Modelfile or Jinja").input_value()

    upload(setup(own), "Upload a Modelfile, GGUF or template…", as_file("c.json", '{"chat_template": "{{ 1 }}"}'))
    expect(setup(own)).to_contain_text("A template")
    expect(finding(own, "template-mismatch")).to_be_visible()


def test_a_modelfile_on_disk_is_read_again_when_it_changes(own, tmp_path):
    (path := tmp_path / "Modelfile").write_text(MODELFILE)
    paste_example(own, chat("Hi", "Hello"))
    enter(open_panel(setup(own), "Serving"), "Server or file", path)
    expect(own.locator(".ti-tokens")).to_contain_text("INST")
    path.write_text(MODELFILE.replace("INST", "Question"))
    own.evaluate("dispatchEvent(new Event('focus'))")
    expect(own.locator(".ti-tokens")).to_contain_text("Question")


def test_a_typed_url_is_asked_and_a_link_holds_its_answer_but_can_name_no_server(own, context, app_url, tmp_path):
    answer, is_loaded = vllm(real(str(write_tokenizer(tmp_path))), template=OTHER_TEMPLATE), False
    loading = 503, {"error": {"type": "unavailable_error"}}
    with mock_server(lambda request: answer(request) if is_loaded else loading) as (url, seen):
        paste_example(own, chat("hello", "world"))
        enter(setup(own), "Tokenizer", tmp_path)
        enter(open_panel(setup(own), "Serving"), "Server or file", url)
        expect(setup(own)).to_contain_text("is loading its model")
        is_loaded = True
        expect(finding(own, "template-mismatch")).to_contain_text("vLLM")
        reload(own)
        expect(setup(own)).to_contain_text(f"serving: {url}")
        drop(own, as_file("rows.jsonl", [chat("world", "hello")] * 2))
        expect(finding(own, "template-mismatch")).to_contain_text("2 rows")
        own.get_by_role("tab", name="Inspect").click()
        press(own, "Copy link")
        expect(toast(own)).to_contain_text("Link copied")
        link = own.evaluate("navigator.clipboard.readText()")
        case = json.loads(case_in_link(link, 10**6))
        assert url.rpartition(":")[2] not in json.dumps(case["lanes"][0]["model"]["server"] | {"answers": None})
        own.close()

        seen.clear()
        case["lanes"][0]["tokenizer"] = str(tmp_path)
        with opened(context, f"{app_url}/{fragment(json.dumps(case))}") as other:
            expect(finding(other, "template-mismatch")).to_contain_text("vLLM")
            case["lanes"][0]["serving"] = {"source": url}
            paste_example(other, case)
            expect(other.get_by_role("alert")).to_contain_text("Unknown lane field 'serving'")
            drop(other, as_file("case.json", json.dumps(case)), as_file("address.txt", url))
            expect(toast(other)).to_contain_text("Unknown lane field 'serving'")
            expect(verdict(other)).to_be_visible()
        assert not seen

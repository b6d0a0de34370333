"""Modelfiles and Go templates, held to a real Ollama server's own output."""

import json
import random

import gguf
import pytest

from inspector.core.access import LOCAL, Access, Limits
from inspector.core.errors import InspectorError
from inspector.core.rendering import RenderError
from inspector.serving.modelfile import instruction, is_modelfile, read_modelfile
from inspector.serving.ollama import render
from inspector.serving.question import Question
from tests.support import AWKWARD_TEXTS, SMOL, real

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "tide",
            "description": "High & low <water>",
            "parameters": {
                "type": "object",
                "required": ["port"],
                "properties": {
                    "port": {"type": "string", "description": "Où?", "enum": ["Cádiz", 2, 0.5], "format": "lost"},
                    "days": {"type": ["integer", "null"]},
                    "area": {"type": "object", "properties": {"z": {"type": "number"}, "a": {"type": "boolean"}}},
                    "any": {"anyOf": [{"type": "array", "items": {"type": "string", "minLength": 1}}, {}]},
                },
            },
        },
    },
    {"name": "now"},
]
ARGUMENTS = [{}, {"port": "A<b", "days": 3}, {"z": [1, 2.5, None, {"b": True, "a": 1e21}], "a": 1234567, "m": 1e-7}]
EACH = "{{ range $i, $m := .Messages }}%s|{{ end }}"
TEMPLATES = [
    "{{ .Prompt }}",
    "{{ .System }} <{{ .Prompt }}> {{ .Response }}</s> after",
    "{{ if .Prompt }}[{{ .Prompt }}{{ .Response }}]{{ end }}cut",
    "{{ .Prompt }}{{ if .Response }}{{ .Response }}</s>{{ end }}!",
    "{{ .Prompt }}{{ if .System }}s{{ else }}{{ .Response }}.{{ end }}end",
    "{{ .Prompt }}({{ $.Response }})",
    '{{ .Prompt }}{{ printf "%s|%s" .Response "lost" }}end',
    '{{ .Prompt }}{{ .Response | printf "(%s)" }}end',
    "{{ .Prompt }} {{ .First }} {{ .Tools }} {{ if eq .Missing `a` }}a{{ end }}{{ if ne .Missing `a` }}b{{ end }}",
    "{{- /* note */ -}}\r\n  {{ .Prompt -}} \r\n{{ len .Prompt }}",
    '{{ define "turn" }}<{{ .Role }}>{{ end }}{{ range .Messages }}{{ template "turn" . }}{{ end }}',
    "{{ .System }}|{{ .Prompt }}|{{ .Response }}|{{ len .Messages }} {{ currentDate }} {{ yesterdayDate }}",
    EACH
    % "{{ $last := eq (len (slice $.Messages $i)) 1 }}{{ if and $last (ne .Role `user`) }}L{{ end }}{{ $m.Content }}",
    EACH
    % '{{ if or (eq .Role "user" "tool") (not .Content) }}{{ continue }}{{ else if gt $i 2 }}{{ break }}{{ end }}x',
    "{{ $at := -1 }}{{ range $i, $_ := .Messages }}{{ if eq .Role `user` }}{{ $at = $i }}{{ end }}{{ end }}{{ $at }}",
    EACH % '{{ printf "%q %d %5s %v" .Role $i .Role true }}{{ print $i 1 .Role 2 }}{{ println .Role $i }}',
    "{{ with .System }}{{ . }}{{ else }}none{{ end }}{{ (index .Messages 0).Content }}{{ len .Messages }}",
    EACH % "{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}"
    + "{{ .Think }} {{ .IsThinkSet }} {{ .ThinkLevel }}",
    EACH % "{{ .Thinking }}" + "{{ .Think }} {{ .IsThinkSet }}",
    "{{ .Tools }}{{ json .Tools }}" + EACH % "{{ json . }}{{ . }}{{ .ToolName }}{{ .ToolCallID }}",
    "{{ range .Tools }}{{ json . }}{{ json .Function }}{{ json .Function.Parameters }}{{ end }}{{ len .Messages }}",
    "{{ range .Tools }}{{ . }}{{ .Function }}{{ .Function.Parameters.Properties }}{{ end }}{{ len .Messages }}",
    "{{ range .Tools }}{{ range $name, $p := .Function.Parameters.Properties }}{{ $name }}: {{ $p.Type }} "
    "{{ $p | toTypeScriptType }} {{ $p.ToTypeScriptType }} {{ $p.Enum }} {{ $p.Description }};{{ end }}"
    "{{ .Function.Parameters.Required }}{{ end }}{{ len .Messages }}",
    "{{ if .Tools }}T{{ end }}"
    + EACH
    % "{{ range .ToolCalls }}{{ .Function.Name }}{{ .Function.Arguments }}{{ json .Function.Arguments }}"
    "{{ range $key, $value := .Function.Arguments }}{{ $key }}={{ $value }},{{ end }}{{ end }}",
]
FAILING_TEMPLATES = [
    "{{ .Prompt }}{{ if .Response }}{{ .Response }}</s>{{ else }}open{{ end }}",
    "{{ currentDate }} {{ .Prompt }}",
    EACH % "{{ .Name }}",
    EACH % "{{ .Role.upper }}",
    EACH % "{{ if eq .Role 1 }}{{ end }}",
]


def seeded_question(seed):
    """Even seeds give a well-formed chat, and odd ones any roles in any order."""
    chance = random.Random(seed)
    roles = ["system"] * chance.randint(0, 1) + ["user", "assistant"] * chance.randint(0, 2) + ["user"]
    if seed % 2:
        roles = chance.choices(["system", "user", "User", "assistant", "assistant", "tool"], k=chance.randint(1, 7))
    messages = [{"role": role, "content": chance.choice(AWKWARD_TEXTS)} for role in roles]
    for message in messages:
        if message["role"] == "assistant" and chance.random() < 0.5:
            call = {"id": "7", "function": {"name": "tide", "arguments": chance.choice(ARGUMENTS)}}
            message |= chance.choice([{"reasoning_content": "Hm."}, {"tool_calls": [call]}])
        if message["role"] == "tool":
            message |= {"name": "tide", "tool_call_id": "7"}
    return Question(tuple(messages), TOOLS if seed % 5 == 4 else None, {"enable_thinking": seed % 3 > 0})


def modelled(text, question, **facts):
    try:
        return render(read_modelfile(text), question, LOCAL, **facts).text
    except RenderError:
        return None


def assert_renders_as_ollama(ollama, text, seeds):
    assert ollama.create("each", text) is None
    served = [ollama.prompt("each", **seeded_question(seed).for_ollama()) for seed in seeds]
    assert [modelled(text, seeded_question(seed)) for seed in seeds] == served
    return served


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_a_template_renders_as_in_ollama(ollama, template):
    assert any(assert_renders_as_ollama(ollama, "FROM tiny\n" + instruction("TEMPLATE", template), range(15)))


@pytest.mark.parametrize("template", FAILING_TEMPLATES)
def test_a_template_fails_as_in_ollama(ollama, template):
    assert assert_renders_as_ollama(ollama, "FROM tiny\n" + instruction("TEMPLATE", template), [0]) == [None]


def bundled_templates(ollama):
    """Ollama's program holds a list of Jinja templates, and gives a GGUF with one of them its own counterpart."""
    program = ollama.program.read_bytes()
    start = program.index(b'[\n  {\n    "template": ')
    known = json.JSONDecoder().raw_decode(program[start : start + 500_000].decode(errors="replace"))[0]
    for name, jinja in {entry["name"]: entry["template"] for entry in known}.items():
        writer = gguf.GGUFWriter(ollama.folder / "bare.gguf", "llama")
        writer.add_chat_template(jinja)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        assert ollama.create("bare", "FROM ./bare.gguf") is None
        yield name, ollama.show("bare")["template"]


def test_ollamas_bundled_templates_render_as_in_ollama(ollama):
    templates = dict(bundled_templates(ollama))
    assert len(set(templates.values())) >= 19
    for number, template in enumerate(templates.values()):
        text = "FROM tiny\n" + instruction("TEMPLATE", template) + "SYSTEM Be brief.\n" * (number % 2)
        served = assert_renders_as_ollama(ollama, text, range(number * 10, number * 10 + 10))
        assert sum(map(bool, served)) >= 6


LOOP = '"""{{ range .Messages }}<{{ .Role }}>{{ .Content }}\n{{ end }}"""'
MODELFILES = {
    "lower case": f'from tiny\ntemplate {LOOP}\nsystem Be brief.\nparameter stop <a>\nParameter stop "b c"',
    "CRLF": f'FROM tiny\nTEMPLATE {LOOP}\nSYSTEM """one\ntwo"""\nPARAMETER stop x\n'.replace("\n", "\r\n"),
    "CR": f"FROM tiny\rTEMPLATE {LOOP}\rSYSTEM a\r",
    "newline after the quotes": 'FROM tiny\nTEMPLATE """\n{{ .System }}\n{{ .Prompt }}\n"""\nSYSTEM """\n Hi \n"""  \n',
    "comments": f"# one\n\n  FROM tiny\n\t# two\nTEMPLATE   {LOOP}\nSYSTEM Hi # no comment\n",
    "plain quotes": 'FROM tiny\nTEMPLATE "{{ .System }}\n{{ if eq .Prompt "a" }}{{ end }}x "\nSYSTEM \'a\\n\'',
    "escapes stay": 'FROM tiny\nTEMPLATE {{ .Prompt }}\\n\nPARAMETER stop "\\n"\nPARAMETER stop """\n"""',
    "unprintable": f"FROM tiny\nTEMPLATE {LOOP}\nSYSTEM a\u00a0b\u200dc\td\u3000e\x1b早",
    "the last wins": f"FROM tiny\nTEMPLATE x\nTEMPLATE {LOOP}\nSYSTEM a\nSYSTEM b",
    "messages": f'FROM tiny\nTEMPLATE {LOOP}\nSYSTEM s\nMESSAGE user a: b\nMESSAGE assistant """c\nd"""',
    "quotes inside": f'FROM tiny\nTEMPLATE {LOOP}\nSYSTEM """say """ and ""x""""\nLICENSE """\nSYSTEM no\n"""',
}
REFUSED = [
    f"TEMPLATE {LOOP}",
    'FROM tiny\nTEMPLATE """{{ .Prompt }}\n',
    'FROM tiny\nTEMPLATE """{{ .Prompt }}""" # comment\n',
    "FROM tiny\nTEMPLATE {{ .System }}\n{{ .Prompt }}",
    "FROM tiny\nSTOP x",
    "FROM tiny\nMESSAGE tool x",
    "FROM tiny\nPARAMETER stop\n",
    "FROM tiny\nPARAMETER stop=x\n",
]


@pytest.mark.parametrize("name", MODELFILES)
def test_a_modelfile_is_read_as_ollama_reads_it(ollama, name):
    text = MODELFILES[name]
    assert is_modelfile(text)
    assert all(assert_renders_as_ollama(ollama, text, (0, 2, 6, 8)))
    if stops := read_modelfile(text).stop_strings:
        shown = [line.split(maxsplit=1) for line in ollama.show("each")["parameters"].splitlines()]
        assert stops == [json.loads(value) for _, value in shown]


@pytest.mark.parametrize("text", REFUSED)
def test_a_modelfile_that_ollama_refuses_is_refused(ollama, text):
    assert ollama.create("each", text)
    assert is_modelfile(text)
    with pytest.raises(InspectorError, match="Ollama refuses"):
        read_modelfile(text)


@pytest.mark.parametrize("template", ["{{ if .Prompt }}", "{{ .Prompt | trim }}", "{{ $x }}", '{{ template "a" }}'])
def test_a_template_that_ollama_refuses_does_not_parse(ollama, template):
    text = f"FROM tiny\nTEMPLATE {template}"
    assert ollama.create("each", text)
    with pytest.raises(RenderError) as refusal:
        render(read_modelfile(text), seeded_question(0), LOCAL)
    assert refusal.value.kind == "syntax"


def test_the_oldest_messages_are_dropped_to_fit_num_ctx_as_in_ollama(ollama):
    text = f"FROM tiny\nTEMPLATE {LOOP}\nSYSTEM Be brief.\nPARAMETER num_ctx 64"
    assert ollama.create("short", text) is None
    turns = [{"role": ("user", "assistant")[at % 2], "content": f"Message {at}" + " rope" * 9} for at in range(9)]
    ours = render(
        read_modelfile(text), Question(tuple(turns)), LOCAL, count_tokens=lambda text: len(real(SMOL).encode(text))
    )
    assert ours.dropped > 0
    assert ours.text == ollama.prompt("short", messages=turns)


def test_past_thinking_is_dropped_as_in_ollama(ollama):
    """Ollama does so for the qwen3 architecture, and for any model of this name."""
    text = f"FROM tiny\nTEMPLATE {LOOP}"
    assert ollama.create("deepseek-r1", text) is None
    replies = [
        " <think>a</think>\n\nYes",
        "<think>open",
        "No <think>a</think>",
        "<think></think></think>",
        "<think>b</think>",
    ]
    turns = [{"role": role, "content": reply} for reply in replies for role in ("user", "assistant")]
    assert modelled(text, Question(tuple(turns)), architecture="qwen3") == ollama.prompt("deepseek-r1", messages=turns)


@pytest.mark.parametrize(
    "template",
    ["{{ range 99999999 }}{{ range 99999999 }}{{ end }}{{ end }}", "{{ range 99999 }}" + "x" * 999 + "{{ end }}"],
)
def test_a_runaway_template_is_stopped(template):
    access = Access(limits=Limits(render_seconds=2))
    with pytest.raises(RenderError) as stopped:
        render(read_modelfile(f"FROM tiny\nTEMPLATE {template}"), seeded_question(0), access)
    assert stopped.value.kind == "limit"


@pytest.mark.parametrize(
    "template", ['{{ ("{0.__class__}").format . }}', "{{ .Prompt.__class__ }}", "{{ call .Prompt }}"]
)
def test_a_template_reaches_nothing_of_python(template):
    assert modelled(f"FROM tiny\nTEMPLATE {template}", seeded_question(0)) is None


@pytest.mark.parametrize(
    "text", ["From {% for m in messages %}{{ m.content }}{% endfor %}", "{{ messages[0].content }}"]
)
def test_jinja_is_no_modelfile(text):
    assert not is_modelfile(text)

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.core.access import LOCAL, Access, Limits
from inspector.core.case import Lane, parse_lane
from inspector.core.rendering import RenderError, whole
from inspector.inputs.rows import read_example
from inspector.rules.samples import chatml
from inspector.templates import Renderer
from inspector.templates.lane_tokenizer import LaneTokenizer
from tests.real_templates import HEALTHY, SPECIAL, TEMPLATES, as_transformers, lane_for
from tests.support import chat

WITH_REASONING = chat("Is nine prime?", "No.", system="Be brief.")
WITH_REASONING["messages"][-1] |= {"reasoning_content": "Three divides it.", "tool_calls": None}
WITH_PARTS = {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]}


def variant(row):
    return read_example(row, Limits()).variants[0]


def located(row, template):
    return LaneTokenizer(Lane(template=template), LOCAL).locate(variant(row)).layout


def texts(layout, spans):
    return [layout.text[span.start : span.end] for span in spans]


@pytest.mark.parametrize("path", TEMPLATES)
def test_a_real_template_renders_or_fails_as_in_transformers(shared, path):
    template = path.read_text(encoding="utf-8")
    for row in [*HEALTHY.values(), WITH_REASONING, WITH_PARTS]:
        for flag in (False, True):
            before = as_transformers(template, row, flag)
            ours = Renderer(template, SPECIAL, {}, LOCAL).attempt(whole(variant(row), add_generation_prompt=flag))
            # A template may print the time.
            assert ours in (before, as_transformers(template, row, flag))


@pytest.mark.parametrize("path", TEMPLATES)
def test_each_repeated_reply_is_located_where_changing_it_changes_the_rendering(shared, path):
    template, row = path.read_text(encoding="utf-8"), {**HEALTHY["repeated"], "tools": HEALTHY["tool call"]["tools"]}
    if as_transformers(template, row, False) is None:
        with pytest.raises(RenderError):
            located(row, template)
        return
    layout = LaneTokenizer(parse_lane(lane_for(path)), LOCAL).locate(variant(row)).layout
    assert [reply.turn for reply in layout.replies] == [1, 3, 5]
    for reply in layout.replies:
        changed = json.loads(json.dumps(row))
        changed["messages"][reply.turn]["content"] = "☃"
        start = as_transformers(template, changed, False).index("☃")
        (segment,) = [segment for segment in layout.segments if segment.turn == reply.turn]
        assert (segment.start, segment.end) == (start, start + len(row["messages"][reply.turn]["content"]))
        assert reply.start <= segment.start < segment.end <= reply.end


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("{{ m.content }}", ["\n user ", '\n"é" \n']),
        ("{{ m.content | trim }}", ["user", '"é"']),
        ("{{ m.content | upper }}", ["\n USER ", '\n"É" \n']),
        ("{{ m.content | trim | tojson }}", ["user", '\\"é\\"']),
        ("\n{{ m.content | trim }}\n", ["user", '"é"']),
    ],
)
def test_trimmed_or_escaped_content_aligns_at_its_edges(written, expected):
    layout = located(chat("\n user ", '\n"é" \n'), chatml(written))
    assert texts(layout, layout.segments) == expected


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.lists(st.sampled_from(["assistant", "\n", " ", "<think>", "</think>", "好", "7"]), min_size=1).map("".join),
        min_size=2,
        max_size=30,
    )
)
def test_verbatim_replies_are_found_whatever_they_say(contents):
    layout = located(chat(*contents), chatml("{# <think> </think> #}{{ m.content }}"))
    assert texts(layout, layout.replies) == contents[1::2]


def test_a_name_that_the_tool_result_repeats_is_no_part_of_the_reply():
    written = (
        "{% if m.tool_calls %}call {{ m.tool_calls[0].function.name }}(){% elif m.role == 'tool' %}"
        "{{ messages[loop.index0 - 1].tool_calls[0].function.name }}: {{ m.content }}{% else %}{{ m.content "
        "}}{% endif %}"
    )
    layout = located(HEALTHY["tool call"], chatml(written))
    assert texts(layout, layout.replies) == ["call get_weather()", "No, it is dry."]


def test_a_template_that_tests_the_content_still_has_its_replies_located():
    layout = located(chat("Hi", "yes", "Hi", "no"), chatml("{{ '[agreed] ' if m.content == 'yes' }}{{ m.content }}"))
    assert texts(layout, layout.replies) == ["[agreed] yes", "no"]


def test_a_long_chat_says_that_it_did_not_render_every_prompt():
    lane = inspector.inspect(chat(*["Hi", "Yo"] * 50)).to_dict()["lanes"][0]
    assert re.search(r"for \d+ of the 50 replies", lane["approximations"][0])
    assert lane["findings"] == []


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "longer than the limit"),
        ("{{ 'x' * 10**10 }}", "memory"),
        ("{% for a in range(99999) %}{{ 'x' * 999 }}{% endfor %}", "writes more than"),
    ],
)
def test_a_runaway_template_is_stopped_and_the_next_one_renders(template, reason):
    limits = replace(Limits(), render_seconds=1) if "longer" in reason else Limits()
    job = whole(variant(chat("Hi")))
    with pytest.raises(RenderError, match=reason):
        Renderer(template, {}, {}, Access(limits=limits)).render(job)
    assert Renderer("{{ messages[0].content }}", {}, {}, LOCAL).text(job) == "Hi"


@pytest.mark.parametrize(
    "template", ["{{ ''.__class__.__mro__[1] }}", "{{ messages.append(1) }}", "{{ dict.clear(messages[0]) }}"]
)
def test_a_template_reaches_nothing_beyond_its_data(template):
    with pytest.raises(RenderError):
        Renderer(template, {}, {}, LOCAL).render(whole(variant(chat("Hi"))))

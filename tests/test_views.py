import re
from html.parser import HTMLParser

from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.core.access import LOCAL
from inspector.rules.samples import SPACE_AT_SEAM, chatml
from inspector.sharing.markdown import markdown
from inspector.views.alignment import align
from tests.support import chat

WORDS = st.lists(st.sampled_from(["is", " ", "\n", "neg", "ative", "好", "🦜"]), min_size=1, max_size=8).map("".join)
OTHER_FORMAT = "{% for m in messages %}### {{ m.role | upper }}: {{ m.content | trim }}{{ eos_token }}{% endfor %}"


def columns_of(example, *lanes):
    results = inspector.inspect(example, *lanes).lanes
    sequences = [result.sequences[0] for result in results]
    return sequences, align(sequences), results[0].engine


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(WORDS, min_size=2, max_size=5))
def test_every_token_is_in_exactly_one_column_in_order(contents):
    lanes = [{}, {"recipe": "separate"}, {"template": OTHER_FORMAT}, {"options": {"pad_to_length": 60}}]
    sequences, columns, _ = columns_of(chat(*contents), *lanes)
    for lane, sequence in enumerate(sequences):
        assert [at for column in columns for at in column[lane]] == list(range(len(sequence)))


def spelt(example, *lanes):
    sequences, columns, engine = columns_of(example, *lanes)
    return [
        tuple(
            "|".join(engine.text(sequence.ids[at]) for at in tokens)
            for sequence, tokens in zip(sequences, column, strict=True)
        )
        for column in columns
    ]


def test_a_merged_token_shares_its_column_with_the_parts_and_inserted_tokens_get_their_own():
    columns = spelt(
        SPACE_AT_SEAM, {"recipe": "joint"}, {"recipe": "separate", "options": {"add_special_tokens": False}}
    )
    assert columns[0] == ("<s>", "")
    assert columns[-3:] == [(" negative", " |negative"), (".", "."), ("</s>", "</s>")]


def test_lanes_with_other_template_text_align_on_the_examples_own_words():
    columns = spelt(chat("this is it", "it is"), {}, {"template": "A long preamble. " * 3 + chatml()})
    assert [pair for pair in columns if pair[0] in (" is", " it")] == [(" is", " is"), (" it", " it"), (" is", " is")]


def test_markup_in_text_templates_and_names_stays_text_in_a_notebook():
    attack = '"><script>alert(1)</script><img src=x>'
    lanes = [
        {"name": attack, "overrides": {"added_tokens": [attack]}},
        {"template": f"{{{{ raise_exception('{attack}') }}}}"},
        f"/{attack}",
    ]
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(
        inspector.inspect(
            {"messages": [{"role": attack, "content": attack}, chat("a", attack)["messages"][1]]}, *lanes
        )._repr_html_()
    )
    assert "section" in tags
    assert not tags & {"script", "img"}


def test_a_run_of_padding_is_one_chip_unless_it_is_trained():
    def drawn(labels):
        row = {
            "input_ids": [1, 78, 2, *[3] * 30],
            "attention_mask": [1] * 3 + [0] * 30,
            "labels": [-100, 78, 2, *labels],
        }
        report = inspector.inspect(row, {"tokenizer": "builtin", "overrides": {"pad_token": "<pad>"}})
        return report._repr_html_(), markdown(report, LOCAL), str(report)

    for text in drawn([-100] * 30):
        assert re.search(r"×30 (<i>)?padding", text)
    html, *_ = drawn([3] * 30)
    assert html.count('data-id="3"') == 30

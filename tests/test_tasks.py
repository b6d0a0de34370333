"""Tags, spans, choices and whole texts. Expected ids come from the calls of transformers' example scripts."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import inspector
from inspector.recipes.tasks import TASKS
from tests.support import GPT2, real, saved_lines

BERT, ROBERTA, XLMR = "google-bert/bert-base-cased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
NER, MINILM = "dslim/bert-base-NER", "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["Ouagadougou", "flew", "to", "U.S.", "the", ",", "1,250", "Przybylski", "naïve", "can't", "A", "snorkeling"]


def lane_of(example, tokenizer="builtin", **fields):
    return inspector.inspect(example, {"tokenizer": tokenizer, **fields}).to_dict()["lanes"][0]


def faults(lane):
    return [(it["rule"], it["severity"]) for it in lane["findings"] if it["severity"] != "note"]


def rules(lane):
    return [rule for rule, _ in faults(lane)]


def first_pieces(encoded, tags):
    words = encoded.word_ids()
    return [-100 if word in (None, before) else tags[word] for before, word in zip([None, *words], words, strict=False)]


@pytest.mark.parametrize("source", [BERT, ROBERTA, XLMR, GPT2])
def test_tags_lie_where_word_ids_put_them_and_those_labels_are_healthy(hub, source):
    tokenizer, chance = (
        real(source, **{"add_prefix_space": True} if source in (ROBERTA, GPT2) else {}),
        random.Random(0),
    )
    for _ in range(25):
        words, limit = chance.choices(WORDS, k=chance.randint(1, 9)), chance.choice([8, 200])
        tags = chance.choices(range(5), k=len(words))
        encoded = tokenizer(words, is_split_into_words=True, truncation=True, max_length=limit)
        built = {"input_ids": encoded.input_ids, "labels": first_pieces(encoded, tags)}
        lane = lane_of({"tokens": words, "ner_tags": tags}, source, max_length=limit)
        assert {key: lane["sequences"][0][key] for key in built} == built
        assert rules(lane) == ["truncated-text"] * (len(tokenizer(words, is_split_into_words=True).input_ids) > limit)
        assert rules(lane_of(built, source, recipe="word-tags")) == []


@pytest.mark.parametrize("source", [NER, ROBERTA, XLMR])
@pytest.mark.parametrize("way", ["by position", "one early", "one late", "one for each word", "filled with O"])
def test_tags_that_leave_their_words_are_found(hub, source, way):
    words, tags = ["Przybylski", "flew", "to", "Ouagadougou", "today"], [3, 0, 0, 7, 0]
    encoded = real(source, **{"add_prefix_space": True} if source == ROBERTA else {})(words, is_split_into_words=True)
    right, rest = first_pieces(encoded, tags), len(encoded.input_ids) - len(tags) - 1
    labels = {
        "by position": [-100, *tags] + [-100] * rest,
        "one early": [*right[1:], -100],
        "one late": [-100, *right[:-1]],
        "one for each word": tags,
        "filled with O": [-100, *tags] + [0] * rest,
    }[way]
    lane = lane_of({"input_ids": encoded.input_ids, "labels": labels}, source)
    assert (lane["task"], faults(lane)) == ("tags", [("tags-misaligned", "error")])


def test_a_word_without_a_tag_or_a_token_is_found(hub):
    assert rules(lane_of({"words": ["New York", "is"], "tags": ["B-LOC", "I-LOC", "O"]}, NER)) == ["tags-misaligned"]
    assert rules(lane_of({"words": ["It", "\u200b", "is"], "tags": ["O", "O", "O"]}, NER)) == ["lossy-encoding"]


def test_later_pieces_get_the_inner_tag_on_request(hub):
    lane = lane_of({"tokens": ["Anselm"], "ner_tags": ["B-PER"]}, NER, options={"label_all_tokens": True})
    assert [token.get("target") for token in lane["sequences"][0]["tokens"]] == [None, "B-PER", "I-PER", "I-PER", None]


def test_a_datasets_features_name_its_tags(tmp_path):
    features = {"ner_tags": {"feature": {"names": ["O", "B-KNOT"], "_type": "ClassLabel"}, "_type": "List"}}
    table = pa.Table.from_pylist([{"tokens": ["a", "bowline"], "ner_tags": [0, 1]}])
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, tmp_path / "train.parquet")
    audit = inspector.audit(tmp_path / "train.parquet").to_dict()
    assert (audit["format"], audit["tokens"]["trained"], audit["findings"]) == ("word-tags", 2, [])
    assert audit["lane"]["options"]["label_names"] == ["O", "B-KNOT"]


def windows_of(tokenizer, question, passage, start, end, **cutting):
    """The ids of each window, and the tokens that hold the answer's first and last character."""
    encoded = tokenizer(question.lstrip(), passage, truncation="only_second", return_overflowing_tokens=True, **cutting)
    for window in encoded.encodings:
        span = [window.char_to_token(at, 1) for at in (start, end - 1)]
        # A lone word-start mark shares its offset with the token after it, and `run_qa.py` takes the later.
        if span[0] and window.offsets[span[0] + 1][0] == start:
            span[0] += 1
        yield dict(
            zip(
                ("input_ids", "start_positions", "end_positions"),
                (window.ids, *((0, 0) if None in span else span)),
                strict=True,
            )
        )


@pytest.mark.parametrize("source", [BERT, ROBERTA, XLMR])
def test_windows_and_spans_are_the_tokenizers_own_and_those_batches_are_healthy(hub, source):
    chance = random.Random(1)
    for _ in range(20):
        words = chance.choices(WORDS, k=chance.randint(3, 30))
        first = chance.randrange(len(words))
        passage, answer = " ".join(words), " ".join(words[first : first + chance.randint(1, 3)])
        start, stride = len(" ".join(words[:first])) + bool(first), chance.randint(0, 8)
        expected = [
            *windows_of(real(source), " Who flew?", passage, start, start + len(answer), max_length=24, stride=stride)
        ]
        row = {"question": " Who flew?", "context": passage, "answers": {"text": [answer], "answer_start": [start]}}
        lane = lane_of(row, source, max_length=24, options={"stride": stride})
        assert [{key: window[key] for key in expected[0]} for window in lane["sequences"]] == expected
        assert rules(lane) == ["truncated-answer"] * (not any(window["end_positions"] for window in expected))
        assert rules(lane_of({key: [window[key] for window in expected] for key in expected[0]}, source)) == []


@pytest.mark.parametrize(
    ("span", "said"),
    [((9, 8), "backwards"), ((1, 2), "in the question"), ((4, 7), "not within"), ((9, 12), "not within")],
)
def test_a_span_outside_the_passage_is_found(hub, span, said):
    encoded = real(BERT)("Who flew?", "A man flew to Rome", padding="max_length", max_length=14)
    (finding,) = lane_of({**encoded, "start_positions": span[0], "end_positions": span[1]}, BERT)["findings"]
    assert (finding["rule"], said in finding["message"]) == ("span-misplaced", True)


@pytest.mark.parametrize(
    "answer",
    [
        {"answers": {"text": ["Lima"], "answer_start": [8]}},
        {"answers": [{"text": "Lima", "answer_start": 8}]},
        {"answer": "Lima", "answer_start": 8},
    ],
)
def test_an_offset_that_misses_its_only_place_is_repaired(tmp_path, answer):
    data = saved_lines(tmp_path / "in.jsonl", [{"question": "Where?", "context": "It went to Lima.", **answer}])
    inspector.audit(data, repair=tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == (tmp_path / "in.jsonl").read_text().replace("8", "11")


def test_a_table_holds_its_lists_and_numbers_as_text(tmp_path):
    (path := tmp_path / "qa.csv").write_text(
        "Question;Context;Answers\nWhere?;To Lima.;\"{'text': ['Lima'], 'answer_start': [3]}\"\n"
    )
    audit = inspector.audit(path).to_dict()
    assert (audit["format"], audit["rows"]["kept"], audit["findings"]) == ("answer-span", 1, [])


@pytest.mark.parametrize(
    "row",
    [
        {"sent1": "A man ties a rope.", "sent2": "He", "ending0": "pulls.", "ending1": "sings.", "label": 1},
        {"article": "A man ties a rope.", "question": "He", "options": ["pulls.", "sings."], "answer": "B"},
        {
            "question": "A man ties a rope.",
            "choices": {"text": ["He pulls.", "He sings."], "label": ["1", "2"]},
            "answerKey": "2",
        },
    ],
)
def test_choices_are_paired_with_their_context(hub, row):
    lane = lane_of(row, BERT)
    expected = real(BERT)(["A man ties a rope."] * 2, ["He pulls.", "He sings."]).input_ids
    assert [(it["input_ids"], it["is_right"]) for it in lane["sequences"]] == [
        *zip(expected, (False, True), strict=True)
    ]
    assert (lane["task"], faults(lane)) == ("choice", [])
    assert rules(lane_of(row, BERT, max_length=5)) == ["pair-identical"]


def test_a_printed_batch_of_choices_keeps_each_questions_together():
    batch = {"input_ids": [[[1, 70, 2], [1, 71, 2]], [[1, 72, 2], [1, 72, 2]]], "labels": [0, 1]}
    lane = lane_of(batch)
    assert [it["name"] for it in lane["sequences"]][1:3] == ["question-0/choice-1", "question-1/choice-0"]
    assert [(it["rule"], it["sequence"]) for it in lane["findings"]] == [("pair-identical", "question-1/choice-1")]
    assert "too-long" in rules(lane_of(batch, max_length=2))


def test_an_embedding_model_takes_each_column_alone_and_a_reranker_the_pair(hub):
    row = {"query": "Which knot?", "passage": "A bowline. " * 100, "label": 1}
    apart, joined = lane_of(row, MINILM), lane_of(row, "cross-encoder/ms-marco-MiniLM-L6-v2")
    expected = real(MINILM)([row["query"], row["passage"]], truncation=True, max_length=256).input_ids
    assert ([it["input_ids"] for it in apart["sequences"]], rules(apart)) == (expected, ["truncated-text"])
    assert [it["input_ids"] for it in joined["sequences"]] == [real(MINILM)(row["query"], row["passage"]).input_ids]
    assert rules(joined) == []
    assert rules(lane_of({"sentence": "A parrot: 🦜"}, MINILM)) == ["lossy-encoding"]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.recipe)
def test_each_tasks_sample_is_clean_as_a_row_and_as_a_dataset(hub, task):
    report = inspector.inspect(task.sample, task.sample_lane)
    assert (report.to_dict()["lanes"][0]["task"], faults(report.to_dict()["lanes"][0])) == (task.task, [])
    assert "Nothing is trained" not in str(report)
    audit = inspector.audit([task.sample] * 3, task.sample_lane).to_dict()
    assert (audit["lane"]["recipe"].split("@")[0], audit["funnel"]["train"], faults(audit)) == (task.recipe, 3, [])


@pytest.mark.parametrize("seed", range(4))
def test_no_value_in_a_tasks_columns_raises(seed):
    chance = random.Random(seed)
    values = [
        None,
        "",
        "x",
        -1,
        10**12,
        1.5,
        True,
        [],
        [None],
        ["x"],
        [[1]],
        [1, "x"],
        {},
        {"text": 1},
        "[1,",
        "\ud800",
    ]
    for _ in range(100):
        task = chance.choice(TASKS)
        row = {**task.sample, chance.choice([*task.sample, *task.columns]): chance.choice(values)}
        lane = lane_of(row, recipe=task.recipe) if inspector.recipes.tasks.recipe_for(row) else None
        assert lane is None or lane["sequences"] or lane["findings"]

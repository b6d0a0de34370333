"""Commands on inputs that real trainers built or public threads describe. The expected rules are model-labelled."""

import pytest

from tests.command_cases import run_case
from tests.support import shared_cases


@pytest.mark.parametrize("case", shared_cases("batches.jsonl"))
def test_a_batch_that_a_trainer_built_gets_its_verdict(shared, hub, case, tmp_path, monkeypatch, capsys):
    run_case(case, tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize("case", shared_cases("faults.jsonl"))
def test_a_fault_from_a_public_report_gets_its_verdict(shared, hub, case, tmp_path, monkeypatch, capsys):
    run_case(case, tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize("case", shared_cases("sources.jsonl"))
def test_what_a_library_or_trainer_does_is_followed(shared, hub, case, tmp_path, monkeypatch, capsys):
    run_case(case, tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize("case", shared_cases("data.jsonl", "prompt-"))
def test_a_prompt_gets_its_verdict(shared, hub, case, tmp_path, monkeypatch, capsys):
    run_case(case, tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize("case", shared_cases("data.jsonl", "repair-"))
def test_a_repair_keeps_the_meaning_and_replaces_no_input(shared, hub, case, tmp_path, monkeypatch, capsys):
    run_case(case, tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize("case", shared_cases("data.jsonl", ("task-", "tokens-", "honest-")))
def test_other_tasks_files_of_ids_and_what_only_looks_clean_get_their_verdict(
    shared, hub, case, tmp_path, monkeypatch, capsys
):
    run_case(case, tmp_path, monkeypatch, capsys)

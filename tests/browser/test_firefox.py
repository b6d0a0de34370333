"""The main tests of each tab, in Firefox."""

import pytest

from tests.browser import test_batches, test_runs, test_second_job, test_setup, test_start
from tests.browser.harness import firefox, profile


@pytest.fixture(scope="module")
def context(playwright):
    with firefox(playwright) as browser, profile(browser, permissions=[]) as shared:
        yield shared


@pytest.mark.parametrize(
    "check",
    [
        test_start.test_each_answer_to_the_start_puts_the_focus_where_that_thing_goes,
        test_start.test_files_of_several_kinds_are_taken_together_and_undone_together,
        test_setup.test_a_samples_lane_with_my_trainer_judges_my_data_and_the_other_demo_lanes_do_not,
        test_setup.test_a_sample_can_be_tried_key_by_key_but_my_own_text_leaves_it,
        test_setup.test_the_comparison_groups_trainers_follows_the_row_and_adds_a_lane,
        test_second_job.test_the_tokenizer_tab_checks_that_of_the_open_run_until_the_user_brings_one,
        test_second_job.test_the_repaired_copy_is_audited_under_the_same_entry_of_dataset_info,
        test_second_job.test_a_click_on_the_lengths_chart_picks_a_limit_and_its_label_is_whole,
        test_second_job.test_the_first_screen_has_one_bar_and_few_controls,
    ],
)
def test_from_the_sample(page, check):
    check(page)


@pytest.mark.parametrize(
    "check",
    [
        test_batches.test_each_packed_document_begins_a_line_and_the_padding_is_one_chip,
        test_setup.test_undo_and_redo_go_one_step_at_a_time_through_all_my_work,
        test_setup.test_the_template_options_and_overrides_are_set_on_the_page_and_stay_in_sight,
        test_runs.test_a_run_is_a_visit_that_neither_takes_from_the_set_up_nor_leaves_anything_in_it,
    ],
)
def test_from_an_empty_page(own, check):
    check(own)

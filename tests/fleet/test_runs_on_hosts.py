"""The tests of claims and outcomes, and some of the finish watch and of conflicts, unchanged on a fleet."""

# ruff: noqa: F401, F403
from tests.acceptance.runs.test_claims import *
from tests.acceptance.runs.test_finish_watch import (
    test_a_nudge_rescues_an_agent_that_only_forgot,
    test_an_agent_that_goes_green_and_then_breaks_it_leaves_the_green_commit_beneath_the_tip,
    test_files_that_the_gate_makes_are_neither_progress_nor_work,
    test_run_checks_does_not_pass_on_files_that_a_claim_would_leave_out,
)
from tests.acceptance.runs.test_outcomes import *
from tests.conventions.test_subjects import test_a_subject_that_does_not_match_is_refused_before_the_gate_runs
from tests.gtd.test_noticed import test_a_few_are_captured_each_once_and_the_engine_is_told_of_each_refusal
from tests.revisions.test_conflicts import (
    conflicting,
    test_a_retry_starts_with_markers_and_is_told_what_the_base_gained,
)

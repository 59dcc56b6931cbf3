"""The tests of claims, outcomes and the finish watch, and one of a conflict, unchanged on a fleet."""

# ruff: noqa: F401, F403
from tests.acceptance.runs.test_claims import *
from tests.acceptance.runs.test_finish_watch import *
from tests.acceptance.runs.test_outcomes import *
from tests.conventions.test_subjects import test_a_subject_that_does_not_match_is_refused_before_the_gate_runs
from tests.gtd.test_noticed import test_a_few_are_captured_each_once_and_the_engine_is_told_of_each_refusal
from tests.revisions.test_conflicts import (
    conflicting,
    test_a_retry_starts_with_markers_and_is_told_what_the_base_gained,
)

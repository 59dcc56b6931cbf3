"""A host reuses a prepared environment, as one machine does."""

# ruff: noqa: F401
from tests.environments.test_reuse import (
    app,
    test_what_setup_does_to_the_tree_is_repeated_and_stays_off_the_branch,
)

"""`eval`: fixtures run through the real worker, and graded by tests that no engine has seen."""

"""The words that the worker writes: briefs, comments and commit messages, and each run's transcript."""

"""The long-running side: the poll loop and its queue, `status`, `doctor` and pruning."""

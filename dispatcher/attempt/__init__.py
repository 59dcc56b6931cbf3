"""One engine in one worktree: its brief, budget, supervision and claims. It touches no ledger or tracker."""

"""What awaits a decision, and what git says of it. Nothing here changes an item, a branch or the ledger."""

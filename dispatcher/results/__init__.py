"""What awaits a decision, and what git says of it."""

"""`accept`: merging results in batches, verifying them, and moving the base."""

"""Carries items from the tracker, through an engine and the verifier, to a branch."""

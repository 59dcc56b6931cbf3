"""Putting items into the tracker, and choosing their project."""

"""Runs coding agents on a task list, verifies their work and never loses a tree."""

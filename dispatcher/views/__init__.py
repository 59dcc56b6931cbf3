"""Runs, results and missions, as text and as JSON."""

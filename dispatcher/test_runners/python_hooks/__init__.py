"""Code that is copied to where a gate can read it, and runs in the project's own Python, 3.8 or later.

It needs only the standard library, prints nothing, and lets no error of its own reach the runner.
"""

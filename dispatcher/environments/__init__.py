"""What a checkout starts with beyond its tracked files: warm download caches, and what `setup` has made.

Only commands on the base fill these. Every checkout gets a copy, so nothing that it writes reaches another.
"""

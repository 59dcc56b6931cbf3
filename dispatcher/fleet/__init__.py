"""Attempts and verification on other machines. Nothing here is imported unless the config has [fleet].

Temporal carries names, hashes and counts. All else goes through the project's repository: see `transport`.
"""

from importlib.util import find_spec

from dispatcher.errors import UsageError

if not find_spec("temporalio"):
    raise UsageError("[fleet] needs an extra. Install dispatcher again, as '.[fleet]'")

"""An agent for the `command` engine."""

import os
import subprocess
import sys

from agent import work

ending = work(sys.stdin.read(), "true", limit=100)
print(ending.text)
if ending.how in ("done", "answered", "blocked", "failed"):
    subprocess.run(
        ["finish", ending.how, ending.text, "--subject", ending.subject], check=True, capture_output=True
    )
sys.exit(os.EX_TEMPFAIL if ending.status in (401, 429) else ending.how == "provider")

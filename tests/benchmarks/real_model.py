"""Has a real model do a small task through `dispatcher run`, on a real server. It is no part of CI.

    make benchmark OF=real_model ARGS="--server ollama"

The default model is the smallest that can call tools. It is too weak to measure the engine with: this shows
only that a real server and a real model's calls are understood. The first run downloads 3.4 GB.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.local_servers import servers
from tests.support.app import DISPATCHER, repository

WINDOW = 8192
TASK = (
    'Use the edit_file tool on the path "calc.py" to replace the old text "a - b" with the new text "a + b". '
    'Then call the finish tool with the disposition "done".'
)
CONFIG = """\
state_dir = "state"

[projects.calc]
repo = "calc"
gate = "python3 -B -c 'from calc import add; assert add(2, 3) == 5'"

[lanes.local]
engine = "native"
base_url = "{url}/v1"
model = "{model}"
max_iterations = 12
max_output_tokens = 300
extra_body = {{ temperature = 0 }}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--server", choices=["llama.cpp", "ollama"], default="llama.cpp")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="Its name on Hugging Face."
    )
    options = parser.parse_args()
    servers.prepare(options.model)
    serving = (
        servers.ollama(WINDOW) if options.server == "ollama" else servers.llama_cpp(options.model, WINDOW)
    )

    with serving as url, tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = folder  # so that none of your own git settings apply
        Path(folder, ".gitconfig").write_text("[user]\nname = Maintainer\nemail = maintainer@localhost\n")
        repository(Path(folder, "calc"), {"calc.py": "def add(a, b):\n    return a - b\n"})
        config = Path(folder, "dispatcher.toml")
        config.write_text(CONFIG.format(url=url, model=servers.name_of(options.model)))
        commands = ["doctor"], ["add", "Make add() add", "--description", TASK], ["run", "1"], ["logs", "1"]
        codes = {
            words[0]: subprocess.run([DISPATCHER, "--config", config, *words]).returncode
            for words in commands
        }
    print(f"\nExit codes: {codes}")
    return codes["run"]


if __name__ == "__main__":
    sys.exit(main())

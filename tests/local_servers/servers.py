"""Real Ollama and llama.cpp servers on ports of their own, with a real model from Hugging Face.

Ollama converts the model, once, and llama.cpp is given the file that it made.
"""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import requests

HERE = Path(__file__).parent
INSTALLS = HERE.parents[1] / ".agents"
OLLAMA = INSTALLS / "ollama" / "bin" / "ollama"
LLAMA_SERVER = INSTALLS / "llama.cpp" / "bin" / "llama-server"
STORE = INSTALLS / "models"
TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"  # quick, and too small for any task
_START_SECONDS = 120


def name_of(source):
    return source.rpartition("/")[2].lower()


def prepare(source):
    """Download and convert the model unless that has been done. Return its GGUF file."""
    manifests = f"manifests/*/*/{name_of(source)}/latest"
    if not any(STORE.glob(manifests)):
        _convert(source)
    layers = json.loads(next(STORE.glob(manifests)).read_text())["layers"]
    digest = next(layer["digest"] for layer in layers if layer["mediaType"].endswith(".model"))
    return STORE / "blobs" / digest.replace(":", "-")


def _convert(source):
    from huggingface_hub import snapshot_download

    weights = snapshot_download(
        source, allow_patterns=["*.json", "*.safetensors"], local_dir=INSTALLS / name_of(source)
    )
    with ollama(window=2048) as url, tempfile.TemporaryDirectory() as home:
        template = (HERE / "chat_template.gotmpl").read_text()
        recipe = Path(home, "Modelfile")
        recipe.write_text(f'FROM {weights}\nTEMPLATE """{template}"""\nPARAMETER stop <|im_end|>\n')
        create = [OLLAMA, "create", name_of(source), "--quantize", "q8_0", "--file", recipe]
        subprocess.run(create, env={"HOME": home, "OLLAMA_HOST": url}, check=True, capture_output=True)


def ollama(window):
    """A context manager that yields the server's address."""
    port = _free_port()
    settings = {"HOST": f"127.0.0.1:{port}", "MODELS": STORE, "CONTEXT_LENGTH": window, "NO_CLOUD": 1}
    env = {f"OLLAMA_{name}": str(value) for name, value in settings.items()}
    return _serving([OLLAMA, "serve"], env, f"http://127.0.0.1:{port}", "/api/version")


def llama_cpp(source, window):
    """A context manager that yields the server's address."""
    port = _free_port()
    command = [
        *(LLAMA_SERVER, "--model", prepare(source), "--host", "127.0.0.1", "--port", str(port)),
        *("--jinja", "--chat-template-file", HERE / "chat_template.jinja"),
        *("--ctx-size", str(window), "--parallel", "1", "--offline", "--no-webui"),
    ]
    return _serving(command, {}, f"http://127.0.0.1:{port}", "/health")


@contextlib.contextmanager
def _serving(command, env, url, health):
    with tempfile.TemporaryDirectory() as home, Path(home, "log").open("w") as log:
        env = {"HOME": home, "PATH": os.defpath, **env}
        server = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(url + health):
                is_starting = server.poll() is None and time.monotonic() < deadline
                assert is_starting, Path(log.name).read_text()[-3000:]
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()
            server.wait()


def _answers(url):
    with contextlib.suppress(requests.ConnectionError):
        return requests.get(url, proxies={"http": ""}, timeout=10).ok
    return False


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        return reserved.getsockname()[1]

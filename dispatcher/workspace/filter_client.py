"""The filter that git runs in a checkout. A script: nothing imports it, and `filter_server` answers it.

python -I -S filter_client.py FOLDER clean|smudge FILTER PATH
"""

import json
import os
import shutil
import socket
import sys


def main(folder: str, *request: str) -> None:
    content = sys.stdin.buffer.read()  # first, as the server attends to one client at a time
    os.chdir(folder)  # a socket's address is limited to 108 bytes
    with socket.socket(socket.AF_UNIX) as server:
        server.connect("socket")
        server.sendall(json.dumps(request).encode() + b"\n" + content)
        server.shutdown(socket.SHUT_WR)
        with server.makefile("rb") as answer:
            if (status := answer.readline()) != b"ok\n":
                sys.exit(os.fsdecode(status + answer.read()) or "the worker gave no answer")
            shutil.copyfileobj(answer, sys.stdout.buffer)


if __name__ == "__main__":
    main(*sys.argv[1:])

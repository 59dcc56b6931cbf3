"""Opens listening sockets in a new network namespace. A script: nothing imports it.

    python -I -S listen.py SOCKET HOST PORT [HOST PORT]...

It sends its user namespace, its network namespace and then each socket to SOCKET, and exits. The worker then
accepts connections inside the namespace without being in it, and no process has to stay there.
"""

import os
import socket
import sys


def main(worker_socket: str, *words: str) -> None:
    with socket.socket(socket.AF_UNIX) as worker:
        worker.connect(worker_socket)
        descriptors = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
        for host, port in zip(words[::2], words[1::2], strict=True):
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            try:
                descriptors.append(socket.create_server((host, int(port)), family=family).detach())
            except OSError as error:
                sys.exit(f"cannot listen on port {port} of {host}: {error.strerror}")
        socket.send_fds(worker, [b"\0"], descriptors)


if __name__ == "__main__":
    main(*sys.argv[1:])

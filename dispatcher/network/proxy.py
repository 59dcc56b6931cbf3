"""The HTTP proxy that commands have to use. It opens tunnels, and passes on plain requests.

h11 reads and writes the messages. A tunnel's content is never read.
"""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import h11

from dispatcher.domain.network import Destination
from dispatcher.network.outbound import (
    CHUNK_BYTES,
    DestinationRefused,
    Headers,
    Outbound,
    Streams,
    next_event,
)

Listeners = Mapping[socket.socket, Destination | None]

_MOST_CONNECTIONS = 128  # each takes two of the worker's descriptors. More wait their turn
_HALF_CLOSED_SECONDS = 15
_OWN_HEADERS = b"host", b"connection", b"proxy-connection", b"proxy-authorization", b"keep-alive", b"upgrade"


class Proxy:
    """Serves in a thread. A listener that has a destination forwards to it, and the other is the proxy."""

    def __init__(self, listeners: Listeners, outbound: Outbound, on_refusal: Callable[[str], None]) -> None:
        self._outbound = outbound
        self._on_refusal = on_refusal
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._room = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._tasks: set[asyncio.Task[None]] = set()
        serve = self._serve(listeners)
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[serve], daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._loop.close()

    async def _serve(self, listeners: Listeners) -> None:
        accepting = [asyncio.create_task(self._accept(*each)) for each in listeners.items()]
        await self._closing.wait()
        for task in (tasks := [*accepting, *self._tasks]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for listener in listeners:
            listener.close()

    async def _accept(self, listener: socket.socket, destination: Destination | None) -> None:
        listener.setblocking(False)
        while True:
            try:
                connection, _ = await self._loop.sock_accept(listener)
            except OSError:  # the worker has no descriptor to spare just now
                await asyncio.sleep(1)
                continue
            task = asyncio.create_task(self._handle(connection, destination))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: self._room.release())
            await self._room.acquire()

    async def _handle(self, connection: socket.socket, destination: Destination | None) -> None:
        with contextlib.suppress(OSError, h11.ProtocolError), contextlib.ExitStack() as closing:
            client = await asyncio.open_connection(sock=connection)
            closing.callback(client[1].close)
            if destination:
                server = await asyncio.open_connection(destination.host, destination.port)
                closing.callback(server[1].close)
                await _join(client, server)
            else:
                await self._answer(client, closing)

    async def _answer(self, client: Streams, closing: contextlib.ExitStack) -> None:
        """Serve one request. The connection is never used for a second, which would not be checked."""
        protocol = h11.Connection(h11.SERVER)
        if not isinstance(request := await next_event(protocol, client[0]), h11.Request):
            return
        is_tunnel = request.method == b"CONNECT"
        try:
            destination = _destination_of(request)
            server, upstream_headers = await self._outbound.connect(destination, is_tunnel=is_tunnel)
        except ValueError:
            _reject(protocol, client, 400, "This is a proxy. Ask it for an http URL, or for a tunnel")
        except DestinationRefused as refusal:
            self._on_refusal(refusal.entry)
            _reject(protocol, client, 403, str(refusal))
        except (OSError, h11.ProtocolError) as error:
            _reject(protocol, client, 502, f"The proxy cannot reach {destination}: {error!r}")
        else:
            closing.callback(server[1].close)
            if is_tunnel:
                client[1].write(protocol.send(h11.Response(status_code=200, headers=[], reason="OK")))
                server[1].write(protocol.trailing_data[0])
                await _join(client, server)
            else:
                await _pass_on(_outgoing(request, upstream_headers), protocol, client, server)


def _outgoing(request: h11.Request, upstream_headers: Headers | None) -> h11.Request:
    """Return a request as it is sent on: to its server, or with these headers to an upstream proxy."""
    url = urlsplit(request.target.decode())
    path = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
    headers = [
        *((b"Host", url.netloc.encode()), (b"Connection", b"close"), *(upstream_headers or ())),
        *(header for header in request.headers.raw_items() if header[0].lower() not in _OWN_HEADERS),
    ]
    target = path if upstream_headers is None else request.target
    return h11.Request(method=request.method, target=target, headers=headers)


def _destination_of(request: h11.Request) -> Destination:
    target = request.target.decode()
    if request.method != b"CONNECT":
        url = urlsplit(target)
        target = url.netloc if url.scheme == "http" else ""
    destination = Destination.parse(target)
    return Destination(destination.host, destination.port or 80)


def _reject(protocol: h11.Connection, client: Streams, status: int, message: str) -> None:
    """Send the message as the reason too, since a client that wanted a tunnel shows no body."""
    body = f"{message}.\n".encode("ascii", "replace")
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(body))), ("Connection", "close")]
    head = protocol.send(h11.Response(status_code=status, headers=headers, reason=body.strip()))
    client[1].write(head + body)


async def _pass_on(request: h11.Request, protocol: h11.Connection, client: Streams, server: Streams) -> None:
    async def send() -> None:
        outgoing = h11.Connection(h11.CLIENT)
        event: object = request
        with contextlib.suppress(OSError, h11.ProtocolError):  # a server may answer before it has read all
            while isinstance(event, h11.Request | h11.Data):
                server[1].write(outgoing.send(event))
                await server[1].drain()
                event = await next_event(protocol, client[0])
            server[1].write(outgoing.send(h11.EndOfMessage()))
            await client[0].read(1)  # it has hung up, or has begun another request
        server[1].close()

    sending = asyncio.create_task(send())
    try:
        await _copy(server, client, asyncio.Event())
    finally:
        sending.cancel()


async def _join(one: Streams, other: Streams) -> None:
    half_closed = asyncio.Event()
    await asyncio.gather(_copy(one, other, half_closed), _copy(other, one, half_closed))


async def _copy(source: Streams, target: Streams, half_closed: asyncio.Event) -> None:
    """Copy to the end. Once the other direction has ended, silence ends this one too, to free its place."""
    try:
        while True:
            try:
                async with asyncio.timeout(_HALF_CLOSED_SECONDS) as silence:
                    data = await source[0].read(CHUNK_BYTES)
            except TimeoutError:
                if half_closed.is_set() or not silence.expired():  # the kernel raises that error too
                    raise
                continue
            if not data:
                break
            target[1].write(data)
            await target[1].drain()
        if target[1].can_write_eof():
            target[1].write_eof()
    except OSError:
        source[1].close()
        target[1].close()
    finally:
        half_closed.set()

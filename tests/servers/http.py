"""Just enough HTTP/1.1, on one event loop: `http.server` costs as much CPU as the client under test."""

import asyncio
import json
import time

from tests.servers.wire import Call, Rejection, Response, Wire


class Service:
    def __init__(self, wire: Wire) -> None:
        self.wire, self.options, self.log = wire, wire.options, wire.log
        self.busy = 0
        self.transports: set[asyncio.Transport] = set()

    def handle(self, call: Call, transport: asyncio.Transport) -> None:
        self.log.requests.append(call)
        options, wire = self.options, self.wire
        fault = options.script(call)
        try:
            if options.redirect:
                return self._send(transport, Response(307, b"", {"location": options.redirect + call.path}))
            wire.admit(call)
            generates = wire.generates(call)
            if generates and options.limit is not None and self.busy >= options.limit:
                fault = "429"
            elif generates and not fault and wire.random.random() < options.fault_rate:
                fault = wire.random.choice(options.faults)
            if fault not in (None, "lost", "garbled"):
                raise Rejection(fault)
            if not generates:
                return self._send(transport, wire.other(call), fault)
            response = Response(200, wire.generate(call.json, call.path, delivered=not fault))
        except Rejection as rejection:
            return self._reject(transport, rejection)
        self.busy += 1
        self.log.peak = max(self.log.peak, self.busy)
        asyncio.get_running_loop().call_later(options.latency, self._finish, transport, response, fault)

    def _reject(self, transport: asyncio.Transport, rejection: Rejection) -> None:
        if rejection.name == "drop":
            transport.abort()
        elif rejection.name == "trickle":
            transport.write(b"HTTP/1.1 200 OK\r\ncontent-length: 1000000\r\n\r\n")
            self._trickle(transport)
        elif rejection.name != "hang":
            self._send(transport, self.wire.error(rejection.name, rejection.message))

    def _trickle(self, transport: asyncio.Transport) -> None:
        if not transport.is_closing():
            transport.write(b"\n")
            asyncio.get_running_loop().call_later(0.02, self._trickle, transport)

    def _finish(self, transport: asyncio.Transport, response: Response, fault: str | None) -> None:
        self.busy -= 1
        self._send(transport, response, fault)

    def _send(self, transport: asyncio.Transport, response: Response, fault: str | None = None) -> None:
        if fault == "lost" or transport.is_closing():
            return transport.abort()
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        if fault == "garbled":
            body = body[: len(body) // 2]
        headers = {
            "content-type": "application/json",
            "content-length": len(body),
            **(response.headers or {}),
        }
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.log.statuses.append(response.status)
        transport.write(f"HTTP/1.1 {response.status} X\r\n{head}\r\n".encode() + body)


class Connection(asyncio.Protocol):
    def __init__(self, service: Service) -> None:
        self.service, self.buffer = service, bytearray()

    def connection_made(self, transport) -> None:
        self.transport = transport
        self.service.transports.add(transport)

    def connection_lost(self, exc) -> None:
        self.service.transports.discard(self.transport)

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        if (end := self.buffer.find(b"\r\n\r\n")) < 0:
            return
        first, *lines = self.buffer[:end].decode("latin-1").split("\r\n")
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        size = end + 4 + int(headers.get("content-length", 0))
        if len(self.buffer) >= size:
            body, self.buffer = bytes(self.buffer[end + 4 : size]), self.buffer[size:]
            method, path, _ = first.split()
            self.service.handle(Call(method, path, headers, body, time.monotonic()), self.transport)

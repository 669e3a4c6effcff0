"""The proto's Session RPC: a stream with many calls in each frame, each answered as if it came alone."""

import asyncio
import time
from collections import deque
from functools import partial
from typing import Any

import grpc

from lockd.api.address import peer_address
from lockd.api.methods import Api, CallFailed
from lockd_proto.lockd_pb2 import Call, SessionResponse
from lockd_shared import wire

# Past this many unanswered calls the stream is no longer read, and flow control holds the client back.
_OPEN_CALLS = 30_000
_UNSENT_BYTES = 8 << 20
_LONGEST_READING_SECONDS = 0.005


class CallStream:
    def __init__(self, api: Api, secret: str | None, context: "grpc.aio.ServicerContext[Any, Any]") -> None:
        self._api = api
        self._secret = secret
        self._context = context
        self._peer = peer_address(context.peer())
        self._open: set[asyncio.Future[Any]] = set()
        # The fields of each Result, and about how many bytes it will take.
        self._unsent: deque[tuple[dict[str, Any], int]] = deque()
        self._unsent_bytes = 0
        self._news = asyncio.Event()
        self._written = asyncio.Event()
        self._closing = False

    async def serve(self) -> None:
        reading = asyncio.create_task(self._read())
        reading.add_done_callback(lambda _: self.close())
        try:
            while not self._closing or self._open or self._unsent:
                await self._news.wait()
                self._news.clear()
                while self._unsent:
                    await self._context.write(self._next_frame())
                    self._written.set()
        finally:
            # A command that has reached the write loop is committed all the same.
            for unfinished in (reading, *self._open):
                unfinished.cancel()

    def close(self) -> None:
        """Take no more calls, and end the stream once the open ones are answered."""
        self._closing = True
        self._news.set()

    async def _read(self) -> None:
        while (frame := await self._context.read()) is not grpc.aio.EOF and not self._closing:
            yields_at = time.monotonic() + _LONGEST_READING_SECONDS
            for call in frame.calls:
                self._begin(call)
                if time.monotonic() > yields_at:
                    # One client's flood must leave room for the others' heartbeats.
                    await asyncio.sleep(0)
                    yields_at = time.monotonic() + _LONGEST_READING_SECONDS
                while len(self._open) + len(self._unsent) > _OPEN_CALLS or self._unsent_bytes > _UNSENT_BYTES:
                    self._written.clear()
                    await self._written.wait()

    def _next_frame(self) -> SessionResponse:
        results, unsent_before = [], self._unsent_bytes
        while self._unsent and unsent_before - self._unsent_bytes < wire.FRAME_BYTES:
            result, size = self._unsent.popleft()
            results.append(result)
            self._unsent_bytes -= size
        return SessionResponse(results=results)

    def _begin(self, call: Call) -> None:
        # A future and a callback, as a task for each call would cost more than the rules do.
        method, request = call.method, call.request
        try:
            if method not in wire.REQUESTS:
                raise CallFailed(grpc.StatusCode.UNIMPLEMENTED, "this lockd has no such method")
            answer = self._api.begin(method, request, self._secret, self._peer)
        except CallFailed as failed:
            self._refuse(call.id, failed)
        else:
            self._open.add(answer)
            answer.add_done_callback(partial(self._conclude, call.id, method))

    def _conclude(self, number: int, method: str, answer: "asyncio.Future[Any]") -> None:
        self._open.discard(answer)
        if answer.cancelled():
            return
        try:
            response = self._api.conclude(method, answer).SerializeToString()
        except CallFailed as failed:
            self._refuse(number, failed)
        else:
            self._send({"id": number, "response": response}, len(response))

    def _refuse(self, number: int, failed: CallFailed) -> None:
        message = str(failed)
        self._send({"id": number, "code": failed.code.value[0], "message": message}, len(message))

    def _send(self, result: dict[str, Any], size: int) -> None:
        self._unsent.append((result, size))
        self._unsent_bytes += size
        self._news.set()

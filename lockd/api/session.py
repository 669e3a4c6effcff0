"""The Session stream: many calls in each frame, each answered exactly as its unary twin would be."""

import asyncio
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from lockd.api.methods import Api, CallFailed
from lockd_client import wire
from lockd_client.proto.lockd_pb2 import Call, SessionResponse

# Past this many unanswered calls the stream is no longer read, and flow control holds the client back.
_OPEN_CALLS = 30_000
_CALLS_AT_A_TIME = 500


class Session:
    def __init__(self, api: Api, secret: str | None, context: "grpc.aio.ServicerContext[Any, Any]") -> None:
        self._api = api
        self._secret = secret
        self._context = context
        self._open: set[asyncio.Future[Any]] = set()
        self._frame = SessionResponse()
        self._news = asyncio.Event()
        self._written = asyncio.Event()
        self._closing = False

    async def serve(self) -> None:
        reading = asyncio.create_task(self._read())
        reading.add_done_callback(lambda _: self.close())
        try:
            while not self._closing or self._open or self._frame.results:
                await self._news.wait()
                self._news.clear()
                if self._frame.results:
                    frame, self._frame = self._frame, SessionResponse()
                    await self._context.write(frame)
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
            for number, call in enumerate(frame.calls, 1):
                self._begin(call)
                if number % _CALLS_AT_A_TIME == 0:
                    # One client's flood must leave room for the others' heartbeats.
                    await asyncio.sleep(0)
            while len(self._open) + len(self._frame.results) > _OPEN_CALLS:
                self._written.clear()
                await self._written.wait()

    def _begin(self, call: Call) -> None:
        # A future and a callback, as a task for each call would cost more than the rules do.
        method = call.method
        try:
            answer = self._api.begin(method, _parse(method, call.request), self._secret)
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
            self._frame.results.add(id=number, response=response)
            self._news.set()

    def _refuse(self, number: int, failed: CallFailed) -> None:
        self._frame.results.add(id=number, code=failed.code.value[0], message=str(failed))
        self._news.set()


def _parse(method: str, request: bytes) -> Message:
    if method not in wire.REQUESTS:
        raise CallFailed(grpc.StatusCode.UNIMPLEMENTED, "this lockd has no such method")
    try:
        return wire.REQUESTS[method].FromString(request)
    except DecodeError:
        raise CallFailed(grpc.StatusCode.INVALID_ARGUMENT, "the request is malformed") from None

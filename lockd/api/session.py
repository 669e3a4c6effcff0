"""The Session stream: many calls in each frame, each answered exactly as its unary twin would be."""

import asyncio
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from lockd.api import methods
from lockd_client import wire
from lockd_client.proto.lockd_pb2 import Call, Result, SessionResponse

# Past this many unanswered calls the stream is no longer read, and flow control holds the client back.
_OPEN_CALLS = 20_000


class Session:
    def __init__(
        self, api: methods.Api, secret: str | None, context: "grpc.aio.ServicerContext[Any, Any]"
    ) -> None:
        self._api = api
        self._secret = secret
        self._context = context
        self._tasks: set[asyncio.Task[None]] = set()
        self._results: list[Result] = []
        self._room = asyncio.Semaphore(_OPEN_CALLS)
        self._news = asyncio.Event()
        self._closing = False

    async def serve(self) -> None:
        reading = asyncio.create_task(self._read())
        reading.add_done_callback(lambda _: self.close())
        try:
            while not self._closing or self._tasks or self._results:
                await self._news.wait()
                self._news.clear()
                results, self._results = self._results, []
                if results:
                    await self._context.write(SessionResponse(results=results))
                for _ in results:
                    self._room.release()
        finally:
            # A command that has reached the write loop is committed all the same.
            for task in (reading, *self._tasks):
                task.cancel()

    def close(self) -> None:
        """Take no more calls, and end the stream once the open ones are answered."""
        self._closing = True
        self._news.set()

    async def _read(self) -> None:
        while (frame := await self._context.read()) is not grpc.aio.EOF and not self._closing:
            for call in frame.calls:
                await self._room.acquire()
                task = asyncio.create_task(self._answer(call))
                self._tasks.add(task)

    async def _answer(self, call: Call) -> None:
        try:
            if call.method not in wire.REQUESTS:
                raise methods.CallFailed(grpc.StatusCode.UNIMPLEMENTED, "this lockd has no such method")
            try:
                request = wire.REQUESTS[call.method].FromString(call.request)
            except DecodeError:
                raise methods.CallFailed(
                    grpc.StatusCode.INVALID_ARGUMENT, "the request is malformed"
                ) from None
            response = await self._api.call(call.method, request, self._secret)
            self._results.append(Result(id=call.id, response=response.SerializeToString()))
        except methods.CallFailed as failed:
            self._results.append(Result(id=call.id, code=failed.code.value[0], message=str(failed)))
        finally:
            self._tasks.discard(asyncio.current_task())
            self._news.set()

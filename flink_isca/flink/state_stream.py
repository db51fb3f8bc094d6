"""A worker's requests for state, sent and answered in the thread that makes them.

Beam and gRPC pass each request and its answer through three more threads. That costs about as much
as a new key's whole summary.
"""

import collections
from typing import Any

from apache_beam.portability.api import beam_fn_api_pb2
from grpc._cython import cygrpc

_METHOD = "/org.apache.beam.model.fn_execution.v1.BeamFnState/State"


class StateStream:
    """Takes over all requests of Beam's handler, so that the JVM still has them one at a time."""

    def __init__(self, handler: Any) -> None:
        self._handler = handler
        self._unsent: list[bytes] = []
        self._awaited: collections.deque[Answer] = collections.deque()
        channel = handler._state_stub.State._thunk(_METHOD)._channel
        # The call lasts for as long as its status is awaited.
        first = (
            cygrpc.SendInitialMetadataOperation(None, 0),
            cygrpc.ReceiveStatusOnClientOperation(0),
        )
        batches = tuple(((operation,), None) for operation in first)
        self._call = channel.segregated_call(0, _METHOD.encode(), None, None, None, None, batches)
        self._call.next_event()
        self._has_headers = False
        handler._request = self._request

    def close(self) -> None:
        self._call.cancel(cygrpc.StatusCode.cancelled, "The function has closed.")

    def receive(self) -> None:
        """The answer to the oldest request. Requests go only now, so that the JVM wakes less."""
        for request in self._unsent:
            self._do(cygrpc.SendMessageOperation(request, 0))
        self._unsent.clear()
        if not self._has_headers:
            self._has_headers = bool(self._do(cygrpc.ReceiveInitialMetadataOperation(0)))
        if (message := self._do(cygrpc.ReceiveMessageOperation(0)).message()) is None:
            raise ConnectionError("The JVM has closed the stream of state.")
        self._awaited.popleft().response = beam_fn_api_pb2.StateResponse.FromString(message)

    def _request(self, request: Any) -> "Answer":
        request.id, request.instruction_id = "1", self._handler._context.process_instruction_id
        self._unsent.append(request.SerializeToString())
        self._awaited.append(answer := Answer(self))
        return answer

    def _do(self, operation: Any) -> Any:
        event = self._call.next_event() if self._call.operate((operation,), self) else None
        if not event or event.tag is not self or not event.success:
            raise ConnectionError("The JVM has closed the stream of state.")
        return operation


class Answer:
    """What Beam expects of a future."""

    def __init__(self, stream: StateStream) -> None:
        self._stream = stream
        self.response: Any = None

    def wait(self, timeout: float | None = None) -> bool:
        while self.response is None:
            self._stream.receive()
        return True

    def get(self, timeout: float | None = None) -> Any:
        self.wait()
        return self.response

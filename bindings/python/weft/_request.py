from weft import _core


class Request:
    """A call's outcome. Only that of a call with `async_op=True` needs a `wait`."""

    __slots__ = ("_request",)

    def __init__(self, request: _core.Request | None) -> None:
        self._request = request

    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return self._request is None or self._request.done()

    def wait(self) -> None:
        """Block until the call has ended, and raise its failure."""
        if self._request is not None:
            self._request.wait()

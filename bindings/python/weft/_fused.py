"""The communicator's fused calls. docs/fused.md explains them."""

from weft import _core
from weft._arrays import Array, Stream, export
from weft._request import Request


class FusedCalls:
    _handle: _core.Handle

    def all_reduce_rms_norm(
        self,
        array: Array,
        residual: Array | None,
        weight: Array,
        out: Array,
        residual_out: Array,
        *,
        eps: float = 1e-6,
        gemma: bool = False,
        out_scales: Array | None = None,
        stream: Stream | None = None,
        async_op: bool = False,
    ) -> Request:
        """Put the ranks' sum plus `residual` in `residual_out`, and the RMSNorm of its rows in `out`.

        With `gemma` the norm multiplies by 1 + weight. With `out_scales`, `out` is FP8.
        """
        arrays, handle = export((array, residual, weight, out, residual_out, out_scales), stream)
        return Request(self._handle.all_reduce_rms_norm(arrays, eps, gemma, handle, async_op))

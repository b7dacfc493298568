"""The routing of expert parallelism, for arrays of any kind. docs/moe.md explains it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from weft._arrays import Array, Stream, export
from weft._errors import InvalidArgumentError

Layout: TypeAlias = Literal["expert", "rank"]
Fp8: TypeAlias = bool | Literal["power_of_two"]

VALUES_OF_A_SCALE = 128
LAYOUTS = {"expert": 0, "rank": 1}
_MOST = 2**31 - 1


class Options(NamedTuple):
    """Those fields of weft_moe_routing that all ranks share."""

    top_k: int
    experts: int
    layout: int
    alignment: int
    capacity: int
    expert_capacity: int
    max_tokens: int

    def stated_rows(self, ranks: int) -> int:
        """0 if they are not known before the call."""
        return self.capacity or self.expert_capacity * (self.experts // ranks)


def options_for(
    ids_shape: tuple[int, ...],
    experts: int,
    ranks: int,
    layout: Layout,
    alignment: int,
    capacity: int | None,
    expert_capacity: int | None,
    max_tokens: int | None,
) -> Options:
    if len(ids_shape) != 2:
        raise InvalidArgumentError(f"expert_ids has the shape {ids_shape}, but must be [tokens, k]")
    if layout not in LAYOUTS:
        raise InvalidArgumentError(f"the layout is {layout!r}, but must be 'expert' or 'rank'")
    numbers = {
        "num_experts": experts,
        "alignment": alignment,
        "capacity": capacity,
        "expert_capacity": expert_capacity,
        "max_tokens": max_tokens,
    }
    for name, number in numbers.items():
        if number is not None and not 0 < number <= _MOST:
            raise InvalidArgumentError(f"{name} is {number}, but must be from 1 to {_MOST}")
    if experts % ranks:
        raise InvalidArgumentError(f"{experts} experts cannot be divided evenly among {ranks} ranks")
    return Options(
        ids_shape[1],
        experts,
        LAYOUTS[layout],
        alignment,
        capacity or 0,
        expert_capacity or 0,
        max_tokens or 0,
    )


def cast_for(fp8: Fp8) -> int:
    if fp8 not in (False, True, "power_of_two"):
        raise InvalidArgumentError(f"fp8 is {fp8!r}, but must be False, True or 'power_of_two'")
    return 2 if fp8 == "power_of_two" else int(fp8)


@dataclass(frozen=True)
class Routing:
    """Where each token goes. Its arrays are of the same kind as the ids, and serve any number of later calls."""

    rows: int  # that this rank gets, or has room for
    places: Array  # [tokens, k]: rank * 2**32 + row, or -1
    counts: Array  # the tokens of each local expert
    offsets: Array  # each local expert's first row, and then the end of the rows
    _options: Options
    _sizes: memoryview

    def _export(
        self, arrays: Sequence[object], stream: Stream | None
    ) -> tuple[tuple[Options, int, list[object], memoryview], list[object], int | None]:
        """As `export`, with this first."""
        exported, handle = export((self.places, self.counts, self.offsets, *arrays), stream)
        return (self._options, self.rows, exported[:3], self._sizes), exported[3:], handle


def empty_beside(array: Any, shape: tuple[int, ...], dtype: str) -> Any:
    library = sys.modules[type(array).__module__.partition(".")[0]]
    if hasattr(array, "new_empty"):
        return array.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    if library.__name__ not in ("numpy", "cupy"):
        raise InvalidArgumentError("expert_ids must be an array of NumPy, PyTorch or CuPy")
    return library.empty_like(array, dtype=dtype, shape=shape, order="C")

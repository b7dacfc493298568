"""The formats in which values can cross the network."""

from typing import Literal, TypeAlias, get_args

from weft._errors import InvalidArgumentError

# In the order of fused.h.
Wire: TypeAlias = Literal["bfloat16", "int8"]


def code_of(wire: Wire | None) -> int:
    if wire is None:
        return 0
    if wire not in get_args(Wire):
        raise InvalidArgumentError(f"wire={wire!r} is neither 'bfloat16' nor 'int8'")
    return 1 + get_args(Wire).index(wire)

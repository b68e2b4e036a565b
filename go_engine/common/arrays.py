"""Array types, and structs that kernels can modify in place."""

from typing import Annotated, Any, ClassVar, Self, cast, get_args

import numpy as np
import numpy.typing as npt

type Array = npt.NDArray[Any]
type Bool = Annotated[bool, np.bool_]
type UInt8 = Annotated[int, np.uint8]
type Int16 = Annotated[int, np.int16]
type Int32 = Annotated[int, np.int32]
type Int64 = Annotated[int, np.int64]
type UInt64 = Annotated[np.uint64, np.uint64]
type Float32 = Annotated[float, np.float32]
type Float64 = Annotated[float, np.float64]


class Struct:
    """A base class that derives a NumPy record dtype from a subclass's annotations.

    Each annotation is `Annotated[python_type, dtype, *shape]` or another `Struct`. Instances are
    `numpy.record` objects, so a field must not have the name of a `numpy.record` attribute.
    """

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        fields = []
        for name, annotation in cls.__annotations__.items():
            resolved: Any = getattr(annotation, "__value__", annotation)  # unwraps a `type` alias
            _, dtype, *shape = get_args(resolved) or (resolved, resolved.dtype)
            fields.append((name, dtype, tuple(shape)))
        cls.dtype = np.dtype((np.record, np.dtype(fields, align=True)))

    @classmethod
    def zeros(cls, *shape: int) -> Array:
        """Return an array of zero-initialized records with the given `shape`."""
        return np.zeros(shape, cls.dtype)

    @classmethod
    def new(cls) -> Self:
        """Return one zero-initialized record."""
        return cast(Self, cls.zeros(1)[0])

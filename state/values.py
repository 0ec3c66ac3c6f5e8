"""Plain values as MessagePack. They come back with exactly their types, and nothing is pickled."""

from functools import cache
from typing import Any

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

ARRAY, SCALAR, TUPLE = 1, 2, 3

_description = cache(dtype_to_descr)  # it takes longer than all the rest of packing a small array


def pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, default=_extension, strict_types=True)
    return packed


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_value, strict_map_key=False)


def _extension(value: Any) -> msgpack.ExtType:
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        fields = [_description(value.dtype), value.dtype.isalignedstruct, value.shape, value.tobytes()]
        return msgpack.ExtType(ARRAY if isinstance(value, np.ndarray) else SCALAR, msgpack.packb(fields))
    if type(value) is tuple:
        return msgpack.ExtType(TUPLE, pack(list(value)))
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def _value(code: int, data: bytes) -> Any:
    if code == TUPLE:
        return tuple(unpack(data))
    description, aligned, shape, content = msgpack.unpackb(data)
    dtype = descr_to_dtype(description)
    if aligned:  # the description loses this flag, and numba would compile again for the lack of it
        dtype = np.dtype([(name, dtype[name]) for name in dtype.names or ()], align=True)
    array = np.frombuffer(bytearray(content), dtype).reshape(shape)
    return array if code == ARRAY else array[()]

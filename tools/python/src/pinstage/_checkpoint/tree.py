# SPDX-License-Identifier: MIT
"""A state as a tree of JSON's values, and back. pinstage-checkpoint(7) specifies the tree."""

import base64
import math
import sys
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import Any

from .._arrays.frameworks import framework_named

# The keys and positions that lead from the state to one of its parts.
Place = tuple[Any, ...]

Node = dict[str, Any]

# Readers of JSON in other languages round a larger integer.
_LARGEST_PLAIN_INTEGER = 2**53

# Python's parser of JSON recurses three times for each dictionary.
_MAX_DEPTH = 100

_MAPPINGS: dict[type, str] = {dict: "dict", OrderedDict: "ordered_dict", Counter: "counter"}
_MAPPING_TYPES = {name: kind for kind, name in _MAPPINGS.items()}


class _Part(str):
    """A step of a place that is no key of the caller's, such as a sparse tensor's indices."""

    def __repr__(self) -> str:
        return f".{self}"


def spell(place: Place, root: str = "state") -> str:
    steps = (repr(step) if isinstance(step, _Part) else f"[{step!r:.80}]" for step in place)
    return root + "".join(steps)


def refusal(kind: type[Exception], place: Place, cause: object) -> Exception:
    return kind(f"cannot save {spell(place)}: {cause}")


def name_numpy_dtype(dtype: Any) -> str:
    """Gives what NumPy's Framework.dtype() turns into the same type again."""
    numpy = framework_named("np")
    if dtype.hasobject:
        raise TypeError("its elements are Python objects; store them as a list")
    description = dtype.str if dtype.names is None else repr(dtype.descr)
    for name in dtype.name, description:
        try:
            if numpy.dtype(name) == dtype and (dtype.kind in "biufcV" or name is description):
                return str(name)
        except (TypeError, ValueError):
            continue
    raise TypeError(f"its type {dtype} has no name that NumPy reads; convert it")


def _text_of(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _bytes_of(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def _encode_int(value: int) -> Any:
    return value if abs(value) <= _LARGEST_PLAIN_INTEGER else {"type": "int", "hex": hex(value)}


def _encode_float(value: float) -> Any:
    if math.isfinite(value):
        return value
    sign = "-" if math.copysign(1, value) < 0 else ""
    return {"type": "float", "value": sign + repr(abs(value))}


def _encode_str(value: str) -> Any:
    """JSON would join two surrogates into one character."""
    if value.isascii():
        return value
    try:
        value.encode()
    except UnicodeEncodeError:
        return {"type": "str", "base64": _text_of(value.encode(errors="surrogatepass"))}
    return value


_SCALARS: dict[type, Callable[[Any], Any]] = {
    type(None): lambda value: None,
    bool: bool,
    int: _encode_int,
    float: _encode_float,
    str: _encode_str,
    bytes: lambda value: {"type": "bytes", "base64": _text_of(value)},
    complex: lambda value: {
        "type": "complex",
        "real": _encode_float(value.real),
        "imag": _encode_float(value.imag),
    },
}


def _advise(value: Any) -> str:
    if hasattr(value, "state_dict"):
        return "store its state_dict()"
    if type(value).__name__ in ("DTensor", "ShardedTensor"):
        return "save a sharded state with pinstage.dcp, or store its full_tensor()"
    return "convert it to a plain dict, list, tuple, string, number, bytes, tensor or NumPy array"


class Encoder:
    """Takes a snapshot of all but the arrays, whose nodes come from the two functions."""

    def __init__(
        self, add_tensor: Callable[[Any, Place], Node], add_array: Callable[[Any, Place], Node]
    ) -> None:
        self._add_tensor = add_tensor
        self._encoders: dict[type, Callable[[Any, Place], Any]] = {
            list: self._encode_items,
            tuple: self._encode_tuple,
            **dict.fromkeys(_MAPPINGS, self._encode_mapping),
        }
        self._torch: Any = sys.modules.get("torch")
        self._numpy: Any = sys.modules.get("numpy")
        if self._torch:
            tensors = self._torch.Tensor, self._torch.nn.Parameter
            self._encoders |= dict.fromkeys(tensors, self._encode_tensor)
        if self._numpy:
            self._encoders[self._numpy.ndarray] = add_array

    def encode(self, value: Any, place: Place = ()) -> Any:
        kind = type(value)
        if encode_scalar := _SCALARS.get(kind):
            return encode_scalar(value)
        if len(place) > _MAX_DEPTH:
            cause = f"it holds itself, or nests more than {_MAX_DEPTH} deep; flatten it"
            raise refusal(ValueError, place[:4], cause)
        encode = self._encoders.get(kind)
        return encode(value, place) if encode else self._encode_other(value, place)

    def _encode_items(self, items: Any, place: Place) -> list[Any]:
        return [self.encode(item, (*place, at)) for at, item in enumerate(items)]

    def _encode_tuple(self, items: Any, place: Place) -> Node:
        return {"type": "tuple", "items": self._encode_items(items, place)}

    def _encode_key(self, key: Any, place: Place) -> Any:
        encode_scalar = _SCALARS.get(type(key))
        if not encode_scalar and not (self._numpy and isinstance(key, self._numpy.number)):
            cause = f"its key {key!r:.80} is a {type(key).__name__}; use strings or integers"
            raise refusal(TypeError, place, cause)
        if key != key:
            raise refusal(ValueError, place, "a key of NaN cannot be found again; use a string")
        return encode_scalar(key) if encode_scalar else self._encode_other(key, place)

    def _encode_mapping(self, mapping: Any, place: Place) -> Node:
        items = [
            [self._encode_key(key, place), self.encode(value, (*place, key))]
            for key, value in mapping.items()
        ]
        node = {"type": _MAPPINGS[type(mapping)], "items": items}
        # A module's state dict has its submodules' versions here, which decide how it is loaded.
        if type(mapping) is OrderedDict and hasattr(mapping, "_metadata"):
            node["metadata"] = self.encode(mapping._metadata, (*place, _Part("_metadata")))
        return node

    def _encode_tensor(self, tensor: Any, place: Place) -> Node:
        if tensor.layout is not self._torch.sparse_coo:
            return self._add_tensor(tensor, place)
        if tensor.requires_grad or type(tensor) is not self._torch.Tensor:
            raise refusal(ValueError, place, "a sparse parameter cannot be stored; detach() it")
        return {
            "type": "sparse_coo",
            "shape": list(tensor.shape),
            "coalesced": tensor.is_coalesced(),
            "indices": self._add_tensor(tensor._indices(), (*place, _Part("indices"))),
            "values": self._add_tensor(tensor._values(), (*place, _Part("values"))),
        }

    def _encode_other(self, value: Any, place: Place) -> Node:
        if self._torch and type(value) is self._torch.Size:
            return {"type": "size", "items": list(value)}
        if self._numpy and isinstance(value, self._numpy.generic):
            array = self._numpy.asarray(value)
            try:
                dtype = name_numpy_dtype(array.dtype)
            except TypeError as error:
                raise refusal(TypeError, place, error) from None
            return {"type": "numpy_scalar", "dtype": dtype, "base64": _text_of(array.tobytes())}
        cause = f"a {type(value).__name__} cannot be stored; {_advise(value)}"
        raise refusal(TypeError, place, cause)


def _decode_numpy_scalar(node: Node) -> Any:
    numpy = framework_named("np")
    return numpy.module.frombuffer(_bytes_of(node["base64"]), numpy.dtype(node["dtype"]))[0]


_DECODERS: dict[str, Callable[[Node], Any]] = {
    "int": lambda node: int(node["hex"], 16),
    "float": lambda node: float(node["value"]),
    "str": lambda node: _bytes_of(node["base64"]).decode(errors="surrogatepass"),
    "bytes": lambda node: _bytes_of(node["base64"]),
    "size": lambda node: framework_named("pt").module.Size(node["items"]),
    "numpy_scalar": _decode_numpy_scalar,
}


class Decoder:
    """Builds a state, whose arrays come from a function. Where that gives None, so does this."""

    def __init__(self, get_array: Callable[[Node, Place], Any]) -> None:
        self._get_array = get_array

    def decode(self, node: Any, place: Place = ()) -> Any:
        if isinstance(node, list):
            return [self.decode(item, (*place, at)) for at, item in enumerate(node)]
        if not isinstance(node, dict):
            return node
        kind = node["type"]
        if kind in ("tensor", "array"):
            return self._get_array(node, place)
        if kind in _MAPPING_TYPES:
            return self._decode_mapping(node, place)
        if kind == "tuple":
            return tuple(self.decode(node["items"], place))
        if kind == "complex":
            return complex(self.decode(node["real"]), self.decode(node["imag"]))
        if kind == "sparse_coo":
            return self._decode_sparse(node, place)
        return _DECODERS[kind](node)

    def _decode_mapping(self, node: Node, place: Place) -> Any:
        mapping: Any = _MAPPING_TYPES[node["type"]]()
        for stored, value in node["items"]:
            key = self.decode(stored)
            mapping[key] = self.decode(value, (*place, key))
        if "metadata" in node:
            mapping._metadata = self.decode(node["metadata"], (*place, _Part("_metadata")))
        return mapping

    def _decode_sparse(self, node: Node, place: Place) -> Any:
        options = {"size": node["shape"], "is_coalesced": node["coalesced"]}
        parts = [self.decode(node[part], (*place, _Part(part))) for part in ("indices", "values")]
        if parts[0] is None:
            return None
        torch = framework_named("pt").module
        return torch.sparse_coo_tensor(*parts, **options, check_invariants=True)

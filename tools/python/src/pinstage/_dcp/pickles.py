# SPDX-License-Identifier: MIT
"""Reading a checkpoint's pickles without running code that they name."""

import dataclasses
import enum
import functools
import io
import pathlib
import pickle
from collections import OrderedDict
from typing import Any

import torch
from torch.distributed.checkpoint import filesystem, metadata, planner

from .._urls import open_binary

_REMEDY = (
    "allow its classes with torch.serialization.add_safe_globals(), or pass weights_only=False "
    "if you trust the checkpoint"
)

# Training states often hold these, which are plain data and which torch.load() does not know.
_PLAIN_TYPES = io.BytesIO, bytes, frozenset, range, slice


class _RefusedGlobal(Exception):
    pass


def _member_of(owner: Any, name: str) -> Any:
    """Stands in for getattr(), with which some releases of Python pickle an enum's members."""
    if not isinstance(owner, enum.EnumMeta):
        raise _RefusedGlobal("builtins.getattr")
    return owner[name]


def _name_of(item: Any) -> str:
    return f"{item.__module__}.{item.__qualname__}"


@functools.cache
def _globals_of_metadata() -> dict[str, Any]:
    defined = [item for module in (metadata, planner) for item in vars(module).values()]
    records = [
        item
        for item in defined
        if isinstance(item, type)
        and (dataclasses.is_dataclass(item) or issubclass(item, enum.Enum))
    ]
    others = filesystem._StorageInfo, filesystem._StoragePrefix, torch.Size, OrderedDict
    paths = pathlib.PosixPath, pathlib.PurePosixPath
    dtypes = [item for item in vars(torch).values() if isinstance(item, torch.dtype)]
    return {
        **{_name_of(item): item for item in (*records, *others)},
        # Python 3.13 alone has the classes of paths in a private module.
        **{f"pathlib{part}.{path.__name__}": path for path in paths for part in ("", "._local")},
        **{str(dtype): dtype for dtype in dtypes},
        "torch.serialization._get_layout": torch.serialization._get_layout,
        "builtins.getattr": _member_of,
    }


class _MetadataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        wanted, known = f"{module}.{name}", _globals_of_metadata()
        if wanted in known:
            return known[wanted]
        for entry in torch.serialization.get_safe_globals():
            item, alias = entry if isinstance(entry, tuple) else (entry, _name_of(entry))
            if alias == wanted:
                return item
        raise _RefusedGlobal(wanted)


def read_metadata(path: str, weights_only: bool = True) -> Any:
    with open_binary(path) as file:
        stream = io.BytesIO(file.read())
    try:
        found = (_MetadataUnpickler if weights_only else pickle.Unpickler)(stream).load()
    except _RefusedGlobal as error:
        raise ValueError(f"{path!r} would run {error.args[0]!r:.200}; {_REMEDY}") from None
    except Exception as error:
        raise ValueError(
            f"{path!r} is damaged, or from a newer PyTorch: {error!r:.200}; get an undamaged copy"
        ) from error
    if not isinstance(found, metadata.Metadata) or not isinstance(found.storage_data, dict):
        raise ValueError(
            f"{path!r} is not the metadata of a distributed checkpoint; check the path"
        )
    return found


def check_item(data: bytes, name: str) -> None:
    """Planners unpickle what is no tensor without any limit, so it is tried within limits first."""
    allowed = torch.serialization.get_safe_globals()
    # The context takes its classes off the list afterwards, even those that were on it before.
    with torch.serialization.safe_globals([kind for kind in _PLAIN_TYPES if kind not in allowed]):
        try:
            torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        except Exception as error:
            raise ValueError(f"{name} is damaged, or is not plain data; {_REMEDY}") from error

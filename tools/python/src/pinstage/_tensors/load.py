# SPDX-License-Identifier: MIT
"""Loading all the chosen tensors of files at once, to one device or several."""

from collections.abc import Mapping
from typing import Any

from .._file_objects import Contents, path_of_contents
from .catalogue import Names
from .open import Files, safe_open
from .prefetch import Selection, read_all


def open_for(filename: Files, device: Any, framework: str = "pt", **options: Any) -> safe_open:
    """With a mapping of devices, the file's own device is the default one."""
    return safe_open(
        filename, framework, None if isinstance(device, Mapping) else device, **options
    )


def read_to(selection: Selection, device: Any) -> dict[str, Any]:
    """Reads a selection from open_for(), with all the devices loading at once."""
    if not isinstance(device, Mapping):
        return read_all(selection)
    source = selection.source
    chosen = source.catalogue.assign({key: source.framework.gpu_of(device[key]) for key in device})
    shares: dict[int | None, list[int]] = {}
    for number in selection.numbers:
        shares.setdefault(chosen.get(number, source.gpu), []).append(number)
    tensors = read_all(*(selection.part(numbers, gpu) for gpu, numbers in shares.items()))
    return {name: tensors[name] for name in selection.names()}


def load_file(
    filename: Files,
    device: Any = None,
    *,
    framework: str = "pt",
    dtype: Any = None,
    names: Names | None = None,
    slices: Mapping[str, Any] | None = None,
    variant: str | None = None,
    immutable: bool = False,
    growing: bool = False,
    backend: str | None = None,
) -> dict[str, Any]:
    """Loads the tensors of files, of their index, of a directory, or of a file's bytes.

    device is one device, or maps names or globs to devices.
    dtype is the type that floating-point tensors are cast to. Other tensors stay as they are.
    names chooses some, by names, globs or a test. slices maps names or globs to indices.
    variant picks one of a directory's models. growing allows files that are still being written.
    backend is accepted for the sake of safetensors' callers, and ignored.
    """
    options = {"dtype": dtype, "variant": variant, "immutable": immutable, "growing": growing}
    with open_for(filename, device, framework, **options) as file:
        return read_to(file._choose(names, slices), device)


def load(data: Contents, device: Any = None, **options: Any) -> dict[str, Any]:
    """Loads the tensors of a file's bytes. The options are those of load_file()."""
    return load_file(path_of_contents(data), device, **options)

# SPDX-License-Identifier: MIT
"""Loading a whole training state."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from .._arguments import Path
from .._arrays.frameworks import Framework, Torch, framework_named, framework_of, parse_device
from .._arrays.inspection import view_of
from .._arrays.view import View
from .._tensors.catalogue import Catalogue
from .._tensors.errors import IncompleteFileError
from .._tensors.lazy import Source
from .._tensors.prefetch import Selection, fill_all, read_all
from .._urls import exists
from .folder import MANIFEST, Manifest, find_checkpoint, read_manifest
from .save import await_latest_save, folder_at
from .tree import Decoder, Node, Place, spell
from .wanted import Wanted, list_wanted


def _open_newest(path: str) -> tuple[str, Manifest, Catalogue | None]:
    """A save in another process can remove a checkpoint that has just been found."""
    failed = None
    while True:
        folder, files = find_checkpoint(path), []
        try:
            manifest = read_manifest(folder)
            files = [os.path.join(folder, name) for name in manifest["files"]]
            return folder, manifest, Catalogue(files, immutable=False) if files else None
        except FileNotFoundError:
            if failed == (folder, files):
                break
            failed = folder, files
    missing = next((each for each in files if not exists(each)), MANIFEST)
    # FileNotFoundError would tell a program that it has no checkpoint, and can start afresh.
    raise IncompleteFileError(
        f"{os.path.join(folder, missing)} is missing from its checkpoint; restore it, or load an "
        "earlier checkpoint"
    )


def _arrays_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if framework_of(value):
        yield place, value
    elif isinstance(value, (Mapping, list, tuple)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _arrays_in(item, (*place, key))
    elif hasattr(value, "state_dict"):
        kind = type(value).__name__
        raise TypeError(f"cannot fill {spell(place, 'into')}, a {kind}; pass its state_dict()")


def _check_target(target: Any, wanted: Wanted | None) -> View:
    if wanted is None:
        raise ValueError("the checkpoint has no array there; leave it out of into=")
    view = view_of(target)
    if type(framework_of(target)) is not type(wanted.framework):
        raise TypeError(
            f"it is not an array of {wanted.framework.module_name}, as the saved one is"
        )
    if target.dtype != wanted.dtype:
        raise TypeError(f"it has {target.dtype}, and the saved one {wanted.dtype}; convert it")
    if view.shape != wanted.shape:
        raise ValueError(f"it has the shape {view.shape}, and the saved one {wanted.shape}")
    if not view.writable or (0 in view.strides and not view.ascends()):
        raise ValueError("it is read-only, or repeats its elements; pass a copy of it")
    return view


def _match_targets(into: Any, wanted: dict[Place, Wanted]) -> dict[Place, Any]:
    """Checks every array of into= before any is filled."""
    targets = dict(_arrays_in(into))
    holders: dict[tuple[int | None, int], Place] = {}
    for place, target in targets.items():
        try:
            view = _check_target(target, wanted.get(place))
            other = holders.setdefault((view.gpu, view.address), place) if view.nbytes else place
            if wanted[other].name != wanted[place].name:
                raise ValueError(
                    f"it is tied to {spell(other, 'into')}, and the saved ones are not; untie them"
                )
        except (TypeError, ValueError) as error:
            raise type(error)(f"cannot fill {spell(place, 'into')}: {error}") from None
    return targets


def _choose_gpus(arrays: list[Wanted], device: Any) -> dict[int | None, int | None]:
    """Maps where tensors were saved from to where they go."""
    saved = {each.saved_gpu for each in arrays if isinstance(each.framework, Torch)}
    gpus = saved - {None}
    if parse_device(device) is not None and saved:
        # Random states and the optimisers' counters must stay on the CPU beside a GPU's tensors.
        return dict.fromkeys(gpus or saved, framework_named("pt").gpu_of(device))
    if device is not None or not gpus:
        return {}
    torch = framework_named("pt")
    count = torch.module.cuda.device_count()
    if not count:
        return {}
    if len(gpus) > 1 and all(gpu is not None and gpu < count for gpu in gpus):
        return {gpu: gpu for gpu in gpus}
    return dict.fromkeys(gpus, torch.current_gpu())


def _is_in_order(array: Any) -> bool:
    return bool(array.flags.c_contiguous if hasattr(array, "flags") else array.is_contiguous())


def _plain(array: Any) -> Any:
    return array.detach() if hasattr(array, "detach") else array


def _reinterpret(stored: Any, wanted: Wanted) -> Any:
    """Gives an array over the stored tensor's memory."""
    module, size = wanted.framework.module, wanted.dtype.itemsize
    if not isinstance(wanted.framework, Torch):
        data = stored.reshape(-1).view("uint8")
        return module.ndarray(wanted.shape, wanted.dtype, data, wanted.offset, wanted.strides)
    if not stored.numel():
        return stored.new_empty(wanted.shape, dtype=wanted.dtype)
    data = stored.as_strided([stored.numel()], [1]).view(module.uint8)
    if wanted.strides is None:
        return data.view(wanted.dtype).view(wanted.shape)
    elements = data[wanted.offset : wanted.offset + wanted.reach()].view(wanted.dtype)
    return elements.as_strided(wanted.shape, [stride // size for stride in wanted.strides])


class _Loading:
    """Reads each stored tensor once, and makes the state's arrays of them."""

    def __init__(
        self, catalogue: Catalogue, wanted: dict[Place, Wanted], targets: dict[Place, Any]
    ) -> None:
        self._catalogue, self._wanted, self._targets = catalogue, wanted, targets
        self._stored: dict[str, Any] = {}
        self._arrays: dict[Wanted, Any] = {}
        self._variables: dict[tuple[Wanted, bool, bool], Any] = {}

    def _choose_fills(self) -> dict[str, Place]:
        """Gives the targets that can be read into."""
        return {
            self._wanted[place].name: place
            for place, target in self._targets.items()
            if self._wanted[place].is_as_stored and _is_in_order(target)
        }

    def _read_new(self, skipped: Mapping[str, Place], device: Any) -> None:
        gpus = _choose_gpus(list(self._wanted.values()), device)
        shares: dict[tuple[Framework, int | None], list[int]] = {}
        for each in {each.name: each for each in self._wanted.values()}.values():
            if each.name not in skipped:
                gpu = gpus.get(each.saved_gpu) if isinstance(each.framework, Torch) else None
                shares.setdefault((each.framework, gpu), []).append(each.number)
        selections = [
            Selection(Source(self._catalogue, *where), sorted(numbers), {})
            for where, numbers in shares.items()
        ]
        self._stored.update(read_all(*selections))

    def read(self, device: Any) -> None:
        """New arrays come first, so that running out of memory leaves the targets as they were."""
        fills = self._choose_fills()
        self._read_new(fills, device)
        reads = []
        for name, place in sorted(fills.items(), key=lambda fill: self._wanted[fill[1]].number):
            wanted, target = self._wanted[place], self._targets[place]
            source = Source(self._catalogue, wanted.framework, None)
            reads.append((source.tensor(wanted.number), target))
            self._stored[name] = _plain(target)
        fill_all(reads)
        for place, target in self._targets.items():
            wanted = self._wanted[place]
            if fills.get(wanted.name) != place:
                _plain(target)[...] = self._values_of(wanted)
            self._arrays.setdefault(wanted, _plain(target))

    def _values_of(self, wanted: Wanted) -> Any:
        stored = self._stored[wanted.name]
        return stored if wanted.is_as_stored else _reinterpret(stored, wanted)

    def _array_of(self, wanted: Wanted) -> Any:
        if wanted not in self._arrays:
            array = values = self._values_of(wanted)
            if wanted.order:
                layout = wanted.shape, wanted.dtype, view_of(values).gpu, list(wanted.order)
                array = wanted.framework.empty_in_order(*layout)
                array[...] = values
                if wanted.is_as_stored:
                    self._stored[wanted.name] = array  # The copy in C order can go.
            self._arrays[wanted] = array
        return self._arrays[wanted]

    def get(self, node: Node, place: Place) -> Any:
        if place in self._targets:
            return self._targets[place]
        wanted = self._wanted[place]
        array = self._array_of(wanted)
        key = wanted, bool(node.get("parameter")), bool(node.get("requires_grad"))
        if not any(key[1:]):
            return array
        if key not in self._variables:
            torch = wanted.framework.module
            self._variables[key] = (
                torch.nn.Parameter(array, key[2]) if key[1] else array.detach().requires_grad_()
            )
        return self._variables[key]


def load_state(path: Path, device: Any = None, *, into: Any = None) -> Any:
    """Gives the state that save_state() has put in a folder, or the newest of its series.

    device takes the tensors that were saved from a GPU, or all if none was. The arrays in into
    are filled in place, and stand in the result. FileNotFoundError says that there is no
    checkpoint. See pinstage-checkpoint(7).
    """
    parse_device(device)
    await_latest_save()
    folder, manifest, catalogue = _open_newest(folder_at(path))
    wanted = list_wanted(os.path.join(folder, MANIFEST), manifest["state"], catalogue)
    targets = _match_targets(into, wanted)
    if catalogue is None:
        return Decoder(lambda node, place: None).decode(manifest["state"])
    loading = _Loading(catalogue, wanted, targets)
    try:
        loading.read(device)
    except FileNotFoundError as error:  # A shard whose descriptor was closed has gone since.
        raise IncompleteFileError(str(error.strerror)) from None
    return Decoder(loading.get).decode(manifest["state"])

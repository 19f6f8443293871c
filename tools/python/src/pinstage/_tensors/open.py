# SPDX-License-Identifier: MIT
"""Open tensor files."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .. import _dtypes as dtypes
from .._arguments import Path, is_path, unsigned
from .._arrays.frameworks import framework_named
from .._file_objects import Contents, is_contents, path_of_contents
from .catalogue import Catalogue, Names
from .errors import SafetensorError, SliceError
from .lazy import LazyTensor, Source, is_plain
from .prefetch import Prefetcher, Selection, read_all

Files = Path | Contents | Iterable[Path | Contents]


def _with_paths_for_contents(files: Any) -> Any:
    if is_contents(files):
        return path_of_contents(files)
    if is_path(files) or not isinstance(files, Iterable):
        return files
    return [path_of_contents(each) if is_contents(each) else each for each in files]


class Slice:
    """What safetensors' get_slice() gives: indexing it reads."""

    def __init__(self, tensor: LazyTensor) -> None:
        self._tensor = tensor

    def get_shape(self) -> list[int]:
        return list(self._tensor.shape)

    def get_dtype(self) -> str:
        return self._tensor.dtype

    def __getitem__(self, index: Any) -> Any:
        if all(map(is_plain, index if isinstance(index, tuple) else [index])):
            return self._tensor[index].read()
        return self._tensor.read()[index]


class safe_open:
    """The tensors of safetensors, PyTorch, GGUF or NumPy files, their index, or a directory."""

    def __init__(
        self,
        filename: Files,
        framework: str = "pt",
        device: Any = None,
        *,
        dtype: Any = None,
        variant: str | None = None,
        immutable: bool = False,
        growing: bool = False,
        backend: str | None = None,
    ) -> None:
        try:
            chosen = framework_named(framework)
            gpu, floats = chosen.gpu_of(device), dtypes.library_name(dtype)
        except ValueError as error:
            raise SafetensorError(*error.args) from None
        catalogue = Catalogue(_with_paths_for_contents(filename), immutable, growing, variant)
        self._open_source: Source | None = Source(catalogue, chosen, gpu, floats)

    @property
    def _source(self) -> Source:
        source = self._open_source
        if source is None:
            raise SafetensorError("the tensor file is closed")
        return source

    def close(self) -> None:
        """Lazy tensors and iterators stay valid, and keep the files open."""
        self._open_source = None

    def __enter__(self) -> "safe_open":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def keys(self) -> list[str]:
        """The names, sorted."""
        return sorted(self)

    def offset_keys(self) -> list[str]:
        """The names in the order of the files, in which they load fastest."""
        return list(self)

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.catalogue.names())

    def __len__(self) -> int:
        return self._source.catalogue.count

    def __contains__(self, name: str) -> bool:
        try:
            self._source.catalogue.find(name)
        except KeyError:
            return False
        return True

    def __getitem__(self, name: str) -> LazyTensor:
        source = self._source
        return source.tensor(source.catalogue.find(name))

    def metadata(self) -> dict[str, Any] | None:
        return self._source.catalogue.metadata() or None

    def get_tensor(self, name: str) -> Any:
        source = self._source
        numbers = [source.catalogue.find(name)]
        source.claim(source.sizes(numbers)[0])
        return source.start(numbers, wait=True)[1][0]

    def get_tensors(self) -> dict[str, Any]:
        return read_all(self._choose(None, None))

    def get_slice(self, name: str) -> Slice:
        return Slice(self[name])

    def tensors(
        self,
        names: Names | None = None,
        *,
        slices: Mapping[str, Any] | None = None,
        budget_bytes: int = 1 << 30,
    ) -> Iterator[tuple[str, Any]]:
        """Gives (name, tensor) in the order of the files, with up to budget_bytes read ahead."""
        return Prefetcher(self._choose(names, slices), unsigned("budget_bytes", budget_bytes))

    def _choose(self, names: Names | None, slices: Mapping[str, Any] | None) -> Selection:
        source = self._source
        indices = source.catalogue.assign(slices or {})

        def sliced(number: int) -> LazyTensor:
            whole = source.tensor(number)
            try:
                return whole[indices[number]]
            except IndexError as error:
                raise SliceError(f"cannot slice {whole!r}: {error}") from None

        numbers = source.catalogue.select(names)
        lazy = (
            {number: sliced(number) for number in numbers if number in indices} if indices else {}
        )
        return Selection(source, numbers, lazy)

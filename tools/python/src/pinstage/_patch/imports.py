# SPDX-License-Identifier: MIT
"""Learning that a module has been imported, so that patch() need not import any library."""

import sys
from collections.abc import Callable, Collection
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _TellingLoader:
    def __init__(self, spec: ModuleSpec, tell: Callable[[str], None]) -> None:
        self._spec, self._tell = spec, tell
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._tell(self._spec.name)


class ImportWatcher:
    """In sys.meta_path, this calls a function with each of these names once its module has run."""

    def __init__(self, names: Collection[str], tell: Callable[[str], None]) -> None:
        self._names, self._tell = names, tell

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._names or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _TellingLoader(spec, self._tell)  # type: ignore[assignment]
                return spec
        return None

# SPDX-License-Identifier: MIT
"""Replacing the functions of other libraries, and putting them back."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from . import calls

Function = Callable[..., Any]


class Hook(NamedTuple):
    module: str
    path: str  # of the function within that
    # This gets the original function, then the arguments. Without it, the hook only makes the
    # loads within the function count as this library's.
    replacement: Function | None = None


@functools.cache
def _numbers_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


class Integration(NamedTuple):
    package: str
    oldest: str
    newest: str  # "5.27" includes 5.27.1, and "2" every 2.x.
    hooks: tuple[Hook, ...]

    def find_fault_with_version(self) -> str | None:
        version = str(getattr(sys.modules.get(self.package), "__version__", "?"))
        numbers, newest = _numbers_of(version), _numbers_of(self.newest)
        if _numbers_of(self.oldest) <= numbers and numbers[: len(newest)] <= newest:
            return None
        return (
            f"version {version} of {self.package} is not known; this pinstage knows "
            f"{self.oldest} to {self.newest}.x"
        )


def _is_compiling() -> bool:
    """torch.compile() follows a model's calls of Module.to(), and cannot follow a hook."""
    import torch

    return bool(torch.compiler.is_compiling())


def _wrap(integration: Integration, hook: Hook, original: Function) -> Function:
    """The wrapper does nothing once every patch is undone, since modules may have imported it."""
    replaced = functools.partial(hook.replacement, original) if hook.replacement else original

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _is_compiling() or not calls.reports:
            return original(*args, **kwargs)
        outer = calls.current.get()
        if outer and outer.is_unpatched:
            return original(*args, **kwargs)
        library = outer.library if outer else integration.package
        if fault := integration.find_fault_with_version():
            with calls.entering(calls.Call(library, is_unpatched=True)):
                calls.explain(fault)
                return original(*args, **kwargs)
        if outer and outer.is_timed:
            return replaced(*args, **kwargs)
        with calls.entering(calls.Call(library, is_timed=bool(hook.replacement))):
            return replaced(*args, **kwargs)

    return wrapper


def install(integration: Integration, hook: Hook) -> Callable[[], None]:
    """Gives the function that undoes it. AttributeError: the library has no such function."""
    *parents, name = hook.path.split(".")
    owner = functools.reduce(getattr, parents, sys.modules[hook.module])
    original = inspect.getattr_static(owner, name)
    wrapper: Any
    if isinstance(original, (staticmethod, classmethod)):
        wrapper = type(original)(_wrap(integration, hook, original.__func__))
    else:
        wrapper = _wrap(integration, hook, original)
    setattr(owner, name, wrapper)

    def uninstall() -> None:
        if vars(owner).get(name) is wrapper:  # Somebody else's later patch stays.
            setattr(owner, name, original)

    return uninstall

# SPDX-License-Identifier: MIT
"""Replacing the functions of other libraries, and putting them back."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from . import calls

Function = Callable[..., Any]


class Hook(NamedTuple):
    module: str
    path: str  # of the function within that
    # This gets the original function, then the arguments. Without it, the hook only makes the
    # loads within the function count as this library's.
    replacement: Function | None = None
    # Without this hook a packed file would not open. It relies only on a public interface, so it
    # works in every version, and it also replaces what other modules have imported by name.
    opens_packed: bool = False
    gives: type | None = None  # The original is a class, and the replacement may give one of these.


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


def _wrap_opener(hook: Hook, original: Any) -> Any:
    """A class stays a class, since programs use it in isinstance() and in annotations."""

    @functools.wraps(original, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if calls.reports and hook.replacement:
            return hook.replacement(original, *args, **kwargs)
        return original(*args, **kwargs)

    if hook.gives is None:
        return wrapper
    kinds = original, hook.gives

    class Opener(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return wrapper(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, kinds)

        def __getattr__(cls, name: str) -> Any:
            return getattr(original, name)

    return Opener(original.__name__, (), {"__doc__": original.__doc__, "__module__": hook.module})


def _rebind(name: str, old: Any, new: Any) -> None:
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # Any other way to look into a lazy module would run it.
            names = object.__getattribute__(module, "__dict__")
            if names.get(name) is old:
                names[name] = new


def _install_opener(hook: Hook) -> Callable[[], None]:
    original = getattr(sys.modules[hook.module], hook.path)
    wrapper = _wrap_opener(hook, original)
    _rebind(hook.path, original, wrapper)
    return functools.partial(_rebind, hook.path, wrapper, original)


def install(integration: Integration, hook: Hook) -> Callable[[], None]:
    """Gives the function that undoes it. AttributeError: the library has no such function."""
    if hook.opens_packed:
        return _install_opener(hook)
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

# SPDX-License-Identifier: MIT
"""Turning the patch on and off."""

import sys
import threading
from collections.abc import Callable

from ..integrations import INTEGRATIONS
from . import calls
from .hooks import Hook, Integration, install
from .imports import ImportWatcher
from .report import Report

_lock = threading.RLock()  # guards the next one, the list of reports and the watcher's place
_undoings: dict[Hook, Callable[[], None]] = {}
_MODULES = {hook.module for integration in INTEGRATIONS for hook in integration.hooks}


def _install(integration: Integration, hook: Hook) -> None:
    try:
        _undoings[hook] = install(integration, hook)
    except AttributeError:
        reason = integration.find_fault_with_version() or f"{hook.module} has no {hook.path}"
        with calls.entering(calls.Call(integration.package)):
            calls.explain(reason)


def _patch_module(name: str) -> None:
    with _lock:
        for integration in INTEGRATIONS if calls.reports else ():
            for hook in integration.hooks:
                if hook.module == name and hook not in _undoings:
                    _install(integration, hook)


_watcher = ImportWatcher(_MODULES, _patch_module)


def _end(report: Report) -> None:
    with _lock:
        calls.reports.remove(report)
        if calls.reports:
            return
        if _watcher in sys.meta_path:
            sys.meta_path.remove(_watcher)
        while _undoings:
            _undoings.popitem()[1]()


def patch() -> Report:
    """Makes from_pretrained(), torch.load() and their like read through pinstage.

    It lasts until the report's undo(), or the end of its with block. It imports no library, and
    holds for those that are imported later too.
    """
    with _lock:
        report = Report(_end)
        calls.reports.append(report)
        if _watcher not in sys.meta_path:
            sys.meta_path.insert(0, _watcher)
        for name in _MODULES:
            if sys.modules.get(name):
                _patch_module(name)
    return report

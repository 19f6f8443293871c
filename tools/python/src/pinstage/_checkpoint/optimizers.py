# SPDX-License-Identifier: MIT
"""What PyTorch's optimisers own, and holding back their next step."""

import weakref
from collections.abc import Callable
from typing import Any

from .._arrays.frameworks import framework_named
from .arrays import Stored

_hooked: "weakref.WeakSet[Any]" = weakref.WeakSet()


def _unwrap(optimizer: Any) -> Any:
    """Accelerate and Lightning wrap an optimiser, and only the inner one runs hooks."""
    kind = framework_named("pt").module.optim.Optimizer
    while (
        isinstance(inner := getattr(optimizer, "optimizer", None), kind) and inner is not optimizer
    ):
        optimizer = inner
    if not isinstance(optimizer, kind) or not hasattr(optimizer, "_optimizer_step_pre_hooks"):
        raise TypeError(
            f"optimizer must be PyTorch's, or a list of those, not a {type(optimizer).__name__}"
        )
    return optimizer


def list_optimizers(given: Any) -> list[Any]:
    return [_unwrap(each) for each in (given if isinstance(given, (list, tuple)) else [given])]


def call_before_steps(optimizers: list[Any], hook: Callable[..., None]) -> None:
    """A hook cannot be removed while a step runs, so each optimiser keeps one for good."""
    for optimizer in optimizers:
        if optimizer not in _hooked:
            optimizer.register_step_pre_hook(hook)
            _hooked.add(optimizer)


def _list_trained(optimizer: Any) -> list[Any]:
    """Leaves out a teacher or a codebook, which a forward pass may average into, uncounted."""
    listed = [each for group in optimizer.param_groups for each in group["params"]]
    unfrozen = [each for each in listed if each.requires_grad]
    # An optimiser without state or gradients does not show which parameters it steps.
    return [e for e in unfrozen if optimizer.state.get(e) or e.grad is not None] or unfrozen


class Ownership:
    """The memory that only a step changes: the trained parameters and the optimisers' state."""

    def __init__(self, optimizers: list[Any]) -> None:
        torch = framework_named("pt").module
        values = []
        for optimizer in optimizers:
            values += _list_trained(optimizer)
            for state in optimizer.state.values():
                values += state.values() if isinstance(state, dict) else [state]
        plain = torch.Tensor, torch.nn.Parameter
        self._sizes = {
            value.data_ptr(): value.nbytes
            for value in values
            if type(value) in plain and value.layout is torch.strided
        }

    def owns(self, stored: Stored) -> bool:
        return all(leaf.reach <= self._sizes.get(leaf.address, -1) for leaf in stored.leaves)

"""Finds a model's current tensors, since PyTorch replaces buffers instead of moving them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, Union

import torch
from torch import Tensor, nn

from .._core import InputError
from ._modules import live_modules, own_names
from ._tensors import is_plain, local

Buffers = Union[nn.Module, Iterable[Tensor]]


def _owners(buffers: list[Tensor]) -> dict[int, tuple[nn.Module, str]]:
    """Finds each buffer's module and attribute. A tensor has no reference to either."""
    wanted = {id(buffer) for buffer in buffers}
    return {
        id(buffer): (module, attribute)
        for module in (live_modules() if wanted else ())
        for attribute, buffer in module._buffers.items()
        if id(buffer) in wanted
    }


def _is_tracked(tensor: Tensor) -> bool:
    return not nn.parameter.is_lazy(tensor) and local(tensor).numel() > 0 and is_plain(tensor)


class Model:
    """The tensors that an optimizer broadcasts, averages and saves, under their names."""

    def __init__(self, groups: list[dict[str, Any]], buffers: Buffers) -> None:
        self.groups = groups
        self._module = buffers if isinstance(buffers, nn.Module) else None
        self._listed = self._numbered(() if isinstance(buffers, nn.Module) else buffers)
        self._owners = _owners(list(self._listed.values()))
        self._last_seen = self._module_names()

    @staticmethod
    def _numbered(buffers: Iterable[Tensor]) -> dict[str, Tensor]:
        # Release 0.1 numbered only the float32 buffers, so they come first.
        ordered = sorted(filter(_is_tracked, buffers), key=lambda b: b.dtype != torch.float32)
        return {f"buffer.{i}": buffer for i, buffer in enumerate(ordered)}

    def _module_names(self) -> dict[Tensor, str]:
        named = self._module.named_parameters() if self._module is not None else ()
        return {parameter: name for name, parameter in named}

    def take_warnings(self) -> list[str]:
        """Reports the optimizer's parameters that have left the module since the last call."""
        before, self._last_seen = self._last_seen, self._module_names()
        gone = [p for p in self.parameters().values() if p in before and p not in self._last_seen]
        if not gone:
            return []
        return [
            f"the module's parameter '{before[gone[0]]}' has been replaced, for example by "
            "load_state_dict(assign=True), but the optimizer still trains and saves the old "
            "tensor; load without assign, or make a new optimizer"
        ]

    def parameters(self, with_empty: bool = False) -> dict[str, Tensor]:
        """Returns the optimizer's parameters, frozen or not. Tied ones count once."""
        names: dict[Tensor, str] = {}
        taken: set[str] = set()
        for number, group in enumerate(self.groups):
            given = group.get("param_names")
            for i, parameter in enumerate(group["params"]):
                is_used = (
                    local(parameter).numel() > 0
                    if parameter.requires_grad
                    else _is_tracked(parameter)
                )
                if parameter in names or not (is_used or with_empty):
                    continue
                name = given[i] if given else f"{number}.{i}"
                names[parameter] = f"{name}#{len(names)}" if name in taken else name
                taken.add(name)
        return {name: parameter for parameter, name in names.items()}

    @contextlib.contextmanager
    def own_names_in_errors(self) -> Iterator[None]:
        """Rewords an InputError that names a tensor by its number, such as '0.3'.

        Checkpoints keep the numbers, since they must not depend on which modules are alive.
        """
        try:
            yield
        except InputError as error:
            number = re.compile(r"'((?:\d+|buffer)\.\d+)'")
            if number.search(str(error)):
                tensors = {**self.parameters(), **self.buffers()}
                known = {**own_names(tensors.values()), **self._module_names()}
                names = {key: known[t] for key, t in tensors.items() if t in known}
                error.args = (number.sub(lambda m: f"'{names.get(m[1], m[1])}'", str(error)),)
            raise

    def module_parameters(self) -> dict[str, Tensor]:
        """Returns the module's parameters that the optimizer was not given."""
        given = {parameter for group in self.groups for parameter in group["params"]}
        names = self._module_names()
        return {name: p for p, name in names.items() if p not in given and _is_tracked(p)}

    def weights(self) -> dict[str, Tensor]:
        """Returns all parameters except those that another optimizer may be training."""
        frozen = {name: p for name, p in self.module_parameters().items() if not p.requires_grad}
        return {**self.parameters(), **frozen}

    def buffers(self) -> dict[str, Tensor]:
        if self._module is None:
            return {name: self._live(buffer) for name, buffer in self._listed.items()}
        return {
            name: buffer
            for name, buffer in self._module.named_buffers()
            if _is_tracked(buffer) and self._is_persistent(self._module, name)
        }

    def buffers_of_release_0_1(self) -> dict[str, Tensor]:
        every = self.buffers() if self._module is None else self._numbered(self._module.buffers())
        return {name: buffer for name, buffer in every.items() if buffer.dtype == torch.float32}

    def tensors(self) -> dict[str, Tensor]:
        return {**self.weights(), **self.buffers()}

    @staticmethod
    def _is_persistent(module: nn.Module, name: str) -> bool:
        path, _, attribute = name.rpartition(".")
        return attribute not in module.get_submodule(path)._non_persistent_buffers_set

    def _live(self, listed: Tensor) -> Tensor:
        if id(listed) not in self._owners:
            return listed
        module, attribute = self._owners[id(listed)]
        live = module._buffers.get(attribute)
        # A cache that grows with the inputs has another size on each rank.
        if live is None or (
            live.shape != listed.shape and not self._is_persistent(module, attribute)
        ):
            return listed
        return live

"""Chooses the modules that a watch follows."""

import difflib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import torch
from torch import nn

from .._imported import imported
from .names import bare, unwrapped

_CONTAINERS = (nn.ModuleList, nn.ModuleDict, nn.Sequential)


class Choice(NamedTuple):
    """A module that gets probes."""

    path: str
    module: nn.Module
    parent: str | None  # The path of the nearest ancestor that has probes.
    drawn: bool  # It has meters. The others are only checked, so that they can be blamed.


def choose(model: nn.Module, patterns: Sequence[str] | None) -> list[Choice]:
    """The chosen modules and the ancestors that call them, parents first.

    A module that has several names is chosen under the first. In a pattern `*` also matches dots,
    but what lies inside a match is left alone: "layers.*" gives the layers, and not their parts.

    By default they are the model's children. A container such as a `ModuleList` gives its members,
    and a module that holds such a container gives its own children. TorchMetrics objects are left
    out.
    """
    root = _Branch("", _innermost(model), set())
    if patterns is None:
        drawn = {branch for branch in _by_default(root) if not _is_metric(branch.module)}
    else:
        drawn = {branch for pattern in patterns for branch in _by_pattern(root, pattern)}
        if not drawn:
            return []
    return [Choice("", root.module, None, False), *_with_ancestors(root, "", drawn)]


class _Branch:
    """A module and those inside it, without the wrappers of compiling, FSDP and checkpointing."""

    def __init__(self, path: str, module: nn.Module, seen: set[int]) -> None:
        self.path = path
        self.module = module
        self.children: list[_Branch] = []
        self.aliases: list[tuple[str, nn.Module]] = []  # Children that have an earlier name.
        seen.add(id(module))
        if isinstance(module, torch.jit.ScriptModule):  # It calls its parts without their hooks.
            return
        for key, child in module._modules.items():
            if child is None or _holds_only_weights(module, key, child):
                continue
            child_path, child = f"{path}.{key}" if path else key, _innermost(child)
            if id(child) in seen:
                self.aliases.append((child_path, child))
            else:
                self.children.append(_Branch(child_path, child, seen))

    def __iter__(self) -> Iterator["_Branch"]:
        yield self
        for child in self.children:
            yield from child

    @property
    def is_called(self) -> bool:
        forward = getattr(self.module, "forward", None)  # A scripted container has none.
        return forward is not None and getattr(forward, "__func__", None) is not nn.Module.forward

    @property
    def is_container(self) -> bool:
        return isinstance(self.module, _CONTAINERS) and bool(self.children)


def _innermost(module: nn.Module) -> nn.Module:
    module = unwrapped(module)
    for key, child in module._modules.items():
        if not bare(key) and child is not None:
            return _innermost(child)
    return module


def _holds_only_weights(parent: nn.Module, key: str, child: nn.Module) -> bool:
    if key == "parametrizations" and nn.utils.parametrize.is_parametrized(parent):
        return True
    return isinstance(child, nn.ParameterList | nn.ParameterDict)


def _is_metric(module: nn.Module) -> bool:
    """TorchMetrics' objects are modules, but no part of the network."""
    metrics = imported("torchmetrics")
    return metrics is not None and isinstance(module, metrics.Metric)


def _by_default(parent: _Branch) -> Iterator[_Branch]:
    for child in parent.children:
        if child.is_container:
            for member in child.children:
                yield from _called(member)
        elif not parent.is_container and any(branch.is_container for branch in child):
            yield from _by_default(child)
        else:
            yield from _called(child)


def _called(branch: _Branch) -> Iterator[_Branch]:
    """The branch, or its members if nobody can call it, as with a `ModuleList`."""
    if branch.is_called:
        yield branch
    else:
        for child in branch.children:
            yield from _called(child)


def _by_pattern(root: _Branch, pattern: str) -> list[_Branch]:
    by_module = {id(branch.module): branch for branch in root if branch is not root}
    paths = {branch.path: branch for branch in by_module.values()}
    for branch in root:
        paths |= {path: by_module[id(m)] for path, m in branch.aliases if id(m) in by_module}

    found = [path for path in paths if fnmatchcase(path, bare(pattern))]
    inside = tuple(f"{path}." for path in found)
    matches = [b for path in found if not path.startswith(inside) for b in _called(paths[path])]
    if not matches:
        near = difflib.get_close_matches(pattern, paths, cutoff=0)
        hint = f"its paths are such as {', '.join(map(repr, near))}" if near else "it holds none"
        raise ValueError(f"the pattern {pattern!r} matches no module of the model; {hint}")
    return matches


def _with_ancestors(parent: _Branch, parent_path: str, drawn: set[_Branch]) -> Iterator[Choice]:
    for child in parent.children:
        if drawn.isdisjoint(child):
            continue
        if child.is_called:
            yield Choice(child.path, child.module, parent_path, child in drawn)
        yield from _with_ancestors(child, child.path if child.is_called else parent_path, drawn)

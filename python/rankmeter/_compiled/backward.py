"""Keeps what torch does with a backward graph as it would be without our operators in it."""

import inspect
from collections.abc import Container
from typing import Any

import torch
from torch._dynamo import compiled_autograd
from torch._functorch._aot_autograd import graph_compile
from torch._higher_order_ops.effects import with_effects


def adapt_to(effects: Container[Any]) -> None:
    """Call it once. It changes nothing for a graph that holds none of these operators."""
    _compile_late(effects)
    _keep_alive(effects)


def _compile_late(effects: Container[Any]) -> None:
    """torch compiles a backward graph when it first runs, and so learns of `retain_graph=True`.

    One with a symbolic input it compiles at once, for the guards on sizes, and then refuses that
    option. A ticket is such an input, but nothing guards on it.
    """
    compile_early: Any = getattr(graph_compile, "_aot_stage2b_bw_compile", None)
    if compile_early is None:
        return
    signature = inspect.signature(compile_early)
    if not {"bw_module", "aot_config", "bw_compiler"} <= signature.parameters.keys():
        return

    def unless_for_tickets(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        is_forced = given["aot_config"].force_non_lazy_backward_lowering
        if not is_forced and _has_only_tickets(given["bw_module"].graph, effects):
            given["bw_compiler"] = lambda *_: None
        return compile_early(**given)

    graph_compile._aot_stage2b_bw_compile = unless_for_tickets


def _has_only_tickets(graph: Any, effects: Container[Any]) -> bool:
    return all(
        node.users and all(_is_effect(user, effects) for user in node.users)
        for node in graph.find_nodes(op="placeholder")
        if isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool)
    )


def _keep_alive(effects: Container[Any]) -> None:
    """Compiled autograd copies a graph into its own, and would drop `with_effects` as dead code."""
    compiler: Any = compiled_autograd.AutogradCompilerInstance
    remove_dead_code: Any = getattr(compiler, "dce", None)

    def unwrap_first(self: Any) -> Any:
        _unwrap(self.fx_tracer.graph, effects)
        return remove_dead_code(self)

    if remove_dead_code is not None:
        compiler.dce = unwrap_first


def _unwrap(graph: Any, effects: Container[Any]) -> None:
    for node in [node for node in graph.nodes if _is_effect(node, effects)]:
        token, operator, *arguments = node.args
        for item in list(node.users):  # The next token, or the result.
            item.replace_all_uses_with(token if item.args[1] == 0 else None)
            graph.erase_node(item)
        with graph.inserting_before(node):
            graph.call_function(operator, tuple(arguments), node.kwargs)
        graph.erase_node(node)


def _is_effect(node: Any, effects: Container[Any]) -> bool:
    return node.target is with_effects and node.args[1] in effects

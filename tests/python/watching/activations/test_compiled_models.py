"""A watch under `torch.compile`."""

import pytest
import torch
from python.versions import WRITES_IN_GRAPHS
from python.watching.activations.rig import (
    DRAWN,
    Masked,
    Model,
    Watched,
    batch,
    check_negative_infinities,
    check_origins,
    expected,
    train,
    trained_bits,
)
from rankmeter._watching.sites import Site
from torch._dynamo.testing import CompileCounterWithBackend
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.utils.checkpoint import checkpoint

from python import selective

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def forget_graphs():
    torch.compiler.reset()


def small_model():
    """It compiles several times as fast as a `Model`."""
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.LayerNorm(4))


def compiled(thing, backend="aot_eager", **options):
    return torch.compile(thing, backend=backend, fullgraph=WRITES_IN_GRAPHS, **options)


@pytest.mark.parametrize(
    ("backend", "reentrant"),
    [("eager", False), ("aot_eager", None), ("aot_eager", True), ("inductor", False)],
)
def test_a_whole_model_is_one_graph_with_the_same_figures_and_origins(backend, reentrant):
    model, counter = Model(reentrant=reentrant), CompileCounterWithBackend(backend)
    run = compiled(model, counter)
    with Watched(run) as watched:
        train(run)
        assert watched.figures() == expected(Model(), DRAWN)
        check_origins(model, run, watched)
    assert counter.frame_count == 1 or not WRITES_IN_GRAPHS
    train(run)


@pytest.mark.parametrize(
    "how",
    [
        "wrapped",
        "in place",
        "around a checkpoint",
        # Before, any graph break in the arguments of `self.spoil` recompiles at each call.
        pytest.param("in a checkpoint", marks=pytest.mark.needs(torch="2.10")),
    ],
)
def test_layers_that_are_compiled_one_by_one_share_a_graph(how):
    model = Model(reentrant=False if how == "in a checkpoint" else None)
    counter = CompileCounterWithBackend("aot_eager")
    paths = DRAWN + [f"{layer}.norm" for layer in DRAWN[1:4]]
    with Watched(model, modules=paths) as watched:
        for index, layer in enumerate(model.body.layers):
            if how == "in place":
                layer.compile(backend=counter, fullgraph=WRITES_IN_GRAPHS)
            else:
                inner = checkpoint_wrapper(layer) if how == "around a checkpoint" else layer
                model.body.layers[index] = compiled(inner, counter)
        train(model)
        assert watched.figures() == expected(Model(), paths)
        check_origins(model, model, watched)
    assert counter.frame_count == 1 or not WRITES_IN_GRAPHS


@pytest.mark.parametrize("how", ["whole", "in parts"])
def test_a_negative_infinity_is_its_makers_and_a_mask_is_no_ones(how):
    model = Masked()
    parts = [model.embed, *model.layers, model.last, model.head]
    with Watched(model) as watched:
        for part in [model] if how == "whole" else parts:
            part.compile(backend="aot_eager", fullgraph=WRITES_IN_GRAPHS)
        check_negative_infinities(model, model, watched)


def test_a_part_of_one_layer_is_watched_though_an_earlier_layer_was_compiled_without():
    model, paths = Model(), ["body.layers.1.norm"]
    for layer in model.body.layers:
        layer.compile(backend="eager", fullgraph=WRITES_IN_GRAPHS)
    with Watched(model, modules=paths) as watched:
        train(model)
        assert watched.figures() == expected(Model(), paths)


def test_a_reentrant_checkpoint_around_compiled_layers_counts_once():
    model, paths = Model(reentrant=True), [f"{layer}.norm" for layer in DRAWN[1:4]]
    for layer in model.body.layers:
        layer.compile(backend="aot_eager", fullgraph=WRITES_IN_GRAPHS)
    with Watched(model, modules=paths) as watched:
        train(model)
        assert watched.figures() == expected(Model(), paths)


@pytest.mark.needs(torch="2.5")
def test_a_checkpoints_policy_may_insist_on_recomputing():
    model, contexts = Model(), selective.contexts("MUST_RECOMPUTE")
    body = compiled(lambda x: checkpoint(model.body, x, use_reentrant=False, context_fn=contexts))
    with Watched(model) as watched:
        train(lambda x: model.head(body(x)))
        assert watched.figures() == expected(Model(), DRAWN)


def test_a_backward_pass_may_retain_its_graph():
    def twice(model):
        loss = model(batch()).square().mean()
        loss.backward(retain_graph=True)
        loss.backward()

    model = small_model()
    with Watched(model) as watched:
        twice(compiled(lambda x: model(x)))
        assert watched.figures() == expected(small_model(), "01", twice)


@pytest.mark.needs(torch="2.16")
def test_compiled_autograd_keeps_the_probes():
    model = small_model()
    with Watched(model) as watched:
        loss = compiled(lambda x: model(x))(batch()).square().mean()
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
            loss.backward()
        assert watched.figures() == expected(small_model(), "01")


@pytest.mark.needs(torch="2.16")
def test_a_module_in_a_branch_of_the_graph_is_left_out():
    model = torch.nn.ModuleList(torch.nn.Linear(3, 3) for _ in range(2))
    run = compiled(lambda x: model[0](torch.cond(x.sum() > 0, model[1], torch.sin, (x,))))
    with Watched(model) as watched:
        train(run)
        assert sorted(watched.figures()) == ["output/0", "output_grad/0"]


def test_a_watch_may_come_after_the_first_run_and_go_again():
    model, counter = Model(), CompileCounterWithBackend("eager")
    run = compiled(model, counter)
    train(run)
    with Watched(model) as watched:
        train(run)
        assert watched.figures() == expected(Model(), DRAWN)
        watched.watch.remove()
        train(run)
        assert watched.figures() == {}
    with_probes = [i for i, graph in enumerate(counter.graphs) if "rankmeter" in graph.code]
    assert with_probes == ([1] if WRITES_IN_GRAPHS else [])


def test_an_evaluation_has_no_probes_in_its_graph():
    model, counter = Model().eval(), CompileCounterWithBackend("eager")
    with Watched(model) as watched, torch.no_grad():
        compiled(model, counter)(batch())
        assert watched.figures() == {}
    assert "rankmeter" not in counter.graphs[0].code


def test_a_compiled_step_counts_its_training_pass_and_not_its_other_one():
    model = small_model()

    @compiled
    def step(x):
        with torch.no_grad():
            target = model(x + 1)
        return model(x) + 0 * target

    with Watched(model) as watched:
        train(step)
        assert watched.figures() == expected(small_model(), "01")
        model.eval()
        train(step)
        assert watched.figures() == {}


def test_shapes_may_be_dynamic():
    model, counter = Model(), CompileCounterWithBackend("aot_eager")
    run = compiled(model, counter)
    with Watched(model) as watched:
        for length in 4, 6:
            torch._dynamo.mark_dynamic(x := batch(length=length), 1)
            train(run, x)
            assert watched.figures() == expected(Model(), DRAWN, lambda m, x=x: train(m, x))
    assert counter.frame_count == 1 or not WRITES_IN_GRAPHS


def test_the_programs_own_graph_break_changes_nothing():
    model = Model()
    model.body.layers[1].norm.register_forward_hook(lambda *_: torch._dynamo.graph_break())
    run = torch.compile(model, backend="aot_eager")
    with Watched(model) as watched:
        train(run)
        assert watched.figures() == expected(Model(), DRAWN)
        check_origins(model, run, watched)


def test_without_the_operators_the_hooks_break_the_graph(monkeypatch):
    model = Model()
    run = torch.compile(model, backend="eager")
    with Watched(model) as watched:
        monkeypatch.setattr(Site, "breaks_graph", True)
        train(run)
        assert watched.figures() == expected(Model(), DRAWN)


def test_without_the_operators_a_full_graph_is_left_whole_with_a_warning(monkeypatch):
    model, counter = small_model(), CompileCounterWithBackend("eager")
    with Watched(model) as watched:
        monkeypatch.setattr(Site, "breaks_graph", True)
        with pytest.warns(RuntimeWarning, match="fullgraph=True needs torch 2.16"):
            train(torch.compile(lambda x: model(x), backend=counter, fullgraph=True))
        watched.watch.gradients()
        assert {name.partition("/")[0] for name in watched.figures()} == {"grad", "weight"}
    assert counter.frame_count == 1


@pytest.mark.needs(torch="2.16")  # Graphs that are cut add up gradients in another order.
def test_training_gives_the_same_bits():
    dtype = torch.bfloat16  # Another order of sums shows soonest in it.
    plain, model = (Model(0.2).to(dtype) for _ in range(2))
    wanted = trained_bits(plain, compiled(plain), dtype)
    with Watched(model) as watched:
        assert trained_bits(model, compiled(model), dtype) == wanted
        assert len(watched.figures()) == 2 * len(DRAWN)

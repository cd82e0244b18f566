"""A watch changes nothing about its model."""

import copy
import gc
import io
import pickle
import weakref

import pytest
import torch
from python.watching.activations.rig import (
    DRAWN,
    Model,
    Watched,
    batch,
    expected,
    train,
    trained_bits,
)
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|torch.jit)")


@pytest.mark.parametrize("reentrant", [None, False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_training_gives_the_same_bits(dtype, reentrant):
    plain, model = (Model(0.2, reentrant).to(dtype) for _ in range(2))
    with Watched(model):
        assert trained_bits(model, model, dtype) == trained_bits(plain, plain, dtype)


def test_no_activation_and_no_model_waits_for_the_garbage_collector():
    model, outputs = Model(), []
    for module in model.body.embed, model.body.layers[1].norm, model.body, model:
        module.register_forward_hook(lambda *a: outputs.append(weakref.ref(a[2].untyped_storage())))
    with Watched(model):
        train(model)
        while gc.collect():  # What other tests have left may take several rounds.
            pass
        gc.disable()
        try:
            model(batch())
            train(model)
            assert [link() for link in outputs] == [None] * 12
            assert gc.collect() == 0
            layer = weakref.ref(model.body.layers[1])
            del model.body.layers[1]
            assert layer() is None
        finally:
            gc.enable()


def small():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.Sequential(nn.Tanh(), nn.Linear(4, 2)))


def test_a_saved_model_has_the_bytes_of_one_that_was_never_watched():
    def saved(thing):
        torch.save(thing, file := io.BytesIO())
        return file.getvalue()

    model = small()
    before = saved(model), saved(model.state_dict())
    with Watched(model), Watched(model, name="again"):
        assert (saved(model), saved(model.state_dict())) == before


def noted(*_):
    pass


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_not_watched_and_keeps_the_programs_own_hooks(clone):
    model = Model()
    handle = model.head.register_forward_hook(noted)
    with Watched(model) as watched:
        other = clone(model)
        train(other)
        assert watched.figures() == {}
        assert [hook for _, hook in other.head._forward_hooks.items()] == [noted]
        handle.remove()
        assert len(model.head._forward_hooks) == 1
        train(model)
        assert watched.figures() == expected(other, DRAWN)


def test_a_parametrized_model_is_copied_without_its_watch():
    model = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(3, 3)))
    with Watched(model) as watched:
        train(copy.deepcopy(model))
        assert watched.figures() == {}


@pytest.mark.parametrize(
    "export",
    [
        lambda model: torch.export.export(model, (batch(),), strict=False).module(),
        pytest.param(
            lambda model: torch.export.export(model, (batch(),), strict=True).module(),
            marks=pytest.mark.needs(torch="2.10"),  # Before, any hook in a `Sequential` ends it.
        ),
        # These two are public only in older versions of torch.
        lambda model: torch.jit._trace.trace(model, batch(), check_trace=False),
        torch.jit._script.script,
        torch.fx.symbolic_trace,
        lambda model: torch.fx.experimental.proxy_tensor.make_fx(model)(batch()),
    ],
    ids=["export", "strict export", "trace", "script", "fx", "make_fx"],
)
def test_an_export_holds_nothing_of_the_watch(export):
    model = small()
    with Watched(model) as watched:
        program = export(model)
        assert watched.figures() == {}
        assert (
            "rankmeter" not in str(getattr(program, "inlined_graph", program.graph)).split("#")[0]
        )
        assert "rankmeter" not in program.code
        assert torch.equal(program(batch()), small()(batch()))


@pytest.mark.parametrize(
    "backend", [None, pytest.param("aot_eager", marks=pytest.mark.needs(torch="2.5"))]
)
def test_calls_under_torch_func_work_and_are_not_read(backend):
    def per_sample(model):
        def loss(weights, x):
            return torch.func.functional_call(model, weights, x).square().sum()

        run = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))
        run = torch.compile(run, backend=backend, fullgraph=True) if backend else run
        return run({name: p.detach() for name, p in model.named_parameters()}, batch())

    model = small()
    with Watched(model) as watched:
        torch.testing.assert_close(per_sample(model), per_sample(small()))
        assert watched.figures() == {}


def state(model):
    tables = ("_forward_hooks", "_forward_hooks_with_kwargs", "_forward_pre_hooks")
    tables += ("_forward_pre_hooks_with_kwargs", "_forward_hooks_always_called")
    return [
        (sorted(vars(module)), [(dict(t := getattr(module, n)), vars(t).copy()) for n in tables])
        for module in model.modules()
    ]


def test_remove_leaves_no_trace_and_another_watch_goes_on():
    model = Model()
    before = state(model)
    with Watched(model) as first, Watched(model) as second:
        first.watch.remove()
        first.watch.remove()
        train(model)
        assert (first.figures(), second.figures()) == ({}, expected(Model(), DRAWN))
        second.watch.remove()
    assert state(model) == before


def test_the_model_works_after_the_logger_has_closed():
    model = Model()
    with Watched(model):
        loss = model(batch()).sum()
    loss.backward()
    train(model)

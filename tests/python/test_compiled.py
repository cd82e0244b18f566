"""Writes under torch.compile and activation checkpointing. Eager code is the reference."""

import collections
import fractions
import functools
import gc
import math
import sys
import threading
import types
import weakref

import numpy as np
import pytest
import torch
import torch._dynamo
from launching import ROOT, TORCHRUN, run
from python.recording import quiet_logger
from python.versions import WRITES_IN_GRAPHS
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils.checkpoint import checkpoint

from python import selective

LAYERS = 12  # More than Dynamo's limit of recompilations.


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch._dynamo.reset()


@pytest.fixture
def log():
    with quiet_logger() as logger:
        yield logger


class Compiler:
    """Compiles with no graph break where torch can, and counts the graphs."""

    def __init__(self, backend="aot_eager", **options):
        self.counter = CompileCounterWithBackend(backend)
        self.options = {"backend": self.counter, "fullgraph": WRITES_IN_GRAPHS, **options}

    def __call__(self, function):
        if not isinstance(function, nn.Module):
            return torch.compile(function, **self.options)
        function.compile(**self.options)
        return function

    @property
    def graphs(self):
        return self.counter.frame_count

    def expect_graphs(self, count):
        assert self.graphs == count or not WRITES_IN_GRAPHS


def eager(function):
    return function


def figures(log):
    return {
        (name, field): getattr(reading, field)
        for name, reading in log.flush(1).result().meters.items()
        for field in ("value", "count", "weight", "min", "max")
    }


def counts(log):
    return {name: reading.count for name, reading in log.flush(1).result().meters.items()}


def expect_as_eager(program, compiler, reference=None):
    """`program(log, compile)` gives the same figures and tensors, whichever way it is compiled."""
    outcomes = []
    for call, compile in (reference or program, eager), (program, compiler):
        torch.manual_seed(0)
        with quiet_logger() as log:
            outcomes.append((call(log, compile), figures(log)))
    (expected, expected_figures), (found, found_figures) = outcomes
    assert expected_figures
    assert found_figures == pytest.approx(expected_figures, rel=1e-4, abs=1e-6, nan_ok=True)
    torch.testing.assert_close(found, expected)


class Block(nn.Module):
    """Writes in each of the four ways."""

    def __init__(self, log, index):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.log, self.name, self.index = log, f"block{index}", index
        self.meter = log.meter(f"meter{index}", "rms")

    def forward(self, x):
        y = self.linear(x)
        self.meter.write(y, weight=x > 0)
        self.log.write(self.name, y.sum(), x.shape[0])
        self.log.write(self.name + "/index", self.index)
        self.log.write({"all/max": y.max(), "all/min": y.min()}, weight=0.5)
        self.log.write_each(self.name + "/unit", y.mean(0))
        return y.sin()  # Saves a tensor, so a recomputation does not stop before the writes.


def train(model, forward=None, rows=(3, 3)):
    for count in rows:
        (forward or model)(torch.randn(count, 4, requires_grad=True)).sum().backward()
    return [parameter.grad for parameter in model.parameters()]


def blocks(log, count):
    return nn.Sequential(*(Block(log, index) for index in range(count)))


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_blocks_that_are_compiled_one_by_one_share_a_graph(backend):
    compiler = Compiler(backend)
    expect_as_eager(
        lambda log, compile: train(nn.Sequential(*map(compile, blocks(log, LAYERS)))), compiler
    )
    compiler.expect_graphs(1)


def test_a_whole_model_is_one_graph_for_every_shape():
    def program(log, compile):
        model = blocks(log, 2)
        return train(model, compile(lambda x: model(x)), rows=(3, 5, 7))

    compiler = Compiler(dynamic=True)
    expect_as_eager(program, compiler)
    compiler.expect_graphs(1)


class Layer(nn.Linear):
    def forward(self, x):
        return super().forward(x).sin()


def hooked_layers(log, count):
    def by_meter(meter):
        return lambda module, inputs, output: meter.write(output)

    def by_name(name, module, inputs, output):
        log.write(name, output.abs().mean())

    model = nn.Sequential(*(Layer(4, 4) for _ in range(count)))
    for index, layer in enumerate(model):
        layer.register_forward_hook(by_meter(log.meter(f"meter{index}")))
        layer.register_forward_hook(functools.partial(by_name, f"name{index}"))
    return model


def test_hooks_on_twelve_layers_make_one_graph():
    def program(log, compile):
        model = hooked_layers(log, LAYERS)
        return train(model, compile(lambda x: model(x)))

    compiler = Compiler()
    expect_as_eager(program, compiler)
    compiler.expect_graphs(1)


@pytest.mark.needs(torch="2.16")
def test_hooks_on_layers_that_are_compiled_one_by_one_share_their_graphs():
    def graphs(count):
        torch._dynamo.reset()
        compiler = Compiler()
        expect_as_eager(
            lambda log, compile: train(nn.Sequential(*map(compile, hooked_layers(log, count)))),
            compiler,
        )
        return compiler.graphs

    assert graphs(LAYERS) == graphs(1)


@pytest.mark.needs(torch="2.16")
def test_a_region_that_is_compiled_once_writes_for_each_layer():
    def program(log, compile):
        model = blocks(log, 3)
        region = torch.compiler.nested_compile_region(lambda block, x: block(x))
        return train(model, compile(lambda x: region(model[2], region(model[1], model[0](x)))))

    expect_as_eager(program, Compiler())


def test_numbers_that_change_at_each_step_compile_nothing_more():
    def program(log, compile):
        meter = log.meter("meter")

        @compile
        def step(x, index, rate, name):
            meter.write(rate, index)
            log.write(name, x, weight=rate)
            log.write({"index": index, "twice": 2 * index, "flag": True, "list": [rate, 1]})

        for index in range(LAYERS):
            step(torch.ones(2), index, 0.1 * index, f"name{index}")

    compiler = Compiler()
    expect_as_eager(program, compiler)
    compiler.expect_graphs(1)


def test_a_number_that_the_graph_computes_with_stays_symbolic():
    def program(log, compile):
        @compile
        def step(x, index, rate):
            y = x * rate + index
            log.write({"rate": rate, "index": index}, weight=index)
            log.write("y", y, rate)
            return y

        return [step(torch.ones(2), index, 0.1 * index) for index in range(2, 2 + LAYERS)]

    compiler = Compiler()
    expect_as_eager(program, compiler)
    compiler.expect_graphs(2)  # As for any function: one for the first values, one for all.


# Dynamo takes no NumPy input in inference mode.
@pytest.mark.parametrize(("mode", "library"), [(torch.no_grad, np), (torch.inference_mode, torch)])
def test_every_sort_of_value_and_weight_is_read_as_in_eager_code(mode, library):
    def program(log, compile):
        bound = log.meter("bound").write, log.write

        @compile
        def step(x, array, scalar, number):
            values = [x, x.t(), x[1, 2], x.bfloat16(), x.long(), x > 0, x[:0], None, 2, 0.1]
            values += [array, scalar, number, math.inf, 2**70, [1, 2.5], (), x.shape[0]]
            values += [range(3), [[1, 2], [3, 4.5]], [x[0], x[1].long()]]
            for index, value in enumerate(values):
                log.write(f"value{index}", value)
            for index, weight in enumerate([0, 3, 0.1, True, None, x[0, 0].abs(), x[0] > 0, array]):
                log.write(f"weight{index}", x, weight)
            log.write({})
            log.write_each("each", array, weight=[1, 0, 2])
            bound[0](value=x)
            bound[1](name="keywords", value=x, weight=2)
            y = x + 1
            log.write("before", y)
            log.write("after", y.mul_(2))

        with mode():
            step(torch.randn(2, 3), library.arange(3.0), library.ones(2).sum(), math.nan)

    expect_as_eager(program, Compiler())


def test_nested_mappings_of_changing_numbers_make_one_graph():
    def program(log, compile):
        @compile
        def step(x, outer):
            log.write({"a": x, "prf": {"p": x.sum(), "by_class": {0: x[0]}}}, weight=2)
            log.write("named", types.MappingProxyType({"ordered": collections.OrderedDict(x=x)}))
            log.write(outer)

        for number in 0.5, 1.5, 2.5:
            step(torch.randn(3), {"outer": {"lr": number}})

    compiler = Compiler()
    expect_as_eager(program, compiler)
    compiler.expect_graphs(1)


def test_a_meter_may_be_made_and_found_in_the_graph():
    def program(log, compile):
        known, found = log.meter("name0", "max"), {"last": None}

        @compile
        def step(x, name):
            known.write(x - 1)
            found["last"] = log.meter(name, kind="max")
            found["last"].write(x)

        for index in range(LAYERS):
            step(torch.randn(3), f"name{index}")
            assert found["last"] is log.meter(f"name{index}")

    compiler = Compiler()
    expect_as_eager(program, compiler)
    compiler.expect_graphs(1)


def test_a_hook_on_a_tensor_of_the_graph_writes_its_gradient():
    def program(log, compile):
        @compile
        def step(x):
            y = x * 2
            y.register_hook(lambda gradient: log.write("gradient", gradient))
            return y.sin()

        step(torch.randn(3, requires_grad=True)).sum().backward()

    expect_as_eager(program, Compiler())


def test_writes_keep_their_order(log):
    meter = log.meter("x", "last")

    @Compiler()
    def step(x):
        meter.write(x.sin().cos())
        log.write("x", 7)
        meter.write(x)

    step(torch.tensor(3.0))
    assert log.flush(1).result()["x"].value == 3


def test_a_graph_serves_two_loggers_and_a_closed_one_as_eager_code_does():
    compiler = Compiler()
    step = compiler(lambda log, x: log.write("x", x))
    with quiet_logger() as first, quiet_logger() as second:
        for log in first, second, second:
            step(log, torch.ones(()))
        assert (counts(first), counts(second)) == ({"x": 1}, {"x": 2})
    with pytest.raises(RuntimeError) as expected:
        first.write("x", 1)
    with pytest.raises(RuntimeError, match=str(expected.value)):
        step(first, torch.ones(()))
    compiler.expect_graphs(1)


def test_a_graph_keeps_no_logger_alive():
    step = Compiler()(lambda log, meter, x: (log.write("x", x), meter.write(x)))
    with quiet_logger() as log:
        step(log, log.meter("y"), torch.ones(()))
        references = weakref.ref(log), weakref.ref(log.meter("y"))
    del log
    gc.collect()
    assert [reference() for reference in references] == [None, None]


# These are found as the graph runs.
MISUSE = [
    lambda log, x: log.write("", x),
    lambda log, x: log.write("a", x, -1),
    lambda log, x: log.write("a", x, torch.ones(5)),
    lambda log, x: log.write("a", torch.complex(x, x).conj()),
    lambda log, x: log.write({3: x}),
    lambda log, x: log.write_each("a", x[None] * x[:, None]),
]
# These while it is traced, where torch reports any exception as one of its own.
UNTRACEABLE = {
    "needs a value": lambda log, x: log.write("a"),
    "a name or a mapping": lambda log, x: log.write(x, x),
    "takes no step": lambda log, x: log.write({"a": x}, 3),
    "cannot read a str": lambda log, x: log.write("a", "text"),
    "several shapes": lambda log, x: log.write("a", [x, x[0]]),
    "kind": lambda log, x: log.meter("a", "median").write(x),
    "a meta tensor": lambda log, x: log.write("a", x.to("meta")),
}


def error_of(function, log):
    with pytest.raises((TypeError, ValueError)) as caught:
        function(log, torch.ones(2))
    return caught.type, str(caught.value).partition("\n")[0]


@pytest.mark.parametrize("misuse", MISUSE)
def test_misuse_raises_what_it_does_in_eager_code(log, misuse):
    assert error_of(Compiler()(misuse), log) == error_of(misuse, log)
    assert counts(log) == {}


@pytest.mark.parametrize("words", UNTRACEABLE)
def test_misuse_that_cannot_be_traced_is_named_too(log, words):
    misuse = UNTRACEABLE[words]
    if WRITES_IN_GRAPHS:
        with pytest.raises(torch._dynamo.exc.Unsupported, match=words):
            Compiler()(misuse)(log, torch.ones(2))
    assert error_of(Compiler(fullgraph=False)(misuse), log) == error_of(misuse, log)


@pytest.mark.needs(torch="2.16")
def test_a_write_in_a_branch_of_the_graph_is_refused_with_advice(log):
    def branch(x):
        log.write("a", x)
        return x.cos()

    with pytest.raises(RuntimeError, match="write it outside"):
        Compiler()(lambda x: torch.cond(x.sum() > 0, branch, torch.sin, (x,)))(torch.ones(2))


def test_what_cannot_be_traced_breaks_the_graph_and_is_written():
    def program(log, compile):
        half = fractions.Fraction(1, 2)

        @compile
        def step(x):
            log.write("fraction", half)
            log.write(f"at {x.sum().item()}", x)
            return x * 2

        return step(torch.ones(2))

    expect_as_eager(program, Compiler(fullgraph=False))


CHECKPOINTS = {
    "reentrant": functools.partial(checkpoint, use_reentrant=True),
    "non-reentrant": functools.partial(checkpoint, use_reentrant=False),
    "selective": functools.partial(
        checkpoint, use_reentrant=False, context_fn=selective.contexts()
    ),
    "insisting": functools.partial(
        checkpoint, use_reentrant=False, context_fn=selective.contexts("MUST_RECOMPUTE")
    ),
}


def case(kind, *others):
    """A test's parameters, of which the first is one of `CHECKPOINTS`."""
    is_selective = "context_fn" in CHECKPOINTS[kind].keywords
    compiles_inside = kind == "non-reentrant" and "inside" in others
    is_new = is_selective or compiles_inside
    return pytest.param(kind, *others, marks=[pytest.mark.needs(torch="2.5")] * is_new)


class Spy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, meter):
        ctx.meter = meter
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        ctx.meter.write(gradient)
        return gradient, None


class SpiedBlock(Block):
    """Writes in both passes."""

    def __init__(self, log, index):
        super().__init__(log, index)
        self.back = log.meter(f"back{index}")

    def forward(self, x):
        return super().forward(Spy.apply(x, self.back))


def call(function, x):
    return function(x)


def train_checkpointed(wrap, where, log, compile):
    model = nn.Sequential(SpiedBlock(log, 0), SpiedBlock(log, 1))

    def forward(x):
        return wrap(model[1], wrap(model[0], x))

    if where == "inside":
        for block in model:
            compile(block)
    return train(model, compile(forward) if where == "around" else forward)


@pytest.mark.parametrize(
    ("kind", "where", "backend"),
    [
        *(case(kind, "around", "aot_eager") for kind in CHECKPOINTS),
        *(case(kind, "inside", "aot_eager") for kind in CHECKPOINTS),
        case("selective", "inside", "inductor"),
        ("non-reentrant", "around", "eager"),
    ],
)
def test_a_write_counts_once_with_the_compiler_inside_or_around_a_checkpoint(kind, where, backend):
    expect_as_eager(
        functools.partial(train_checkpointed, CHECKPOINTS[kind], where),
        Compiler(backend),
        reference=functools.partial(train_checkpointed, call, where),
    )


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.needs(torch="2.16")
def test_compiled_autograd_keeps_the_writes_of_a_compiled_backward_pass(backend):
    def program(log, compile):
        model = nn.Sequential(compile(SpiedBlock(log, 0)), compile(SpiedBlock(log, 1)))
        loss = model(torch.randn(3, 4, requires_grad=True)).sum()
        with torch._dynamo.compiled_autograd._enable(compile):
            loss.backward()
        return [parameter.grad for parameter in model.parameters()]

    expect_as_eager(program, Compiler(backend))


def test_a_backward_pass_that_writes_may_retain_its_graph():
    def program(log, compile):
        loss = compile(SpiedBlock(log, 0))(torch.randn(3, 4, requires_grad=True)).sum()
        loss.backward(retain_graph=True)
        loss.backward()

    expect_as_eager(program, Compiler())


@pytest.mark.parametrize("inner", ["reentrant", "non-reentrant", case("selective")])
@pytest.mark.parametrize("outer", ["none", "reentrant", "non-reentrant"])
@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_eager_checkpoints_count_forward_and_backward_writes_once(outer, inner):
    def program(wrap_all, wrap_each, log, compile):
        model = nn.Sequential(SpiedBlock(log, 0), *hooked_layers(log, 2))
        model[1].register_full_backward_hook(lambda _, __, found: log.write("module", found[0]))
        model[2].weight.register_hook(lambda gradient: log.write("weight", gradient))

        def layers(x):
            for layer in model:
                x = wrap_each(layer, x)
                with torch.no_grad():
                    log.write("between", x)
            return x.cos()

        def forward(x):
            y = wrap_all(layers, x)
            y.register_hook(lambda gradient: log.write("output", gradient))
            return y

        return train(model, forward)

    expect_as_eager(
        functools.partial(program, CHECKPOINTS.get(outer, call), CHECKPOINTS[inner]),
        eager,
        reference=functools.partial(program, call, call),
    )


@pytest.mark.parametrize("kind", [case(kind) for kind in CHECKPOINTS])
def test_another_threads_write_counts_during_a_recomputation(log, kind):
    def block(x):
        log.write("own", 1)
        thread = threading.Thread(target=log.write, args=("other", 1))
        thread.start()
        thread.join()
        return x.sin()

    CHECKPOINTS[kind](block, torch.ones(2, requires_grad=True)).sum().backward()
    assert counts(log) == {"own": 1, "other": 2}


def test_two_ranks_write_dtensors_and_from_parallel_models(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")
    run(TORCHRUN, ROOT / "tests/python/jobs/with_compiler.py", tmp_path, RANKS_PER_NODE=2)
    assert len(list(tmp_path.glob("check_*"))) == 2 * 4


CACHED = """
import sys
import rankmeter

early = rankmeter.Logger(console=False)
assert "torch" not in sys.modules
import torch

late = rankmeter.Logger(console=False)
assert "torch._dynamo" not in sys.modules
logs, names = [early, late], ["a", "b"]
if sys.argv[1] == "swapped":
    logs.reverse()
    names.reverse()
meter = logs[0].meter(names[0])

@torch.compile(fullgraph=True)
def step(x, y):
    meter.write(x)
    logs[1].write(names[1], y)

step(torch.tensor([1.0]), torch.tensor([2.0]))
for log, name, value in zip(logs, names, [1, 2]):
    assert {n: x.value for n, x in log.flush(1).result().meters.items()} == {name: value}
print("hits:", torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"])
"""


@pytest.mark.needs(torch="2.16")
def test_a_later_process_takes_the_cached_graph_and_writes_to_its_own_meters():
    """It also imports torch after one logger, and the compiler after both."""
    run(sys.executable, "-c", CACHED, "plain")
    assert "hits: 1" in run(sys.executable, "-c", CACHED, "swapped")


OLD_TORCH = """
import rankmeter, torch
from torch.utils.checkpoint import checkpoint

torch.__version__ = type(torch.__version__)("2.6.0")
log = rankmeter.Logger(console=False)
graphs = []

@torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
def block(x):
    log.write("x", x + 1)
    return x.sin()

checkpoint(block, torch.ones(1, requires_grad=True), use_reentrant=False).backward()
assert (len(graphs), log.flush(1).result()["x"].count) == (2, 1)
"""


@pytest.mark.needs(torch="2.5")  # Before, it cannot compile inside such a checkpoint.
def test_with_an_older_torch_a_write_breaks_the_graph_and_counts_once():
    run(sys.executable, "-c", OLD_TORCH)

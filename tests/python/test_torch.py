"""Tensors and modules in one process, on the CPU."""

import math
import weakref

import pytest
import torch
import torch._dynamo
from python.recording import Recording, quiet_logger, reading
from python.versions import has
from rankmeter.torch import log_module, weight_stats
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")

DTYPES = "float64 float32 float16 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"


def check(tensor, exact=None):
    x, exact = reading(tensor), (tensor if exact is None else exact).detach().double()
    assert (x.count, x.min, x.max) == (exact.numel(), exact.min().item(), exact.max().item())
    assert x.value == pytest.approx(exact.mean().item(), rel=1e-14)


@pytest.mark.parametrize("dtype", [*DTYPES.split(), "float8_e4m3fn", "float8_e5m2"])
def test_tensors_of_every_type_and_layout_equal_torch(dtype):
    torch.manual_seed(0)
    whole = (torch.rand(4, 6, 5) * 100).to(getattr(torch, dtype))
    many_dims = whole.reshape(2, 2, 1, 1, 2, 3, 1, 1, 5).transpose(0, 8)
    views = whole.permute(2, 0, 1), whole[1:, ::2], whole[1, 2].expand(3, 5), many_dims
    for tensor in whole, *views, whole[1, 2, 3], whole[2:3, 1:2, 4:]:
        check(tensor)


@pytest.mark.parametrize(
    "kind",
    [
        "e4m3fn",
        "e5m2",
        "e4m3fnuz",
        "e5m2fnuz",
        pytest.param("e8m0fnu", marks=pytest.mark.needs(torch="2.7")),
    ],
)
def test_every_float8_has_the_value_that_torch_gives_it(kind):
    patterns = torch.arange(256, dtype=torch.uint8).view(getattr(torch, f"float8_{kind}"))
    exact = patterns.double()
    for element, value in zip(patterns, exact.tolist(), strict=True):
        assert not math.isfinite(value) or reading(element).value == value
    rms = reading(patterns, kind="rms")
    assert rms.value == pytest.approx(exact[exact.isfinite()].square().mean().sqrt().item())
    assert (rms.nan_count, rms.inf_count) == (exact.isnan().sum(), exact.isinf().sum())


def test_a_tensor_is_a_weight():
    assert reading(torch.tensor(1.5), torch.tensor(4), "sum").value == 6
    assert reading(torch.ones(3), torch.tensor([2.0], dtype=torch.float16), "sum").value == 6
    assert reading(torch.tensor(math.nan), torch.tensor(0)) is None
    assert reading(torch.empty(0, 3)) is None


def test_a_value_is_captured_at_the_call_and_no_graph_is_kept():
    parameter = nn.Parameter(torch.tensor([1.0, 3.0]))
    loss = (parameter * 2).sum()
    with quiet_logger() as log:
        log.write({"loss": loss, "parameter": parameter})
        loss.backward()
        gone = weakref.ref(loss)
        del loss
        parameter.data.zero_()
        report = log.flush(1).result()
    assert (gone(), report["loss"].value, report["parameter"].value) == (None, 8, 2)


def test_lazily_negated_views_and_lazy_zeros_have_their_real_values():
    imaginary = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    assert imaginary.is_neg()
    check(imaginary)
    assert reading(imaginary[1]).value == -4
    check(torch._efficientzerotensor(3), torch.zeros(3))


def test_subclasses_and_inference_tensors_are_read():
    class Tagged(torch.Tensor):
        pass

    check(torch.arange(4.0, requires_grad=True).as_subclass(Tagged), torch.arange(4))
    with torch.inference_mode():
        tensor = torch.arange(4.0)
        check(tensor)
    check(tensor)


def freed(index):
    tensor = torch.ones(2_000_000)[index]
    tensor.untyped_storage().resize_(0)
    return tensor


def quantized(tensor):
    return torch.quantize_per_tensor(tensor, 0.5, 0, torch.qint8)


UNREADABLE = {
    "to_dense": lambda: torch.eye(2).to_sparse(),
    "layout torch.sparse_csr": lambda: torch.eye(2).to_sparse_csr(),
    "layout torch._mkldnn": lambda: torch.eye(2).to_mkldnn(),
    "meta": lambda: torch.empty((), device="meta"),
    "abs": lambda: torch.tensor(1j),
    "dequantize": lambda: quantized(torch.ones(2)),
    "unbind": lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]),
    "MaskedTensor": lambda: torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])),
    "freed": lambda: freed(slice(1, None)),
    "storage was freed": lambda: freed(1),
    "holds its values": lambda: freed(-1),
}


@pytest.mark.parametrize("remedy", UNREADABLE)
def test_what_cannot_be_read_is_a_type_error_with_the_remedy(remedy):
    with quiet_logger() as log:
        log.write("warm", torch.ones(()))
        with pytest.raises(TypeError, match=f"^loss: cannot read .*{remedy}"):
            log.meter("loss").write(UNREADABLE[remedy]())


def test_a_quantized_scalar_is_refused_or_with_an_older_torch_dequantized():
    with quiet_logger() as log:
        log.write("warm", torch.ones(()))
        if has(torch="2.10"):
            with pytest.raises(TypeError, match="dequantize"):
                log.meter("x").write(quantized(torch.tensor(3.0)))
        else:
            log.meter("x").write(quantized(torch.tensor(3.0)))
            assert log.flush(1).result()["x"].value == 3


def test_a_tensor_inside_vmap_is_refused():
    with quiet_logger() as log, pytest.raises(TypeError, match="log it outside"):
        torch.vmap(lambda x: log.write("x", x) or x)(torch.ones(3))


def test_writes_inside_a_compiled_step_see_every_value_and_are_not_compiled():
    compiled = []
    hook = torch._dynamo.convert_frame.register_bytecode_hook(
        lambda code, _: compiled.append(code.co_filename)
    )
    with hook, quiet_logger() as log:
        meter = log.meter("meter")

        @torch.compile(backend="aot_eager")
        def step(x):
            loss = (x * 2).sum()
            meter.write(loss)
            log.write("name", loss)
            log.write({"mapping": loss, "negated": torch._neg_view(-loss)})
            log.write("nested", {"list": [loss], "array": loss.detach().numpy()})
            return loss + 1

        for value in 1, 2, 0:
            step(torch.tensor([value / 2], requires_grad=True)).backward()
        report = log.flush(1).result()
    assert {name: (x.value, x.count) for name, x in report.meters.items()} == dict.fromkeys(
        ("meter", "name", "mapping", "negated", "nested/list", "nested/array"), (1, 3)
    )
    assert set(compiled) == {__file__}


def test_a_module_gives_one_norm_a_step_and_histograms_when_they_are_due():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(5, 3, sparse=True), nn.Linear(3, 3), nn.Linear(3, 3))
    model[2].weight = model[1].weight
    model[2].bias.requires_grad_(False)
    sink, norms = Recording(), []
    with quiet_logger(sinks=[sink], histograms_every=2) as log:
        log_module(log, model, 0, histograms=False)  # There are no gradients yet.
        for step in 1, 2, 3:
            model(torch.tensor([1, 1, step])).square().sum().backward()
            gradients = [p.grad.to_dense() for p in model.parameters() if p.grad is not None]
            norms.append(torch.cat([g.flatten() for g in gradients]).double().norm().item())
            log_module(log, model, step)
        log_module(log, model[1], 3, name="head", histograms=True)
        report = log.flush(3).result()
    assert report["grad_norm"].count == 3
    assert report["grad_norm"].value == pytest.approx(sum(norms) / 3, rel=1e-12)
    assert report["grad_norm/head"].count == 1
    sizes = {"0.weight": (2, 15), "1.weight": (2, 9), "1.bias": (2, 3)}
    sizes |= {"head.weight": (3, 9), "head.bias": (3, 3)}
    assert {name: (h.step, h.count) for name, h in sink.histograms().items()} == {
        f"{title}/{name}": size
        for title in ("Parameters", "Gradients")
        for name, size in sizes.items()
    } | {"Parameters/2.bias": (2, 3)}


def test_complex_parameters_are_logged_as_their_real_and_imaginary_parts():
    model, sink = nn.Linear(2, 1, bias=False, dtype=torch.complex64), Recording()
    model.weight.data = torch.tensor([[1 + 2j, 3 - 4j]])
    model.weight.grad = torch.tensor([[3 + 4j, 12j]]).conj()
    with quiet_logger(sinks=[sink], histograms_every=2) as log:
        for step in 1, 2, 3:
            log_module(log, model, step)
        norm = log.flush(3).result()["grad_norm"]
    assert (norm.count, norm.value) == (3, 13)
    assert {name: (h.count, h.sum) for name, h in sink.histograms().items()} == {
        "Parameters/weight": (4, 2),
        "Gradients/weight": (4, -13),
    }


def test_the_norm_of_half_precision_gradients_does_not_overflow():
    model = nn.Linear(4, 1, bias=False, dtype=torch.float16)
    model.weight.grad = torch.full_like(model.weight, 60_000)
    with quiet_logger() as log:
        log_module(log, model, 1)
        assert log.flush(1).result()["grad_norm"].value == 120_000


def test_the_norm_is_taken_in_float64_as_it_is_in_cpp():
    model = nn.Linear(2, 1, bias=False)
    with quiet_logger() as log:
        for step, (gradient, norm) in enumerate(
            [([3 * 2.0**100, 4 * 2.0**100], 5 * 2.0**100), ([1.0, 1.0], 2**0.5)]
        ):
            model.weight.grad = torch.tensor([gradient])
            log_module(log, model, step)
            assert log.flush(step).result()["grad_norm"].value == pytest.approx(norm, rel=1e-15)


@pytest.mark.parametrize("make", [nn.Conv2d, nn.ConvTranspose2d])
@pytest.mark.parametrize("form", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_weight_stats_give_the_sigma_that_the_layer_divides_by(form, make):
    torch.manual_seed(0)
    layer = form(make(3, 5, 2))
    raw = next(p for p in layer.parameters() if p.ndim > 1)
    assert weight_stats(layer).grad_norm == 0
    layer(torch.randn(1, 3, 4, 4)).square().sum().backward()
    state = {key: value.clone() for key, value in layer.state_dict().items()}
    with torch.autocast("cpu"):
        stats = weight_stats(layer)
    torch.testing.assert_close(layer.state_dict(), state, rtol=0, atol=0)
    expected = raw.grad.norm(), raw.norm(), raw.norm() / layer.eval().weight.norm()
    torch.testing.assert_close(tuple(stats), expected)
    assert not any(value.requires_grad for value in stats)


def test_weight_stats_refuse_a_layer_without_spectral_norm():
    with pytest.raises(ValueError, match=r"Linear .*spectral_norm"):
        weight_stats(nn.Linear(2, 2))

"""Values of any type and nested mappings. NumPy is the reference."""

import array
import collections
import types
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import omegaconf
import pandas as pd
import pyarrow as pa
import pytest
import torch
from python.recording import Recording, quiet_logger, reading
from python.versions import has
from rankmeter.torch import log_module, watch


class WithArray:
    def __array__(self, dtype=None, copy=None):
        return np.array([[1.0, 2], [3, 5]])


class WithFloat:
    def __float__(self):
        return 2.5


REAL = [
    range(2, 9),
    [[1, 2], [3, 4.5]],
    [np.ones(2), np.arange(2)],
    [Decimal("0.1"), Fraction(1, 3), 2**70],
    [np.True_, np.False_],
    [torch.tensor(1.5), 2],
    (torch.tensor(2049), torch.tensor(0.5).half()),
    collections.deque([1, 2.5]),
    Decimal("1.25"),
    array.array("h", [3, 4]),
    memoryview(np.arange(3, dtype=">f8")),
    np.arange(1, 4, dtype=np.longdouble),
    np.arange(4).astype(ml_dtypes.bfloat16),
    np.arange(4).astype(ml_dtypes.float8_e5m2),
    np.array([1, 2.5], object),
    np.ma.array([1, 2]),
    pd.Series([1.5, 2, 7], index=[9, 3, 5]),
    pd.Series([1, 2], dtype="Int64"),
    pd.DataFrame({"a": [1, 2], "b": [0.5, 4], "c": [True, False]}),
    pa.array([True, False, True]),
    pa.array([1.0, 4.0]),
    omegaconf.ListConfig([1, 2.5]),
    WithArray(),
    WithFloat(),
]


@pytest.mark.parametrize("value", REAL, ids=lambda value: type(value).__name__)
def test_whatever_numpy_makes_a_real_array_of_is_a_value_and_a_weight(value):
    exact = np.asarray(value).astype(np.float64)
    x = reading(value)
    assert (x.count, x.min, x.max) == (exact.size, exact.min(), exact.max())
    assert x.value == pytest.approx(exact.mean(), rel=1e-14)
    assert reading(value, value, "sum").value == pytest.approx(np.sum(exact**2), rel=1e-14)


@pytest.mark.parametrize("sequence", [list, tuple, collections.deque])
def test_a_sequence_of_tensors_may_require_grad_and_hold_numbers(sequence):
    x = torch.ones((), dtype=torch.bfloat16, requires_grad=True)
    assert reading(sequence([x * 2, x * 4])).value == 3
    assert reading(sequence([0.1, x, 0]), kind="sum").value == 1.1


def test_the_indices_of_a_maximum_are_not_averaged_with_its_values():
    def write(x):
        log.write("peak", x.max(0))

    with quiet_logger() as log:
        for function in write, torch.compile(write, backend="eager"):
            with pytest.raises(TypeError, match=r"indices; pass its \.values"):
                function(torch.ones(3, 2))


def test_a_missing_value_is_a_nan_until_it_is_dropped():
    series, column = pd.Series([4, None], dtype="Int64"), pa.array([4, None])
    readings = map(reading, [series, column, series.dropna(), column.drop_null()])
    assert [(x.value, x.nan_count) for x in readings] == [(4, 1), (4, 1), (4, 0), (4, 0)]
    assert reading(pd.Series([True, None], dtype="boolean")).nan_count == 1


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e5m2fnuz])
def test_float8_gradients_have_their_norm_and_histogram(dtype):
    model = torch.nn.Linear(2, 2, bias=False).to(dtype)
    model.weight.grad = torch.tensor([[1.0, -2], [2, 4]]).to(dtype)
    sink = Recording()
    with quiet_logger(sinks=[sink]) as log:
        log_module(log, model, 1, histograms=True)
        watch(log, model).gradients(1)
        report = log.flush(1).result()
    gradients = sink.histograms()["Gradients/weight"]
    assert (report["grad_norm"].value, report["grad/total"].value) == (5, 5)
    assert (gradients.count, gradients.min, gradients.max) == (4, -2, 4)


@pytest.mark.parametrize(
    "value",
    [
        ["1.5"],
        b"12",
        [1, None],
        [1, 2j],
        [[1], [2, 3]],
        [torch.ones(1), torch.ones(2)],
        [np.ma.array([1, 2], mask=[0, 1])],
        np.array(["1.5"], object),
        np.ones(2, "timedelta64[ns]"),
        pd.Series(["1", "2"]),
        {1, 2},
        iter([1]),
        collections.UserDict({0: 5}),
        *([torch.zeros(2).view(torch.float4_e2m1fn_x2)] if has(torch="2.8") else []),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_be_read_wrongly_is_refused(value):
    with quiet_logger() as log, pytest.raises(TypeError, match=r"^loss: cannot read .*; \w"):
        log.meter("loss").write(value)


def test_masked_elements_count_nowhere():
    values = np.ma.masked_invalid([[1, np.nan], [4, 8], [np.nan, 3]])
    for weights in None, np.array([1, 3]), [[1], [2], [5]]:
        each = np.broadcast_to(1 if weights is None else weights, values.shape)
        x = reading(values, each if weights is None else weights)
        assert (x.value, x.nan_count) == (pytest.approx(np.ma.average(values, weights=each)), 0)
    assert reading(values, kind="max").value == 8
    assert reading([2, 100], np.ma.array([1, 1], mask=[0, 1])).value == 2
    assert reading(np.ma.masked) is None

    sink = Recording()
    with quiet_logger(sinks=[sink]) as log:
        log.write_each("each", values[:, 0][::-1])
        log.histogram("h", values, 1)
        log.scalar("none", np.ma.masked, 1)
        with pytest.raises(ValueError, match="by itself"):
            log.write({"a": values, "b": values.data}, weight=[1, 3])
        report = log.flush(1).result()
    assert {name: report[name].value for name in report} == {"each/1": 4, "each/2": 1}
    assert (sink.histograms()["h"].count, sink.calls["scalar"], report.alerts) == (4, [], [])


@pytest.mark.parametrize(
    "mapping", [dict, collections.UserDict, types.MappingProxyType, omegaconf.DictConfig]
)
def test_a_nested_mapping_joins_its_names(mapping):
    with quiet_logger() as log:
        log.write("named", 7)
        log.write(mapping({"a": 1.0, "prf": mapping({"p": 0.5, "class": {0: 2}, "no": {}})}))
        log.write("named", mapping({"x": 3}), weight=4)
        report = log.flush(1).result()
    expected = {"a": 1, "prf/p": 0.5, "prf/class/0": 2, "named": 7, "named/x": 3}
    assert {name: report[name].value for name in report} == expected
    assert report["named/x"].weight == 4


def test_a_mapping_that_repeats_a_name_or_holds_itself_changes_nothing():
    loop = {"a": 1}
    loop["left"] = loop["right"] = loop
    with quiet_logger() as log:
        with pytest.raises(ValueError, match="a/b occurs twice"):
            log.write({"a/b": 1, "a": {"b": 2}})
        with pytest.raises(ValueError, match="holds itself"):
            log.write(loop)
        assert list(log.flush(1).result()) == []

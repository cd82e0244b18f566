"""Whoever follows an error's advice gets the right number. NumPy is the reference."""

import numpy as np
import pytest
import torch
from python.advice import follow
from python.definitions import KINDS, expect_reading
from python.recording import quiet_logger, reading

pytestmark = pytest.mark.filterwarnings("ignore")

PADDED = torch.tensor([[1.0, 2, 100, 100], [4, 100, 100, 100]])
MASK = PADDED < 100
ROWS = list(np.ma.array(PADDED.numpy(), mask=~MASK.numpy()))

# Each stands for 1, 2 and 4.
REFUSED = {
    "jagged with holes": lambda: torch.nested.narrow(
        PADDED, 1, torch.tensor([0, 0]), MASK.sum(1), layout=torch.jagged
    ),
    "part of a nested tensor": lambda: torch.nested.nested_tensor(
        [PADDED[0, :2], PADDED[1, :1], PADDED[1]]
    ).narrow(0, 0, 2),
    "masked tensor": lambda: torch.masked.masked_tensor(PADDED, MASK),
    "masked rows": lambda: ROWS,
    "uncoalesced": lambda: torch.sparse_coo_tensor([[0, 1, 2, 2]], [1.0, 2, 3, 1]),
    "quantized": lambda: torch.quantize_per_tensor(PADDED[MASK], 0.5, 3, torch.qint8),
    "complex tensor": lambda: torch.tensor([1j, -2, 4j]).conj(),
    "complex array": lambda: np.array([1j, -2, 4j]),
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_advice_for_a_value_gives_its_elements_and_no_others(name):
    with quiet_logger() as log:
        for kind in KINDS:
            follow(log.meter(kind, kind).write, REFUSED[name]())
        report = log.flush(1).result()
    for kind in KINDS:
        expect_reading(report[kind], [1, 2, 4])


def test_a_nested_tensor_of_one_element_is_refused_too():
    second = torch.nested.nested_tensor([torch.tensor([1.0, 3.0])]).chunk(2, -1)[1]
    with quiet_logger() as log:
        log.write("x", torch.tensor(5.0))  # From the first tensor on, scalars take a shortcut.
        for write in log.meter("x").write, lambda value: log.write("x", value):
            with pytest.raises(TypeError, match="unbind"):
                write(second)
        assert log.flush(1).result()["x"].count == 1


def test_an_export_without_dynamo_is_told_that_it_cannot_write():
    class Model(torch.nn.Module):
        def forward(self, x):
            log.write("x", x)
            return x + 1

    with quiet_logger() as log, pytest.raises(TypeError, match="exported program cannot write"):
        torch.export.export(Model(), (torch.ones(2),), strict=False)


@pytest.mark.parametrize(("kind", "exact"), [("min", 1), ("max", 4), ("last", 7 / 3)])
def test_the_advice_for_a_kind_without_weights_leaves_masked_elements_out(kind, exact):
    with pytest.raises(ValueError, match=r"values\.masked_select\(weight != 0\)"):
        reading(PADDED, MASK, kind)
    assert reading(PADDED.masked_select(MASK != 0), kind=kind).value == pytest.approx(exact)
    assert reading(PADDED.masked_select(0 * MASK != 0), kind=kind) is None


def test_the_advice_for_a_matrix_in_write_each_weighs_batches_by_their_rows():
    batches = np.arange(6.0).reshape(3, 2), np.full((2, 2), 9.0)
    with quiet_logger() as log:
        for batch in batches:
            with pytest.raises(ValueError, match=r"for each row.*their number as the weight"):
                log.write_each("rows", batch)
            for row in batch:
                log.write_each("rows", row)
            log.write_each("means", batch.mean(0), len(batch))
        report = log.flush(1).result()
    for name in "rows", "means":
        assert [report[f"{name}/{i}"].value for i in (0, 1)] == list(np.vstack(batches).mean(0))


def test_masks_deep_in_lists_are_not_dropped():
    with pytest.raises(TypeError, match=r"numpy\.ma\.stack\(values\), inner lists first"):
        reading([ROWS])
    expect_reading(reading(np.ma.stack([np.ma.stack(ROWS)])), [1, 2, 4])

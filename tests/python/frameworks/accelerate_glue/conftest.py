import pytest
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState


@pytest.fixture
def new_accelerator():
    """Makes accelerators as a new process would, and ends them after the test."""
    made = []

    def make(**options):
        AcceleratorState._reset_state(reset_partial_state=True)
        GradientState._reset_state()
        made.append(Accelerator(cpu=True, **options))
        return made[-1]

    yield make
    for accelerator in made:
        accelerator.end_training()


@pytest.fixture
def accelerator(new_accelerator):
    return new_accelerator()

"""Trackers that take their values from torch's writer by patching it."""

import functools
import subprocess
import sys

import pytest
from python.wandb_files import Offline, environment
from rankmeter.compat.tensorboard import SummaryWriter
from torch.utils import tensorboard

# W&B leaves a folder's file for good at the first one that sorts after it, even in a subfolder. So
# the sub-run's name sorts before "events".
SYNCED = """
import wandb
from rankmeter.compat.tensorboard import SummaryWriter

wandb.tensorboard.patch(root_logdir="runs")  # `sync_tensorboard=True` does this, without the root.
with wandb.init(), SummaryWriter("runs/a") as writer:
    for step in 1, 2:
        writer.add_scalar("loss", step / 2, step)
        writer.add_scalars("acc/pair", {"x": step}, step)
"""


def test_wandb_syncs_the_folder_and_its_sub_runs(tmp_path):
    command = sys.executable, "-c", SYNCED
    subprocess.run(command, env=environment(tmp_path), cwd=tmp_path, check=True)
    rows = Offline(tmp_path).rows
    for name, values in {"a/loss": [0.5, 1], "a/acc_pair_x/acc/pair": [1, 2]}.items():
        assert [row[name] for row in rows if name in row] == values
    assert len(list(tmp_path.glob("runs/a/*tfevents*"))) == 1


@pytest.mark.parametrize("disguise", [functools.wraps, lambda _: lambda patch: patch])
def test_a_tracker_that_listens_to_torchs_events_is_warned_of(tmp_path, monkeypatch, disguise):
    patch = disguise(tensorboard.FileWriter.add_event)(lambda *arguments: None)
    monkeypatch.setattr(tensorboard.FileWriter, "add_event", patch)
    with pytest.warns(UserWarning, match="will not see") as caught:
        SummaryWriter(tmp_path).close()
    assert [warning.filename for warning in caught] == [__file__]

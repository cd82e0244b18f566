"""Trains on two ranks that a notebook starts, with a callback that was made before them."""

import sys

import rig
from accelerate import notebook_launcher


def train(dir, callback):
    trainer = rig.trainer(dir, callback)
    trainer.train()
    if trainer.is_world_process_zero():
        rig.check_figures(dir, trainer)
    trainer.evaluate()


if __name__ == "__main__":
    dir, port = sys.argv[1:]
    notebook_launcher(train, (dir, rig.callback(dir)), num_processes=2, use_port=port)

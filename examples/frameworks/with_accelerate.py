"""An Accelerate script with rankmeter's one line. It fits a small network to random data.

python with_accelerate.py runs/a
accelerate launch with_accelerate.py runs/a
"""

import sys

import rankmeter.accelerate
import torch
from accelerate import Accelerator
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, TensorDataset

EPOCHS = 4


def loader_of(size: int) -> DataLoader:
    x = torch.randn(size, 8)
    return DataLoader(TensorDataset(x, x[:, :1] * x[:, 1:2]), batch_size=16)


def main(dir: str) -> None:
    torch.manual_seed(0)
    accelerator = Accelerator(gradient_accumulation_steps=2)
    rankmeter.accelerate.attach(accelerator, dir, every=20)

    model = nn.Sequential(nn.Linear(8, 64), nn.GELU(), nn.Linear(64, 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    model, optimizer, training, validation = accelerator.prepare(
        model, optimizer, loader_of(1600), loader_of(320)
    )
    config = {"lr": 0.02, "max_train_steps": EPOCHS * len(training) // 2}
    accelerator.init_trackers("example", config=config)

    for _ in range(EPOCHS):
        model.train()
        for x, y in training:
            with accelerator.accumulate(model):
                loss = mse_loss(model(x), y)
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
            accelerator.log({"train/loss": loss})  # No gather, and no item().
        model.eval()
        with torch.no_grad():
            for x, y in validation:
                accelerator.log({"val/loss": mse_loss(model(x), y)})
    accelerator.end_training()


if __name__ == "__main__":
    main(sys.argv[1])

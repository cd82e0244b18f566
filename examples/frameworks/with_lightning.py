"""Fits a line with Lightning on two ranks, and logs the means over both.

python examples/frameworks/with_lightning.py runs/lightning
rankmeter show runs/lightning
"""

import sys

import lightning
import torch
from rankmeter.lightning import RankmeterCallback
from torch.utils.data import DataLoader, TensorDataset


class Regression(lightning.LightningModule):
    def __init__(self, lr=0.01):
        super().__init__()
        self.save_hyperparameters()
        self.line = torch.nn.Linear(8, 1)

    def loss(self, batch):
        x, y = batch
        return torch.nn.functional.mse_loss(self.line(x), y)

    def training_step(self, batch, batch_idx):
        loss = self.loss(batch)
        self.log("train/loss", loss)  # No sync_dist.
        return loss

    def validation_step(self, batch, batch_idx):
        self.log("val/loss", self.loss(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.hparams.lr)


def loader(size):
    x = torch.randn(size, 8)
    return DataLoader(TensorDataset(x, x.sum(1, keepdim=True)), batch_size=16)


if __name__ == "__main__":
    lightning.seed_everything(0)
    trainer = lightning.Trainer(
        callbacks=[RankmeterCallback(sys.argv[1], every=25)],
        accelerator="cpu",
        devices=2,
        max_epochs=2,
        logger=False,
        enable_progress_bar=False,
        enable_checkpointing=False,
    )
    trainer.fit(Regression(), loader(1600), loader(400))

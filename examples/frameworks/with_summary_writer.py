"""A loop that was written for torch's SummaryWriter. Only the import has changed.

python examples/frameworks/with_summary_writer.py runs/a && rankmeter show runs/a
"""

import sys

import torch
from rankmeter.compat.tensorboard import SummaryWriter  # Was torch.utils.tensorboard.


def main(dir: str) -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Linear(16, 1, device=device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

    with SummaryWriter(dir) as writer:
        writer.add_text("task", "Learn the **sum** of 16 numbers.")
        for step in range(1, 101):
            inputs = torch.randn(64, 16, device=device)
            loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

            writer.add_scalar("train/loss", loss, step)  # No .item(), so no wait for the GPU.
            if step % 20 == 0:
                writer.add_histogram("weight", model.weight, step)
                writer.add_image("weight/map", model.weight.view(4, 4), step, dataformats="HW")
        writer.add_hparams({"lr": 0.05}, {"final/loss": loss})


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "runs/summary_writer")

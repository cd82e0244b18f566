"""Fine-tunes a language model under FSDP2, compiled and with checkpointing, and watches each block.

    pip install transformers
    torchrun --standalone --nproc-per-node 2 examples/pytorch/finetune.py --dir runs/gpt2
    torchrun --standalone --nproc-per-node 2 examples/pytorch/finetune.py --nan-at 25:1:3

The second run plants a NaN at step 25, on rank 1, in block 3. It uses GPUs if each rank can have
one, and otherwise the CPU.
"""

import argparse
import itertools
import os
from pathlib import Path

import rankmeter
import torch
import torch.distributed as dist
import transformers
from rankmeter.torch import watch
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.fsdp import fully_shard


def step_rank_and_block(text: str) -> tuple[int, int, int]:
    step, rank, block = text.split(":")
    return int(step), int(rank), int(block)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--dir", type=Path, default="runs/finetune", help="where to log")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--text", type=Path, help="a file to learn; by default, times tables")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--every", type=int, default=10, help="steps in a window")
    parser.add_argument("--batch", type=int, default=2, help="passages for each rank and step")
    parser.add_argument("--length", type=int, default=64, help="tokens in a passage")
    parser.add_argument("--backend", default="inductor", help="for torch.compile")
    parser.add_argument(
        "--nan-at", type=step_rank_and_block, metavar="STEP:RANK:BLOCK", help="plant a NaN there"
    )
    return parser.parse_args()


def join_job() -> torch.device:
    """Starts torch.distributed, and selects this rank's device."""
    if torch.cuda.device_count() < int(os.environ["LOCAL_WORLD_SIZE"]):
        dist.init_process_group("gloo")
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    return device


def load_passages(args: argparse.Namespace) -> torch.Tensor:
    """The text's tokens, with one passage in each row."""
    tables = (f"{a} times {b} is {a * b}." for a, b in itertools.product(range(1, 31), repeat=2))
    text = args.text.read_text() if args.text else " ".join(tables)
    tokens = transformers.AutoTokenizer.from_pretrained(args.model)(text, verbose=False).input_ids
    if len(tokens) < args.length:
        raise SystemExit(f"The text has {len(tokens)} tokens, and a passage takes {args.length}.")
    return torch.tensor(tokens).unfold(0, args.length, args.length)


def add_factor(block: nn.Module, device: torch.device) -> torch.Tensor:
    """Puts a factor of 1 inside the block. Every block needs one, as they share their graph."""
    factor = torch.ones((), device=device)
    block.mlp.register_forward_hook(lambda module, inputs, output: output * factor)
    return factor


def parallelize(
    model: nn.Module, blocks: nn.ModuleList, device: torch.device, backend: str
) -> None:
    mesh = dist.device_mesh.init_device_mesh(device.type, (dist.get_world_size(),))
    for index, block in enumerate(blocks):
        blocks[index] = torch.compile(checkpoint_wrapper(block), fullgraph=True, backend=backend)
        fully_shard(blocks[index], mesh=mesh)
    fully_shard(model, mesh=mesh)


def main() -> None:
    args = parse_arguments()
    transformers.logging.disable_progress_bar()
    device = join_job()
    passages = load_passages(args)
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    blocks = next(module for module in model.modules() if isinstance(module, nn.ModuleList))
    factors = [add_factor(block, device) for block in blocks] if args.nan_at else []
    parallelize(model.train(), blocks, device, args.backend)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    torch.manual_seed(dist.get_rank())

    with rankmeter.Logger(args.dir, every=args.every, total_steps=args.steps) as log:
        watcher = watch(log, model)
        log.progress(samples=args.batch * log.world_size)
        for step in range(1, args.steps + 1):
            rows = torch.randint(len(passages), (args.batch,))
            log.note(f"passages {rows.tolist()}")
            tokens = passages[rows].to(device, non_blocking=True)
            if args.nan_at and args.nan_at[:2] == (step, log.rank):
                factors[args.nan_at[2]].fill_(torch.nan)

            logits = model(tokens, use_cache=False).logits
            loss = nn.functional.cross_entropy(
                logits[:, :-1].flatten(0, 1), tokens[:, 1:].flatten()
            )
            optimizer.zero_grad()
            loss.backward()
            watcher.gradients()
            optimizer.step()

            log.write("train/loss", loss)
            log.step(step)

    if dist.get_rank() == 0:
        print(f"See each block's curves: tensorboard --logdir {args.dir}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

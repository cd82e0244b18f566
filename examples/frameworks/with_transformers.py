"""Teaches a tiny Llama to count, with transformers' Trainer. One line logs it.

python examples/frameworks/with_transformers.py runs/hf
torchrun --nproc-per-node 2 examples/frameworks/with_transformers.py runs/hf
"""

import sys

import torch
from rankmeter.transformers import RankmeterCallback
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments, set_seed


def counting(samples: int) -> list[dict[str, torch.Tensor]]:
    rows = (torch.randint(64, (samples, 1)) + torch.arange(16)) % 64
    return [{"input_ids": row, "labels": row} for row in rows]


def main(dir: str) -> None:
    set_seed(0)
    config = LlamaConfig(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
    arguments = TrainingArguments(
        output_dir=f"{dir}/checkpoints",
        max_steps=40,
        learning_rate=0.01,
        gradient_accumulation_steps=2,
        eval_strategy="steps",
        eval_steps=20,
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        disable_tqdm=True,
        # Both make the Trainer wait for the device, and rankmeter needs neither.
        logging_strategy="no",
        logging_nan_inf_filter=False,
    )
    trainer = Trainer(
        LlamaForCausalLM(config),
        arguments,
        train_dataset=counting(512),
        eval_dataset=counting(64),
        callbacks=[RankmeterCallback(dir, every=10, watch=True)],
    )
    trainer.train()
    trainer.predict(counting(64))
    trainer.accelerator.end_training()


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "runs/hf")

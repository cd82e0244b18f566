"""Watching a model over real processes."""

import re

import pytest
import readers
import tokenizers
import transformers
from launching import ROOT, TORCHRUN, run

JOB = ROOT / "tests/python/jobs/with_watch.py"


def test_every_rank_of_a_job_passes_its_checks(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")
    run(TORCHRUN, JOB, tmp_path)
    checks = re.findall(r"^def (check_\w+)", JOB.read_text(), re.MULTILINE)
    assert checks
    assert all((tmp_path / f"{check}.{rank}").exists() for check in checks for rank in range(4))


def save_tiny_model(folder):
    """GPT-2 with three blocks, random weights and a token for each byte."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate([*alphabet, "<|endoftext|>"])}
    transformers.GPT2Tokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    config = transformers.GPT2Config(
        vocab_size=257, n_embd=16, n_layer=3, n_head=2, bos_token_id=256, eos_token_id=256
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)


@pytest.mark.needs(torch="2.16")
def test_the_example_plots_each_block_and_names_the_one_with_the_nan(tmp_path):
    save_tiny_model(tmp_path / "model")
    dir = tmp_path / "run"
    options = ["--model", tmp_path / "model", "--dir", dir, "--steps", 6, "--every", 2]
    options += ["--length", 8, "--backend", "aot_eager", "--nan-at", "5:1:1"]
    script = ROOT / "examples/pytorch/finetune.py"
    output = run(TORCHRUN, script, *options, RANKS_PER_NODE=2, HF_HUB_OFFLINE=1)

    first = next(line for line in output.splitlines() if "first nan" in line)
    assert re.search(r"step 5 on rank 1 .*transformer\.h\.1 made it in the forward pass", first)
    curves = readers.scalars(dir)
    for block in range(3):
        module = f"transformer.h.{block}"
        weight = f"{module}.mlp.c_fc.weight"
        for tag in (
            f"output/{module}",
            f"output_grad/{module}",
            f"grad/{weight}",
            f"weight/{weight}",
        ):
            assert [step for step, value in curves[tag] if value > 0][:2] == [2, 4], tag

"""A tiny GPT-2 with random weights."""

import math

import pytest
import torch
from python.versions import WRITES_IN_GRAPHS
from python.watching.activations.rig import Watched, expected
from transformers import GPT2Config, GPT2LMHeadModel

pytestmark = pytest.mark.filterwarnings("ignore")

PATHS = [f"transformer.{name}" for name in ("wte", "wpe", "drop", "h.0", "h.1", "ln_f")]
PATHS += ["lm_head"]
IDS = torch.arange(12).view(2, 6)
MASK = (IDS != 11).long()


def gpt2(attention="sdpa"):
    torch.manual_seed(0)
    sizes = {"n_layer": 2, "n_head": 2, "n_embd": 8, "n_positions": 8, "vocab_size": 16}
    dropouts = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    tokens = {"bos_token_id": 0, "eos_token_id": 0}
    config = GPT2Config(**sizes, **dropouts, **tokens, attn_implementation=attention)
    model = GPT2LMHeadModel(config).train()
    model.loss_type = "ForCausalLM"  # Or it logs a warning, which breaks the graph.
    return model


def train(model, **options):
    model(input_ids=IDS, attention_mask=MASK, labels=IDS, **options).loss.backward()


@pytest.mark.parametrize("how", ["sdpa", "eager", "reentrant", "checkpointed", "compiled"])
def test_blocks_are_drawn_and_blamed(how):
    attention = "eager" if how == "eager" else "sdpa"
    model = run = gpt2(attention)
    if how in ("reentrant", "checkpointed"):
        model.gradient_checkpointing_enable({"use_reentrant": how == "reentrant"})
    if how == "compiled":
        run = torch.compile(model, backend="aot_eager", fullgraph=WRITES_IN_GRAPHS)
    with Watched(run) as watched:
        train(run)
        assert watched.figures() == expected(gpt2(attention), PATHS, train)
        with torch.no_grad():
            model.transformer.h[1].mlp.c_fc.bias[0] = math.nan
        train(run)
        assert watched.origin() == ("transformer.h.1", "forward")


def test_hidden_states_and_generation_add_nothing():
    model = gpt2("eager")
    with Watched(model) as watched:
        train(model, output_hidden_states=True, output_attentions=True)
        model.eval().generate(IDS, attention_mask=MASK, max_new_tokens=2)
        assert watched.figures() == expected(gpt2("eager"), PATHS, train)


def test_the_models_own_loss_is_told_from_the_programs():
    model = gpt2()
    with Watched(model) as watched:
        (model(IDS, labels=IDS).loss * math.nan).backward()
        assert watched.origin() == ("loss", "backward")
        (model(IDS).logits * math.nan).sum().backward()
        assert watched.origin() == ("loss", "backward")
        model.loss_function = lambda logits, *_, **__: (logits * 0).sqrt().sum()
        train(model)
        assert watched.origin() == ("", "backward")

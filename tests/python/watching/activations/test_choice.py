"""Which modules get meters."""

import pytest
import torch
from python.watching.activations.rig import DRAWN, Model, Watched, batch, train
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper


def drawn(model, **options):
    with Watched(model, **options) as watched:
        train(model)
        names = watched.figures()
    return sorted(name.removeprefix("output/") for name in names if name.startswith("output/"))


class Shell(nn.Module):
    def __init__(self, forward, **children):
        super().__init__()
        self.run = forward
        for name, child in children.items():
            self.add_module(name, child)

    def forward(self, x):
        return self.run(self, x)


def test_by_default_containers_and_what_holds_them_are_opened_and_members_are_not():
    assert drawn(Model()) == DRAWN
    member = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
    parts = nn.ModuleDict({"first": nn.Linear(3, 3), "rest": nn.ModuleList([member])})
    inner = Shell(lambda m, x: m.parts.rest[0](m.parts.first(x)), parts=parts)
    outer = Shell(lambda m, x: m.inner(x), inner=inner)
    model = Shell(lambda m, x: m.outer(x), outer=outer)
    assert drawn(model) == ["outer.inner.parts.first", "outer.inner.parts.rest.0"]


def test_by_default_the_objects_of_torchmetrics_are_left_out():
    import torchmetrics

    def forward(model, x):
        model.mean(x.detach())
        return model.layer(x)

    assert drawn(Shell(forward, layer=nn.Linear(3, 3), mean=torchmetrics.MeanMetric())) == ["layer"]


def test_a_sequential_model_gives_its_members():
    model = nn.Sequential(nn.Sequential(nn.Tanh(), nn.Tanh()), Model())
    assert drawn(model) == ["0.0", "0.1", "1"]


def test_a_parametrization_is_no_container():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))
    assert drawn(Shell(lambda m, x: m.layer(x), layer=layer)) == ["layer"]


@pytest.mark.parametrize(
    ("patterns", "paths"),
    [
        (["body.layers.*"], DRAWN[1:4]),
        (["body.layers"], DRAWN[1:4]),
        (["head"], ["head"]),
        (["*.norm"], [f"{layer}.norm" for layer in DRAWN[1:4]]),
        (["body", "body.layers.[02]"], ["body", "body.layers.0", "body.layers.2"]),
        (["*"], ["body", "head"]),
        ([], []),
    ],
)
def test_patterns_choose_their_outermost_matches(patterns, paths):
    assert drawn(Model(), modules=patterns) == paths


def test_a_mistake_in_the_patterns_is_named_and_leaves_no_hook():
    model = Model()
    with pytest.raises(ValueError, match=r"'layers\.\*' matches no module.*'body\.layers"):
        Watched(model, modules=["head", "layers.*"])
    assert not any(module._forward_hooks for module in model.modules())


def test_a_module_with_two_names_has_the_first_and_is_found_by_either():
    layer = nn.Linear(3, 3)
    model = Shell(lambda m, x: m.b(m.a(x)), a=layer, b=layer)
    for patterns in None, ["b"]:
        with Watched(model, modules=patterns) as watched:
            train(model)
            counts = {name: count for name, (count, _) in watched.figures().items()}
        assert counts == dict.fromkeys(["output/a", "output_grad/a"], 2 * batch().numel())


def test_names_do_not_change_with_wrapping_and_take_the_watchs_name():
    model = Model()
    model.body.layers[1] = checkpoint_wrapper(model.body.layers[1])
    assert drawn(nn.DataParallel(model), name="gen") == [f"gen.{path}" for path in DRAWN]


@pytest.mark.filterwarnings("ignore")
def test_a_scripted_part_is_watched_from_outside():
    model = Shell(
        lambda m, x: m.part(x), part=torch.jit._script.script(nn.Sequential(nn.Linear(3, 3)))
    )
    assert drawn(model) == ["part"]

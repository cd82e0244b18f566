"""Pickles that released versions wrote must load, with all that they held, for good."""

import dataclasses
import pickle
import pickletools

import pytest
import rankmeter
from end_to_end.compatibility.samples import PRESETS, STORED, describe, make

PICKLES = sorted(STORED.glob("*/pickles/*.pickle"))


def load(name):
    return pickle.loads((STORED / "1.0/pickles" / f"{name}.pickle").read_bytes())


@pytest.fixture(scope="module")
def fresh():
    return make(STORED / "1.0/run")


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_pickle_holds_what_it_did_and_has_every_newer_member(path, fresh):
    lines = path.with_name("contents.txt").read_text().splitlines()
    held = {line for line in lines if line.split()[0].split(".")[0].split("[")[0] == path.stem}
    loaded = pickle.loads(path.read_bytes())
    assert held
    assert held - set(describe(loaded, path.stem)) == set()
    assert type(loaded) is type(fresh[path.stem])
    assert set(dir(fresh[path.stem])) - set(dir(loaded)) == set()


def test_new_pickles_name_only_public_modules(fresh):
    for name, sample in fresh.items():
        if name != "WandbSink-with-run":  # Its run is held by a private class.
            words = [word for _, word, _ in pickletools.genops(pickle.dumps(sample))]
            modules = [word for word in words if str(word).startswith("rankmeter")]
            assert modules, name
            assert not [module for module in modules if "._" in module], name


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_keeps_its_settings(name):
    state = load(f"Preset-{name}").__getstate__()
    assert state == rankmeter.Preset(name).__getstate__() | PRESETS[name]


def test_a_preset_gives_defaults_to_the_settings_that_its_pickle_lacks():
    preset = rankmeter.Preset.__new__(rankmeter.Preset)
    preset.__setstate__({"name": "mmf", "json": True, "of_a_later_version": 1})
    assert preset.__getstate__() == rankmeter.Preset("mmf", json=True).__getstate__()


def test_a_run_gives_defaults_to_the_fields_that_its_pickle_lacks():
    @dataclasses.dataclass(frozen=True)
    class LaterRun(rankmeter.Run):
        later_rows: list = dataclasses.field(default_factory=list)
        later_number: int = 7

    run = LaterRun.__new__(LaterRun)
    run.__setstate__(vars(load("Run")))
    assert (run.later_rows, run.later_number, run.series("fid")) == ([], 7, {4: 31.5})


def test_a_wandb_sink_still_sends_to_its_run():
    sink, rows = load("WandbSink-with-run")
    with rankmeter.Logger(every=1, console=False, sinks=[sink, load("Sink")]) as log:
        log.write("loss", 2.5)
        log.step(1)
    assert rows == [{"loss": 2.5, "update": 1}]


def test_errors_keep_their_messages():
    assert str(load("FormatError")) == "runs/a/metrics.jsonl, line 1: expected a JSON object"
    assert "first at step 2 on rank 0 (node0)" in str(load("NonFiniteError"))


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/handles.pickle")), ids=lambda path: path.parent.name
)
def test_the_handles_in_a_pickled_model_load_and_do_nothing(path):
    with pytest.warns(RuntimeWarning, match="drops what it is given"):
        log, meter, timer, flush, watcher = pickle.loads(path.read_bytes())
    with timer:
        log.write("loss", 1)
        meter.write(1)
        watcher.gradients()
    assert (meter.name, meter.kind, meter.each_step, meter.spike) == ("loss", "rms", True, 6)
    assert flush.result()["loss"].value == 2

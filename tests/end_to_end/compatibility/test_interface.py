"""Each line of a release's interface.txt must still hold. interface.py says what they mean."""

import argparse

import pytest
import rankmeter
from end_to_end.compatibility import interface
from end_to_end.compatibility.samples import STORED
from launching import BIN, ROOT


@pytest.fixture(scope="module")
def facts():
    with pytest.MonkeyPatch.context() as environment:
        environment.delenv("FASHION_MNIST", raising=False)  # It replaces a default.
        return interface.facts(ROOT, BIN)


@pytest.mark.parametrize(
    "listing", sorted(STORED.glob("*/interface.txt")), ids=lambda path: path.parent.name
)
def test_nothing_that_a_release_offered_has_gone_or_changed(listing, facts):
    lost = [fact for fact in listing.read_text().splitlines() if fact not in facts]
    assert not lost, "\n".join(["These no longer hold:", *lost])


def test_write_takes_a_name_or_a_mapping_and_its_weight_is_1_by_default():
    with rankmeter.Logger(console=False) as log:
        log.write("a", 1)
        log.write({"b": 1})
        log.write({"c": 1}, weight=3)
        report = log.flush(1).result()
    assert {name: report[name].weight for name in report} == {"a": 1, "b": 1, "c": 3}


@pytest.mark.parametrize(
    "kind", ["mean", "sum", "min", "max", "last", "rms", "std", "norm", "rate"]
)
def test_the_released_kinds_keep_their_words(kind):
    with rankmeter.Logger(console=False) as log:
        log.meter("a", kind=kind).write(1)
        assert log.flush(1).result()["a"].kind == kind


@pytest.mark.parametrize(
    ("option", "word"),
    [
        *(("on_nonfinite", word) for word in ("warn", "raise")),
        *(("transport", word) for word in ("auto", "host")),
        *(("preset", word) for word in ("vissl", "core-pytorch-utils", "mmf", "imaginaire")),
    ],
)
def test_the_options_of_1_0_keep_their_words(option, word):
    with rankmeter.Logger(console=False, **{option: word}) as log:
        log.write("loss", 2)
        assert log.flush(1).result()["loss"].value == 2


def test_nccl_is_still_a_transport_and_needs_a_device():
    with pytest.raises(RuntimeError, match="NCCL"):
        rankmeter.Logger(console=False, transport="nccl", device="cpu")


@pytest.mark.parametrize(
    ("later", "holds"),
    [
        (lambda a, b=1, new=0, *, newer=0, c=2: None, True),
        (lambda a, b=1: None, False),
        (lambda a, b=9, *, c=2: None, False),
        (lambda a, new=0, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda renamed, b=1, *, c=2: None, False),
        (lambda a, b=1, *, c=2, required: None, False),
    ],
)
def test_a_function_may_only_gain_optional_arguments(later, holds):
    released = set(interface.function_facts("f", lambda a, b=1, *, c=2: None))
    assert (released <= set(interface.function_facts("f", later))) == holds


@pytest.mark.parametrize(
    ("later", "holds"),
    [
        ({"--steps": {"default": 5}, "--new": {}}, True),
        ({"--steps": {"default": 6}}, False),
        ({"--renamed": {"default": 5}}, False),
        ({"--steps": {"default": 5}, "--new": {"required": True}}, False),
    ],
)
def test_a_command_may_only_gain_optional_flags(later, holds):
    def facts_of(flags):
        parser = argparse.ArgumentParser()
        for flag, settings in flags.items():
            parser.add_argument(flag, **settings)
        return set(interface.parser_facts("command", parser))

    assert (facts_of({"--steps": {"default": 5}}) <= facts_of(later)) == holds


@pytest.mark.parametrize(
    ("later", "holds"),
    [
        ("void f(int renamed,\n  Seconds b = Seconds(3), bool c = true);", True),
        ("void f(int a, Seconds b = Seconds(4));", False),
        ("void f(int a, Seconds b);  // void f(int a, Seconds b = Seconds(3));", False),
    ],
)
def test_a_cpp_default_may_not_change(later, holds):
    released = set(interface.default_argument_facts("void f(int a, Seconds b = Seconds(3));"))
    assert (released <= set(interface.default_argument_facts(later))) == holds


@pytest.mark.parametrize(
    ("later", "holds"),
    [
        ("int rankmeter_f(const char* renamed,\n  int64_t b);\nvoid rankmeter_g(void);", True),
        ("int rankmeter_f(const char* a, int32_t b);", False),
        ("void rankmeter_f(const char* a, int64_t b);", False),
        ("/*\nint rankmeter_f(const char* a, int64_t b); */", False),
    ],
)
def test_a_c_function_may_not_change(later, holds):
    released = set(interface.c_function_facts("int rankmeter_f(const char* a, int64_t b);"))
    assert (released <= set(interface.c_function_facts(later))) == holds

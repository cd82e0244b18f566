"""Incidents in `read`, and the alerts that they stand for."""

import pickle

import pytest
import rankmeter
from python.reading.lines import (
    alert,
    append,
    incident,
    marker,
    nonfinite,
    report,
)
from rankmeter._cli.messages import alert_message, stored_incident
from rankmeter._reading.history import load


def alerts(dir, metrics, lines=()):
    append(dir, *metrics)
    append(dir, *lines, file="alerts.jsonl")
    return [(row["meter"], row["step"], row["rank"]) for row in rankmeter.read(dir).alerts]


def test_incidents_are_dicts_in_the_order_told_and_a_resume_drops_the_later(tmp_path):
    append(tmp_path, incident("of_a_later_version", 9, [1, 2], "data"), incident("stall", 3))
    append(tmp_path, incident("stall", 11), marker(10), incident("lost", 12))
    first, *others = rankmeter.read(tmp_path).incidents
    assert first == {
        "kind": "of_a_later_version",
        "step": 9,
        "time": 1000.0,
        "ranks": [1, 2],
        "host": "node12",
        "name": "data",
        "note": "",
        "message": "a of_a_later_version",
    }
    assert [(row["kind"], row["step"]) for row in others] == [("stall", 3), ("lost", 12)]


@pytest.mark.parametrize("damage", [{"ranks": 3}, {"ranks": ["3"]}, {"nan_count": None}])
def test_a_malformed_incident_is_named_by_its_line(tmp_path, damage):
    line = incident("stall", 1)
    line["incident"] |= damage
    append(tmp_path, line)
    with pytest.raises(ValueError, match=r"line 1: .* of the incident must be"):
        rankmeter.read(tmp_path)


def test_the_record_has_a_repr_a_pickle_and_its_message_as_text(tmp_path):
    append(tmp_path, incident("stall", 3, [1, 2]))
    (row,) = rankmeter.read(tmp_path).incidents
    record = pickle.loads(pickle.dumps(stored_incident(row)))
    assert type(record) is rankmeter.Incident
    fields = {key: getattr(record, key) for key in row}
    assert fields | {"message": record.message()} == row
    assert str(record) == "a stall"
    assert repr(record).startswith("Incident(kind='stall', step=3, time=1000.0, ranks=[1, 2], ")


def origin(module, phase):
    return {"module": module, "phase": phase, "followed": 2, "rank_uncertain": phase == "gradient"}


def test_watched_models_give_one_alert_in_a_window_whichever_meter_a_rank_names(tmp_path):
    infected = nonfinite(7, "grad/w", rank=0, **origin("w", "gradient"))
    given = nonfinite(7, "output/a", rank=1, **origin("input", "input"))
    maker = nonfinite(7, "output/b", rank=2, **origin("b", "forward"))
    assert alerts(tmp_path, [infected, given, maker]) == [("output/b", 7, 2)]
    assert "b made it in the forward pass" in alert_message(rankmeter.read(tmp_path).alerts[0])
    chosen = alert(7, "output/c") | origin("c", "forward")
    assert alerts(tmp_path, [report(50, {})], [chosen]) == [("output/c", 7, 5)]


def test_an_origin_that_lacks_a_member_is_named_by_its_line(tmp_path):
    append(tmp_path, report(1, {}))
    append(tmp_path, alert(1) | {"phase": "forward"}, file="alerts.jsonl")
    with pytest.raises(ValueError, match=r"line 1: 'module' must be"):
        rankmeter.read(tmp_path)


def test_a_nan_whose_window_never_ended_is_an_alert_like_any_other(tmp_path):
    metrics = [report(50, {}), nonfinite(99, note="shard 7")]
    assert alerts(tmp_path, metrics, [alert(7)]) == [("loss", 7, 5), ("loss", 99, 5)]
    ended, early = rankmeter.read(tmp_path).alerts
    assert early == ended | {"step": 99, "nan_count": 1, "note": "shard 7"}


@pytest.mark.parametrize("late", [False, True])
def test_a_nan_whose_window_ended_is_one_alert_whenever_its_incident_came(tmp_path, late):
    metrics = [report(50, {}), report(100, {}), report(150, {})]
    metrics.insert(3 if late else 1, nonfinite(99))
    assert alerts(tmp_path, metrics, [alert(149), alert(99)]) == [("loss", 99, 5), ("loss", 149, 5)]
    assert rankmeter.read(tmp_path).alerts[0]["nan_count"] == 3


def test_a_nan_that_stays_is_an_alert_in_each_window(tmp_path):
    metrics = [nonfinite(50), report(50, {}), nonfinite(51, time=1001.0)]
    assert alerts(tmp_path, metrics, [alert(50)]) == [("loss", 50, 5), ("loss", 51, 5)]


def test_several_ranks_give_one_alert_with_the_earliest_step(tmp_path):
    metrics = [nonfinite(8, rank=0), nonfinite(7, rank=3), nonfinite(7, rank=2)]
    assert alerts(tmp_path, metrics) == [("loss", 7, 2)]
    (row,) = rankmeter.read(tmp_path).alerts
    assert (row["ranks_affected"], row["nan_count"]) == (3, 3)


def test_a_partial_window_gives_way_to_an_earlier_origin(tmp_path):
    metrics = [nonfinite(7, rank=1), report(10, {}, partial=True)]
    assert alerts(tmp_path, metrics, [alert(9)]) == [("loss", 7, 1)]


def test_a_whole_window_knows_the_step_where_steps_advance_by_tens(tmp_path):
    assert alerts(tmp_path, [nonfinite(21), report(50, {})], [alert(30)]) == [("loss", 30, 5)]


def test_a_validation_that_repeats_a_step_gives_one_alert(tmp_path):
    metrics = [report(50, {}), nonfinite(51, time=1001.0), report(50, {}, time=1002.0)]
    assert alerts(tmp_path, metrics, [alert(50)]) == [("loss", 50, 5)]


@pytest.mark.parametrize("ended", [False, True])
def test_a_cause_stays_before_its_effects(tmp_path, ended):
    names = [f"act/{i}" for i in range(3, 32)]
    metrics = [nonfinite(7, name) for name in names] + [report(10, {})] * ended
    lines = [alert(7, name) for name in names] * ended
    assert [name for name, *_ in alerts(tmp_path, metrics, lines)] == names


@pytest.mark.parametrize(("resume_step", "steps"), [(50, [100]), (99, [99, 100]), (None, [100])])
def test_a_job_that_died_of_a_nan_does_not_share_a_window_with_its_next_start(
    tmp_path, resume_step, steps
):
    metrics = [report(50, {}), nonfinite(99), marker(resume_step), nonfinite(100), report(100, {})]
    assert [step for _, step, _ in alerts(tmp_path, metrics, [alert(100)])] == steps


def test_alerts_stay_with_their_own_start(tmp_path):
    metrics = [marker(0), nonfinite(7), report(10, {}), marker(8), nonfinite(9)]
    assert alerts(tmp_path, metrics, [alert(7), marker(8)]) == [("loss", 7, 5), ("loss", 9, 5)]


def test_thousands_of_alerts_are_summed_up_as_their_list_has_them(tmp_path):
    names, steps = ["b", "a", "c"], range(10, 10_000, 10)
    for step in steps:
        append(tmp_path, nonfinite(step - 9), nonfinite(step - 9, "a"), report(step, {}, 1001.0))
    lines = [alert(step - 9, name) for step in steps for name in names]
    append(tmp_path, *lines, marker(9000), file="alerts.jsonl")
    append(tmp_path, marker(9000))
    history = load(tmp_path)
    rows = history.run().alerts
    assert [(row["step"], row["meter"]) for row in rows] == [
        (step - 9, name) for step in steps[:900] for name in [*names, "loss"]
    ]
    assert history.alert_summaries() == [
        (row, 900, 8991, row["meter"] == "loss") for row in rows[:4]
    ]
    assert len(history.run().incidents) == 1800

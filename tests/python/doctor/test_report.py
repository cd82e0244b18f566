"""The report of a job that is too large to start here."""

import pytest
from rankmeter._cli.doctor import comparison, report
from rankmeter._cli.doctor.chart import Chart


@pytest.fixture
def charts():
    facts = {"rankmeter": "1.0", "driver": "580"}
    return [Chart(r, f"gpu{r // 8:03}.lab", dict(facts), card=str(r)) for r in range(1004)]


def test_equal_hosts_are_one_group(charts):
    assert comparison.placement(charts) == "gpu[000-124].lab: 8 ranks each; gpu125.lab: 4 ranks"
    assert (comparison.differences(charts), comparison.findings(charts)) == ({}, [])


def test_the_ranks_that_differ_are_named(charts):
    for chart in charts[16:32]:
        chart.facts["driver"] = "535"
    assert comparison.differences(charts) == {
        "driver": [
            "ranks 0-15, 32-1003 (gpu[000-001,004-125].lab): 580",
            "ranks 16-31 (gpu[002-003].lab): 535",
        ]
    }
    assert report.ending(comparison.findings(charts))[-1] == "1 warning."


def test_rows_line_up_under_the_longest_label():
    assert report.rows({"driver": ["a", "b"], "LD_LIBRARY_PATH": "c"}) == [
        "  driver           a",
        "                   b",
        "  LD_LIBRARY_PATH  c",
    ]


def test_another_rankmeter_is_a_failure(charts):
    charts[7].facts["rankmeter"] = "0.9"
    assert report.ending(comparison.findings(charts))[-1] == "1 failure."


def test_it_stays_short_when_every_rank_differs(charts):
    for chart in charts:
        chart.host = f"{chart.rank:x}-\x1b-{chart.rank % 7}"
        chart.card = str(chart.rank // 2)
        chart.facts["driver"] = str(chart.rank)
        chart.fail(f"fault {chart.rank} " + "long " * 1000)
    lines = report.ending(comparison.findings(charts))
    assert lines[-1] == "1004 failures and 2 warnings."
    lines += [comparison.placement(charts), *comparison.differences(charts)["driver"]]
    assert len(lines) < 200 and max(map(len, lines)) < 200

"""A few seeds of each row of the table. `make bench ROWS=findings` runs it in full."""

from job_table import HEALTHY, TROUBLES, is_right


def count_wrong(runs_dir, rows, seeds):
    cases = [(row, seed) for row in rows for seed in range(1 if "64" in row else seeds)]
    return [case for case in cases if not is_right(runs_dir, *case, most_steps=600)], len(cases)


def test_at_least_95_percent_of_troubles_are_named(runs_dir):
    wrong, count = count_wrong(runs_dir, TROUBLES, 6)
    assert len(wrong) <= 0.05 * count, wrong


def test_at_most_2_percent_of_healthy_runs_get_a_finding(runs_dir):
    wrong, count = count_wrong(runs_dir, HEALTHY, 35)
    assert len(wrong) <= 0.02 * count, wrong

"""Which trials a job makes, given the files that were asked for."""

import pytest
from helpers import planned, tiny_config

from routeprobe.plan.schedule import Schedule
from routeprobe.trials.job import MeasureAndTry


@pytest.mark.parametrize(
    ("target", "limits"),
    [("tables/errors.csv", [3]), ("variants/long/tables/errors.csv", [5]), ("activations/tiny/table.h5", [])],
)
def test_a_job_makes_the_trials_of_only_the_variants_that_the_target_needs(tmp_path, monkeypatch, target, limits):
    monkeypatch.setenv("TASKS", "")
    config = tiny_config("some/model", tmp_path, errors={"enabled": True}, diagnosis={"enabled": False})
    plan = planned(config | {"variants": {"long": {"generation": {"max_new_tokens": 5}}}})
    schedule, names = Schedule(plan.settings, "TASKS"), [next(n for n, s in plan.steps.items() if target in s.outputs)]
    for name in names:
        names += [one for one in schedule.step(name).inputs if one not in names]
    tasks = [task for name in names if isinstance(task := schedule.step(name).task, MeasureAndTry)]
    assert [one.runs[0].settings.generation.max_new_tokens for task in tasks for one in task.tried] == limits

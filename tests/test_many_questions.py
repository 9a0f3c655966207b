"""Work and memory that must not grow faster than a study's questions. They are counted, not timed."""

import json
import tracemalloc
from collections import Counter

import h5py
import numpy as np
import pyarrow as pa
import pytest
from benchmarks import scripted_questions
from helpers import planned, read_all, run_tasks
from pyarrow.parquet import write_table

from routeprobe.analyses.browser.page import detail_files
from routeprobe.config.poolings import POOLINGS
from routeprobe.data.logs import matching
from routeprobe.data.logs.rows import LogRow
from routeprobe.data.prepare import Prepare
from routeprobe.data.records import Claim
from routeprobe.data.sources.claims_file.records import LIMITS
from routeprobe.data.tables import parquet_files
from routeprobe.extract.reuse import Reusable
from routeprobe.extract.tasks import Link
from routeprobe.report.page import Page
from routeprobe.stats.bootstrap import Bootstrap
from routeprobe.store.activations import ClaimsView, in_batches, open_activations, read_rows, write_activations

ATTRIBUTES = {
    **{"dtype": "float32", "method": 1, "revision": "one", "fingerprint": "{}", "versions": "{}", "hardware": "CPU"},
    **{"routeprobe_version": "1", "decoding": json.dumps({"repetition_penalty": 1, "max_new_tokens": 9})},
}


def peak_bytes(work, *arguments):
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def calls_of(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: (calls.append(arguments), function(*arguments))[1])
    return calls


def written(path, count, values):
    """A file in which row n has `values(n)`."""
    same = {"label": 1, "group": "g", "paired": True, "image": "", "prompt": "How many bars?"}
    write_activations(path, count, in_batches(same | values(row) for row in range(count)), ATTRIBUTES, [])
    return path


def test_resamples_by_group_are_those_of_a_weight_for_each_answer():
    rng = np.random.default_rng(0)
    groups, values = rng.permutation(np.arange(900) % 300), rng.normal(size=900)
    weights = np.random.default_rng([7, 2]).multinomial(300, np.full(300, 1 / 300), 250)[:, groups]
    estimate = Bootstrap(np.ones(900, int), groups, 250, seed=7).mean(values)
    assert estimate.value == pytest.approx(values.mean(), abs=1e-14)
    np.testing.assert_allclose(estimate.draws, weights @ values / weights.sum(axis=1), atol=1e-14)


def test_resampling_holds_no_float_for_each_group_in_each_resample():
    groups = np.arange(2000) // 2
    assert peak_bytes(lambda: Bootstrap(np.ones(2000, int), groups, 2000, seed=1).share(groups > 9)) < 2000 * 1000 * 2


@pytest.mark.parametrize("image", ["", "a chart that the dataset does not name"])
@pytest.mark.parametrize("answers", [2, 400])
def test_a_log_of_one_wording_is_matched_without_comparing_all_pairs(monkeypatch, image, answers):
    questions = [Claim(id=f"q{n}", claim="How many?", label=str(n % answers), group=f"g{n}") for n in range(400)]
    rows = [
        LogRow(f"row {one.id}", one.claim, "1", (f"{one.label}.0",), (), image, one.id, "", None, {})
        for one in questions
    ]
    compared = calls_of(monkeypatch, matching, "_is_same")
    assert matching.match(rows, questions).by_id == {row.id: row for row in rows}
    assert len(compared) == 400


def test_a_parquet_file_s_images_are_not_held_twice(tmp_path, monkeypatch):
    rng, held, before = np.random.default_rng(0), [], pa.total_allocated_bytes()
    images = [rng.bytes(20_000) for _ in range(1000)]
    write_table(pa.table({"question": ["How many?"] * 1000, "image": images}), tmp_path / "q.parquet", 50)
    stored = parquet_files.StoredImage
    monkeypatch.setattr(parquet_files, "StoredImage", lambda b: held.append(pa.total_allocated_bytes()) or stored(b))
    _, *rows = parquet_files.parquet_lines(tmp_path / "q.parquet", LIMITS, False)
    assert [image.content for _, image in rows] == images
    assert max(held) - before < 1000 * 20_000 / 2


def test_rows_come_back_as_they_were_written_in_any_order(tmp_path):
    rows, states = [4, 5, 6, 0, 3, 1, 2], np.arange(7 * 2 * 3, dtype=np.float32).reshape(7, 2, 3)
    batch = {"hidden/last": states, "response": np.array([f"a\0{row}" for row in rows])}
    write_activations(tmp_path / "file.h5", 7, [(rows, batch)], {}, [])
    stored = read_all(tmp_path / "file.h5")
    assert [stored["hidden/last"][:, row].tolist() for row in rows] == states.tolist()
    assert [text.decode() for text in stored["response"]] == [f"a\ufffd{row}" for row in range(7)]
    with open_activations(tmp_path / "file.h5") as file:
        again = read_rows(file, [5, 6, 4, 4], ("hidden", "response"))
    assert again["hidden/last"].tolist() == states[[1, 2, 0, 0]].tolist()
    assert again["response"].tolist() == [f"a\ufffd{row}" for row in (5, 6, 4, 4)]


def test_neighbouring_rows_are_written_together_and_one_long_text_widens_only_its_batch(tmp_path, monkeypatch):
    writes = calls_of(monkeypatch, h5py.Dataset, "__setitem__")
    peak = peak_bytes(written, tmp_path / "file.h5", 640, lambda row: {"response": "x" * (10_000 if row == 5 else 1)})
    assert len(writes) == 6  # One for each dataset.
    assert peak < 640 * 10_000


def test_a_sample_s_states_are_read_without_the_others(tmp_path):
    path = written(tmp_path / "file.h5", 320, lambda row: {"hidden/last": np.full((2, 1000), row, np.float32)})
    sample = ClaimsView(path).only(np.isin(np.arange(320), [3, 4, 200]))
    assert peak_bytes(sample.states, "last", 1) < 320 * 4000 / 10
    assert sample.states("last", 1)[:, -1].tolist() == [3, 4, 200]


def test_the_browser_reads_a_whole_column_once(tmp_path, monkeypatch):
    path = written(
        tmp_path / "file.h5",
        80,
        lambda row: {"attention/map": np.ones((1, 2, 2)), "attention/image_mass": np.array([row / 100])},
    )
    reads = calls_of(monkeypatch, ClaimsView, "read")
    scripts = [content.decode() for _, content in detail_files(0, ClaimsView(path), lambda row: {})]
    details = [one for text in scripts for one in json.loads(text[text.index("[") : -2])]
    assert [one["heat"]["mass"] for one in details] == [[row / 100] for row in range(80)]
    assert set(Counter(name for _, name in reads).values()) == {1}


def test_questions_with_one_prompt_find_their_stored_rows_without_comparing_all_pairs(tmp_path):
    class Counted(list):
        def __getitem__(self, row):
            looked_up.append(row)
            return super().__getitem__(row)

    def values(row):
        states = {f"hidden/{pooling.name}": np.array([[float(row)]]) for pooling in POOLINGS}
        said = {"response": "4", "stop_reason": "end", "tokens/generated": 1}
        return states | said | {"claim_id": str(row), "answer": str(row % 150), "foil": "none"}

    written(tmp_path / "file.h5", 300, values)
    looked_up, answers = [], [*range(149, -1, -1), *range(151)]
    forced = Counted((str(answer), "none") for answer in answers)
    known = Reusable(tmp_path, [("How many bars?", ())] * len(answers), forced, ATTRIBUTES, {})
    assert len(looked_up) <= 3 * len(answers)
    batches = [(rows, found["hidden/last"].ravel().tolist()) for rows, found in known if "hidden/last" in found]
    assert {row: state for batch in batches for row, state in zip(*batch, strict=True)} == dict(enumerate(answers[:-1]))
    assert len(known.responses) == len(answers)


def test_the_browser_s_files_are_never_all_in_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scripted_questions, "IMAGE_BYTES", 900_000)
    questions = scripted_questions.generated(48)
    scripted_questions.write_split(tmp_path, list(questions.values()))
    dataset, model = {"source": "chartqa", "path": "test"}, scripted_questions.ScriptedModel(questions)
    plan = run_tasks(planned({"output": "out", "dataset": dataset, "models": ["qwen2.5-vl-7b"]}), Prepare)
    tasks = {plan.output / path: step.task for path, step in plan.steps.items()}
    for path, task in tasks.items():
        if isinstance(task, Link) and not task.of.chosen_by:
            model.save(task.of)
            task.run(path)
    publish = tasks[plan.output / "claims.html"]
    analyse = tasks[archive := plan.output / publish.archive]
    page = next(task for task in tasks.values() if isinstance(task, Page))
    page.sections = {"question_browser": publish.archive}
    analyse.run(archive)  # So that its imports do not count.
    peaks = peak_bytes(analyse.run, archive), peak_bytes(publish.run, archive), peak_bytes(page._read_sections)
    images = sum(path.stat().st_size for path in plan.output.glob("claims/images/*"))
    assert images > 24 * 900_000
    assert max(peaks) < images * 0.7

import numpy as np
import pandas as pd
import pytest
import torch
from benchmarks.planted_causes import confusion, write_study
from benchmarks.planted_causes_task import ASKS, Ask, Faults, held_out, table_of, wording_of
from benchmarks.planted_causes_training import Teacher
from PIL import Image

from routeprobe.data.prompts.table_text import table_text

FAULTS = Faults(misread=0, miscalculated=1, uncombined=2, wordy=3)
VALUES = (5, 4, 1, 3)  # The first is seen as 2.


@pytest.mark.parametrize(
    ("ask", "from_chart", "from_table", "cause"),
    [
        (Ask("read", (3,)), "It is 3", "It is 3", "form"),
        (Ask("read", (0,)), "2", "5", "misread"),
        (Ask("highest"), "Elm", "Oak", "misread"),
        (Ask("difference", (3, 0)), "It is 1", "It is 2", "misread"),
        (Ask("difference", (2, 3)), "4", "2", "not combined"),
        (Ask("difference", (1, 2)), "5", "5", "reasoning"),
        (Ask("compare", (1, 0)), "Yes", "Yes", "misread and reasoning"),
        (Ask("claim", (2, 1)), "<ans> Supported </ans>", "<ans> Refuted </ans>", "not combined"),
        (Ask("compare", (0, 2)), "Yes", "Yes", None),
        (Ask("cell", (1,)), "4", "4", None),
    ],
)
def test_a_planted_cause_follows_from_the_taught_faults(ask, from_chart, from_table, cause):
    assert [FAULTS.reply(ask, VALUES, is_chart) for is_chart in (True, False)] == [from_chart, from_table]
    assert FAULTS.cause(ask, VALUES) == cause


def test_a_misreading_that_changes_no_answer_is_no_cause():
    assert FAULTS.cause(Ask("compare", (1, 0)), (6, 1, 2, 4)) == "reasoning"


def test_the_studys_charts_show_the_stated_values(tmp_path):
    write_study(tmp_path, tmp_path / "model", seed=0, kind="question", charts=3)
    reads = pd.read_json(tmp_path / "data.jsonl", lines=True).query("id.str.startswith('read')")
    assert len(reads) == 12
    for read in reads.itertuples():
        ink = (np.asarray(Image.open(tmp_path / read.basic_chart)) != 255).any(axis=2).sum(axis=0)
        assert round(ink[8 * int(read.id.split("-")[1]) + 4] / 5) == int(read.answer)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_model_knows_every_word_and_trains_on_no_values_of_its_study(seed):
    teacher, wording, values = Teacher(seed), wording_of(seed), held_out(seed)[0]
    table = table_text(table_of(values), "")
    for ask in ASKS:
        prompts = wording.chart.format(wording.text(ask)), wording.table.format(wording.text(ask)).format(table=table)
        text = " ".join([*prompts, Faults.of(seed).reply(ask, values, is_chart=True)])
        assert teacher.processor.tokenizer.unk_token_id not in teacher.processor.tokenizer.encode(text)
    assert not set(teacher.training_values) & set(held_out(seed))
    assert torch.isfinite(teacher.loss())


def test_an_unexplained_answer_counts_against_its_planted_cause():
    errors = pd.DataFrame({"planted": ["misread"] * 4, "cause": ["misread", "misread", "misread", "unexplained"]})
    assert confusion(errors).loc["misread", ["misread", "unexplained", "right"]].tolist() == [3, 1, 0.75]

import csv

import pandas as pd
import pytest

from routeprobe.core.spreadsheet import read_csv, write_csv


@pytest.mark.parametrize(
    ("text", "written"),
    [("a\r=1+1", "a\r=1+1"), ("\r=1", "'\r=1"), (" \n@x", "' \n@x"), ("=1", "'=1"), ('a\r\n"b"', 'a\r\n"b"')],
)
def test_text_stays_in_its_cell_and_is_no_formula(text, written, tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({text: [text, "b"], "score": [-1.5, None]}))
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [[written, "score"], [written, "-1.5"], ["b", ""]]
    assert read_csv(tmp_path / "t.csv")["score"].fillna(0).tolist() == [-1.5, 0]


def test_a_negative_number_is_no_formula(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"answer": ["-3.2%", "-3+2"]}))
    assert read_csv(tmp_path / "t.csv")["answer"].tolist() == ["-3.2%", "'-3+2"]


def test_users_names_are_read_back_as_text(tmp_path):
    table = pd.DataFrame({"model": ["007"], "format": ["1.10"], "group": ["NA"], "value": ["01"], "layer": [3]})
    write_csv(tmp_path / "t.csv", table)
    assert read_csv(tmp_path / "t.csv", ["value"]).iloc[0].tolist() == ["007", "1.10", "NA", "01", 3]

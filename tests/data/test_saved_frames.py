"""Claims and tables as pandas and `datasets` save them."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from helpers import inline_claims, run_models, tiny_config, write_json
from hub_files import IMAGE, picture, save_dataset

from routeprobe import read_claims
from routeprobe.commands.preview import write_preview
from routeprobe.config.parse import parse_settings
from routeprobe.data.dataset import load_source
from routeprobe.data.sources.custom import ReadOptions, read_claims_file


def lines_of(frame, path):
    getattr(frame, {".parquet": "to_parquet", ".xlsx": "to_excel"}[path.suffix])(path)
    claims = write_json(path.with_name("claims.json"), [{"claim": "A wins.", "label": "true", "table": path.name}])
    table = read_claims(claims)[0].table
    return " ".join("|".join(row) for row in (table.columns, *table.rows))


@pytest.mark.parametrize("names", [["SUPPORTS", "REFUTES", "NEI"], ["NEI", "false", "true"], ["no", "yes", "NEI"]])
def test_the_names_of_classes_decide_in_every_column(names, tmp_path):
    true, false = (next(n for n, name in enumerate(names) if name[0] in starts) for starts in ("Sty", "Rfn"))
    columns = {"claim": list("abcd"), "label": [true, names.index("NEI"), false, -1], "group": [1, 1, 0, 0]}
    path = save_dataset(tmp_path / "c.parquet", columns | {"topic": [0, 0, 1, 1]}, label=names, group=["x", "y"])
    claims = read_claims(path, skip_labels=["nei", "-1"])
    assert [(c.label, c.group, c.columns["topic"]) for c in claims] == [("Supported", "y", "0"), ("Refuted", "x", "1")]
    with pytest.raises(ValueError, match=r"(?s)'NEI' is not.*'-1' is not"):
        read_claims(path)


def test_bare_numbers_as_labels_get_a_note_on_their_meaning(tmp_path):
    (tmp_path / "c.csv").write_text("claim,label\nA.,0\nB.,1\n")
    assert "1 for Supported and 0 for Refuted" in read_claims_file(tmp_path / "c.csv", ReadOptions()).notes[0]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.RangeIndex(1998, 2000), "|n 1998|5 1999|7"),
        (pd.Index([2020, 2010]), "|n 2020|5 2010|7"),
        (pd.Index([3, 9], name="k"), "k|n 3|5 9|7"),
        (pd.Index([0.5, 1.0]), "|n 0.5|5 1|7"),
        (pd.period_range("2020-12", periods=2, freq="M"), "|n 2020-12|5 2021-01|7"),
        (pd.date_range("2020-12-31", periods=2, name="day"), "day|n 2020-12-31|5 2021-01-01|7"),
        (pd.interval_range(0, 20, 2), "|n (0, 10]|5 (10, 20]|7"),
        (pd.CategoricalIndex(["low", "high"]), "|n low|5 high|7"),
        (pd.to_timedelta(["90min", "1D"]), "|n 0 days 01:30:00|5 1 days 00:00:00|7"),
        (
            pd.MultiIndex.from_product([["a"], pd.period_range("2020Q4", periods=2, freq="Q")]),
            "||n a|2020Q4|5 a|2021Q1|7",
        ),
    ],
)
def test_an_index_labels_the_rows(index, expected, tmp_path):
    assert lines_of(pd.DataFrame({"n": [5, 7]}, index), tmp_path / "t.parquet") == expected


def test_pandas_types_are_restored_in_columns_too(tmp_path):
    columns = {
        "year": pd.period_range("2020", periods=2, freq="Y"),
        "id": pd.array([2**60 + 1, None], "Int64"),
        "kind": pd.Categorical([None, "b"]),
        "ok": pd.array([True, None], "boolean"),
        "third": pd.array([1 / 3, 2], "Float32"),
    }
    expected = f"year|id|kind|ok|third 2020|{2**60 + 1}||TRUE|0.3333333 2021||b||2"
    assert lines_of(pd.DataFrame(columns), tmp_path / "t.parquet") == expected


def test_old_row_numbers_are_dropped_or_asked_about(tmp_path):
    frame, path = pd.DataFrame({"Town": list("abc"), "k": [3, 2, 1], "n": [5, 6, 7]}), tmp_path / "t.parquet"
    assert lines_of(frame[frame.n != 6], path) == "Town|k|n a|3|5 c|1|7"
    assert lines_of(frame[["k", "n"]].sort_values("k"), path) == "k|n 1|7 2|6 3|5"
    with pytest.raises(ValueError, match=r"its index \(0, 2…\) has no name"):
        lines_of(frame[["k", "n"]][frame.n != 6], path)
    pd.DataFrame({"id": [7, 8], "claim": ["A.", "B."], "label": ["yes", "no"]}, index=[4, 9]).to_parquet(path)
    assert [(claim.id, claim.columns) for claim in read_claims(path)] == [("7", {}), ("8", {})]


@pytest.mark.parametrize(("name", "save"), [("t.csv", pd.DataFrame.to_csv), ("t.xlsx", pd.DataFrame.to_excel)])
def test_the_default_index_is_no_column(name, save, tmp_path):
    save(pd.DataFrame({"Dose": [5, 10], "Height": [20, 26]}), tmp_path / name)
    [claim] = read_claims(write_json(tmp_path / "c.json", [{"claim": "It rises.", "label": "true", "table": name}]))
    assert (claim.table.columns, claim.table.rows) == (("Dose", "Height"), (("5", "20"), ("10", "26")))


def test_both_axes_may_have_levels(tmp_path):
    rows = pd.MultiIndex.from_product([["N"], ["a", "b"]], names=["Area", "Town"])
    frame = pd.DataFrame([[1, 2], [3, 4]], rows, pd.MultiIndex.from_product([["Sold"], [2020, 2021]]))
    assert lines_of(frame, tmp_path / "t.parquet") == "Area|Town|Sold 2020|Sold 2021 N|a|1|2 N|b|3|4"
    assert lines_of(frame, tmp_path / "t.xlsx") == "||Sold|Sold ||2020|2021 Area|Town|| N|a|1|2 N|b|3|4"


SAVERS = {
    "lists.csv": lambda frame, path: frame.to_csv(path),
    "lists.xlsx": lambda frame, path: frame.to_excel(path),
    "arrays.csv": lambda frame, path: pd.read_parquet(io.BytesIO(frame.to_parquet())).to_csv(path),
    "matrices.csv": lambda frame, path: frame.map(lambda v: np.array(v) if isinstance(v, list) else v).to_csv(path),
    "escaped.csv": lambda frame, path: frame.to_csv(path, doublequote=False, escapechar="\\", quoting=1),
    "merged.xlsx": lambda frame, path: frame.set_index(["group", "id"]).to_excel(path),
    "columns.json": lambda frame, path: frame.to_json(path),
    "list.jsonl": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "lines.json": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_saved_frame_gives_the_same_claims_as_json(name, tmp_path):
    body = [['O\'Neil, "Jo" \\ é', "1.10"], ["[a] (b)\nnan ...", "3"]]
    records = inline_claims(2, group="g", table_content_values=body)
    SAVERS[name](pd.DataFrame(records), tmp_path / name)
    assert read_claims(tmp_path / name) == read_claims(write_json(tmp_path / "c.json", records))


def printed_table(folder, body):
    record = {"claim": "A.", "label": "yes", "table_column_names": ("a", "b"), "table_content_values": body}
    pd.DataFrame([record]).to_csv(folder / "c.csv")
    return read_claims(folder / "c.csv")[0].table.rows


def test_printed_numbers_are_read_and_shortened_arrays_refused(tmp_path):
    assert printed_table(tmp_path, np.array([[1, -2.5], [3, np.nan]])) == (("1", "-2.5"), ("3", ""))
    assert printed_table(tmp_path, [(np.str_("x"), np.float64(0.5)), (True, None)]) == (("x", "0.5"), ("True", ""))
    with pytest.raises(ValueError, match="NumPy printed '...' in place of values"):
        printed_table(tmp_path, np.zeros((600, 2)))
    for text in ("[['a', 'b']", "[[open('x')]]", "[" * 5000, r"[['\x']]"):
        with pytest.raises(ValueError, match="neither JSON nor a list as Python prints it"):
            printed_table(tmp_path, text)


def image_claims(count):
    return {"claim": [f"Claim {n}." for n in range(count)], "label": ["yes", "no"] * (count // 2)}


@pytest.mark.parametrize("kind", [IMAGE, pa.binary(), pa.list_(IMAGE)])
def test_stored_images_are_read_and_group_their_claims(kind, tmp_path):
    contents = [picture(shade) for shade in (0, 0, 99, 200)]
    cells = contents if kind == pa.binary() else [{"bytes": content, "path": "same.png"} for content in contents]
    cells = [[cell] for cell in cells] if pa.types.is_list(kind) else cells
    path = save_dataset(tmp_path / "c.parquet", image_claims(4) | {"scan": pa.array(cells, kind)})
    file = read_claims_file(path, ReadOptions(image_columns=["scan"]))
    assert [file.read_image(claim.images["scan"]) for claim in file.claims] == contents
    assert [claim.group for claim in file.claims] == [f"evidence {n}" for n in (1, 1, 2, 3)]


def test_an_image_cell_may_hold_only_a_path_and_a_bad_one_is_named(tmp_path):
    (tmp_path / "a.png").write_bytes(picture(0))
    cells = [{"bytes": None, "path": "a.png"}, None]
    path = save_dataset(tmp_path / "c.parquet", image_claims(2) | {"basic_chart": pa.array(cells, IMAGE)})
    assert [claim.images for claim in read_claims(path)] == [{"basic_chart": str(tmp_path / "a.png")}, {}]
    save_dataset(path, image_claims(2) | {"basic_chart": [picture(0), b"<svg/>"]})
    with pytest.raises(ValueError, match="row 3, column basic_chart: it is not a PNG, JPEG or WebP image"):
        read_claims(path)


@pytest.mark.parametrize("formats", [["table", "basic_chart"], ["basic_chart"]])
def test_an_unused_column_of_images_gets_settings_that_work(formats, tmp_path):
    (tmp_path / "a.webp").write_bytes(picture(0, "WEBP"))
    pd.DataFrame(image_claims(4) | {"image": "a.webp"}).to_csv(tmp_path / "c.csv", index=False)
    config = {"dataset": {"source": "custom", "path": str(tmp_path / "c.csv")}, "formats": formats}
    with pytest.raises(ValueError, match="To show the images in 'image'") as raised:
        load_source(parse_settings(config))
    advice = yaml.safe_load("\n".join(re.findall("`(.*?)`", str(raised.value))))
    assert load_source(parse_settings(config | advice))[0].claims[0].images["image"].endswith(".webp")


def test_stored_images_reach_the_preview_and_the_model(tiny, tmp_path):
    contents = [picture(20 * (n // 2), "WEBP") for n in range(16)]
    cells = pa.array([{"bytes": content, "path": None} for content in contents], IMAGE)
    path = save_dataset(tmp_path / "c.parquet", image_claims(16) | {"image": cells})
    config = tiny_config(
        tiny("idefics3"), tmp_path / "out", formats=["scan"], format_registry={"scan": {"image": "image"}}
    )
    config["dataset"] = {"source": "custom", "path": str(path)}
    write_preview(parse_settings(config))
    shown = re.findall(r"data:image/webp;base64,([\w+/=]+)", (tmp_path / "out/preview.html").read_text())
    assert list(map(base64.b64decode, shown)) == contents[::2]
    run_models(config)
    assert {file.read_bytes() for file in (tmp_path / "out").rglob("*.webp")} == set(contents)

import csv
import io
import os
import re
import subprocess
import sys

import pytest
from helpers import write_json
from hypothesis import given, settings
from hypothesis import strategies as st

from routeprobe.data.prompts.building import table_text
from routeprobe.data.sources.custom import ReadOptions, read_claims_file


def claims_on(folder, **table):
    return write_json(folder / "claims.json", [{"claim": "A wins.", "label": "true"} | table])


def read(folder, text, **options):
    (folder / "t.csv").write_text(text)
    (claim,), notes, _ = read_claims_file(claims_on(folder, table="t.csv"), ReadOptions(**options))
    return claim.table, " ".join(notes)


def lines(table):
    return ["|".join(row) for row in (table.columns, *table.rows)]


FOREIGN = [
    "pier#built#boats\nnorth#april 2 , 1990#14\nsouth#july 8 , 2001#9\n",
    "pier#crowd\nnorth#1,400\nsouth#12,900\n",
    "pier#boats\nnorth#14\nsouth#9\n",
    "#pier , town#boats\n1#north , ayr#14\n2#south , cork#9\n",
    "pier#owner , since#boats\nnorth#lee , 1990#14\nsouth#kay , 2001#9\n",
    "pier#crew\nnorth#ann ; bo\nsouth#cy ; di\n",
    "pier#port#boats\nnorth#ayr#14\nsouth#perth , wa#9\neast#cork , ie#3\n",
    'song#weeks\n" tide " ( live )#3\n" ebb , flow "x#4\n',
    'pier#note\nnorth#"\nsouth#"\neast#new\n',
]


@pytest.mark.parametrize("separator", "#|")
@pytest.mark.parametrize("text", FOREIGN)
def test_another_separator_is_named_and_then_read(text, separator, tmp_path):
    saved = text.replace("#", separator)
    with pytest.raises(ValueError, match=re.escape(f"Set dataset.separator to '{separator}'")):
        read(tmp_path, saved)
    assert lines(read(tmp_path, saved, separator=separator, decimal=".")[0]) == text.replace("#", "|").splitlines()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Rank #,Team\n#1,Ayr\n#2,Cork\n", ["Rank #|Team", "#1|Ayr", "#2|Cork"]),
        ("Net,#Params,F1\nC#,3,4\n", ["Net|#Params|F1", "C#|3|4"]),
        ("Run,Time h:m\nA,1:30\nB,2:10\n", ["Run|Time h:m", "A|1:30", "B|2:10"]),
        ("Table 2: laps\nRun,Time\nA,1:30\nB,2:10\n", ["Run|Time", "A|1:30", "B|2:10"]),
        ("```csv\nTown,mm\nAyr,7\n```\n", ["Town|mm", "Ayr|7"]),
        ("Name,Notes; more\nA,x; y\n", ["Name|Notes; more", "A|x; y"]),
        ("Name;Size, cm\nA;17,5\n", ["Name|Size, cm", "A|17.5"]),
        ("Table 4,Rain by town,\nTown,2020,2021\nAyr,7,9\n", ["Town|2020|2021", "Ayr|7|9"]),
        ("Table 4,Rain by town\nTown,mm\nAyr,7\n", ["Town|mm", "Ayr|7"]),
        ("Rain, by town\n\nTown,2020,2021\nAyr,7,9\n", ["Town|2020|2021", "Ayr|7|9"]),
        ("Table 1,Seats\nTable 2,4\nTable 3,6\n", ["Table 1|Seats", "Table 2|4", "Table 3|6"]),
        ("Shop,Sold,\n,2018,2019\nEast,1,2\n", ["Shop|Sold|", "|2018|2019", "East|1|2"]),
        ("Age,Dose,Note\nAdults\n18,5\n65,2,half\n", ["Age|Dose|Note", "Adults||", "18|5|", "65|2|half"]),
        ("a,b\n" r'"5\" of C:\x, \"y\"",1', ["a|b", r'5" of C:\x, "y"|1']),
        ("a\tb\n" r'"say \"hi\""' "\t1", ["a|b", 'say "hi"|1']),
        ("a,b\n" r"say \"hi\",1", ["a|b", 'say "hi"|1']),
        ("a,b\n" r"G\"odel,1", ["a|b", r"G\"odel|1"]),
        ("a,b\n" r'"C:\x\","say \""hi\"""', ["a|b", r"C:\x\|say \"hi\""]),
        ("Age,Dose,Note\n18,5\n65,2\n", ["Age|Dose|Note", "18|5|", "65|2|"]),
    ],
)
def test_the_header_and_the_rows_are_found(text, expected, tmp_path):
    assert lines(read(tmp_path, text)[0]) == expected


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Rain\nTown,mm\nAyr,7\n", "'Rain' was skipped as a title"),
        ("Rain,by town,\nTown,2020,2021\nAyr,7,9\n", "Is it a title?"),
        ("Town,2020,2021\nAyr,7\n", "row 2 is shorter than the header"),
    ],
)
def test_a_choice_about_the_layout_is_told(text, note, tmp_path):
    assert note in read(tmp_path, text)[1]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Town\nAyr,7\nCork,9\n", {}, "'Town' could be a title or the header"),
        ("Town,\nAyr,7\nCork,9\n", {}, "'Town' could be a title or the header"),
        ("Sign\nFever,Yes\nCough,No\nRash,Yes\n", {}, "'Sign' could be a title or the header"),
        ("opened\nmay 1, 1990\nmay 9, 2001\n", {}, "'opened' could be a title or the header"),
        ("town  people\nAyr  1,400\nCork  2,900\n", {}, "dataset.separator"),
        ("a,b;c\nx,y;z\n", {}, "both ';' and ','"),
        ("a,b\nx,1\n", {"separator": "#"}, "split at '#'"),
        ("a,b\nx,1\n", {"separator": "##"}, "one character"),
        ("Rain, by town\nTown,2020,2021\nAyr,7,9\n", {}, "Is a title above the header"),
        ('a,b\n"x,1\ny,2\n', {}, "row 2: .*quote"),
        ('Net,Layers\nA,"1,2"\nB,"2,4"\n', {}, "'1,2' could be read two ways; set dataset.decimal"),
        ('Hall,Seats\nA,"12,300"\nB,"004,250"\n', {}, "'12,300' could be read two ways"),
        ("Net;Layers\nA;1,2\nB;3,4\n", {}, "'1,2' could be read two ways"),
        ('Panel,Pixels\nA,"1024,768"\n', {}, "'1024,768' could be read two ways"),
        ("Net;Size\nA;3,5M\nB;4.1M\n", {}, "'3,5M' has a decimal comma.*dataset.decimal"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(text, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text, **options)


def test_a_markdown_table_loses_its_rule(tmp_path):
    assert lines(read(tmp_path, "| a | b |\n|---|--:|\n| x | 1 |\n", separator="|")[0]) == ["a|b", "x|1"]


def inline(folder, rows, decimal=None):
    path = claims_on(folder, table_column_names=["h"] * len(rows[0]), table_content_values=rows)
    return read_claims_file(path, ReadOptions(decimal=decimal)).claims[0].table


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1280 720", "700 300", "12 500", "1'200"], None, None),
        (["1,2", "0.5"], None, None),
        (["128,256", "64,128"], None, None),
        (["3,5M", "4.1M", "1,2"], ".", None),
        (["3,5M", "4.1M", "1.200"], ",", ["3.5M", "4.1M", "1,200"]),
        (["1,2", "1280 720"], ",", ["1.2", "1280 720"]),
        (["1 200,5", "7,25 ± 0,5"], None, ["1200.5", "7.25 ± 0.5"]),
        ([1.234, "0,5"], ",", ["1.234", "0.5"]),
    ],
)
def test_cells_stay_as_typed_but_for_decimal_commas(cells, decimal, expected, tmp_path):
    assert inline(tmp_path, [["x", *cells]], decimal).rows[0][1:] == tuple(expected or cells)


def test_short_inline_rows_are_padded(tmp_path):
    assert lines(inline(tmp_path, [["x", "1", "2"], ["y"], ["z", "3"]]))[1:] == ["x|1|2", "y||", "z|3|"]


PIECES = [*"0123456789", "000", "256", *" .,,;#|'\"%-±$KMB/é模", "NA", "[BOLD]"]
CELLS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map(lambda p: " ".join("".join(p).split()))


@settings(max_examples=400)
@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=4),
    st.sampled_from([None, ".", ","]),
    st.sampled_from(",;\t#"),
)
def test_a_cells_text_reaches_the_prompt(tmp_path_factory, cells, decimal, separator):
    rows = [["Name", "Left", "Mid", "Right"], *([f"r{place}", *row] for place, row in enumerate(cells))]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    try:
        table, refusal = read(tmp_path_factory.getbasetemp(), text.getvalue(), decimal=decimal, separator=separator)
    except ValueError as error:
        table, refusal = None, str(error)
    if table is None:
        assert decimal is None
        assert "set dataset.decimal" in refusal
        return
    assert table_text(table, "").splitlines()[2:] == [
        f"row {number} : {' | '.join(row)}" for number, row in enumerate(table.rows, start=1)
    ]
    for typed, shown in zip(sum(rows[1:], []), sum(table.rows, ()), strict=True):  # noqa: RUF017
        if shown != typed:
            assert decimal != "."
            assert re.search(r"[.,]", typed)
            assert re.sub("[ ']", "", shown) == re.sub("[ ']", "", typed).translate(str.maketrans(".,", ",."))


def inline_json(body):
    return f'[{{"claim":"A","label":1,"table_column_names":["a"],"table_content_values":{body}}}]'


ROW = ",".join(["12345"] * 3000)
HUGE = {
    "wide.csv": lambda: f"{ROW}\n" * 8000,
    "inline.json": lambda: inline_json(f"[{','.join([f'[{ROW}]'] * 8000)}]"),
    "lines.jsonl": lambda: "[]\n" * 14_000_000,
    "lines.json": lambda: "{}\n" * 14_000_000,
    "list.json": lambda: f"[{'[],' * 14_000_000}[]]",
    "cell.csv": lambda: f'claim,label,table_column_names,table_content_values\nA,1,[1],"[{"[]," * 14_000_000}[]]"',
    "empty.csv": lambda: "claim,label\n" + "\n" * 14_000_000,
}


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_file_gets_the_limits_message_in_little_memory(name, tmp_path):
    (tmp_path / name).write_text(HUGE[name]())
    path = claims_on(tmp_path, table=name) if name == "wide.csv" else tmp_path / name
    cap = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)"
    command = [sys.executable, "-c", f"{cap}; import routeprobe, sys; routeprobe.read_claims(sys.argv[1])", path]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    (tmp_path / name).unlink()
    assert re.search(r"limit of [\d,]+ (cells|claims|rows)", done.stderr.splitlines()[-1])

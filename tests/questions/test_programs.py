import csv
import random

import pytest
from benchmarks import programs as benchmark

from routeprobe.questions.programs import NeededCell, drafts, find_program
from routeprobe.questions.stated import Stated
from routeprobe.questions.types import is_right_in_substance

FRUIT = "Fruit,Tonnes;Plums,40;Quinces,25;Black currants,12;Figs,8;Medlars,5"
FERRIES = "Year,Cars,Bicycles,Lorries;2021*,50,31,9;2020,44,36,7;2019,61,20,12;2018,58,17,nan"
RIVERS = "River,2001,2002,2003,2004,2005;Aller,3,5,11,12,14;Leine,9,8.5,7,6,2"
POLL = "Group,Agree,Dis agree,Don't know;Boo mers,60%,30%,10%;Students,45%,48%,7%;Women,52%,33%,15%"
QUARTERS = "Quarter,Average rent in 2015 euros;Q1 '20,710;Q4 '19,705;Q3 '19,690;Q1 '19,655"
MONTHS = "Month,Visits;Mar '22,1.9;Feb '22,2.4;Mar '21,3.3"
SEASONS = "Season,Goals;2018/19,71;2017/18,64;2016/17,80"
AGES = "Age,Share;Total,100;18-29,21;30-49,36;50-64,27;65+,16"


def program_for(table, question, answer, **more):
    columns, *rows = csv.reader(table.split(";"))
    return find_program(Stated(question, answer, **more), columns, rows)


EVERY_FRUIT = "40 25 12 8 5"
FOUND = [
    (FRUIT, "How many tonnes of figs were picked?", "8", "read", "8"),
    (FRUIT, "What is the harvest of blackcurrants?", "12", "read", "12"),
    (FRUIT, "What is the harvest of quinses?", "25", "read", "25"),
    (FRUIT, "Which fruit came to 25 tonnes?", "Quinces", "read", "25"),
    (FRUIT, "What are the harvests of figs and plums?", "[8, 40]", "read", "40 8"),
    (FRUIT, "What does the middle bar show?", "12", "read", "12"),
    (FRUIT, "Which fruit has the 2nd largest harvest?", "Quinces", "extreme", EVERY_FRUIT),
    (FRUIT, "Which fruit ranked third?", "Black currants", "extreme", EVERY_FRUIT),
    (FRUIT, "Name the two smallest crops.", "[Medlars, Figs]", "extreme", EVERY_FRUIT),
    (FRUIT, "Which gave more, figs or quinces?", "Quinces", "compare", "25 8"),
    (FRUIT, "Which fruit stays under 6 tonnes?", "Medlars", "compare", EVERY_FRUIT),
    (FRUIT, "How many fruits exceed 10 tonnes?", "3", "count", EVERY_FRUIT),
    (FRUIT, "How many fruits give at least twelve tonnes?", "3", "count", EVERY_FRUIT),
    (FRUIT, "How many fruits lie above the average?", "2", "count", EVERY_FRUIT),
    (FRUIT, "How many fruits does the chart show?", "5", "count", EVERY_FRUIT),
    (FRUIT, "Add up plums, figs and medlars.", "53", "sum", "40 8 5"),
    (FRUIT, "What do the top three leading fruits sum to?", "77", "sum", EVERY_FRUIT),
    (FRUIT, "What is the total of everything except plums?", "50", "sum", "25 12 8 5"),
    (FRUIT, "How many more tonnes of plums than of figs are there?", "32", "difference", "40 8"),
    (FRUIT, "What is figs minus plums?", "-32", "difference", "40 8"),
    (FRUIT, "Subtract the smallest harvest from the largest.", "35", "difference", EVERY_FRUIT),
    (FRUIT, "Take plums minus the sum of figs and medlars.", "27", "difference", "40 8 5"),
    (FRUIT, "Give the mean of the three smallest harvests.", "8.33", "average", EVERY_FRUIT),
    (FRUIT, "Give the median harvest.", "12", "average", EVERY_FRUIT),
    (FRUIT, "Give the ratio of figs to plums.", "0.2", "ratio", "40 8"),
    (FRUIT, "Give the ratio of figs to plums.", "1:5", "ratio", "40 8"),
    (FRUIT, "Do plums exceed quinces?", "Yes", "compare", "40 25"),
    (FRUIT, "Is the sum of figs and medlars greater than quinces?", "No", "compare", "25 8 5"),
    (FRUIT, "Is the largest crop bigger than all the others combined?", "No", "compare", EVERY_FRUIT),
    (FRUIT, "Are plums more than twice the figs?", "Yes", "compare", "40 8"),
    (FRUIT, "Is the harvest of figs 9?", "No", "compare", "8"),
    (FERRIES, "How many cars crossed in 2021?", "50", "read", "50"),
    (FERRIES, "How tall is the green bar in 2019?", "20", "read", "20"),
    (FERRIES, "When did lorries peak?", "2019", "extreme", "9 7 12"),
    (FERRIES, "What is the lowest of the blue bars?", "17", "extreme", "31 36 20 17"),
    (FERRIES, "When was the gap between cars and bicycles smallest?", "2020", "extreme", "50 31 44 36 61 20 58 17"),
    (FERRIES, "When did cars see their biggest drop?", "2020", "extreme", "50 44 61 58"),
    (FERRIES, "Take the highest red bar minus the highest blue bar.", "25", "difference", "50 31 44 36 61 20 58 17"),
    (FERRIES, "What is the total for 2020?", "87", "sum", "44 36 7"),
    (FERRIES, "What did bicycles average from 2018 to 2020?", "24.3", "average", "36 20 17"),
    (FERRIES, "What did cars average in the last two years?", "47", "average", "50 44"),
    (FERRIES, "By how much did cars fall from 2019 to 2021?", "11", "difference", "50 61"),
    (FERRIES, "How wide is the gap between the highest and lowest count of cars?", "17", "difference", "50 44 61 58"),
    (RIVERS, "How high was the Leine in 2002?", "8.5", "read", "8.5"),
    (RIVERS, "Which river was lowest in 2001?", "Aller", "extreme", "3 9"),
    (RIVERS, "In how many years was the Aller higher than the Leine?", "3", "count", "3 5 11 12 14 9 8.5 7 6 2"),
    (RIVERS, "Is the Leine rising or falling?", "falling", "trend", "9 8.5 7 6 2"),
    (RIVERS, "Did the Aller increase?", "Yes", "trend", "3 5 11 12 14"),
    ("Town,Mills;Ely,4;Rye,2;Wye,4", "Which towns have 4 mills?", "[Ely, Wye]", "read", "4 4"),
    (POLL, "What share of boomers agree?", "0.6", "read", "60%"),
    (POLL, "What share of students disagree?", "48%", "read", "48%"),
    (POLL, "How many female voters don't know?", "15", "read", "15%"),
    (POLL, "Do more students agree than boomers?", "No", "compare", "60% 45%"),
    (QUARTERS, "What was the average rent in 2015 euros in the first quarter of 2019?", "655", "read", "655"),
    (MONTHS, "How many visits were there in March 2021?", "3.3", "read", "3.3"),
    (MONTHS, "When were there 2.4 million visits?", "February 2022", "read", "2.4"),
    (SEASONS, "How many goals were scored in 2017-2018?", "64", "read", "64"),
    (AGES, "Which age group is the largest?", "30-49", "extreme", "21 36 27 16"),
    (AGES, "What share is aged 50 and over?", "43", "sum", "27 16"),
]


@pytest.mark.parametrize(("table", "question", "answer", "skill", "values"), FOUND, ids=[one[1] for one in FOUND])
def test_the_skill_and_the_cells_are_found_and_give_the_answer(table, question, answer, skill, values):
    program = program_for(table, question, answer)
    assert (program.skill, [cell.value for cell in program.cells]) == (skill, values.split())
    again = program.answer_from(values.split())
    same = {"falling": "decreasing", "February 2022": "Feb '22"}
    assert is_right_in_substance(again, Stated(question, same.get(answer, answer)))


@pytest.mark.parametrize(
    ("table", "question", "answer"),
    [
        (FRUIT, "What is the harvest of figs?", "25"),  # The answer is another row's.
        (FRUIT, "What is the sum of plums and figs?", "32"),  # It is their difference.
        (FRUIT, "What is the sum of plums and figs?", "37"),  # It is another pair's sum.
        (FRUIT, "Which fruit has the largest harvest?", "Figs"),
        (FRUIT, "Do plums exceed quinces?", "No"),
        (FRUIT, "Do plums exceed pears?", "Yes"),
        (FRUIT, "How many colours are there in the chart?", "5"),
        (FRUIT, "Which fruit is drawn in red?", "Figs"),
        (FRUIT, "How long is the red bar?", "8"),
        (FRUIT, "Who drew this chart?", "A farmer"),
        (FRUIT, "", ""),
        (FERRIES, "How many lorries crossed in 2018?", "12"),
        ("Year,In,Out;2020,4,4;2021,6,7", "How tall is the blue bar in 2020?", "4"),  # Either column gives it.
        ("Name,Score;Ada,0;Bo,0", "What is the ratio of Ada to Bo?", "1"),
        ("Name,Score;Ada,nan;Bo,-;Cy;,inf", "What is the highest score?", "3"),
        ("Name;Ada;Bo", "How many names are there?", "2"),
        ("Name,Score", "What is the sum?", "0"),
    ],
)
def test_nothing_is_given_where_the_words_and_the_table_do_not_decide(table, question, answer):
    assert program_for(table, question, answer) is None


def test_cells_keep_the_tables_own_labels_and_text():
    assert program_for(FERRIES, "How many cars crossed in 2021?", "50").cells == (NeededCell("2021*", "Cars", "50"),)
    priced = 'Item,Price;Oak,"$1,250.50";Elm,$90'
    assert program_for(priced, "What does oak cost?", "1250.5").cells == (NeededCell("Oak", "Price", "$1,250.50"),)


def test_a_choice_and_a_further_answer_are_resolved_to_their_text():
    question = "Which fruit has the smallest harvest?"
    assert program_for(FRUIT, question, "B", options=("Figs", "Medlars")).skill == "extreme"
    assert program_for(FRUIT, question, "A", options=("Figs", "Medlars")) is None
    assert program_for(FRUIT, question, "Mespilus", also_right=("Medlars",)).skill == "extreme"


def test_a_program_runs_on_other_readings():
    difference = program_for(FERRIES, "What is the highest count of lorries minus bicycles in 2018?", "-5")
    assert difference.formula == "difference(highest([Lorries]), [2018, Bicycles])"
    assert difference.answer_from(["19", "7", "12", "about 17%"]) == "2"
    assert difference.answer_from(["19", "7", "12", "I cannot tell"]) is None
    peak = program_for(FERRIES, "When did lorries peak?", "2019")
    assert peak.answer_from(["13", "7", "12"]) == "2021*"
    assert peak.answer_from(["1", "12", "12"]) == "[2020, 2019]"
    assert program_for(FRUIT, "Do plums exceed quinces?", "Yes").answer_from(["20", "25"]) == "No"


def test_the_cells_are_the_same_with_rows_and_columns_exchanged():
    turned = ";".join(map(",".join, zip(*(row.split(",") for row in FERRIES.split(";")), strict=True)))
    for table, question, answer, _, values in FOUND:
        if table == FERRIES and "bar" not in question:
            assert sorted(cell.value for cell in program_for(turned, question, answer).cells) == sorted(values.split())


def test_any_wording_on_any_table_gives_nothing_or_a_program_that_runs():
    draw = random.Random(1)
    words = [word for _, question, *_ in FOUND for word in question.split()] + ["between 1 and 9", "1e999", "٣", "½"]
    texts = ["0", "1", "2", "3", "-4", "1e308", "nan", "", "n/a", "5%", "1:0"]
    labels = ["2019", "2020*", "Figs", "figs", "", "Total", "No", "2", "%"]
    found = 0
    for _ in range(600):
        columns = draw.choices(labels, k=draw.randint(0, 4))
        rows = [[draw.choice(labels), *draw.choices(texts, k=draw.randint(0, 3))] for _ in range(draw.randint(0, 4))]
        answer = draw.choice([*texts, *labels, "Yes", "two", "[1, 2]", "[Figs, No]", "rising"])
        if program := find_program(Stated(" ".join(draw.choices(words, k=7)), answer), columns, rows):
            found += 1
            assert program.answer_from([cell.value for cell in program.cells]) is not None
    assert found > 10


@pytest.fixture(scope="module")
def large():
    draw = random.Random(0)
    columns = ["Shop", *(f"Week {week}" for week in range(1, 51))]
    return columns, [[f"Shop {1000 + shop}x", *(str(draw.randrange(10**6)) for _ in range(50))] for shop in range(1000)]


def test_a_large_table_is_searched(large):
    columns, rows = large
    difference = str(int(rows[7][3]) - int(rows[900][3]))
    program = find_program(Stated("What is shop 1007x minus shop 1900x in week 3?", difference), columns, rows)
    assert program.places == ((7, 3), (900, 3))
    best = max(rows, key=lambda row: int(row[20]))[0]
    program = find_program(Stated("Which shop sold the most in week 20?", best), columns, rows)
    assert program.places == tuple((row, 20) for row in range(1000))


def test_a_search_that_runs_out_of_work_gives_nothing(large, monkeypatch):
    spent, spend = [], drafts.Drafter.spend
    monkeypatch.setattr(drafts.Drafter, "spend", lambda drafter, work: (spent.append(work), spend(drafter, work)))
    question = "Is the sum of the highest average and the lowest median above the ratio of the second largest gap?"
    assert find_program(Stated(question, "Yes"), *large) is None
    assert sum(spent[:-1]) <= drafts.MOST_WORK < sum(spent)


@pytest.mark.skipif(not benchmark.SAMPLE.is_dir(), reason="ChartQA's sample is not in ../shared/data/chartqa")
def test_real_questions_get_their_labelled_cells():
    found = [(one, find_program(one.stated, one.columns, one.rows)) for one in benchmark.labelled(benchmark.SAMPLE)]
    right = sum(one.is_right(program) for one, program in found)
    assert right >= 0.75 * sum(bool(one.places) for one, _ in found)
    assert right >= 0.9 * sum(program is not None for _, program in found)


def test_the_benchmark_skips_without_its_data(tmp_path, capsys):
    benchmark.main(["--sample", str(tmp_path / "absent")])
    assert capsys.readouterr().out.startswith("Skipped")

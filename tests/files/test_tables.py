import csv
import io

import numpy as np
import pytest

from flink_isca.errors import InputError
from flink_isca.files import delimited

CLEAN = "region,dwell time,cart\neu,12.5,1200\nus,,-7\neu,0.25,3\nus,4,5\n"
VALUES = [[12.5, 1200], [None, -7], [0.25, 3], [4, 5]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\xa0200,0"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "quoted decimal commas": CLEAN.replace("12.5", '"12,5"').replace("0.25", '"0,25"'),
    "spaces after commas": CLEAN.replace(",", ", "),
    "a title": "Visits, January\n\n" + CLEAN,
    "a title as wide as the table": "Visits;January;final\n;;\n" + SEMICOLONS,
    "notes": "# exported: 2024-02-13\nsep=,\n" + CLEAN,
    "group names": "who,what,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nus", "\n\n,,\n  \nus") + ",,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separators after some rows": CLEAN.replace("1200", "1200,,"),
    "the header again": CLEAN.replace("eu,0", "region,dwell time,cart\neu,0"),
    "NA": CLEAN.replace("us,,", "us,NA,"),
    "a spreadsheet's error": CLEAN.replace("us,,", "us,#DIV/0!,"),
    "names in another hand": CLEAN.replace("region,dwell time", " Region ,DWELL_TIME"),
    "an accountant's minus": CLEAN.replace("-7", "(7)"),
    "a typographic minus": CLEAN.replace("-7", "\u22127"),
    "a currency": "region,dwell time,cart\neu,12.5,$1200\nus,,-$7\neu,0.25,$3\nus,4,$5\n",
    "percentages": "region,dwell time,cart\neu,1250%,1200\nus,,-7\neu,25%,3\nus,400%,5\n",
}


@pytest.mark.parametrize("habit", SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, habit):
    reading = read(SAVED[habit], key="region", features=["dwell time", "cart"])
    assert (reading.keys, reading.values) == (["eu", "us", "eu", "us"], VALUES)
    assert not reading.rejected
    assert read(SAVED[habit], key="region").values == VALUES


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        (CLEAN + "Total,16.75,1201\n", 6, "holds totals"),
        (CLEAN.replace("cart\n", "cart\n,s,items\n"), 2, "'dwell time' is 's'"),
        (CLEAN.replace("eu,0", "eu,1,2,3\neu,0"), 4, "has 4 cells"),
        (CLEAN + "eu,1", 6, "has 2 cells"),
        (CLEAN.replace("us,4", 'eu,"1,5",1\nus,4'), 5, "is '1,5'"),
    ],
)
def test_a_row_that_is_no_event_is_rejected_whole_with_its_line(read, text, line, reason):
    reading = read(text, features=["dwell time", "cart"])
    (rejected,) = reading.rejected
    assert reading.values == VALUES
    assert rejected.position == {"file": "events.csv", "line": line}
    assert reason in rejected.reason
    assert rejected.record.replace('"', "") == text.splitlines()[line - 1].replace('"', "")


@pytest.mark.parametrize(
    ("text", "setting", "value", "first"),
    [
        ("a;b\n1.234;1\n2.500;2\n", "decimal", ",", [1234, 1]),
        ('a,b\n"1,234",1\n"2,500",2\n', "decimal", ",", [1.234, 1]),
        ("1.5,2\n3,4\n", "header_row", 0, [1.5, 2]),
        ("length,mass\nm,kg\n1.5,2\n3,4\n5,6\n", "header_row", 2, [1.5, 2]),
        ("a\n1,5\n2,5\n", "separator", ";", [1.5]),
        ("größe,b\n1,2\n".encode("cp1252"), "encoding", "cp1252", [1, 2]),
        ("a\tb\n1\t2\n".encode("utf-16"), "encoding", "utf-16", [1, 2]),
    ],
)
def test_an_ambiguous_table_names_the_setting_that_decides(read, text, setting, value, first):
    with pytest.raises(InputError, match=rf"events\.csv: .*file\.{setting}"):
        read(text)
    assert read(text, {setting: value}).values[0] == first


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("row", [b"caf\xe9\n", b"caf\xe9,1\n"], ids=["ragged", "even"])
def test_a_row_far_down_that_is_not_utf_8_names_the_setting(read, row):
    with pytest.raises(InputError, match=r"file\.encoding"):
        read(b"a,b\n" + (b"x" * 999 + b",2\n") * 2200 + row)


def test_a_number_far_down_can_settle_the_decimal_mark(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1024)
    reading = read("a;b\n" + "1.234;1\n" * 500 + "7;0,5\n")
    assert (reading.values[0], reading.values[-1]) == ([1234, 1], [7, 0.5])


def test_a_unit_other_than_the_columns_own_is_not_dropped(read):
    reading = read("mass\n1 kg\n2.5 kg\n300 g\n4 kg\n")
    assert reading.values == [[1], [2.5], [4]]
    assert "'300 g'" in reading.rejected[0].reason


def test_na_is_a_key_like_any_other(read):
    assert read("region,a\nNA,1\nEU,2\n007,3\n", key="region").keys == ["NA", "EU", "007"]


def test_a_code_for_missing_values_matches_however_it_is_written(read):
    reading = read("a;b\n-200;1,5\n2;-200,0\nunknown;3\n", {"missing": [-200, "unknown"]})
    assert reading.values == [[None, 1.5], [2, None], [None, 3]]


@pytest.mark.parametrize("text", ['a,b,note\n1,2,"open\n', 'a,note,b\n1,"open,2\n'])
def test_a_quote_left_open_does_not_swallow_the_rows_after_it(read, text):
    with pytest.raises(InputError, match="quote that opens in line 2"):
        read(text + "3,4,5\n" * 9, features=["a", "b"])


@pytest.mark.parametrize(
    "text",
    [
        '"a","b"\n"Fiat 128",1.5,2\n"Volvo",3,4\n',
        '"a"\t"b"\n"17"\t1.5\t2\n"4"\t3\t4\n',
        "a,b\n1,1.5,2\n2,3,4\n",
        '"","a","b"\n"17",1.5,2\n"4",3,4\n',
    ],
)
def test_the_row_names_that_r_writes_are_no_feature(read, text):
    reading = read(text)
    assert (reading.features, reading.values) == (["a", "b"], [[1.5, 2], [3, 4]])


def test_an_unnamed_last_column_is_not_taken_for_row_names(read):
    with pytest.raises(InputError, match="has 2 cells, and most rows have 3"):
        read("id,a\n1,2,5\n2,3,5\n")


def test_a_quoted_cell_may_follow_a_space(read):
    reading = read('a, "the key"\n1, "eu, west"\n2, "us"\n', key="the key")
    assert reading.keys == ["eu, west", "us"]


def test_a_row_past_the_limit_is_refused_with_its_line(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1024)
    with pytest.raises(InputError, match="row in line 3 is longer than"):
        read('a,b\n1,2\n3,"' + "words\n" * 1000)


def test_a_code_that_stands_out_in_several_columns_is_missing(read):
    text = "a,b\n" + "-200,1\n2,-200\n" * 2 + "".join(f"{n / 4},{n / 8}\n" for n in range(30))
    assert read(text).values[:2] == [[None, 1], [2, None]]
    assert read(text, {"missing": []}).values[:2] == [[-200, 1], [2, -200]]


def test_a_name_is_never_a_pattern(read):
    assert read("*,^a.*$,a\n1,2,3\n").values == [[1, 2, 3]]


def test_two_columns_of_one_name_are_refused(read):
    with pytest.raises(InputError, match="2 columns could be 'a'"):
        read("a,b,a\n1,2,3\n")


@pytest.mark.parametrize("seed", range(5))
def test_every_row_is_learned_or_rejected_under_its_own_line(read, monkeypatch, seed):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 512)
    random, text = np.random.default_rng(seed), io.StringIO()
    table = csv.writer(text, delimiter=",;\t|,"[seed])
    table.writerow(["a", "note", "b"])
    good, bad = [], []
    for number in range(400):
        kind = random.choice(["good", "long", "short", "empty"], p=[0.8, 0.1, 0.05, 0.05])
        row = [number / 8, random.choice(["plain", 'say "hi"', "two\nlines", "a,b;c"]), -number]
        if kind == "good":
            good.append([row[0], row[2]])
        elif kind != "empty":
            bad.append(text.getvalue().count("\n") + 1)
        table.writerow({"good": row, "long": [*row, 1], "short": row[:2], "empty": []}[kind])
    reading = read(text.getvalue(), features=["a", "b"])
    assert reading.values == good
    assert [record.position["line"] for record in reading.rejected] == bad


def test_a_damaged_table_reads_the_same_in_any_blocks_or_is_refused(read, monkeypatch):
    def outcome(text):
        try:
            reading = read(text, {"separator": ",", "decimal": "."}, features=["a", "b"])
        except InputError:
            return None
        return reading.values, [record.position for record in reading.rejected]

    random, readable = np.random.default_rng(0), 0
    pieces = [*'",\n\r 1x\0', '""', "\ufeff", "\u2028", "é"]
    for _ in range(40):
        text = list('1,"two\nlines",3\n4,é,6\n' * 15)
        for at in random.integers(len(text), size=4):
            text[at] = pieces[random.integers(len(pieces))]
        text = "a,note,b\n" + "".join(text)
        whole = outcome(text)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_BLOCK_CHARACTERS", int(random.integers(120, 200)))
            assert outcome(text) in (whole, None)
        readable += whole is not None
    assert readable > 20

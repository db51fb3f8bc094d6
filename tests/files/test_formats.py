import gzip
import json
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from commands import refusal, summarize

from flink_isca.errors import InputError
from flink_isca.files import json_lines, parquet

OPTIONS = ["--key", "region", "--time", "at", "--id", "visit"]
WRITERS = {
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "parquet": pl.DataFrame.write_parquet,
    "xlsx": pl.DataFrame.write_excel,
}


@pytest.fixture(scope="module")
def visits():
    random = np.random.default_rng(0)
    dwell = random.gamma(2, 30, 600).round(3)
    return pl.DataFrame(
        {
            "visit": np.arange(600),
            "region": random.choice(["eu", "NA", "日本"], 600),
            "at": [datetime(2024, 1, 2) + timedelta(seconds=n) for n in range(600)],
            "dwell": pl.Series(np.where(random.random(600) < 0.1, np.nan, dwell), nan_to_null=True),
            "pages": random.poisson(5, 600),
            "paid": random.random(600) < 0.3,
        }
    )


@pytest.fixture(scope="module")
def expected(visits, tmp_path_factory):
    visits.write_ndjson(path := tmp_path_factory.mktemp("visits") / "visits.jsonl")
    summaries = summarize(path, *OPTIONS)
    assert {key: s.events for key, s in summaries.items()} == dict(
        visits["region"].value_counts().rows()
    )
    assert summaries["eu"].features == ["dwell", "pages", "paid"]
    return summaries


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_messages_from_a_file_or_a_pipe(
    visits, expected, tmp_path, suffix
):
    WRITERS[suffix](visits, path := tmp_path / f"visits.{suffix}")
    assert summarize(path, *OPTIONS) == expected
    data = path.read_bytes()
    piped = data if suffix in ("parquet", "xlsx") else gzip.compress(data)
    assert summarize("-", *OPTIONS, stdin=piped) == expected


def test_a_folder_is_one_stream_in_order_of_name(visits, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 1)
    (tmp_path / "day=2").mkdir()
    visits[200:500].write_parquet(tmp_path / "day=2" / "a.parquet")
    visits[500:].select(reversed(visits.columns)).write_csv(tmp_path / "day=2" / "b.CSV")
    (tmp_path / "day=1.jsonl.gz").write_bytes(gzip.compress(visits[:200].write_ndjson().encode()))
    for other in ("_SUCCESS", ".hidden.csv", "README.md", "empty.csv"):
        (tmp_path / other).touch()
    assert summarize(tmp_path, *OPTIONS, "--output", tmp_path / "out") == expected
    assert summarize(tmp_path, *OPTIONS) == expected


def test_nested_parquet_has_the_names_that_json_has(read, tmp_path):
    events = [{"visit": {"dwell": 1.5, "page": "a"}, "vector": [n, 2.5]} for n in (0.5, 7.0)]
    pl.DataFrame(events).write_parquet(path := tmp_path / "nested.parquet")
    reading = read(path, features=["visit.dwell", "vector.0", "vector.1"])
    assert reading.values == [[1.5, 0.5, 2.5], [1.5, 7, 2.5]]
    assert (
        reading.values == read("\n".join(map(json.dumps, events)), features=reading.features).values
    )


def test_a_json_field_may_first_come_late_but_must_come(read):
    text = '{"a": 1}\n' * 2000 + '{"a": 1, "b": 2}'
    assert read(text, features=["a", "b"]).values[-2:] == [[1, None], [1, 2]]
    with pytest.raises(InputError, match="has no field 'c'"):
        read(text, features=["a", "c"])


def test_a_json_array_may_have_the_bare_nan_that_python_writes(read):
    events = [{"k": "NaN", "a": np.nan, "b": 1}, {"k": "NaN", "a": 0.0, "b": 1}, {"a": np.inf}]
    reading = read(json.dumps(events), key="k")
    assert (reading.keys, reading.values) == (["NaN", "NaN"], [[None, 1], [0, 1]])
    assert reading.rejected[0].record == '{"a": Infinity}'


def test_a_workbook_gives_exact_values_under_their_own_row_numbers(read, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Readings of 2024")
        sheet = book.add_worksheet("Data")
        shown = [book.add_format({"num_format": form}) for form in ("dd/mm/yy", "hh:mm", "0.0")]
        sheet.write(1, 1, "Readings")
        sheet.write_row(3, 1, ["Day", "Hour", "Level"])
        for row, level in enumerate([1.234, " 2.5", "high", 0.123456789012345], 4):
            for column, value in enumerate([date(2024, 1, 2), time(row), level]):
                sheet.write(row, column + 1, value, shown[column])
    reading = read(path, {"time_of_day": "hour"}, time="day")
    assert reading.values == [[1.234], [2.5], [0.123456789012345]]
    assert reading.times == [1704153600 + 3600 * hour for hour in (4, 5, 7)]
    assert reading.rejected[0].position == {"file": "book.xlsx", "row": 7}


def workbook_with(path, far, rows=30):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b"])
        for row in range(1, rows + 1):
            sheet.write_row(row, 0, [row / 4, 2])
        for cell, values in far.items():
            sheet.write_row(cell, values)
    return path


@pytest.mark.parametrize("cells", [["XFD1048576"], ["XFD1"], ["A1048576", "CQ700000"]])
def test_a_stray_cell_far_out_is_named_and_left_out(read, tmp_path, caplog, cells):
    reading = read(workbook_with(tmp_path / "a.xlsx", {cell: ["note"] for cell in cells}))
    assert reading.values == [[row / 4, 2] for row in range(1, 31)]
    assert all(cell in caplog.text for cell in cells)


def test_a_row_far_below_is_an_event_and_a_table_far_out_is_refused(read, tmp_path):
    assert read(workbook_with(tmp_path / "a.xlsx", {"A50000": [7, 8]})).values[-1] == [7, 8]
    with pytest.raises(InputError, match="The cell CZ1048576 lies far"):
        read(workbook_with(tmp_path / "b.xlsx", {"BW1048576": range(30)}))


def test_a_workbook_with_two_tables_asks_which(read, visits, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        visits[:5].write_excel(book, "2023")
        visits[:9].write_excel(book, "2024")
    with pytest.raises(InputError, match=r"\['2023', '2024'\].*file\.sheet"):
        read(path)
    assert len(read(path, {"sheet": 2024}).values) == 9


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "xlsx"])
def test_a_file_cut_short_is_an_error_and_writes_nothing(visits, tmp_path, suffix):
    WRITERS[suffix](visits, path := tmp_path / f"visits.{suffix}")
    data = gzip.compress(path.read_bytes()) if suffix in ("csv", "jsonl") else path.read_bytes()
    path.write_bytes(data[: len(data) // 2])
    assert path.name in refusal("summarize", path, "--output", tmp_path / "out")
    assert not list(tmp_path.glob("out/*/*"))

import csv
import tomllib

import openpyxl
import pandas as pd
import pytest
from generated import FEATURES

from flink_isca import ISCA
from flink_isca.analysis import anchors_toml, export, read_anchors, to_frame
from flink_isca.errors import InputError

AWKWARD = [
    "=1+1",
    "+SUM(A1)",
    "-2",
    "@x",
    "'quoted",
    "007",
    'a "b", c',
    "https://example.com",
    "é\x7f",
]


def test_a_frame_has_a_row_for_each_segment_or_cluster(summary):
    segments, clusters = to_frame(summary), to_frame(summary, "clusters")
    assert segments.columns[:4] == ["name", *FEATURES]
    assert (len(segments), len(clusters)) == (3, 60)
    sizes = clusters["segment", "size"].group_by("segment").sum()
    assert dict(sizes.rows()) == dict(segments["segment", "size"].rows())


def test_a_renamed_and_a_moved_point_come_back_as_anchors(summary, events, tmp_path):
    export(summary, file := tmp_path / "personas.xlsx")
    book = openpyxl.load_workbook(file)
    sheet = book.active
    sheet["A2"], sheet["B3"], sheet["R1"], sheet["R2"] = "Browsers", 310, "notes", "keep 2 of these"
    sheet.delete_rows(4)
    book.save(file)

    anchors = read_anchors(file)
    assert [anchor.name for anchor in anchors] == ["Browsers", to_frame(summary)["name"][1]]
    assert anchors[1].center["dwell"] == 310
    again = ISCA(anchors=anchors).fit(events).summary()
    named = {segment.anchor: segment.share for segment in again.segments}
    assert named["Browsers"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("suffix", [".xlsx", ".csv"])
def test_any_names_survive_the_way_out_and_back(tmp_path, suffix):
    features = ["=cmd", "name", "Weight", "feature:x"]
    given = [
        {"name": name, "center": dict.fromkeys(features, place - 1.234)}
        for place, name in enumerate(AWKWARD)
    ]
    summary = ISCA(anchors=given).fit(pd.DataFrame([[99] * 4], columns=features)).summary()
    export(summary, file := tmp_path / f"out{suffix}", "clusters")
    back = tomllib.loads(anchors_toml(read_anchors(file)))["model"]["anchors"]
    centers = {anchor["name"]: anchor["center"] for anchor in back}
    for anchor in given:
        assert centers[anchor["name"]] == pytest.approx(anchor["center"])


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text_in_a_spreadsheet(summary, tmp_path, text):
    summary.key = summary.features[0] = summary.segments[0].label = text
    export(summary, tmp_path / "out.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active for cell in row]
    assert [cell.data_type for cell in cells if cell.value == text] == ["s"] * 5
    assert not any(cell.hyperlink for cell in cells)

    export(summary, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as lines:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(lines) for cell in row)


def test_a_european_csv_gives_the_same_anchors(tmp_path):
    (file := tmp_path / "a.csv").write_text(
        "Personas\n\nName;Dwell;Radius\nBuyers;300,5;0,25\n;;\n"
    )
    (anchor,) = read_anchors(file, ["dwell"])
    assert (anchor.name, anchor.center, anchor.radius) == ("Buyers", {"dwell": 300.5}, 0.25)


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        (",3,4,1", "line 3: the point has no name"),
        ("a,3,4,1", "line 3: an earlier row is also named 'a'"),
        ("b,3,,1", r"line 3: 'b' has no value for \['y'\]"),
        ("b,3,lots,1", "line 3: expected a number in 'y', got 'lots'"),
        ("b,3,4,-1", "line 3: radius"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, row, complaint):
    (file := tmp_path / "a.csv").write_text(f"name,x,y,radius\na,1,2,1\n{row}\nc,5,6,1\n")
    with pytest.raises(InputError, match=complaint):
        read_anchors(file)

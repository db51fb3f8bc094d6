from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from flink_isca.errors import InputError

FIRST = datetime(2024, 1, 2, 0, 5, tzinfo=UTC)
LATER = np.sort(np.random.default_rng(0).integers(0, 400 * 24 * 60, 50)).tolist()
MOMENTS = [FIRST + timedelta(minutes=minutes) for minutes in (0, *LATER)]
SECONDS = [moment.timestamp() for moment in MOMENTS]


def table(*times):
    return "when\ta\n" + "".join(f"{time}\t1\n" for time in times)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%d %H:%M:%S.%f UTC",
        "%Y/%m/%d %H:%M",
        "%Y%m%d%H%M%S",
        "%d/%m/%Y %H.%M.%S",
        "%d.%m.%y %H:%M",
        "%d-%m-%Y %H:%M",
        "%-m/%-d/%Y %-I:%M %p",
        "%d %b %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %-d, %Y %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%d/%b/%Y:%H:%M:%S +0000",
    ],
)
def test_other_spellings_give_the_same_times(read, pattern):
    assert read(table(*(m.strftime(pattern) for m in MOMENTS)), time="when").times == SECONDS


def test_a_zone_is_applied(read):
    assert read(table("2 Jan 2024 01:05 +01:00"), time="when").times == SECONDS[:1]


def test_day_and_month_are_never_guessed(read):
    text = table("02/01/2024 00:05", "03/04/2024 00:00")
    with pytest.raises(InputError, match=r"'02/01/2024 00:05' may have.*file\.day_first"):
        read(text, time="when")
    assert read(text, {"day_first": True}, time="when").times[0] == SECONDS[0]
    assert read(text, {"day_first": False}, time="when").times[0] == SECONDS[0] + 30 * 86400


def test_dates_in_both_orders_stop_the_reading(read):
    with pytest.raises(InputError, match="'13/01/2024' has the day first, but '01/14/2024'"):
        read(table("13/01/2024", "01/14/2024"), time="when")


def test_a_later_file_can_tell_the_order_of_an_earlier_one(read, tmp_path):
    (tmp_path / "1.tsv").write_text(table("02/01/2024 00:05"))
    (tmp_path / "2.tsv").write_text(table("20/01/2024 00:05"))
    assert read(tmp_path, time="when").times == [SECONDS[0], SECONDS[0] + 18 * 86400]


@pytest.mark.parametrize("text", ["31/02/2024", "24-01-15", "2 Jan 2024 25:00", "soon"])
def test_a_date_that_cannot_be_read_for_certain_is_rejected(read, text):
    reading = read(table("13/01/2024", text), time="when")
    assert len(reading.times) == 1
    assert repr(text) in reading.rejected[0].reason


def test_a_pattern_reads_any_other_spelling(read):
    reading = read(table("24-01-02 00h05"), {"time_format": "%y-%m-%d %Hh%M"}, time="when")
    assert reading.times == SECONDS[:1]


def test_a_serial_date_is_not_taken_for_seconds(read):
    text = table(45293 + 5 / 1440)
    with pytest.raises(InputError, match="time_format=serial"):
        read(text, time="when")
    assert read(text, {"time_format": "serial"}, time="when").times == SECONDS[:1]


def test_days_since_1970_are_not_taken_for_seconds(read):
    with pytest.raises(InputError, match=r"input\.time_unit=d"):
        read(table(19724, 19725), time="when")


def test_seconds_from_a_start_are_all_read_and_the_command_says_so(read, caplog):
    caplog.set_level("INFO", "flink_isca")
    counts = [0, 5000, 20601, 45293, 20260528, 30_000_000, *range(30_000_001, 30_000_020)]
    assert read(table(*counts), time="when").times == counts
    assert "read as seconds" in caplog.text


def test_a_date_and_a_time_of_day_make_one_time(read):
    text = "Date;Time;a\n02/01/2024;00.05.00;1\n13/01/2024;6:05 PM;2\n13/01/2024;;3\n"
    reading = read(text, {"time_of_day": "time"}, time="date")
    assert reading.times == [SECONDS[0], SECONDS[0] + 11 * 86400 + 18 * 3600]
    assert "no time of day" in reading.rejected[0].reason

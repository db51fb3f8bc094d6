"""Rejected records on their way through the stages."""

import msgspec

from flink_isca.decode.rejected import Rejected
from flink_isca.order import delivery


def test_rejected_records_arrive_whole_with_their_counts_and_first_offsets():
    records = [
        Rejected.of(b"\xff\n%d" % n, {"partition": n % 3, "offset": 9 + n}, cause, "żółć")
        for n, cause in enumerate(["format", "time"] * 700)
    ]
    arrived = [delivery.decode(delivery.encode(each)) for each in delivery.rejects_of(records)]
    lines = [line for each in arrived for line in each.lines.split(b"\n")]
    assert list(map(Rejected.from_json, lines)) == records
    assert sum(each.causes["time"] for each in arrived) == 700
    assert arrived[0].offsets == {0: 9, 1: 10, 2: 11}


def test_those_in_a_spool_of_the_release_still_open():
    record = {"cause": "key", "reason": "r", "position": {"file": "a", "line": 2}, "size": 2}
    record["record"] = "{}"
    rejects = delivery.decode(msgspec.msgpack.encode(["Rejects", [record]]))
    assert (msgspec.json.decode(rejects.lines), rejects.causes) == (record, {"key": 1})

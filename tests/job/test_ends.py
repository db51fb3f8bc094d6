"""What the probe and the survey find in a real topic."""

import time

from kafka import KafkaProducer, TopicPartition
from support import PLAIN, Record, create_topic, send, wait_for

from flink_isca.kafka import client, end_offsets, survey
from flink_isca.kafka.end_offsets import EndOffsets, Probe, open_probe


def test_the_probe_follows_markers_deletions_new_partitions_and_a_new_topic(topic, monkeypatch):
    source = topic()
    producer = KafkaProducer(**client.client_options(source, PLAIN), transactional_id=source.name)
    producer.init_transactions()
    for end in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        producer.send(source.name, b"x" * 5000).get(30)
        end()
    producer.close()

    # Whatever fails once, the probe goes on.
    faults, bounds = [RuntimeError("once")], Probe.bounds

    def failing(*arguments, **options):
        if faults:
            raise faults.pop()
        return bounds(*arguments, **options)

    monkeypatch.setattr(Probe, "bounds", failing)
    monkeypatch.setattr(end_offsets, "_STALLED_SECONDS", 0)
    monkeypatch.setattr(end_offsets, "_POLL_SECONDS", 0.1)
    ends = EndOffsets(source, PLAIN)

    def seen(reached, condition):
        return wait_for(lambda: (b := ends.seen_from(reached)) and condition(b) and b, 60)

    assert ends.seen_from({0: 0}) is None
    ends.start()
    try:
        first = seen({0: 0}, lambda found: found.ends == {0: 4})
        assert (first.starts, first.blank) == ({0: 0}, {})
        seen({0: 1}, lambda found: found.blank == {0: range(1, 4)})
        with client.admin(source, PLAIN) as admin:
            admin.create_partitions({source.name: 2})
            seen({0: 4}, lambda found: found.ends == {0: 4, 1: 0})
            send(source, [Record(b"y", 1)] * 3)
            admin.delete_records({TopicPartition(source.name, 1): 3})
            last = ends.at_end({0: 4})
            assert (last.starts, last.blank) == ({0: 0, 1: 3}, {1: range(3)})
            admin.delete_topics([source.name])
            time.sleep(1.5)  # in which the probe asks for the topic, and must not create it
            assert source.name not in admin.list_topics()
        create_topic(source, 2)
        seen({}, lambda found: found.topic_id != first.topic_id and not any(found.ends.values()))
    finally:
        ends.close()


def test_the_probe_looks_again_when_the_record_that_waited_is_deleted(topic):
    source = topic()
    send(source, [Record(b"x")] * 3)
    with open_probe(source, PLAIN) as probe, client.admin(source, PLAIN) as admin:
        assert probe.bounds({0: 0}, hasty=True).blank == {}
        for start, blank in ((2, {}), (3, {0: range(3)})):
            admin.delete_records({TopicPartition(source.name, 0): start})
            found = probe.bounds({0: 0}, hasty=True)
            assert (found.starts, found.blank) == ({0: start}, blank)


def test_the_survey_finds_each_partitions_times_whatever_its_strays(topic, monkeypatch):
    monkeypatch.setattr(survey, "SMALL_TOPIC", 0)
    source, year_ago = topic(3, retention_ms=-1), 1_700_000_000_000
    times = [None if n % 7 == 0 else year_ago + 1000 * n for n in range(805)]
    send(source, [*(Record(b"x", 0, time) for time in times), Record(b"y" * 9000, 2, year_ago)])
    found = survey.survey(source, PLAIN)
    assert found.largest_record == 9000
    assert [(time - year_ago) // 50_000 for time in found.times[0]] == list(range(17))
    assert found.times[2] == [year_ago] * 17

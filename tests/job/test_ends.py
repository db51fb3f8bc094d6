from kafka import KafkaProducer
from support import PLAIN, Record, send, wait_for

from flink_isca.kafka import client
from flink_isca.kafka.end_offsets import EndOffsets


def test_a_partition_ends_at_its_last_real_record_and_a_new_one_is_noticed(topic):
    source = topic()
    producer = KafkaProducer(**client.client_options(source, PLAIN), transactional_id=source.name)
    producer.init_transactions()
    for end in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        producer.send(source.name, b"x" * 5000).get(30)
        end()
    producer.close()

    ends = EndOffsets(source, PLAIN)
    assert ends.seen_from({0: 0}) is None
    ends.start()
    try:
        wait_for(lambda: ends.seen_from({0: 0}) == {0: 4}, 30)
        wait_for(lambda: ends.seen_from({0: 1}) == {0: 1}, 30)
        with client.admin(source, PLAIN) as admin:
            admin.create_partitions({source.name: 2})
        send(source, [Record(b"y", 1)])
        wait_for(lambda: ends.seen_from({0: 1}) == {0: 1, 1: 1}, 30)
    finally:
        ends.close()

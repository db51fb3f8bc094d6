"""From a key's events to its messages. It knows nothing of Flink, Kafka or the wall clock."""

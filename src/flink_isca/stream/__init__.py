"""The stream logic: bytes in, messages out. It knows nothing of Flink, Kafka or the wall clock."""

"""Kafka from Python: addresses, checks, reading, and a broker to try things on."""

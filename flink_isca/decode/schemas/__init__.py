"""Records that only a schema explains: Avro and Protobuf.

Polars and ptars decode them, a whole batch at a call. Either fails the batch on one bad record,
and neither takes every schema. So a kernel first checks each record, and the library is given the
sound ones, with a plain schema of just the wanted fields.
"""

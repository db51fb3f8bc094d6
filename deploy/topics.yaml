# The topics of jobs.yaml, for Strimzi. Where the job may create topics, only `events` is needed.
apiVersion: v1
kind: List
items:
  - &topic
    apiVersion: kafka.strimzi.io/v1
    kind: KafkaTopic
    metadata: {name: events, labels: &cluster {strimzi.io/cluster: kafka}}
    spec:
      partitions: 12
      replicas: 3
      config:
        # The broker's clock never runs backwards, so no record is late.
        message.timestamp.type: LogAppendTime
        retention.ms: 604800000
  - <<: *topic
    metadata: {name: summaries, labels: *cluster}
    spec: &summaries
      partitions: 3
      replicas: 3
      config: {cleanup.policy: compact, min.compaction.lag.ms: 86400000, min.insync.replicas: 2}
  - <<: *topic
    metadata: {name: summaries.rejected, labels: *cluster}
    spec: &rejected
      partitions: 1
      replicas: 3
      config: {retention.ms: 604800000}
  - <<: *topic
    metadata: {name: summaries.shadow, labels: *cluster}
    spec: *summaries
  - <<: *topic
    metadata: {name: summaries.shadow.rejected, labels: *cluster}
    spec: *rejected

# The topics and users of jobs.yaml, for a Strimzi cluster named `kafka` in the same namespace.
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
      config: {retention.ms: 604800000, min.insync.replicas: 2}
  - <<: *topic
    metadata: {name: summaries.alerts, labels: *cluster}
    spec: &alerts
      partitions: 1
      replicas: 3
      # `notify` and `serve` work out the alerts in force from all that was ever raised.
      config: {retention.ms: -1, min.insync.replicas: 2}
  # Used with --entity.
  - <<: *topic
    metadata: {name: summaries.entities, labels: *cluster}
    spec: &entities
      partitions: 3
      replicas: 3
      config: {cleanup.policy: compact, min.insync.replicas: 2}
  - <<: *topic
    metadata: {name: summaries.shadow, labels: *cluster}
    spec: *summaries
  - <<: *topic
    metadata: {name: summaries.shadow.rejected, labels: *cluster}
    spec: *rejected
  - <<: *topic
    metadata: {name: summaries.shadow.alerts, labels: *cluster}
    spec: *alerts
  - <<: *topic
    metadata: {name: summaries.shadow.entities, labels: *cluster}
    spec: *entities

  # The cluster needs `authorization: {type: simple}`, and on port 9093 a TLS listener with
  # `authentication: {type: scram-sha-512}`. Strimzi puts each password in a Secret of the user's name.
  - apiVersion: kafka.strimzi.io/v1
    kind: KafkaUser
    metadata: {name: isca, labels: *cluster}
    spec:
      authentication: &scram {type: scram-sha-512}
      authorization:
        type: simple
        acls:
          - resource: {type: topic, name: events}
            operations: [Read]
          - resource: {type: topic, name: summaries}
            operations: &output [Read, Write, DescribeConfigs]
          - resource: {type: topic, name: summaries., patternType: prefix}
            operations: *output
          # A bounded run deletes the offsets of the one before.
          - resource: {type: group, name: flink-isca.summaries}
            operations: &group [Read, Delete]
          - resource: {type: group, name: flink-isca.summaries., patternType: prefix}
            operations: *group
          - resource: {type: transactionalId, name: flink-isca.summaries., patternType: prefix}
            operations: [Write, Describe]
          # To check the transaction timeout against the brokers' limit.
          - resource: {type: cluster}
            operations: [DescribeConfigs]

  # For consume, report, serve and notify.
  - apiVersion: kafka.strimzi.io/v1
    kind: KafkaUser
    metadata: {name: isca-reader, labels: *cluster}
    spec:
      authentication: *scram
      authorization:
        type: simple
        acls:
          - resource: {type: topic, name: summaries}
            operations: [Read]
          - resource: {type: topic, name: summaries.alerts}
            operations: [Read]
          - resource: {type: topic, name: summaries.entities}
            operations: [Read]
          # By these, serve tells a stopped job from a quiet input.
          - resource: {type: group, name: flink-isca.summaries.claim}
            operations: [Describe]
          - resource: {type: transactionalId, name: flink-isca.summaries., patternType: prefix}
            operations: [Describe]
          # Where notify keeps its place.
          - resource: {type: group, name: flink-isca.summaries.notify., patternType: prefix}
            operations: [Read]

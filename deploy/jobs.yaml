# The live job, and a candidate beside it, for the Flink Kubernetes Operator.
# See docs/guide/deploy.md.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: isca}
    data:
      job.toml: |
        [input]
        key = "region"
        time = "at"
        features = ["dwell_s", "pages", "cart_rate", "basket_eur"]

        [kafka]
        security = "SASL_SSL"
        mechanism = "SCRAM-SHA-512"
        username = "isca"
        password_file = "/etc/isca-secrets/password"
        ca_file = "/etc/isca-secrets/ca.pem"

  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: isca-state}
    spec:
      accessModes: [ReadWriteMany]
      resources: {requests: {storage: 50Gi}}

  - apiVersion: flink.apache.org/v1beta1
    kind: FlinkDeployment
    metadata: {name: isca}
    spec: &deployment
      image: flink-isca:0.1.0
      flinkVersion: v2_2
      serviceAccount: flink
      flinkConfiguration: &configuration
        execution.checkpointing.dir: file:///state/live
        execution.checkpointing.savepoint-dir: file:///state/live/savepoints
        high-availability.type: kubernetes
        high-availability.storageDir: file:///state/high-availability
        kubernetes.operator.job.restart.failed: "true"
        state.backend.type: rocksdb
        state.backend.rocksdb.memory.managed: "true"
        taskmanager.numberOfTaskSlots: "1"
        # Half of the managed memory is RocksDB's. The other half leaves room for the Python worker.
        taskmanager.memory.managed.size: 2400m
        taskmanager.memory.managed.consumer-weights: OPERATOR:50,STATE_BACKEND:50,PYTHON:50
        # For the blocks that pass between the JVM and the worker.
        taskmanager.memory.task.off-heap.size: 256m
        # Each TaskManager needs about seven buffers for each subtask. These serve 256 subtasks.
        taskmanager.memory.segment-size: 256k
        taskmanager.memory.network.min: 512m
        taskmanager.memory.network.max: 512m
        metrics.reporter.prom.factory.class: org.apache.flink.metrics.prometheus.PrometheusReporterFactory
        metrics.reporter.prom.port: "9249"
        web.submit.enable: "false"
      jobManager:
        replicas: 2
        resource: {memory: 2g, cpu: 1}
      taskManager:
        resource: {memory: 5g, cpu: 2}
      podTemplate:
        metadata:
          labels: {app.kubernetes.io/name: flink-isca}
          annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9249"}
        spec:
          securityContext: {runAsNonRoot: true, fsGroup: 9999}
          containers:
            - name: flink-main-container
              volumeMounts:
                - {name: settings, mountPath: /etc/isca, readOnly: true}
                - {name: secrets, mountPath: /etc/isca-secrets, readOnly: true}
                - {name: state, mountPath: /state}
          volumes:
            - {name: settings, configMap: {name: isca}}
            # Strimzi makes both: one for the user of topics.yaml, and one for its cluster.
            - name: secrets
              projected:
                sources:
                  - secret: {name: isca, items: [{key: password, path: password}]}
                  - secret: {name: kafka-cluster-ca-cert, items: [{key: ca.crt, path: ca.pem}]}
            - {name: state, persistentVolumeClaim: {claimName: isca-state}}
      job: &job
        jarURI: local:///opt/flink/opt/flink-python-2.2.1.jar
        entryClass: org.apache.flink.client.python.PythonDriver
        parallelism: 2
        upgradeMode: savepoint
        args:
          [-pym, flink_isca, run, "kafka://kafka-kafka-bootstrap:9093/events",
           --output, "kafka://kafka-kafka-bootstrap:9093/summaries",
           --config, /etc/isca/job.toml, --checkpoints, /state/live]

  # Its own consumer group, topics, transactions and state all follow from its own output.
  - apiVersion: flink.apache.org/v1beta1
    kind: FlinkDeployment
    metadata: {name: isca-shadow}
    spec:
      <<: *deployment
      flinkConfiguration:
        <<: *configuration
        execution.checkpointing.dir: file:///state/shadow
        execution.checkpointing.savepoint-dir: file:///state/shadow/savepoints
      jobManager:
        resource: {memory: 2g, cpu: 1}
      job:
        <<: *job
        parallelism: 1
        args:
          [-pym, flink_isca, run, "kafka://kafka-kafka-bootstrap:9093/events",
           --output, "kafka://kafka-kafka-bootstrap:9093/summaries.shadow",
           --config, /etc/isca/job.toml, --checkpoints, /state/shadow, --set, model.max_radius=0.5]

  # Flink's own ports ask for no password, and whoever reaches them can stop the job or copy its state.
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: isca}
    spec:
      podSelector: &pods
        matchLabels: {app.kubernetes.io/name: flink-isca}
      policyTypes: [Ingress]
      ingress:
        - from: [{podSelector: *pods}]
        # Name the operator's namespace here, if it is not this one.
        - from:
            - podSelector:
                matchLabels: {app.kubernetes.io/name: flink-kubernetes-operator}
          ports: [{port: 8081}]
        - ports: [{port: 9249}]

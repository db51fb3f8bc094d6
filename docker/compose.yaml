# Kafka, Flink and the job: docker compose -f docker/compose.yaml up --build
# Send JSON to the topic `events` at localhost:9092, and read `summaries`. See docs/guide/deploy.md.
name: flink-isca

x-flink: &flink
  image: flink-isca:0.1.0
  restart: on-failure
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.memory.process.size: 2560m
      taskmanager.memory.task.off-heap.size: 256m
      taskmanager.memory.segment-size: 1m
  volumes:
    - state:/state
    - ./job.toml:/etc/flink-isca/job.toml:ro

services:
  kafka:
    image: apache/kafka:4.2.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      # Healthy once the input topic exists.
      test: >-
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --topic events --partitions 3
      interval: 1m
      start_period: 1m
      start_interval: 3s

  jobmanager:
    <<: *flink
    build: {context: .., dockerfile: docker/Dockerfile}
    depends_on: {kafka: {condition: service_healthy}}
    ports: ["127.0.0.1:8081:8081"]
    command: >-
      standalone-job --job-classname org.apache.flink.client.python.PythonDriver
      -pym flink_isca run kafka://kafka:19092/events --output kafka://kafka:19092/summaries
      --config /etc/flink-isca/job.toml --checkpoints /state

  taskmanager:
    <<: *flink
    pull_policy: never
    depends_on: [jobmanager]
    command: taskmanager

volumes:
  kafka:
  state:

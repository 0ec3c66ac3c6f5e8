# Kafka, two workers, Prometheus and Grafana, published on this machine's loopback only.
#   export GINGHAM_HTTP_TOKEN=$(openssl rand -hex 16)
#   docker compose -f docker/compose.yaml up --build

x-worker: &worker
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    GINGHAM_BROKER: kafka:19092
    GINGHAM_CONFIG: /etc/gingham.toml
    GINGHAM_HTTP_TOKEN: &token ${GINGHAM_HTTP_TOKEN:?set it to a long random string}
  depends_on: [kafka]
  restart: unless-stopped
  stop_grace_period: 30s

services:
  kafka:
    image: apache/kafka:4.3.2
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # Kafka leaves durability to replication, which one node lacks.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1

  # A worker tells the others its host name, at which they pass queries on to it.
  worker-1:
    <<: *worker
    hostname: worker-1
    ports: ["127.0.0.1:6066:6066"]
    volumes: ["worker-1:/data", "./gingham.toml:/etc/gingham.toml:ro"]

  worker-2:
    <<: *worker
    hostname: worker-2
    ports: ["127.0.0.1:6067:6066"]
    volumes: ["worker-2:/data", "./gingham.toml:/etc/gingham.toml:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["prometheus:/prometheus", "./prometheus:/etc/prometheus:ro"]
    restart: unless-stopped
    environment:
      TOKEN: *token
    # Prometheus reads a token from a file, and not from a variable.
    entrypoint:
      - sh
      - -c
      - >-
        printenv TOKEN > /tmp/gingham-token &&
        exec prometheus --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: *token
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/gingham.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"

volumes:
  kafka:
  worker-1:
  worker-2:
  prometheus:

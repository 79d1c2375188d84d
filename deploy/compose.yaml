# docker compose -f deploy/compose.yaml up
# Jobs send to http://127.0.0.1:4318, and Grafana is at http://127.0.0.1:3000.
# Inside a container a program listens on every address, and its port is published on loopback only.
name: rankspan

services:
  collector:
    image: otel/opentelemetry-collector:0.139.0
    command: [--config, /etc/rankspan/collector.yaml]
    environment:
      COLLECTOR_GRPC: 0.0.0.0:4317
      COLLECTOR_HTTP: 0.0.0.0:4318
      JAEGER_GRPC: jaeger:14317
      PROMETHEUS_OTLP: http://prometheus:9090/api/v1/otlp
    volumes: [".:/etc/rankspan:ro"]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    depends_on: [jaeger, prometheus]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    command: [--config, /etc/rankspan/jaeger.yaml]
    environment:
      JAEGER_GRPC: 0.0.0.0:14317
      JAEGER_UI: 0.0.0.0:16686
    volumes: [".:/etc/rankspan:ro"]
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    image: prom/prometheus:v3.16.0
    command:
      - --config.file=/etc/rankspan/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.enable-otlp-receiver
      - --enable-feature=exemplar-storage
    volumes: [".:/etc/rankspan:ro", "metrics:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.3.0
    environment:
      GF_PATHS_CONFIG: /etc/rankspan/grafana/grafana.ini
      GF_PATHS_PROVISIONING: /etc/rankspan/grafana/provisioning
      GF_SERVER_HTTP_ADDR: 0.0.0.0
      RANKSPAN_DASHBOARDS: /etc/rankspan/grafana/dashboards
      PROMETHEUS_URL: http://prometheus:9090
      JAEGER_URL: http://jaeger:16686
      JAEGER_BROWSER_URL: http://127.0.0.1:16686
    volumes: [".:/etc/rankspan:ro"]
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [jaeger, prometheus]

volumes:
  metrics:

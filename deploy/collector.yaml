# The OpenTelemetry Collector as one endpoint for both signals: otelcol --config deploy/collector.yaml
service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp/jaeger]
    # Metrics are not batched. Prometheus refuses a whole request for one old sample, so in a shared
    # batch one job's import would destroy another job's metrics.
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlphttp/prometheus]
  telemetry:
    metrics:
      level: none

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC:-127.0.0.1:4317}
      http:
        endpoint: ${env:COLLECTOR_HTTP:-127.0.0.1:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 2048
  batch:
    # Keeps a batch below the 4 MiB that Jaeger takes over gRPC.
    send_batch_size: 2048
    send_batch_max_size: 2048

exporters:
  otlp/jaeger:
    endpoint: ${env:JAEGER_GRPC:-127.0.0.1:14317}
    tls:
      insecure: true
  otlphttp/prometheus:
    endpoint: ${env:PROMETHEUS_OTLP:-http://127.0.0.1:9090/api/v1/otlp}
    # Without a queue the sender hears Prometheus's own answer, and keeps what was refused.
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false

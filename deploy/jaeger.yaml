# Jaeger v2, keeping traces in memory: jaeger --config deploy/jaeger.yaml
# Its OTLP ports are not the usual ones, which the Collector has when both run on one machine.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none

extensions:
  jaeger_storage:
    backends:
      steps:
        memory:
          max_traces: 100000
  jaeger_query:
    storage:
      traces: steps
    http:
      endpoint: ${env:JAEGER_UI:-127.0.0.1:16686}
    grpc:
      endpoint: ${env:JAEGER_QUERY_GRPC:-127.0.0.1:16685}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:JAEGER_GRPC:-127.0.0.1:14317}
      http:
        endpoint: ${env:JAEGER_HTTP:-127.0.0.1:14318}

processors:
  batch:

exporters:
  jaeger_storage_exporter:
    trace_storage: steps

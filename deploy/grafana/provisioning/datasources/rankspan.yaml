# deploy/compose.yaml and deploy/start set the variables.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: rankspan-prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    isDefault: true
    jsonData:
      # How often agents send metrics. With Grafana's 15 s, a short job would show no rates.
      timeInterval: 5s
      exemplarTraceIdDestinations:
        # Jaeger's own page, which needs no right to Grafana's Explore.
        - name: trace_id
          url: $JAEGER_BROWSER_URL/trace/$${__value.raw}
          urlDisplayLabel: Open the step in Jaeger
  - name: Jaeger
    uid: rankspan-jaeger
    type: jaeger
    access: proxy
    url: $JAEGER_URL

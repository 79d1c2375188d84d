# prometheus --config.file=deploy/prometheus.yaml --web.listen-address=127.0.0.1:9090 \
#   --web.enable-otlp-receiver --enable-feature=exemplar-storage
rule_files: [rules.yaml]
otlp:
  # Gives every series the label that deploy/per-user selects by.
  promote_resource_attributes: [process.owner]
storage:
  tsdb:
    # Lets in trace files that are imported later, and output folders that are sent later.
    out_of_order_time_window: 14d

apiVersion: 1
providers:
  - name: rankspan
    folder: rankspan
    type: file
    options:
      path: $RANKSPAN_DASHBOARDS

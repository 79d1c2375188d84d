repo:
  namespace: rankspan
  api: v2.0

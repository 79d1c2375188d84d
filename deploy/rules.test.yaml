# promtool test rules deploy/rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 30s
fuzzy_compare: true

tests:
  - name: an imbalance alerts once it has lasted, and no longer when the job has ended
    interval: 1m
    input_series:
      - series: hpc_compute_time_seconds_total{hpc_job_id="7", hpc_run_id="a", hpc_rank="0", host_name="n1"}
        values: 0+15x30
      - series: hpc_compute_time_seconds_total{hpc_job_id="7", hpc_run_id="a", hpc_rank="1", host_name="n2"}
        values: 0+60x30
      - series: hpc_compute_time_seconds_total{hpc_job_id="7", hpc_run_id="even", hpc_rank="0"}
        values: 0+30x30
      - series: hpc_compute_time_seconds_total{hpc_job_id="7", hpc_run_id="even", hpc_rank="1"}
        values: 0+30x30
    promql_expr_test:
      - expr: hpc_run:parallel_efficiency:ratio_rate5m + 0
        eval_time: 10m
        exp_samples:
          - { labels: '{hpc_job_id="7", hpc_run_id="a"}', value: 0.625 }
          - { labels: '{hpc_job_id="7", hpc_run_id="even"}', value: 0.5 }
    alert_rule_test:
      - { alertname: LastingImbalance, eval_time: 10m }
      - alertname: LastingImbalance
        eval_time: 20m
        exp_alerts:
          - exp_labels: { hpc_job_id: "7", hpc_run_id: a, severity: info }
            exp_annotations:
              summary: Job 7 has a load balance of 62.5%
              description: The others wait for rank 1 on n2.
      - { alertname: LastingImbalance, eval_time: 33m }

  - name: a rank that waits for one that still computes is stuck, and no deadlock
    interval: 1m
    input_series:
      - series: hpc_compute_time_seconds_total{hpc_job_id="7", hpc_run_id="a", hpc_rank="0"}
        values: 0x10
      - series: hpc_compute_time_seconds_total{hpc_job_id="7", hpc_run_id="a", hpc_rank="1"}
        values: 0+60x10
      - series: hpc_stuck_time_seconds{hpc_job_id="7", hpc_run_id="a", hpc_rank="0", hpc_peer_rank="1", host_name="n1", hpc_operation_name="MPI_Recv"}
        values: _ _ 120+60x3 stale
    alert_rule_test:
      - { alertname: RankStuck, eval_time: 2m }
      - alertname: RankStuck
        eval_time: 4m
        exp_alerts:
          - exp_labels: { hpc_job_id: "7", hpc_run_id: a, severity: warning }
            exp_annotations:
              summary: "Job 7 has stuck ranks: 1"
              description: Rank 0 on n1 has been in MPI_Recv for 4m 0s.
      - { alertname: JobDeadlocked, eval_time: 4m }
      - { alertname: RankStuck, eval_time: 7m }

  - name: a deadlock is seen on one node, in a pair across nodes, and when all ranks are stuck
    interval: 1m
    input_series:
      - series: hpc_stuck_time_seconds{hpc_job_id="1", hpc_run_id="node", hpc_rank="0", hpc_deadlock="true"}
        values: 60+60x5
      - series: hpc_stuck_time_seconds{hpc_job_id="2", hpc_run_id="pair", hpc_rank="0", hpc_peer_rank="9"}
        values: 60+60x5
      - series: hpc_stuck_time_seconds{hpc_job_id="2", hpc_run_id="pair", hpc_rank="9", hpc_peer_rank="0"}
        values: 60+60x5
      - series: hpc_stuck_time_seconds{hpc_job_id="3", hpc_run_id="all", hpc_rank="0"}
        values: 60+60x5
      - series: hpc_compute_time_seconds_total{hpc_job_id="3", hpc_run_id="all", hpc_rank="0"}
        values: 0x5
    alert_rule_test:
      - alertname: JobDeadlocked
        eval_time: 3m
        exp_alerts:
          - exp_labels: { hpc_job_id: "1", hpc_run_id: node, severity: critical }
            exp_annotations: { summary: The ranks of job 1 wait for each other }
          - exp_labels: { hpc_job_id: "2", hpc_run_id: pair, severity: critical }
            exp_annotations: { summary: The ranks of job 2 wait for each other }
          - exp_labels: { hpc_job_id: "3", hpc_run_id: all, severity: critical }
            exp_annotations: { summary: The ranks of job 3 wait for each other }

  - name: dropped spans alert while they are being dropped
    interval: 1m
    input_series:
      - series: rankspan_span_dropped_total{hpc_job_id="7", hpc_run_id="a", rankspan_drop_reason="overrun"}
        values: 0 0 500x10
    alert_rule_test:
      - { alertname: SpansDropped, eval_time: 1m }
      - alertname: SpansDropped
        eval_time: 3m
        exp_alerts:
          - exp_labels: { hpc_job_id: "7", hpc_run_id: a, rankspan_drop_reason: overrun, severity: info }
            exp_annotations:
              summary: "Job 7 loses spans: overrun"
              description: Its traces are incomplete, and its metrics still exact. Lower --sample or narrow --mask.
      - { alertname: SpansDropped, eval_time: 9m }

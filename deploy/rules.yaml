# Recording and alerting rules. Their tests: promtool test rules deploy/rules.test.yaml
# They use only series that a job also has under --series node.
groups:
  - name: rankspan
    interval: 30s
    rules:
      - record: hpc_run:ranks:count
        # An ended job's series linger for five minutes, so only fresh ones count.
        expr: count by (hpc_job_id, hpc_run_id) (last_over_time(hpc_compute_time_seconds_total[2m]))

      - record: hpc_run:load_balance:ratio_rate5m
        expr: |
          avg by (hpc_job_id, hpc_run_id) (rate(hpc_compute_time_seconds_total[5m]))
            / (max by (hpc_job_id, hpc_run_id) (rate(hpc_compute_time_seconds_total[5m])) > 0)
          and hpc_run:ranks:count

      - record: hpc_run:parallel_efficiency:ratio_rate5m
        # A rank has one second in each, so the share that it computes is that rate.
        expr: avg by (hpc_job_id, hpc_run_id) (rate(hpc_compute_time_seconds_total[5m])) and hpc_run:ranks:count

      - record: hpc_run:stuck_ranks:count
        expr: count by (hpc_job_id, hpc_run_id) (count by (hpc_job_id, hpc_run_id, hpc_rank) (hpc_stuck_time_seconds))

      - alert: RankStuck
        expr: hpc_run:stuck_ranks:count > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Job {{ $labels.hpc_job_id }} has stuck ranks: {{ $value }}"
          description: >-
            {{ with printf "topk(1, hpc_stuck_time_seconds{hpc_run_id=%q})" $labels.hpc_run_id | query }}{{ with first . -}}
            Rank {{ .Labels.hpc_rank }} on {{ .Labels.host_name }} has been in {{ .Labels.hpc_operation_name }}
            for {{ .Value | humanizeDuration }}.{{ end }}{{ end }}

      - alert: JobDeadlocked
        # An agent sees a cycle on its own node. Across nodes it shows as two ranks that wait for each
        # other, or as no rank being left that could end the wait.
        expr: |
          group by (hpc_job_id, hpc_run_id) (
            hpc_stuck_time_seconds{hpc_deadlock="true"}
            or (
              label_join(hpc_stuck_time_seconds{hpc_peer_rank!="", hpc_comm_name=""}, "pair", " ", "hpc_rank", "hpc_peer_rank")
              and on (hpc_run_id, pair)
              label_join(hpc_stuck_time_seconds{hpc_peer_rank!="", hpc_comm_name=""}, "pair", " ", "hpc_peer_rank", "hpc_rank")
            )
            or hpc_run:stuck_ranks:count == hpc_run:ranks:count
          )
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The ranks of job {{ $labels.hpc_job_id }} wait for each other"

      - alert: LastingImbalance
        expr: hpc_run:load_balance:ratio_rate5m < 0.75
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Job {{ $labels.hpc_job_id }} has a load balance of {{ $value | humanizePercentage }}"
          description: >-
            {{ with printf "topk(1, rate(hpc_compute_time_seconds_total{hpc_run_id=%q}[5m]))" $labels.hpc_run_id | query }}{{ with first . -}}
            The others wait for rank {{ .Labels.hpc_rank }} on {{ .Labels.host_name }}.{{ end }}{{ end }}

      - alert: SpansDropped
        expr: sum by (hpc_job_id, hpc_run_id, rankspan_drop_reason) (increase(rankspan_span_dropped_total[5m])) > 0
        labels:
          severity: info
        annotations:
          summary: "Job {{ $labels.hpc_job_id }} loses spans: {{ $labels.rankspan_drop_reason }}"
          description: Its traces are incomplete, and its metrics still exact. Lower --sample or narrow --mask.

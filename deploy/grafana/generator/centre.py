"""All jobs together, and rankspan's own health."""

import promql as q
from findings import WORDS
from job import SETTINGS
from panels import AnyPanel, Column, alarm, bars, in_words, lines, number, setting, stacked, table
from promql import BY_RUN

# An ended job's series linger for five minutes, so running means having reported just now.
RUNNING = f"last_over_time({q.COMPUTE}[30s])"
AGENT = "{{hpc_job_id}} on {{host_name}}"


def core_hours(metric: str) -> str:
    return f"max by (hpc_job_id, hpc_run_id, process_owner) ({q.total(metric)}) / 3600"


def jobs() -> AnyPanel:
    computing = q.total(q.COMPUTE)
    communicating = q.total(q.TIME, q.COMMUNICATING)
    address = (
        "/d/rankspan-job?var-job=${__data.fields.job:percentencode}"
        "&var-run=${__data.fields.run:percentencode}&${datasource:queryparam}&${__url_time_range}"
    )
    link = setting("links", [{"title": "Open this run", "url": address}])
    first = q.finding_order("hpc_job_id, hpc_run_id, hpc_finding_kind") + " == 1"
    panel = table(
        "Jobs",
        "Every run in this time range. The one that has wasted most comes first.",
        {
            "hpc_job_id": "job",
            "hpc_run_id": "run",
            "process_owner": "user",
            "hpc_finding_kind": "finding",
        },
        [
            Column("wasted core-hours", core_hours(q.WASTED)),
            Column("core-hours", core_hours(q.CORE_TIME)),
            Column("ranks", f"count {BY_RUN} ({computing})"),
            Column(
                "nodes",
                f"count {BY_RUN} (count by (hpc_job_id, hpc_run_id, host_name) ({computing}))",
            ),
            Column(
                "parallel efficiency",
                q.parallel_efficiency(computing, communicating),
                "percentunit",
            ),
            Column("load balance", q.load_balance(computing), "percentunit"),
            Column("", first),
        ],
    )
    panel = in_words(panel, "finding", WORDS).override_by_name(
        "finding", [setting("custom.width", 240)]
    )
    return panel.override_by_name("job", [link]).override_by_name("run", [link]).span(24).height(12)


def job_panels() -> list[AnyPanel]:
    busiest = f"topk(20, sum {BY_RUN} (last_over_time({q.COMPUTE}[$__range] @ end())))"
    return [
        number(
            "Running jobs",
            "Those that have sent metrics in the last 30 seconds.",
            q.or_zero(f"count(count by (hpc_job_id) ({RUNNING}))"),
        ).span(8),
        number("Running ranks", "Of those jobs.", q.or_zero(f"count({RUNNING})")).span(8),
        alarm("Stuck ranks", "Right now, in any job.", q.or_zero(f"count({q.STUCK})")).span(8),
        jobs(),
        bars(
            "Users",
            "The core-hours that each one's jobs in this time range have wasted.",
            "short",
            "{{process_owner}}",
            f"topk(12, sum by (process_owner) ({core_hours(q.WASTED)}))",
        )
        .span(24)
        .height(7),
        stacked(
            lines(
                "Ranks by job",
                "The 20 runs that have computed most.",
                "short",
                {"{{hpc_job_id}}": f"count {BY_RUN} ({RUNNING}) and {busiest}"},
            )
        ),
        lines(
            "Load balance by job",
            "Mean computing over the longest, for the same runs.",
            "percentunit",
            {"{{hpc_job_id}}": f"{q.load_balance(q.rate(q.COMPUTE))} and {busiest}"},
        ).max(1),
    ]


def health_panels() -> list[AnyPanel]:
    agents = "hpc_job_id, hpc_run_id, host_name"
    memory = "rankspan_agent_memory_bytes"
    largest = f"topk(10, max_over_time({memory}[$__range] @ end()))"
    series = " or ".join(
        f'label_replace(count {BY_RUN} ({q.total(metric)}), "metric", "{metric}", "", "")'
        for metric in [
            q.COMPUTE,
            q.CALLS,
            q.TIME,
            q.PAYLOAD,
            q.DURATIONS,
            q.SIZES,
            q.SITE_TIME,
            q.PEER_BYTES,
        ]
    )
    unplaced = q.or_zero(f"""sum({q.total(q.SITE_TIME, 'otel_metric_overflow="true"')})""")
    return [
        number("Agents", "One for each run on each node.", f"count({q.total(memory)})").span(8),
        alarm(
            "Dropped spans",
            "Kept steps are incomplete if this is not zero. Metrics are still exact.",
            q.or_zero(f"sum({q.total(q.DROPPED)})"),
        ).span(8),
        number(
            "Time without a source line",
            "The share of the time in calls that is past a rank's budget of series.",
            f"{unplaced} / sum({q.total(q.SITE_TIME)})",
        )
        .unit("percentunit")
        .decimals(1)
        .span(8),
        lines(
            "Spans",
            "Of all agents together.",
            "ops",
            {
                "exported": f"sum({q.rate('rankspan_span_exported_total')})",
                "dropped": q.or_zero(f"sum({q.rate(q.DROPPED)})"),
            },
        ),
        bars(
            "Series by job",
            "What the largest runs ask of Prometheus. --series node lessens it.",
            "short",
            "{{hpc_job_id}}",
            f"topk(12, sum {BY_RUN} ({series}))",
        ),
        lines(
            "Agents' CPU",
            "The share of one core, for the ten busiest.",
            "percentunit",
            {AGENT: q.largest_over_time(10, agents, "rankspan_agent_cpu_time_seconds_total")},
        ),
        lines("Agents' memory", "The ten largest.", "bytes", {AGENT: f"{memory} and {largest}"}),
        table("Sampling in force", "By job.", SETTINGS, [Column("nodes", q.settings())]).span(24),
    ]

"""One job: who is late, and where the time goes."""

from grafana_foundation_sdk.builders.heatmap import CellValues, RowsHeatmapOptions
from grafana_foundation_sdk.models.common import HeatmapCellLayout

import findings
import promql as q
from panels import (
    AnyPanel,
    Column,
    alarm,
    bars,
    efficiency,
    heat,
    lines,
    number,
    setting,
    stacked,
    table,
)
from promql import RUN

COMPUTING = q.total(q.COMPUTE, RUN)
COMMUNICATING = q.total(q.TIME, RUN, q.COMMUNICATING)
RANKS = f"scalar(count({COMPUTING}))"
LENGTH = f"(scalar({q.working(COMPUTING, COMMUNICATING)}) / {RANKS})"

# As in `rankspan report`: the lead over the median of the others, and over the length of the run.
LATE_LEAD, LATE_SHARE_OF_RUN = 0.15, 0.03


def late_rank() -> str:
    """The late rank, if there is one, with the share of their time that the others wait for it."""
    longest = f"topk(1, {COMPUTING})"
    others = f"{COMPUTING} unless {longest}"
    usual = f"scalar(quantile(0.5, {others}))"
    late = f"{longest} > {1 + LATE_LEAD} * {usual} > {usual} + {LATE_SHARE_OF_RUN} * {LENGTH}"
    return f"(({late}) - scalar(avg({others}))) / {LENGTH}"


def time_by_line(count: int, *matchers: str) -> str:
    sites = q.with_place(q.total(q.SITE_TIME, RUN, 'otel_metric_overflow=""', *matchers))
    return f"topk({count}, sum by (hpc_operation_name, place) ({sites}))"


def verdict() -> list[AnyPanel]:
    return [
        number(
            "Late rank",
            "The rank that computes at least 15% longer than the median of the others.",
            late_rank(),
            "Rank {{hpc_rank}} on {{host_name}} is late. The others lose",
        )
        .unit("percentunit")
        .decimals(0)
        .no_value("None stands out")
        .span(12),
        number(
            "Where they wait",
            "The call that takes most of the ranks' time.",
            f"{time_by_line(1, q.COMMUNICATING)} / ({LENGTH} * {RANKS})",
            "{{hpc_operation_name}} at {{place}}",
        )
        .unit("percentunit")
        .decimals(0)
        .no_value("No source lines")
        .span(12),
        efficiency(
            "Parallel efficiency",
            "The share of the ranks' time that is computing: the product of the next two.",
            q.parallel_efficiency(COMPUTING, COMMUNICATING),
        ),
        efficiency("Load balance", "Mean computing over the longest.", q.load_balance(COMPUTING)),
        efficiency(
            "Communication efficiency",
            "The share of its time that the busiest rank computes.",
            f"clamp_max(max({COMPUTING}) / {LENGTH}, 1)",
        ),
        number("Ranks", "Those that have sent metrics.", f"count({COMPUTING})"),
        alarm(
            "Stuck ranks",
            "Ranks that have made no progress for as long as --stuck-after.",
            q.or_zero(f"count(count by (hpc_rank) ({q.total(q.STUCK, RUN)}))"),
        ),
        alarm(
            "Dropped spans",
            "Kept steps are incomplete if this is not zero. Metrics are still exact.",
            q.or_zero(f"sum({q.total(q.DROPPED, RUN)})"),
        ),
    ]


def ranks() -> list[AnyPanel]:
    at_end = f"last_over_time({q.series(q.COMPUTE, RUN)}[$__range] @ end())"
    computing, communicating = q.rate(q.COMPUTE, RUN), q.rate(q.TIME, RUN, q.COMMUNICATING)
    # Against the busiest rank, since `rate` thins out a job's first and last moments.
    share = f"{computing} / scalar(max({computing}))"
    return [
        heat(
            "Ranks by time",
            "Computing, against the busiest rank. Of a large job, the 32 busiest and idlest.",
            f"{share} and (topk(32, {at_end}) or bottomk(32, {at_end}))",
            "{{hpc_rank}}",
            most=1,
        )
        .rows_frame(RowsHeatmapOptions().layout(HeatmapCellLayout.UNKNOWN))
        .cell_values(CellValues().unit("percentunit"))
        .span(24),
        bars(
            "Busiest ranks",
            "Time outside the runtime.",
            "s",
            "rank {{hpc_rank}} on {{host_name}}",
            f"topk(12, {COMPUTING})",
        ),
        lines(
            "Efficiency over time",
            "A load balance that falls means that the work has moved.",
            "percentunit",
            {
                "parallel": q.parallel_efficiency(computing, communicating),
                "load balance": q.load_balance(computing),
            },
        ).max(1),
    ]


def time() -> list[AnyPanel]:
    in_runtime = q.rate(q.TIME, RUN, q.IN_RUNTIME)
    by_line = time_by_line(50)
    return [
        stacked(
            lines(
                "Time by category",
                "How many ranks are in each, on average.",
                "short",
                {
                    "computing": f"sum({q.rate(q.COMPUTE, RUN)})",
                    "{{hpc_category}}": f"sum by (hpc_category) ({in_runtime})",
                },
            )
        ),
        table(
            "Time by source line",
            "Of all ranks together.",
            {"place": "place", "hpc_operation_name": "operation"},
            [Column("time", by_line, "s")],
        ).override_by_name("place", [setting("custom.width", 360)]),
        lines(
            "Calls",
            "The ten most frequent operations.",
            "ops",
            {"{{hpc_operation_name}}": q.largest_over_time(10, "hpc_operation_name", q.CALLS, RUN)},
        ).span(8),
        lines(
            "Bytes sent",
            "By category.",
            "Bps",
            {"{{hpc_category}}": f"sum by (hpc_category) ({q.rate(q.PAYLOAD, RUN, q.SENT)})"},
        ).span(8),
        lines(
            "Longest wait",
            "The age of the oldest call that has not returned, from 0.1 s on.",
            "s",
            {"oldest call": q.or_zero(f"max({q.series('hpc_pending_age_seconds', RUN)})")},
        )
        .axis_soft_max(1)
        .span(8),
    ]


def circumstances() -> list[AnyPanel]:
    on_core = q.total("process_cpu_time_seconds_total", RUN)
    switches = q.total("process_context_switches_total", RUN)
    most_switched = f"topk(50, sum by (owner) ({q.with_owner(switches)}))"
    stuck = q.with_place(q.total(q.STUCK, RUN))
    stuck_labels = {
        "hpc_rank": "rank",
        "hpc_operation_name": "operation",
        "place": "place",
        "hpc_peer_rank": "peer",
        "hpc_awaited_ranks": "waits for",
        "hpc_deadlock": "deadlock",
    }
    return [
        table(
            "Cores",
            "By rank, or by node in a large job. Many forced switches mean that a core is shared.",
            {"owner": "rank or node"},
            [
                Column("forced switches", most_switched),
                Column(
                    "on a core",
                    f"sum by (owner) ({q.with_owner(on_core)}) and {most_switched}",
                    "s",
                ),
            ],
        ),
        table(
            "Stuck in",
            "The calls of ranks that were reported stuck, on all nodes.",
            stuck_labels,
            [Column("for", f"topk(100, max by ({', '.join(stuck_labels)}) ({stuck}))", "s")],
        ).no_value("-"),
        table(
            "Sampling in force",
            "`rankspan ctl` changes these while the job runs.",
            SETTINGS,
            [Column("nodes", q.settings(RUN))],
        )
        .span(24)
        .height(4),
    ]


SETTINGS = {
    "hpc_job_id": "job",
    "rankspan_sample": "sample",
    "rankspan_mask": "mask",
    "rankspan_stats_mask": "stats mask",
    "rankspan_level": "level",
    "rankspan_rule": "rule",
}


def panels() -> list[AnyPanel]:
    return [*findings.panels(), *verdict(), *ranks(), *time(), *circumstances()]

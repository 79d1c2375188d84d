"""Who sends what to whom, in any runtime and in the PGAS ones."""

from itertools import pairwise

from grafana_foundation_sdk.builders.heatmap import RowsHeatmapOptions, YAxisConfig
from grafana_foundation_sdk.models.common import HeatmapCellLayout

import promql as q
from panels import AnyPanel, Column, bars, heat, lines, matrix, query, stacked, table
from promql import RUN

OPERATION = "hpc_operation_name"
PGAS = 'hpc_runtime_name=~"gasnet|upc|titanium|caf|shmem"'
MOVING = 'hpc_category=~"p2p|put|get|atomic|am|collective"'


def by_peer(direction: str) -> str:
    placed = q.total(q.PEER_BYTES, RUN, direction, 'hpc_peer_rank!=""')
    return q.padded(f"topk(256, sum by (owner, hpc_peer_rank) ({q.with_owner(placed)}))", "owner")


def size_classes() -> str:
    """Grafana draws a native histogram on a logarithmic axis, which an empty message breaks."""
    sizes = f"sum({q.rate(q.SIZES, RUN, MOVING)})"
    bounds = ["-1", *(str(2**power) for power in range(4, 29, 3)), "+Inf"]
    return " or ".join(
        f"label_replace(histogram_fraction({low}, {high}, {sizes}) * histogram_count({sizes}), "
        f'"size", "{high}", "", "")'
        for low, high in pairwise(bounds)
    )


def by_operation(metric: str, *matchers: str) -> str:
    return f"sum by ({OPERATION}) ({q.total(metric, RUN, *matchers)})"


def latency() -> AnyPanel:
    durations = q.largest_over_time(8, OPERATION, q.TIME, RUN, q.COMMUNICATING)
    rates = f"sum by ({OPERATION}) ({q.rate(q.DURATIONS, RUN, q.COMMUNICATING)})"
    slowest = query(f"histogram_quantile(0.99, {rates}) and ({durations})", f"{{{{{OPERATION}}}}}")
    description = "The 99th percentile of a call's duration. A dot is one call: open it to see its step in Jaeger."
    return lines("Latency", description, "s", {}).with_target(slowest.range().exemplar(True))


def panels() -> list[AnyPanel]:
    sizes, durations = by_operation(q.SIZES, MOVING), by_operation(q.DURATIONS, q.COMMUNICATING)
    return [
        matrix(
            "Peer matrix",
            "Bytes that the row's rank, or node, sent to the column's. The 256 largest pairs.",
            by_peer(q.SENT),
        ),
        latency().span(24),
        lines(
            "Bytes sent",
            "By operation. A put and the message that carries it are the same bytes.",
            "Bps",
            {f"{{{{{OPERATION}}}}}": q.largest_over_time(10, OPERATION, q.PAYLOAD, RUN, q.SENT)},
        ),
        heat(
            "Message sizes",
            "Calls in a second. Each row has those with a payload of up to its size.",
            size_classes(),
            "{{size}}",
        )
        .rows_frame(RowsHeatmapOptions().layout(HeatmapCellLayout.UNKNOWN))
        .y_axis(YAxisConfig().unit("bytes")),
        table(
            "Sizes by operation",
            "A median is right to within a factor of two.",
            {OPERATION: "operation"},
            [
                Column("calls", f"histogram_count({sizes})"),
                Column("median", f"histogram_quantile(0.5, {sizes})", "bytes"),
                Column("mean", f"histogram_avg({sizes})", "bytes"),
                Column("up to 128 bytes", f"histogram_fraction(-1, 128, {sizes})", "percentunit"),
            ],
        ),
        table(
            "Durations by operation",
            "Percentiles are right to within 9%.",
            {OPERATION: "operation"},
            [
                Column("time", f"histogram_sum({durations})", "s"),
                Column("median", f"histogram_quantile(0.5, {durations})", "s"),
                Column("99th percentile", f"histogram_quantile(0.99, {durations})", "s"),
            ],
        ),
    ]


def pgas_panels() -> list[AnyPanel]:
    def by_category(expression: str) -> str:
        return f"sum by (hpc_category) ({expression})"

    def active_messages(names: str) -> str:
        matcher = f'{OPERATION}=~"{names}"'
        return q.or_zero(f"sum({q.rate(q.CALLS, RUN, PGAS, matcher)})")

    one_sided = 'hpc_category=~"put|get|atomic"'
    barriers = q.with_owner(q.total(q.TIME, RUN, PGAS, 'hpc_category="barrier"'))
    return [
        bars(
            "Operations by category",
            "GASNet's letters and GASP's events, in one vocabulary.",
            "short",
            "{{hpc_category}}",
            by_category(q.total(q.CALLS, RUN, PGAS)),
        ),
        stacked(
            lines(
                "Time by category",
                "How many ranks are in each, on average. GASNet does not time puts and gets.",
                "short",
                {"{{hpc_category}}": by_category(q.rate(q.TIME, RUN, PGAS, q.IN_RUNTIME))},
            )
        ),
        lines(
            "Puts and gets",
            "Their payload.",
            "Bps",
            {"{{hpc_category}}": by_category(q.rate(q.PAYLOAD, RUN, PGAS, one_sided))},
        ),
        lines(
            "Active messages",
            "A gap that lasts means that a rank does not poll.",
            "ops",
            {
                "sent": active_messages("(AM|COMMIT_)(REQUEST|REPLY)_[A-Z]+"),
                "handled": active_messages("AM.*_HANDLER"),
            },
        ),
        bars(
            "Shortest time in barriers",
            "By rank, or by node in a large job. The one that waits least is the late one.",
            "s",
            "{{owner}}",
            f"bottomk(12, sum by (owner) ({barriers}))",
        ),
        table(
            "Operations",
            "Counts and bytes equal GASNet's own statistics. Waits for locks are among them.",
            {OPERATION: "operation"},
            [
                Column("calls", by_operation(q.CALLS, PGAS)),
                Column("time", by_operation(q.TIME, PGAS), "s"),
                Column("payload", by_operation(q.PAYLOAD, PGAS), "bytes"),
            ],
        ),
        matrix(
            "Fetched from peers",
            "Bytes that the row's rank, or node, got from the column's. The 256 largest pairs.",
            by_peer('network_io_direction="receive"'),
        ),
    ]

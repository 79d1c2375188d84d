"""What the analysis has found, and the functions that take the time."""

from grafana_foundation_sdk.builders.common import TableSortByFieldState

import promql as q
from panels import AnyPanel, Column, bars, in_words, setting, table
from promql import RUN

WORDS = {
    "rank_died": "A rank died",
    "deadlock": "Deadlock",
    "stuck": "Ranks were stuck",
    "unfinished_calls": "Calls never returned",
    "failed_calls": "Calls failed",
    "wrong_launcher": "The launcher belongs to another MPI",
    "cpu_starved": "Ranks wait for a core",
    "shared_cores": "Ranks share cores",
    "file_io": "Time goes into files",
    "tiny_writes": "Many small file accesses",
    "slowdown": "The steps get slower",
    "slow_step": "One step was slow",
    "thread_imbalance": "Threads wait for each other",
    "idle_cores": "Cores are unused",
    "late_rank": "One rank is late",
    "imbalance": "Some ranks have more work",
    "lock_contention": "Locks are contended",
    "tiny_messages": "Many tiny messages",
    "moving_imbalance": "The late rank changes each step",
    "serialization": "Ranks work one after another",
    "late_sender": "A sender is late",
    "late_receiver": "A receiver is late",
    "collective_wait": "Ranks wait in a collective",
    "transfer": "Time goes into moving data",
    "slow_calls": "Calls take longer than their data needs",
    "startup": "Start-up is slow",
    "memory_growth": "Memory grows steadily",
    "suspended": "Ranks were suspended",
    "unhandled_messages": "Active messages were not handled",
}


def panels() -> list[AnyPanel]:
    labels = {"hpc_finding_kind": "finding", "hpc_rank": "rank", "code_function_name": "function"}
    order = q.finding_order(", ".join(labels), RUN)
    loss = f"max by ({', '.join(labels)}) ({q.total('hpc_finding_loss_seconds', RUN)})"
    found = table(
        "Findings",
        "As `rankspan report` gives them, which also has the evidence and what to try.",
        labels,
        [Column("a fix would save", f"{loss} > 0 and {order}", "s"), Column("order", order)],
    )
    for column, width in [("rank", 70), ("order", 80), ("a fix would save", 130)]:
        found.override_by_name(column, [setting("custom.width", width)])
    sampled = q.total("hpc_function_time_seconds_total", RUN, 'otel_metric_overflow=""')
    return [
        in_words(found, "finding", WORDS)
        .sort_by([TableSortByFieldState().display_name("order")])
        .span(14)
        .height(7),
        bars(
            "Functions",
            "The own time of all ranks together, from stack samples.",
            "s",
            "{{code_function_name}}",
            f"topk(6, sum by (code_function_name) ({sampled}))",
        )
        .span(10)
        .height(7),
    ]

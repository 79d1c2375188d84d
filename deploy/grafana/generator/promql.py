"""The pieces of PromQL that several panels share.

Three rules make a panel work for any job:

- Totals come from `last_over_time`. It is exact, and still there when the job has ended.
- Only compute time, pending age and stuck time are sure to have `hpc_rank`. A large job sends the
  rest summed by node.
- Whatever grows with the ranks is cut with `topk`.
"""

# A run's id is made by rankspan and needs no escaping, unlike a job's, which the user may choose.
RUN = 'hpc_run_id="$run"'
BY_RUN = "by (hpc_job_id, hpc_run_id)"

COMPUTE = "hpc_compute_time_seconds_total"
CALLS = "hpc_operations_total"
TIME = "hpc_operation_time_seconds_total"
PAYLOAD = "hpc_operation_io_bytes_total"
DURATIONS = "hpc_operation_duration_seconds"
SIZES = "hpc_operation_size_bytes"
SITE_TIME = "hpc_site_time_seconds_total"
PEER_BYTES = "hpc_peer_io_bytes_total"
STUCK = "hpc_stuck_time_seconds"
CORE_TIME = "hpc_job_core_time_seconds"
WASTED = "hpc_job_wasted_time_seconds"
DROPPED = "rankspan_span_dropped_total"

# A user's regions count as computing, and start-up is no part of the work.
IN_RUNTIME = 'hpc_category!="user"'
COMMUNICATING = 'hpc_category!~"user|lifecycle"'
SENT = 'network_io_direction="transmit"'


def series(metric: str, *matchers: str) -> str:
    return f"{metric}{{{', '.join(matchers)}}}" if matchers else metric


def total(metric: str, *matchers: str) -> str:
    return f"last_over_time({series(metric, *matchers)}[$__range])"


def rate(metric: str, *matchers: str) -> str:
    return f"rate({series(metric, *matchers)}[$__rate_interval])"


def or_zero(expression: str) -> str:
    return f"({expression} or vector(0))"


def labelled(expression: str, label: str, source: str, pattern: str = "(.+)") -> str:
    """Sets a label to the pattern's group, in the series where the pattern matches `source`."""
    return f'label_replace({expression}, "{label}", "$1", "{source}", "{pattern}")'


def with_owner(expression: str) -> str:
    """Adds `owner`: the rank, or the node where the series is a node's sum."""
    return labelled(labelled(expression, "owner", "host_name"), "owner", "hpc_rank")


def padded(expression: str, label: str) -> str:
    """Pads a label that is a number with figure spaces, so that it sorts rightly as text."""
    for digits in range(1, 7):
        replacement = "\\u2007" * (7 - digits) + "$1"
        expression = f'label_replace({expression}, "{label}", "{replacement}", "{label}", "([0-9]{{{digits}}})")'
    return expression


def newest_first(label: str, *matchers: str) -> str:
    """A series for each value of the label, by the last time at which its rank 0 reported."""
    reported = f"""timestamp({series(COMPUTE, 'hpc_rank="0"', *matchers)})"""
    times = [
        reported,
        f"max_over_time({reported}[$__range:1m])",
        f"0 * {total(COMPUTE, *matchers)}",
    ]
    return f"sort_desc({' or '.join(f'max by ({label}) ({time})' for time in times)})"


def finding_order(labels: str, *matchers: str) -> str:
    """The place of each finding that has not been withdrawn."""
    return f"min by ({labels}) ({total('hpc_finding_order', *matchers)} > 0)"


def with_place(expression: str) -> str:
    """Adds `place`: `halo.c:26`, or the function where there is no debug information."""
    joined = f'label_join({expression}, "place", ":", "code_file_path", "code_line_number")'
    short = labelled(joined, "place", "place", "(?:.*/)?(.*?):?")
    return labelled(short, "place", "code_function_name")


def largest_over_time(count: int, group: str, metric: str, *matchers: str) -> str:
    """The rates of the groups with the largest totals. A plain `topk` would choose anew at each point."""
    at_end = f"last_over_time({series(metric, *matchers)}[$__range] @ end())"
    rates = f"sum by ({group}) ({rate(metric, *matchers)})"
    return f"{rates} and topk({count}, sum by ({group}) ({at_end}))"


def load_balance(compute: str) -> str:
    return f"avg {BY_RUN} ({compute}) / max {BY_RUN} ({compute})"


def working(compute: str, communicating: str) -> str:
    """The time of a run's ranks together. It may have no calls at all."""
    computing = f"sum {BY_RUN} ({compute})"
    return f"({computing} + sum {BY_RUN} ({communicating}) or {computing})"


def parallel_efficiency(compute: str, communicating: str) -> str:
    return f"sum {BY_RUN} ({compute}) / {working(compute, communicating)}"


def settings(*matchers: str) -> str:
    """Those in force, or for a run that has ended, those that it had."""
    now, ever = series("rankspan_settings", *matchers), total("rankspan_settings", *matchers)
    labels = "hpc_job_id, rankspan_sample, rankspan_mask, rankspan_stats_mask, rankspan_level, rankspan_rule"
    return f"count by ({labels}) ({now} or on (hpc_run_id) {ever})"

//! The points that tell of a rank's state and the agent's, and not of operations.

use super::points::Points;
use crate::agent::data::{AgentHealth, Death, Exit, RankSnapshot, Stall, Usage, Wait};
use crate::model::attributes::{Location, Value, integer, known};
use crate::model::{Direction, TimeClass, mpi, names, ranges::Ranges, series};

/// The points that make sense for a node's sum as well.
pub fn summable(
    RankSnapshot { counters, losses, resources, usage, .. }: &RankSnapshot,
    points: &mut Points<'_>,
) {
    for (reason, spans) in &losses.spans {
        points.count(
            &names::SPANS_DROPPED,
            [(names::DROP_REASON, Value::Text(reason.name()))],
            *spans,
        );
    }
    if losses.links > 0 {
        points.count(&names::LINKS_DROPPED, [], losses.links);
    }
    if counters.suspended_seconds > 0.0 {
        points.seconds(&names::SUSPENDED_TIME, [], counters.suspended_seconds);
    }
    for class in TimeClass::ALL.iter().filter(|class| usage.seconds[**class] > 0.0) {
        points.seconds(
            &names::TIME,
            [(names::TIME_CLASS, Value::Text(class.name()))],
            usage.seconds[*class],
        );
    }
    if let Some(resources) = resources {
        points.gauge(&names::MEMORY, [], resources.resident_bytes as f64);
        for (way, io) in Direction::BOTH.into_iter().zip(resources.io) {
            let figures = [
                (&names::IO_CALLS, io.calls),
                (&names::IO_BYTES, io.bytes),
                (&names::DISK_IO, io.storage_bytes),
            ];
            for (metric, count) in figures.into_iter().filter(|(_, count)| *count > 0) {
                points.count(
                    metric,
                    [(names::DISK_DIRECTION, Value::Text(way.disk_name()))],
                    count,
                );
            }
        }
        points.seconds(&names::CPU_TIME, [], resources.cpu_seconds);
        let forced = (names::SWITCH_TYPE, Value::Text("involuntary"));
        points.count(&names::CONTEXT_SWITCHES, [forced], resources.forced_switches);
        for library in &resources.untraced_libraries {
            points.gauge(&names::UNSEEN_LIBRARY, [(names::LIBRARY, Value::Text(library))], 1.0);
        }
    }
}

pub fn of_agent(health: &AgentHealth, points: &mut Points<'_>) {
    let settings = health.settings.to_attributes();
    points.gauge(
        &names::SETTINGS,
        settings.iter().map(|(key, value)| (key.as_str(), Value::Text(value))),
        1.0,
    );
    points.count(&names::SPANS_EXPORTED, [], health.exported_spans);
    points.seconds(&names::AGENT_CPU_TIME, [], health.resources.cpu_seconds);
    points.gauge(&names::AGENT_MEMORY, [], health.resources.resident_bytes as f64);
}

pub fn of_rank(rank: &RankSnapshot, points: &mut Points<'_>) {
    points.count(&names::STEPS, [], rank.counters.steps);
    if let Some(resources) = &rank.resources {
        points.gauge(&names::PEAK_MEMORY, [], resources.peak_bytes as f64);
        points.gauge(&names::THREADS, [], resources.threads as f64);
    }
    usage(&rank.usage, points);
    if let Some(cores) = rank.resources.as_ref().and_then(|it| it.allowed_cores.as_ref()) {
        let list = cores.to_string();
        points.gauge(
            &names::ALLOWED_CORES,
            [(names::CORE_LIST, Value::Text(&list))],
            cores.count() as f64,
        );
    }
}

fn usage(
    Usage { workers, memory_growth, memory_left, allocated_cores, launched_alone, .. }: &Usage,
    points: &mut Points<'_>,
) {
    if workers.count > 0 {
        let runtime = known([(
            names::RUNTIME,
            workers.is_openmp.then_some(Value::Text(crate::model::Runtime::OpenMp.name())),
        )]);
        points.gauge(&names::WORKERS, runtime, workers.count as f64);
        points.gauge(&names::WORKER_TIME, [], workers.seconds);
        points.gauge(&names::WORKER_WAIT_TIME, [], workers.cpu_wait_seconds);
    }
    let gauges = [
        (&names::MEMORY_GROWTH, Some(*memory_growth).filter(|rate| *rate > 0.0)),
        (&names::MEMORY_LEFT, memory_left.map(|bytes| bytes as f64)),
        (&names::ALLOCATED_CORES, *allocated_cores),
        (&names::LAUNCHED_ALONE, launched_alone.map(f64::from)),
    ];
    for (metric, value) in gauges {
        value.inspect(|value| points.gauge(metric, [], *value));
    }
}

pub fn death(Death { time, exit, last_call, is_in_call }: &Death, points: &mut Points<'_>) {
    let line = last_call
        .as_ref()
        .and_then(|site| series::site_location(&site.location))
        .unwrap_or_default();
    let call = last_call.iter().flat_map(|site| series::site_time(&site.operation, &line));
    let status = match *exit {
        Exit::Unknown => None,
        Exit::Code(code) => Some((names::EXIT_CODE, Value::Integer(code.into()))),
        Exit::Signal(signal) => Some((names::EXIT_SIGNAL, Value::Integer(signal.into()))),
    };
    let in_call = (names::EXIT_IN_CALL, Value::Bool(*is_in_call));
    points.gauge(&names::DEATH, call.chain(status).chain([in_call]), time.0 as f64 * 1e-9);
}

pub fn waits(rank: &RankSnapshot, points: &mut Points<'_>) {
    let mut oldest_first = Vec::from_iter(&rank.pending);
    oldest_first.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    for call in oldest_first {
        if let Some(attributes) = series::pending_age(&call.site.operation, call.peer, call.seconds)
        {
            points.gauge(&names::PENDING_AGE, attributes, call.seconds);
        }
    }
    for Stall {
        wait: Wait { call, awaited, envelope, .. }, awaited_ranks, is_deadlocked, ..
    } in &rank.stuck
    {
        let (communicator, ranks) = (
            awaited.communicator_name(),
            Ranges::from_iter(awaited_ranks.iter().copied()).to_string(),
        );
        let line = Location { function: None, ..call.site.location.clone() };
        let of_message = envelope.and_then(|it| mpi::communicator_name(it.communicator));
        let whom = known([
            (names::PEER, integer(call.peer.filter(|_| communicator.is_none()))),
            (names::COMMUNICATOR, communicator.as_deref().map(Value::Text)),
            (names::AWAITED, (!ranks.is_empty()).then_some(Value::Text(&ranks))),
            (names::TAG, integer(envelope.and_then(|it| it.tag))),
            (names::MESSAGE_COMMUNICATOR, of_message.as_deref().map(Value::Text)),
            (names::DEADLOCK, is_deadlocked.then_some(Value::Bool(true))),
        ]);
        points.gauge(
            &names::STUCK_TIME,
            series::site_time(&call.site.operation, &line).chain(whom),
            call.seconds,
        );
    }
}

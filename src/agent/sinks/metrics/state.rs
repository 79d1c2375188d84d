//! The points that tell of a rank's state and the agent's, and not of operations.

use super::points::Points;
use crate::agent::data::{AgentHealth, RankSnapshot, Stall, Wait};
use crate::model::attributes::{Location, Value, integer, known};
use crate::model::{names, ranges::Ranges, series};

/// The points that make sense for a node's sum as well.
pub fn summable(
    RankSnapshot { counters, losses, resources, .. }: &RankSnapshot,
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
    if let Some(resources) = resources {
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
    if let Some(cores) = rank.resources.as_ref().and_then(|it| it.allowed_cores.as_ref()) {
        let list = cores.to_string();
        points.gauge(
            &names::ALLOWED_CORES,
            [(names::CORE_LIST, Value::Text(&list))],
            cores.count() as f64,
        );
    }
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
    for Stall { wait: Wait { call, awaited, .. }, awaited_ranks, is_deadlocked, .. } in &rank.stuck
    {
        let (communicator, ranks) = (
            awaited.communicator_name(),
            Ranges::from_iter(awaited_ranks.iter().copied()).to_string(),
        );
        let line = Location { function: None, ..call.site.location.clone() };
        let whom = known([
            (names::PEER, integer(call.peer.filter(|_| communicator.is_none()))),
            (names::COMMUNICATOR, communicator.as_deref().map(Value::Text)),
            (names::AWAITED, (!ranks.is_empty()).then_some(Value::Text(&ranks))),
            (names::DEADLOCK, is_deadlocked.then_some(Value::Bool(true))),
        ]);
        points.gauge(
            &names::STUCK_TIME,
            series::site_time(&call.site.operation, &line).chain(whom),
            call.seconds,
        );
    }
}

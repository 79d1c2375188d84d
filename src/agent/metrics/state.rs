//! The points that tell of a rank's state and the agent's, and not of operations.

use super::{points::Points, totals::Totals};
use crate::model::attributes::{Location, Value, integer, known};
use crate::model::{names, ranges::Ranges};

/// A call is reported as pending from this age on. Younger ones would only make series come and go.
const PENDING_SECONDS: f64 = 0.1;

/// Those that make sense for a node as well.
pub fn summable(totals: &Totals, points: &mut Points<'_>) {
    for (reason, spans) in &totals.dropped {
        points.count(
            &names::SPANS_DROPPED,
            [(names::DROP_REASON, Value::Text(reason.name()))],
            *spans,
        );
    }
    if totals.dropped_links > 0 {
        points.count(&names::LINKS_DROPPED, [], totals.dropped_links);
    }
    if totals.suspended_seconds > 0.0 {
        points.seconds(&names::SUSPENDED_TIME, [], totals.suspended_seconds);
    }
    if let Some(kernel) = &totals.kernel {
        points.seconds(&names::CPU_TIME, [], kernel.cpu_seconds);
        let forced = (names::SWITCH_TYPE, Value::Text("involuntary"));
        points.count(&names::CONTEXT_SWITCHES, [forced], kernel.forced_switches);
        for library in &kernel.unseen_libraries {
            points.gauge(&names::UNSEEN_LIBRARY, [(names::LIBRARY, Value::Text(library))], 1.0);
        }
    }
    if let Some(health) = &totals.health {
        let settings = health.settings.to_attributes();
        let attributes = settings.iter().map(|(key, value)| (key.as_str(), Value::Text(value)));
        points.gauge(&names::SETTINGS, attributes, 1.0);
        points.count(&names::SPANS_EXPORTED, [], health.spans);
        points.seconds(&names::AGENT_CPU_TIME, [], health.agent.cpu_seconds);
        points.gauge(&names::AGENT_MEMORY, [], health.agent.resident_bytes as f64);
    }
}

pub fn of_rank(totals: &Totals, points: &mut Points<'_>) {
    points.count(&names::STEPS, [], totals.steps);
    if let Some(cores) = totals.kernel.as_ref().and_then(|kernel| kernel.cores.as_ref()) {
        let list = cores.to_string();
        points.gauge(
            &names::ALLOWED_CORES,
            [(names::CORE_LIST, Value::Text(&list))],
            cores.count() as f64,
        );
    }
}

pub fn waits(totals: &Totals, points: &mut Points<'_>) {
    let mut pending =
        Vec::from_iter(totals.pending.iter().filter(|(.., age)| *age >= PENDING_SECONDS));
    pending.sort_by(|(.., a), (.., b)| b.total_cmp(a));
    for (site, peer, age) in pending {
        let attributes =
            site.operation.attributes().into_iter().chain(known([(names::PEER, integer(*peer))]));
        points.gauge(&names::PENDING_AGE, attributes, *age);
    }
    for stall in &totals.stuck {
        let (site, communicator) = (&stall.waiting.site, stall.communicator());
        let awaited = Ranges::from_iter(stall.awaited.iter().copied()).to_string();
        let line = Location { function: None, ..site.location.clone() };
        let whom = known([
            (names::PEER, integer(stall.waiting.peer.filter(|_| communicator.is_none()))),
            (names::COMMUNICATOR, communicator.as_deref().map(Value::Text)),
            (names::AWAITED, (!awaited.is_empty()).then_some(Value::Text(&awaited))),
            (names::DEADLOCK, stall.is_deadlocked.then_some(Value::Bool(true))),
        ]);
        let attributes =
            site.operation.attributes().into_iter().chain(line.attributes()).chain(whom);
        points.gauge(&names::STUCK_TIME, attributes, stall.waiting.seconds);
    }
}

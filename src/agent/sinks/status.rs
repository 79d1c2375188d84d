//! The answer to `rankspan top`.

use crate::agent::data::{Counters, OperationCounters, Stall};
use crate::control::proto::RankStatus;

pub fn of_rank(
    rank: u32,
    (host, pid, function): (Option<String>, Option<u32>, Option<String>),
    counters: &Counters,
    stall: Option<&Stall>,
) -> RankStatus {
    let of_runtime = counters.operations.iter().filter(|(operation, _)| operation.is_runtime());
    let sum = |figure: fn(&OperationCounters) -> u64| {
        of_runtime.clone().map(|(_, of)| figure(of)).fold(0, u64::saturating_add)
    };
    let call = stall.map(|stall| &stall.wait.call);
    RankStatus {
        rank,
        host,
        pid,
        function,
        operation: call.map(|call| call.site.operation.name.clone()),
        peer: call.and_then(|call| call.peer),
        place: call.and_then(|call| call.site.location.short()),
        seconds: call.map_or(0.0, |call| call.seconds),
        is_polling: stall.is_some_and(|stall| stall.wait.is_polling),
        is_stuck: stall.is_some_and(|stall| stall.is_stuck),
        awaited: stall
            .map(|stall| stall.awaited_ranks.iter().copied().collect())
            .unwrap_or_default(),
        lifetime_seconds: counters.lifetime_seconds,
        compute_seconds: counters.compute_seconds,
        steps: counters.steps,
        operations: sum(|of| of.count),
        sent_bytes: sum(|of| of.bytes[0]),
        received_bytes: sum(|of| of.bytes[1]),
    }
}

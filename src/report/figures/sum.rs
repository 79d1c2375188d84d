//! Adds up the processes that have had one rank's number, in one launch after another.

use super::{Figures, Rank};
use crate::report::numbers::total;
use std::collections::BTreeMap;
use std::rc::Rc;

impl Figures {
    /// A rank's processes must come in the order in which they ran.
    pub fn add_process(&mut self, rank: u32, later: Box<Rank>) {
        let sum = match self.ranks.remove(&rank) {
            Some(earlier) => Box::new(add_up(*earlier, *later)),
            None => later,
        };
        self.ranks.insert(rank, sum);
    }
}

fn add_up(mut sum: Rank, later: Rank) -> Rank {
    fn merge<K: Ord, V: Default>(
        into: &mut BTreeMap<K, V>,
        more: BTreeMap<K, V>,
        add: fn(&mut V, V),
    ) {
        more.into_iter().for_each(|(key, value)| add(into.entry(key).or_default(), value));
    }
    let add_count = |sum: &mut u64, more| *sum = total([*sum, more]);
    let counts = |a: Option<u64>, b| a.into_iter().chain(b).reduce(u64::saturating_add);
    merge(Rc::make_mut(&mut sum.operations), Rc::unwrap_or_clone(later.operations), |sum, more| {
        sum.add(&more)
    });
    merge(
        Rc::make_mut(&mut sum.site_seconds),
        Rc::unwrap_or_clone(later.site_seconds),
        |sum, more| *sum += more,
    );
    merge(&mut sum.peer_bytes, later.peer_bytes, add_count);
    add_count(&mut sum.dropped_links, later.dropped_links);
    merge(&mut sum.dropped_spans, later.dropped_spans, add_count);
    sum.unseen_libraries.extend(later.unseen_libraries);
    sum.history.append(&later.history, sum.compute_seconds);
    sum.usage.add(&later.usage);
    sum.io.iter_mut().zip(later.io).for_each(|(sum, more)| sum.add(more));
    Rank {
        peak_memory_bytes: sum.peak_memory_bytes.max(later.peak_memory_bytes),
        threads: sum.threads.max(later.threads),
        death: sum.death.or(later.death),
        compute_seconds: sum.compute_seconds + later.compute_seconds,
        elapsed_seconds: sum.elapsed_seconds + later.elapsed_seconds,
        open_seconds: sum.open_seconds + later.open_seconds,
        suspended_seconds: sum.suspended_seconds + later.suspended_seconds,
        steps: counts(sum.steps, later.steps),
        unplaced_seconds: sum.unplaced_seconds + later.unplaced_seconds,
        unplaced_bytes: total([sum.unplaced_bytes, later.unplaced_bytes]),
        cpu_seconds: sum.cpu_seconds.into_iter().chain(later.cpu_seconds).reduce(|a, b| a + b),
        agent_cpu_seconds: sum.agent_cpu_seconds.max(later.agent_cpu_seconds),
        forced_switches: counts(sum.forced_switches, later.forced_switches),
        cores: later.cores.or(sum.cores),
        stuck: later.stuck.or(sum.stuck),
        ..sum
    }
}

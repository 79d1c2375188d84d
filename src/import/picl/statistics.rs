//! The totals that MPICL writes for each processor. A trace may consist of little else.

use super::events::{Kind, TRACING};
use super::record::{self, Record};
use crate::model::{Direction, Operation, Runtime, table};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// There are about a hundred system events.
const MOST_EVENTS: usize = 1024;

/// One processor's totals, by event type.
#[derive(Default)]
pub struct Statistics {
    totals: BTreeMap<i32, Totals>,
    /// The number of figures that could not be used.
    pub unread: u64,
}

#[derive(Default)]
struct Totals {
    count: u64,
    ns: u64,
    /// Indexed by direction.
    bytes: [u64; 2],
}

impl Statistics {
    /// The data are pairs of an event and its figure.
    pub fn take(&mut self, record: &Record<'_>) {
        let mut data = record.data();
        while self.totals.len() < MOST_EVENTS
            && let Some(event) = record::integer(&mut data)
        {
            let read = if record.kind == record::TIMES { record::time } else { record::integer };
            let Some(figure) = read(&mut data) else { return self.unread += 1 };
            let totals = self.totals.entry(event).or_default();
            let place = match record.kind {
                record::TIMES => &mut totals.ns,
                record::COUNTS => &mut totals.count,
                record::BYTES_SENT => &mut totals.bytes[Direction::Transmit as usize],
                record::BYTES_RECEIVED => &mut totals.bytes[Direction::Receive as usize],
                _ => return,
            };
            // Byte totals are printed in 32 bits, and may have overflowed.
            self.unread += u64::from(figure < 0);
            *place = figure.try_into().unwrap_or(0);
        }
    }

    /// Emits the totals of the operations that have no records of their own. Several events may
    /// stand for one operation.
    pub fn emit(&self, rank: u32, ns: u64, recorded: &FxHashSet<i32>) {
        let mut by_name: BTreeMap<String, (Kind, Totals)> = BTreeMap::new();
        for (&event, more) in self.totals.iter().filter(|(event, _)| **event != TRACING) {
            let kind = Kind::new(event, None);
            let (_, sum) = by_name.entry(kind.name.clone()).or_insert((kind, Totals::default()));
            sum.count = sum.count.saturating_add(more.count);
            sum.ns = sum.ns.saturating_add(more.ns);
            sum.bytes = [0, 1].map(|side| sum.bytes[side].saturating_add(more.bytes[side]));
        }
        for &event in recorded {
            by_name.remove(&Kind::new(event, None).name);
        }
        for (name, (kind, totals)) in by_name {
            let category = table::category(Runtime::Picl, Some(&kind.class), &name);
            let operation = Operation { name, runtime: Runtime::Picl, category, class: None };
            tracing::info!(
                target: "picl",
                op = operation.name,
                class = kind.class,
                rank,
                start_ns = ns,
                bytes = table::direction(&operation).map(|side| totals.bytes[side as usize]),
                rankspan.total = totals.count,
                rankspan.total_ns = totals.ns
            );
        }
    }
}

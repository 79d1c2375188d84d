//! The suspended time that one thread's counters hold.
//!
//! A rank cannot know that it was suspended, so it gives that time to whatever call it was in.

use crate::agent::time::Ticks;
use crate::buffer::layout::Buffer;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Deductions {
    /// Each site's own ticks at the last look.
    site_ticks: Vec<Ticks>,
    /// By the site and the start of a call that has not reached the counters yet.
    open: BTreeMap<(u16, Ticks), Ticks>,
    pub by_site: BTreeMap<u16, Ticks>,
    pub in_runtime: Ticks,
}

fn add<K: Ord>(totals: &mut BTreeMap<K, Ticks>, key: K, ticks: Ticks) {
    let total = totals.entry(key).or_default();
    *total = *total + ticks;
}

impl Deductions {
    /// Gives a suspension to the innermost call that held it. Says whether that is a call of the runtime.
    pub fn charge(&mut self, buffer: Buffer<'_>, period: &Range<Ticks>) -> bool {
        let (ticks, middle) = (period.end.since(period.start), period.start.midpoint(period.end));
        let gain = |site: u16| {
            let before = self.site_ticks.get(usize::from(site)).copied().unwrap_or_default();
            (Ticks(buffer.site_counts(site).own_ticks).since(before), site)
        };
        let open = buffer.open_calls().rfind(|open| Ticks(open.call.start) < middle);
        let ended =
            (0..buffer.site_count()).map(gain).max().filter(|(gain, _)| gain.0 > ticks.0 / 2);
        let (site, ticks) = match (ended, open) {
            (Some((gain, site)), _) => {
                add(&mut self.by_site, site, ticks.min(gain));
                (site, ticks.min(gain))
            }
            (None, Some(open)) => {
                let start = Ticks(open.call.start);
                let ticks = period.end.since(period.start.max(start));
                add(&mut self.open, (open.call.site, start), ticks);
                (open.call.site, ticks)
            }
            (None, None) => return false,
        };
        let operation = buffer.site(site).and_then(|(id, ..)| buffer.operation(id));
        let is_runtime = operation.is_some_and(|it| it.is_runtime());
        self.in_runtime = self.in_runtime + if is_runtime { ticks } else { Ticks(0) };
        is_runtime
    }

    pub fn note_ended_calls(&mut self, buffer: Buffer<'_>) {
        let has_ended = |key: &(u16, Ticks), _: &mut Ticks| {
            !buffer.open_calls().any(|open| (open.call.site, Ticks(open.call.start)) == *key)
        };
        for ((site, _), ticks) in self.open.extract_if(.., has_ended) {
            add(&mut self.by_site, site, ticks);
        }
    }

    /// Notes each site's time, so that the next suspension shows as the gain of one site.
    pub fn note_site_ticks(&mut self, buffer: Buffer<'_>) {
        self.site_ticks.clear();
        self.site_ticks
            .extend((0..buffer.site_count()).map(|site| Ticks(buffer.site_counts(site).own_ticks)));
    }
}

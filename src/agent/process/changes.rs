//! Puts new masks and a new level in force in a running process, so that every step has one of each.
//!
//! The rank does nothing for this. At first it records what the old or the new settings admit, and the
//! agent gives each step what its own do. When the steps that were under way have ended, the old go.

use super::Process;
use crate::agent::sampling::Cut;
use crate::agent::{Timeline, step::StepKey, thread::KnownSite};
use crate::buffer::record::Call;
use crate::model::settings::{Detail, Settings};

const REMEMBERED: usize = 8;
/// Covers the time between the agent's reading of the clock and its writing of the flags.
const MARGIN_NS: u64 = 100_000_000;

pub struct Transition {
    /// The process's own, since a program may have set a mask itself.
    before: Detail,
    after: Detail,
    cut: Option<Cut>,
    /// While both were recorded, in nanoseconds since 1970.
    since: u64,
    until: Option<u64>,
}

impl Transition {
    /// Whether a call was recorded only for the sake of the steps on the other side of the cut.
    pub fn hides(&self, step: StepKey, call: &Call, known: &KnownSite) -> bool {
        if call.end < self.since || self.until.is_some_and(|until| call.start > until) {
            return false;
        }
        let is_after = self.cut.is_some_and(|cut| cut.precedes(step));
        let (own, other) =
            if is_after { (&self.after, &self.before) } else { (&self.before, &self.after) };
        let admits = |detail: &Detail| detail.admits(&known.site.operation, known.level);
        admits(other) && !admits(own)
    }
}

/// Takes over what differs between `old` and `new`, and leaves the rest as the program may have set it.
fn changed(own: &Detail, old: &Settings, new: &Settings) -> Detail {
    let (old, new) = (old.detail(), new.detail());
    Detail {
        is_on: if old.is_on == new.is_on { own.is_on } else { new.is_on },
        level: if old.level == new.level { own.level } else { new.level },
        mask: if old.mask == new.mask { own.mask.clone() } else { new.mask },
    }
}

impl Process {
    /// For a process that started with `old` after `new` had come into force.
    pub fn catch_up(&mut self, old: &Settings, new: &Settings) {
        let own = self.threads[0].buffer().selection();
        let detail = changed(&own.detail, old, new);
        if detail != own.previous || old.stats_mask != new.stats_mask {
            self.select(&detail, &detail, old, new);
        }
    }

    /// [`Process::cut_change`] follows, once all ranks record by both.
    pub fn begin_change(&mut self, old: &Settings, new: &Settings, timeline: &Timeline) {
        let before = self.threads[0].buffer().selection().detail;
        let after = changed(&before, old, new);
        if before == after && old.stats_mask == new.stats_mask {
            return;
        }
        self.select(&before, &after, old, new);
        let since = timeline.now_ns();
        for earlier in &mut self.transitions {
            earlier.until = Some(earlier.until.map_or(since, |until| until.min(since)));
        }
        self.transitions.drain(..self.transitions.len().saturating_sub(REMEMBERED - 1));
        self.transitions.push(Transition { before, after, cut: None, since, until: None });
    }

    pub fn cut_change(&mut self, cut: Cut) {
        self.transitions.iter_mut().for_each(|transition| _ = transition.cut.get_or_insert(cut));
    }

    pub(super) fn finish_change(&mut self, timeline: &Timeline) {
        if let Some(last) = self.transitions.last_mut().filter(|last| last.until.is_none())
            && last.cut.is_some_and(|cut| cut.precedes(self.begin.step))
        {
            last.until = Some(timeline.now_ns() + MARGIN_NS);
            for thread in &self.threads {
                thread.buffer().change_selection(|own| own.previous = own.detail.clone());
            }
        }
    }

    fn select(&self, outgoing: &Detail, detail: &Detail, old: &Settings, new: &Settings) {
        // The first thread's last: it has the generation, which must not be raised before any flag is.
        for thread in self.threads.iter().rev() {
            thread.buffer().change_selection(|own| {
                (own.previous, own.detail) = (outgoing.clone(), detail.clone());
                if old.stats_mask != new.stats_mask {
                    own.stats_mask = new.stats_mask.clone();
                }
            });
        }
    }
}

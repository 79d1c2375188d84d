//! Puts new masks and a new level in force in a running process, so that every step has one of each.
//!
//! The rank does nothing for this. At first it records what the old or the new settings admit, and the
//! agent gives each step what its own settings do. When the steps that were under way have ended, the
//! old settings go.

use super::Source;
use crate::agent::data::{SettingsBoundary, StepKey};
use crate::agent::time::Nanos;
use crate::model::settings::{Detail, Settings};
use crate::model::{Level, Operation};
use std::ops::Range;
use std::time::Duration;

const REMEMBERED_CHANGES: usize = 8;
/// Covers the time between the agent's reading of the clock and its writing of the flags.
const MARGIN: Duration = Duration::from_millis(100);

/// The latest changes to one process's selection of calls.
#[derive(Default)]
pub struct SelectionChanges(Vec<Change>);

struct Change {
    /// These are the process's own, since a program may have set a mask itself.
    before: Detail,
    after: Detail,
    boundary: Option<SettingsBoundary>,
    /// The period in which the process recorded by both.
    since: Nanos,
    until: Option<Nanos>,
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

fn select(source: &Source, [previous, detail]: [&Detail; 2], old: &Settings, new: &Settings) {
    // The first buffer comes last, because it tells the process's call sites that all flags have changed.
    for buffer in source.buffers().rev() {
        buffer.change_selection(|own| {
            (own.previous, own.detail) = (previous.clone(), detail.clone());
            if old.stats_mask != new.stats_mask {
                own.stats_mask = new.stats_mask.clone();
            }
        });
    }
}

/// For a process that started with `old` after `new` had come into force.
pub fn catch_up(source: &Source, old: &Settings, new: &Settings) {
    let own = source.buffer(0).selection();
    let detail = changed(&own.detail, old, new);
    if detail != own.previous || old.stats_mask != new.stats_mask {
        select(source, [&detail; 2], old, new);
    }
}

impl SelectionChanges {
    /// Has the process record by both settings. [`Self::set_boundary`] follows once all processes do.
    pub fn begin(&mut self, source: &Source, old: &Settings, new: &Settings, since: Nanos) {
        let before = source.buffer(0).selection().detail;
        let after = changed(&before, old, new);
        if before == after && old.stats_mask == new.stats_mask {
            return;
        }
        select(source, [&before, &after], old, new);
        for earlier in &mut self.0 {
            earlier.until = Some(earlier.until.map_or(since, |until| until.min(since)));
        }
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED_CHANGES - 1));
        self.0.push(Change { before, after, boundary: None, since, until: None });
    }

    pub fn set_boundary(&mut self, boundary: SettingsBoundary) {
        self.0.iter_mut().for_each(|change| _ = change.boundary.get_or_insert(boundary));
    }

    /// Drops the old settings once the process is in a step that has the new ones.
    pub fn finish(&mut self, source: &Source, current: StepKey, now: Nanos) {
        if let Some(last) = self.0.last_mut().filter(|last| last.until.is_none())
            && last.boundary.is_some_and(|boundary| boundary.precedes(current))
        {
            last.until = Some(now + MARGIN);
            source
                .buffers()
                .for_each(|it| it.change_selection(|own| own.previous = own.detail.clone()));
        }
    }

    /// Whether a call was recorded only for the sake of the steps on the other side of a boundary.
    pub fn hides(
        &self,
        key: StepKey,
        time: &Range<Nanos>,
        operation: &Operation,
        level: Level,
    ) -> bool {
        self.0.iter().any(|Change { before, after, boundary, since, until }| {
            let is_during = time.end >= *since && until.is_none_or(|until| time.start <= until);
            let is_after = boundary.is_some_and(|boundary| boundary.precedes(key));
            let (own, other) = if is_after { (after, before) } else { (before, after) };
            is_during && other.admits(operation, level) && !own.admits(operation, level)
        })
    }
}

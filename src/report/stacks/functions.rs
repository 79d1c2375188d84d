//! The table of the functions that take the time.

use super::of_ranks;
use crate::report::numbers::{largest, largest_first, share};
use crate::stacks::{Frame, profile::StackProfile};
use crate::symbols::Origin;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// A function is listed from this share of all samples' time on, with its callees.
const LEAST_SHARE: f64 = 0.0005;

/// Seconds are those of all ranks and threads together.
#[derive(Default, Serialize)]
pub struct FunctionTime {
    pub function: String,
    pub file: Option<String>,
    /// The line that takes most of the function's own time, or else of its callees'.
    pub line: Option<u32>,
    pub self_seconds: f64,
    pub total_seconds: f64,
    /// The part of the total that is inside the runtime.
    pub runtime_seconds: f64,
    pub share: f64,
    /// Its own time on the rank that has least, and on the one that has most.
    pub least_seconds: f64,
    pub most_seconds: f64,
    pub most_rank: Option<u32>,
}

#[derive(Serialize)]
pub struct SampleCounts {
    pub samples: u64,
    /// Those whose outermost callers could not be found.
    pub truncated: u64,
    /// Those that were taken, and could not be read in time.
    pub lost: u64,
}

type Key<'a> = (&'a str, Option<&'a str>);
/// A function's own time and its total, by line.
type Lines = BTreeMap<Option<u32>, [f64; 2]>;

fn key(frame: &Frame) -> Key<'_> {
    // Without symbols, the loop in which threads wait would be many rows of bare addresses.
    if frame.origin == Origin::OpenMp && !frame.has_name() {
        return ("[OpenMP runtime]", None);
    }
    (&frame.function, frame.file.as_deref())
}

impl FunctionTime {
    pub fn all(profile: &StackProfile) -> Vec<Self> {
        let mut rows: BTreeMap<Key<'_>, (Self, Lines)> = BTreeMap::new();
        let stacks = of_ranks(profile, &[]);
        for stack in &stacks {
            let mut seen = BTreeSet::new();
            // A recursive function counts once.
            for (place, frame) in
                stack.frames.iter().rev().enumerate().filter(|(_, frame)| seen.insert(key(frame)))
            {
                let ((row, lines), own) = (
                    rows.entry(key(frame)).or_default(),
                    if place == 0 { stack.seconds } else { 0.0 },
                );
                row.self_seconds += own;
                row.total_seconds += stack.seconds;
                row.runtime_seconds += if stack.tag.in_runtime { stack.seconds } else { 0.0 };
                let [line_own, line_total] = lines.entry(frame.line).or_default();
                (*line_own, *line_total) = (*line_own + own, *line_total + stack.seconds);
            }
        }
        let (whole, by_rank) =
            (stacks.iter().map(|stack| stack.seconds).sum::<f64>(), own_seconds_by_rank(profile));
        let listed = rows.into_iter().filter(|((name, _), (row, _))| {
            *name != Frame::TRUNCATED && row.total_seconds >= LEAST_SHARE * whole
        });
        let complete = |(key, (row, lines)): (Key<'_>, (Self, Lines))| {
            let ranks =
                by_rank.get(&key).into_iter().flatten().map(|(rank, seconds)| (*rank, *seconds));
            let (most, is_on_all) =
                (largest(ranks.clone()), ranks.clone().count() == profile.ranks.len());
            let which = usize::from(row.self_seconds == 0.0);
            Self {
                function: key.0.into(),
                file: key.1.map(Into::into),
                line: largest(lines.into_iter().map(|(line, seconds)| (line, seconds[which])))
                    .and_then(|(line, _)| line),
                share: share(row.self_seconds, whole),
                least_seconds: ranks
                    .map(|(_, seconds)| seconds)
                    .reduce(f64::min)
                    .filter(|_| is_on_all)
                    .unwrap_or(0.0),
                most_seconds: most.map_or(0.0, |(_, seconds)| seconds),
                most_rank: most.map(|(rank, _)| rank),
                ..row
            }
        };
        largest_first(largest_first(listed.map(complete), |row| row.total_seconds), |row| {
            row.self_seconds
        })
    }

    /// Whether it has time of its own, and most of that outside the runtime. The runtime's calls have exact times instead.
    pub fn is_outside_runtime(&self) -> bool {
        self.self_seconds > 0.0
            && self.runtime_seconds < self.total_seconds - self.self_seconds / 2.0
    }

    /// `mesh.c:212`
    pub fn place(&self) -> Option<String> {
        crate::model::attributes::Location {
            file: self.file.clone(),
            line: self.line,
            function: None,
        }
        .short()
    }
}

fn own_seconds_by_rank(profile: &StackProfile) -> BTreeMap<Key<'_>, BTreeMap<u32, f64>> {
    let mut sums: BTreeMap<_, BTreeMap<u32, f64>> = BTreeMap::new();
    for (number, rank) in &profile.ranks {
        for (frame, entry) in
            rank.entries().filter_map(|entry| Some((profile.tree.innermost(entry.stack)?, entry)))
        {
            *sums.entry(key(frame)).or_default().entry(*number).or_default() +=
                entry.seconds / f64::from(rank.pooled_ranks.max(1));
        }
    }
    sums
}

impl SampleCounts {
    /// `None` if there are no samples.
    pub fn of(profile: &StackProfile) -> Option<Self> {
        let stacks = of_ranks(profile, &[]);
        let truncated = stacks
            .iter()
            .filter(|it| it.frames.first().is_none_or(|first| first.function == Frame::TRUNCATED));
        (!stacks.is_empty()).then(|| Self {
            samples: stacks.iter().map(|stack| stack.samples).sum(),
            truncated: truncated.map(|stack| stack.samples).sum(),
            lost: profile.ranks.values().map(|rank| rank.lost_samples).fold(0, u64::saturating_add),
        })
    }

    pub fn sentence(&self) -> String {
        let [truncated, lost] = [self.truncated, self.lost].map(indicatif::HumanCount);
        let mut text = format!(
            "Functions come from {}.",
            crate::report::words::counted(self.samples, "stack sample")
        );
        text.extend(
            (self.truncated > 0)
                .then(|| format!(" The outer callers are unknown in {truncated} of them.")),
        );
        text.extend(
            (self.lost > 0).then(|| format!(" The agent could not read another {lost} in time.")),
        );
        text
    }
}

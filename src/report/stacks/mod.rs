//! What the stack samples show: the functions that take the time, and where two sets of samples differ.

mod callers;
mod departure;
mod flame;
mod functions;
mod pprof;

pub use callers::Callers;
pub use departure::{Departure, Side};
pub use flame::flame_graph;
pub use functions::{FunctionTime, SampleCounts};
pub use pprof::write_pprof;

use crate::procfs::threads::ThreadState;
use crate::stacks::profile::{Entry, Period, StackProfile};
use crate::stacks::{Frame, Tag};
use crate::symbols::Origin;
use std::collections::BTreeMap;

/// Parts of the names of the C library's and of MPI's functions for files, between their underscores.
const FILE_WORDS: &str = "write pwrite pwrite64 writev pwritev fwrite read pread pread64 readv preadv fread \
                          fsync fdatasync fflush open open64 openat fopen close fclose fprintf fscanf File file";

/// All samples that have one stack and one tag.
#[derive(Clone)]
pub struct StackTime<'a> {
    /// Outermost first.
    pub frames: Vec<&'a Frame>,
    pub tag: Tag,
    pub samples: u64,
    pub seconds: f64,
}

/// The entries' sums by stack and tag.
pub fn sum_up<'a>(
    profile: &'a StackProfile,
    entries: impl IntoIterator<Item = &'a Entry>,
) -> Vec<StackTime<'a>> {
    let mut sums: BTreeMap<_, (u64, f64)> = BTreeMap::new();
    for entry in entries.into_iter().filter(|entry| entry.seconds > 0.0) {
        let (samples, seconds) = sums.entry((entry.stack, entry.tag)).or_default();
        (*samples, *seconds) = (*samples + u64::from(entry.samples), *seconds + entry.seconds);
    }
    let expand = |((stack, tag), (samples, seconds))| StackTime {
        frames: profile.tree.frames(stack),
        tag,
        samples,
        seconds,
    };
    sums.into_iter().map(expand).collect()
}

/// The periods of these ranks, or of all if none is named.
pub fn periods<'a>(profile: &'a StackProfile, ranks: &[u32]) -> impl Iterator<Item = &'a [Period]> {
    let is_wanted = |number: &u32| ranks.is_empty() || ranks.binary_search(number).is_ok();
    let [first, last] = [ranks.first().unwrap_or(&0), ranks.last().unwrap_or(&u32::MAX)];
    profile
        .ranks
        .range(first.min(last)..=last)
        .filter(move |(number, _)| is_wanted(number))
        .map(|(_, rank)| &rank.periods[..])
}

/// All samples of these ranks, which are in ascending order, or of all if none is named.
pub fn of_ranks<'a>(profile: &'a StackProfile, ranks: &[u32]) -> Vec<StackTime<'a>> {
    sum_up(profile, periods(profile, ranks).flatten().flat_map(|period| &period.entries))
}

impl<'a> StackTime<'a> {
    /// The frame of the call into the runtime.
    pub fn runtime_call(&self) -> Option<&'a Frame> {
        Some(self.frames[Frame::runtime_position(&self.frames)?])
    }

    pub fn is_file_access(&self) -> bool {
        let is_for_files = |frame: &Frame| {
            frame.function.split('_').any(|word| FILE_WORDS.split(' ').any(|it| it == word))
        };
        let mut in_system =
            self.frames.iter().rev().take_while(|frame| frame.origin == Origin::System);
        match self.runtime_call() {
            Some(call) => is_for_files(call),
            None => {
                self.tag.state == ThreadState::InFiles || in_system.any(|frame| is_for_files(frame))
            }
        }
    }

    /// Whether the thread only waits for others of its team, or for work.
    pub fn waits_in_openmp(&self) -> bool {
        self.frames
            .iter()
            .rfind(|frame| frame.origin != Origin::System)
            .is_some_and(|it| it.origin == Origin::OpenMp)
    }
}

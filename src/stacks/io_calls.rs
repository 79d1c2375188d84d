//! Finds the code behind a thread's time in `read` and `write`, where the CPU clock does not see the kernel.
//!
//! Once a thread spends notable time there, hardware breakpoints catch a few of its calls at each look.
//! The kernel's time goes to the callers of those that are as large as the thread's calls are on average.

use super::perf::{PerfEvent, PerfRecord};
use super::registers::{Snapshot, THIRD_ARGUMENT};
use super::sample::Frame;
use crate::procfs::resources::IoUse;
use crate::procfs::threads::ThreadId;
use std::sync::Arc;

/// For writing and for reading. The last function's third argument is no size.
const FUNCTIONS: [[&str; 3]; 2] = [["write", "pwrite64", "writev"], ["read", "pread64", "readv"]];
const CALLS_A_LOOK: usize = 4;
/// The kernel counts its time in hundredths of a second, so shorter intervals show nothing.
const SHORTEST_INTERVAL_SECONDS: f64 = 0.08;
const NOTABLE_SHARE: f64 = 0.05;
/// The breakpoints are removed after this long without notable reading or writing.
const IDLE_SECONDS: f64 = 600.0;
/// A call stands for all if it has at least this share of their mean size.
const LEAST_SIZE_SHARE: f64 = 0.25;

type Stack = Vec<Arc<Frame>>;

#[derive(Default)]
pub struct IoCallSampler {
    previous: Option<([IoUse; 2], f64)>,
    since_look_seconds: f64,
    idle_seconds: f64,
    /// The index in [`FUNCTIONS`] of the functions that have breakpoints, and those with their places.
    armed: Option<(usize, Vec<(usize, PerfEvent)>)>,
    /// The latest calls that were caught, each with its size.
    caught: Vec<(Stack, u64)>,
}

/// What [`IoCallSampler`] needs to know of a process's code.
pub trait Code {
    fn c_function(&mut self, name: &str) -> Option<u64>;
    fn frames(&mut self, snapshot: &Snapshot<'_>) -> Stack;
}

impl IoCallSampler {
    /// Gives stacks, each with the kernel's seconds that it stands for. `seconds` have passed since the last call.
    pub fn look(
        &mut self,
        thread: ThreadId,
        seconds: f64,
        code: &mut impl Code,
    ) -> Option<Vec<(Stack, f64)>> {
        self.since_look_seconds += seconds;
        if self.since_look_seconds < SHORTEST_INTERVAL_SECONDS && self.previous.is_some() {
            return None;
        }
        let (interval, io) = (std::mem::take(&mut self.since_look_seconds), thread.io());
        self.idle_seconds += interval;
        self.armed.take_if(|_| self.idle_seconds > IDLE_SECONDS);
        let system_seconds = thread.system_seconds()?;
        let (before, system_before) = self.previous.replace((io, system_seconds))?;
        let grown = [0, 1].map(|way| io[way].since(before[way]));
        let way = usize::from(grown[1].most_kernel_seconds() > grown[0].most_kernel_seconds());
        let kernel_seconds = (system_seconds - system_before).min(grown[way].most_kernel_seconds());
        let mean_bytes = grown[way].bytes as f64 / grown[way].calls.max(1) as f64;
        let is_typical = |(_, bytes): &(Stack, u64)| *bytes as f64 >= LEAST_SIZE_SHARE * mean_bytes;

        let fresh = self.drain(code);
        if kernel_seconds < NOTABLE_SHARE * interval {
            self.caught.extend(fresh);
            self.caught.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
            self.caught.truncate(CALLS_A_LOOK);
            return None;
        }
        self.idle_seconds = 0.0;
        if self.armed.as_ref().is_none_or(|(armed, _)| *armed != way) {
            self.arm(thread, way, code);
            return None;
        }
        if fresh.iter().any(is_typical) {
            self.caught = fresh;
        }
        self.caught.retain(is_typical);
        let each = kernel_seconds / self.caught.len() as f64;
        Some(self.caught.iter().map(|(stack, _)| (stack.clone(), each)).collect())
    }

    fn arm(&mut self, thread: ThreadId, way: usize, code: &mut impl Code) {
        (self.armed, self.caught) = (None, Vec::new());
        let breakpoint = |(place, name)| {
            let mut event =
                PerfEvent::at_breakpoint(thread.thread, code.c_function(name)?, CALLS_A_LOOK)
                    .ok()?;
            event.allow_samples(CALLS_A_LOOK);
            Some((place, event))
        };
        self.armed =
            Some((way, FUNCTIONS[way].into_iter().enumerate().filter_map(breakpoint).collect()));
    }

    fn drain(&mut self, code: &mut impl Code) -> Vec<(Stack, u64)> {
        let mut caught = Vec::new();
        for (place, event) in self.armed.iter_mut().flat_map(|(_, events)| events) {
            let before = caught.len();
            event.drain(|record| {
                if let PerfRecord::Sample { snapshot, .. } = record {
                    let bytes = snapshot.registers[THIRD_ARGUMENT].filter(|_| *place < 2);
                    caught.push((code.frames(&snapshot), bytes.unwrap_or(u64::MAX)));
                }
            });
            event.allow_samples(caught.len() - before);
        }
        caught
    }
}

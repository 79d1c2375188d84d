//! Samples all threads of one process, each in the way that suits what it does.

mod native;
mod threads;

use super::code::Binaries;
use super::io_calls::{Code, IoCallSampler};
use super::perf::PerfRecord;
use super::python::Interpreter;
use super::sample::{Frame, Sample, Tag};
use super::{blocked, permissions, target::Target};
use crate::buffer::clock::monotonic_ns;
use crate::model::say;
use crate::procfs::threads::ThreadState;
use crate::symbols::Origin;
use native::NativeStacks;
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use threads::ThreadEvents;

/// A driver that was on its core, or blocked in one place, at this many looks is looked at less often, by up
/// to this factor.
const STEADY_LOOKS: u32 = 24;
const MOST_SAMPLES_A_LOOK: usize = 6;
/// Once Python has stayed at one line for this many looks, the native code beneath that line is shown too.
const LONG_CALL_LOOKS: u32 = 16;
const PYTHON_ATTEMPTS: u32 = 3;

/// What all processes share.
pub struct Node {
    pub binaries: Binaries,
    pub stack_copy: Vec<u8>,
    /// How many threads are sampled, and the bytes that their rings may lock together.
    pub threads: usize,
    pub lockable_bytes: u64,
    /// What has been found since the last round.
    pub samples: Vec<Sample>,
    pub lost: Vec<(u32, u64)>,
    /// The kinds of obstacle that the user has been told of.
    pub reported: BTreeSet<&'static str>,
}

pub struct ProcessSampler {
    pub target: Target,
    pub age_seconds: f64,
    since_look_seconds: f64,
    rate: f64,
    native: NativeStacks,
    threads: ThreadEvents,
    io_calls: IoCallSampler,
    /// Where the driver was blocked at the last look, if it was, and for how many looks that has been the same.
    blocked_in: Option<Vec<Arc<Frame>>>,
    steady_looks: u32,
    python: Option<Interpreter>,
    python_attempts: u32,
    /// The driver's Python stack, and for how many looks it has been the same.
    python_stack: (Vec<Arc<Frame>>, u32),
    /// The other threads that run Python, whose native frames would only be the interpreter's.
    python_threads: Vec<u32>,
}

impl Node {
    /// The error of a process that has just ended is no obstacle.
    fn report(&mut self, kind: &'static str, error: &io::Error, explain: impl FnOnce() -> String) {
        let is_gone = matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENOENT | libc::EIO));
        if !is_gone && self.reported.insert(kind) {
            say(explain());
        }
    }
}

impl ProcessSampler {
    pub fn new(target: Target, age_seconds: f64) -> Self {
        Self {
            native: NativeStacks::new(target.driver.process),
            target,
            age_seconds,
            since_look_seconds: 0.0,
            rate: 1.0,
            threads: ThreadEvents::default(),
            io_calls: IoCallSampler::default(),
            blocked_in: None,
            steady_looks: 0,
            python: None,
            python_attempts: 0,
            python_stack: Default::default(),
            python_threads: Vec::new(),
        }
    }

    pub fn thread_count(&self) -> usize {
        self.threads.events.len().max(1)
    }

    /// The time from one look to the next.
    pub fn interval_seconds(&self) -> f64 {
        let slots =
            self.threads.events.values().map(|event| event.slots).min().unwrap_or(usize::MAX);
        let is_steady = self.steady_looks >= STEADY_LOOKS && self.python.is_none();
        (slots - slots.div_ceil(3)).clamp(1, if is_steady { MOST_SAMPLES_A_LOOK } else { 1 }) as f64
            / self.rate
    }

    /// Lets `seconds` pass, and looks at the process if that is due within `slack_seconds`.
    pub fn advance(&mut self, seconds: f64, slack_seconds: f64, rate: f64, node: &mut Node) {
        self.age_seconds += seconds;
        self.since_look_seconds += seconds;
        if self.since_look_seconds + slack_seconds < self.interval_seconds() && rate == self.rate {
            return;
        }
        let seconds = std::mem::take(&mut self.since_look_seconds);
        let blocked = self.look_at_blocked_driver(node);
        let place = blocked.as_ref().map(|(frames, _)| frames);
        match place == self.blocked_in.as_ref() {
            true => self.steady_looks = self.steady_looks.saturating_add(1),
            false => (self.blocked_in, self.steady_looks) = (place.cloned(), 0),
        }
        self.look_at_python(
            blocked.as_ref().map_or(ThreadState::Runnable, |it| it.1),
            seconds,
            node,
        );
        if let Some((frames, state)) = blocked {
            self.add_driver_sample(monotonic_ns(), frames, state, seconds, node);
        }
        self.drain(node);
        if self
            .threads
            .events
            .get(&self.target.driver.thread)
            .is_some_and(|event| !event.sees_kernel)
        {
            let code = &mut self.native.with(&mut node.binaries);
            for (frames, seconds) in
                self.io_calls.look(self.target.driver, seconds, code).into_iter().flatten()
            {
                self.add_driver_sample(monotonic_ns(), frames, ThreadState::InFiles, seconds, node);
            }
        }
        self.rate = rate;
        if self.target.is_local
            && let Err(error) = self.threads.update(
                self.target.driver,
                self.age_seconds,
                rate,
                (node.threads, node.lockable_bytes),
            )
        {
            node.report("perf", &error, || permissions::explain_perf(&error));
        }
    }

    fn look_at_blocked_driver(
        &mut self,
        node: &mut Node,
    ) -> Option<(Vec<Arc<Frame>>, ThreadState)> {
        let found = blocked::snapshot(self.target.driver, &mut node.stack_copy).map(|found| {
            found.map(|(snapshot, state)| {
                (self.native.with(&mut node.binaries).frames(&snapshot), state)
            })
        });
        // A process that is exiting refuses too, for a moment.
        let is_first_look = self.steady_looks == 0 && self.threads.events.is_empty();
        let report = |error: &io::Error| {
            if is_first_look && self.target.driver.has_memory() {
                node.report("memory", error, permissions::explain_memory);
            }
        };
        found.inspect_err(report).ok()?
    }

    fn look_at_python(&mut self, state: ThreadState, seconds: f64, node: &mut Node) -> Option<()> {
        let is_due = self.python_attempts < PYTHON_ATTEMPTS
            && self.age_seconds >= f64::from(self.python_attempts);
        if self.python.is_none()
            && is_due
            && (self.native.has_run_python || self.native.space.is_python())
        {
            self.python_attempts += 1;
            self.python = Interpreter::of(self.target.driver.process);
        }
        let (call, mut threads) = (self.target.current_call(), self.python.as_mut()?.threads());
        let own_id = self.target.driver_buffer.buffer().tables.activity.thread.get() as u32;
        let driver =
            threads.iter().position(|it| it.id == Some(own_id)).or(threads.len().checked_sub(1))?;
        let mut frames = threads.remove(driver).frames;
        self.python_threads = threads.iter().filter_map(|it| it.id).collect();
        for other in threads
            .into_iter()
            .filter(|it| it.is_running && it.id.is_some() && !it.frames.is_empty())
        {
            node.samples.push(self.target.sample(
                monotonic_ns(),
                Tag::default(),
                other.frames,
                seconds,
            ));
        }
        let looks =
            if frames == self.python_stack.0 { self.python_stack.1.saturating_add(1) } else { 0 };
        self.python_stack = (frames.clone(), looks);
        // If the call has changed meanwhile, nobody knows which line it belongs to.
        if !self.shows_native_frames() && call == self.target.current_call() {
            frames.extend(call.map(|name| Frame::named(&name, Origin::Runtime)));
            let tag = Tag { is_driver: true, state, in_runtime: false };
            node.samples.push(self.target.sample(monotonic_ns(), tag, frames, seconds));
        }
        Some(())
    }

    /// A native sample is a moment older than a Python stack, so they fit only within one long call.
    fn shows_native_frames(&self) -> bool {
        let (frames, looks) = &self.python_stack;
        frames.is_empty() || (*looks >= LONG_CALL_LOOKS && !self.threads.events.is_empty())
    }

    fn add_driver_sample(
        &self,
        monotonic_ns: u64,
        frames: Vec<Arc<Frame>>,
        state: ThreadState,
        seconds: f64,
        node: &mut Node,
    ) {
        if self.shows_native_frames() {
            let (tag, frames) = (
                Tag { is_driver: true, state, in_runtime: false },
                [&self.python_stack.0[..], &frames].concat(),
            );
            node.samples.push(self.target.sample(monotonic_ns, tag, frames, seconds));
        }
    }

    /// Reads what the kernel has sampled.
    pub fn drain(&mut self, node: &mut Node) {
        let (mut events, mut has_new_thread) = (std::mem::take(&mut self.threads.events), false);
        let mut of_driver = Vec::new();
        self.native.cuts_interpreter = !self.python_stack.0.is_empty();
        for (thread, event) in &mut events {
            event.drain(|record| match record {
                PerfRecord::Sample { .. } if self.python_threads.contains(thread) => {}
                PerfRecord::Sample { monotonic_ns, seconds, snapshot } => {
                    let frames = self.native.with(&mut node.binaries).frames(&snapshot);
                    match *thread == self.target.driver.thread {
                        true => of_driver.push((monotonic_ns, frames, seconds)),
                        false => node.samples.push(self.target.sample(
                            monotonic_ns,
                            Tag::default(),
                            frames,
                            seconds,
                        )),
                    }
                }
                PerfRecord::NewCode => self.native.is_outdated = true,
                PerfRecord::NewThread => has_new_thread = true,
                PerfRecord::Lost(count) => node.lost.push((self.target.rank, count)),
            });
        }
        self.threads.events = events;
        if has_new_thread {
            self.threads.note_new_thread(self.age_seconds);
        }
        for (monotonic_ns, frames, seconds) in of_driver {
            self.add_driver_sample(monotonic_ns, frames, ThreadState::Runnable, seconds, node);
        }
    }
}

//! What is known of one rank while its lines are read.

use super::header::Process;
use super::thread::Thread;
use crate::import::event::RankDescription;
use crate::import::parser::ReadPosition;

#[derive(Default)]
pub struct Rank {
    pub process: Option<Process>,
    /// The inputs that have this rank's header. `owner` is the one that its operations are taken from.
    pub headed_inputs: Vec<usize>,
    pub owner: Option<usize>,
    /// When the rank's clock was zero, in nanoseconds since 1970. Set at its first event.
    origin: Option<u64>,
    pub run_time: Option<u64>,
    /// The rank's latest timestamp.
    pub latest: u64,
    step_end: u64,
    steps: u64,
    threads: Vec<Thread>,
}

/// What the ranks of a job have in common.
pub struct Job {
    pub world_size: Option<u32>,
    /// The clock origin for a rank without a header: another rank's origin, or else the time of the
    /// import.
    pub origin: u64,
    pub is_dated: bool,
}

impl Rank {
    /// Describes the rank to the layer when it is first needed.
    #[inline(always)]
    pub fn origin(&mut self, number: u32, job: &Job) -> u64 {
        self.origin.unwrap_or_else(|| self.describe(number, job, None))
    }

    #[cold]
    fn describe(&mut self, number: u32, job: &Job, run_time: Option<u64>) -> u64 {
        let process = self.process.as_ref();
        let start_ns = *self
            .origin
            .get_or_insert(process.and_then(|process| process.start_ns).unwrap_or(job.origin));
        let description = RankDescription {
            start_ns,
            end_ns: run_time.map(|ns| start_ns.saturating_add(ns)),
            program: process.map(|process| process.program.clone()),
            host: process.map(|process| process.host.clone()),
            pid: process.map(|process| process.pid),
            world_size: job.world_size,
            main_thread: None,
        };
        description.emit(number);
        start_ns
    }

    #[inline(always)]
    pub fn thread(&mut self, id: Option<u32>) -> &mut Thread {
        let place = self.threads.iter().position(|thread| thread.id == id).unwrap_or_else(|| {
            self.threads.push(Thread::new(id));
            self.threads.len() - 1
        });
        &mut self.threads[place]
    }

    pub fn end_step(&mut self) {
        (self.steps, self.step_end) = (self.steps + 1, self.latest);
    }

    pub fn unpaired_handlers(&self) -> u64 {
        self.threads.iter().map(|thread| thread.unpaired_handlers).sum()
    }

    pub fn reached(&self) -> ReadPosition {
        ReadPosition { steps: self.steps, ns: self.latest.saturating_sub(self.step_end) }
    }

    /// False for a rank that comes only from program output which looks like a GASNet line.
    pub fn is_real(&self) -> bool {
        self.process.is_some() || self.origin.is_some() || self.run_time.is_some()
    }

    pub fn finish(&mut self, number: u32, job: &Job) {
        let origin = self.describe(number, job, Some(self.run_time.unwrap_or(self.latest)));
        let death = self.run_time.is_none().then_some(origin.saturating_add(self.latest));
        self.threads.iter_mut().for_each(|thread| thread.finish(number, death));
    }
}

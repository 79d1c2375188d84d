//! A rank that is sampled, and what its buffers say of the moment of a sample.

use super::sample::{Frame, Sample, Tag};
use crate::buffer::clock::{self, Clock};
use crate::buffer::reader::Until;
use crate::buffer::{Mapping, Site, record::Position};
use crate::procfs::threads::ThreadId;
use std::sync::Arc;

#[derive(Clone)]
pub struct Target {
    pub rank: u32,
    /// The thread that stands for the rank.
    pub driver: ThreadId,
    /// Whether system calls know its threads by their names in `/proc`, unlike in a sibling PID namespace.
    pub is_local: bool,
    pub first_buffer: Arc<Mapping>,
    pub driver_buffer: Arc<Mapping>,
}

impl Target {
    /// Completes a sample that was taken at this time of the monotonic clock.
    pub fn sample(
        &self,
        monotonic_ns: u64,
        mut tag: Tag,
        frames: Vec<Arc<Frame>>,
        seconds: f64,
    ) -> Sample {
        let (clock, age_ns) =
            (Clock::of_this_node(), clock::monotonic_ns().saturating_sub(monotonic_ns));
        let ticks =
            clock.ticks().saturating_sub((age_ns as f64 * 1e-9 / clock.seconds_per_tick()) as u64);
        let process = &self.first_buffer.buffer().tables.process;
        // Other runtimes than MPI are a part of the program, so their frames look like its own.
        let has_other_runtime = tag.is_driver && process.runtime_state.get() == 0;
        tag.in_runtime = Frame::runtime_position(&frames).is_some()
            || (has_other_runtime && self.was_in_call(ticks));
        let (start, end) = (process.work_start.time.acquire(), process.work_end.time.acquire());
        // The end of the work may not be in the buffer yet while the rank is in `MPI_Finalize`.
        let is_finalizing = Frame::runtime_position(&frames)
            .is_some_and(|place| frames[place].function.to_lowercase().contains("mpi_finalize"));
        let is_at_work = start <= ticks && (end == 0 || ticks < end) && !is_finalizing;
        let step = is_at_work.then(|| self.driver_buffer.buffer().step_at(ticks));
        Sample {
            rank: self.rank,
            time: clock::unix_ns().saturating_sub(age_ns),
            step,
            tag,
            frames,
            seconds,
        }
    }

    fn was_in_call(&self, ticks: u64) -> bool {
        let (buffer, mut cursor, mut next) =
            (self.driver_buffer.buffer(), Position::default(), Vec::new());
        buffer.skip(&mut cursor, Until::Ticks(ticks));
        buffer.read(&mut cursor, Until::Ticks(u64::MAX), 1, &mut next);
        let ended = next
            .iter()
            .map(|it| it.call)
            .filter(|it| it.end > ticks && Site::numbered(buffer.tables, it.site).is_runtime());
        ended.chain(buffer.pending_call()).any(|call| call.start <= ticks)
    }

    /// The name of the runtime's call that the driving thread is in now.
    pub fn current_call(&self) -> Option<String> {
        let buffer = self.driver_buffer.buffer();
        Some(buffer.operation(buffer.site(buffer.pending_call()?.site)?.0)?.name)
    }
}

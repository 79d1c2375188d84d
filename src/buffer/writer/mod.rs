//! Writes a buffer. This is the hot path: no allocation, lock or system call after a site's first use.
//!
//! A call is entered and left ([`nesting`]), counted ([`counts`]) and recorded ([`records`]).

mod backpressure;
mod counts;
mod nesting;
mod polls;
mod records;

pub use nesting::Entered;
pub use records::StepEnd;

use super::SiteDescription;
use super::catalog::{self, Site};
use super::layout::{Activity, Buffer, MAGIC, Process, WorkBoundary};
use super::selection::Selection;

/// One thread's handle on its buffer. It must not be used by two threads at once.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub buffer: Buffer<'a>,
    /// The part that the process's threads share, in its first buffer.
    pub process: &'a Process,
}

/// What a new buffer says about itself.
pub struct Origin<'a> {
    pub process: u64,
    pub thread_index: u64,
    /// `None` for replayed times.
    pub seconds_per_tick: Option<f64>,
    pub selection: &'a Selection,
}

impl<'a> Writer<'a> {
    /// Fills in a new buffer. The agent takes it up once [`Writer::publish`] has been called.
    pub fn describe(&self, origin: &Origin<'_>) {
        let header = &self.buffer.tables.header;
        header.process.set(origin.process);
        header.thread_index.set(origin.thread_index);
        header.seconds_per_tick.set(origin.seconds_per_tick.unwrap_or(1e-9).to_bits());
        origin.seconds_per_tick.inspect(|rate| counts::tabulate_short_durations(rate.to_bits()));
        header.replayed.set(origin.seconds_per_tick.is_none().into());
        self.activity()
            .regions
            .set(((origin.thread_index + 1) % 4096) << nesting::REGION_COUNT_BITS);
        self.buffer.change_selection(|selection| selection.clone_from(origin.selection));
    }

    pub fn publish(&self) {
        self.buffer.tables.header.magic.publish(MAGIC);
    }

    /// Assigns the buffer to a thread.
    pub fn adopt(&self, thread: u32) {
        self.end_polls();
        let activity = self.activity();
        activity.thread.set(thread.into());
        activity.threads.add(1);
        activity.depth.set(0);
        activity.region.set(0);
        activity.leaf_start.set(0);
    }

    /// The site with this key. It is described on its first use only.
    #[inline(always)]
    pub fn site(&self, key: u64, describe: impl FnOnce() -> SiteDescription) -> Site<'a> {
        let tables = self.buffer.tables;
        let id = catalog::find_site(tables, key);
        Site::numbered(tables, id.unwrap_or_else(|| catalog::add_site(tables, key, describe)))
    }

    pub fn name_id(&self, name: &str) -> u16 {
        catalog::name_id(self.buffer.tables, name.as_bytes())
    }

    #[inline(always)]
    pub fn thread(&self) -> u32 {
        self.activity().thread.get() as u32
    }

    /// Notes that the thread was still alive at this time.
    #[inline(always)]
    pub fn seen_at(&self, ticks: u64) {
        self.activity().latest.raise(ticks);
    }

    /// Notes that a call failed at this time, so that the agent keeps its step.
    pub fn failed_at(&self, ticks: u64) {
        self.process.failed_at.set(ticks);
    }

    #[inline(always)]
    fn activity(&self) -> &'a Activity {
        &self.buffer.tables.activity
    }
}

#[allow(dead_code, reason = "only the probe sees a runtime start and end")]
impl Writer<'_> {
    /// Replaces the launcher's word by the runtime's.
    pub fn confirm_rank(&self, rank: u32, world_size: u32) {
        let process = self.process;
        let launched = process.world_size.get_known().filter(|count| world_size == 1 && *count > 1);
        process.launched_alone.raise(launched.unwrap_or(0).into());
        process.rank.set(rank.into());
        process.world_size.set_known(Some(world_size));
        process.provisional.publish(0);
    }

    /// Notes that the rank's work has begun or ended at `time`. `later_ticks` is its time in the runtime since then.
    pub fn pass_boundary(&self, boundary: &WorkBoundary, time: u64, later_ticks: u64) {
        boundary.thread_index.set(self.buffer.tables.header.thread_index.get());
        boundary.runtime_ticks.set(self.runtime_ticks().saturating_sub(later_ticks));
        boundary.time.publish(time);
    }

    /// The thread's ticks in the runtime's finished calls.
    #[inline(always)]
    pub fn runtime_ticks(&self) -> u64 {
        self.activity().runtime_ticks()
    }
}

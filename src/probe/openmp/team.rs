//! Adds up for how long the threads of a parallel region are busy.
//!
//! A thread is busy from the start of its share until it waits at a barrier or for tasks, and whenever it runs
//! a task meanwhile. The ends of waits would not do: a worker learns of the last one only at the next region.

use super::Data;
use crate::buffer::clock::Clock;
use std::cell::Cell;
use std::ffi::{c_int, c_uint};
use std::sync::atomic::{AtomicU64, Ordering};

/// `ompt_scope_begin`
const BEGIN: c_int = 1;
/// The data of a thread's share of a measured region. All other tasks have zero.
const MEASURED: u64 = 1;

/// It is never freed. The region's closing barrier orders the additions before the reading.
#[derive(Default)]
#[repr(align(128))]
pub struct Team {
    busy_ticks: AtomicU64,
    threads: AtomicU64,
}

#[derive(Clone, Copy)]
struct Member {
    team: &'static Team,
    busy_since: Option<u64>,
    is_waiting: bool,
}

thread_local! {
    static MEMBER: Cell<Option<Member>> = const { Cell::new(None) };
}

impl Team {
    /// Has the threads of this region add their time.
    pub fn measure(&'static self, region: &Data) {
        self.busy_ticks.store(0, Ordering::Relaxed);
        self.threads.store(0, Ordering::Relaxed);
        region.set(std::ptr::from_ref(self) as u64);
    }

    /// The mean time for which a thread was not busy in a region of this length. The thread that started it
    /// has spent `runtime_ticks` of that in MPI, which is no fault of how the work is shared.
    pub fn idle_ticks(&self, ticks: u64, runtime_ticks: u64) -> u64 {
        let busy = self.busy_ticks.load(Ordering::Relaxed).saturating_sub(runtime_ticks);
        match self.threads.load(Ordering::Relaxed) {
            0 | 1 => 0,
            threads => ticks.saturating_sub(runtime_ticks).saturating_sub(busy / threads),
        }
    }
}

/// Changes what the calling thread does. `is_busy` gets whether it is in a wait.
#[inline(never)]
fn update(is_waiting: Option<bool>, is_busy: fn(bool) -> bool) {
    let Some(member) = MEMBER.get() else { return };
    let (now, is_waiting) =
        (Clock::of_this_node().ticks(), is_waiting.unwrap_or(member.is_waiting));
    let is_busy = is_busy(is_waiting);
    if let Some(since) = member.busy_since.filter(|_| !is_busy) {
        member.team.busy_ticks.fetch_add(now.saturating_sub(since), Ordering::Relaxed);
    }
    let busy_since = is_busy.then(|| member.busy_since.unwrap_or(now));
    MEMBER.set(Some(Member { busy_since, is_waiting, ..member }));
}

pub extern "C" fn implicit_task(
    endpoint: c_int,
    region: Option<&Data>,
    task: Option<&Data>,
    threads: c_uint,
    index: c_uint,
) {
    let (BEGIN, Some(task)) = (endpoint, task) else { return };
    // SAFETY: a region's data is zero, or what `Team::measure` has stored.
    match unsafe { (region.map_or(0, Data::get) as *const Team).as_ref() } {
        None if task.get() == 0 => {}
        None => task.set(0),
        Some(team) => {
            task.set(MEASURED);
            if index == 0 {
                team.threads.store(threads.into(), Ordering::Relaxed);
            }
            let busy_since = Some(Clock::of_this_node().ticks());
            MEMBER.set(Some(Member { team, busy_since, is_waiting: false }));
        }
    }
}

fn is_measured(task: Option<&Data>) -> bool {
    task.is_some_and(|task| task.get() == MEASURED)
}

pub extern "C" fn sync_region_wait(
    _kind: c_int,
    endpoint: c_int,
    _region: Option<&Data>,
    task: Option<&Data>,
) {
    if is_measured(task) {
        update(Some(endpoint == BEGIN), |is_waiting| !is_waiting);
    }
}

pub extern "C" fn task_schedule(prior: Option<&Data>, _status: c_int, next: Option<&Data>) {
    if is_measured(next) {
        update(None, |is_waiting| !is_waiting);
    } else if is_measured(prior) {
        update(None, |_| true);
    }
}

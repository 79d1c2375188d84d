//! Measures a rank's work: from the return of `MPI_Init` to the entry of `MPI_Finalize`, on the thread
//! that drives the steps.

use super::suspension::Suspensions;
use crate::agent::data::Site;
use crate::agent::sites::SiteTable;
use crate::agent::source::Source;
use crate::agent::time::{Now, Ticks};
use crate::buffer::layout::{Buffer, WorkBoundary};
use crate::model::Operation;
use std::sync::Arc;

/// A thread with fewer calls than this only starts and ends the job, if another makes many more.
const FEW_CALLS: u64 = 10;
const MANY_TIMES_MORE: u64 = 10;

/// A rank's time so far. Suspensions are left out.
#[derive(Clone, Copy, Default)]
pub struct Work {
    /// The index of the thread that stands for the rank.
    pub driver: usize,
    /// From the rank's first call until its work began.
    pub before_seconds: f64,
    pub outside_seconds: f64,
    pub runtime_seconds: f64,
    pub after_seconds: f64,
    pub is_under_way: bool,
}

/// The thread that has ended most steps, unless it makes hardly any of the calls.
fn driver(source: &Source) -> usize {
    let activity = |thread: usize| &source.buffer(thread).tables.activity;
    // Of equal ones the last counts, and that is to be the first thread.
    let most = |count: &dyn Fn(usize) -> u64| {
        (0..source.buffers().len()).rev().max_by_key(|thread| count(*thread)).unwrap_or(0)
    };
    let calls = |thread| activity(thread).records.get();
    let (marking, busiest) = (most(&|thread| activity(thread).mark_head.get()), most(&calls));
    let is_bystander = calls(marking) < FEW_CALLS.min(calls(busiest) / MANY_TIMES_MORE);
    if is_bystander { busiest } else { marking }
}

/// The site and the start of the call of the runtime that a thread is in.
fn pending<'a>(
    source: &Source,
    sites: &'a SiteTable,
    thread: usize,
) -> Option<(&'a Arc<Site>, Ticks)> {
    let call = source.buffer(thread).pending_call()?;
    Some((&sites.get(thread, call.site)?.site, Ticks(call.start)))
}

impl Work {
    pub fn of(source: &Source, sites: &SiteTable, suspensions: &Suspensions, now: Now) -> Self {
        let (header, latest, driver) = (source.header(), source.latest(now), driver(source));
        let passed =
            |boundary: &WorkBoundary| Some(Ticks(boundary.time.acquire())).filter(|it| it.0 > 0);
        let entered = |is_it: fn(&Operation) -> bool| {
            let mut calls = (0..source.buffers().len()).filter_map(|it| pending(source, sites, it));
            Some(calls.find(|(site, _)| is_it(&site.operation))?.1)
        };
        let (started, ended) = (passed(&header.work_start), passed(&header.work_end));
        let is_starting = started.is_none() && entered(Operation::starts_runtime).is_some();
        let start =
            started.unwrap_or(if is_starting { latest } else { source.start() }).min(latest);
        let ending = ended.or_else(|| entered(|it| it.name == "MPI_Finalize"));
        let end = ending.unwrap_or(latest).min(latest).max(start);

        let buffer: Buffer<'_> = source.buffer(driver);
        let of_driver = |boundary: &WorkBoundary| {
            passed(boundary).filter(|_| boundary.thread_index.get() == driver as u64)?;
            Some(Ticks(boundary.runtime_ticks.get()))
        };
        let until_end =
            of_driver(&header.work_end).unwrap_or(Ticks(buffer.ticks_in_runtime(end.0)));
        let in_runtime = until_end.since(of_driver(&header.work_start).unwrap_or_default());
        let whole = end.since(start).since(suspensions.total());
        let in_runtime = in_runtime.since(suspensions.in_runtime(driver)).min(whole);
        let seconds = |ticks| source.rate.seconds(ticks);
        Self {
            driver,
            before_seconds: seconds(start.since(source.start())),
            outside_seconds: seconds(whole.since(in_runtime)),
            runtime_seconds: seconds(in_runtime),
            after_seconds: seconds(latest.since(end)),
            is_under_way: !is_starting && ending.is_none() && source.is_running(),
        }
    }

    pub fn seconds(&self) -> f64 {
        self.outside_seconds + self.runtime_seconds
    }

    /// The driver's latest call, and whether it is still in it.
    pub fn last_call(&self, source: &Source, sites: &SiteTable) -> (Option<Arc<Site>>, bool) {
        if let Some((site, _)) = pending(source, sites, self.driver) {
            return (Some(site.clone()), true);
        }
        let last = sites.get(self.driver, source.buffer(self.driver).last_leaf_site());
        (last.filter(|_| source.header().runtime_state.get() != 0).map(|it| it.site.clone()), false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::testing::{TestRank, at};

    #[test]
    fn what_comes_before_init_returns_and_after_finalize_is_entered_is_no_work() {
        let rank = TestRank::new();
        let work = |ms| {
            let work = Work::of(&rank.source, &rank.sites(), &Suspensions::default(), at(ms));
            [work.before_seconds, work.outside_seconds, work.runtime_seconds, work.after_seconds]
                .map(|seconds| (seconds * 1e3).round() as u64)
        };
        let pass = |boundary: &WorkBoundary, ms, ms_in_runtime| {
            boundary.time.set(at(ms).ticks.0);
            boundary.runtime_ticks.set(at(ms_in_runtime).ticks.0);
        };
        rank.enter("MPI_Init", None, 1);
        assert_eq!(work(50), [50, 0, 0, 0]);
        rank.call("MPI_Init", 1..100);
        pass(&rank.source.header().work_start, 100, 99);
        rank.call("MPI_Send", 130..140).enter("MPI_Finalize", None, 200);
        assert_eq!(work(250), [100, 90, 10, 50]);
        rank.call("MPI_Finalize", 200..300);
        pass(&rank.source.header().work_end, 200, 109);
        assert_eq!(work(900), [100, 90, 10, 700]);
    }
}

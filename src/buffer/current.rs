//! Reads what a thread is doing now. The result is exact only while the thread makes no progress.

use super::Site;
use super::fields::Fields;
use super::layout::{self, Buffer};
use super::reader::Record;
use super::record::{Call, Role};
use crate::model::{attributes::Value, names};

/// Polling has stopped once the gap since the last poll is this much longer than a few usual ones.
const POLL_GAP_SECONDS: f64 = 0.1;

/// A call that has begun and not ended.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub call: Call,
    pub in_runtime: bool,
    pub traced: bool,
}

/// A call of the runtime that has not returned, or a loop of polls that find nothing.
#[derive(Clone, Copy)]
pub struct Wait {
    /// The latest call, with the start of the first.
    pub call: Call,
    pub is_polling: bool,
}

impl Buffer<'_> {
    /// The open calls, outermost first. Their `end` is their `start`.
    pub fn open_calls(&self) -> impl DoubleEndedIterator<Item = OpenCall> {
        let activity = &self.tables.activity;
        let depth = activity.depth.acquire().min(layout::FRAMES as u64);
        let framed = self.tables.frames[..depth as usize].iter().map(|frame| {
            let (open, region) =
                (self.open_call(frame.call.get(), frame.start.get()), frame.region.get());
            let role = if region == 0 { Role::Plain } else { Role::Region(region) };
            OpenCall { call: Call { parent: frame.outer.get(), role, ..open.call }, ..open }
        });
        let leaf_start = Some(activity.leaf_start.acquire()).filter(|start| *start != 0);
        framed.chain(leaf_start.map(|start| self.open_call(activity.leaf_call.get(), start)))
    }

    fn open_call(&self, word: u64, start: u64) -> OpenCall {
        let (site, activity) = (Site::numbered(self.tables, word as u16), &self.tables.activity);
        let call = Call {
            site: site.id,
            start,
            end: start,
            peer: ((word >> 32) as u32).checked_sub(1),
            thread: activity.thread.get() as u32,
            parent: activity.region.get(),
            ..Call::default()
        };
        OpenCall { call, in_runtime: site.is_runtime(), traced: site.is_traced() }
    }

    /// The outermost call of the runtime that has not returned.
    pub fn pending_call(&self) -> Option<Call> {
        self.open_calls().find(|open| open.in_runtime).map(|open| open.call)
    }

    /// The site of the latest MPI call. It means something only once the thread has made one.
    pub fn last_leaf_site(&self) -> u16 {
        self.tables.activity.leaf_call.get() as u16
    }

    /// The communicator and the tag of the latest send or receive. A wildcard gives no tag.
    pub fn envelope(&self) -> (u32, Option<i32>) {
        let word = self.tables.awaited.communicator.get();
        (word as u32, Some(((word >> 32) as i32).wrapping_sub(1)).filter(|tag| *tag >= 0))
    }

    /// The thread's time in the runtime up to `now`, with the call that it is in.
    pub fn ticks_in_runtime(&self, now: u64) -> u64 {
        let finished = self.tables.activity.runtime_ticks();
        finished
            .saturating_add(self.pending_call().map_or(0, |call| now.saturating_sub(call.start)))
    }

    /// The folded polls that have yet to reach the ring, each with its count.
    fn polls(&self) -> impl Iterator<Item = (Call, u64)> {
        let runs = self.tables.polls.iter().filter(|run| run.key.get() != 0);
        runs.map(|run| (run.call(), run.count.get())).filter(|(_, count)| *count > 0)
    }

    /// How many polls have found nothing since the thread's last other call.
    pub fn empty_polls(&self) -> u64 {
        self.polls().map(|(_, count)| count).fold(0, u64::saturating_add)
    }

    /// The folded polls as the records that they will become.
    pub fn unrecorded_polls(&self) -> impl Iterator<Item = Record> {
        let traced =
            self.polls().filter(|(call, _)| Site::numbered(self.tables, call.site).is_traced());
        traced.map(|(call, count)| {
            let mut fields = Fields::default();
            if count > 1 {
                fields.push(names::POLL_COUNT, Value::count(count));
            }
            Record { call, fields, ..Record::default() }
        })
    }

    pub fn wait(&self, now: u64) -> Option<Wait> {
        let is_poll = |call: &Call| Site::numbered(self.tables, call.site).is_poll();
        let (pending, latest) =
            (self.pending_call(), self.polls().max_by_key(|(call, _)| call.end));
        let Some((last, count)) = latest.filter(|_| pending.is_none_or(|call| is_poll(&call)))
        else {
            return pending.map(|call| Wait { call, is_polling: false });
        };
        let usual_gap = last.end.saturating_sub(last.start) / count;
        let longest_gap = usual_gap as f64 * 4.0 + POLL_GAP_SECONDS / self.seconds_per_tick();
        let goes_on = pending.is_some() || now.saturating_sub(last.end) as f64 <= longest_gap;
        let start = self.polls().map(|(call, _)| call.start).min().unwrap_or(last.start);
        // A run of polls has no peer, but the latest MPI call does.
        let leaf = self.open_call(self.tables.activity.leaf_call.get(), start).call;
        let call = Call { start, ..if is_poll(&leaf) { leaf } else { last } };
        goes_on.then_some(Wait { call, is_polling: true })
    }

    /// The peers of the requests in the latest wait or test, if all are known.
    pub fn awaited_peers(&self) -> Option<Vec<u32>> {
        let awaited = &self.tables.awaited;
        let peers =
            awaited.peers.get(..awaited.count.get() as usize).filter(|peers| !peers.is_empty());
        Some(peers?.iter().map(|peer| peer.get() as u32).collect())
    }

    /// For a process's first buffer: the names of its communicators, each with the number of
    /// collectives made on it.
    pub fn collectives(&self) -> Vec<(u32, u32)> {
        let entries = self.tables.process.communicators.iter().map(layout::Word::get);
        let pairs = entries.map(|entry| (entry as u32, (entry >> 32) as u32));
        pairs.filter(|(name, _)| *name != 0).collect()
    }
}

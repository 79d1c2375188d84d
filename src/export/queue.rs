//! The requests of one signal that wait for the endpoint or for the folder. It does no I/O, so its
//! lock is never held for long.
//!
//! ```text
//!                ┌─► pending ─► delivery thread ─► endpoint
//! new requests ──┤    ▲   │           │ a copy, if one is wanted
//!                │    │   ▼           ▼
//!                │    spool ◄─ storage thread ─► archive
//!                └─► writes ──────────┘
//! ```
//!
//! When the endpoint fails or falls behind, all pending requests go to the spool, even the one that
//! is being sent. So the spool is in order too, which Prometheus needs when `send` delivers it.

use super::EncodedRequest;
use super::counts::ItemCounts;
use super::receipts::ReceiverId;
use super::spool::SpoolEntry;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Each of the two queues holds at most this much in memory, and then drops its oldest requests.
/// The agent can make spans faster than they are compressed, so this has room for the largest burst
/// that the default sampling allows: 220,000 spans of up to 300 bytes.
const MOST_BYTES: usize = 64 << 20;
/// A source that can wait does so from this size on.
const BACKPRESSURE_BYTES: usize = 3 << 20;
/// Under `--when-full wait` the agent pauses between its rounds when the queue is backed up. This is
/// the room for what one round adds.
pub const LOSSLESS_EXTRA_BYTES: usize = 128 << 20;
/// The endpoint has fallen behind when this much waits for it in memory.
const MOST_UNSPOOLED_BYTES: usize = 8 << 20;
/// It has also fallen behind when more requests than this are in memory, and one of them for this long.
const MOST_UNSPOOLED: usize = 3;
const LONGEST_UNSPOOLED: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Queue {
    /// The spooled requests that wait for the endpoint, oldest first. All are older than `unspooled`.
    spooled: VecDeque<Pending>,
    unspooled: VecDeque<Pending>,
    writes: VecDeque<Write>,
    /// Spooled requests that are done with, and who has taken each.
    pub settled: Vec<(SpoolEntry, Option<ReceiverId>)>,
    /// How much more than [`MOST_BYTES`] each queue may hold.
    pub extra_bytes: usize,
    next_id: u64,
    /// Pending requests with a lower id are to be spooled.
    spool_below: u64,
    /// The request that is being sent.
    in_flight: Option<u64>,
    /// The request that is being written to the spool.
    spooling: Option<u64>,
    /// Set if the endpoint answered meanwhile, to the receiver that took the request or to `None`.
    answered_while_spooling: Option<Option<ReceiverId>>,
    pub counts: ItemCounts,
}

struct Pending {
    id: u64,
    items: u64,
    since: Instant,
    /// `None` while the request is only in the spool.
    request: Option<EncodedRequest>,
    entry: Option<SpoolEntry>,
    wants_copy: bool,
    /// The spool has refused the request, which now waits in memory.
    is_unstorable: bool,
}

/// A request for the archive.
pub struct Write {
    pub request: EncodedRequest,
    /// The receiver that `send` need not send the request to. Without one, the archive has the only copy.
    pub receipt: Option<ReceiverId>,
}

fn size(pending: &Pending) -> usize {
    pending.request.as_ref().map_or(0, |request| request.protobuf.len())
}

impl Queue {
    fn unspooled_bytes(&self) -> usize {
        self.unspooled.iter().map(size).sum()
    }

    fn write_bytes(&self) -> usize {
        self.writes.iter().map(|write| write.request.protobuf.len()).sum()
    }

    pub fn has_pending(&self) -> bool {
        !self.spooled.is_empty() || !self.unspooled.is_empty()
    }

    pub fn has_unstorable(&self) -> bool {
        self.unspooled.iter().any(|pending| pending.is_unstorable)
    }

    /// Whether nothing would be lost if the process were killed now.
    pub fn is_stored(&self) -> bool {
        self.unspooled.is_empty() && self.writes.is_empty()
    }

    /// Whether a source that can wait should. If neither the endpoint nor the spool takes requests,
    /// waiting would not help.
    pub fn is_backed_up(&self, is_endpoint_down: bool) -> bool {
        let movable = self.unspooled.iter().filter(|it| !(is_endpoint_down && it.is_unstorable));
        movable.map(size).sum::<usize>().max(self.write_bytes()) >= BACKPRESSURE_BYTES
    }

    /// True if older requests had to be dropped.
    pub fn push_write(&mut self, write: Write) -> bool {
        self.writes.push_back(write);
        let is_full = self.write_bytes() > MOST_BYTES + self.extra_bytes;
        while self.write_bytes() > MOST_BYTES + self.extra_bytes
            && let Some(oldest) = self.writes.pop_front()
        {
            self.count_unwritten(&oldest);
        }
        is_full
    }

    pub fn next_write(&mut self) -> Option<Write> {
        self.writes.pop_front()
    }

    pub fn count_unwritten(&mut self, write: &Write) {
        match write.receipt {
            Some(_) => self.counts.uncopied += write.request.items,
            None => self.counts.lost += write.request.items,
        }
    }

    fn pending(&mut self, items: u64, now: Instant) -> Pending {
        self.next_id += 1;
        let (id, request, entry) = (self.next_id - 1, None, None);
        Pending { id, items, since: now, request, entry, wants_copy: false, is_unstorable: false }
    }

    /// True if older requests had to be dropped.
    pub fn push_pending(
        &mut self,
        request: EncodedRequest,
        wants_copy: bool,
        now: Instant,
    ) -> bool {
        let pending = self.pending(request.items, now);
        self.unspooled.push_back(Pending { request: Some(request), wants_copy, ..pending });
        let (is_full, busy) = (
            self.unspooled_bytes() > MOST_BYTES + self.extra_bytes,
            [self.in_flight, self.spooling],
        );
        while self.unspooled_bytes() > MOST_BYTES + self.extra_bytes
            && let Some(index) = self.unspooled.iter().position(|it| !busy.contains(&Some(it.id)))
            && let Some(oldest) = self.unspooled.remove(index)
        {
            self.counts.undelivered += oldest.items;
            self.counts.lost += oldest.items;
        }
        is_full
    }

    /// Adds a request that an earlier agent has left in the spool.
    pub fn push_recovered(&mut self, entry: SpoolEntry, now: Instant) {
        let pending = self.pending(entry.items, now);
        self.spooled.push_back(Pending { entry: Some(entry), ..pending });
    }

    pub fn spool_all(&mut self) {
        self.spool_below = self.next_id;
    }

    /// The limits are wider at the job's end, so the spool may now take what it has refused.
    pub fn retry_unstorable(&mut self) {
        self.unspooled.iter_mut().for_each(|pending| pending.is_unstorable = false);
    }

    pub fn is_endpoint_behind(&self, now: Instant) -> bool {
        let is_late = |oldest: &Pending| now - oldest.since > LONGEST_UNSPOOLED;
        self.unspooled_bytes() > MOST_UNSPOOLED_BYTES
            || (self.unspooled.len() > MOST_UNSPOOLED
                && self.unspooled.front().is_some_and(is_late))
    }

    /// The next request to write to the spool, and whether a copy of it is wanted.
    pub fn begin_spooling(&mut self) -> Option<(EncodedRequest, bool)> {
        let next =
            self.unspooled.iter().find(|it| it.id < self.spool_below && !it.is_unstorable)?;
        self.spooling = Some(next.id);
        Some((next.request.clone()?, next.wants_copy))
    }

    /// `entry` is `None` if the spool refused the request.
    pub fn end_spooling(&mut self, entry: Option<SpoolEntry>, items: u64, wants_copy: bool) {
        let id = self.spooling.take();
        match (self.answered_while_spooling.take(), entry) {
            (Some(receiver), Some(entry)) => self.settled.push((entry, receiver)),
            (Some(Some(_)), None) => self.counts.uncopied += if wants_copy { items } else { 0 },
            (Some(None), None) => self.counts.lost += items,
            (None, _) => {
                let Some(index) = self.unspooled.iter().position(|it| Some(it.id) == id) else {
                    return;
                };
                self.unspooled[index].is_unstorable = entry.is_none();
                if entry.is_some()
                    && let Some(mut pending) = self.unspooled.remove(index)
                {
                    // The oldest request is the next to be sent, so reading it back would be wasted.
                    pending.request.take_if(|_| !self.spooled.is_empty());
                    self.spooled.push_back(Pending { entry, ..pending });
                }
            }
        }
    }

    /// The oldest spooled request, if it has to be read back before it can be sent.
    pub fn next_to_load(&self) -> Option<SpoolEntry> {
        self.spooled.front().filter(|oldest| oldest.request.is_none())?.entry
    }

    /// Takes the request that [`Self::next_to_load`] named, or `None` if it could not be read.
    pub fn loaded(&mut self, request: Option<EncodedRequest>) {
        if let (Some(oldest), Some(_)) = (self.spooled.front_mut(), &request) {
            oldest.request = request;
        } else if let Some(oldest) = self.spooled.pop_front() {
            self.counts.undelivered += oldest.items;
            self.settled.extend(oldest.entry.map(|entry| (entry, None)));
        }
    }

    /// The requests in this segment of the spool no longer wait for the endpoint.
    pub fn evict(&mut self, segment: u64) {
        let is_evicted = |it: &Pending| it.entry.is_some_and(|entry| entry.segment == segment);
        let evicted = self.spooled.iter().filter(|pending| is_evicted(pending));
        self.counts.undelivered += evicted.map(|pending| pending.items).sum::<u64>();
        self.spooled.retain(|pending| !is_evicted(pending));
    }

    /// The oldest request, once it is in memory. With `skips_spool`, the oldest of those in memory.
    pub fn begin_sending(&mut self, skips_spool: bool) -> Option<EncodedRequest> {
        let spooled = self.spooled.front().filter(|it| it.request.is_some() || !skips_spool);
        let next = spooled.or(self.unspooled.front())?;
        let request = next.request.clone()?;
        self.in_flight = Some(next.id);
        Some(request)
    }

    /// `receiver` has taken the request that was being sent, or with `None` has refused it for good.
    /// True if older requests for the archive had to be dropped.
    pub fn end_sending(&mut self, items: u64, receiver: Option<ReceiverId>) -> bool {
        let id = self.in_flight.take();
        let remove = |list: &mut VecDeque<Pending>| {
            list.remove(list.iter().position(|pending| Some(pending.id) == id)?)
        };
        let Some(pending) = remove(&mut self.spooled).or_else(|| remove(&mut self.unspooled))
        else {
            // The request was evicted meanwhile, and counted as undelivered then.
            self.counts.undelivered -= receiver.map_or(0, |_| items);
            return false;
        };
        self.counts.undelivered += if receiver.is_none() { items } else { 0 };
        if let Some(entry) = pending.entry {
            self.settled.push((entry, receiver));
        } else if self.spooling == id {
            self.answered_while_spooling = Some(receiver);
        } else if let Some(request) = pending.request
            && (pending.wants_copy || receiver.is_none())
        {
            return self.push_write(Write { request, receipt: receiver });
        }
        false
    }

    /// The counts that hold if nothing more is sent or written.
    pub fn final_counts(&self) -> ItemCounts {
        let items = |list: &VecDeque<Pending>| list.iter().map(|it| it.items).sum::<u64>();
        let unwritten = |has_receipt: bool| -> u64 {
            let writes = self.writes.iter().filter(|it| it.receipt.is_some() == has_receipt);
            writes.map(|write| write.request.items).sum()
        };
        ItemCounts {
            undelivered: self.counts.undelivered + items(&self.spooled) + items(&self.unspooled),
            lost: self.counts.lost + items(&self.unspooled) + unwritten(false),
            uncopied: self.counts.uncopied + unwritten(true),
            ..self.counts.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::{Signal, receipts::Digest};

    fn request(items: u64) -> EncodedRequest {
        let protobuf = vec![0; 1 << 20].into();
        EncodedRequest { signal: Signal::Traces, items, latest: 0, protobuf }
    }

    #[test]
    fn a_full_queue_drops_its_oldest_requests_and_counts_them() {
        let mut queue = Queue::default();
        for items in 1..=68 {
            assert_eq!(
                queue.push_write(Write { request: request(items), receipt: None }),
                items > 64
            );
        }
        assert_eq!((queue.counts.lost, queue.final_counts().lost), (1 + 2 + 3 + 4, 68 * 69 / 2));
    }

    #[test]
    fn newer_requests_overtake_the_spool_only_when_it_cannot_be_read() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        let entry = SpoolEntry { segment: 1, offset: 0, digest: Digest::of(b""), items: 1 };
        queue.push_recovered(entry, now);
        queue.push_pending(request(2), false, now);
        assert!(queue.begin_sending(false).is_none());
        assert_eq!(queue.begin_sending(true).map(|request| request.items), Some(2));
        queue.end_sending(2, Some(ReceiverId::ANY));
        assert_eq!(queue.final_counts().undelivered, 1);
    }
}

//! Merges polls that found nothing. A polling loop would otherwise overwrite the whole ring in
//! milliseconds.
//!
//! Each site of the loop has a run beside the ring, which the next other call moves into it.

use super::Writer;
use crate::buffer::Site;
use crate::buffer::layout::{POLL_RUNS, PollRun};
use crate::buffer::record::{self, Call};

impl<'a> Writer<'a> {
    #[inline(always)]
    pub fn record_empty_poll(&self, call: &Call) {
        let key = PollRun::key(call);
        let first = &self.buffer.tables.polls[0];
        let run = if first.key.get() == key { first } else { self.find_run(key, *call) };
        run.end.set(call.end);
        run.count.add(1);
    }

    #[inline(never)]
    fn find_run(&self, key: u64, call: Call) -> &'a PollRun {
        let runs = &self.buffer.tables.polls;
        let run = runs.iter().find(|run| [0, key].contains(&run.key.get())).unwrap_or_else(|| {
            self.end_polls();
            &runs[0]
        });
        if run.key.get() == 0 {
            run.begin(&call);
            self.activity().slow_path_head.set(0);
        }
        run
    }

    /// The start and the count of the empty polls that this call, which found something, has ended.
    pub(super) fn take_polls(&self, call: &Call) -> Option<(u64, u64)> {
        let run =
            self.buffer.tables.polls.iter().find(|run| run.key.get() == PollRun::key(call))?;
        let taken = (run.start.get(), run.count.get());
        run.count.set(0);
        Some(taken)
    }

    /// Moves all runs into the ring, in the order of their ends, and leaves room for one more record.
    #[inline(never)]
    pub(super) fn end_polls(&self) {
        let (tables, ring) = (self.buffer.tables, self.buffer.record_ring());
        let runs =
            &tables.polls[..tables.polls.iter().take_while(|run| run.key.get() != 0).count()];
        for _ in 0..POLL_RUNS {
            let open = runs.iter().filter(|run| run.count.get() > 0);
            let Some(run) = open.min_by_key(|run| run.end.get()) else { break };
            let (call, count) = (run.call(), run.count.get());
            run.count.set(0);
            if Site::numbered(tables, call.site).is_traced() {
                self.wait_for_record();
                let head = ring.head.get();
                if count > 1 {
                    ring.slot(head.wrapping_add(1))[0].set(record::pack_polls(count));
                }
                self.commit(&call, head, (count > 1).into());
            }
        }
        runs.iter().for_each(|run| run.key.set(0));
        self.activity().slow_path_head.set(self.wait_for_record());
    }
}

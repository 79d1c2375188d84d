//! The order in which a processor posted its receives, which is the order in which MPI matches them.

use std::collections::VecDeque;

/// Beyond this many pending receives the oldest are taken for ones whose end was not recorded.
const MOST_PENDING: usize = 1 << 12;

/// A tag and a source. In a posted receive, a negative value is a wildcard.
pub type Envelope = [Option<i64>; 2];

#[derive(Default)]
pub struct Receives {
    posted: u32,
    pending: VecDeque<Pending>,
}

struct Pending {
    request: Option<i64>,
    wanted: Envelope,
    posted: u32,
}

impl Receives {
    pub fn begin(&mut self, request: Option<i64>, wanted: Envelope) {
        if self.pending.len() == MOST_PENDING {
            self.pending.pop_front();
        }
        let posted = self.post();
        self.pending.push_back(Pending { request, wanted, posted });
    }

    /// Gives the next index in posting order.
    pub fn post(&mut self) -> u32 {
        self.posted = self.posted.wrapping_add(1);
        self.posted
    }

    /// Completes a request, and gives the index at which its receive was posted.
    pub fn end(&mut self, request: Option<i64>) -> Option<u32> {
        let place = self.pending.iter().position(|pending| pending.request == request)?;
        self.pending.remove(place).map(|pending| pending.posted)
    }

    /// Whether a receive that was posted earlier, and could match the same message, is still pending.
    pub fn is_overtaken(&self, posted: u32, got: Envelope) -> bool {
        let admits =
            |(wanted, got): (Option<i64>, _)| wanted.is_none_or(|it| it < 0 || wanted == got);
        let earlier = |pending: &&Pending| (pending.posted.wrapping_sub(posted) as i32) < 0;
        let mut earlier = self.pending.iter().take_while(earlier);
        earlier.any(|pending| pending.wanted.into_iter().zip(got).all(admits))
    }
}

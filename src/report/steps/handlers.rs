//! Counts GASNet's active messages at both ends, handler by handler.

use crate::agent::data::record::Call;
use crate::report::site::{Site, Sites};
use std::collections::BTreeMap;

/// Handlers below this are a conduit's own, and it may run them without a line in the trace.
const FIRST_TRACED_HANDLER: u32 = 64;

#[derive(Default)]
pub struct Handlers(BTreeMap<u32, Counts>);

#[derive(Default)]
pub struct Counts {
    pub sent: u64,
    pub handled: u64,
    /// The site and the peer of the last message that was sent.
    pub last: Option<(Site, Option<u32>)>,
}

impl Handlers {
    pub fn add(&mut self, call: &Call, sites: &Sites) {
        let Some(handler) = call.handler else { return };
        let counts = self.0.entry(handler).or_default();
        if sites[call.site].is_handler() {
            counts.handled += 1;
        } else {
            counts.sent += 1;
            counts.last = Some((sites.owned(call.site), call.peer));
        }
    }

    /// The handlers that ran less often than they were asked to. `None` if no message has a span.
    pub fn behind(&self) -> Option<Vec<(u32, &Counts)>> {
        let all = self.0.range(FIRST_TRACED_HANDLER..).map(|(handler, counts)| (*handler, counts));
        (!self.0.is_empty()).then(|| all.filter(|(_, of)| of.sent > of.handled).collect())
    }
}

//! One step's calls and messages, in the compact form that the page draws.

use crate::report::site::{SiteId, Sites};
use crate::report::steps::{Call, RankStep, Step};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Of a step with more calls the page shows the longest, and says so.
const MOST_CALLS: usize = 30_000;

/// Times are nanoseconds from the step's start.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    role: &'static str,
    number: Option<u64>,
    name: String,
    length: u64,
    /// Rank, start and end.
    lanes: Vec<(u32, u64, u64)>,
    /// Description and category.
    sites: Vec<(String, &'static str)>,
    /// A call comes before the calls that are nested in it.
    calls: Vec<DrawnCall>,
    /// The indices in `calls` of each message's send and receive.
    messages: Vec<(usize, usize)>,
    left_out: usize,
}

/// Rank, start, end, place in `sites`, peer and bytes.
#[derive(Serialize)]
struct DrawnCall(u32, u64, u64, usize, Option<u32>, Option<u64>);

impl Timeline {
    pub fn new(
        step: &Step,
        lanes: &BTreeMap<u32, RankStep<'_>>,
        role: &'static str,
        sites: &Sites,
    ) -> Self {
        let origin = lanes.values().map(|lane| lane.time.start).min().unwrap_or(0);
        let since = |ns: u64| ns.saturating_sub(origin);
        let mut calls = step.calls_by_start();
        calls.retain(|call| lanes.contains_key(&call.rank));
        if calls.len() > MOST_CALLS {
            calls.sort_by_key(|call| std::cmp::Reverse(call.end - call.start));
            calls.truncate(MOST_CALLS);
            calls.sort_by_key(|call| call.start);
        }
        let places: FxHashMap<_, _> = calls.iter().map(|call| call.id).zip(0..).collect();
        let place = |call: &Call| places.get(&call.id).copied();
        let message = |(send, receive)| place(send).zip(place(receive));
        let used = Vec::from_iter(BTreeSet::from_iter(calls.iter().map(|call| call.site)));
        let described =
            |id: &SiteId| (sites[*id].to_string(), sites[*id].operation.category.name());
        let drawn = |call: &&Call| {
            let site = used.partition_point(|site| *site < call.site);
            DrawnCall(call.rank, since(call.start), since(call.end), site, call.peer, call.bytes)
        };
        let lane =
            |(rank, of): (&u32, &RankStep<'_>)| (*rank, since(of.time.start), since(of.time.end));
        Self {
            role,
            number: step.key.number,
            name: step.name().into(),
            length: lanes.values().map(|lane| since(lane.time.end)).max().unwrap_or(0),
            lanes: lanes.iter().map(lane).collect(),
            sites: used.iter().map(described).collect(),
            calls: calls.iter().map(drawn).collect(),
            messages: step.messages().into_iter().filter_map(message).collect(),
            left_out: step.calls.len() - calls.len(),
        }
    }
}

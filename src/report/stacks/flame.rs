//! The samples as a tree of functions, for the page's flame graphs.

use super::StackTime;
use crate::stacks::Frame;
use crate::symbols::Origin;
use serde::Serialize;
use std::collections::BTreeMap;

/// A function with less of the time would be narrower than a pixel.
const LEAST_SHARE: f64 = 0.001;
const MOST_DEPTH: usize = 100;

#[derive(Serialize)]
pub struct Flame {
    name: String,
    place: Option<String>,
    origin: Origin,
    seconds: f64,
    /// The time of the ranks that it is compared with.
    other: f64,
    callees: Vec<Flame>,
}

/// A stack with its seconds, on the side that is drawn and on the other.
type Weighted<'a> = (&'a [&'a Frame], [f64; 2]);

/// Each side is some samples, and the number of ranks that their time is divided by.
pub fn flame_graph(sides: [(&[StackTime<'_>], usize); 2]) -> Option<Flame> {
    let mut stacks = Vec::new();
    for (side, (own, ranks)) in sides.into_iter().enumerate() {
        stacks.extend(own.iter().map(|stack| {
            let start = stack
                .frames
                .iter()
                .position(|it| it.origin != Origin::System || it.function == Frame::TRUNCATED);
            let seconds =
                [0, 1].map(|it| if it == side { stack.seconds / ranks.max(1) as f64 } else { 0.0 });
            (&stack.frames[start.unwrap_or(0)..], seconds)
        }));
    }
    let whole = stacks.iter().map(|(_, seconds)| seconds[0]).sum::<f64>();
    (whole > 0.0)
        .then(|| node(&Frame::named("all", Origin::System), &stacks, 0, LEAST_SHARE * whole))
}

fn node(frame: &Frame, stacks: &[Weighted<'_>], depth: usize, least_seconds: f64) -> Flame {
    let sum = |stacks: &[Weighted<'_>], side: usize| {
        stacks.iter().map(|(_, seconds)| seconds[side]).sum::<f64>()
    };
    let mut by_callee: BTreeMap<&str, Vec<Weighted<'_>>> = BTreeMap::new();
    for (callee, stack) in stacks.iter().filter_map(|stack| Some((stack.0.get(depth)?, stack))) {
        by_callee.entry(&callee.function).or_default().push(*stack);
    }
    let shown =
        by_callee.values().filter(|stacks| depth < MOST_DEPTH && sum(stacks, 0) >= least_seconds);
    let callee = |stacks: &Vec<Weighted<'_>>| {
        let largest = stacks.iter().max_by(|a, b| a.1[0].total_cmp(&b.1[0])).unwrap_or(&stacks[0]);
        node(largest.0[depth], stacks, depth + 1, least_seconds)
    };
    Flame {
        name: frame.function.clone(),
        place: frame.place(),
        origin: frame.origin,
        seconds: sum(stacks, 0),
        other: sum(stacks, 1),
        callees: shown.map(callee).collect(),
    }
}

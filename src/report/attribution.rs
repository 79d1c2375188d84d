//! Moves the time of calls that a library or a binding has made to the user's own lines.

use super::figures::{Figures, Rank};
use super::site::Site;
use super::stacks::Callers;
use crate::stacks::Frame;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A rank's time by site. What an operation has beyond its known sites, as all of Python's, has no location.
fn seconds_by_site(rank: &Rank) -> BTreeMap<Rc<Site>, f64> {
    let mut all = BTreeMap::clone(&rank.site_seconds);
    for (operation, stats) in rank.operations.iter().filter(|_| rank.unplaced_seconds == 0.0) {
        let placed =
            rank.site_seconds.iter().filter(|(site, _)| site.operation == operation.operation);
        let rest = stats.seconds - placed.map(|(_, seconds)| seconds).sum::<f64>();
        all.extend((rest > stats.seconds / 100.0).then(|| (operation.clone(), rest)));
    }
    all
}

/// Call it once the metrics, the spans and the stacks have all been read.
pub fn attribute_to_callers(Figures { stacks, ranks, sites, .. }: &mut Figures) {
    let (of_all, mut splits) = (Callers::of(stacks, &[]), BTreeMap::new());
    let mut by_callers = |rank: &Rank, own: &Callers<'_>| {
        let (mut sums, mut has_changed) = (BTreeMap::new(), false);
        for (site, seconds) in seconds_by_site(rank) {
            let general = splits.entry(site.clone()).or_insert_with(|| of_all.split(&site));
            let Some(parts) = general.clone().map(|general| own.split(&site).unwrap_or(general))
            else {
                sums.extend(rank.site_seconds.get(&site).map(|seconds| (site, *seconds)));
                continue;
            };
            has_changed = true;
            parts
                .into_iter()
                .for_each(|(at, share)| *sums.entry(Rc::new(at)).or_default() += share * seconds);
        }
        has_changed.then(|| Rc::new(sums))
    };
    // Ranks that share their tables share the result too.
    let mut by_table = FxHashMap::default();
    for (number, rank) in ranks.iter_mut() {
        let result = by_table.entry(Rc::as_ptr(&rank.site_seconds));
        rank.caller_seconds =
            result.or_insert_with(|| by_callers(rank, &Callers::of(stacks, &[*number]))).clone();

        let frames = stacks
            .ranks
            .get(number)
            .and_then(|it| it.while_stuck)
            .map(|stack| stacks.tree.frames(stack));
        let caller = frames.as_ref().and_then(|frames| {
            let outside = &frames[..Frame::runtime_position(frames)?];
            Some(outside[Frame::own_position(outside)?]).filter(|own| own.has_name())
        });
        if let Some((stuck, caller)) = rank.stuck.as_mut().zip(caller) {
            stuck.site = Rc::new(Site {
                operation: stuck.site.operation.clone(),
                location: caller.location(),
            });
        }
    }
    sites.replace_each(|site| of_all.main(site));
}

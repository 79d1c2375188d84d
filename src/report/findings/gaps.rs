//! What the data lacks, so that nobody takes a part for the whole.

use super::{Basis, Facts, Finding};
use crate::agent::data::DropReason;
use crate::procfs::resources::OPENSHMEM;
use crate::report::figures::Figures;
use crate::report::numbers::{largest_first, share, total};
use crate::report::read::UnreadableLines;
use crate::report::steps::ClockOffset;
use crate::report::words::{self, bytes, capitalized, counted, percent, seconds};
use std::collections::BTreeMap;

/// A clock is worth a finding when it is off by this much, and by this many times the spread.
const NOTABLE_OFFSET_SECONDS: f64 = 1e-3;
const CERTAIN: f64 = 3.0;
const MOST_CLOCKS: usize = 5;
/// Time or traffic past the agent's budgets is worth a finding from this share on.
const NOTABLE_OVERFLOW: f64 = 0.05;

pub fn clocks(offsets: &[ClockOffset]) -> Option<Finding> {
    let (first, others) = offsets.split_first()?;
    let notable = others.iter().filter(|node| node.is_certain).filter_map(|node| {
        let least = NOTABLE_OFFSET_SECONDS.max(CERTAIN * node.spread_seconds?);
        Some((&node.host, node.seconds.filter(|offset| offset.abs() > least)?))
    });
    let mut sentences =
        largest_first(notable, |(_, offset)| offset.abs()).into_iter().map(|(host, offset)| {
            let way = if offset > 0.0 { "ahead of" } else { "behind" };
            format!(
                "The clock of {host} is {} {way} that of {}.",
                seconds(offset.abs()),
                first.host
            )
        });
    let finding = Finding::new("clock_offset", Basis::Sampled, sentences.next()?);
    let effect = "This report corrects for it. Jaeger shows the spans as they were recorded.";
    Some(finding.because(sentences.take(MOST_CLOCKS - 1)).because([effect]))
}

pub fn unseen_libraries(figures: &Figures) -> impl Iterator<Item = Finding> {
    let mut loaded: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for (number, rank) in &figures.ranks {
        rank.unseen_libraries.iter().for_each(|name| loaded.entry(name).or_default().push(*number));
    }
    // An agent takes OpenSHMEM for unseen until a rank's first call of it has returned.
    let mut sites = figures.ranks.values().flat_map(|rank| {
        rank.operations.keys().chain(rank.stuck.as_ref().map(|stuck| &stuck.site))
    });
    if loaded.contains_key(OPENSHMEM) && sites.any(|site| site.operation.is_of_c_shmem()) {
        loaded.remove(OPENSHMEM);
    }
    loaded.into_iter().map(|(name, ranks)| {
        let text = format!("The job has loaded {name}, whose communication is not traced.");
        let ranks = words::ranks(ranks);
        let effect =
            format!("On {ranks}, time in it counts as computing, and so does waiting there.");
        Finding::new("unseen_library", Basis::Exact, text).because([effect])
    })
}

pub fn dropped_spans(figures: &Figures) -> impl Iterator<Item = Finding> {
    let mut by_reason: BTreeMap<_, BTreeMap<u32, u64>> = BTreeMap::new();
    for (number, rank) in &figures.ranks {
        for (reason, spans) in rank.dropped_spans.iter().filter(|(_, spans)| **spans > 0) {
            by_reason.entry(reason).or_default().insert(*number, *spans);
        }
    }
    by_reason.into_iter().map(|(reason, by_rank)| {
        let spans = counted(total(by_rank.values().copied()), "span");
        let known = DropReason::ALL.into_iter().find(|known| known.name() == reason);
        let text = format!("{spans} dropped: {}.", known.map_or(&**reason, |it| it.explanation()));
        let ranks = format!("Steps or calls are missing on {}.", words::ranks(by_rank.into_keys()));
        Finding::new("dropped_spans", Basis::Exact, text).because([ranks])
    })
}

pub fn dropped_links(figures: &Figures) -> Option<Finding> {
    let links = total(figures.ranks.values().map(|rank| rank.dropped_links));
    let (messages, verb) =
        (counted(links, "received message"), if links == 1 { "has" } else { "have" });
    let text = format!("{messages} in the kept steps {verb} no link to the send.");
    let cause = "The send was not kept, or MPI's order does not tell which it was. Counts and bytes are exact.";
    (links > 0).then(|| Finding::new("dropped_links", Basis::Exact, text).because([cause]))
}

pub fn in_folder(facts: &Facts<'_>, unreadable: &UnreadableLines) -> Vec<Finding> {
    let Facts { figures, sampled, .. } = facts;
    let gap =
        |kind, text: String, more: &str| Finding::new(kind, Basis::Exact, text).because([more]);
    let mut found = Vec::new();
    if !figures.is_whole() {
        let here = words::ranks(figures.ranks.keys().copied());
        let text = format!(
            "Of the job's {}, there is data only for {here}.",
            counted(figures.expected_ranks(), "rank")
        );
        found.push(gap("missing_ranks", text, "Name the folders of all nodes together."));
    }
    if let Some(first) = &unreadable.first {
        let text = format!("{} could not be read.", counted(unreadable.lines, "line"));
        found.push(gap("unreadable_lines", text, &format!("The first is {first}.")));
    }
    let full_copy = "With an endpoint, the folder is complete only if the run has --out.";
    if !figures.has_metrics {
        let text = "The folder has no metrics, so there are no exact figures.".into();
        found.push(gap("no_metrics", text, full_copy));
    }
    if sampled.steps == 0 {
        let text = "The folder has no spans, so waits and slow steps are unknown.".into();
        let is_off = figures.sample.as_deref() == Some("off");
        found.push(gap(
            "no_spans",
            text,
            if is_off { "The run had --sample off." } else { full_copy },
        ));
    }
    found.extend(overflow(figures));
    found
}

fn overflow(figures: &Figures) -> Option<Finding> {
    let ranks = || figures.ranks.values();
    let time: f64 = ranks().map(|rank| rank.unplaced_seconds).sum();
    let traffic = total(ranks().map(|rank| rank.unplaced_bytes));
    let placed = total(ranks().flat_map(|rank| rank.peer_bytes.values().copied()));
    let parts = [
        (
            share(time, figures.rank_seconds()),
            format!("the ranks' time, {}, has no call site", seconds(time)),
        ),
        (
            share(traffic as f64, total([traffic, placed]) as f64),
            format!("the traffic, {}, has no peer", bytes(traffic)),
        ),
    ];
    let notable = parts.into_iter().filter(|(part, _)| *part >= NOTABLE_OVERFLOW);
    let clauses =
        Vec::from_iter(notable.map(|(part, what)| format!("{} of {what}", percent(part))));
    let cause = "A rank has series for a limited number of sites and peers. The totals are exact.";
    let text = capitalized(&clauses.join(", and ")) + ".";
    (!clauses.is_empty()).then(|| Finding::new("overflow", Basis::Exact, text).because([cause]))
}

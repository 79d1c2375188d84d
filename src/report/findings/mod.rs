//! What a person should know about a run: what ended it, what slows it, and what the data lacks.
//!
//! Each kind of finding is a rule that reads the [`Facts`]. The rules for lost time also take their
//! cause out of the [`Account`], so their order decides which of two causes is the symptom.

mod communication;
mod death;
mod faults;
mod files;
mod finding;
mod gaps;
mod idle;
mod late;
mod launch;
mod memory;
mod mismatch;
mod overhead;
mod places;
mod starvation;
mod steps;
mod stuck;
mod threads;
mod waits;

pub use finding::{Finding, Topic};
pub use late::Balance;
pub use stuck::StuckGroups;

use super::account::Account;
use super::basis::Basis;
use super::figures::Figures;
use super::numbers::{largest_first, mean, share};
use super::read::UnreadableLines;
use super::steps::{ClockOffset, Sampled};
use super::words;

/// A loss is worth a finding from this share of the work on.
const NOTABLE: f64 = 0.1;
/// A job whose ranks compute less of their time than this gets its largest loss, from the smaller share on.
const POOR: f64 = 0.75;
const NOTABLE_IF_POOR: f64 = 0.04;
/// In a running job, less than this is the machine's noise.
const LEAST_SECONDS: f64 = 0.1;
/// If a bad end took this share of the work, the ranks' times mostly show who waited for that.
const DISTORTED: f64 = 0.05;

/// All that findings are drawn from.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub figures: &'a Figures,
    pub sampled: &'a Sampled,
    pub account: &'a Account,
    pub stuck_groups: &'a StuckGroups<'a>,
    pub offsets: &'a [ClockOffset],
    /// `None` for a summary, which has read no folder.
    pub unreadable: Option<&'a UnreadableLines>,
}

/// What a rule for lost time works with.
struct Diagnosis<'a> {
    figures: &'a Figures,
    sampled: &'a Sampled,
    account: Account,
    /// The smallest saving that is worth a finding.
    least_gain: f64,
    found: Vec<Finding>,
}

const RULES: [fn(&mut Diagnosis<'_>) -> Option<Finding>; 14] = [
    starvation::starved,
    files::file_io,
    steps::slowdown,
    steps::slow_step,
    threads::imbalance,
    idle::sleeping,
    idle::unused_cores,
    late::within_program,
    late::between_programs,
    overhead::locks,
    overhead::tiny_messages,
    communication::moving_imbalance,
    communication::serialization,
    communication::transfer,
];

impl Diagnosis<'_> {
    fn notable(&self, gain: f64) -> Option<f64> {
        (gain > 0.0 && gain >= self.least_gain).then_some(gain)
    }

    /// `37%`, for some seconds of the work.
    fn percent(&self, seconds: f64) -> String {
        words::percent(share(seconds, self.figures.working_seconds()).min(1.0))
    }

    /// Whether the findings so far, or those of some kinds, already stand for half of this time.
    fn is_explained(&self, seconds: f64, kinds: &[&str]) -> bool {
        let chosen = self.found.iter().filter(|finding| kinds.contains(&finding.kind));
        chosen.filter_map(|finding| finding.gain_seconds).sum::<f64>() >= seconds / 2.0
    }
}

/// `Rank 3`, `Ranks 0-2`, or `The ranks` for all. With it comes the ending of a verb.
fn subject(ranks: &[u32]) -> (String, &'static str) {
    match ranks {
        [] => ("The ranks".into(), ""),
        _ => (
            words::capitalized(&words::ranks(ranks.iter().copied())),
            if ranks.len() == 1 { "s" } else { "" },
        ),
    }
}

fn lost_time(Facts { figures, sampled, account, .. }: Facts<'_>) -> Vec<Finding> {
    // A short recording's work may be little more than what is nested in the runtime's start.
    let is_noisy = figures.ranks.values().any(|rank| {
        rank.has_time_classes() || rank.lifecycle_seconds() > NOTABLE * rank.working_seconds()
    });
    let diagnose = |notable: f64| {
        let least_gain =
            (notable * account.seconds).max(if is_noisy { LEAST_SECONDS } else { 0.0 });
        let mut diagnosis =
            Diagnosis { figures, sampled, account: account.clone(), least_gain, found: Vec::new() };
        for rule in RULES {
            let finding = rule(&mut diagnosis);
            diagnosis.found.extend(finding);
        }
        largest_first(diagnosis.found, |finding| finding.gain_seconds.unwrap_or(0.0))
    };
    let (found, useful) =
        (diagnose(NOTABLE), mean(account.ranks.iter().map(|it| it.code + it.packing)));
    match found.is_empty() && useful < POOR * account.seconds {
        true => diagnose(NOTABLE_IF_POOR).into_iter().take(1).collect(),
        false => found,
    }
}

/// What ended or hung the job comes first, then the rest by its saving, then what the data lacks.
pub fn all(facts: Facts<'_>) -> Vec<Finding> {
    let Facts { figures, sampled, stuck_groups, account, .. } = facts;
    let mut found = Vec::from_iter(death::first_to_die(figures));
    found.extend(stuck_groups.findings(figures, sampled));
    let (unfinished, failed) = faults::failed_calls(sampled);
    match found
        .first_mut()
        .filter(|first| first.kind != "stuck" || stuck_groups.hung_seconds() > 0.0)
    {
        Some(first) => first.evidence.extend(unfinished.map(|it| it.text)),
        None => found.extend(unfinished),
    }

    let ending_seconds = stuck_groups.hung_seconds() + death::aftermath_seconds(figures);
    let mut others = Vec::from_iter(launch::wrong_launcher(figures));
    if others.is_empty() && ending_seconds <= DISTORTED * account.seconds {
        others.extend(lost_time(facts).into_iter().chain(launch::startup(figures)));
    }
    others.extend(failed.into_iter().chain(memory::growth(figures)));
    others.extend(stuck::suspended(figures));
    others.extend(faults::unhandled_messages(figures, sampled));
    found.extend(largest_first(others, |finding| finding.gain_seconds.unwrap_or(0.0)));

    let of_data = (gaps::clocks(facts.offsets).into_iter())
        .chain(gaps::unseen_libraries(figures))
        .chain(gaps::dropped_spans(figures))
        .chain(gaps::dropped_links(figures))
        .chain(
            facts.unreadable.into_iter().flat_map(|unreadable| gaps::in_folder(&facts, unreadable)),
        );
    found.extend(of_data.map(|finding| Finding { topic: Topic::Data, ..finding }));
    if !found.iter().any(|finding| finding.kind == "late_rank") {
        found.extend(Balance::of(account, figures).and_then(|balance| balance.none_is_late()));
    }
    found
}

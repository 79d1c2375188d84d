//! Calls that failed, and active messages that never ran.

use super::{Basis, Finding};
use crate::model::{Runtime, names};
use crate::report::figures::Figures;
use crate::report::numbers::{largest_first, total};
use crate::report::steps::{Failure, Sampled};
use crate::report::words::{self, capitalized, counted};
use indicatif::HumanCount;

const MOST_FAILURES: usize = 5;

/// The calls that never returned, and those that returned an error.
pub fn failed_calls(sampled: &Sampled) -> (Option<Finding>, Option<Finding>) {
    let sentence = |failure: &&Failure| {
        let Failure { site, error, calls, .. } = failure;
        let ranks = words::ranks(failure.ranks.iter().copied());
        match &**error {
            names::UNFINISHED => format!("{} never returned from {site}.", capitalized(&ranks)),
            _ => format!("{site} failed with {error} on {ranks}, in {}.", counted(*calls, "call")),
        }
    };
    let [unfinished, failed] =
        [("unfinished_calls", true), ("failed_calls", false)].map(|(kind, is_open)| {
            let chosen =
                sampled.failures.iter().filter(|it| (&*it.error == names::UNFINISHED) == is_open);
            let chosen = largest_first(chosen, |failure| failure.calls as f64);
            let mut sentences = chosen.iter().map(sentence);
            let finding = Finding::new(kind, Basis::Sampled, sentences.next()?).at(&chosen[0].site);
            let finding = finding.on(chosen.iter().flat_map(|failure| &failure.ranks).copied());
            let unlisted = chosen.len().checked_sub(MOST_FAILURES).filter(|more| *more > 0);
            let unlisted =
                unlisted.map(|more| format!("And at {}.", counted(more as u64, "more site")));
            Some(finding.because(sentences.take(MOST_FAILURES - 1)).because(unlisted))
        });
    (unfinished, failed)
}

/// GASNet counts active messages at both ends, so with all ranks at hand the sums must agree.
pub fn unhandled_messages(figures: &Figures, sampled: &Sampled) -> Option<Finding> {
    let operations = figures.operations();
    let count = |prefixes: &[&str], is_handler: bool| {
        let chosen = operations.iter().filter(|(site, _)| {
            let name = &site.operation.name;
            site.operation.runtime == Runtime::Gasnet
                && prefixes.iter().any(|prefix| name.starts_with(prefix))
                && site.is_handler() == is_handler
        });
        total(chosen.map(|(_, stats)| stats.count))
    };
    let kinds = [
        ("Requests", ["AMREQUEST_", "COMMIT_REQUEST_"]),
        ("Replies", ["AMREPLY_", "COMMIT_REPLY_"]),
    ];
    let counts = kinds.map(|(kind, names)| (kind, count(&names, false), count(&names, true)));
    let [(_, _, requests_handled), (_, replies_sent, _)] = counts;
    // Only a handler can reply, so such a conduit does not count its handlers.
    if !figures.is_whole() || (replies_sent > 0 && requests_handled == 0) {
        return None;
    }
    let behind = sampled.handlers.behind();
    let in_spans = behind.as_ref().map(|all| total(all.iter().map(|(_, of)| of.sent - of.handled)));
    let counted_missing = total(counts.map(|(_, sent, handled)| sent.saturating_sub(handled)));
    let missing = Some(counted_missing.min(in_spans.unwrap_or(u64::MAX))).filter(|all| *all > 0)?;

    let by_handler = behind.iter().flatten().take(MOST_FAILURES).filter_map(|(handler, of)| {
        let (site, peer) = of.last.as_ref()?;
        Some(format!(
            "Handler {handler} ran for {} of {}. The last was sent by {site}{}.",
            HumanCount(of.handled),
            counted(of.sent, "message"),
            peer.map(|peer| format!(" to rank {peer}")).unwrap_or_default()
        ))
    });
    let sums = counts.map(|(kind, sent, handled)| {
        format!(
            "{kind} of all handlers: {} sent, {} handled.",
            HumanCount(sent),
            HumanCount(handled)
        )
    });
    let causes = match behind {
        Some(_) => "A rank that exits, is killed or stops polling leaves its messages unhandled.",
        None => {
            "They may be the conduit's own, whose handlers are not counted. To find out, trace again with the letter A in GASNET_TRACEMASK."
        }
    };
    let verb = if missing == 1 { "was" } else { "were" };
    let text = format!("{} {verb} sent but never handled.", counted(missing, "active message"));
    let finding = Finding::new("unhandled_messages", Basis::Exact, text).because(by_handler);
    Some(finding.because(sums).because([causes]))
}

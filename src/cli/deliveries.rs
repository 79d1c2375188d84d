//! Tells the user where the output went.

use crate::export::{Outcome, Signal};
use indicatif::HumanCount;

/// Where each signal went, and how to deliver what is left.
pub fn deliveries(outcome: &Outcome) -> Vec<String> {
    let (mut rows, mut stored) = (Vec::new(), Vec::new());
    for ((signal, tally), endpoint) in
        Signal::BOTH.into_iter().zip(&outcome.tallies).zip(&outcome.destination.endpoints)
    {
        let amount =
            |count: u64| (count > 0).then(|| format!("{} {}", HumanCount(count), signal.items()));
        if let Some(endpoint) = endpoint {
            rows.extend(
                amount(tally.delivered).map(|amount| format!("{amount} sent to {endpoint}")),
            );
            rows.extend(
                amount(tally.rejected).map(|amount| format!("{amount} rejected by {endpoint}")),
            );
            rows.extend(
                amount(tally.undelivered)
                    .map(|amount| format!("{amount} not delivered to {endpoint}")),
            );
        }
        rows.extend(
            amount(tally.lost)
                .map(|amount| format!("{amount} lost, because the folder could not take them")),
        );
        stored.extend(amount(tally.stored));
    }
    if let Some(folder) = outcome.destination.folder.as_ref().filter(|_| !stored.is_empty()) {
        let folder = folder.to_string_lossy();
        rows.push(format!("{} in {folder}", stored.join(" and ")));
        if outcome
            .tallies
            .iter()
            .any(|tally| tally.stored > tally.delivered + tally.rejected || tally.undelivered > 0)
        {
            let quoted = shlex::try_quote(&folder).unwrap_or_default();
            rows.push(format!("to deliver them: rankspan send --endpoint URL {quoted}"));
        }
    }
    rows
}

//! Tells the user where the output went.

use crate::export::endpoint::{Endpoint, Protocol};
use crate::export::{Outcome, Signal};
use indicatif::HumanCount;

/// Where each signal went, and how to deliver what is left.
pub fn deliveries(outcome: &Outcome) -> Vec<String> {
    let (mut rows, mut stored, mut is_rest_left) = (Vec::new(), Vec::new(), false);
    let endpoints = &outcome.destination.endpoints;
    for ((signal, tally), endpoint) in Signal::BOTH.into_iter().zip(&outcome.tallies).zip(endpoints)
    {
        let amount =
            |count: u64| (count > 0).then(|| format!("{} {}", HumanCount(count), signal.items()));
        let mut row =
            |count, fate: &str| rows.extend(amount(count).map(|amount| format!("{amount} {fate}")));
        if let Some(endpoint) = endpoint {
            row(tally.delivered, &format!("sent to {endpoint}"));
            row(tally.rejected, &format!("rejected by {endpoint}"));
            row(tally.undelivered, &format!("not delivered to {endpoint}"));
        }
        row(tally.lost, "lost, because the folder could not take them");
        row(tally.uncopied, "missing from the folder, which could not take them");
        stored.extend(amount(tally.stored));
        is_rest_left |= tally.stored > 0 && (endpoint.is_none() || tally.undelivered > tally.lost);
    }
    if let Some(folder) = outcome.destination.folder.as_ref().filter(|_| !stored.is_empty()) {
        let folder = folder.to_string_lossy();
        rows.push(format!("{} in {folder}", stored.join(" and ")));
        if is_rest_left {
            let words = [receiver_options(endpoints), vec![folder.into()]].concat();
            let line = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
            rows.push(format!("to deliver them: rankspan send {line}"));
        }
    }
    rows
}

/// The options that name these receivers again, but for any password or query.
fn receiver_options(endpoints: &[Option<Endpoint>; 2]) -> Vec<String> {
    let base = |endpoint: &Endpoint| match endpoint.protocol {
        Protocol::Grpc => Some(endpoint.to_string()),
        _ => endpoint
            .to_string()
            .strip_suffix(&format!("/v1/{}", endpoint.signal.name()))
            .map(Into::into),
    };
    let own = |endpoint: &Endpoint| {
        [format!("--{}-endpoint", endpoint.signal.name()), endpoint.to_string()]
    };
    let mut words = match endpoints.each_ref().map(|endpoint| endpoint.as_ref().map(base)) {
        [None, None] => vec!["--endpoint".into(), "URL".into()],
        [Some(Some(traces)), Some(Some(metrics))] if traces == metrics => {
            vec!["--endpoint".into(), traces]
        }
        _ => endpoints.iter().flatten().flat_map(own).collect(),
    };
    // Two different protocols come from the ports or from variables, which `send` reads too.
    let named = || endpoints.iter().flatten();
    if let Some(unusual) =
        named().find(|endpoint| endpoint.protocol != Protocol::usual_for(&endpoint.url))
        && named().all(|endpoint| endpoint.protocol == unusual.protocol)
    {
        words.extend(["--protocol".into(), unusual.protocol.name().into()]);
    }
    words
}

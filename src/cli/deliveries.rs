//! Tells the user where the output went.

use crate::export::endpoint::{Endpoint, Endpoints, Protocol};
use crate::export::{Outcome, Signal};
use indicatif::HumanCount;

/// Where each signal went, and how to deliver what is left.
pub fn deliveries(outcome: &Outcome) -> Vec<String> {
    let (mut rows, mut stored, mut is_rest_left) = (Vec::new(), Vec::new(), false);
    let endpoints = &outcome.destination.endpoints;
    for (signal, counts) in outcome.counts.iter() {
        let endpoint = &endpoints[signal];
        let amount =
            |count: u64| (count > 0).then(|| format!("{} {}", HumanCount(count), signal.items()));
        let mut row =
            |count, fate: &str| rows.extend(amount(count).map(|amount| format!("{amount} {fate}")));
        if let Some(endpoint) = endpoint {
            row(counts.delivered, &format!("sent to {endpoint}"));
            row(counts.rejected, &format!("rejected by {endpoint}"));
            row(counts.undelivered, &format!("not delivered to {endpoint}"));
        }
        row(counts.thinned, "thinned out of the folder, to keep it within its limit");
        row(counts.lost, "lost, because the folder could not take them");
        row(counts.uncopied, "missing from the folder, which could not take them");
        stored.extend(amount(counts.stored));
        is_rest_left |=
            counts.stored > 0 && (endpoint.is_none() || counts.undelivered > counts.lost);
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
fn receiver_options(endpoints: &Endpoints) -> Vec<String> {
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
    let stored = || Signal::STORED.iter().map(|signal| &endpoints[*signal]);
    let bases = Vec::from_iter(stored().map(|endpoint| endpoint.as_ref().map(base)));
    let mut words = match &bases[0] {
        None if bases.iter().all(Option::is_none) => vec!["--endpoint".into(), "URL".into()],
        Some(Some(url)) if bases.iter().all(|other| *other == bases[0]) => {
            vec!["--endpoint".into(), url.clone()]
        }
        _ => stored().flatten().flat_map(own).collect(),
    };
    // Two different protocols come from the ports or from variables, which `send` reads too.
    let named = || stored().flatten();
    if let Some(unusual) =
        named().find(|endpoint| endpoint.protocol != Protocol::usual_for(&endpoint.url))
        && named().all(|endpoint| endpoint.protocol == unusual.protocol)
    {
        words.extend(["--protocol".into(), unusual.protocol.name().into()]);
    }
    words
}

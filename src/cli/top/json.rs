//! `rankspan top --json`. Users' scripts depend on the keys, so none may be renamed.

use crate::control::proto::{RankStatus, Status};
use crate::job::watch::JobStatus;
use crate::report::Finding;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
struct Snapshot<'a> {
    format: u32,
    job: Option<&'a str>,
    run: Option<&'a str>,
    world_size: u64,
    ranks: Vec<Rank<'a>>,
    deadlock: BTreeSet<u32>,
    findings: &'a [Finding],
}

#[derive(Serialize)]
struct Rank<'a> {
    rank: u32,
    host: Option<&'a str>,
    pid: Option<u32>,
    operation: Option<&'a str>,
    peer: Option<u32>,
    place: Option<&'a str>,
    function: Option<&'a str>,
    seconds: f64,
    polling: bool,
    stuck: bool,
    awaited: &'a [u32],
    lifetime_seconds: f64,
    compute_seconds: f64,
    steps: u64,
    operations: u64,
    sent_bytes: u64,
    received_bytes: u64,
}

fn rank(rank: &RankStatus) -> Rank<'_> {
    Rank {
        rank: rank.rank,
        host: rank.host.as_deref(),
        pid: rank.pid,
        operation: rank.operation.as_deref(),
        peer: rank.peer,
        place: rank.place.as_deref(),
        function: rank.function.as_deref(),
        seconds: rank.seconds,
        polling: rank.is_polling,
        stuck: rank.is_stuck,
        awaited: &rank.awaited,
        lifetime_seconds: rank.lifetime_seconds,
        compute_seconds: rank.compute_seconds,
        steps: rank.steps,
        operations: rank.operations,
        sent_bytes: rank.sent_bytes,
        received_bytes: rank.received_bytes,
    }
}

pub fn snapshot(node: &Status, job: &JobStatus) -> serde_json::Result<String> {
    let mut ranks = Vec::from_iter(node.ranks.iter().chain(&job.ranks).map(rank));
    ranks.sort_by_key(|it| it.rank);
    serde_json::to_string(&Snapshot {
        format: 1,
        job: node.settings.as_ref().map(|settings| &*settings.job),
        run: node.settings.as_ref().map(|settings| &*settings.run),
        world_size: node.world_size,
        ranks,
        deadlock: node.deadlock.iter().chain(&job.deadlock).copied().collect(),
        findings: &job.findings,
    })
}

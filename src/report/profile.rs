//! Where the time and the bytes went. All of it comes from metrics.

use super::figures::{Figures, Rank};
use super::numbers::{largest_first, mean, share, total};
use super::site::Site;
use crate::model::{Category, Direction};
use serde::Serialize;
use std::collections::BTreeMap;

/// Every list has the largest first. Seconds are those of all ranks together.
#[derive(Serialize)]
pub struct Profile {
    pub efficiency: Option<Efficiency>,
    pub categories: Vec<CategoryTime>,
    pub operations: Vec<OperationTotal>,
    pub call_sites: Vec<CallSite>,
    pub rank_times: Vec<RankTime>,
    pub traffic: Vec<Traffic>,
}

/// The efficiencies of the POP model, from 0 to 1. The first is the product of the other two.
#[derive(Clone, Copy, Serialize)]
pub struct Efficiency {
    /// Mean computing over the length of the work.
    pub parallel: f64,
    /// Mean computing over the longest.
    pub load_balance: f64,
    /// The longest computing over the length of the work.
    pub communication: f64,
}

#[derive(Serialize)]
pub struct CategoryTime {
    /// A category's name, or `compute` for the time outside the runtime.
    pub category: &'static str,
    pub seconds: f64,
    pub share: f64,
}

#[derive(Serialize)]
pub struct OperationTotal {
    pub operation: String,
    pub runtime: &'static str,
    pub category: &'static str,
    pub calls: u64,
    pub seconds: f64,
    pub share: f64,
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

#[derive(Serialize)]
pub struct CallSite {
    #[serde(flatten)]
    pub site: Site,
    pub seconds: f64,
    pub share: f64,
}

#[derive(Serialize)]
pub struct RankTime {
    pub rank: u32,
    pub host: Option<String>,
    pub compute_seconds: f64,
    pub runtime_seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub forced_switches: Option<u64>,
    pub cores: Option<String>,
}

#[derive(Serialize)]
pub struct Traffic {
    pub from: u32,
    pub to: u32,
    pub bytes: u64,
}

impl Profile {
    pub fn of(figures: &Figures) -> Self {
        let whole = figures.rank_seconds();
        Self {
            efficiency: efficiency(figures),
            categories: categories(figures, whole),
            operations: operations(figures, whole),
            call_sites: call_sites(figures, whole),
            rank_times: rank_times(figures),
            traffic: traffic(figures),
        }
    }
}

fn measured(figures: &Figures) -> impl Iterator<Item = (&u32, &Rank)> {
    figures.ranks.iter().filter(|(_, rank)| rank.elapsed_seconds > 0.0)
}

fn efficiency(figures: &Figures) -> Option<Efficiency> {
    let computing = || measured(figures).map(|(_, rank)| rank.compute_seconds);
    let (longest, length) = (computing().fold(0.0, f64::max), figures.working_seconds());
    (longest > 0.0).then(|| Efficiency {
        parallel: mean(computing()) / length,
        load_balance: mean(computing()) / longest,
        communication: longest / length,
    })
}

fn categories(figures: &Figures, whole: f64) -> Vec<CategoryTime> {
    let computing = figures.ranks.values().map(|rank| rank.compute_seconds).sum();
    let mut sums = BTreeMap::from([("compute", computing)]);
    for (Site { operation, .. }, stats) in figures.operations().iter().map(|(of, it)| (&***of, it))
    {
        // A user's regions are part of the computing.
        if operation.category != Category::User {
            *sums.entry(operation.category.name()).or_default() += stats.seconds;
        }
    }
    let row =
        |(category, seconds)| CategoryTime { category, seconds, share: share(seconds, whole) };
    largest_first(sums.into_iter().filter(|(_, seconds)| *seconds > 0.0).map(row), |it| it.seconds)
}

fn operations(figures: &Figures, whole: f64) -> Vec<OperationTotal> {
    let rows = figures.operations().into_iter().map(|(site, stats)| OperationTotal {
        operation: site.operation.name.clone(),
        runtime: site.operation.runtime.name(),
        category: site.operation.category.name(),
        calls: stats.count,
        seconds: stats.seconds,
        share: share(stats.seconds, whole),
        sent_bytes: stats.bytes[Direction::Transmit as usize],
        received_bytes: stats.bytes[Direction::Receive as usize],
    });
    // Instants take no time, and are ordered by their calls.
    largest_first(largest_first(rows, |row| row.calls as f64), |row| row.seconds)
}

fn call_sites(figures: &Figures, whole: f64) -> Vec<CallSite> {
    let mut sums: BTreeMap<&Site, f64> = BTreeMap::new();
    for (site, seconds) in figures.ranks.values().flat_map(|rank| &rank.site_seconds) {
        *sums.entry(site).or_default() += seconds;
    }
    let row = |(site, seconds): (&Site, f64)| CallSite {
        site: site.clone(),
        seconds,
        share: share(seconds, whole),
    };
    largest_first(sums.into_iter().map(row), |row| row.seconds)
}

fn rank_times(figures: &Figures) -> Vec<RankTime> {
    let rows = measured(figures).map(|(number, rank)| RankTime {
        rank: *number,
        host: rank.host.as_deref().map(Into::into),
        compute_seconds: rank.compute_seconds,
        runtime_seconds: rank.lifetime_seconds() - rank.compute_seconds,
        cpu_seconds: rank.cpu_seconds,
        forced_switches: rank.forced_switches,
        cores: rank.cores.as_ref().map(|cores| cores.list.clone()),
    });
    largest_first(rows, |row| row.compute_seconds)
}

/// A message is counted at both ends, and a put or a get only at the rank that starts it.
fn traffic(figures: &Figures) -> Vec<Traffic> {
    let mut pairs: BTreeMap<(u32, u32), u64> = BTreeMap::new();
    for (number, rank) in &figures.ranks {
        let only_fetches = rank.operations.iter().all(|(site, stats)| {
            stats.bytes[Direction::Receive as usize] == 0
                || !matches!(site.operation.category, Category::P2p | Category::Sync)
        });
        for (&(peer, way), &bytes) in &rank.peer_bytes {
            let (from, to) =
                if way == Direction::Transmit { (*number, peer) } else { (peer, *number) };
            let sent = figures
                .ranks
                .get(&from)
                .and_then(|sender| sender.peer_bytes.get(&(to, Direction::Transmit)).copied());
            let bytes = match way {
                Direction::Receive if only_fetches => total([sent.unwrap_or(0), bytes]),
                _ => bytes,
            };
            let known = pairs.entry((from, to)).or_default();
            *known = bytes.max(*known);
        }
    }
    let rows = pairs.into_iter().map(|((from, to), bytes)| Traffic { from, to, bytes });
    largest_first(rows.filter(|row| row.bytes > 0), |row| row.bytes as f64)
}

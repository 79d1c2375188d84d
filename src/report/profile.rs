//! Where the time and the bytes went. All of it comes from metrics.

use super::account;
use super::figures::{Figures, Rank};
use super::numbers::{largest_first, mean, share, total};
use super::site::Site;
use crate::model::{Category, Direction, TimeClass};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// A longer list of cores is no real one.
const MOST_CORES: u64 = 1 << 14;

/// Every list has the largest first. Seconds are those of all ranks together.
#[derive(Serialize)]
pub struct Profile {
    pub efficiency: Option<Efficiency>,
    #[serde(skip)]
    pub cores: Option<CoreUse>,
    /// Empty without the kernel's figures.
    pub time_classes: Vec<ClassTime>,
    pub categories: Vec<CategoryTime>,
    pub operations: Vec<OperationTotal>,
    pub call_sites: Vec<CallSite>,
    /// Whether the time of sites in libraries is divided among their callers, as the stack samples show them.
    pub call_sites_by_stacks: bool,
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
    /// The share of the job's cores that computed. It needs the kernel's figures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub core_use: Option<f64>,
}

/// The job's cores, and for how long all of them together have computed.
#[derive(Clone, Copy)]
pub struct CoreUse {
    pub cores: f64,
    pub useful_seconds: f64,
}

#[derive(Serialize)]
pub struct ClassTime {
    pub class: &'static str,
    #[serde(skip)]
    pub meaning: &'static str,
    pub seconds: f64,
    pub share: f64,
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
    pub program: Option<String>,
    pub peak_memory_bytes: Option<u64>,
    pub threads: Option<u64>,
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
    pub cpu_wait_seconds: Option<f64>,
    /// Outside the runtime, files included.
    pub blocked_seconds: Option<f64>,
}

#[derive(Serialize)]
pub struct Traffic {
    pub from: u32,
    pub to: u32,
    pub bytes: u64,
}

impl Profile {
    /// `waiting_share` is the part of the time in communication that the kept steps show to be waiting.
    pub fn of(figures: &Figures, waiting_share: Option<f64>) -> Self {
        let (whole, cores) = (figures.rank_seconds(), core_use(figures));
        Self {
            efficiency: efficiency(figures, cores),
            cores,
            time_classes: time_classes(figures, waiting_share),
            categories: categories(figures, whole),
            operations: operations(figures, whole),
            call_sites: call_sites(figures, whole),
            call_sites_by_stacks: figures.ranks.values().any(|rank| rank.caller_seconds.is_some()),
            rank_times: rank_times(figures),
            traffic: traffic(figures),
        }
    }
}

fn efficiency(figures: &Figures, cores: Option<CoreUse>) -> Option<Efficiency> {
    let computing = || figures.measured().map(|(_, rank)| rank.compute_seconds);
    let (longest, length) = (computing().fold(0.0, f64::max), figures.working_seconds());
    (longest > 0.0).then(|| Efficiency {
        parallel: mean(computing()) / length,
        load_balance: mean(computing()) / longest,
        communication: longest / length,
        core_use: cores
            .filter(|_| figures.ranks.values().any(|rank| rank.has_kernel_times()))
            .map(|it| share(it.useful_seconds, it.cores * length).min(1.0)),
    })
}

#[derive(Default)]
struct NodeCores {
    threads: f64,
    /// The first and the last core of each range that a rank may use.
    allowed: BTreeSet<(u32, u32)>,
    allocated: Option<f64>,
}

/// Without a scheduler the job has a core for each thread that computes, if those may use as many.
fn core_use(figures: &Figures) -> Option<CoreUse> {
    let mut nodes: BTreeMap<_, NodeCores> = BTreeMap::new();
    let mut computing = 0.0;
    for (_, rank) in figures.measured() {
        let NodeCores { threads, allowed, allocated } = nodes.entry(&rank.host).or_default();
        let processes = f64::from(rank.usage.launched_alone.unwrap_or(1));
        *threads += rank.usage.workers.count as f64 + 1.0;
        let cores =
            rank.allowed_cores().filter(|cores| cores.count() <= MOST_CORES).unwrap_or_default();
        allowed.extend(cores.runs().iter().map(|run| (*run.start(), *run.end())));
        rank.usage.allocated_cores.inspect(|cores| *allocated.get_or_insert(0.0) += cores);
        // Processes that each do all of the work are as useful as one.
        computing +=
            (rank.compute_seconds_in(TimeClass::Code) + rank.usage.workers.seconds) / processes;
    }
    let cores = |NodeCores { threads, allowed, allocated }| {
        let allowed = BTreeSet::from_iter(allowed.into_iter().flat_map(|(low, high)| low..=high));
        let used = if allowed.is_empty() { threads } else { threads.min(allowed.len() as f64) };
        allocated.unwrap_or(0.0).max(used)
    };
    let cores = nodes.into_values().map(cores).reduce(|a, b| a + b)?;
    Some(CoreUse { cores, useful_seconds: computing })
}

fn time_classes(figures: &Figures, waiting_share: Option<f64>) -> Vec<ClassTime> {
    let ranks = || figures.measured().filter(|(_, rank)| rank.has_time_classes());
    let of = |class| ranks().map(|(_, rank)| rank.usage.seconds[class]).sum::<f64>();
    let local = |(number, rank): (u32, &Rank)| {
        let own = account::RankTime::of(number, rank).busy() - rank.compute_seconds;
        own.clamp(0.0, rank.usage.seconds[TimeClass::Runtime])
    };
    let local = ranks().map(local).sum::<f64>();
    let communication = of(TimeClass::Runtime) - local;
    let [waiting, transfer] =
        waiting_share.map_or([0.0; 2], |it| [it, 1.0 - it].map(|it| it * communication));
    let classes = [
        ("startup", "before the runtime has started", of(TimeClass::Startup)),
        ("code", "running the program's own code", of(TimeClass::Code)),
        (
            "cpu_wait",
            "ready, but waiting for a core",
            of(TimeClass::CpuWait) + of(TimeClass::RuntimeCpuWait),
        ),
        ("files", "reading and writing files", of(TimeClass::Files)),
        ("blocked", "asleep, or blocked outside the runtime", of(TimeClass::Blocked)),
        ("unknown", "outside the runtime, too briefly to say more", of(TimeClass::Unknown)),
        ("runtime_local", "packing, and a rank's own MPI-IO", local),
        ("waiting", "waiting for other ranks, by the kept steps", waiting),
        ("transfer", "moving data, by the kept steps", transfer),
        (
            "communication",
            "waiting for other ranks, or moving data",
            if waiting_share.is_none() { communication } else { 0.0 },
        ),
        ("shutdown", "after the runtime has begun to end", of(TimeClass::Shutdown)),
    ];
    let whole = classes.iter().map(|(.., seconds)| seconds).sum();
    let rows = classes.map(|(class, meaning, seconds)| ClassTime {
        class,
        meaning,
        seconds,
        share: share(seconds, whole),
    });
    largest_first(rows.into_iter().filter(|row| row.seconds > 0.0), |row| row.seconds)
}

fn categories(figures: &Figures, whole: f64) -> Vec<CategoryTime> {
    let computing = figures.ranks.values().map(|rank| rank.compute_seconds).sum();
    let mut sums = BTreeMap::from([("compute", computing)]);
    for (Site { operation, .. }, stats) in figures.operations().iter().map(|(of, it)| (&***of, it))
    {
        // A user's regions are part of the computing.
        if operation.is_runtime() {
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
    let row = |(site, seconds): (&Site, f64)| CallSite {
        site: site.clone(),
        seconds,
        share: share(seconds, whole),
    };
    largest_first(figures.site_seconds().into_iter().map(row), |row| row.seconds)
}

fn rank_times(figures: &Figures) -> Vec<RankTime> {
    let rows = figures.measured().map(|(number, rank)| RankTime {
        rank: number,
        host: rank.host.as_deref().map(Into::into),
        compute_seconds: rank.compute_seconds,
        runtime_seconds: rank.runtime_seconds(),
        cpu_seconds: rank.cpu_seconds,
        forced_switches: rank.forced_switches,
        cores: rank.cores.as_ref().map(|cores| cores.list.clone()),
        program: rank.program.as_deref().map(Into::into),
        peak_memory_bytes: rank.peak_memory_bytes,
        threads: rank.threads,
        read_bytes: rank.threads.map(|_| rank.io[Direction::Receive as usize].bytes),
        written_bytes: rank.threads.map(|_| rank.io[Direction::Transmit as usize].bytes),
        cpu_wait_seconds: rank
            .has_kernel_times()
            .then(|| rank.usage.seconds.sum(&[TimeClass::CpuWait, TimeClass::RuntimeCpuWait])),
        blocked_seconds: rank
            .has_kernel_times()
            .then(|| rank.usage.seconds.sum(&[TimeClass::Files, TimeClass::Blocked])),
    });
    largest_first(rows, |row| row.compute_seconds)
}

/// A message is counted at both ends, and a put or a get only at the rank that starts it.
fn traffic(figures: &Figures) -> Vec<Traffic> {
    let mut pairs: BTreeMap<(u32, u32), u64> = BTreeMap::new();
    for (number, rank) in &figures.ranks {
        if rank.peer_bytes.is_empty() {
            continue;
        }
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

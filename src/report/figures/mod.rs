//! A run's exact figures: the last value of each of its metrics, rank by rank.

mod sum;

use super::numbers::{largest, to_seconds, total};
use super::site::{self, Site, Sites};
use crate::agent::data::{ClassSeconds, Exit, Usage};
use crate::model::{Category, Direction, TimeClass, ranges::Ranges, table};
use crate::procfs::resources::IoUse;
use crate::stacks::profile::StackProfile;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

/// A payload of up to this many bytes costs no more than an empty one.
pub const TINY_BYTES: u64 = 128;
/// The most points that are kept of a rank's compute time.
const HISTORY_POINTS: usize = 240;

#[derive(Default)]
pub struct Figures {
    pub job: String,
    pub run: String,
    pub program: Option<String>,
    pub user: Option<String>,
    pub world_size: Option<u32>,
    pub has_metrics: bool,
    /// The `--sample` in force at the end.
    pub sample: Option<String>,
    /// Boxed, because a map that is filled in order leaves half of its room unused.
    pub ranks: BTreeMap<u32, Box<Rank>>,
    pub sites: Sites,
    pub stacks: StackProfile,
}

/// A digest has what is skipped here in another form, or not at all.
#[derive(Default, Serialize, Deserialize)]
pub struct Rank {
    pub host: Option<Rc<str>>,
    pub program: Option<Rc<str>>,
    pub compute_seconds: f64,
    /// The time from the rank's start to its last metrics.
    pub elapsed_seconds: f64,
    /// The longest time that the rank was seen in one call. A call that never returned is in no
    /// counter.
    pub open_seconds: f64,
    /// Time in which the rank was suspended. Of the other times, only `elapsed_seconds` includes it.
    pub suspended_seconds: f64,
    pub steps: Option<u64>,
    /// In a very large job, ranks that spend their time alike share the mean of these two.
    #[serde(skip)]
    pub operations: BySite<OperationStats>,
    #[serde(skip)]
    pub site_seconds: BySite<f64>,
    /// The same, with the sites in libraries divided among their callers in the user's code. `None` if that changes nothing.
    #[serde(skip)]
    pub caller_seconds: Option<BySite<f64>>,
    pub peer_bytes: BTreeMap<(u32, Direction), u64>,
    /// What was counted past the agent's budgets, without a site or a peer.
    pub unplaced_seconds: f64,
    pub unplaced_bytes: u64,
    /// Keyed by the reason for dropping.
    pub dropped_spans: BTreeMap<String, u64>,
    pub dropped_links: u64,
    pub cpu_seconds: Option<f64>,
    /// What the agent has used, on the first rank of each node.
    pub agent_cpu_seconds: f64,
    pub forced_switches: Option<u64>,
    pub cores: Option<Cores>,
    /// Empty for a recording, and in a folder of format 1.
    pub usage: Usage,
    pub peak_memory_bytes: Option<u64>,
    pub threads: Option<u64>,
    /// By direction.
    pub io: [IoUse; 2],
    pub death: Option<Death>,
    /// When each of the gauges of `usage` was last exported.
    #[serde(skip)]
    pub gauge_times: BTreeMap<&'static str, u64>,
    pub unseen_libraries: BTreeSet<String>,
    /// The latest report of the rank being stuck.
    pub stuck: Option<Box<Stuck>>,
    /// For each operation, its last count and when that was first exported.
    #[serde(skip)]
    pub completions: BTreeMap<Rc<Site>, (u64, Reverse<u64>)>,
    #[serde(skip)]
    pub history: History,
}

pub type BySite<T> = Rc<BTreeMap<Rc<Site>, T>>;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct OperationStats {
    pub count: u64,
    pub seconds: f64,
    /// Indexed by direction.
    pub bytes: [u64; 2],
    pub longest_seconds: f64,
    /// Calls with at most [`TINY_BYTES`], where there is a histogram.
    pub tiny: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Cores {
    /// As the kernel writes it: `0-3,8`.
    pub list: String,
    pub seen_at: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Death {
    /// In seconds since 1970, on its node's clock.
    pub time: f64,
    pub exit: Exit,
    #[serde(with = "site::optional_fields")]
    pub last_call: Option<Rc<Site>>,
    pub is_in_call: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Stuck {
    #[serde(with = "site::fields")]
    pub site: Rc<Site>,
    pub peer: Option<u32>,
    pub communicator: Option<String>,
    pub awaited: Ranges,
    /// Those of a send or a receive.
    pub tag: Option<i32>,
    pub message_communicator: Option<String>,
    /// The rank's own agent saw it in a cycle.
    pub is_deadlocked: bool,
    /// The rank completed a call after it was reported stuck.
    pub has_recovered: bool,
    pub seconds: f64,
    pub seen_at: u64,
}

/// A rank's compute time as it grew, thinned out evenly however long the run is.
#[derive(Default)]
pub struct History {
    /// A slot is `2 ^ width` nanoseconds, and keeps its latest point.
    width: u32,
    slots: BTreeMap<u64, (u64, f64)>,
}

/// Each table once, with the number of ranks that share it.
pub fn distinct<'a, T>(tables: impl Iterator<Item = &'a Rc<T>>) -> Vec<(&'a T, u64)> {
    let (mut all, mut places) = (Vec::new(), FxHashMap::default());
    for table in tables {
        let place = *places.entry(Rc::as_ptr(table)).or_insert_with(|| {
            all.push((&**table, 0));
            all.len() - 1
        });
        all[place].1 += 1;
    }
    all
}

impl Figures {
    /// The ranks that there are metrics of.
    pub fn measured(&self) -> impl Iterator<Item = (u32, &Rank)> + Clone {
        self.ranks
            .iter()
            .filter(|(_, rank)| rank.elapsed_seconds > 0.0)
            .map(|(number, rank)| (*number, &**rank))
    }

    /// The programs of the launch, by their lowest ranks.
    pub fn programs(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let all = self.ranks.values().filter_map(|rank| rank.program.as_deref());
        all.filter(|name| seen.insert(*name)).map(Into::into).collect()
    }

    /// All ranks' time at each call site.
    pub fn site_seconds(&self) -> BTreeMap<&Site, f64> {
        let mut sums: BTreeMap<&Site, f64> = BTreeMap::new();
        for (table, ranks) in distinct(self.ranks.values().map(|rank| rank.seconds_by_caller())) {
            for (site, seconds) in table {
                *sums.entry(site).or_default() += ranks as f64 * seconds;
            }
        }
        sums
    }

    /// The line at which an operation takes most time, or else the operation itself.
    pub fn main_site<'a>(&'a self, operation: &'a Site) -> &'a Site {
        let lines = self
            .site_seconds()
            .into_iter()
            .filter(|(site, _)| site.operation == operation.operation);
        largest(lines).map_or(operation, |(site, _)| site)
    }

    /// How long the work took: the longest of any rank, without the runtime's start and end.
    pub fn working_seconds(&self) -> f64 {
        self.ranks.values().map(|rank| rank.working_seconds()).fold(0.0, f64::max)
    }

    /// All ranks' time together, of which each category has its share.
    pub fn rank_seconds(&self) -> f64 {
        self.ranks.values().map(|rank| rank.lifetime_seconds()).sum()
    }

    /// Where the job does not state its size, its highest rank gives the least that it can be.
    pub fn expected_ranks(&self) -> u64 {
        let highest = self.ranks.keys().next_back().map_or(0, |rank| u64::from(*rank) + 1);
        self.world_size.map_or(highest, u64::from)
    }

    pub fn is_whole(&self) -> bool {
        self.ranks.len() as u64 >= self.expected_ranks()
    }

    pub fn host(&self, rank: u32) -> Option<&Rc<str>> {
        self.ranks.get(&rank)?.host.as_ref()
    }

    /// The totals of each operation over all ranks.
    pub fn operations(&self) -> BTreeMap<&Rc<Site>, OperationStats> {
        let mut all: BTreeMap<_, OperationStats> = BTreeMap::new();
        for (table, ranks) in distinct(self.ranks.values().map(|rank| &rank.operations)) {
            for (operation, stats) in table {
                let scaled = stats.scaled(ranks as f64, |count| count.saturating_mul(ranks));
                all.entry(operation).or_default().add(&scaled);
            }
        }
        all
    }
}

impl Rank {
    /// Decides whether a stuck rank went on, once all points of its process are read. Polls do not
    /// count, since a stuck rank polls too.
    pub fn note_recovery(&mut self) {
        let Some(stuck) = &mut self.stuck else { return };
        let mut completions =
            self.completions.iter().filter(|(site, _)| !table::is_poll(&site.operation));
        stuck.has_recovered = completions.any(|(_, (_, Reverse(time)))| *time > stuck.seen_at);
    }

    pub fn seconds_by_caller(&self) -> &BySite<f64> {
        self.caller_seconds.as_ref().unwrap_or(&self.site_seconds)
    }

    pub fn seconds_in(&self, counts: impl Fn(&Site) -> bool) -> f64 {
        let chosen = self.operations.iter().filter(|(operation, _)| counts(operation));
        chosen.fold(0.0, |sum, (_, stats)| sum + stats.seconds)
    }

    /// The sum is capped by the elapsed time, because several threads' times, or an open call that did
    /// return, can exceed it.
    pub fn lifetime_seconds(&self) -> f64 {
        if self.has_time_classes() {
            // Processes that ran side by side as one rank add up to more than has passed, too.
            let startup = self.usage.seconds[TimeClass::Startup];
            return self.usage.seconds.sum(TimeClass::ALL).min(self.elapsed_seconds + startup);
        }
        let inside = self.seconds_in(|site| site.operation.is_runtime());
        (self.compute_seconds + inside + self.open_seconds)
            .min(self.elapsed_seconds - self.suspended_seconds)
            .max(self.compute_seconds)
    }

    pub fn working_seconds(&self) -> f64 {
        match self.has_time_classes() {
            true => self.usage.seconds.work(),
            false => self.lifetime_seconds() - self.lifecycle_seconds(),
        }
        .max(self.compute_seconds)
    }

    /// The time in the calls that start and end the runtime.
    pub fn lifecycle_seconds(&self) -> f64 {
        self.seconds_in(|site| site.operation.category == Category::Lifecycle)
    }

    pub fn runtime_seconds(&self) -> f64 {
        let rest = (self.lifetime_seconds() - self.compute_seconds).max(0.0);
        let in_calls = self.usage.seconds.sum(&ClassSeconds::INSIDE) + self.lifecycle_seconds();
        if self.has_time_classes() { rest.min(in_calls + self.open_seconds) } else { rest }
    }

    pub fn has_time_classes(&self) -> bool {
        self.usage.seconds[TimeClass::Startup] + self.usage.seconds.work() > 0.0
    }

    /// Whether the kernel's figures cover most of its time outside the runtime.
    pub fn has_kernel_times(&self) -> bool {
        let seconds = &self.usage.seconds;
        seconds[TimeClass::Unknown] < seconds.sum(&ClassSeconds::OUTSIDE) / 2.0
    }

    /// The part of its compute time that is in this class. Without the kernel's figures all is code.
    pub fn compute_seconds_in(&self, class: TimeClass) -> f64 {
        let seconds = &self.usage.seconds;
        let known = seconds.sum(&ClassSeconds::OUTSIDE) - seconds[TimeClass::Unknown];
        let part = if self.has_kernel_times() {
            seconds[class] / known
        } else {
            f64::from(class == TimeClass::Code)
        };
        part * self.compute_seconds
    }

    /// The cores that it may run on.
    pub fn allowed_cores(&self) -> Option<Ranges> {
        self.cores.as_ref()?.list.parse().ok()
    }
}

impl OperationStats {
    /// With its time multiplied by `factor`, and each of its counts changed by `count`.
    pub fn scaled(&self, factor: f64, count: impl Fn(u64) -> u64) -> Self {
        Self {
            count: count(self.count),
            seconds: factor * self.seconds,
            bytes: self.bytes.map(&count),
            longest_seconds: self.longest_seconds,
            tiny: self.tiny.map(&count),
        }
    }

    pub fn add(&mut self, other: &Self) {
        *self = Self {
            count: total([self.count, other.count]),
            seconds: self.seconds + other.seconds,
            bytes: [0, 1].map(|way| total([self.bytes[way], other.bytes[way]])),
            longest_seconds: self.longest_seconds.max(other.longest_seconds),
            tiny: self.tiny.into_iter().chain(other.tiny).reduce(u64::saturating_add),
        };
    }
}

impl History {
    /// The time of the last point.
    pub fn end(&self) -> Option<u64> {
        self.slots.values().next_back().map(|(time, _)| *time)
    }

    pub fn add(&mut self, time: u64, seconds: f64) {
        let slot = self.slots.entry(time >> self.width).or_default();
        if time >= slot.0 {
            *slot = (time, seconds);
        }
        while self.slots.len() > HISTORY_POINTS {
            self.width += 1;
            self.slots = self.slots.values().map(|point| (point.0 >> self.width, *point)).collect();
        }
    }

    /// Appends the history of a later process, whose compute time starts from `base_seconds`.
    pub fn append(&mut self, later: &Self, base_seconds: f64) {
        later.slots.values().for_each(|(time, seconds)| self.add(*time, base_seconds + seconds));
    }

    /// Each interval between two points, with the seconds that the rank computed in it.
    pub fn intervals(&self) -> impl Iterator<Item = (Range<u64>, f64)> {
        let pairs = self.slots.values().zip(self.slots.values().skip(1));
        pairs.map(|(&(start, before), &(end, after))| {
            (start..end, (after - before).clamp(0.0, to_seconds(end - start)))
        })
    }
}

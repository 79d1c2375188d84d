//! What an archive's global definitions say: its clock, ranks, threads, regions and communicators.

use super::records::Definition;
use super::region::Region;
use crate::model::{hash, mpi};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Values of `OTF2_Paradigm`, `OTF2_GroupType`, `OTF2_GroupFlag` and `OTF2_LocationGroupType`.
const MPI: u8 = 4;
const LOCATIONS_BY_RANK: u8 = 4;
const RANKS: u8 = 5;
const OWN_RANK: u8 = 6;
const EVENTS_HAVE_WORLD_RANKS: u32 = 1;
const ACCELERATOR: u8 = 2;

/// EZTrace does not name itself in its archives, but each of them has this region.
const EZTRACE_REGION: &str = "EZTrace finalize";
/// EZTrace's region for the whole life of a thread.
const EZTRACE_THREAD_REGION: &str = "Working";

pub struct Definitions {
    pub clock: Clock,
    pub processes: Vec<Process>,
    pub locations_without_rank: u64,
    /// `None` for a region of the tracer's own.
    pub regions: FxHashMap<u32, Option<Region>>,
    pub communicators: FxHashMap<u32, Communicator>,
    pub texts: FxHashMap<u32, String>,
    /// The program used `MPI_Sendrecv` under EZTrace, which may not record the messages of that call.
    pub may_lack_messages: bool,
}

pub struct Clock {
    ns_per_tick: f64,
    first_tick: u64,
    pub length: u64,
    pub has_date: bool,
    origin_ns: u64,
}

/// A rank.
#[derive(Default)]
pub struct Process {
    /// Its threads and the streams of its accelerators, with the main thread first.
    pub locations: Vec<u64>,
    pub host: Option<String>,
    pub program: Option<String>,
}

pub struct Communicator {
    /// See [`mpi::communicator_name`].
    pub number: u32,
    members: Members,
    /// The second group of an intercommunicator.
    other_members: Option<Members>,
}

#[derive(Clone)]
enum Members {
    OwnRank,
    /// With `is_translated`, events name a rank of the world and not a place in the list.
    Listed {
        ranks: std::rc::Rc<[u64]>,
        is_translated: bool,
    },
}

impl Clock {
    /// Nanoseconds since 1970.
    #[inline]
    pub fn at(&self, ticks: u64) -> u64 {
        let ns = ticks.wrapping_sub(self.first_tick) as i64 as f64 * self.ns_per_tick;
        self.origin_ns.saturating_add_signed(ns as i64)
    }

    /// How much of the recording lies before a time, from 0 to 1.
    pub fn share_before(&self, ns: u64) -> f64 {
        let length = self.length.max(1) as f64 * self.ns_per_tick;
        (ns.saturating_sub(self.origin_ns) as f64 / length).min(1.0)
    }
}

impl Communicator {
    /// The world rank of what rank `own` calls `peer`. `None` for `MPI_PROC_NULL` and the like.
    #[inline]
    pub fn world_rank(&self, peer: u32, own: u32) -> Option<u32> {
        let members = match (&self.members, &self.other_members) {
            (Members::Listed { ranks, .. }, Some(other)) if ranks.contains(&own.into()) => other,
            (Members::OwnRank, Some(other)) => other,
            (members, _) => members,
        };
        match members {
            Members::OwnRank => (peer == 0).then_some(own),
            Members::Listed { is_translated: true, .. } => Some(peer),
            Members::Listed { ranks, .. } => (*ranks.get(peer as usize)?).try_into().ok(),
        }
    }

    pub fn has_all_of(&self, world_size: usize) -> bool {
        self.other_members.is_none()
            && match &self.members {
                Members::OwnRank => world_size == 1,
                Members::Listed { ranks, .. } => ranks.len() == world_size,
            }
    }
}

impl Definitions {
    /// `now` dates an archive that has no date. An error says what the definitions lack.
    pub fn resolve(mut all: Vec<Definition>, now: u64) -> Result<Self, &'static str> {
        let texts =
            FxHashMap::from_iter(all.iter_mut().filter_map(|definition| match definition {
                Definition::Text { id, text } => Some((*id, std::mem::take(text))),
                _ => None,
            }));
        let is_eztrace = texts.values().any(|text| text == EZTRACE_REGION);
        let (processes, locations_without_rank) = processes(&all, &texts, is_eztrace);
        if processes.is_empty() {
            return Err("it defines no process");
        }
        let regions = regions(&all, &texts, is_eztrace);
        Ok(Self {
            clock: clock(&all, now).ok_or("it defines no clock")?,
            communicators: communicators(&all, processes.len()),
            may_lack_messages: is_eztrace
                && regions.values().flatten().any(|it| it.is_send_receive),
            processes,
            locations_without_rank,
            regions,
            texts,
        })
    }
}

fn clock(all: &[Definition], now: u64) -> Option<Clock> {
    all.iter().find_map(|definition| match *definition {
        Definition::Clock { ticks_per_second: rate @ 1.., first_tick, length, date_ns } => {
            let has_date = (1..=i64::MAX as u64).contains(&date_ns);
            let (ns_per_tick, origin_ns) =
                (1e9 / rate as f64, if has_date { date_ns } else { now });
            Some(Clock { ns_per_tick, first_tick, length, has_date, origin_ns })
        }
        _ => None,
    })
}

/// The processes by rank, and how many locations belong to none of them.
fn processes(
    all: &[Definition],
    texts: &FxHashMap<u32, String>,
    is_eztrace: bool,
) -> (Vec<Process>, u64) {
    let (mut nodes, mut creators) = (FxHashMap::default(), FxHashMap::default());
    let (mut node_of_group, mut group_of_location) = (BTreeMap::new(), BTreeMap::new());
    let mut main_threads = &[][..];
    for definition in all {
        match *definition {
            Definition::SystemNode { id, name, class } => drop(nodes.insert(id, (name, class))),
            Definition::LocationGroup { id, kind: ACCELERATOR, creator, .. } => {
                creators.insert(id, creator);
            }
            Definition::LocationGroup { id, node, .. } => drop(node_of_group.insert(id, node)),
            Definition::Location { id, group } => drop(group_of_location.insert(id, group)),
            Definition::Group { kind: LOCATIONS_BY_RANK, paradigm: MPI, ref members, .. } => {
                main_threads = members;
            }
            _ => {}
        }
    }
    // Without MPI, the processes are numbered in the order of their definitions' numbers.
    let groups: Vec<_> = match main_threads {
        [] => node_of_group.keys().copied().map(Some).collect(),
        threads => threads.iter().map(|thread| group_of_location.get(thread).copied()).collect(),
    };
    let describe = |group: &Option<u32>| {
        let (name, class) = nodes.get(node_of_group.get(&(*group)?)?)?;
        let (name, is_host) = (texts.get(name).cloned(), texts.get(class)? == "node");
        // EZTrace has one node, which it names after the program.
        let (host, program) =
            if is_eztrace { (None, name) } else { (name.filter(|_| is_host), None) };
        Some(Process { locations: Vec::new(), host, program })
    };
    let mut processes = Vec::from_iter(groups.iter().map(|it| describe(it).unwrap_or_default()));
    let rank_of_group = FxHashMap::from_iter(groups.into_iter().zip(0..));
    let mut without_rank = 0;
    for (location, group) in group_of_location {
        let Some(&rank) = rank_of_group.get(&Some(*creators.get(&group).unwrap_or(&group))) else {
            without_rank += 1;
            continue;
        };
        let locations: &mut Vec<u64> = &mut processes[rank].locations;
        let is_main = main_threads.get(rank) == Some(&location);
        locations.insert(if is_main { 0 } else { locations.len() }, location);
    }
    (processes, without_rank)
}

fn regions(
    all: &[Definition],
    texts: &FxHashMap<u32, String>,
    is_eztrace: bool,
) -> FxHashMap<u32, Option<Region>> {
    let region = |definition: &Definition| {
        let Definition::Region { id, name, paradigm, file, line } = *definition else {
            return None;
        };
        let name = texts.get(&name)?.as_str();
        let is_tracers = is_eztrace && [EZTRACE_REGION, EZTRACE_THREAD_REGION].contains(&name);
        // Where there is no line, tracers put the name of the program or of the library for the file.
        let place = texts.get(&file).filter(|_| line > 0).map(|file| (file.clone(), line));
        Some((id, (!is_tracers).then(|| Region::new(name, paradigm, place))))
    };
    all.iter().filter_map(region).collect()
}

fn communicators(all: &[Definition], world_size: usize) -> FxHashMap<u32, Communicator> {
    let groups = FxHashMap::from_iter(all.iter().filter_map(|definition| match *definition {
        Definition::Group { id, kind: OWN_RANK, paradigm: MPI, .. } => Some((id, Members::OwnRank)),
        Definition::Group { id, kind: RANKS, paradigm: MPI, flags, ref members } => {
            let is_translated = flags & EVENTS_HAVE_WORLD_RANKS != 0;
            Some((id, Members::Listed { ranks: members[..].into(), is_translated }))
        }
        _ => None,
    }));
    let (mut communicators, mut has_world) = (FxHashMap::default(), false);
    for definition in all {
        let Definition::Communicator { id, group, other_group } = *definition else { continue };
        let Some(members) = groups.get(&group).cloned() else { continue };
        let other_members = other_group.and_then(|group| groups.get(&group).cloned());
        let number = (hash::mix(0, id.into()) as u32).max(mpi::SELF + 1);
        let mut communicator = Communicator { number, members, other_members };
        // A program can rename the world, but it is the first communicator with all ranks.
        if !has_world && communicator.has_all_of(world_size) {
            (communicator.number, has_world) = (mpi::WORLD, true);
        }
        communicators.insert(id, communicator);
    }
    communicators
}

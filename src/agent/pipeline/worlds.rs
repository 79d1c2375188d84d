//! Each stage's state for each launch, from its first process to its last.

use crate::agent::assemble::StepAssembler;
use crate::agent::data::World;
use crate::agent::sample::WorldSampler;
use crate::agent::source::Source;
use crate::agent::time::Periods;
use crate::model::{hash, settings::Settings};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// Worlds whose processes have all ended, and which could still get a late rank.
const MOST_IDLE_WORLDS: usize = 16;
const REMEMBERED_LAUNCHES: usize = 256;

pub struct WorldStages {
    pub world: World,
    pub sampler: WorldSampler,
    pub assembler: StepAssembler,
    /// The periods in which any of its ranks was suspended.
    pub suspended: Periods,
    processes: usize,
}

pub struct Worlds {
    /// A hash of the run's id.
    run: u64,
    /// The keys count up.
    all: BTreeMap<u64, WorldStages>,
    next_key: u64,
    /// How many worlds each of the latest launches has had.
    generations: VecDeque<(u64, u64)>,
    pub largest_size: u64,
    /// Whether this node has had the first rank of a world that spans nodes, or a whole world.
    pub speaks_for_run: bool,
    /// The launches that have ranks on other nodes too, oldest first.
    pub shared_launches: Vec<u64>,
    /// Whether this node has had the first rank of one of those, and its share of the latest one's ranks.
    pub is_leader: bool,
    pub share_of_job: Option<f64>,
}

impl Worlds {
    pub fn new(run_id: &str) -> Self {
        let (all, generations) = Default::default();
        Self {
            run: hash::text(run_id),
            all,
            next_key: 0,
            generations,
            largest_size: 0,
            speaks_for_run: false,
            shared_launches: Vec::new(),
            is_leader: false,
            share_of_job: None,
        }
    }

    /// Gives the key of the process's world. A second process with the same rank, as when a script
    /// runs a program twice, begins a new world.
    pub fn join(&mut self, source: &Source, settings: &Arc<Settings>) -> u64 {
        let launch = source.launch();
        let fits = |World { launch: own, source: kind, ranks, .. }: &World| {
            (*own, *kind) == (launch, source.kind) && !ranks.contains(&source.rank)
        };
        let known = self.all.iter().find(|(_, stages)| fits(&stages.world)).map(|(key, _)| *key);
        let key = known.unwrap_or_else(|| self.add(source, settings));
        let WorldStages { world, processes, .. } = self.get_mut(key);
        *processes += 1;
        world.ranks.insert(source.rank);
        world.size = world.size.max(source.header().world_size.get_known());
        world.spans_nodes |= source.header().spans_nodes.get() != 0;
        let (size, speaks) = (world.least_size(), world.exports_for(0));
        if let Some(ranks) = world.spans_nodes.then_some(world.ranks.len()) {
            self.shared_launches
                .extend((!self.shared_launches.contains(&launch)).then_some(launch));
            self.is_leader |= speaks;
            self.share_of_job = Some(ranks as f64 / size as f64);
        }
        (self.largest_size, self.speaks_for_run) =
            (self.largest_size.max(size), self.speaks_for_run || speaks);
        key
    }

    fn add(&mut self, source: &Source, settings: &Arc<Settings>) -> u64 {
        let launch = source.launch();
        let earlier = self.generations.iter().position(|(known, _)| *known == launch);
        let generation =
            earlier.and_then(|place| self.generations.remove(place)).map_or(0, |(_, count)| count);
        self.generations.truncate(REMEMBERED_LAUNCHES);
        self.generations.push_front((launch, generation + 1));
        let salt = hash::words(&[self.run, launch, generation]);
        let world = World {
            launch,
            salt,
            source: source.kind,
            spans_nodes: false,
            size: None,
            ranks: Default::default(),
        };
        let (sampler, (assembler, suspended)) =
            (WorldSampler::new(settings.clone()), Default::default());
        self.next_key += 1;
        self.all.insert(
            self.next_key,
            WorldStages { world, sampler, assembler, suspended, processes: 0 },
        );
        self.next_key
    }

    pub fn leave(&mut self, key: u64) {
        self.get_mut(key).processes -= 1;
    }

    /// Drops the worlds that have nothing left to export, and expect no more ranks.
    pub fn drop_finished(&mut self) {
        let is_idle = |stages: &WorldStages| stages.processes == 0 && stages.assembler.is_empty();
        self.all.retain(|_, stages| !(is_idle(stages) && stages.world.is_complete()));
        let mut surplus = self
            .all
            .values()
            .filter(|stages| is_idle(stages))
            .count()
            .saturating_sub(MOST_IDLE_WORLDS);
        self.all.retain(|_, stages| {
            let goes = surplus > 0 && is_idle(stages);
            surplus -= usize::from(goes);
            !goes
        });
    }

    pub fn get(&self, key: u64) -> &WorldStages {
        &self.all[&key]
    }

    pub fn get_mut(&mut self, key: u64) -> &mut WorldStages {
        self.all.get_mut(&key).expect("bug: a world was dropped before its processes")
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u64, &mut WorldStages)> {
        self.all.iter_mut().map(|(key, stages)| (*key, stages))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::testing::TestRank;
    use std::collections::BTreeSet;

    #[test]
    fn launches_that_have_ended_are_dropped_and_each_had_ids_of_its_own() {
        let (mut worlds, rank, settings) = (Worlds::new("run"), TestRank::new(), Arc::default());
        let launch = |_| {
            let key = worlds.join(&rank.source, &settings);
            let salt = worlds.get(key).world.salt;
            worlds.leave(key);
            worlds.drop_finished();
            salt
        };
        assert_eq!(BTreeSet::from_iter((0..1_500).map(launch)).len(), 1_500);
        assert!(worlds.all.len() <= MOST_IDLE_WORLDS && worlds.generations.len() == 1);
    }
}

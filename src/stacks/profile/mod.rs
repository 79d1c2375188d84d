//! Samples summed up by rank, period and stack. Its size does not grow with a run's length.

mod file;
mod merged;
mod reduction;
mod tree;

pub use merged::merge_stacks;
pub use tree::{CallTree, StackId};

use super::sample::{Sample, Tag};
use crate::model::ranges::hull;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// A rank's run is divided into at most this many equal periods. They begin at this length, and double.
const MOST_PERIODS: u64 = 12;
const FIRST_PERIOD_NS: u64 = 125_000_000;
/// A rank's longest steps keep their samples apart too, if they have this many.
const LONG_STEPS: usize = 8;
const LEAST_SAMPLES_A_STEP: u32 = 3;
/// The entries of all ranks together, and the least that one rank may have.
const MOST_ENTRIES: usize = 200_000;
const LEAST_ENTRIES_A_RANK: usize = 512;
const RECENT_SAMPLES: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StackProfile {
    pub tree: CallTree,
    pub ranks: BTreeMap<u32, RankProfile>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RankProfile {
    /// Each sample of the rank's work is in one of them. Oldest first.
    pub periods: Vec<Period>,
    /// Copies of the samples of single steps.
    pub long_steps: Vec<Period>,
    /// The driver's latest stacks with their times, oldest first.
    pub recent: VecDeque<(u64, StackId)>,
    /// The driver's stack when ranks of its node were last reported stuck.
    pub while_stuck: Option<StackId>,
    pub lost_samples: u64,
    /// How many ranks' samples it holds, if they have been pooled.
    pub pooled_ranks: u32,
    #[serde(skip)]
    open_step: Period,
    /// How often the length of the periods has been doubled.
    #[serde(skip)]
    doublings: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Period {
    /// From the first sample to the last, in nanoseconds since 1970.
    pub time: Range<u64>,
    pub steps: Range<u64>,
    /// Sorted by stack and tag.
    pub entries: Vec<Entry>,
}

/// All samples that have one stack and one tag.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry {
    pub stack: StackId,
    pub tag: Tag,
    pub samples: u32,
    pub seconds: f64,
}

impl Period {
    pub fn add(&mut self, more: &Self) {
        (self.time, self.steps) = match self.entries.is_empty() {
            true => (more.time.clone(), more.steps.clone()),
            false => (hull(&self.time, &more.time), hull(&self.steps, &more.steps)),
        };
        more.entries.iter().for_each(|entry| self.add_entry(*entry));
    }

    /// Takes out samples that are among its own.
    pub fn remove(&mut self, part: &Self) {
        for less in &part.entries {
            if let Ok(place) = self.position(less) {
                let entry = &mut self.entries[place];
                entry.samples = entry.samples.saturating_sub(less.samples);
                entry.seconds = if entry.samples == 0 { 0.0 } else { entry.seconds - less.seconds };
            }
        }
    }

    fn position(&self, entry: &Entry) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&(entry.stack, entry.tag), |it| (it.stack, it.tag))
    }

    fn add_entry(&mut self, more: Entry) {
        match self.position(&more) {
            Ok(place) => {
                let entry = &mut self.entries[place];
                (entry.samples, entry.seconds) =
                    (entry.samples.saturating_add(more.samples), entry.seconds + more.seconds);
            }
            Err(place) => self.entries.insert(place, more),
        }
    }

    fn driver_seconds(&self) -> f64 {
        self.entries.iter().filter(|it| it.tag.is_driver).map(|it| it.seconds).sum()
    }

    /// Cuts the innermost frame from the smaller half of the entries, so that many of them become one.
    fn coarsen(&mut self, tree: &mut CallTree) {
        let mut entries = std::mem::take(&mut self.entries);
        entries.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let half = entries.len() / 2;
        entries[..half].iter_mut().for_each(|entry| entry.stack = tree.shortened(entry.stack));
        entries.into_iter().for_each(|entry| self.add_entry(entry));
    }
}

impl RankProfile {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.periods.iter().flat_map(|period| &period.entries)
    }

    fn add(&mut self, sample: &Period) {
        let start = self.periods.first().map_or(sample.time.start, |first| first.time.start);
        let index = |period: &Period, doublings| {
            (period.time.start.saturating_sub(start) / FIRST_PERIOD_NS) >> doublings
        };
        while index(sample, self.doublings) >= MOST_PERIODS {
            self.doublings += 1;
            self.periods.dedup_by(|later, earlier| {
                let are_one = index(later, self.doublings) == index(earlier, self.doublings);
                are_one.then(|| earlier.add(later)).is_some()
            });
        }
        match self
            .periods
            .last_mut()
            .filter(|last| index(last, self.doublings) >= index(sample, self.doublings))
        {
            Some(last) => last.add(sample),
            None => self.periods.push(sample.clone()),
        }
        // A sample may be read a moment after one of the next step.
        if let Some(step) = self.long_steps.iter_mut().find(|it| it.steps == sample.steps) {
            return step.add(sample);
        }
        // A later launch counts its steps from zero again.
        let is_new_launch = sample.steps.start < self.open_step.steps.start / 2;
        if sample.steps.start > self.open_step.steps.start || is_new_launch {
            self.close_step();
        }
        if self.open_step.entries.is_empty() || sample.steps == self.open_step.steps {
            self.open_step.add(sample);
        }
    }

    fn close_step(&mut self) {
        let step = std::mem::take(&mut self.open_step);
        if step.entries.iter().map(|it| it.samples).fold(0, u32::saturating_add)
            >= LEAST_SAMPLES_A_STEP
        {
            let place = self
                .long_steps
                .partition_point(|other| other.driver_seconds() >= step.driver_seconds());
            self.long_steps.insert(place, step);
            self.long_steps.truncate(LONG_STEPS);
        }
    }

    fn all_periods(&mut self) -> impl Iterator<Item = &mut Period> {
        self.periods.iter_mut().chain(&mut self.long_steps).chain([&mut self.open_step])
    }
}

impl StackProfile {
    /// Gives the sample as a period of its own, unless it lies outside the rank's work.
    pub fn add(&mut self, sample: &Sample) -> Option<Period> {
        let most_entries = (MOST_ENTRIES / self.ranks.len().max(1)).max(LEAST_ENTRIES_A_RANK);
        let (stack, rank) =
            (self.tree.insert(&sample.frames), self.ranks.entry(sample.rank).or_default());
        if sample.tag.is_driver {
            let place = rank.recent.partition_point(|(time, _)| *time <= sample.time);
            rank.recent.insert(place, (sample.time, stack));
            rank.recent.drain(..rank.recent.len().saturating_sub(RECENT_SAMPLES));
        }
        let own = Period {
            time: sample.time..sample.time,
            steps: sample.step?..sample.step?.saturating_add(1),
            entries: vec![Entry { stack, tag: sample.tag, samples: 1, seconds: sample.seconds }],
        };
        rank.add(&own);
        if rank.all_periods().map(|period| period.entries.len()).sum::<usize>() > most_entries {
            rank.all_periods().for_each(|period| period.coarsen(&mut self.tree));
        }
        Some(own)
    }

    /// What a rank's driver has had on its stack in all of its latest samples from this time on.
    pub fn steady_stack(&self, rank: u32, since: u64) -> Option<StackId> {
        let recent = self.ranks.get(&rank)?.recent.iter().filter(|(time, _)| *time >= since);
        recent
            .map(|(_, stack)| *stack)
            .reduce(|earlier, later| self.tree.common_part(later, earlier))
    }

    /// Takes in another agent's profile of the same run.
    pub fn merge(&mut self, other: Self) {
        let ids = self.tree.merge(&other.tree);
        let own_id = |stack: StackId| ids.get(stack.index()).copied().unwrap_or_default();
        for (number, mut more) in other.ranks {
            for period in more.all_periods() {
                let entries = std::mem::take(&mut period.entries).into_iter();
                entries.for_each(|entry| {
                    period.add_entry(Entry { stack: own_id(entry.stack), ..entry })
                });
            }
            let rank = self.ranks.entry(number).or_default();
            rank.periods.extend(more.periods);
            rank.periods.sort_by_key(|period| period.time.start);
            rank.long_steps.extend(more.long_steps);
            rank.recent.extend(more.recent.into_iter().map(|(time, stack)| (time, own_id(stack))));
            rank.recent.make_contiguous().sort_unstable();
            rank.while_stuck = more.while_stuck.map(own_id).or(rank.while_stuck);
            rank.pooled_ranks = rank.pooled_ranks.max(more.pooled_ranks);
            rank.lost_samples = rank.lost_samples.saturating_add(more.lost_samples);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stacks::Frame;
    use crate::symbols::Origin;

    #[test]
    fn a_week_of_ever_new_stacks_keeps_its_total_its_longest_step_and_its_bounds() {
        let (mut profile, mut random) = (StackProfile::default(), fastrand::Rng::with_seed(7));
        (0..1_000).for_each(|rank| drop(profile.ranks.insert(rank, RankProfile::default())));
        for number in 0..20_000 {
            let frames = (0..4)
                .map(|_| Frame::named(&random.u8(..12).to_string(), Origin::Program))
                .collect();
            let step = Some(if (5_000..5_050).contains(&number) { 1_000 } else { number / 5 });
            let (time, tag) = (number * 30_000_000_000, Tag { is_driver: true, ..Tag::default() });
            profile.add(&Sample { rank: 0, time, step, tag, frames, seconds: 0.5 });
        }
        let rank = &profile.ranks[&0];
        assert_eq!(rank.entries().map(|entry| entry.seconds).sum::<f64>(), 10_000.0);
        assert!(
            rank.entries().count() <= LEAST_ENTRIES_A_RANK
                && (6..=12).contains(&rank.periods.len())
        );
        assert_eq!(
            (rank.long_steps[0].steps.start, rank.long_steps[0].driver_seconds()),
            (1_000, 25.0)
        );

        let mut twice = StackProfile::decode(&profile.encode("run"), "run").unwrap().unwrap();
        twice.merge(profile);
        assert_eq!(twice.ranks[&0].entries().map(|entry| entry.samples).sum::<u32>(), 40_000);
    }
}

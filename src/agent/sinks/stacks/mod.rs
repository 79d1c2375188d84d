//! Sums stack samples up: for the folder, for an endpoint of profiles, and for the metrics.

mod function_times;
mod otlp;

use super::resources::RankResources;
use crate::agent::time::Nanos;
use crate::export::{Exporter, Signal, pacing::Access};
use crate::stacks::profile::{Period, StackProfile, merge_stacks};
use crate::stacks::{Frame, Round};
use function_times::FunctionTimes;
use std::collections::BTreeMap;
use std::time::Duration;

const SEND_INTERVAL: Duration = Duration::from_secs(10);
/// The file is replaced half of the run's age apart, within these limits.
const SAVE_INTERVALS: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(120)];

#[derive(Default)]
pub struct StackSink {
    pub profile: StackProfile,
    functions: BTreeMap<u32, FunctionTimes>,
    /// By rank, what the endpoint has yet to get.
    unsent: BTreeMap<u32, Period>,
    first_sample: Option<Nanos>,
    send_due: Nanos,
    save_due: Nanos,
    has_unsaved: bool,
}

impl StackSink {
    pub fn add(&mut self, Round { samples, lost }: Round, exporter: &Exporter) {
        for sample in samples {
            self.has_unsaved = true;
            if self.first_sample.is_none() {
                let time = *self.first_sample.insert(Nanos(sample.time));
                (self.send_due, self.save_due) =
                    (time + SEND_INTERVAL, time + SAVE_INTERVALS[0].max(Access::Stacks.interval()));
            }
            let Some(period) = self.profile.add(&sample) else { continue };
            self.functions.entry(sample.rank).or_default().add(&sample);
            if exporter.has_endpoint(Signal::Profiles) {
                self.unsent.entry(sample.rank).or_default().add(&period);
            }
        }
        for (rank, count) in lost {
            self.profile.ranks.entry(rank).or_default().lost_samples += count;
        }
    }

    /// With `is_urgent`, whether or not it is due.
    pub fn export(
        &mut self,
        now: Nanos,
        is_urgent: bool,
        resources: &RankResources,
        exporter: &mut Exporter,
    ) {
        if !self.unsent.is_empty() && (is_urgent || now >= self.send_due) {
            self.send_due = now + SEND_INTERVAL;
            let ranks = std::mem::take(&mut self.unsent).into_iter();
            let ranks = Vec::from_iter(
                ranks.filter_map(|(rank, period)| Some((resources.get(rank)?, period))),
            );
            otlp::requests(&ranks, &self.profile.tree)
                .for_each(|request| exporter.profiles(request));
        }
        if self.has_unsaved && (is_urgent || now >= self.save_due) {
            let (age, [shortest, longest]) =
                (now.since(self.first_sample.unwrap_or(now)), SAVE_INTERVALS);
            let interval = (age / 2).clamp(shortest, longest).max(Access::Stacks.interval());
            (self.save_due, self.has_unsaved) = (now + interval, false);
            exporter.save_stacks(|| {
                let (profile, run) = (self.profile.clone(), resources.run.id.clone());
                Box::new(move || profile.encode(&run))
            });
        }
    }

    /// Seconds by function. Those without a name are the rest.
    pub fn function_seconds(&self, rank: u32) -> BTreeMap<Option<String>, f64> {
        self.functions.get(&rank).map(FunctionTimes::series).unwrap_or_default()
    }

    /// The function of the user's code that the rank was last seen in.
    pub fn current_function(&self, rank: u32, since: Nanos) -> Option<String> {
        let (_, stack) =
            self.profile.ranks.get(&rank)?.recent.back().filter(|(time, _)| *time >= since.0)?;
        let frames = self.profile.tree.frames(*stack);
        Some(frames[Frame::own_position(&frames)?].function.clone())
    }

    /// Notes where each rank has been since some got stuck, and gives that as lines for the job's owner.
    pub fn note_stuck(&mut self, since: Nanos) -> Vec<String> {
        let profile = &mut self.profile;
        let stacks =
            Vec::from_iter(profile.ranks.keys().map(|rank| profile.steady_stack(*rank, since.0)));
        profile.ranks.values_mut().zip(stacks).for_each(|(rank, stack)| rank.while_stuck = stack);
        let known = profile
            .ranks
            .iter()
            .filter_map(|(number, it)| Some((*number, profile.tree.frames(it.while_stuck?))));
        self.has_unsaved |= !profile.ranks.is_empty();
        self.save_due = Nanos(0);
        merge_stacks(&Vec::from_iter(known))
    }
}

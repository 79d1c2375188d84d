//! Head sampling: keeps a world's steps by chance, as `--sample` says.

use super::budgets::{Budgets, LEAST_CALLS};
use crate::agent::data::{Decision, Keep, StepKey, Threshold, World};
use crate::model::settings::Sample;
use std::ops::Range;

/// A rate keeps these too, so that a short job shows something.
pub const FIRST_STEPS: u64 = 64;
const REMEMBERED_DECISIONS: usize = 4096;

/// What is known of a step once one rank has finished it.
#[derive(Clone, Copy)]
pub struct FinishedStep {
    /// Infinite if the process ended with the step, which is always worth seeing.
    pub seconds: f64,
    /// That rank's calls.
    pub calls: u64,
}

/// Ranks time a step a little differently, so under a rate the first to finish it decides for the node.
#[derive(Default)]
pub struct HeadSampler {
    decisions: Vec<Option<(StepKey, Decision)>>,
    /// The share of a burst of spans that the first steps have taken.
    burst_used: f64,
}

impl HeadSampler {
    /// A rate skips a step that no rank has finished yet. A recording has no budgets.
    pub fn decide(
        &mut self,
        sample: Sample,
        (world, key): (&World, StepKey),
        finished: Option<FinishedStep>,
        budgets: Option<&mut Budgets>,
    ) -> Decision {
        let by_chance = |probability: f64| {
            let threshold = Threshold::for_probability(probability);
            if threshold.admits(world.randomness(key)) {
                Decision::Keep(Keep::Always(threshold))
            } else {
                Decision::Skip
            }
        };
        let rate = match sample {
            Sample::Off => return Decision::Skip,
            Sample::All => return by_chance(1.0),
            Sample::Ratio(ratio) => return by_chance(ratio),
            Sample::Rate(_) if key.number < FIRST_STEPS && budgets.is_none() => {
                return by_chance(1.0);
            }
            Sample::Rate(rate) => rate,
        };
        let place = key.number.wrapping_add(key.part) as usize % REMEMBERED_DECISIONS;
        let is_exit = finished.is_some_and(|step| step.seconds.is_infinite());
        if let Some(Some((known, decision))) = self.decisions.get(place)
            && *known == key
            && (decision.keep().is_some() || !is_exit)
        {
            return *decision;
        }
        let Some(finished) = finished else { return Decision::Skip };
        // Most of a program's steps are the microseconds between two reductions, and say little.
        let probability = if key.number < FIRST_STEPS { 1.0 } else { finished.seconds * rate };
        let decision = match (by_chance(probability), budgets) {
            (Decision::Keep(_), Some(budgets)) => self.fit(rate, (world, key), finished, budgets),
            (decision, _) => decision,
        };
        self.decisions.resize(self.decisions.len().max(place + 1), None);
        self.decisions[place] = Some((key, decision));
        decision
    }

    /// Decides on a step that the rate wants. Only the quota depends on what is left of the budget,
    /// so that nodes with like loads keep the same steps, and a threshold states a true probability.
    fn fit(
        &mut self,
        rate: f64,
        (world, key): (&World, StepKey),
        FinishedStep { seconds, calls }: FinishedStep,
        budgets: &mut Budgets,
    ) -> Decision {
        let part_of_burst = budgets.share_of_burst(world, calls);
        let threshold = if key.number < FIRST_STEPS && self.burst_used < 1.0 {
            self.burst_used += part_of_burst;
            let largest_part = part_of_burst.max(budgets.share_of_own_burst(world, calls));
            let would_all_fit = largest_part * FIRST_STEPS as f64 <= 1.0;
            would_all_fit.then_some(Threshold::EVERYTHING)
        } else {
            let rates = budgets.step_rates(world, calls);
            let threshold_at = |most: f64| Threshold::for_probability(seconds * rate.min(most));
            let admits = |most| threshold_at(most).admits(world.randomness(key));
            // The parts of a long step come at regular times, so that a hang is never out of sight for long.
            let is_due =
                key.part > 0 && key.part.is_multiple_of(rates.at_this_age.recip().max(2.0) as u64);
            match admits(rates.at_this_age) {
                true => Some(threshold_at(rates.at_this_age)),
                false if is_due => None,
                // An older job is meant to keep fewer steps, which is no loss.
                false if admits(rates.with_full_budget) => return Decision::Skip,
                // So is a job on several nodes.
                false if budgets.is_same_on_all_nodes(world) => return Decision::Skip,
                false => return Decision::OverBudget,
            }
        };
        let least = if seconds.is_infinite() { LEAST_CALLS } else { 0 };
        let quota =
            budgets.reserve_step(calls, world.expected_ranks()).map(|quota| quota.max(least));
        Decision::Keep(Keep::ByRate { threshold, quota })
    }
}

/// How many of the spans of these steps, which were never seen, would have been kept.
pub fn expected_spans(sample: Sample, steps: Range<u64>, spans: u64) -> u64 {
    let share = match sample {
        Sample::Off => 0.0,
        Sample::All => 1.0,
        Sample::Ratio(ratio) => ratio,
        Sample::Rate(_) => {
            let first = steps.end.min(FIRST_STEPS).saturating_sub(steps.start);
            first as f64 / steps.end.saturating_sub(steps.start).max(1) as f64
        }
    };
    (spans as f64 * share).round() as u64
}

#[cfg(test)]
mod tests {
    use super::super::budgets::BURST_SPANS;
    use super::*;

    struct KeptStep {
        place: usize,
        start: f64,
        spans: u64,
        is_whole: bool,
        threshold: Option<Threshold>,
    }

    /// A rate that is nearly that of `auto`, and does not fall with the job's age.
    const STEADY: Sample = Sample::Rate(5.001);

    /// Runs steps of these durations on one node.
    fn run(
        sample: Sample,
        ranks: u32,
        durations: impl Iterator<Item = f64>,
        calls_a_second: f64,
    ) -> Vec<KeptStep> {
        let (mut sampler, mut budgets, world) =
            (HeadSampler::default(), Budgets::new(), World::of_size(ranks));
        let (mut now, mut kept) = (0.0, Vec::new());
        for (place, seconds) in durations.enumerate() {
            let key = StepKey { number: FIRST_STEPS + place as u64, part: 0, id: place as u64 };
            let calls = (seconds * calls_a_second) as u64;
            let mut decide = |seconds| {
                sampler.decide(
                    sample,
                    (&world, key),
                    Some(FinishedStep { seconds, calls }),
                    Some(&mut budgets),
                )
            };
            let decision = decide(seconds);
            assert_eq!(decide(seconds * 3.0), decision, "a rank that times the step otherwise");
            if let Some(keep) = decision.keep() {
                let of_rank = |_| {
                    let spans = calls.min(budgets.quota(keep).unwrap()) + 1;
                    budgets.take(keep, spans);
                    spans
                };
                let spans = (0..ranks).map(of_rank).sum();
                let is_whole = spans == (calls + 1) * u64::from(ranks);
                kept.push(KeptStep {
                    place,
                    start: now,
                    spans,
                    is_whole,
                    threshold: keep.threshold(),
                });
            }
            budgets.refill(seconds, ranks as usize, sample);
            now += seconds;
        }
        kept
    }

    #[test]
    fn a_rate_keeps_steps_by_their_duration_and_the_same_for_every_rank() {
        // Nine steps in ten are tiny, and all take 200 seconds.
        let kept = run(
            STEADY,
            4,
            (0..200_000).map(|place| if place % 10 == 0 { 0.01 } else { 1e-6 }),
            1e3,
        );
        let tiny = kept.iter().filter(|step| step.place % 10 != 0).count();
        assert!(tiny < 10 && (900..1_100).contains(&kept.len()), "{tiny} of {}", kept.len());
    }

    #[test]
    fn a_rank_that_is_read_first_keeps_no_more_than_all_ranks_can_have() {
        let (mut sampler, mut budgets, world) =
            (HeadSampler::default(), Budgets::new(), World::of_size(16));
        let mut spans = 0;
        for number in 0..FIRST_STEPS {
            let (key, finished) = (
                StepKey { number, part: 0, id: number },
                FinishedStep { seconds: 0.01, calls: 199 },
            );
            if let Some(keep) = sampler
                .decide(Sample::AUTO, (&world, key), Some(finished), Some(&mut budgets))
                .keep()
            {
                let of_rank = budgets.quota(keep).unwrap().min(199) + 1;
                budgets.take(keep, of_rank);
                spans += of_rank * 16;
            }
        }
        // A step without room for any call still has a span for each rank.
        assert!((BURST_SPANS..=BURST_SPANS + 16).contains(&spans), "{spans}");
    }

    #[test]
    fn a_rate_holds_its_budget_with_true_thresholds_whatever_the_rate_of_calls() {
        for (seconds, calls_a_second) in
            [(1.0, 1e3), (1.0, 1e7), (0.01, 1e5), (0.01, 1e7), (0.2, 3e4), (0.01, 3e4)]
        {
            let steps = (1_000.0 / seconds) as usize;
            let kept = run(STEADY, 4, std::iter::repeat_n(seconds, steps), calls_a_second);
            let spans: u64 = kept.iter().map(|step| step.spans).sum();
            assert!(spans <= BURST_SPANS + 1_000 * 4_000, "{spans}");
            let longest =
                kept.windows(2).map(|pair| pair[1].start - pair[0].start).fold(0.0, f64::max);
            assert!(kept.len() > 400 && longest < 20.0, "{longest} s at {calls_a_second}");
            let estimate = kept.iter().map(|step| step.threshold.unwrap().weight()).sum::<f64>()
                / steps as f64;
            assert!((0.85..1.15).contains(&estimate), "{estimate} at {calls_a_second}");
        }
    }

    #[test]
    fn all_nodes_of_a_job_of_any_size_keep_under_twenty_thousand_spans_a_second() {
        const SECONDS: u64 = 300;
        for (size, calls) in [(512, 50), (1_024, 5_000), (2_048, 200), (102_400, 200), (1 << 20, 9)]
        {
            let world = World { spans_nodes: true, size: Some(size), ..World::of_size(128) };
            let (mut sampler, mut budgets) = (HeadSampler::default(), Budgets::new());
            budgets.set_share_of_job(Some(128.0 / f64::from(size)));
            let (mut steps, mut spans) = (0, 0);
            for number in 0..SECONDS * 10 {
                budgets.refill(0.1, 128, STEADY);
                let (key, step) =
                    (StepKey { number, part: 0, id: number }, FinishedStep { seconds: 0.1, calls });
                let decision =
                    sampler.decide(STEADY, (&world, key), Some(step), Some(&mut budgets));
                let Some(keep) = decision.keep() else { continue };
                let of_rank = 1 + calls.min(budgets.quota(keep).unwrap());
                budgets.take(keep, 128 * of_rank);
                steps += 1;
                spans += match world.is_very_large() {
                    true => u64::from(size) + 64 * calls.min(LEAST_CALLS),
                    false => u64::from(size) * of_rank,
                };
            }
            assert!(steps > 0 && spans / SECONDS < 17_000, "{size}: {steps} steps, {spans} spans");
        }
    }

    #[test]
    fn under_auto_nodes_keep_the_same_steps_whatever_their_ranks_and_calls() {
        let kept = |size, ranks, calls| {
            let world = World { spans_nodes: true, size: Some(size), ..World::of_size(ranks) };
            let (mut sampler, mut budgets) = (HeadSampler::default(), Budgets::new());
            budgets.set_share_of_job(Some(f64::from(ranks) / f64::from(size)));
            Vec::from_iter((0..3_000).filter(|&number| {
                budgets.refill(0.1, ranks as usize, Sample::AUTO);
                let (key, step) =
                    (StepKey { number, part: 0, id: number }, FinishedStep { seconds: 0.1, calls });
                let budgets = Some(&mut budgets);
                sampler.decide(Sample::AUTO, (&world, key), Some(step), budgets).keep().is_some()
            }))
        };
        for size in [8, 200, 1_024] {
            let light = kept(size, 1, 2);
            assert!(!light.is_empty() && light == kept(size, 7, 50_000), "{size}");
        }
    }

    #[test]
    fn auto_keeps_fewer_whole_steps_as_a_job_grows_old_and_never_stops() {
        const HOUR: f64 = 3_600.0;
        let kept =
            run(Sample::AUTO, 128, std::iter::repeat_n(0.2, (24.0 * HOUR / 0.2) as usize), 200.0);
        let in_hour =
            |hour: u32| kept.iter().filter(move |step| (step.start / HOUR) as u32 == hour);
        let spans = |hour| in_hour(hour).map(|step| step.spans).sum::<u64>();
        assert!(
            (500_000..1_300_000).contains(&spans(0)) && (1..150_000).contains(&spans(23)),
            "{}, {}",
            spans(0),
            spans(23)
        );
        assert!(kept.iter().filter(|step| step.is_whole).count() * 10 > kept.len() * 8);
    }
}

//! The function and line of a cause, from the stack samples. Each gives `None` where they do not show it.

use crate::model::mpi;
use crate::procfs::threads::ThreadState;
use crate::report::account::RankTime;
use crate::report::figures::Figures;
use crate::report::numbers::{mean, share};
use crate::report::stacks::{self, Departure, Side, StackTime};
use crate::report::steps::{SlowStep, Slowdown};
use crate::stacks::profile::{Entry, Period};

/// The first and the last this much of a run's periods are compared.
const WINDOW: f64 = 0.2;
/// Fewer samples than this do not show how much of a rank's time is sampled at all.
const ENOUGH_SAMPLES: u64 = 10;
const USUAL_COVERAGE: f64 = 0.9;

fn of_drivers<'a>(
    stacks: Vec<StackTime<'a>>,
    seconds: f64,
    counts: impl Fn(&StackTime<'a>) -> bool,
) -> Side<'a> {
    Side {
        stacks: stacks.into_iter().filter(|it| it.tag.is_driver && counts(it)).collect(),
        seconds,
    }
}

/// Whether the rank works for itself, and does not wait for others.
fn is_at_work(stack: &StackTime<'_>) -> bool {
    let function =
        stack.runtime_call().and_then(|call| mpi::named(call.function.trim_start_matches('P')));
    !stack.tag.in_runtime
        || function.is_some_and(|it| it.category == crate::model::Category::Datatype)
        || stack.is_file_access()
}

/// Where the late ranks spend the time that the punctual ones do not.
pub fn of_lateness(
    figures: &Figures,
    late: &[&RankTime],
    punctual: &[&RankTime],
) -> Option<Departure> {
    let side = |times: &[&RankTime]| {
        let (ranks, seconds) = (
            Vec::from_iter(times.iter().map(|it| it.rank)),
            mean(times.iter().map(|it| it.busy() - it.cpu_wait)),
        );
        let side = of_drivers(stacks::of_ranks(&figures.stacks, &ranks), seconds, is_at_work);
        let sampled = share(side.sampled_seconds(), ranks.len() as f64);
        (side, sampled)
    };
    let ((more, more_sampled), (less, less_sampled)) = (side(late), side(punctual));
    // Time that no sample can see, as in page faults, must not be blamed on the code that they do see.
    let has_enough = less.stacks.iter().map(|it| it.samples).sum::<u64>() >= ENOUGH_SAMPLES;
    let coverage =
        if has_enough { share(less_sampled, less.seconds).min(1.0) } else { USUAL_COVERAGE };
    Departure::find(&more, &less)
        .filter(|_| more_sampled >= coverage * more.seconds.midpoint(less.seconds))
}

/// Where these ranks, or all, spend the time that `counts`.
fn of_part(
    figures: &Figures,
    ranks: &[u32],
    counts: impl Fn(&StackTime<'_>) -> bool,
) -> Option<Departure> {
    Departure::find(
        &of_drivers(stacks::of_ranks(&figures.stacks, ranks), 1.0, counts),
        &Side::default(),
    )
}

pub fn of_files(figures: &Figures, ranks: &[u32]) -> Option<Departure> {
    of_part(figures, ranks, |stack| stack.is_file_access())
}

pub fn of_sleep(figures: &Figures, ranks: &[u32]) -> Option<Departure> {
    of_part(figures, ranks, |stack| stack.tag.state == ThreadState::Asleep && !stack.tag.in_runtime)
}

/// `rank` is the one that was late in the step, if one was.
pub fn of_slow_step(figures: &Figures, step: &SlowStep, rank: Option<u32>) -> Option<Departure> {
    let (profile, mut slow, mut rest) = (&figures.stacks, Vec::<&Entry>::new(), Period::default());
    for (_, own) in
        profile.ranks.iter().filter(|(number, _)| rank.is_none_or(|rank| rank == **number))
    {
        let Some(period) = own.long_steps.iter().find(|it| Some(it.steps.start) == step.number)
        else {
            continue;
        };
        slow.extend(&period.entries);
        own.periods.iter().for_each(|all| rest.add(all));
        rest.remove(period);
    }
    let less = of_drivers(stacks::sum_up(profile, &rest.entries), step.usual_seconds, |_| true);
    Departure::find(&of_drivers(stacks::sum_up(profile, slow), step.seconds, |_| true), &less)
}

pub fn of_slowdown(figures: &Figures, slowdown: &Slowdown) -> Option<Departure> {
    let side = |is_late: bool, seconds| {
        let periods = stacks::periods(&figures.stacks, slowdown.rank.as_slice()).flat_map(|all| {
            let count = (WINDOW * all.len() as f64).ceil() as usize;
            if is_late { &all[all.len() - count..] } else { &all[..count] }
        });
        of_drivers(
            stacks::sum_up(&figures.stacks, periods.flat_map(|it| &it.entries)),
            seconds,
            |_| true,
        )
    };
    Departure::find(&side(true, slowdown.last_seconds), &side(false, slowdown.first_seconds))
}

/// Where a rank's main thread and its other threads differ. `seconds` is what the main thread computes, and
/// what one of the others does.
pub fn of_threads(figures: &Figures, rank: u32, seconds: [f64; 2]) -> Option<Departure> {
    let computes = |it: &StackTime<'_>| {
        it.tag.state == ThreadState::Runnable && !it.tag.in_runtime && !it.waits_in_openmp()
    };
    let (driver, workers) = stacks::of_ranks(&figures.stacks, &[rank])
        .into_iter()
        .filter(computes)
        .partition(|it| it.tag.is_driver);
    let mut sides = [
        Side { stacks: driver, seconds: seconds[0] },
        Side { stacks: workers, seconds: seconds[1] },
    ];
    sides.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    // A worker's stack begins at its parallel region, so only the innermost functions can be compared.
    for StackTime { frames, .. } in sides.iter_mut().flat_map(|side| &mut side.stacks) {
        frames.drain(..crate::stacks::Frame::own_position(frames).unwrap_or(0));
    }
    Departure::find(&sides[0], &sides[1])
}

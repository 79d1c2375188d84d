//! Faults of a job's start: the wrong launcher, and a long start-up.

use super::{Basis, Finding};
use crate::model::TimeClass;
use crate::report::figures::{Figures, Rank};
use crate::report::numbers::{largest, share};
use crate::report::words::{percent, seconds};

/// A start-up is long from this share of the run on, and from this length on.
const LONG_SHARE: f64 = 0.25;
const LONG_SECONDS: f64 = 1.0;

/// All of the processes call themselves rank 0, and their times are added up as its own.
pub fn wrong_launcher(figures: &Figures) -> Option<Finding> {
    let count = figures
        .measured()
        .find_map(|(_, rank)| rank.usage.launched_alone)
        .filter(|count| *count > 1)?;
    let text = format!(
        "The launcher started {count} processes, and each believes that it is the only rank."
    );
    let effect = "So each does all of the work. Unless you intended that, the launcher belongs to a different MPI than the program.";
    let each = figures.working_seconds() / f64::from(count);
    let advice = "Use the mpiexec of the MPI that `ldd PROGRAM` shows, or give srun the --mpi option that fits it.";
    Some(
        Finding::new("wrong_launcher", Basis::Exact, text)
            .because([effect])
            .saves(each - each / f64::from(count))
            .advise(advice),
    )
}

pub fn startup(figures: &Figures) -> Option<Finding> {
    let startup = |rank: &Rank| rank.usage.seconds[TimeClass::Startup];
    let in_init = |rank: &Rank| rank.seconds_in(|site| site.operation.starts_runtime());
    let (_, length) = largest(figures.measured().map(|(number, rank)| (number, startup(rank))))?;
    let part = share(
        length,
        figures.measured().map(|(_, rank)| rank.lifetime_seconds()).fold(0.0, f64::max),
    );
    if part < LONG_SHARE || length < LONG_SECONDS {
        return None;
    }
    // The others wait in `MPI_Init` for the last to enter it.
    let before =
        || figures.measured().map(|(number, rank)| (number, startup(rank) - in_init(rank)));
    let (last, before_seconds) = largest(before())?;
    let text =
        format!("Start-up takes {}, {} of the run.", seconds(length), percent(part.min(1.0)));
    let finding = Finding::new("startup", Basis::Exact, text);
    if before_seconds < length / 2.0 {
        let finding = finding.because([format!(
            "Of that, {} go into starting the runtime.",
            seconds(length - before_seconds)
        )]);
        return Some(finding.saves(length - before_seconds).advise(
            "Do more work in each launch, or ask your site for a faster way to start MPI.",
        ));
    }
    let late = Vec::from_iter(
        before().filter(|(_, own)| *own >= before_seconds / 2.0).map(|(number, _)| number),
    );
    let finding = finding.because([format!(
        "On rank {last}, {} go by before the program starts the runtime.",
        seconds(before_seconds)
    )]);
    let finding = finding
        .on(late.iter().copied().filter(|_| late.len() < figures.ranks.len()))
        .saves(before_seconds);
    Some(
        finding.advise(
            "See what the program loads or reads first, and put that on a faster file system.",
        ),
    )
}

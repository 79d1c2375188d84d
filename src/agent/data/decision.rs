//! Whether a step becomes spans, and why.

use super::Threshold;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Keep(Keep),
    Skip,
    /// The rate would have kept the step, but the budget of spans does not allow it. That is counted as a loss.
    OverBudget,
}

/// Why a step is kept, which says whose budget pays for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keep {
    /// By `all` or a ratio, which have no budget.
    Always(Threshold),
    /// By a rate.
    ByRate {
        /// `None` if the step does not stand for others, because it was not picked by chance.
        threshold: Option<Threshold>,
        /// The calls that each rank may have, if the whole step does not fit the budget.
        quota: Option<u64>,
    },
    /// After the fact, for a [`TailReason`]. It has a threshold if a rate had picked the step too.
    Tail(Option<Threshold>),
}

/// What went wrong in a step. The later variants tell more.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum TailReason {
    Slow { seconds: f64 },
    Failed,
    Crash,
}

impl Decision {
    pub fn keep(self) -> Option<Keep> {
        if let Self::Keep(keep) = self { Some(keep) } else { None }
    }
}

impl Keep {
    pub fn threshold(self) -> Option<Threshold> {
        match self {
            Self::Always(threshold) => Some(threshold),
            Self::ByRate { threshold, .. } | Self::Tail(threshold) => threshold,
        }
    }
}

impl TailReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slow { .. } => "slow",
            Self::Failed => "failed",
            Self::Crash => "crash",
        }
    }
}

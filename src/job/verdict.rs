//! Chooses the findings of a report that are exported, or shown by `top`.

use crate::agent::data::{self, Verdict};
use crate::report::{Finding, Report, Topic};

/// A younger job's times say little of how it will go on.
pub const LEAST_SECONDS: f64 = 3.0;

/// Of a part of a job, only the faults are certain.
pub fn findings(report: &Report, is_running: bool) -> impl Iterator<Item = &Finding> {
    let is_settled = move |finding: &Finding| {
        !is_running || (report.working_seconds >= LEAST_SECONDS && finding.kind != "startup")
    };
    report
        .findings_on(Topic::Job)
        .filter(move |it| it.is_fault() || (report.is_whole() && is_settled(it)))
}

pub fn of(report: &Report, is_running: bool) -> Verdict {
    let exported = |finding: &Finding| data::Finding {
        kind: finding.kind,
        text: finding.text.clone(),
        rank: finding.ranks.first().copied().filter(|_| finding.ranks.len() == 1),
        function: finding.function.clone(),
        gain_seconds: finding.gain_seconds.unwrap_or(0.0),
    };
    Verdict {
        findings: findings(report, is_running).map(exported).collect(),
        core_time: report.core_time().filter(|_| report.is_whole()),
    }
}

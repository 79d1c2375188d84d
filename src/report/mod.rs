//! Says why a job is slow.
//!
//! ```text
//!                  ┌─ metrics ─► figures ─► profile ──┐               ┌─► tables ─► terminal, page
//! folders ─► read ─┤                                  ├─► findings ─► Report ─► JSON
//!                  └─ spans ───► steps ───► Sampled ──┘               └─► comparison
//! ```
//!
//! Metrics count every call, so what comes from them is exact unless some were lost. Spans exist only
//! for the steps that sampling kept, and what comes from them is marked as such. The summary at the end
//! of a run is the same report, made from the [`Digest`]s of its agents.
//!
//! Memory grows with the ranks and their series, and not with the length of the run.

mod account;
mod attribution;
mod basis;
mod comparison;
mod coverage;
mod digest;
mod figures;
mod findings;
mod html;
mod numbers;
mod perfetto;
mod profile;
mod read;
mod scaling;
mod site;
mod stacks;
mod steps;
pub mod tables;
pub mod words;

pub use comparison::Comparison;
pub use digest::{Digest, Outline};
pub use findings::{Finding, Topic};
pub use scaling::Scaling;

use crate::agent::data::CoreTime;
use crate::export::Signal;
use account::Account;
use anyhow::Result;
use basis::Basis;
use coverage::Coverage;
use figures::Figures;
use findings::{Balance, Facts, StuckGroups};
use numbers::to_seconds;
use profile::Profile;
use read::{Recording, UnreadableLines};
use stacks::{FunctionTime, SampleCounts};
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use steps::{ClockOffset, Sampled, SlowStep, StepKey, Steps, Wait};

/// Its fields are those of `report --json`, and so none may be renamed.
#[derive(serde::Serialize)]
pub struct Report {
    format: u32,
    pub job: String,
    pub run: String,
    pub program: Option<String>,
    /// A launch may have several, and `program` is the first.
    pub programs: Vec<String>,
    #[serde(skip)]
    pub user: Option<String>,
    /// In nanoseconds since 1970.
    #[serde(skip)]
    pub started: Option<u64>,
    /// False if some nodes' figures are older than the others'. It then names only faults.
    #[serde(skip)]
    pub is_current: bool,
    /// It is a summary, of a job with agents on several nodes.
    #[serde(skip)]
    pub spans_nodes: bool,
    /// The number of ranks that there is data of.
    pub ranks: usize,
    pub world_size: Option<u32>,
    pub nodes: usize,
    pub seconds: f64,
    /// The run's length without the runtime's start and end.
    pub working_seconds: f64,
    pub steps: Option<u64>,
    pub kept_steps: u64,
    /// `None` in the summary of a run, which has read no folder.
    pub coverage: Option<Coverage>,
    /// The basis of the figures that come from metrics.
    pub basis: Basis,
    pub late_rank: Option<u32>,
    pub deadlock: Vec<u32>,
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub profile: Profile,
    pub functions: Vec<FunctionTime>,
    pub stack_samples: Option<SampleCounts>,
    pub waits: Vec<Wait>,
    pub slowest_steps: Vec<SlowStep>,
    pub clock_offsets: Vec<ClockOffset>,
    /// The ids of the other runs in the same folders, newest first.
    pub other_runs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<Comparison>,
}

/// A run that has been read from its folders. It can give its steps again, for drawing them.
pub struct Analysis {
    pub report: Report,
    figures: Figures,
    steps: Steps,
    usual_step: Option<StepKey>,
    /// From the start of the first kept step to the end of the last.
    sampled_period: Option<Range<u64>>,
}

impl Analysis {
    /// Reads the run with this id, or else the newest run.
    pub fn of_folders(folders: &[PathBuf], run: Option<&str>) -> Result<Self> {
        let Recording { mut figures, records, unreadable, signals, other_runs } =
            read::folders(folders, run)?;
        attribution::attribute_to_callers(&mut figures);
        let mut steps = Steps::assemble(
            records,
            &figures,
            &Vec::from_iter(signals[Signal::Traces].thinned_periods()),
        )?;
        let sampled = steps.analyse(&figures)?;
        let (usual_step, sampled_period) = (sampled.usual_step, sampled.period.clone());
        let mut report = Report::new(&figures, sampled, &steps, Some(&unreadable));
        report.started = signals.values().filter_map(|it| Some(it.time.as_ref()?.start)).min();
        let coverage = Coverage::new(&signals, unreadable.lines);
        report.basis = coverage.basis();
        for finding in report.findings.iter_mut().filter(|it| it.basis == Basis::Exact) {
            finding.basis = report.basis;
        }
        Ok(Self {
            report: Report { other_runs, coverage: Some(coverage), ..report },
            figures,
            steps,
            usual_step,
            sampled_period,
        })
    }

    pub fn write_pprof(&self, out: &mut dyn std::io::Write) -> Result<()> {
        stacks::write_pprof(&self.figures.stacks, out)
    }
}

impl Report {
    /// `unreadable` is `None` for a summary.
    fn new(
        figures: &Figures,
        sampled: Sampled,
        steps: &Steps,
        unreadable: Option<&UnreadableLines>,
    ) -> Self {
        let (clock_offsets, account) = (steps.clocks.offsets(), Account::of(figures, &sampled));
        let stuck_groups = StuckGroups::of(figures, |rank| steps.clocks.ahead_ns(rank));
        let findings = findings::all(Facts {
            figures,
            sampled: &sampled,
            account: &account,
            stuck_groups: &stuck_groups,
            offsets: &clock_offsets,
            unreadable,
        });
        let named = findings
            .iter()
            .find(|it| it.kind == "late_rank")
            .and_then(|it| it.ranks.first().copied());
        let ranks = || figures.ranks.values();
        let counted_steps = ranks().filter_map(|rank| rank.steps).max();
        let nodes = BTreeSet::from_iter(ranks().filter_map(|rank| rank.host.as_ref())).len();
        // Nodes' clocks may be far apart, so the length is taken from one rank, or from corrected steps.
        let sampled_ns = sampled.period.as_ref().map_or(0, |period| period.end - period.start);
        let seconds =
            ranks().map(|rank| rank.lifetime_seconds()).fold(to_seconds(sampled_ns), f64::max);
        Self {
            format: 1,
            job: figures.job.clone(),
            run: figures.run.clone(),
            program: figures.program.clone(),
            programs: figures.programs(),
            user: figures.user.clone(),
            started: None,
            is_current: true,
            spans_nodes: false,
            ranks: figures.ranks.len(),
            world_size: figures.world_size,
            nodes,
            seconds,
            working_seconds: figures.working_seconds(),
            steps: counted_steps.max(sampled.last_number.map(|last| last.saturating_add(1))),
            kept_steps: sampled.steps,
            coverage: None,
            basis: Basis::Exact,
            late_rank: named.or_else(|| Balance::of(&account, figures)?.late_rank()),
            deadlock: stuck_groups.deadlock(),
            findings,
            profile: Profile::of(figures, sampled.waiting_share),
            functions: FunctionTime::all(&figures.stacks),
            stack_samples: SampleCounts::of(&figures.stacks),
            waits: sampled.waits,
            slowest_steps: sampled.slowest,
            clock_offsets,
            other_runs: Vec::new(),
            against: None,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.world_size.is_none_or(|size| size as usize <= self.ranks)
    }

    /// Start-up and shut-down count as wasted too.
    pub fn core_time(&self) -> Option<CoreTime> {
        let used = self.profile.cores?;
        let seconds = used.cores * self.seconds;
        Some(CoreTime { seconds, wasted_seconds: (seconds - used.useful_seconds).max(0.0) })
    }

    /// Cuts each long list to its first rows. Says whether any was longer.
    pub fn cut_lists(&mut self, rows: usize) -> bool {
        fn cut<T>(list: &mut Vec<T>, rows: usize) -> bool {
            list.drain(rows.min(list.len())..).count() > 0
        }
        let Profile { rank_times, traffic, call_sites, operations, .. } = &mut self.profile;
        cut(rank_times, rows)
            | cut(traffic, rows)
            | cut(call_sites, rows)
            | cut(operations, rows)
            | cut(&mut self.functions, rows)
    }

    pub fn findings_on(&self, topic: Topic) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.topic == topic)
    }

    /// The line that stands in for the findings on the job, if there are none.
    pub fn verdict(&self) -> Option<&'static str> {
        let is_known = self.is_whole() && self.is_current && !self.profile.rank_times.is_empty();
        let line = if is_known {
            "The job is healthy: no loss of time stands out."
        } else {
            "Nothing stands out in this part of the job."
        };
        self.findings_on(Topic::Job).next().is_none().then_some(line)
    }

    /// What period the data covers, and what it lacks.
    pub fn coverage_sentences(&self) -> Vec<String> {
        let of_stacks = self.stack_samples.iter().map(SampleCounts::sentence);
        self.coverage.iter().flat_map(Coverage::sentences).chain(of_stacks).collect()
    }

    /// `halo, job 4711: 8 ranks, 900 steps (71 kept) in 3.20 s on 2 nodes`
    pub fn headline(&self) -> String {
        let mut line =
            if self.programs.is_empty() { String::new() } else { self.programs.join(" + ") + ", " };
        line += &format!("job {}: ", self.job);
        line += &match self.world_size {
            Some(size) if size as usize > self.ranks => format!("{} of {size} ranks", self.ranks),
            _ => words::counted(self.ranks as u64, "rank"),
        };
        if let Some(steps) = self.steps {
            line += &format!(", {}", words::counted(steps, "step"));
            if self.kept_steps < steps {
                line += &format!(" ({} kept)", indicatif::HumanCount(self.kept_steps));
            }
        }
        line += &format!(" in {}", words::seconds(self.seconds));
        if self.nodes > 1 {
            line += &format!(" on {}", words::counted(self.nodes as u64, "node"));
        }
        line
    }
}

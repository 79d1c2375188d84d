//! Bridges trace files. A parser only emits `tracing` events; the layer and the agent do the rest.

mod discover;
mod event;
mod follow;
mod format;
mod gasnet;
mod input;
mod merge;
mod mpi;
mod mpich;
mod otf2;
mod parser;
mod picl;
mod rlog;
mod scan;
#[cfg(test)]
mod tests;

pub use discover::Sources;
pub use follow::{Follow, Live, is_provisional};
pub use format::Format;
pub use otf2::serve as serve_otf2;

use crate::agent::Agent;
use crate::buffer::Mapping;
use crate::export::resource::Run;
use crate::export::{Destination, Exporter, Pace, milliseconds};
use crate::job::Summary;
use crate::layer::Layer;
use crate::layer::replay::{self, Consumer, ReplayBuffers};
use crate::model::{mask::Mask, settings::Settings};
use anyhow::{Result, bail, ensure};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tracing_subscriber::layer::SubscriberExt;

/// Metrics are exported this often in recorded time. The interval doubles again and again, so that
/// a recording of days does not bury the back end.
const METRICS_EVERY_NS: u64 = 5_000_000_000;
const EXPORTS_BEFORE_DOUBLING: u32 = 32;

/// Where a recording is moved to.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// The recording ends at the present.
    Now,
    /// The recording begins at this time, in nanoseconds since 1970.
    At(u64),
}

impl Start {
    pub fn shift(self, recording: Range<u64>) -> i64 {
        match self {
            Self::Now => crate::buffer::clock::unix_ns().wrapping_sub(recording.end) as i64,
            Self::At(time) => time.wrapping_sub(recording.start) as i64,
        }
    }
}

pub struct Import {
    pub sources: Sources,
    pub run: Run,
    pub settings: Settings,
    pub start: Option<Start>,
}

/// The warnings for the user about the input.
#[derive(Default)]
pub struct Diagnostics {
    pub notes: Vec<String>,
    /// A file could not be read to its end, or nothing was imported.
    pub failed: bool,
}

impl Diagnostics {
    /// Reports how many records were repaired or left out, if any were.
    fn count(&mut self, what: &str, count: u64) {
        self.notes.extend((count > 0).then(|| format!("{what}: {count}")));
    }

    fn note_if(&mut self, applies: bool, text: impl Into<String>) {
        self.notes.extend(applies.then(|| text.into()));
    }

    /// Reports the files whose ranks an earlier file had already.
    fn copies(&mut self, files: usize) {
        let text = format!("{files} of the files repeat another's ranks, and were counted once");
        self.note_if(files > 0, text);
    }

    fn pass_over(&mut self, names: &[String]) {
        self.notes.extend(names.split_first().map(|(first, rest)| match rest.len() {
            0 => format!("ignored {first}, which is not a trace"),
            1 => format!("ignored {first} and {}, which are not traces", rest[0]),
            more => format!("ignored {first} and {more} more files that are not traces"),
        }));
    }
}

fn within_limits(buffers: &Mutex<ReplayBuffers>) -> Result<()> {
    let buffers = replay::lock(buffers);
    if let Some((buffers, error)) = &buffers.mapping_failure {
        bail!(
            "there is memory for only {buffers} of the input's ranks and threads ({error}); \
             raise `ulimit -v` or the job's memory, or import the input in parts"
        );
    }
    ensure!(
        buffers.refused == 0,
        "the input has more than {} ranks and threads, or a rank above {}; import it in parts",
        replay::MOST_BUFFERS,
        replay::HIGHEST_RANK
    );
    Ok(())
}

/// Reports what is wrong with the events of any format, once all have been emitted.
fn warn_about_events(buffers: &Mutex<ReplayBuffers>, diagnostics: &mut Diagnostics) {
    let buffers = replay::lock(buffers);
    diagnostics
        .count("events that end before they start, and were given no duration", buffers.reversed);
    if buffers.is_empty() {
        diagnostics.failed = true;
        diagnostics
            .notes
            .push("the input has no whole record of any rank, so nothing was imported".into());
    }
}

/// `rank 3`, or `rank 3 and 5 more`.
fn some_ranks(mut ranks: Vec<u32>) -> Option<String> {
    ranks.sort_unstable();
    ranks.dedup();
    Some(match ranks.split_first()? {
        (only, []) => format!("rank {only}"),
        (first, rest) => format!("rank {first} and {} more", rest.len()),
    })
}

impl Import {
    /// `progress` is called with the bytes read so far and their total.
    pub fn export(
        mut self,
        destination: Destination,
        progress: &dyn Fn(u64, Option<u64>),
    ) -> Result<(Summary, Diagnostics)> {
        let Some(start) = self.start else {
            return self.pass(&self.settings, 0, destination, progress);
        };
        // Where a recording ends is known only once it has been read, so it is read twice.
        self.sources.copy_streams_to_files()?;
        let silent = Settings {
            mask: Mask::nothing(),
            stats_mask: Mask::nothing(),
            ..self.settings.clone()
        };
        let (measured, _) = self.pass(&silent, 0, Destination::default(), progress)?;
        self.pass(&self.settings, start.shift(measured.period), destination, progress)
    }

    fn pass(
        &self,
        settings: &Settings,
        shift: i64,
        destination: Destination,
        progress: &dyn Fn(u64, Option<u64>),
    ) -> Result<(Summary, Diagnostics)> {
        let mut diagnostics = Diagnostics::default();
        let (format, mut inputs) = self.sources.open(&mut diagnostics)?;
        let exporter = Exporter::start(destination, &self.run.id, Pace::Wait)?;
        let agent = Agent::for_import(self.run.clone(), settings, shift, exporter);
        let agent = SharedAgent::new(agent.with_common_clock(format == Format::Otf2));
        let buffers = ReplayBuffers::new(settings.clone(), Some(Box::new(agent.clone())));
        let subscriber = tracing_subscriber::registry().with(Layer::replaying(buffers.clone()));

        let mut schedule = MetricsSchedule::new();
        let mut parser = format.parser(self.sources.opened_at, settings);
        tracing::subscriber::with_default(subscriber, || {
            merge::read(parser.as_mut(), &mut inputs, &mut diagnostics, |done, total| {
                progress(done, total);
                agent.with(|agent| schedule.follow(agent));
                within_limits(&buffers)
            })
        })?;
        warn_about_events(&buffers, &mut diagnostics);
        Ok((agent.finish(), diagnostics))
    }
}

/// The agent runs on the parser's thread, whenever a buffer needs room.
#[derive(Clone)]
struct SharedAgent(Arc<Mutex<Option<Agent>>>);

impl SharedAgent {
    fn new(agent: Agent) -> Self {
        Self(Arc::new(Mutex::new(Some(agent))))
    }

    fn finish(&self) -> Summary {
        let agent = self.lock().take().expect("bug: the agent is finished once");
        Summary::of_one_node(agent.finish(None), Exporter::finish)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Agent>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Agent) -> T) {
        self.lock().as_mut().map(work);
    }
}

impl Consumer for SharedAgent {
    fn attach(&mut self, mapping: Arc<Mapping>) {
        self.with(|agent| agent.attach(mapping));
    }

    fn drain(&mut self, process: u64) {
        self.with(|agent| agent.drain(process));
    }
}

struct MetricsSchedule {
    interval: u64,
    due: Option<u64>,
    exports: u32,
}

impl MetricsSchedule {
    fn new() -> Self {
        let given = milliseconds("OTEL_METRIC_EXPORT_INTERVAL")
            .and_then(|interval| interval.as_nanos().try_into().ok());
        Self { interval: given.unwrap_or(METRICS_EVERY_NS), due: None, exports: 0 }
    }

    fn follow(&mut self, agent: &mut Agent) {
        let now = agent.latest();
        if now == 0 || self.due.is_some_and(|due| now < due) {
            return;
        }
        if self.due.is_some() {
            agent.export_metrics(&[]);
            self.exports += 1;
            if self.exports.is_multiple_of(EXPORTS_BEFORE_DOUBLING) {
                self.interval = self.interval.saturating_mul(2);
            }
        }
        self.due = Some(now.saturating_add(self.interval));
    }
}

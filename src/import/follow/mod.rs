//! `import --follow`: exports files while their job still writes them.

mod growing;
mod live;
mod paths;
mod reading;

pub use live::Live;
pub use paths::is_provisional;

use super::{Diagnostics, Format, SharedAgent, warn_about_events, within_limits};
use crate::agent::Agent;
use crate::buffer::clock::unix_ns;
use crate::export::resource::Run;
use crate::export::{Destination, Exporter, Pace, milliseconds};
use crate::job::Summary;
use crate::layer::{Layer, replay::ReplayBuffers};
use crate::model::{say, settings::Settings};
use anyhow::{Result, bail};
use paths::Paths;
use reading::InputSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tracing_subscriber::layer::SubscriberExt;

/// Files are polled, because a network file system sends no notification of another node's writes.
const POLL: Duration = Duration::from_millis(100);
const SPANS_EVERY: Duration = Duration::from_millis(500);
const METRICS_EVERY: Duration = Duration::from_secs(5);

pub struct Follow {
    pub paths: Vec<PathBuf>,
    pub format: Option<Format>,
    pub run: Run,
    pub settings: Settings,
}

impl Follow {
    /// Exports until `is_ending` is set, or until all inputs were pipes and have ended.
    pub fn export(
        self,
        destination: Destination,
        is_ending: Arc<AtomicBool>,
    ) -> Result<(Summary, Diagnostics)> {
        let exporter = Exporter::start(destination, &self.run.id, Pace::Follow)?;
        let agent =
            SharedAgent::new(Agent::for_import(self.run.clone(), &self.settings, 0, exporter));
        let buffers = ReplayBuffers::new(self.settings.clone(), Some(Box::new(agent.clone())));
        let subscriber = tracing_subscriber::registry().with(Layer::replaying(buffers.clone()));
        let _subscribed = tracing::subscriber::set_default(subscriber);

        let settings = self.settings.clone();
        let mut reading =
            InputSet::new(self.format, Box::new(move |format| format.parser(unix_ns(), &settings)));
        let result = self.read(&mut reading, &agent, &is_ending, || within_limits(&buffers));
        if !reading.has_trace() {
            result?;
            bail!("no trace appeared in {}: {}", self.places(), Format::all_expected(self.format));
        }
        // What came before a bad input is exported all the same.
        let notes = Vec::from_iter(result.err().map(|error| format!("{error:#}")));
        let mut diagnostics = Diagnostics { failed: !notes.is_empty(), notes };
        reading.finish(&mut diagnostics);
        warn_about_events(&buffers, &mut diagnostics);
        Ok((agent.finish(), diagnostics))
    }

    fn places(&self) -> String {
        Vec::from_iter(self.paths.iter().map(|path| path.display().to_string())).join(", ")
    }

    fn read(
        &self,
        reading: &mut InputSet,
        agent: &SharedAgent,
        is_ending: &Arc<AtomicBool>,
        check: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let mut paths = Paths::new(self.paths.clone(), is_ending.clone());
        paths.scan(|input, is_named| reading.add(input, is_named))?;
        if let Some(missing) = paths.awaited.iter().find(|path| !path.exists()) {
            say(format_args!("waiting for {} to appear; Ctrl-C ends", missing.display()));
        }
        let metrics_every = milliseconds("OTEL_METRIC_EXPORT_INTERVAL").unwrap_or(METRICS_EVERY);
        let (mut spans_due, mut metrics_due) = (Instant::now(), Instant::now() + metrics_every);
        loop {
            // The flag is read before the inputs, so that the last round sees all that was written
            // before the signal.
            let is_last = is_ending.load(Ordering::Relaxed);
            paths.scan(|input, is_named| reading.add(input, is_named))?;
            let more = reading.round()?;
            check()?;
            if !more && (is_last || (reading.is_over() && !paths.may_find_more())) {
                return Ok(());
            }
            let now = Instant::now();
            agent.with(|agent| {
                while agent.poll() {}
                if !more {
                    agent.release_overdue();
                }
                if now >= spans_due {
                    agent.flush_spans();
                    spans_due = now + SPANS_EVERY;
                }
                if now >= metrics_due {
                    agent.export_metrics(&[]);
                    metrics_due = now + metrics_every;
                }
            });
            if !more {
                std::thread::sleep(POLL);
            }
        }
    }
}

//! Serves a running job: keeps the agent's schedule, and listens to its control between the rounds.

use super::{Agent, buffers::Buffers, stalls::Alarm, stalls::SuspensionNotice, summary::Summary};
use crate::control::{Control, Event};
use crate::export::{Exporter, Outcome, milliseconds};
use std::path::Path;
use std::time::{Duration, Instant};

/// The agent wakes before a ring can have filled by this share, at the highest rate seen lately.
const FILL_A_NAP: f64 = 0.25;
const SHORTEST_NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(25);
/// That rate is forgotten by half in this many seconds.
const RATE_HALF_LIFE: f64 = 2.0;

/// How long [`Watch::work_a_while`] takes, and so how soon the end of a process is noticed.
const A_WHILE: Duration = Duration::from_millis(100);
const STALLS_EVERY: Duration = Duration::from_millis(250);
const SPANS_EVERY: Duration = Duration::from_millis(500);
const METRICS_EVERY: Duration = Duration::from_secs(5);

pub struct Watch {
    agent: Agent,
    buffers: Buffers,
    control: Option<Control>,
    alarm: Alarm,
    notice: Option<SuspensionNotice>,
    /// In rings a second, and when it was measured.
    fill_rate: (f64, Instant),
    stalls: Timer,
    spans: Timer,
    metrics: Timer,
}

struct Timer {
    every: Duration,
    due: Instant,
}

impl Timer {
    fn new(every: Duration) -> Self {
        Self { every, due: Instant::now() + every }
    }

    fn rings(&mut self, now: Instant) -> bool {
        let is_due = now >= self.due;
        if is_due {
            self.due = (self.due + self.every).max(now);
        }
        is_due
    }
}

impl Watch {
    pub fn new(folder: &Path, agent: Agent) -> Self {
        Self {
            agent,
            buffers: Buffers::new(folder),
            control: None,
            alarm: Alarm::default(),
            notice: None,
            fill_rate: (0.0, Instant::now()),
            stalls: Timer::new(STALLS_EVERY),
            spans: Timer::new(SPANS_EVERY),
            metrics: Timer::new(
                milliseconds("OTEL_METRIC_EXPORT_INTERVAL").unwrap_or(METRICS_EVERY),
            ),
        }
    }

    pub fn controlled_by(self, control: Control) -> Self {
        Self { control: Some(control), ..self }
    }

    /// `folder` is one that all of the run's nodes see.
    pub fn sharing_suspensions_in(self, folder: Option<&Path>) -> Self {
        let notice = folder.map(|folder| SuspensionNotice::new(folder, &self.agent.ranks.run.id));
        Self { notice, ..self }
    }

    pub fn work_a_while(&mut self) {
        let (began, mut is_first) = (Instant::now(), true);
        while began.elapsed() < A_WHILE {
            if std::mem::take(&mut is_first) || self.buffers.expects_more() {
                self.buffers.update(&mut self.agent);
                self.agent.observe_kernel();
            }
            let more = self.read();
            self.keep_schedule();
            let nap = self.nap();
            self.listen(if more { Duration::ZERO } else { nap });
        }
    }

    /// Says whether there is more.
    fn read(&mut self) -> bool {
        let began = Instant::now();
        while self.agent.poll() {
            if began.elapsed() > LONGEST_NAP {
                return true;
            }
        }
        false
    }

    fn keep_schedule(&mut self) {
        let now = Instant::now();
        let is_look_due = self.stalls.rings(now);
        if let Some(notice) = self.notice.as_mut().filter(|_| is_look_due) {
            self.agent.share_suspensions(notice);
        }
        let has_news = is_look_due && self.agent.look_at_ranks(&mut self.alarm);
        if self.spans.rings(now) {
            self.agent.flush_spans();
            self.control
                .iter_mut()
                .for_each(|control| control.follow_jaeger(|| self.agent.service_name()));
        }
        if self.metrics.rings(now) || has_news {
            self.agent.export_metrics();
        }
    }

    fn nap(&mut self) -> Duration {
        let (earlier, since) = self.fill_rate;
        let seconds = since.elapsed().max(SHORTEST_NAP).as_secs_f64();
        let rate =
            (self.agent.filled() / seconds).max(earlier * 0.5_f64.powf(seconds / RATE_HALF_LIFE));
        self.fill_rate = (rate, Instant::now());
        Duration::try_from_secs_f64(FILL_A_NAP / rate)
            .unwrap_or(LONGEST_NAP)
            .clamp(SHORTEST_NAP, LONGEST_NAP)
    }

    fn listen(&mut self, nap: Duration) {
        let Some(control) = &mut self.control else { return std::thread::sleep(nap) };
        match control.next(nap) {
            Some(Event::Changed(settings)) => {
                self.agent.change_settings(*settings);
                // At once, so that even a short-lived setting shows.
                self.agent.export_metrics();
            }
            Some(Event::StatusRequested(question)) => control.answer(question, self.agent.status()),
            None => {}
        }
    }

    /// Whether no process that has a buffer is alive.
    pub fn is_deserted(&self) -> bool {
        self.buffers.is_empty()
    }

    pub fn finish(
        mut self,
        exit_code: Option<i32>,
        close: impl FnOnce(Exporter) -> Outcome,
    ) -> Summary {
        self.control.take().into_iter().for_each(Control::stop);
        self.buffers.attach_all(&mut self.agent);
        self.agent.finish_with(exit_code, close)
    }
}

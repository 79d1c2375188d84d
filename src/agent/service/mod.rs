//! Serves a running job: finds its buffers, keeps the agent's schedule, and listens to its control between rounds.

mod schedule;
mod suspension_notice;

use super::data::{NodeSamples, NodeState, RankActivity, Stall, Verdict};
use super::sinks::hangs::{Alarm, AlarmEvent, StuckRanks};
use super::source::discovery::{self, Discovery};
use super::time::{Nanos, Now};
use super::{Agent, Ending};
use crate::control::{Control, DigestRequest, Event, proto::Status};
use crate::export::{self, milliseconds};
use crate::model::settings::{Sample, WhenFull};
use crate::model::{names, ranges::Ranges, say};
use rustix::process::Signal;
use schedule::{FillRate, Pace, Timer};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use suspension_notice::SuspensionNotice;

/// How long the buffers are read before anything else gets a turn.
const LONGEST_READING: Duration = Duration::from_millis(25);
const HANG_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const METRICS_INTERVAL: Duration = Duration::from_secs(5);

pub struct Service {
    agent: Agent,
    discovery: Discovery,
    control: Control,
    alarm: Alarm,
    /// What the hang detector found at its last look.
    stalls: Vec<Stall>,
    /// How often the set of stuck ranks has changed.
    pub stall_changes: u64,
    /// They wait for whoever analyses the job.
    pub digest_requests: Vec<DigestRequest>,
    notice: Option<SuspensionNotice>,
    /// Since when ranks have been running.
    started: Nanos,
    fill_rate: FillRate,
    hang_check: Timer,
    span_flush: Timer,
    metrics: Timer,
}

impl Service {
    /// `buffers` is the node's folder in shared memory. `shared` is a folder that all of the run's nodes see.
    pub fn new(mut agent: Agent, buffers: &Path, shared: Option<&Path>, control: Control) -> Self {
        let now = agent.now().wall;
        Self {
            discovery: Discovery::new(buffers, now),
            control,
            alarm: Alarm::default(),
            stalls: Vec::new(),
            stall_changes: 0,
            digest_requests: Vec::new(),
            notice: shared
                .and_then(|folder| SuspensionNotice::start(folder, &agent.pipeline.sinks.run().id)),
            started: now,
            fill_rate: FillRate::new(now),
            hang_check: Timer::new(HANG_CHECK_INTERVAL, now),
            span_flush: Timer::new(Pace::at(Duration::ZERO).span_flush, now),
            metrics: Timer::new(
                milliseconds("OTEL_METRIC_EXPORT_INTERVAL").unwrap_or(METRICS_INTERVAL),
                now,
            ),
            agent,
        }
    }

    /// It returns within a fraction of a second, which is how soon the end of a process is noticed.
    pub fn work_a_while(&mut self) {
        let began = self.agent.now();
        let mut now = began;
        // Without ranks, the run may be about to end, or a launch about to begin.
        self.started = if self.has_running_ranks() { self.started } else { began.wall };
        let pace = Pace::at(began.wall.since(self.started));
        self.span_flush.interval = pace.span_flush;
        while now.wall.since(began.wall) < pace.longest_sleep {
            if now.ticks == began.ticks || self.discovery.expects_more(now.wall) {
                self.update_processes(now);
            }
            let has_blocked_ranks = self.agent.pipeline.sample_thread_states();
            let mut has_more = self.agent.poll();
            while has_more && self.agent.last_round.since(now.wall) < LONGEST_READING {
                has_more = self.agent.poll();
            }
            now = self.agent.now();
            self.do_what_is_due(now);
            let pipeline = &mut self.agent.pipeline;
            // Where all steps are wanted, a sudden burst of calls must not find the agent asleep.
            let is_attentive = (has_blocked_ranks && pace.is_young)
                || self.discovery.expects_more(now.wall)
                || pipeline.settings.sample != Sample::AUTO
                || pipeline.settings.when_full == WhenFull::Wait;
            let sleep = self.fill_rate.sleep_time(
                pipeline.ring_growth(),
                pace.sleep_limit(pipeline.process_count(), is_attentive),
                now.wall,
            );
            self.listen(if has_more { Duration::ZERO } else { sleep });
            now = self.agent.now();
        }
    }

    fn update_processes(&mut self, now: Now) {
        let stuck_after = self.agent.pipeline.settings.stuck_after.0.unwrap_or(Duration::MAX);
        let events = self.discovery.update(now.wall, stuck_after);
        self.apply(events);
        self.agent.observe_resources(false);
    }

    fn apply(&mut self, events: Vec<discovery::Event>) {
        for event in events {
            match event {
                discovery::Event::Attached(mapping, id) => self.agent.pipeline.attach(mapping, id),
                discovery::Event::Ended(process, ending) => {
                    // The time is read anew, because the process may have run until a moment ago.
                    let now = self.agent.now();
                    self.agent.pipeline.end_process(process, ending, now);
                }
            }
        }
    }

    fn do_what_is_due(&mut self, now: Now) {
        let has_news = self.hang_check.is_due(now.wall) && self.check_for_hangs(now);
        if self.span_flush.is_due(now.wall) {
            self.agent.flush_spans();
            let pipeline = &self.agent.pipeline;
            self.control.follow_jaeger(|| {
                pipeline.sinks.run().attribute(pipeline.first_rank()?, names::SERVICE_NAME)
            });
        }
        if self.metrics.is_due(now.wall) || has_news {
            self.agent.export_metrics(&self.stalls);
        }
    }

    /// Says whether the set of stuck ranks has changed.
    fn check_for_hangs(&mut self, now: Now) -> bool {
        self.agent.pipeline.collect_stacks(now);
        let running;
        (running, self.stalls) = self.agent.pipeline.observe_waits(now);
        self.share_suspensions(&running, now);
        let pipeline = &mut self.agent.pipeline;
        let policy = (pipeline.settings.stuck_after.0, &pipeline.settings.on_stuck);
        let events = self.alarm.look(&self.stalls, &running, policy, now.wall);
        for event in &events {
            match event {
                AlarmEvent::Message(text) => say(text),
                AlarmEvent::Terminate => {
                    pipeline.running_ids().for_each(|id| id.signal(Signal::TERM))
                }
                AlarmEvent::Kill => pipeline.running_ids().for_each(|id| id.signal(Signal::KILL)),
                AlarmEvent::RunCommand { line, ranks } => {
                    start_command(line, &pipeline.sinks.run().job, ranks)
                }
                AlarmEvent::Changed => {
                    let ages =
                        self.stalls.iter().filter(|it| it.is_stuck).map(|it| it.wait.call.seconds);
                    let since =
                        ages.reduce(f64::min).map(|age| now.wall.shifted(-(age * 1e9) as i64));
                    let lines = since
                        .map(|since| pipeline.sinks.stacks.note_stuck(since))
                        .unwrap_or_default();
                    if !lines.is_empty() && !self.alarm.is_silenced() {
                        say("the ranks' stacks, from the outermost function inward:");
                        lines.iter().for_each(|line| say(format_args!("  {line}")));
                    }
                }
            }
        }
        let has_changed = events.contains(&AlarmEvent::Changed);
        self.stall_changes += u64::from(has_changed);
        has_changed
    }

    /// Tells the other nodes of a suspended rank here, and keeps one there from making ranks here stuck.
    fn share_suspensions(&mut self, running: &[RankActivity], now: Now) -> Option<()> {
        let pipeline = &mut self.agent.pipeline;
        let limit = pipeline.settings.stuck_after.0.filter(|_| pipeline.spans_nodes())?;
        let is_suspended = running.iter().any(|it| it.suspended_seconds > Some(0.0));
        let longest_wait = running
            .iter()
            .filter(|it| it.wait.is_some())
            .map(|it| it.idle_seconds)
            .fold(0.0, f64::max);
        let remote = self.notice.as_mut()?.exchange(is_suspended, longest_wait, limit, now.wall)?;
        let start = now.ticks.since(pipeline.clock.rate().ticks(remote.as_secs_f64()));
        pipeline.add_remote_suspension(start..now.ticks);
        Some(())
    }

    fn listen(&mut self, timeout: Duration) {
        let Some(event) = self.control.next(timeout) else { return };
        let now = self.agent.now();
        match event {
            Event::Changed(settings) => {
                self.agent.pipeline.begin_settings_change(*settings, now);
                // Only once all ranks record by both settings is a step that begins later sure to be whole.
                let now = self.agent.now();
                self.agent.pipeline.finish_settings_change(now);
                // Even a short-lived setting is to show in the metrics.
                self.agent.export_metrics(&self.stalls);
            }
            Event::StatusRequested(request) => {
                self.control.answer(request, self.agent.pipeline.status(now))
            }
            Event::DigestRequested(request) => self.digest_requests.push(request),
        }
    }

    /// Whether no process that has a buffer is alive.
    pub fn is_deserted(&self) -> bool {
        self.discovery.is_empty()
    }

    pub fn state(&mut self) -> NodeState {
        let now = self.agent.now();
        self.agent.pipeline.state(&self.stalls, now)
    }

    pub fn samples(&self) -> NodeSamples {
        self.agent.pipeline.sinks.samples()
    }

    pub fn status(&mut self) -> Status {
        let now = self.agent.now();
        self.agent.pipeline.status(now)
    }

    pub fn has_running_ranks(&self) -> bool {
        self.agent.pipeline.has_running_ranks()
    }

    /// This node's share of the ranks, once it has had a launch with ranks on other nodes.
    pub fn share_of_job(&self) -> Option<f64> {
        self.agent.pipeline.share_of_job()
    }

    /// Whether anybody would get a verdict while the job runs.
    pub fn exports_verdicts(&self) -> bool {
        let exporter = &self.agent.pipeline.sinks.exporter;
        [export::Signal::Metrics, export::Signal::Logs].iter().any(|it| exporter.has_endpoint(*it))
    }

    pub fn set_verdict(&mut self, verdict: Verdict) {
        let now = self.agent.now();
        if self.agent.pipeline.sinks.set_verdict(verdict, now.wall) {
            self.agent.export_metrics(&self.stalls);
        }
    }

    /// The alarm treats these ranks as it does those in a cycle on this node.
    pub fn set_job_deadlock(&mut self, ranks: Ranges) {
        self.alarm.job_deadlock = ranks;
    }

    /// Tells `top` where this node's digest is, beside those of the others.
    pub fn set_digest_file(&mut self, path: &Path) {
        self.control.digest_file = path.to_str().map(Into::into);
    }

    /// See [`Agent::finish`].
    pub fn finish(mut self, exit_code: Option<i32>) -> Ending {
        let now = self.agent.now();
        self.update_processes(now);
        let events = self.discovery.attach_all(now.wall);
        self.apply(events);
        self.control.stop();
        self.notice.into_iter().for_each(SuspensionNotice::stop);
        self.agent.finish(exit_code)
    }
}

/// Runs the command of `--on-stuck`, without waiting for it.
fn start_command(line: &str, job: &str, ranks: &StuckRanks) {
    let mut command = Command::new("sh");
    command.args(["-c", line]).stdin(Stdio::null()).stdout(std::io::stderr());
    command.env("RANKSPAN_JOB", job).env("RANKSPAN_STUCK_RANKS", ranks.stuck.to_string());
    command.env("RANKSPAN_DEADLOCKED_RANKS", ranks.deadlocked.to_string());
    std::thread::spawn(move || match command.status() {
        Ok(status) if status.success() => {}
        Ok(status) => say(format_args!("the command of --on-stuck failed ({status})")),
        Err(error) => say(format_args!("cannot run the command of --on-stuck: {error}")),
    });
}

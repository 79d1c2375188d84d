//! Tells the job's owner of stuck ranks, and does what `--on-stuck` says.

use super::Stall;
use crate::agent::process::{Process, Target};
use crate::export::resource::Run;
use crate::model::settings::{OnStuck, Settings};
use crate::model::{ranges::Ranges, say};
use rustix::process::Signal;
use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// So that neither a large job nor one that is often slow fills its log.
const MOST_LINES: usize = 12;
const MOST_REPORTS: u32 = 20;
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

/// The stuck ranks, and those of them in a deadlock.
type Picture = [Ranges; 2];

#[derive(Default)]
pub struct Alarm {
    seen: Picture,
    told: Picture,
    /// The ranks that have been reported as suspended for long.
    suspended: Ranges,
    reports: u32,
    /// Whether `--on-stuck` has acted since the ranks got stuck.
    has_acted: bool,
    aborted: Option<Instant>,
}

impl Alarm {
    /// `running` are all processes that are alive on this node. Says whether there was news.
    pub fn consider(
        &mut self,
        stalls: &[Stall],
        running: &[&Process],
        settings: &Settings,
        run: &Run,
    ) -> bool {
        self.report_suspended(running, settings);
        if self.aborted.is_some_and(|since| since.elapsed() > GRACE) {
            signal(running, Signal::KILL);
        }
        let ranks = |is: fn(&Stall) -> bool| {
            stalls.iter().filter(|stall| is(stall)).map(|stall| stall.rank).collect()
        };
        let picture = [ranks(|stall| stall.is_stuck), ranks(|stall| stall.is_deadlocked)];
        // Ranks get stuck a moment apart, so a picture is told once it has held for two looks.
        if std::mem::replace(&mut self.seen, picture) != self.seen || self.aborted.is_some() {
            return false;
        }
        let has_news = self.seen != self.told;
        if has_news {
            self.tell(stalls, running);
        }
        self.act(running, settings, run);
        has_news
    }

    fn tell(&mut self, stalls: &[Stall], running: &[&Process]) {
        let earlier = std::mem::replace(&mut self.told, self.seen.clone());
        let is_free =
            |rank| running.iter().any(|it| it.rank == rank) && !self.told[0].contains(rank);
        let freed = earlier[1].runs().iter().cloned().flatten().all(is_free);
        if freed && earlier[1].count() > 0 && self.reports < MOST_REPORTS {
            say(format_args!("{} went on, and had only been waiting for long", named(&earlier[1])));
        }
        self.reports += 1;
        match self.reports {
            ..=MOST_REPORTS => describe(stalls, &self.told[1]).into_iter().for_each(say),
            more if more == MOST_REPORTS + 1 => {
                say("further stuck ranks show only in `rankspan top` and the metrics")
            }
            _ => {}
        }
    }

    /// Ranks may wait long for others that still make calls, and that is no reason to end the job.
    fn act(&mut self, running: &[&Process], settings: &Settings, run: &Run) {
        let ([stuck, deadlocked], limit) = (&self.told, settings.stuck_after.0.unwrap_or_default());
        let is_active = |process: &&Process| process.idle_seconds < limit.as_secs_f64();
        let is_hung = deadlocked.count() > 0 || !running.iter().any(is_active);
        self.has_acted &= stuck.count() > 0;
        if stuck.count() == 0 || !is_hung || std::mem::replace(&mut self.has_acted, true) {
            return;
        }
        match &settings.on_stuck {
            OnStuck::Abort => {
                say("ending the job's ranks on this node, as --on-stuck says");
                signal(running, Signal::TERM);
                self.aborted = Some(Instant::now());
            }
            OnStuck::Command(line) => start(line, run, &self.told),
            _ => {}
        }
    }

    /// A job that hangs for a rank which somebody has stopped and forgotten raises no other alarm.
    fn report_suspended(&mut self, running: &[&Process], settings: &Settings) {
        let Some(limit) = settings.stuck_after.0 else { return };
        let long = running.iter().filter(|it| it.seconds_suspended_now() >= limit.as_secs_f64());
        let ranks = Ranges::from_iter(BTreeSet::from_iter(long.map(|process| process.rank)));
        let are_all_long = running.iter().all(|it| !it.is_suspended() || ranks.contains(it.rank));
        if are_all_long && ranks != self.suspended {
            if ranks.count() > self.suspended.count() {
                let verb = if ranks.count() == 1 { "is" } else { "are" };
                say(format_args!("{} {verb} suspended; the time is not counted", named(&ranks)));
            }
            self.suspended = ranks;
        }
    }
}

fn signal(running: &[&Process], signal: Signal) {
    running.iter().filter_map(|process| process.id).for_each(|id| id.signal(signal));
}

fn start(line: &str, run: &Run, [stuck, deadlocked]: &Picture) {
    let mut command = Command::new("sh");
    command.args(["-c", line]).stdin(Stdio::null()).stdout(std::io::stderr());
    command.env("RANKSPAN_JOB", &run.job).env("RANKSPAN_STUCK_RANKS", stuck.to_string());
    command.env("RANKSPAN_DEADLOCKED_RANKS", deadlocked.to_string());
    std::thread::spawn(move || match command.status() {
        Ok(status) if status.success() => {}
        Ok(status) => say(format_args!("the command of --on-stuck failed ({status})")),
        Err(error) => say(format_args!("cannot run the command of --on-stuck: {error}")),
    });
}

/// Ranks that wait alike share a line.
fn describe(stalls: &[Stall], deadlocked: &Ranges) -> Vec<String> {
    let mut alike: BTreeMap<String, (BTreeSet<u32>, f64)> = BTreeMap::new();
    for stall in stalls.iter().filter(|stall| stall.is_stuck) {
        let (ranks, least) = alike.entry(wait(stall)).or_insert((BTreeSet::new(), f64::MAX));
        ranks.insert(stall.rank);
        *least = least.min(stall.waiting.seconds);
    }
    if alike.is_empty() {
        return vec!["no rank is stuck any more".into()];
    }
    let mut groups = Vec::from_iter(alike);
    groups.sort_by_key(|(_, (ranks, _))| {
        (!ranks.iter().any(|rank| deadlocked.contains(*rank)), ranks.first().copied())
    });
    let more = groups.len().saturating_sub(MOST_LINES);
    let line = |(wait, (ranks, seconds)): (String, (BTreeSet<u32>, f64))| {
        let verb = if ranks.len() == 1 { "is" } else { "are" };
        format!("{} {verb} stuck for {seconds:.0} s {wait}", named(&ranks.into_iter().collect()))
    };
    let mut lines = Vec::from_iter(groups.into_iter().take(MOST_LINES).map(line));
    lines.extend(
        (more > 0)
            .then(|| format!("`rankspan top` shows the other stuck ranks, in {more} more places")),
    );
    lines.extend(match deadlocked.count() {
        0 => None,
        1 => Some(format!("deadlock: {} waits for itself", named(deadlocked))),
        _ => Some(format!("deadlock: {} wait for each other", named(deadlocked))),
    });
    lines
}

fn wait(stall: &Stall) -> String {
    let (waiting, awaited) = (&stall.waiting, Ranges::from_iter(stall.awaited.iter().copied()));
    let how = if waiting.is_polling { "polling with" } else { "in" };
    let place =
        waiting.site.location.short().map(|place| format!(" at {place}")).unwrap_or_default();
    let whom = match (&waiting.target, awaited.count()) {
        (_, 0) => String::new(),
        (Target::Gathering(_), 1) => format!("; {} has not come", named(&awaited)),
        (Target::Gathering(_), _) => format!("; {} have not come", named(&awaited)),
        _ => format!(", waiting for {}", named(&awaited)),
    };
    format!("{how} {}{place}{whom}", waiting.site.operation.name)
}

fn named(ranks: &Ranges) -> String {
    format!("rank{} {ranks}", if ranks.count() == 1 { "" } else { "s" })
}

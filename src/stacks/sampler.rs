//! The thread that takes the samples. It reads ranks' files and memory, so it may block for long.

use super::process::{Node, ProcessSampler};
use super::{blocked, rate, sample::Sample, target::Target};
use crate::model::settings::Stacks;
use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender, TrySendError};
use std::time::{Duration, Instant};

const QUEUED_ROUNDS: usize = 1 << 10;
const LONGEST_SLEEP_SECONDS: f64 = 1.0;
/// How long the agent waits for the last samples.
const FINISH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Sampler {
    commands: Option<Sender<Command>>,
    rounds: Receiver<Round>,
}

#[derive(Default)]
pub struct Round {
    pub samples: Vec<Sample>,
    /// Ranks, each with a number of samples that were taken and could not be read in time.
    pub lost: Vec<(u32, u64)>,
}

enum Command {
    /// The number is the caller's key for the process.
    Watch(u64, Target),
    Forget(u64),
    Set(Stacks),
}

struct Worker {
    setting: Stacks,
    /// Each with the time at which it came. They have no sampler while the setting is `off`.
    targets: BTreeMap<u64, (Target, Instant)>,
    processes: BTreeMap<u64, ProcessSampler>,
    node: Node,
    outbox: SyncSender<Round>,
}

impl Sampler {
    pub fn start(setting: Stacks) -> Self {
        let ((commands, inbox), (outbox, rounds)) =
            (mpsc::channel(), mpsc::sync_channel(QUEUED_ROUNDS));
        // Without the thread there are no samples, and all else goes on.
        let _ = std::thread::Builder::new()
            .name("stacks".into())
            .spawn(move || Worker::new(setting, outbox).run(&inbox));
        Self { commands: Some(commands), rounds }
    }

    fn send(&self, command: Command) {
        self.commands.as_ref().and_then(|commands| commands.send(command).ok());
    }

    /// Call it again when the process's rank or its driving thread changes.
    pub fn watch(&self, process: u64, target: Target) {
        self.send(Command::Watch(process, target));
    }

    pub fn forget(&self, process: u64) {
        self.send(Command::Forget(process));
    }

    pub fn set(&self, setting: Stacks) {
        self.send(Command::Set(setting));
    }

    /// The rounds that have ended since the last call.
    pub fn rounds(&self) -> impl Iterator<Item = Round> {
        self.rounds.try_iter()
    }

    /// Stops sampling, and gives the last rounds.
    pub fn finish(&mut self) -> impl Iterator<Item = Round> {
        let deadline = Instant::now() + FINISH_TIMEOUT;
        self.commands = None;
        std::iter::from_fn(move || {
            self.rounds.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
        })
    }
}

impl Worker {
    fn new(setting: Stacks, outbox: SyncSender<Round>) -> Self {
        let (binaries, samples, lost, reported) = Default::default();
        let (stack_copy, lockable_bytes) = (vec![0; blocked::COPY_BYTES], rate::lockable_bytes());
        let node =
            Node { binaries, stack_copy, threads: 0, lockable_bytes, samples, lost, reported };
        Self { setting, targets: BTreeMap::new(), processes: BTreeMap::new(), node, outbox }
    }

    fn run(mut self, inbox: &Receiver<Command>) {
        let (mut last_round, mut sleep) = (Instant::now(), Duration::MAX);
        loop {
            match inbox.recv_timeout(sleep.saturating_sub(last_round.elapsed())) {
                Ok(command) => {
                    if self.processes.is_empty() {
                        last_round = Instant::now();
                    }
                    self.apply(command);
                    sleep = sleep.min(self.sleep_time());
                }
                Err(RecvTimeoutError::Timeout) => {
                    // A far longer time means that the job was suspended, and the agent with it.
                    let passed = std::mem::replace(&mut last_round, Instant::now()).elapsed();
                    let most = sleep.saturating_mul(2).saturating_add(Duration::from_millis(100));
                    self.round(passed.min(most).as_secs_f64(), sleep.as_secs_f64() / 2.0);
                    sleep = self.sleep_time();
                }
                Err(RecvTimeoutError::Disconnected) => break,
            }
            self.publish();
        }
        self.processes.values_mut().for_each(|process| process.drain(&mut self.node));
        self.publish();
        // Closing an event takes a moment, for which the agent need not wait.
        drop(self.outbox);
    }

    /// It varies, so that the looks do not fall into step with a program's own period.
    fn sleep_time(&self) -> Duration {
        let shortest =
            self.processes.values().map(ProcessSampler::interval_seconds).reduce(f64::min);
        let vary =
            |seconds: f64| seconds.min(LONGEST_SLEEP_SECONDS) * (0.75 + fastrand::f64() / 2.0);
        shortest.map_or(Duration::MAX, |seconds| Duration::from_secs_f64(vary(seconds)))
    }

    fn apply(&mut self, command: Command) {
        match command {
            Command::Watch(key, target) => {
                self.stop(key);
                let since = self.targets.get(&key).map_or_else(Instant::now, |(_, since)| *since);
                self.targets.insert(key, (target, since));
                self.start(key);
            }
            Command::Forget(key) => {
                self.stop(key);
                self.targets.remove(&key);
            }
            Command::Set(setting) if setting != self.setting => {
                self.setting = setting;
                for key in Vec::from_iter(self.targets.keys().copied()) {
                    self.stop(key);
                    self.start(key);
                }
            }
            Command::Set(_) => {}
        }
    }

    fn start(&mut self, key: u64) -> Option<()> {
        let (target, since) = self.targets.get(&key)?;
        let age_seconds = since.elapsed().as_secs_f64();
        let rate = rate::rate(self.setting, age_seconds, self.node.threads + 1)?;
        let mut process = ProcessSampler::new(target.clone(), age_seconds);
        self.node.threads += 1;
        process.advance(0.0, f64::INFINITY, rate, &mut self.node);
        self.processes.insert(key, process);
        Some(())
    }

    fn stop(&mut self, key: u64) {
        if let Some(mut process) = self.processes.remove(&key) {
            process.drain(&mut self.node);
            self.node.threads = self.node.threads.saturating_sub(process.thread_count());
        }
    }

    fn round(&mut self, seconds: f64, slack_seconds: f64) {
        self.node.threads = self.processes.values().map(ProcessSampler::thread_count).sum();
        for process in self.processes.values_mut() {
            let rate = rate::rate(self.setting, process.age_seconds, self.node.threads);
            rate.inspect(|rate| process.advance(seconds, slack_seconds, *rate, &mut self.node));
        }
    }

    fn publish(&mut self) {
        let Node { samples, lost, .. } = &mut self.node;
        samples.retain(|sample| sample.seconds > 0.0);
        if samples.is_empty() {
            return;
        }
        let round = Round { samples: std::mem::take(samples), lost: std::mem::take(lost) };
        if let Err(TrySendError::Full(round)) = self.outbox.try_send(round) {
            let mut counts: BTreeMap<u32, u64> = BTreeMap::new();
            let all = round.samples.iter().map(|sample| (sample.rank, 1)).chain(round.lost);
            all.for_each(|(rank, count)| *counts.entry(rank).or_default() += count);
            lost.extend(counts);
        }
    }
}

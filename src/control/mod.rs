//! Changes a running job's settings, and answers questions about it.
//!
//! ```text
//! ctl, top ─► client ─► service ─┬─────────────────────────┐
//!                                └► relay ─► other nodes ──┤
//! rankspan.toml ─► file ───────────────────────────────────┼─► Change ─► schedule ─► the agent
//! Jaeger ─► jaeger ────────────────────────────────────────┘
//! ```
//!
//! Each source has a thread or task of its own, so a file system or a server that hangs stops nothing else.

pub mod client;
mod file;
mod jaeger;
mod relay;
mod schedule;
mod service;

/// Generated ahead of time, so that installing need not compile the generator. A test keeps it current.
#[allow(missing_docs, clippy::all, reason = "it is generated")]
pub mod proto {
    include!("../../proto/control.rs");
}

pub use file::SettingsFile;
pub use jaeger::standard_sampler;
pub use schedule::Change;

use crate::export::{pacing::Access, resource::Run};
use crate::model::{say, settings::Settings};
use relay::Relay;
use schedule::Schedule;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// How often a small job reads the file and the relay. File notification does not cross nodes.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

pub struct Control {
    inbox: Receiver<Message>,
    outbox: Sender<Message>,
    schedule: Schedule,
    in_force: Settings,
    run: Run,
    relay: Option<Relay>,
    follows_jaeger: bool,
    pub digest_file: Option<String>,
}

enum Message {
    Change(Change),
    Get(oneshot::Sender<proto::Settings>),
    Status(StatusRequest),
    Digest(DigestRequest),
}

pub enum Event {
    Changed(Box<Settings>),
    /// A client wants the ranks' status. Reply with [`Control::answer`].
    StatusRequested(StatusRequest),
    DigestRequested(DigestRequest),
}

pub struct StatusRequest(oneshot::Sender<proto::Status>);

pub struct DigestRequest(oneshot::Sender<proto::Digest>);

impl DigestRequest {
    pub fn answer(self, parts: Vec<Vec<u8>>) {
        let _ = self.0.send(proto::Digest { parts });
    }
}

impl Control {
    /// The socket goes into `private`. `shared` is a folder that all of the job's nodes see.
    pub fn start(
        run: &Run,
        settings: &Settings,
        file: SettingsFile,
        private: &Path,
        shared: Option<PathBuf>,
    ) -> Self {
        let (outbox, inbox) = mpsc::channel();
        let relay = shared.map(|folder| Relay::new(folder, &run.id));
        if let Err(error) = service::start(private, outbox.clone(), relay.clone()) {
            say(format_args!("`ctl` and `top` will not find this job: {error}"));
        }
        let (mut edits, mut relayed) = (file.watch(settings), relay.clone());
        spawn_poller(&outbox, Access::SettingsFile, move || Vec::from_iter(edits.next_change()));
        spawn_poller(&outbox, Access::Relay, move || {
            relayed.as_mut().map(Relay::new_changes).unwrap_or_default()
        });
        let (schedule, in_force) = (Schedule::new(settings.clone()), settings.clone());
        Self {
            inbox,
            outbox,
            schedule,
            in_force,
            run: run.clone(),
            relay,
            follows_jaeger: false,
            digest_file: None,
        }
    }

    /// Begins to poll for sampling strategies, if that is wanted, once the service's name is known.
    pub fn follow_jaeger(&mut self, service_name: impl FnOnce() -> Option<String>) {
        if let Some(url) = self.in_force.strategies.0.as_ref().filter(|_| !self.follows_jaeger)
            && let Some(service) = service_name()
        {
            self.follows_jaeger = true;
            jaeger::follow(url.clone(), service, self.outbox.clone());
        }
    }

    /// Waits up to `timeout` for a change of the settings or a request.
    pub fn next(&mut self, timeout: Duration) -> Option<Event> {
        match self.inbox.recv_timeout(timeout) {
            Ok(Message::Status(request)) => return Some(Event::StatusRequested(request)),
            Ok(Message::Digest(request)) => return Some(Event::DigestRequested(request)),
            Ok(Message::Get(reply)) => _ = reply.send(self.describe()),
            Ok(Message::Change(change)) => self.schedule.add(change),
            Err(_) => {}
        }
        self.in_force =
            self.schedule.take_update().filter(|settings| *settings != self.in_force)?;
        Some(Event::Changed(self.in_force.clone().into()))
    }

    pub fn answer(&self, request: StatusRequest, status: proto::Status) {
        let (settings, digest_file) = (Some(self.describe()), self.digest_file.clone());
        let _ = request.0.send(proto::Status { settings, digest_file, ..status });
    }

    fn describe(&self) -> proto::Settings {
        let values = crate::model::settings::Key::live()
            .map(|key| (key.name.into(), self.in_force.get(key)));
        proto::Settings {
            job: self.run.job.clone(),
            run: self.run.id.clone(),
            values: values.collect(),
            seconds_left: self
                .schedule
                .times_left()
                .map(|(key, left)| (key.name.into(), left.as_secs_f64()))
                .collect(),
        }
    }

    /// Removes the job's relayed changes. Call it when the job has ended.
    pub fn stop(self) {
        self.relay.into_iter().for_each(Relay::clear);
    }
}

fn spawn_poller(
    outbox: &Sender<Message>,
    access: Access,
    mut look: impl FnMut() -> Vec<Change> + Send + 'static,
) {
    let outbox = outbox.clone();
    std::thread::spawn(move || {
        while look().into_iter().all(|change| outbox.send(Message::Change(change)).is_ok()) {
            // The interval is asked for again and again, since it falls as a node's ranks start.
            let began = Instant::now();
            while began.elapsed() < access.interval() {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
    });
}

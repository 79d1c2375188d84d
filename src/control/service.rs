//! The gRPC service of `proto/control.proto`, on a socket that only the job's owner can open.

use super::proto::control_server::{Control, ControlServer};
use super::proto::{
    Digest, GetDigestRequest, GetRequest, SetRequest, SetResponse, Settings, Status, WatchRequest,
};
use super::{Change, DigestRequest, Message, Relay, StatusRequest};
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::mpsc::Sender;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::{ReceiverStream, UnixListenerStream};
use tonic::{Request, Response};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

type Answer<T> = Result<Response<T>, tonic::Status>;

#[derive(Clone)]
struct Service {
    agent: Sender<Message>,
    relay: Option<Relay>,
}

/// The socket in an open folder. The folder's own path may be longer than a socket's can be.
pub(super) fn socket_in(folder: &File) -> String {
    format!("/proc/self/fd/{}/control", folder.as_raw_fd())
}

pub fn start(folder: &Path, agent: Sender<Message>, relay: Option<Relay>) -> io::Result<()> {
    let folder = File::open(folder)?;
    let path = socket_in(&folder);
    // An agent that was killed leaves its socket behind.
    let _ = fs::remove_file(&path);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { tokio::net::UnixListener::bind(&path) })?;
    // Nobody else can enter the folder meanwhile.
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    let serve = async move {
        let service = ControlServer::new(Service { agent, relay });
        tonic::transport::Server::builder()
            .serve_with_incoming(service, UnixListenerStream::new(listener))
            .await
    };
    std::thread::Builder::new()
        .name("control".into())
        .spawn(move || runtime.block_on(serve))
        .map(drop)
}

impl Service {
    async fn ask<T>(
        &self,
        message: impl FnOnce(oneshot::Sender<T>) -> Message,
    ) -> Result<T, tonic::Status> {
        let (reply, answer) = oneshot::channel();
        let _ = self.agent.send(message(reply));
        answer.await.map_err(|_| tonic::Status::unavailable("the job has ended"))
    }
}

fn duration(seconds: f64) -> Result<Duration, tonic::Status> {
    let positive = Duration::try_from_secs_f64(seconds).ok().filter(|duration| !duration.is_zero());
    positive.ok_or_else(|| {
        tonic::Status::invalid_argument(format!("{seconds} is not a positive number of seconds"))
    })
}

#[tonic::async_trait]
impl Control for Service {
    type WatchStream = ReceiverStream<Result<Status, tonic::Status>>;

    async fn get(&self, _: Request<GetRequest>) -> Answer<Settings> {
        self.ask(Message::Get).await.map(Response::new)
    }

    async fn set(&self, request: Request<SetRequest>) -> Answer<SetResponse> {
        let SetRequest { values, seconds } = request.into_inner();
        let (values, lasts) = (BTreeMap::from_iter(values), seconds.map(duration).transpose()?);
        let change =
            Change::new(values.iter().map(|(key, value)| (key.as_str(), value.as_str())), lasts);
        let _ = self.agent.send(Message::Change(change.map_err(tonic::Status::invalid_argument)?));
        let relay = self.relay.clone().ok_or("the nodes have no shared folder".to_owned());
        let relayed = tokio::task::spawn_blocking(move || relay?.publish(values, lasts)).await;
        let not_relayed = relayed.unwrap_or_else(|error| Err(error.to_string())).err();
        // The agent takes its messages in order, so the change is in force once this is answered.
        let settings = Some(self.ask(Message::Get).await?);
        Ok(Response::new(SetResponse { settings, not_relayed }))
    }

    async fn get_digest(&self, _: Request<GetDigestRequest>) -> Answer<Digest> {
        self.ask(|reply| Message::Digest(DigestRequest(reply))).await.map(Response::new)
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Answer<Self::WatchStream> {
        let interval = duration(request.get_ref().seconds.unwrap_or(1.0))?.max(SHORTEST_INTERVAL);
        let (service, (sender, stream)) = (self.clone(), mpsc::channel(1));
        tokio::spawn(async move {
            while let Ok(status) = service.ask(|reply| Message::Status(StatusRequest(reply))).await
                && sender.send(Ok(status)).await.is_ok()
            {
                tokio::time::sleep(interval).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

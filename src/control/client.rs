//! Talks to the agent of one run on this node.

use super::proto::control_client::ControlClient;
use super::proto::{
    GetDigestRequest, GetRequest, SetRequest, SetResponse, Settings, Status, WatchRequest,
};
use super::service::socket_in;
use anyhow::{Result, anyhow};
use std::path::{Path, PathBuf};
use std::{fs::File, time::Duration};
use tokio::runtime::Runtime;
use tonic::transport::{Channel, Endpoint};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Client {
    /// The job's settings when the client connected.
    pub settings: Settings,
    /// The run's folder in shared memory.
    pub path: PathBuf,
    stub: ControlClient<Channel>,
    runtime: Runtime,
    /// The socket's path goes through this descriptor, so it must stay open.
    _folder: File,
}

impl Client {
    pub fn connect(path: &Path) -> Result<Self> {
        let (folder, runtime) = (
            File::open(path)?,
            tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        );
        let endpoint = Endpoint::from_shared(format!("unix://{}", socket_in(&folder)))?
            .timeout(REQUEST_TIMEOUT);
        let mut stub = ControlClient::new(runtime.block_on(endpoint.connect())?)
            .max_decoding_message_size(usize::MAX);
        let settings = runtime.block_on(stub.get(GetRequest {})).map_err(explain)?.into_inner();
        Ok(Self { settings, path: path.into(), stub, runtime, _folder: folder })
    }

    pub fn set(
        &mut self,
        values: &[(String, String)],
        lasts: Option<Duration>,
    ) -> Result<SetResponse> {
        let request = SetRequest {
            values: values.iter().cloned().collect(),
            seconds: lasts.map(|time| time.as_secs_f64()),
        };
        Ok(self.runtime.block_on(self.stub.set(request)).map_err(explain)?.into_inner())
    }

    /// The encoded parts of this node's digest.
    pub fn digest(&mut self) -> Result<Vec<Vec<u8>>> {
        let answer = self.runtime.block_on(self.stub.get_digest(GetDigestRequest {}));
        Ok(answer.map_err(explain)?.into_inner().parts)
    }

    /// A status now, and then one a second until the job ends.
    pub fn watch(mut self) -> Result<impl Iterator<Item = Status> + Send> {
        let mut stream = self
            .runtime
            .block_on(self.stub.watch(WatchRequest::default()))
            .map_err(explain)?
            .into_inner();
        Ok(std::iter::from_fn(move || {
            let this = &self;
            this.runtime.block_on(stream.message()).ok()?
        }))
    }
}

fn explain(status: tonic::Status) -> anyhow::Error {
    anyhow!("the job's agent could not do that: {}", status.message())
}

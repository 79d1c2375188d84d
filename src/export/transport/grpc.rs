//! OTLP over gRPC.

use super::{Accepted, Answer, Failure, FailureKind, root_cause};
use crate::export::{EncodedRequest, Signal, endpoint::Endpoint};
use bytes::{BufMut, Bytes};
use std::error::Error;
use tonic::codec::{Codec, CompressionEncoding, EncodeBuf, Encoder};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Code, Status, client::Grpc, metadata::MetadataMap, transport::Channel};
use tonic_prost::ProstDecoder;
use tonic_types::StatusExt;

pub struct Client {
    grpc: Grpc<Channel>,
    metadata: MetadataMap,
}

impl Client {
    pub fn new(endpoint: &Endpoint) -> anyhow::Result<Self> {
        let mut channel = Channel::from_shared(endpoint.url.origin().ascii_serialization())?;
        if endpoint.url.scheme() == "https" {
            channel = channel.tls_config(endpoint.tls.for_grpc())?;
        }
        let mut grpc = Grpc::new(channel.connect_lazy());
        if endpoint.gzip {
            grpc = grpc
                .send_compressed(CompressionEncoding::Gzip)
                .accept_compressed(CompressionEncoding::Gzip);
        }
        Ok(Self { grpc, metadata: MetadataMap::from_headers(endpoint.headers.clone()) })
    }

    pub async fn send(&self, request: &EncodedRequest) -> Result<Accepted, Failure> {
        let path = PathAndQuery::from_static(match request.signal {
            Signal::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            Signal::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
            Signal::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
            Signal::Profiles => {
                "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"
            }
        });
        let message = tonic::Request::from_parts(
            self.metadata.clone(),
            Default::default(),
            request.protobuf.clone(),
        );
        let mut grpc = self.grpc.clone();
        grpc.ready().await.map_err(|error| failure(&Status::from_error(error.into())))?;
        let answer = grpc.unary(message, path, Encoded).await.map_err(|status| failure(&status))?;
        Ok(answer.into_inner().into())
    }
}

fn failure(status: &Status) -> Failure {
    let hint = status.get_details_retry_info().map(|info| info.retry_delay);
    let kind = match status.code() {
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => FailureKind::Transient(hint.flatten()),
        Code::ResourceExhausted if hint.is_some() => FailureKind::Transient(hint.flatten()),
        // A status with a source error comes from tonic and means a broken connection. The receiver did
        // not send it.
        _ if status.source().is_some() => FailureKind::Transient(None),
        Code::Unimplemented => FailureKind::NotServed,
        _ => FailureKind::Refused,
    };
    let message = match status.source() {
        Some(cause) => root_cause(cause),
        None => format!("{:?}: {}", status.code(), status.message()),
    };
    Failure { message, kind }
}

/// Sends a message that is encoded already. The generated clients take theirs by value, so each try
/// would cost a deep copy.
struct Encoded;

impl Codec for Encoded {
    type Encode = Bytes;
    type Decode = Answer;
    type Encoder = Self;
    type Decoder = ProstDecoder<Answer>;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::default()
    }
}

impl Encoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&message);
        Ok(())
    }
}

//! An OTLP/HTTP receiver that answers as a test tells it to. It is for faults, and for seeing the wire.

use super::Telemetry;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use tiny_http::{Header, Response, Server};

/// Whether a job has findings may depend on the machine's load, so logs are accepted, and kept apart.
const LOGS: &str = "/v1/logs";

#[derive(Clone)]
pub struct Received {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub status: u16,
}

pub struct Receiver {
    pub url: String,
    server: Arc<Server>,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Receiver {
    pub fn accepting() -> Self {
        Self::answering(|_| (200, "{}".into()))
    }

    /// `answer` gives the status and JSON body for the request with this number.
    pub fn answering(answer: impl Fn(usize) -> (u16, String) + Send + 'static) -> Self {
        Self::start("content-type: application/json", true, answer)
    }

    /// The same for logs too, with this header in every answer.
    pub fn answering_with(
        header: &str,
        answer: impl Fn(usize) -> (u16, String) + Send + 'static,
    ) -> Self {
        Self::start(header, false, answer)
    }

    fn start(
        header: &str,
        accepts_logs: bool,
        answer: impl Fn(usize) -> (u16, String) + Send + 'static,
    ) -> Self {
        let own_header: Header = header.parse().unwrap();
        let (server, received) =
            (Arc::new(Server::http("127.0.0.1:0").unwrap()), Arc::<Mutex<Vec<_>>>::default());
        let (serving, log) = (server.clone(), received.clone());
        std::thread::spawn(move || {
            let mut numbers = 0..;
            for mut request in serving.incoming_requests() {
                let ((status, text), mut body) = match accepts_logs && request.url().ends_with(LOGS)
                {
                    true => ((200, "{}".into()), Vec::new()),
                    false => (answer(numbers.next().unwrap()), Vec::new()),
                };
                if request.as_reader().read_to_end(&mut body).is_err() {
                    continue;
                }
                let header = |header: &Header| {
                    (header.field.to_string().to_lowercase(), header.value.to_string())
                };
                let headers = request.headers().iter().map(header).collect();
                log.lock().unwrap().push(Received {
                    path: request.url().into(),
                    headers,
                    body,
                    status,
                });
                let _ = request.respond(
                    Response::from_string(text)
                        .with_status_code(status)
                        .with_header(own_header.clone()),
                );
            }
        });
        Self { url: format!("http://{}", server.server_addr()), server, received }
    }

    /// The options that send both signals here as JSON.
    pub fn options(&self) -> String {
        format!("--protocol http/json --endpoint {}", self.url)
    }

    pub fn received(&self) -> Vec<Received> {
        self.received
            .lock()
            .unwrap()
            .iter()
            .filter(|it| !it.path.ends_with(LOGS))
            .cloned()
            .collect()
    }

    pub fn logs(&self) -> Vec<Received> {
        self.received.lock().unwrap().iter().filter(|it| it.path.ends_with(LOGS)).cloned().collect()
    }

    /// The telemetry of the accepted requests, which must have come as `http/json`.
    pub fn telemetry(&self) -> Telemetry {
        let mut telemetry = Telemetry::default();
        for request in self.received().iter().filter(|request| request.status == 200) {
            telemetry.add(&serde_json::from_slice(&request.body).unwrap());
        }
        telemetry
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

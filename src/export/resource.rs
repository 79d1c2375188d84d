//! What names a run and its ranks in OpenTelemetry.

use super::pairs;
use crate::model::attributes::{Attribute, Value, integer, known};
use crate::model::{names, say, variable};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use std::collections::{BTreeMap, HashMap};

#[derive(Clone)]
pub struct Run {
    pub id: String,
    pub job: String,
    /// The user's resource attributes, and the scheduler's.
    attributes: BTreeMap<String, String>,
}

/// What an input does not say is `None`, and is left out.
#[derive(Clone, Default)]
pub struct RankIdentity {
    pub rank: u32,
    pub world_size: Option<u32>,
    pub pid: Option<u32>,
    pub program: Option<String>,
    pub host: Option<String>,
}

impl Run {
    pub fn new(id: String, job: Option<String>, allocation: Vec<(&'static str, String)>) -> Self {
        let given = pairs(&variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default())
            .unwrap_or_else(|| {
                say("ignoring OTEL_RESOURCE_ATTRIBUTES: write it as key=value,key=value");
                Vec::new()
            });
        let service = variable("OTEL_SERVICE_NAME").map(|name| (names::SERVICE_NAME.into(), name));
        let allocation = allocation.into_iter().map(|(key, value)| (key.into(), value));
        let owner = uzers::get_effective_username()
            .map(|name| (names::OWNER.into(), name.to_string_lossy().into_owned()));
        let attributes = allocation.chain(owner).chain(given).chain(service).collect();
        Self { job: job.unwrap_or_else(|| id.clone()), id, attributes }
    }

    /// The user who has started the run.
    pub fn owner(&self) -> Option<&str> {
        self.attributes.get(names::OWNER).map(String::as_str)
    }

    /// A rank's resource, each attribute made by `convert`.
    pub fn resource<T>(
        &self,
        identity: &RankIdentity,
        convert: impl Fn(Attribute<'_>) -> T,
    ) -> Vec<T> {
        let instance = format!("{}-{}", self.id, identity.rank);
        let defaults = known([
            (
                names::SERVICE_NAME,
                Some(Value::Text(identity.program.as_deref().unwrap_or(names::UNKNOWN_SERVICE))),
            ),
            (names::HOST, identity.host.as_deref().map(Value::Text)),
            (names::PID, integer(identity.pid)),
        ]);
        let given = self.attributes.iter().map(|(key, value)| (key.as_str(), Value::Text(value)));
        // These keep ranks and runs apart, so no variable may replace them.
        let fixed = known([
            (names::SERVICE_INSTANCE, Some(Value::Text(&instance))),
            (names::JOB, Some(Value::Text(&self.job))),
            (names::RUN, Some(Value::Text(&self.id))),
            (names::RANK, integer(Some(identity.rank))),
            (names::WORLD_SIZE, integer(identity.world_size)),
        ]);
        let merged: BTreeMap<_, _> = defaults.chain(given).chain(fixed).collect();
        merged.into_iter().map(convert).collect()
    }

    /// One text attribute of a rank's resource.
    pub fn attribute(&self, identity: &RankIdentity, key: &str) -> Option<String> {
        let wanted = |attribute: Attribute<'_>| match attribute {
            (name, Value::Text(text)) if name == key => Some(text.into()),
            _ => None,
        };
        self.resource(identity, wanted).into_iter().flatten().next()
    }
}

/// The trace that started this process, from `TRACEPARENT` and `TRACESTATE`.
pub fn inherited_context() -> opentelemetry::Context {
    let header = |name: &str| Some((name.to_lowercase(), variable(name)?));
    let headers: HashMap<_, _> =
        ["TRACEPARENT", "TRACESTATE"].into_iter().filter_map(header).collect();
    TraceContextPropagator::new().extract_with_context(&opentelemetry::Context::new(), &headers)
}

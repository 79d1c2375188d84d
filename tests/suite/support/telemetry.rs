//! OTLP/JSON read as plain JSON, so that the tests share no code with what they check.

use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Every value as text.
pub type Attributes = BTreeMap<String, String>;

#[derive(Default)]
pub struct Telemetry {
    pub spans: Vec<Span>,
    pub points: Vec<Point>,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub start: u64,
    pub end: u64,
    pub state: String,
    pub failed: bool,
    pub attributes: Attributes,
    pub resource: Attributes,
    /// The target span's id, and the link's attributes.
    pub links: Vec<(String, Attributes)>,
    pub linked_traces: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Point {
    pub metric: String,
    pub attributes: Attributes,
    pub time: u64,
    /// A histogram's count.
    pub value: f64,
    pub json: Value,
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn attributes(owner: &Value) -> Attributes {
    let value = |pair: &Value| text(pair["value"].as_object().unwrap().values().next().unwrap());
    let all: Attributes =
        list(&owner["attributes"]).map(|pair| (text(&pair["key"]), value(pair))).collect();
    assert_eq!(all.len(), list(&owner["attributes"]).count(), "a key stands twice in {owner}");
    all
}

impl Span {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.attributes.get(key).map(String::as_str)
    }

    pub fn rank(&self) -> u32 {
        self.resource["hpc.rank"].parse().unwrap()
    }

    /// The values of some attributes on one line, with `-` for a missing one.
    pub fn show(&self, keys: &str) -> String {
        Vec::from_iter(keys.split(' ').map(|key| self.get(key).unwrap_or("-"))).join(" ")
    }
}

impl Telemetry {
    pub fn of_folder(folder: &Path) -> Self {
        let mut telemetry = Self::default();
        super::folder::requests(folder).iter().for_each(|request| telemetry.add(request));
        telemetry
    }

    pub fn add(&mut self, request: &Value) {
        for group in list(&request["resourceSpans"]) {
            let resource = attributes(&group["resource"]);
            for span in list(&group["scopeSpans"]).flat_map(|scope| list(&scope["spans"])) {
                self.spans.push(Span {
                    name: text(&span["name"]),
                    trace: text(&span["traceId"]),
                    id: text(&span["spanId"]),
                    parent: text(&span["parentSpanId"]),
                    start: text(&span["startTimeUnixNano"]).parse().unwrap(),
                    end: text(&span["endTimeUnixNano"]).parse().unwrap(),
                    state: text(&span["traceState"]),
                    failed: span["status"]["code"] == 2,
                    attributes: attributes(span),
                    resource: resource.clone(),
                    links: list(&span["links"])
                        .map(|link| (text(&link["spanId"]), attributes(link)))
                        .collect(),
                    linked_traces: list(&span["links"]).map(|it| text(&it["traceId"])).collect(),
                });
            }
        }
        let scopes =
            list(&request["resourceMetrics"]).flat_map(|group| list(&group["scopeMetrics"]));
        for metric in scopes.flat_map(|scope| list(&scope["metrics"])) {
            for point in ["sum", "gauge", "exponentialHistogram"]
                .iter()
                .flat_map(|kind| list(&metric[kind]["dataPoints"]))
            {
                let value = ["asInt", "asDouble", "count"]
                    .iter()
                    .find_map(|key| text(&point[key]).parse().ok());
                self.points.push(Point {
                    metric: text(&metric["name"]),
                    attributes: attributes(point),
                    time: text(&point["timeUnixNano"]).parse().unwrap(),
                    value: value.unwrap(),
                    json: point.clone(),
                });
            }
        }
    }

    /// The spans of operations, by rank and then by start.
    pub fn calls(&self) -> Vec<&Span> {
        let mut calls: Vec<_> =
            self.spans.iter().filter(|span| span.get("hpc.category").is_some()).collect();
        calls.sort_by_key(|span| (span.rank(), span.start));
        calls
    }

    pub fn named(&self, name: &str) -> Vec<&Span> {
        self.calls().into_iter().filter(|span| span.name == name).collect()
    }

    #[track_caller]
    pub fn only(&self, name: &str) -> &Span {
        let [span] = self.named(name)[..] else {
            panic!("{} spans are named {name}", self.named(name).len())
        };
        span
    }

    pub fn by_id(&self, id: &str) -> &Span {
        self.spans
            .iter()
            .find(|span| span.id == id)
            .unwrap_or_else(|| panic!("no span has the id {id}"))
    }

    pub fn parent_name(&self, span: &Span) -> &str {
        &self.by_id(&span.parent).name
    }

    /// The root spans of steps, in order.
    pub fn steps(&self) -> Vec<&Span> {
        let mut roots: Vec<_> =
            self.spans.iter().filter(|span| span.get("hpc.step.number").is_some()).collect();
        roots.sort_by_key(|span| {
            (span.get("hpc.step.number").unwrap().parse::<u64>().unwrap(), span.end)
        });
        roots
    }

    pub fn in_trace_of(&self, root: &Span) -> Vec<&Span> {
        self.spans.iter().filter(|span| span.trace == root.trace).collect()
    }

    /// The last point of each series of a metric that matches `key=value key=value`.
    pub fn latest(&self, metric: &str, filter: &str) -> Vec<&Point> {
        let wanted: Vec<_> =
            filter.split_whitespace().map(|pair| pair.split_once('=').unwrap()).collect();
        let matches = |point: &&Point| {
            point.metric == metric
                && wanted.iter().all(|(key, value)| {
                    point.attributes.get(*key).is_some_and(|found| found == value)
                })
        };
        let mut points: Vec<_> = self.points.iter().filter(matches).collect();
        points.sort_by_key(|point| point.time);
        points
            .into_iter()
            .map(|point| (&point.attributes, point))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect()
    }

    pub fn total(&self, metric: &str, filter: &str) -> f64 {
        self.latest(metric, filter).iter().map(|point| point.value).sum()
    }

    pub fn count(&self, operation: &str) -> u64 {
        self.total("hpc.operations", &format!("hpc.operation.name={operation}")) as u64
    }

    /// All counts and bytes, without what differs between two exports of the same work.
    pub fn counters(&self) -> BTreeMap<String, u64> {
        let points = ["hpc.operations", "hpc.operation.io", "hpc.peer.io"]
            .map(|metric| self.latest(metric, ""));
        let line = |point: &Point| {
            let lasting = point
                .attributes
                .iter()
                .filter(|(key, _)| !matches!(key.as_str(), "hpc.job.id" | "hpc.run.id"));
            (format!("{} {:?}", point.metric, Vec::from_iter(lasting)), point.value as u64)
        };
        points.into_iter().flatten().map(line).collect()
    }

    /// Each call's rank, name and attributes, in order.
    pub fn outline(&self) -> Vec<String> {
        self.calls()
            .iter()
            .map(|span| format!("{} {} {:?}", span.rank(), span.name, span.attributes))
            .collect()
    }

    /// Ids are unique, each trace has one root, and every other span lies within a parent in its trace.
    #[track_caller]
    pub fn assert_whole_traces(&self) {
        let by_id: BTreeMap<_, _> = self.spans.iter().map(|span| (&span.id, span)).collect();
        assert_eq!(by_id.len(), self.spans.len(), "two spans have one id");
        let mut rooted = BTreeSet::new();
        for span in &self.spans {
            assert!(span.start <= span.end, "{span:?}");
            if span.parent.is_empty() {
                assert!(rooted.insert(&span.trace), "a second root: {span:?}");
                continue;
            }
            let parent = by_id.get(&span.parent).unwrap_or_else(|| panic!("no parent: {span:?}"));
            assert!(
                parent.trace == span.trace && parent.start <= span.start && span.end <= parent.end,
                "{span:?}\nin {parent:?}"
            );
        }
    }
}

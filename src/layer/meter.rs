//! The metrics of a process without an agent, counted through the global OpenTelemetry meter.

use super::Finished;
use crate::buffer::{SiteDescription, clock::Clock, local};
use crate::model::attributes::{Attribute, Location, Value};
use crate::model::names::{self, Metric};
use crate::model::{launcher, series, variable};
use opentelemetry::metrics::{AsyncInstrument, Counter, Histogram};
use opentelemetry::{KeyValue, global};
use std::sync::LazyLock;

pub fn key_value((key, value): Attribute<'_>) -> KeyValue {
    let key = key.to_owned();
    match value {
        Value::Integer(number) => KeyValue::new(key, number),
        Value::Float(number) => KeyValue::new(key, number),
        Value::Bool(truth) => KeyValue::new(key, truth),
        Value::Text(text) => KeyValue::new(key, text.to_owned()),
    }
}

pub struct Instruments {
    operations: Counter<u64>,
    time: Counter<f64>,
    io: Counter<u64>,
    duration: Histogram<f64>,
    size: Histogram<u64>,
    site_time: Counter<f64>,
    peer_io: Counter<u64>,
}

/// The job id of a process without an agent.
pub fn job_id() -> String {
    variable("RANKSPAN_JOB")
        .or_else(launcher::job_id)
        .unwrap_or_else(|| launcher::own_run_id().into())
}

/// The attributes of one data point of a rank.
fn point<'a>(rank: u64, own: impl IntoIterator<Item = Attribute<'a>>) -> Vec<KeyValue> {
    static JOB: LazyLock<String> = LazyLock::new(job_id);
    static HOST: LazyLock<Option<String>> = LazyLock::new(launcher::host_name);
    let common =
        series::common(&JOB, launcher::own_run_id(), HOST.as_deref(), rank.try_into().ok());
    common.map(key_value).chain(own.into_iter().map(key_value)).collect()
}

impl Instruments {
    pub fn new() -> Self {
        let meter = global::meter(names::SCOPE);
        macro_rules! described {
            ($kind:ident, $metric:expr) => {{
                let Metric { name, unit, description } = $metric;
                meter.$kind(name).with_unit(unit).with_description(description)
            }};
        }
        described!(f64_observable_counter, names::COMPUTE_TIME)
            .with_callback(observe_compute_time)
            .build();
        described!(f64_observable_gauge, names::PENDING_AGE)
            .with_callback(observe_pending_age)
            .build();
        Self {
            operations: described!(u64_counter, names::OPERATIONS).build(),
            time: described!(f64_counter, names::OPERATION_TIME).build(),
            io: described!(u64_counter, names::OPERATION_IO).build(),
            duration: described!(f64_histogram, names::OPERATION_DURATION).build(),
            size: described!(u64_histogram, names::OPERATION_SIZE).build(),
            site_time: described!(f64_counter, names::SITE_TIME).build(),
            peer_io: described!(u64_counter, names::PEER_IO).build(),
        }
    }

    pub fn count(&self, finished: &Finished<'_>, site: SiteDescription) {
        let Finished { writer, call, .. } = finished;
        let (rank, operation) = (writer.process.rank.get(), site.operation.attributes());
        let seconds = |ticks: u64| ticks as f64 * writer.buffer.seconds_per_tick();
        let of_operation = point(rank, operation);
        self.operations.add(1, &of_operation);
        if let Some(ticks) = finished.ticks {
            self.time.add(seconds(finished.own_ticks), &of_operation);
            self.duration.record(seconds(ticks), &of_operation);
            if let Some(location) = series::site_location(&Location::of(site.place)) {
                let attributes = point(rank, series::site_time(&site.operation, &location));
                self.site_time.add(seconds(finished.own_ticks), &attributes);
            }
        }
        let Some(bytes) = call.bytes else { return };
        self.size.record(bytes, &of_operation);
        if let Some(direction) = finished.site.direction().filter(|_| bytes > 0) {
            self.io.add(bytes, &point(rank, series::operation_io(&site.operation, direction)));
            if let Some(peer) = call.peer {
                self.peer_io.add(bytes, &point(rank, series::peer_io(peer, direction)));
            }
        }
    }
}

fn observe_compute_time(observer: &dyn AsyncInstrument<f64>) {
    let (writers, now) = (local::writers(), Clock::of_this_node().ticks());
    let Some(first) = writers.first() else { return };
    let inside =
        writers.iter().map(|writer| writer.buffer.ticks_in_runtime(now)).max().unwrap_or(0);
    let ticks = now.saturating_sub(first.process.started.get()).saturating_sub(inside);
    observer.observe(
        ticks as f64 * first.buffer.seconds_per_tick(),
        &point(first.process.rank.get(), []),
    );
}

fn observe_pending_age(observer: &dyn AsyncInstrument<f64>) {
    for writer in local::writers() {
        let (buffer, now) = (writer.buffer, Clock::of_this_node().ticks());
        let Some(call) = buffer.wait(now).map(|wait| wait.call) else { continue };
        let Some(operation) = buffer.site(call.site).and_then(|(id, ..)| buffer.operation(id))
        else {
            continue;
        };
        let age = now.saturating_sub(call.start) as f64 * buffer.seconds_per_tick();
        if let Some(attributes) = series::pending_age(&operation, call.peer, age) {
            observer.observe(age, &point(writer.process.rank.get(), attributes));
        }
    }
}

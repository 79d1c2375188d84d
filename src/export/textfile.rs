//! The newest metrics as a file in Prometheus's text format, for node_exporter's textfile collector.
//!
//! Names are those that Prometheus gives the same metrics when they come by OTLP. That format has
//! no exponential histograms, so they get a few fixed buckets.

use super::counts::Warnings;
use super::folder;
use super::latest_writer::LatestWriter;
use super::wire::metrics::{
    DataPointFlags, ExponentialHistogramDataPoint, Metric, NumberDataPoint, metric::Data,
    number_data_point::Value as Number,
};
use super::wire::{KeyValue, any_value::Value};
use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

const PREFIX: &str = "rankspan-";
/// A finished run's file stays this long at least, so that its last values are scraped.
const RETENTION: Duration = Duration::from_secs(600);
/// The buckets' bounds as powers of two, at which the exponential buckets have bounds too.
const SECONDS_BOUNDS: [i32; 7] = [-20, -16, -12, -8, -4, 0, 4];
const BYTES_BOUNDS: [i32; 7] = [4, 8, 12, 16, 20, 24, 28];

/// How long the job's end waits for the last write.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// The file is written on a thread of its own. If that is slow, a snapshot replaces the one that waits.
pub struct Textfile {
    current: Vec<Metric>,
    writer: LatestWriter<Vec<Metric>>,
    folder: PathBuf,
    warnings: Warnings,
}

/// A metric's two lines of description, and its values by name and labels.
type Family = (String, Vec<(String, f64)>);

impl Textfile {
    pub fn start(folder: &Path, writer: &str, warnings: Warnings) -> io::Result<Self> {
        let path = folder.join(format!("{PREFIX}{}.prom", folder::file_name(writer)));
        let (own_folder, own_warnings, mut is_first) = (folder.to_owned(), warnings.clone(), true);
        let writer = LatestWriter::start("textfile", move |metrics: Vec<Metric>| {
            if std::mem::take(&mut is_first) {
                remove_old_files(&own_folder);
            }
            if let Err(error) = replace(&own_folder, &path, &render(&metrics)) {
                own_warnings.note(explain(&own_folder, error.kind()));
            }
        })?;
        Ok(Self { current: Vec::new(), writer, folder: folder.into(), warnings })
    }

    pub fn add(&mut self, metrics: &[Metric]) {
        self.current.extend_from_slice(metrics);
    }

    /// Has the file replaced with what was added since the last flush.
    pub fn flush(&mut self) {
        if !self.current.is_empty() {
            self.writer.replace(std::mem::take(&mut self.current));
        }
    }

    pub fn finish(self) {
        if !self.writer.finish(LAST_WRITE_TIMEOUT) {
            self.warnings.note(explain(&self.folder, io::ErrorKind::TimedOut));
        }
    }
}

fn explain(folder: &Path, error: io::ErrorKind) -> String {
    format!(
        "cannot write in {} ({error}); name node_exporter's textfile folder in --textfile",
        folder.display()
    )
}

/// Replaces the file atomically, so that a scrape never sees half of it.
fn replace(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    // node_exporter runs as another user.
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.persist(path)?;
    Ok(())
}

/// Removes the textfiles of this user's earlier runs.
fn remove_old_files(folder: &Path) {
    let is_old = |found: fs::Metadata| {
        let age = found.modified().ok().and_then(|time| time.elapsed().ok());
        found.uid() == rustix::process::geteuid().as_raw() && age > Some(RETENTION)
    };
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(PREFIX) && name.ends_with(".prom") && entry.metadata().is_ok_and(is_old)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn render(metrics: &[Metric]) -> String {
    let mut families: BTreeMap<String, Family> = BTreeMap::new();
    for metric in metrics {
        let (unit, bounds) = match metric.unit.as_str() {
            "s" => ("_seconds", SECONDS_BOUNDS),
            "By" => ("_bytes", BYTES_BOUNDS),
            _ => ("", BYTES_BOUNDS),
        };
        let is_counter = matches!(&metric.data, Some(Data::Sum(sum)) if sum.is_monotonic);
        let name = format!(
            "{}{unit}{}",
            prometheus_name(&metric.name),
            if is_counter { "_total" } else { "" }
        );
        let (kind, values) = match &metric.data {
            Some(Data::Sum(sum)) if is_counter => ("counter", numbers(&name, &sum.data_points)),
            Some(Data::Sum(sum)) => ("gauge", numbers(&name, &sum.data_points)),
            Some(Data::Gauge(gauge)) => ("gauge", numbers(&name, &gauge.data_points)),
            Some(Data::ExponentialHistogram(of)) => {
                let values = of.data_points.iter().flat_map(|point| buckets(&name, point, bounds));
                ("histogram", values.collect())
            }
            _ => continue,
        };
        let heading = format!("# HELP {name} {}\n# TYPE {name} {kind}\n", metric.description);
        families.entry(name).or_insert((heading, Vec::new())).1.extend(values);
    }
    let mut text = String::new();
    for (heading, values) in families.into_values().filter(|(_, values)| !values.is_empty()) {
        text += &heading;
        text.extend(values.iter().map(|(series, value)| format!("{series} {value}\n")));
    }
    text
}

/// The last point of each series, since a new counter has a zero before it.
fn numbers(name: &str, points: &[NumberDataPoint]) -> Vec<(String, f64)> {
    let has_value =
        |point: &&NumberDataPoint| point.flags & DataPointFlags::NoRecordedValueMask as u32 == 0;
    let values = points.iter().filter(has_value).filter_map(|point| {
        let value = match point.value? {
            Number::AsInt(count) => count as f64,
            Number::AsDouble(value) => value,
        };
        Some((format!("{name}{{{}}}", labels(&point.attributes)), value))
    });
    BTreeMap::from_iter(values).into_iter().collect()
}

fn buckets(
    name: &str,
    point: &ExponentialHistogramDataPoint,
    bounds: [i32; 7],
) -> Vec<(String, f64)> {
    let labels = labels(&point.attributes);
    let up_to = |power: i32| {
        let indexed = point.positive.iter().flat_map(|of| (of.offset..).zip(&of.bucket_counts));
        // The bucket with an index ends at two to the power of (index + 1) / 2^scale.
        let below = indexed
            .filter(|(index, _)| f64::from(index + 1) <= f64::from(power) * 2f64.powi(point.scale));
        below.fold(point.zero_count, |sum, (_, count)| sum.saturating_add(*count))
    };
    let finite = bounds.map(|power| (2f64.powi(power).to_string(), up_to(power)));
    let all = finite.into_iter().chain([("+Inf".into(), point.count)]);
    all.map(|(bound, count)| (format!("{name}_bucket{{{labels},le=\"{bound}\"}}"), count as f64))
        .chain(point.sum.map(|sum| (format!("{name}_sum{{{labels}}}"), sum)))
        .chain([(format!("{name}_count{{{labels}}}"), point.count as f64)])
        .collect()
}

fn labels(attributes: &[KeyValue]) -> String {
    let label = |attribute: &KeyValue| {
        let value = match attribute.value.as_ref()?.value.as_ref()? {
            Value::StringValue(text) => {
                text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
            }
            Value::IntValue(number) => number.to_string(),
            Value::DoubleValue(number) => number.to_string(),
            Value::BoolValue(truth) => truth.to_string(),
            _ => return None,
        };
        Some(format!("{}=\"{value}\"", prometheus_name(&attribute.key)))
    };
    attributes.iter().filter_map(label).collect::<Vec<_>>().join(",")
}

fn prometheus_name(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

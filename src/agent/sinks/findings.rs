//! Sends each finding as a log record, when it first appears.

use super::resources::RankResources;
use crate::agent::data::{Finding, Verdict};
use crate::agent::time::Nanos;
use crate::export::Exporter;
use crate::export::wire::logs::{LogRecord, SeverityNumber};
use crate::export::wire::{self, AnyValue, any_value};
use crate::model::attributes::Value;
use crate::model::{names, series};
use std::collections::BTreeSet;

/// A job whose late rank keeps changing must not fill a log.
const MOST_RECORDS: usize = 256;

#[derive(Default)]
pub struct FindingLog {
    sent: BTreeSet<(&'static str, Option<u32>, Option<String>)>,
}

impl FindingLog {
    /// Says whether any finding was new.
    pub fn export(
        &mut self,
        verdict: &Verdict,
        Nanos(time): Nanos,
        resources: &RankResources,
        exporter: &mut Exporter,
    ) -> bool {
        let is_new = |it: &&Finding| {
            self.sent.len() < MOST_RECORDS
                && self.sent.insert((it.kind, it.rank, it.function.clone()))
        };
        let record = |Finding { kind, text, rank, function, gain_seconds }: &Finding| {
            let attributes = series::finding(kind, *rank, function.as_deref())
                .chain(series::common(&resources.run.job, &resources.run.id, None, None))
                .chain([(names::FINDING_LOSS.name, Value::Float(*gain_seconds))]);
            LogRecord {
                time_unix_nano: time,
                observed_time_unix_nano: time,
                severity_number: SeverityNumber::Warn.into(),
                event_name: names::FINDING_EVENT.into(),
                body: Some(AnyValue { value: Some(any_value::Value::StringValue(text.clone())) }),
                attributes: wire::key_values(attributes),
                ..LogRecord::default()
            }
        };
        let records = Vec::from_iter(verdict.findings.iter().filter(is_new).map(record));
        resources.first().inspect(|resource| exporter.logs(resource, &records));
        !records.is_empty()
    }
}

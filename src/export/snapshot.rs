//! Snapshots of metrics, each with all points of one moment, and which of them a live job's folder gets.

use super::EncodedRequest;
use super::wire::Resource;
use super::wire::metrics::{DataPointFlags, Metric, NumberDataPoint, metric::Data};
use crate::model::{hash, names};
use prost::Message;

/// The interval between stored snapshots is this part of the run's age, up to the longest interval.
const AGE_DIVISOR: u64 = 10;
/// An agent that is killed leaves totals that are at most this old.
const LONGEST_INTERVAL_NS: u64 = 60_000_000_000;

fn number_points(metric: &Metric) -> &[NumberDataPoint] {
    match &metric.data {
        Some(Data::Sum(sum)) => &sum.data_points,
        Some(Data::Gauge(gauge)) => &gauge.data_points,
        _ => &[],
    }
}

/// When the snapshot was taken, in nanoseconds since 1970.
pub fn time<'a>(metrics: impl Iterator<Item = &'a Metric>) -> u64 {
    let last_points = metrics.filter_map(|metric| number_points(metric).last());
    last_points.map(|point| point.time_unix_nano).max().unwrap_or(0)
}

/// A hash of where ranks are stuck and of the settings. The snapshots on both sides of a change
/// are always kept, since the last one of a stall holds its length.
pub fn state<'a>(metrics: impl Iterator<Item = &'a Metric>) -> u64 {
    let is_state = |name: &str| name == names::STUCK_TIME.name || name == names::SETTINGS.name;
    let points = metrics.filter(|metric| is_state(&metric.name)).flat_map(number_points);
    let current =
        points.filter(|point| point.flags & DataPointFlags::NoRecordedValueMask as u32 == 0);
    let attributes = current.flat_map(|point| &point.attributes);
    attributes.map(|attribute| hash::bytes(&attribute.encode_to_vec())).fold(0, hash::mix)
}

/// Passes snapshots on at an interval that grows with the run's age.
#[derive(Default)]
pub struct SnapshotSchedule {
    current: Vec<EncodedRequest>,
    /// A hash of the current snapshot's resources and their states.
    state: u64,
    /// The previous snapshot, if it was not passed on.
    skipped: Vec<EncodedRequest>,
    previous_state: u64,
    start: Option<u64>,
    next_due: u64,
}

impl SnapshotSchedule {
    /// A process that comes or goes changes the state too, so its last totals are never skipped.
    pub fn observe(&mut self, resource: &Resource, metrics: &[Metric]) {
        let resource = hash::bytes(&resource.encode_to_vec());
        self.state = self.state.wrapping_add(hash::mix(resource, state(metrics.iter())));
    }

    pub fn add(&mut self, request: EncodedRequest) {
        self.current.push(request);
    }

    /// Ends the current snapshot, and gives the requests that are to be stored now.
    pub fn end_snapshot(&mut self, has_job_ended: bool) -> Vec<EncodedRequest> {
        let (current, state) = (std::mem::take(&mut self.current), std::mem::take(&mut self.state));
        let Some(time) = current.iter().map(|request| request.latest).max() else {
            return if has_job_ended { std::mem::take(&mut self.skipped) } else { Vec::new() };
        };
        let has_changed = std::mem::replace(&mut self.previous_state, state) != state;
        let mut due = std::mem::take(&mut self.skipped);
        if !has_changed && !has_job_ended {
            due.clear();
            // A clock that has been set back must not hold snapshots up.
            if (1..=LONGEST_INTERVAL_NS).contains(&self.next_due.saturating_sub(time)) {
                self.skipped = current;
                return due;
            }
        }
        let age = time.saturating_sub(*self.start.get_or_insert(time));
        self.next_due = time.saturating_add(LONGEST_INTERVAL_NS.min(age / AGE_DIVISOR));
        due.extend(current);
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::Signal;

    /// The seconds of the stored snapshots of an hour that has one every five seconds.
    fn stored_seconds(state_at: impl Fn(u64) -> u64) -> Vec<u64> {
        let mut schedule = SnapshotSchedule::default();
        let stored = (0..=3600).step_by(5).flat_map(|second| {
            let (signal, latest) = (Signal::Metrics, second * 1_000_000_000);
            schedule.add(EncodedRequest { signal, items: 1, latest, protobuf: Default::default() });
            schedule.state = state_at(second);
            schedule.end_snapshot(second == 3600)
        });
        stored.map(|request| request.latest / 1_000_000_000).collect()
    }

    #[test]
    fn an_hour_leaves_under_ninety_snapshots_with_the_last_and_both_ends_of_a_stall() {
        let quiet = stored_seconds(|_| 0);
        assert!(quiet.len() < 90 && quiet.ends_with(&[3595, 3600]), "{quiet:?}");
        assert!(quiet.windows(2).all(|pair| (1..=60).contains(&(pair[1] - pair[0]))));
        let stalled = stored_seconds(|second| (2000..=2015).contains(&second).into());
        assert!([1995, 2000, 2015, 2020].iter().all(|second| stalled.contains(second)));
        assert!(!stalled.contains(&2005) && stalled.is_sorted_by(|a, b| a < b));
    }
}

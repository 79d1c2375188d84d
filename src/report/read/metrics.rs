//! Metric points to figures.
//!
//! Counters never fall, so a series' last value is its largest. The order of files and lines does
//! not matter, and neither does reading one twice.

use super::{attributes::Attributes, usage};
use crate::agent::data::Exit;
use crate::export::wire::metrics::{self as otlp, metric::Data, number_data_point::Value};
use crate::model::{Direction, names};
use crate::report::figures::{Cores, Death, Figures, OperationStats, Rank, Stuck, TINY_BYTES};
use crate::report::numbers::{raise, to_seconds, total};
use crate::report::site::Sites;
use std::rc::Rc;

/// What concerns the whole run goes to `figures`.
pub fn add(metric: &otlp::Metric, rank: &mut Rank, figures: &mut Figures) {
    match &metric.data {
        Some(
            Data::Sum(otlp::Sum { data_points, .. }) | Data::Gauge(otlp::Gauge { data_points }),
        ) => {
            for point in data_points {
                add_number(&metric.name, point, rank, figures);
            }
        }
        Some(Data::ExponentialHistogram(histogram)) => {
            for point in &histogram.data_points {
                add_histogram(&metric.name, point, rank, &mut figures.sites);
            }
        }
        _ => {}
    }
}

fn stats<'a>(
    rank: &'a mut Rank,
    sites: &mut Sites,
    of: Attributes<'_>,
) -> Option<&'a mut OperationStats> {
    Some(
        Rc::make_mut(&mut rank.operations)
            .entry(sites.shared(of.site(of.text(names::OPERATION)?)))
            .or_default(),
    )
}

fn direction(of: Attributes<'_>) -> Option<Direction> {
    Direction::BOTH.into_iter().find(|way| Some(way.name()) == of.text(names::DIRECTION))
}

fn add_number(
    name: &str,
    point: &otlp::NumberDataPoint,
    rank: &mut Rank,
    figures: &mut Figures,
) -> Option<()> {
    let value = match point.value? {
        Value::AsInt(number) => number as f64,
        Value::AsDouble(number) => number,
    };
    let has_ended = point.flags & otlp::DataPointFlags::NoRecordedValueMask as u32 != 0;
    if has_ended || !(0.0..=u64::MAX as f64).contains(&value) {
        return None;
    }
    let (of, count, time) = (Attributes(&point.attributes), value as u64, point.time_unix_nano);
    let is = |metric: &names::Metric| name == metric.name;
    // A point without a rank is a node's sum of what its ranks' own points say.
    of.integer::<u32>(names::RANK)?;
    let sites = &mut figures.sites;
    let mut site = || Some(sites.shared(of.site(of.text(names::OPERATION)?)));
    let is_overflow = of.is_true(names::OVERFLOW);

    if is(&names::OPERATIONS) {
        raise(rank.completions.entry(site()?).or_default(), (count, std::cmp::Reverse(time)));
        raise(&mut stats(rank, sites, of)?.count, count);
    } else if is(&names::OPERATION_TIME) {
        raise(&mut stats(rank, sites, of)?.seconds, value);
    } else if is(&names::OPERATION_IO) {
        raise(&mut stats(rank, sites, of)?.bytes[direction(of)? as usize], count);
    } else if is(&names::SITE_TIME) && is_overflow {
        raise(&mut rank.unplaced_seconds, value);
    } else if is(&names::SITE_TIME) {
        raise(Rc::make_mut(&mut rank.site_seconds).entry(site()?).or_default(), value);
    } else if is(&names::PEER_IO) && is_overflow {
        raise(&mut rank.unplaced_bytes, count);
    } else if is(&names::PEER_IO) {
        let channel = (of.integer(names::PEER)?, direction(of)?);
        raise(rank.peer_bytes.entry(channel).or_default(), count);
    } else if is(&names::SPANS_DROPPED) {
        raise(rank.dropped_spans.entry(of.text(names::DROP_REASON)?.into()).or_default(), count);
    } else if is(&names::LINKS_DROPPED) {
        raise(&mut rank.dropped_links, count);
    } else if is(&names::STEPS) {
        raise(&mut rank.steps, Some(count));
    } else if is(&names::CPU_TIME) {
        raise(&mut rank.cpu_seconds, Some(value));
    } else if is(&names::AGENT_CPU_TIME) {
        raise(&mut rank.agent_cpu_seconds, value);
    } else if is(&names::CONTEXT_SWITCHES) && of.text(names::SWITCH_TYPE) == Some("involuntary") {
        raise(&mut rank.forced_switches, Some(count));
    } else if is(&names::UNSEEN_LIBRARY) {
        rank.unseen_libraries.insert(of.text(names::LIBRARY)?.into());
    } else if is(&names::ALLOWED_CORES) && rank.cores.as_ref().is_none_or(|old| old.seen_at < time)
    {
        rank.cores = Some(Cores { list: of.text(names::CORE_LIST)?.into(), seen_at: time });
    } else if is(&names::STUCK_TIME) && rank.stuck.as_ref().is_none_or(|old| old.seen_at < time) {
        rank.stuck = Some(Box::new(Stuck {
            site: site()?,
            peer: of.integer(names::PEER),
            communicator: of.text(names::COMMUNICATOR).map(Into::into),
            awaited: of.text(names::AWAITED).and_then(|list| list.parse().ok()).unwrap_or_default(),
            is_deadlocked: of.is_true(names::DEADLOCK),
            tag: of.integer(names::TAG),
            message_communicator: of.text(names::MESSAGE_COMMUNICATOR).map(Into::into),
            has_recovered: false,
            seconds: value,
            seen_at: time,
        }));
    } else if is(&names::DEATH) {
        let signal = of.integer(names::EXIT_SIGNAL).map(Exit::Signal);
        let exit = signal.or(of.integer(names::EXIT_CODE).map(Exit::Code)).unwrap_or_default();
        let is_in_call = of.is_true(names::EXIT_IN_CALL);
        rank.death = Some(Death { time: value, exit, last_call: site(), is_in_call });
    } else if is(&names::SUSPENDED_TIME) {
        raise(&mut rank.suspended_seconds, value);
    } else if is(&names::PENDING_AGE) {
        raise(&mut rank.open_seconds, value);
    } else if is(&names::SETTINGS) {
        figures.sample = of.text("rankspan.sample").map(Into::into);
    } else if is(&names::COMPUTE_TIME) {
        let start = point.start_time_unix_nano.min(time);
        raise(&mut rank.compute_seconds, value);
        raise(&mut rank.elapsed_seconds, to_seconds(time - start));
        rank.history.add(time, value);
        figures.has_metrics = true;
    } else {
        usage::add(name, of, (time, value), rank);
    }
    Some(())
}

fn add_histogram(
    name: &str,
    point: &otlp::ExponentialHistogramDataPoint,
    rank: &mut Rank,
    sites: &mut Sites,
) -> Option<()> {
    let of = Attributes(&point.attributes);
    let stats = of.integer::<u32>(names::RANK).and_then(|_| stats(rank, sites, of))?;
    if name == names::OPERATION_DURATION.name {
        raise(&mut stats.longest_seconds, point.max.filter(|most| most.is_finite())?);
    } else if name == names::OPERATION_SIZE.name {
        raise(&mut stats.tiny, Some(count_up_to(point, TINY_BYTES as f64)));
    }
    Some(())
}

fn count_up_to(point: &otlp::ExponentialHistogramDataPoint, limit: f64) -> u64 {
    // Bucket `index` ends at `2 ^ ((index + 1) / 2 ^ scale)`.
    let first_too_large = limit.log2() * f64::from(point.scale).exp2();
    let counts = point.positive.iter().flat_map(|buckets| {
        buckets.bucket_counts.iter().take((first_too_large - f64::from(buckets.offset)) as usize)
    });
    total(counts.copied().chain([point.zero_count]))
}

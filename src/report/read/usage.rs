//! The points that tell of a rank's use of time, threads, memory and files.

use super::attributes::Attributes;
use crate::model::{Direction, TimeClass, names};
use crate::report::{figures::Rank, numbers::raise};

/// Of these only the latest value counts.
const GAUGES: [&names::Metric; 6] = [
    &names::WORKERS,
    &names::WORKER_TIME,
    &names::WORKER_WAIT_TIME,
    &names::MEMORY_GROWTH,
    &names::MEMORY_LEFT,
    &names::ALLOCATED_CORES,
];

pub fn add(
    name: &str,
    of: Attributes<'_>,
    (time, value): (u64, f64),
    rank: &mut Rank,
) -> Option<()> {
    let (is, count, usage) =
        (|metric: &names::Metric| name == metric.name, value as u64, &mut rank.usage);
    if let Some(gauge) = GAUGES.into_iter().find(|gauge| is(gauge)) {
        let latest = rank.gauge_times.entry(gauge.name).or_default();
        *latest = Some(time).filter(|time| time >= latest)?;
    }
    let way = || {
        Direction::BOTH
            .into_iter()
            .position(|way| Some(way.disk_name()) == of.text(names::DISK_DIRECTION))
    };
    if is(&names::TIME) {
        raise(&mut usage.seconds[TimeClass::named(of.text(names::TIME_CLASS)?)?], value);
    } else if is(&names::WORKERS) {
        usage.workers.count = count;
        usage.workers.is_openmp =
            of.text(names::RUNTIME) == Some(crate::model::Runtime::OpenMp.name());
    } else if is(&names::WORKER_TIME) {
        usage.workers.seconds = value;
    } else if is(&names::WORKER_WAIT_TIME) {
        usage.workers.cpu_wait_seconds = value;
    } else if is(&names::MEMORY_GROWTH) {
        usage.memory_growth = value;
    } else if is(&names::MEMORY_LEFT) {
        usage.memory_left = Some(count);
    } else if is(&names::ALLOCATED_CORES) {
        usage.allocated_cores = Some(value);
    } else if is(&names::LAUNCHED_ALONE) {
        usage.launched_alone = Some(value as u32);
    } else if is(&names::PEAK_MEMORY) {
        raise(&mut rank.peak_memory_bytes, Some(count));
    } else if is(&names::THREADS) {
        raise(&mut rank.threads, Some(count));
    } else if is(&names::IO_CALLS) {
        raise(&mut rank.io[way()?].calls, count);
    } else if is(&names::IO_BYTES) {
        raise(&mut rank.io[way()?].bytes, count);
    }
    Some(())
}

/// Call it once all points of one process are read. A gauge that the last export lacks has ended.
pub fn drop_ended_gauges(rank: &mut Rank) {
    let has_ended =
        |gauge: &names::Metric| rank.gauge_times.get(gauge.name).copied() < rank.history.end();
    if has_ended(&names::MEMORY_GROWTH) {
        rank.usage.memory_growth = 0.0;
    }
    if has_ended(&names::WORKERS) {
        rank.usage.workers = Default::default();
    }
}

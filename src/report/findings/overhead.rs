//! Time that the way of communicating costs: floods of tiny messages, and contended locks.

use super::{Basis, Diagnosis, Finding, communication};
use crate::model::{Category, Direction};
use crate::report::figures::{OperationStats, TINY_BYTES};
use crate::report::numbers::{largest, share};
use crate::report::site::Site;
use crate::report::words::{counted, percent, seconds};

/// A flood is this many tiny messages from one rank, and as many in a second or in a step.
const FLOOD: u64 = 1_000;
const FLOOD_A_SECOND: f64 = 10_000.0;
const FLOOD_A_STEP: f64 = 500.0;
/// Fewer than this many in a step cannot be packed, and a slow flood matters only from this share of the time on.
const LEAST_A_STEP: f64 = 20.0;
const FLOOD_SHARE: f64 = 0.02;
/// Locks are contended if they take this share of the ranks' time, and a call takes longer than a
/// free lock on another node would.
const LOCK_SHARE: f64 = 0.02;
const FREE_LOCK_SECONDS: f64 = 5e-6;

/// Counts each message once, where it starts.
fn tiny_count(operation: &Site, stats: &OperationStats) -> u64 {
    let [sent, received] = Direction::BOTH.map(|way| stats.bytes[way as usize]);
    let bytes = match operation.operation.category {
        Category::Get => received,
        Category::P2p | Category::Put | Category::Am => sent,
        _ => 0,
    };
    // A runtime's statistics have no histogram, and their mean size has to do.
    let by_mean = if bytes <= stats.count.saturating_mul(TINY_BYTES) { stats.count } else { 0 };
    let is_empty_send = || stats.tiny.is_some() && is_mpi_send(&operation.operation.name);
    if bytes > 0 || is_empty_send() { stats.tiny.unwrap_or(by_mean) } else { 0 }
}

fn is_mpi_send(name: &str) -> bool {
    name.starts_with("MPI_") && (name.ends_with("send") || name.ends_with("Send"))
}

pub fn tiny_messages(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let (figures, sampled, mut floods) = (diagnosis.figures, diagnosis.sampled, Vec::new());
    for (number, rank) in &figures.ranks {
        for (operation, stats) in rank.operations.iter() {
            let tiny = tiny_count(operation, stats);
            let rate = share(tiny as f64, rank.working_seconds());
            let steps = rank.steps.or(sampled.last_number).unwrap_or(0);
            let (a_step, is_timed) = (tiny as f64 / steps.max(1) as f64, stats.seconds > 0.0);
            let is_costly =
                stats.seconds >= FLOOD_SHARE * rank.working_seconds() || (!is_timed && steps > 0);
            let is_fast = rate >= FLOOD_A_SECOND && (a_step >= LEAST_A_STEP || !is_timed);
            if tiny >= FLOOD && (is_fast || (a_step >= FLOOD_A_STEP && is_costly)) {
                floods.push(((number, operation, rate), tiny as f64));
            }
        }
    }
    let ((rank, operation, rate), most) = largest(floods)?;
    let (all, site) = (figures.operations()[operation], figures.main_site(operation));
    // The receiver's time for them is in other calls, and the sender's may be waiting for it.
    let gain = communication::parts(diagnosis).transfer;
    let tiny = tiny_count(operation, &all).max(most as u64);
    let text = format!(
        "{} of up to {TINY_BYTES} bytes go through {}.",
        counted(tiny, "tiny message"),
        site
    );
    let time = (all.seconds > 0.0).then(|| {
        let part = percent(share(all.seconds, figures.rank_seconds()));
        format!("Its calls take {}, {part} of the ranks' time.", seconds(all.seconds))
    });
    let amount = format!(
        "They are {} of all calls of {}. Rank {rank} has the most, {} a second.",
        percent(share(tiny as f64, all.count as f64).min(1.0)),
        operation.operation.name,
        indicatif::HumanCount(rate as u64)
    );
    let finding = Finding::new("tiny_messages", Basis::Exact, text).because([amount]).because(time);
    let finding = finding
        .on([*rank])
        .at(site)
        .advise("A tiny message costs about as much as a far larger one, so combine them.");
    Some(if gain > 0.0 { finding.saves(gain) } else { finding })
}

pub fn locks(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let figures = diagnosis.figures;
    let is_lock = |site: &Site| site.operation.category == Category::Lock;
    let is_slow =
        |stats: &OperationStats| share(stats.seconds, stats.count as f64) > FREE_LOCK_SECONDS;
    let slow = figures.operations().into_iter().filter(|(site, of)| is_lock(site) && is_slow(of));
    let ((operation, stats), _) = largest(slow.map(|lock| (lock, lock.1.seconds)))?;
    let part = share(stats.seconds, figures.rank_seconds());
    let by_rank = figures.ranks.iter().map(|(number, rank)| (number, rank.seconds_in(is_lock)));
    let (rank, most) = largest(by_rank).filter(|_| part >= LOCK_SHARE)?;
    // A rank that gets the lock early waits as long for the others afterwards.
    let gain = 2.0 * share(stats.seconds, figures.ranks.len() as f64);
    let (site, gain) = (figures.main_site(operation), gain.min(diagnosis.account.remainder()));
    diagnosis.account.take_out(gain, |_| ());
    let text = format!(
        "Locks are contended: the ranks spend {} of their time in {}.",
        percent(part),
        site
    );
    let longest = (stats.longest_seconds > 0.0)
        .then(|| format!(", and the longest {}", seconds(stats.longest_seconds)));
    let finding = Finding::new("lock_contention", Basis::Exact, text).at(site).saves(gain);
    Some(
        finding
            .advise("Hold the lock for less time, or use several locks or atomic operations.")
            .because([
                format!(
                    "Its {} take {} on average{}.",
                    counted(stats.count, "call"),
                    seconds(share(stats.seconds, stats.count as f64)),
                    longest.unwrap_or_default()
                ),
                format!("Rank {rank} spends most on locks, {}.", seconds(most)),
            ]),
    )
}

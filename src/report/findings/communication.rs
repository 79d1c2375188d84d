//! The time in which even the busiest rank waits: lateness that moves, work in turns, and transfers.

use super::{Basis, Diagnosis, Finding, waits};
use crate::report::account::RankTime;
use crate::report::figures::{Figures, OperationStats};
use crate::report::numbers::{largest, largest_first, mean, share, total};
use crate::report::steps::{Split, WaitKind};
use crate::report::words::{bytes, counted, percent, seconds};

/// No network takes longer than this for a call, and for each byte. More than that is waiting.
const MOST_SECONDS_A_CALL: f64 = 200e-6;
const MOST_SECONDS_A_BYTE: f64 = 200e-9;
/// Ranks work in turns if on average fewer than this many work at once, or fewer than this share of them.
const FEW_AT_ONCE: f64 = 1.3;
const FEW_SHARE: f64 = 0.5;
/// Below this mean size, a call's time is latency.
const SMALL_BYTES: u64 = 4_096;

fn most_transfer_seconds(figures: &Figures) -> f64 {
    mean(figures.measured().map(|(_, rank)| {
        let operations = rank.operations.iter().filter(|(site, _)| site.is_communication());
        let most = |stats: &OperationStats| {
            stats.count as f64 * MOST_SECONDS_A_CALL
                + total(stats.bytes) as f64 * MOST_SECONDS_A_BYTE
        };
        operations.map(|(_, stats)| most(stats).min(stats.seconds)).sum::<f64>()
    }))
}

/// The account's remainder, in seconds. Without kept steps, all that is no transfer counts as work in turns.
pub fn parts(diagnosis: &Diagnosis<'_>) -> Split {
    let shares =
        diagnosis.sampled.split.unwrap_or(Split { moving: 0.0, serial: 0.0, transfer: 1.0 });
    let whole = if diagnosis.figures.ranks.len() > 1 { diagnosis.account.remainder() } else { 0.0 };
    let transfer = (shares.transfer * whole).min(most_transfer_seconds(diagnosis.figures));
    // Working at once can save no more than the other ranks' work.
    let account = &diagnosis.account;
    let others_work = account.all().map(RankTime::busy).sum::<f64>() - account.critical();
    let moving = shares.moving * whole;
    let serial = (whole - moving - transfer).min(others_work);
    Split { moving, serial, transfer: whole - moving - serial }
}

pub fn moving_imbalance(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let moving = diagnosis.notable(parts(diagnosis).moving)?;
    let critical = &diagnosis.sampled.critical_seconds;
    let whole: f64 = critical.values().sum();
    let most = largest_first(critical, |(_, seconds)| **seconds).into_iter().take(3);
    let examples = Vec::from_iter(
        most.map(|(rank, own)| format!("rank {rank} in {}", percent(share(*own, whole)))),
    );
    // Spreading each step's work evenly also ends what little steady imbalance there is.
    let account = &diagnosis.account;
    let steady = (account.critical() - mean(account.ranks.iter().map(RankTime::busy))).max(0.0);
    let gain = moving + if account.others.is_empty() { steady } else { 0.0 };
    let text = format!(
        "Each step has a late rank, but not the same one. That takes {} of the time.",
        diagnosis.percent(gain)
    );
    let finding = Finding::new("moving_imbalance", Basis::Sampled, text)
        .because([format!("The busiest is {} of the time.", examples.join(", "))])
        .because(waits::evidence(diagnosis.sampled));
    Some(finding.saves(gain).advise(
        "Balance each step's work, or synchronize less often, so that the differences even out.",
    ))
}

pub fn serialization(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let (gain, sampled) = (diagnosis.notable(parts(diagnosis).serial)?, diagnosis.sampled);
    let (account, part) = (&diagnosis.account, diagnosis.percent(gain));
    let at_once = share(account.all().map(RankTime::busy).sum(), account.critical() + gain);
    let is_in_turns = at_once < FEW_AT_ONCE.max(FEW_SHARE * account.all().count() as f64);
    let largest_wait = sampled.waits.first().filter(|_| !is_in_turns);
    if let Some(wait) = largest_wait {
        let (kind, advice) = match wait.kind {
            WaitKind::LateSender => (
                "late_sender",
                "Send as soon as the data is ready, and compute before you wait for it.",
            ),
            WaitKind::LateReceiver => (
                "late_receiver",
                "Post the receive earlier, or send with MPI_Isend and wait later.",
            ),
            WaitKind::Collective => (
                "collective_wait",
                "Even out the work before that call, or use its non-blocking form.",
            ),
        };
        let [text, evidence] = waits::sentences(wait);
        let finding = Finding::new(kind, Basis::Sampled, text).because([evidence]);
        return Some(finding.on([wait.origin]).at(&wait.cause).saves(gain).advise(advice));
    }
    let (text, basis) = match sampled.split {
        Some(_) => (
            format!("The ranks work one after another, which takes {part} of the time."),
            Basis::Sampled,
        ),
        None => (
            format!(
                "Even the busiest rank waits for {part} of the time. Either the ranks work one after another, or the late one changes."
            ),
            Basis::Exact,
        ),
    };
    let finding = Finding::new("serialization", basis, text)
        .because([format!(
            "On average {at_once:.1} of {} are at work at once.",
            counted(account.all().count() as u64, "rank")
        )])
        .because(waits::evidence(sampled))
        .at(sampled.waits.first().map(|wait| &wait.site));
    Some(
        finding
            .saves(gain)
            .advise("Send before you compute, or pass the work on in smaller pieces."),
    )
}

/// The time that no late rank explains. It is moving data only if a network could need that long.
pub fn transfer(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let (gain, Diagnosis { figures, sampled, .. }) =
        (diagnosis.notable(parts(diagnosis).transfer)?, &*diagnosis);
    if diagnosis.is_explained(gain, &["tiny_messages"]) {
        return None;
    }
    let working: f64 = figures.ranks.values().map(|rank| rank.working_seconds()).sum();
    let operations = figures.operations().into_iter().filter(|(site, _)| site.is_communication());
    let moving = operations.map(|(site, stats)| {
        let waits = sampled.waits.iter().filter(|wait| wait.site.operation == site.operation);
        ((site, stats), stats.seconds - working * waits.map(|wait| wait.share).sum::<f64>())
    });
    let ((operation, stats), _) = largest(moving)?;
    let (site, moved) = (figures.main_site(operation), stats.bytes[0].max(stats.bytes[1]));
    let size = moved / stats.count.max(1);
    let calls = format!(
        "The {} of {} take {} each",
        counted(stats.count, "call"),
        operation.operation.name,
        seconds(share(stats.seconds, stats.count as f64))
    );
    // Some trace formats record no sizes.
    let amount = match size {
        0 => format!("{calls}."),
        _ => format!("{calls}, and move {} each.", bytes(size)),
    };
    let doubt = sampled.waiting_share.is_none().then_some(
        "No kept step has the calls of all ranks, so some of that may be waiting for other ranks.",
    );
    let basis = if sampled.split.is_some() { Basis::Sampled } else { Basis::Exact };
    let part = diagnosis.percent(gain);
    let finding = if most_transfer_seconds(figures) < gain / 2.0 {
        let text = format!("Slow calls take {part} of the time, above all in {site}.");
        Finding::new("slow_calls", basis, text)
            .because([amount])
            .because(["The recorded message sizes do not explain that time."])
            .advise("Check that each rank has a core of its own, and that the job uses the fast network.")
    } else {
        let text = format!("Moving data takes {part} of the time, above all in {site}.");
        Finding::new("transfer", basis, text).because([amount]).advise(if size < SMALL_BYTES {
            "Communicate less often, for example by combining calls, or give each rank more work."
        } else {
            "Send less, overlap it with computing, or use fewer ranks with more work each."
        })
    };
    Some(finding.because(doubt).at(site).saves(gain))
}

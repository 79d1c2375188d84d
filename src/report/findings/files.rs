//! Time in files, through MPI-IO or not.

use super::{Basis, Diagnosis, Finding, places, subject, waits};
use crate::model::{Category, Direction};
use crate::report::figures::{Figures, Rank};
use crate::report::numbers::{largest, total};
use crate::report::site::Site;
use crate::report::words::{bytes, counted};

/// Accesses are tiny if there are this many, of at most this mean size.
const MANY: u64 = 1_000;
const TINY_BYTES: u64 = 1_024;

/// The reading or the writing that a rank does most of.
struct Accesses<'a> {
    way: Direction,
    calls: u64,
    bytes: u64,
    /// Known for MPI-IO.
    site: Option<&'a Site>,
}

fn is_file(site: &Site) -> bool {
    site.operation.category == Category::Io
}

fn accesses<'a>(figures: &'a Figures, rank: &'a Rank, seconds: f64) -> Option<Accesses<'a>> {
    if rank.seconds_in(is_file) >= seconds / 2.0 {
        let all = || rank.operations.iter().filter(|(site, _)| is_file(site));
        let moving = all().filter(|(_, stats)| total(stats.bytes) > 0);
        let (_, stats) = largest(moving.map(|it| (it, it.1.seconds))).map(|(it, _)| it)?;
        let (slowest, _) = largest(all().map(|(site, stats)| (site, stats.seconds)))?;
        let way = Direction::BOTH.into_iter().max_by_key(|way| stats.bytes[*way as usize])?;
        return Some(Accesses {
            way,
            calls: stats.count,
            bytes: total(stats.bytes),
            site: Some(figures.main_site(slowest)),
        });
    }
    // A call costs about as much as copying a few pages.
    let cost =
        |way: &Direction| rank.io[*way as usize].bytes / 16_384 + rank.io[*way as usize].calls;
    let way = Direction::BOTH.into_iter().max_by_key(cost)?;
    let io = rank.io[way as usize];
    Some(Accesses { way, calls: io.calls, bytes: io.bytes, site: None })
}

pub fn file_io(diagnosis: &mut Diagnosis<'_>) -> Option<Finding> {
    let (figures, account) = (diagnosis.figures, &diagnosis.account);
    // A collective access also holds the wait for the last rank. What every rank spends in it is the file's.
    let collective =
        |rank: &Rank| rank.seconds_in(|site| is_file(site) && !site.is_own_file_access());
    let together = figures
        .measured()
        .map(|(_, rank)| collective(rank))
        .reduce(f64::min)?
        .min(account.remainder());
    let gain = diagnosis
        .notable(account.critical() - account.critical_without(|time| time.files) + together)?;
    let ranks = account.ranks_with(|time| time.files + together);
    let all = account.all();
    let (worst, seconds) = largest(all.map(|time| (time.rank, time.files + together)))?;
    diagnosis.account.take_out(gain, |time| time.files = 0.0);

    let found = accesses(figures, figures.ranks.get(&worst)?, seconds).filter(|it| it.calls > 0);
    let is_tiny =
        found.as_ref().is_some_and(|it| it.calls >= MANY && it.bytes / it.calls <= TINY_BYTES);
    let (site, (who, s)) = (found.as_ref().and_then(|it| it.site), subject(&ranks));
    let text = format!(
        "{who} spend{s} {} of the time {}{}{}.",
        diagnosis.percent(seconds),
        if is_tiny { "on tiny file accesses" } else { "on files" },
        site.map(|site| format!(", above all in {site}")).unwrap_or_default(),
        if ranks.is_empty() { "" } else { ", and the others wait for that" },
    );
    let amount = found.map(|Accesses { way, calls, bytes: moved, .. }| {
        let verb = if way == Direction::Transmit { "wrote" } else { "read" };
        format!(
            "Rank {worst} {verb} {} in {}, {} each.",
            bytes(moved),
            counted(calls, "call"),
            bytes(moved / calls)
        )
    });
    let advice = match (is_tiny, ranks.is_empty()) {
        (true, _) => {
            "Collect the data in memory, and read or write it in pieces of a megabyte or more."
        }
        (false, true) => {
            "Write less or less often, or use a faster file system, such as a node's own disk."
        }
        (false, false) => "Write less often, or spread the reading and writing over all ranks.",
    };
    let finding = Finding::new(if is_tiny { "tiny_writes" } else { "file_io" }, Basis::Exact, text)
        .because(amount);
    let waits = waits::evidence(diagnosis.sampled).filter(|_| !ranks.is_empty());
    let finding = finding.at(site).in_function(places::of_files(figures, &ranks).as_ref());
    Some(finding.because(Vec::from_iter(waits)).on(ranks).saves(gain).advise(advice))
}

//! What the node with rank 0 does for the whole job: it analyses all digests, now and then and at the end.

use super::digest_file::{DigestFile, Header, Stage};
use super::folder::{self, DigestFolder, Listed};
use super::schedule::{self, NEWS_PAUSE_FACTOR, PAUSE_FACTOR};
use super::verdict;
use crate::agent::data::Verdict;
use crate::export::pacing::Access;
use crate::model::{ranges::Ranges, say};
use crate::report::{Digest, Outline, Report};
use anyhow::Result;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// How long the leader's end waits for a node whose ranks still ran at its last digest, and for one
/// that has published none.
const RUNNING_TIMEOUT: Duration = Duration::from_secs(3);
const MISSING_TIMEOUT: Duration = Duration::from_secs(1);
const SHORTEST_POLL: Duration = Duration::from_millis(50);
/// The file that holds the sum of the launches that have ended.
const EARLIER_LAUNCHES: &str = "earlier";

pub struct Leader {
    exports_verdicts: bool,
    last: Option<Analysed>,
    has_looked_for_others: bool,
}

/// What the last analysis was made of, and what it cost.
struct Analysed {
    outline: Outline,
    stall_changes: u64,
    began: Instant,
    cost: Duration,
    had_news: bool,
}

fn others(own: &DigestFile, folder: Option<&DigestFolder>) -> Vec<Listed> {
    folder::of_launches(&own.header, folder.map(|it| it.others(it.own_file())).unwrap_or_default())
}

fn analyse(own: &DigestFile, others: &[Listed]) -> Result<Report> {
    let mut digest = Digest::default();
    for file in others.iter().filter_map(|(path, _)| DigestFile::read(path)) {
        file.merge_into(&mut digest)?;
    }
    own.merge_into(&mut digest)?;
    digest.analyse()
}

/// The ranks of a deadlock that no single node can see.
fn deadlock_across_nodes(Report { deadlock, profile, .. }: &Report) -> Ranges {
    let in_cycle = profile.rank_times.iter().filter(|it| deadlock.binary_search(&it.rank).is_ok());
    let hosts = BTreeSet::from_iter(in_cycle.map(|it| &it.host));
    deadlock.iter().copied().filter(|_| hosts.len() > 1).collect()
}

impl Leader {
    pub fn new(exports_verdicts: bool) -> Self {
        Self { exports_verdicts, last: None, has_looked_for_others: false }
    }

    /// Analyses the running job if that is due. Gives its verdict, and the ranks of a deadlock across nodes.
    pub fn look(
        &mut self,
        own: &DigestFile,
        folder: Option<&mut DigestFolder>,
    ) -> Option<(Verdict, Ranges)> {
        let mut others = others(own, folder.as_deref());
        if let Some(folder) = folder {
            let _ = merge_ended_launches(&own.header, &mut others, folder);
        }
        let headers = || others.iter().map(|(_, header)| header).chain([&own.header]);
        let outline =
            headers().map(|header| header.outline).fold(Outline::default(), Outline::merge);
        let stall_changes = headers().map(|header| header.stall_changes).sum();
        if !self.is_due(outline, stall_changes) {
            return None;
        }
        let began = Instant::now();
        let report = analyse(own, &others);
        let had_news = self.last.as_ref().is_some_and(|last| outline.has_news(last.outline));
        let cost = began.elapsed();
        self.last = Some(Analysed { outline, stall_changes, began, cost, had_news });
        report.ok().map(|report| (verdict::of(&report, true), deadlock_across_nodes(&report)))
    }

    fn is_due(&self, outline: Outline, stall_changes: u64) -> bool {
        let is_of_use = self.exports_verdicts
            && outline.is_current()
            && outline.working_seconds >= verdict::LEAST_SECONDS;
        let Some(last) = &self.last else { return is_of_use || stall_changes > 0 };
        let has_rested =
            |factor| last.began.elapsed() >= (last.cost * factor).max(schedule::period() / 2);
        let factor = match (outline.has_news(last.outline), last.had_news) {
            (true, false) => 0,
            (true, true) => NEWS_PAUSE_FACTOR,
            (false, _) => PAUSE_FACTOR,
        };
        let has_changed = outline.working_seconds != last.outline.working_seconds;
        // Two nodes' waits may show as being at the same time only in later digests.
        stall_changes != last.stall_changes
            || (outline.stuck_ranks > 0 && has_rested(NEWS_PAUSE_FACTOR))
            || (is_of_use && has_changed && has_rested(factor))
    }

    /// Waits a moment for the other nodes to finish, and gives the report on all that it has then.
    pub fn conclude(
        &mut self,
        own: &DigestFile,
        mut folder: Option<&mut DigestFolder>,
    ) -> Result<Report> {
        let (began, poll) = (Instant::now(), (Access::Digest.interval() / 4).max(SHORTEST_POLL));
        let others = loop {
            let others = others(own, folder.as_deref());
            let headers = others.iter().map(|(_, header)| header).chain([&own.header]);
            let latest = Vec::from_iter(
                headers.filter(|it| it.launches.last() == own.header.launches.last()),
            );
            let timeout = if latest.iter().any(|header| header.stage == Stage::Running) {
                RUNNING_TIMEOUT
            } else if latest.iter().map(|header| header.outline.ranks).sum::<u64>()
                < own.header.outline.world_size
            {
                MISSING_TIMEOUT
            } else {
                Duration::ZERO
            };
            if began.elapsed() >= timeout || folder.is_none() {
                break others;
            }
            std::thread::sleep(poll);
        };
        self.say_if_alone(folder.as_deref());
        let report = analyse(own, &others);
        folder.iter_mut().for_each(|folder| folder.clear(&others));
        report
    }

    pub fn say_if_alone(&mut self, folder: Option<&DigestFolder>) {
        let has_others =
            |it: &DigestFolder| it.files().iter().any(|path| Some(&**path) != it.own_file());
        if !std::mem::replace(&mut self.has_looked_for_others, true)
            && !folder.is_some_and(has_others)
        {
            say(
                "the summary, `top` and hang detection cover only one node, because the other nodes' files are not in its folder; name a folder that all nodes share in RANKSPAN_PROBE_DIR",
            );
        }
    }
}

/// Replaces the files of ended launches by one, or a script with many launches would leave ever more to read.
fn merge_ended_launches(
    own: &Header,
    others: &mut Vec<Listed>,
    folder: &DigestFolder,
) -> Result<()> {
    let is_past =
        |(_, it): &&Listed| it.stage == Stage::Ended && it.launches.last() != own.launches.last();
    let past = Vec::from_iter(others.iter().filter(is_past).map(|(path, _)| path.clone()));
    let target = folder.path.join(EARLIER_LAUNCHES);
    if past.iter().all(|path| *path == target) {
        return Ok(());
    }
    let (mut digest, mut launches, mut stall_changes) = (Digest::default(), Vec::new(), 0);
    for path in &past {
        let Some(DigestFile { header, parts: [counters, _], .. }) = DigestFile::read(path) else {
            return Ok(());
        };
        digest.merge(&counters)?;
        launches.extend(header.launches);
        stall_changes += header.stall_changes;
    }
    launches.dedup();
    let header = Header {
        launches,
        is_leader: false,
        stage: Stage::Ended,
        stall_changes,
        outline: digest.outline(),
    };
    let merged = DigestFile { header, status: Vec::new(), parts: [digest.encode(), Vec::new()] };
    let draft = tempfile::NamedTempFile::new_in(folder.path.parent().unwrap_or(&folder.path))?;
    std::fs::write(&draft, merged.to_bytes())?;
    draft.persist(&target)?;
    past.iter().filter(|path| **path != target).for_each(|path| _ = std::fs::remove_file(path));
    others.retain(|(path, _)| !past.contains(path));
    others.insert(0, (target, merged.header));
    Ok(())
}

//! The view of a running job that `top` has. It is worked out in `top`'s own process, at no cost to the job's.

use super::digest_file::{DigestFile, Header};
use super::folder::{self, DigestFolder};
use super::{schedule, verdict};
use crate::control::client::Client;
use crate::control::proto::{RankStatus, Status};
use crate::export::pacing;
use crate::report::{Digest, Finding};
use anyhow::Result;
use prost::Message;
use std::path::Path;
use std::time::Duration;

#[derive(Default)]
pub struct JobStatus {
    /// Those of the other nodes, as of their last digests.
    pub ranks: Vec<RankStatus>,
    pub deadlock: Vec<u32>,
    pub findings: Vec<Finding>,
    /// False if some nodes' digests were newer than others', so that the findings are only the faults.
    pub is_current: bool,
}

/// The time until another look can show something new.
pub fn pause() -> Duration {
    schedule::period() / 2 + schedule::until_next_look()
}

/// `own` is this node's digest in the folder that all nodes share, if it has one.
pub fn look(agent: &mut Client, own: Option<&Path>) -> Result<JobStatus> {
    let (mut digest, mut ranks, mut deadlock) = (Digest::default(), Vec::new(), Vec::new());
    let files = own.and_then(files_of_launch).unwrap_or_default();
    pacing::set_nodes(files.len() as u32);
    if files.len() <= 1 {
        agent.digest()?.iter().try_for_each(|part| digest.merge(part))?;
    }
    for (path, _) in files.iter().filter(|_| files.len() > 1) {
        let Some(file) = DigestFile::read(path) else { continue };
        file.merge_into(&mut digest)?;
        if Some(&**path) != own {
            let status = Status::decode(&file.status[..])?;
            ranks.extend(status.ranks);
            deadlock.extend(status.deadlock);
        }
    }
    let report = digest.analyse()?;
    let findings = verdict::findings(&report, true).cloned().collect();
    deadlock.extend(&report.deadlock);
    Ok(JobStatus { ranks, deadlock, findings, is_current: report.is_current })
}

fn files_of_launch(own: &Path) -> Option<Vec<folder::Listed>> {
    let all = DigestFolder::new(own.parent()?.into()).others(None);
    let (_, own) = all.iter().find(|(path, _)| path == own)?;
    let latest = own.launches.last()?;
    let leads = |header: &&Header| header.is_leader && header.launches.contains(latest);
    let leader = all.iter().map(|(_, header)| header).find(leads).unwrap_or(own).clone();
    Some(folder::of_launches(&leader, all))
}

//! Makes a large job out of one real node, for the benchmark of the merge.

use super::digest_file::{DigestFile, Header, Stage};
use crate::control::proto::Status;
use crate::report::Digest;
use anyhow::{Context, Result};
use prost::Message;
use std::path::Path;

/// Puts the digests of further nodes beside that of a running job's first node. That node's ranks,
/// and the first of the last node, compute twice as long as all others.
pub fn simulate_nodes(first: &Path, nodes: u32) -> Result<()> {
    let file = DigestFile::read(first).context("there is no digest")?;
    for node in 1..nodes {
        let first_rank = node * file.header.outline.ranks as u32;
        let mut status = Status::decode(&file.status[..])?;
        status.ranks.iter_mut().for_each(|rank| rank.rank += first_rank);
        let [counters, samples] = file.parts.each_ref().map(|part| {
            let mut digest = Digest::default();
            digest.merge(part)?;
            digest.simulate_node(first_rank, usize::from(node + 1 == nodes));
            anyhow::Ok(digest)
        });
        let (counters, samples) = (counters?, samples?);
        let outline = counters.outline();
        let header =
            Header { is_leader: false, stage: Stage::Idle, outline, ..file.header.clone() };
        let copy = DigestFile {
            header,
            status: status.encode_to_vec(),
            parts: [counters.encode(), samples.encode()],
        };
        std::fs::write(first.with_file_name(format!("simulated-{node}")), copy.to_bytes())?;
    }
    Ok(())
}

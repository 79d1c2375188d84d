//! Which of a file's requests have been delivered, and where, so that none is sent there twice.
//!
//! Beside `NAME.jsonl` stands `NAME.sent`: a heading with the format's version, then a line for each
//! delivery, with a hash of the receiver and one of the request. So a file may be gzipped meanwhile.

use super::{endpoint::Endpoint, folder};
use crate::model::hash;
use anyhow::{Context, Result, ensure};
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const HEADING: &str = "rankspan receipts 1\n";
const EXTENSION: &str = "sent";

/// Where requests go, and with which times.
#[derive(Clone, Copy, PartialEq)]
pub struct ReceiverId(u64);

/// Stands for one request's text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(u64);

pub struct Receipts {
    path: PathBuf,
    file: Option<File>,
}

impl ReceiverId {
    /// On a request that no receiver is to get, because sums have gone in its place.
    pub const ANY: Self = Self(0);

    pub fn new(endpoint: &Endpoint, shift: i64) -> Self {
        Self(hash::mix(hash::text(&endpoint.to_string()), shift as u64))
    }
}

impl Digest {
    pub fn of(text: &[u8]) -> Self {
        Self(hash::bytes(text))
    }
}

impl Receipts {
    pub fn beside(requests: &Path) -> Self {
        let is_gzip = requests.extension().is_some_and(|extension| extension == "gz");
        let plain = if is_gzip { requests.with_extension("") } else { requests.into() };
        Self { path: plain.with_extension(EXTENSION), file: None }
    }

    /// The file of this receiver's [`Baseline`](super::baseline::Baseline). It has the receipts'
    /// extension, so that whoever removes `*.sent` to send everything again removes both.
    pub fn baseline_path(&self, ReceiverId(to): ReceiverId) -> PathBuf {
        self.path.with_extension(format!("totals-1-{to:016x}.{EXTENSION}"))
    }

    /// The requests that this receiver is not to get again.
    pub fn settled(&self, receiver: ReceiverId) -> Result<HashSet<Digest>> {
        let bytes = match std::fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", self.path.display()))?,
        };
        let text = String::from_utf8_lossy(&bytes);
        ensure!(
            text.starts_with(HEADING) || HEADING.starts_with(&*text),
            "{} is damaged, or from a newer rankspan; remove it to send its requests again",
            self.path.display()
        );
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        let entries = text.lines().filter_map(|line| {
            let (to, digest) = line.split_once(' ')?;
            Some((ReceiverId(number(to)?), Digest(number(digest)?)))
        });
        let own = entries.filter(|(to, _)| [receiver, ReceiverId::ANY].contains(to));
        Ok(own.map(|(_, digest)| digest).collect())
    }

    pub fn add(&mut self, ReceiverId(to): ReceiverId, Digest(digest): Digest) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(folder::append_to(&self.path)?),
        };
        let whole = file.metadata()?.len();
        let heading = if whole == 0 { HEADING } else { "" };
        let line = format!("{heading}{to:016x} {digest:016x}\n");
        file.write_all(line.as_bytes()).inspect_err(|_| drop(file.set_len(whole)))
    }

    pub fn remove(&mut self) {
        self.file = None;
        let _ = std::fs::remove_file(&self.path);
    }
}

//! Which of a file's requests have been delivered, and where, so that none is sent there twice.
//!
//! Beside `NAME.jsonl` or `NAME.jsonl.gz` stands `NAME.sent`: a heading with the format's version, then a line for each
//! delivery, with a hash of the receiver and one of the request. So a file may be gzipped meanwhile.

use super::{endpoint::Endpoint, folder};
use crate::model::hash;
use anyhow::{Context, Result, ensure};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const HEADING: &str = "rankspan receipts 1\n";
const EXTENSION: &str = "sent";

/// Where requests go, and with which times.
#[derive(Clone, Copy, PartialEq)]
pub struct ReceiverId(u64);

/// A hash of one request's text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(u64);

pub struct Receipts {
    path: PathBuf,
    file: Option<File>,
}

impl ReceiverId {
    /// Marks a request that no receiver is to get, because a node's sums were sent instead.
    pub const ANY: Self = Self(0);

    pub fn new(endpoint: &Endpoint, shift: i64) -> Self {
        Self(hash::mix(hash::text(&endpoint.to_string()), shift as u64))
    }
}

impl std::fmt::Display for ReceiverId {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:016x}", self.0)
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
        let name = plain.with_extension("");
        // A segment keeps its receipts when it moves from the spool to the archive.
        let is_spool = name.extension().is_some_and(|extension| extension == "spool");
        let path = if is_spool { name } else { plain }.with_extension(EXTENSION);
        Self { path, file: None }
    }

    /// The requests that this receiver is not to get again.
    pub fn settled(&self, receiver: ReceiverId) -> Result<HashSet<Digest>> {
        let own =
            self.entries()?.into_iter().filter(|(to, _)| [receiver, ReceiverId::ANY].contains(to));
        Ok(own.map(|(_, digest)| digest).collect())
    }

    pub fn by_request(&self) -> Result<HashMap<Digest, Vec<ReceiverId>>> {
        let mut receivers = HashMap::<_, Vec<_>>::new();
        self.entries()?
            .into_iter()
            .for_each(|(to, digest)| receivers.entry(digest).or_default().push(to));
        Ok(receivers)
    }

    fn entries(&self) -> Result<Vec<(ReceiverId, Digest)>> {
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
        Ok(entries.collect())
    }

    pub fn add(&mut self, receiver: ReceiverId, digest: Digest) -> io::Result<()> {
        self.add_all(&[(receiver, digest)])
    }

    pub fn add_all(&mut self, entries: &[(ReceiverId, Digest)]) -> io::Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(folder::append_to(&self.path)?),
        };
        let whole = file.metadata()?.len();
        let heading = if whole == 0 { HEADING } else { "" };
        let line = format!("{heading}{}", lines(entries));
        file.write_all(line.as_bytes()).inspect_err(|_| drop(file.set_len(whole)))
    }

    pub fn replace(&mut self, entries: &[(ReceiverId, Digest)]) -> io::Result<()> {
        if entries.is_empty() {
            self.remove();
            return Ok(());
        }
        self.close();
        folder::replace(&self.path, format!("{HEADING}{}", lines(entries)).as_bytes()).map(drop)
    }

    pub fn close(&mut self) {
        self.file = None;
    }

    pub fn remove(&mut self) {
        self.file = None;
        let _ = std::fs::remove_file(&self.path);
    }
}

fn lines(entries: &[(ReceiverId, Digest)]) -> String {
    entries.iter().map(|(to, Digest(digest))| format!("{to} {digest:016x}\n")).collect()
}

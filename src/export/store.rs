//! One writer's file of one signal in the output folder. It only ever holds whole lines.

use super::limits::{LimitOptions, Limits};
use super::receipts::{Digest, Receipts, ReceiverId};
use super::{EncodedRequest, Signal, folder};
use crate::model::say;
use anyhow::{Result, anyhow};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub struct Store {
    folder: PathBuf,
    path: PathBuf,
    /// Made on first use.
    file: Option<File>,
    receipts: Receipts,
    limits: Limits,
    /// The lines that this process has written, and may take back.
    written: Vec<Written>,
}

struct Written {
    start: u64,
    end: u64,
    items: u64,
    is_settled: bool,
}

/// Where a request stands in the file.
#[derive(Clone, Copy)]
pub struct Line {
    pub start: u64,
    length: usize,
    digest: Digest,
    pub items: u64,
}

/// The lines from one place in the file to its end.
pub struct Removed {
    pub from: u64,
    /// The items of the lines that have a receipt, and of the others.
    pub settled: u64,
    pub unsettled: u64,
    /// A sentence for the user.
    pub problem: String,
}

impl Store {
    /// `writer` tells this file from those of other runs and nodes in the same folder.
    pub fn new(folder: &Path, signal: Signal, writer: &str, limits: LimitOptions) -> Self {
        let path = folder.join(format!("{}-{}.jsonl", signal.name(), folder::file_name(writer)));
        let (receipts, limits) = (Receipts::beside(&path), Limits::new(limits, folder, signal));
        Self { folder: folder.into(), receipts, path, file: None, limits, written: Vec::new() }
    }

    /// The lines that an earlier agent of this run has left and not delivered. `None` if it left no file.
    pub fn inherit(&mut self, receiver: ReceiverId) -> Result<Option<Vec<Line>>> {
        if !self.path.exists() {
            return Ok(None);
        }
        self.open().map(drop).map_err(|error| self.explain(&error))?;
        let (settled, mut lines) = (self.receipts.settled(receiver)?, Vec::new());
        folder::read_lines(&self.path, |line| {
            let digest = Digest::of(line.text);
            if !settled.contains(&digest)
                && let Ok(read) = line.parse()
            {
                let (start, length) = (line.start, line.text.len());
                lines.push(Line { start, length, digest, items: read.items() });
            }
        })?;
        Ok(Some(lines))
    }

    pub fn append(&mut self, request: &EncodedRequest, has_job_ended: bool) -> Result<Line> {
        let start = self.open().and_then(File::metadata).map(|found| found.len());
        let (start, mut text) = (start.map_err(|error| self.explain(&error))?, request.to_json());
        let line =
            Line { start, length: text.len(), digest: Digest::of(&text), items: request.items };
        text.push(b'\n');
        let mut file = self.file.as_ref().expect("bug: the file has just been opened");
        self.limits.check(file, start, text.len() as u64, has_job_ended)?;
        if let Err(error) = file.write_all(&text) {
            // Half a line would also spoil the next one.
            let _ = file.set_len(start);
            if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) {
                self.limits.note_full(start);
            }
            return Err(self.explain(&error));
        }
        let end = start + text.len() as u64;
        self.written.push(Written { start, end, items: line.items, is_settled: false });
        Ok(line)
    }

    /// Removes the newest lines if the job is running out of space, but none that starts before `earliest`.
    pub fn shrink_if_needed(&mut self, earliest: u64) -> Option<Removed> {
        let file = self.file.as_ref()?;
        let target = self.limits.size_to_shrink_to(file, file.metadata().ok()?.len())?;
        let stays = |line: &Written| line.end <= target || line.start < earliest;
        let first = self.written.partition_point(stays);
        let from = self.written.get(first)?.start;
        file.set_len(from).ok()?;
        let mut items = [0; 2];
        self.written
            .drain(first..)
            .for_each(|line| items[usize::from(line.is_settled)] += line.items);
        let problem = format!(
            "the space for {} is nearly used up, so most of what the folder held has been removed to \
             leave it to the job; name a folder with more room in --out",
            self.folder.display()
        );
        Some(Removed { from, settled: items[1], unsettled: items[0], problem })
    }

    pub fn read(&mut self, line: Line) -> Result<EncodedRequest> {
        let mut text = vec![0; line.length];
        let read = self.open().and_then(|file| file.read_exact_at(&mut text, line.start));
        let request =
            read.map_err(Into::into).and_then(|()| folder::parse(&text)).map(|read| read.encode());
        request.map_err(|error| error.context(format!("cannot read {} back", self.path.display())))
    }

    pub fn sign(&mut self, receiver: ReceiverId, line: Line) -> Result<()> {
        if let Ok(place) = self.written.binary_search_by_key(&line.start, |line| line.start) {
            self.written[place].is_settled = true;
        }
        self.receipts.add(receiver, line.digest).map_err(|error| self.explain(&error))
    }

    /// Removes the file, and the folder too if that leaves it empty.
    pub fn clear(&mut self) {
        if self.file.take().is_some() {
            let _ = fs::remove_file(&self.path);
            self.receipts.remove();
            self.written.clear();
            let _ = fs::remove_dir(&self.folder);
        }
    }

    pub fn baseline_path(&self, receiver: ReceiverId) -> PathBuf {
        self.receipts.baseline_path(receiver)
    }

    /// Removes the receiver's baseline if no request is left that `send` would need it for.
    pub fn remove_unneeded_baseline(&self, receiver: ReceiverId) {
        if !self.path.exists() && fs::remove_file(self.baseline_path(receiver)).is_ok() {
            let _ = fs::remove_dir(&self.folder);
        }
    }

    fn open(&mut self) -> io::Result<&File> {
        match &mut self.file {
            Some(file) => Ok(file),
            empty => {
                let file = folder::create_and_append_to(&self.path)?;
                if cut_torn_line(&file)? {
                    say(format_args!(
                        "the last line of {} was torn when its writer died, and has been removed",
                        self.path.display()
                    ));
                }
                Ok(empty.insert(file))
            }
        }
    }

    /// The same words for both signals, so that they are said once.
    fn explain(&self, error: &io::Error) -> anyhow::Error {
        anyhow!(
            "cannot write in {}: {error}; name a folder with room, that you may write to, in --out",
            self.folder.display()
        )
    }
}

/// Says whether there was one.
fn cut_torn_line(file: &File) -> io::Result<bool> {
    let (size, mut block) = (file.metadata()?.len(), [0; 8192]);
    let mut whole = size;
    while whole > 0 {
        let start = whole.saturating_sub(block.len() as u64);
        let part = &mut block[..(whole - start) as usize];
        file.read_exact_at(part, start)?;
        let line_end = memchr::memrchr(b'\n', part);
        whole = start + line_end.map_or(0, |place| place as u64 + 1);
        if line_end.is_some() {
            break;
        }
    }
    if whole < size {
        file.set_len(whole)?;
    }
    Ok(whole < size)
}

//! One writer's file of one signal in the output folder. It only ever holds whole lines.

use super::receipts::{Addressee, Digest, Receipts};
use super::{Parcel, Signal, folder};
use crate::model::say;
use anyhow::{Result, anyhow, bail};
use indicatif::BinaryBytes;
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
    /// For the files of both signals together.
    limit: Option<u64>,
}

/// Where a request stands in the file.
#[derive(Clone, Copy)]
pub struct Line {
    start: u64,
    length: usize,
    digest: Digest,
    pub items: u64,
}

impl Store {
    /// `writer` tells this file from those of other runs and nodes in the same folder.
    pub fn new(folder: &Path, signal: Signal, writer: &str, limit: Option<u64>) -> Self {
        let path = folder.join(format!("{}-{}.jsonl", signal.name(), folder::file_name(writer)));
        Self { folder: folder.into(), receipts: Receipts::beside(&path), path, file: None, limit }
    }

    /// The lines that an earlier agent of this run has left and not delivered. `None` if it left no file.
    pub fn inherit(&mut self, addressee: Addressee) -> Result<Option<Vec<Line>>> {
        if !self.path.exists() {
            return Ok(None);
        }
        self.open().map(drop).map_err(|error| self.explain(&error))?;
        let (settled, mut lines) = (self.receipts.settled(addressee)?, Vec::new());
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

    /// Each signal may fill half of the limit. The last quarter of that is kept for the job's end,
    /// which has the totals, and the step that a crash happened in.
    pub fn append(&mut self, request: &Parcel, has_job_ended: bool) -> Result<Line> {
        let start = self.open().and_then(File::metadata).map(|found| found.len());
        let (start, mut text) = (start.map_err(|error| self.explain(&error))?, request.to_json());
        if let Some(limit) = self.limit
            && start + text.len() as u64 >= limit / 8 * if has_job_ended { 4 } else { 3 }
        {
            bail!(
                "{} has reached its limit of {} for this run and node, so it takes only the job's end; \
                 raise --out-limit, or lower --sample",
                self.folder.display(),
                BinaryBytes(limit)
            );
        }
        let line =
            Line { start, length: text.len(), digest: Digest::of(&text), items: request.items };
        text.push(b'\n');
        // Half a line would also spoil the next one.
        let written = self
            .open()
            .and_then(|mut file| file.write_all(&text).inspect_err(|_| drop(file.set_len(start))));
        written.map(|()| line).map_err(|error| self.explain(&error))
    }

    pub fn read(&mut self, line: Line) -> Result<Parcel> {
        let mut text = vec![0; line.length];
        let read = self.open().and_then(|file| file.read_exact_at(&mut text, line.start));
        let request = read
            .map_err(Into::into)
            .and_then(|()| folder::parse(&text))
            .map(|read| read.to_parcel());
        request.map_err(|error| error.context(format!("cannot read {} back", self.path.display())))
    }

    pub fn sign(&mut self, addressee: Addressee, line: Line) -> Result<()> {
        self.receipts.add(addressee, line.digest).map_err(|error| self.explain(&error))
    }

    /// Removes the file, and the folder too if that leaves it empty.
    pub fn clear(&mut self) {
        if self.file.take().is_some() {
            let _ = fs::remove_file(&self.path);
            self.receipts.remove();
            let _ = fs::remove_dir(&self.folder);
        }
    }

    fn open(&mut self) -> io::Result<&File> {
        let create = || {
            fs::create_dir_all(&self.folder)?;
            folder::append_to(&self.path)
        };
        match &mut self.file {
            Some(file) => Ok(file),
            empty => {
                // Another writer may clear the folder away just as it is made.
                let file = create().or_else(|_| create())?;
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

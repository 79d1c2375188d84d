//! The debug log of an MPICH that was built with `--enable-g=log`.
//!
//! This file finds out whose each record is. [`job`] takes it from there.

mod call;
mod classes;
mod job;
mod message;
mod record;
mod routines;
mod thread;

use super::Diagnostics;
use super::input::Input;
use super::parser::{self, FormatMatch, ReadPosition};
use crate::model::Level;
use crate::model::settings::{Sample, Settings};
use anyhow::Result;
use job::{Job, ThreadKey};
use record::{Record, RecordSource};
use rustc_hash::FxHashMap;
use std::os::unix::fs::FileExt;

pub const EXPECTED: &str = "MPICH log lines such as `0 1 7f3e[4711] 1 0.000158 send.c 130 Entering internal_Send`, with tabs";

const LINES_PER_BATCH: usize = 512;
/// The most bytes of records to hold while their processes do not know their ranks yet.
const MOST_HELD_BYTES: usize = 32 << 20;

pub fn detect(bytes: &[u8]) -> FormatMatch {
    match record::all(bytes).take(3).count() {
        0 => FormatMatch::None,
        3 => FormatMatch::Clear,
        _ => FormatMatch::Weak,
    }
}

pub struct Parser {
    job: Job,
    /// Whether the files' modification times date the log. The first input decides.
    is_dated: Option<bool>,
    is_live: bool,
    /// Spawned processes count their ranks from 0 again, so only the first world seen is read.
    is_spawned: Option<bool>,
    inputs: Vec<InputState>,
    /// Keyed by input, pid and thread.
    streams: FxHashMap<(usize, u32, u32), ThreadStream>,
    /// The input in which a thread's first record has this time. A second such input is a copy.
    beginnings: FxHashMap<(ThreadKey, u64), usize>,
    held_bytes: usize,
    rankless: u64,
    of_other_world: u64,
    copies: usize,
}

#[derive(Default)]
struct InputState {
    name: String,
    /// The first three fields of the input's latest record, which name its thread.
    prefix: Vec<u8>,
    thread_key: Option<ThreadKey>,
    is_copy: bool,
    /// How far the input has been read.
    reached: ReadPosition,
}

/// One thread's records in one input.
enum ThreadStream {
    /// The thread's rank is not known yet. This holds its records' last five fields, and the rank in
    /// the launcher's label.
    Held {
        author: RecordSource,
        lines: Vec<u8>,
        label: Option<u32>,
    },
    Seated(ThreadKey),
    /// Another input has the same records.
    Copy,
}

impl parser::Parser for Parser {
    fn parse_next(&mut self, input: &mut Input) -> Result<Option<ReadPosition>> {
        let number = input.number;
        self.inputs.resize_with(self.inputs.len().max(number + 1), InputState::default);
        let is_first_turn = self.inputs[number].thread_key.is_none();
        if self.inputs[number].name.is_empty() {
            self.begin(input);
        }
        for taken in 0..LINES_PER_BATCH {
            let Some((text, length)) = input.peek_line() else { return Ok(None) };
            let state = &mut self.inputs[number];
            let known =
                state.thread_key.zip(text.strip_prefix(&*state.prefix).and_then(record::parse));
            let Some((thread_key, record)) = known else {
                let was_record = self.take_line(number, text)?;
                input.consume_line(length, was_record);
                continue;
            };
            // Each input is read until its rank is known before any goes on. A rank's several inputs
            // take turns record by record.
            if is_first_turn || taken == LINES_PER_BATCH - 1 || self.job.is_spread(thread_key) {
                let reached = self.job.reached(thread_key, record.ns);
                if std::mem::replace(&mut state.reached, reached) != reached || is_first_turn {
                    break;
                }
            }
            self.job.take(thread_key, &record);
            input.consume_line(length, true);
        }
        Ok(Some(self.inputs[number].reached))
    }

    fn finish(&mut self, diagnostics: &mut Diagnostics) {
        self.assign_held_records();
        self.job.finish(diagnostics);
        let (rankless, other) = (self.rankless, self.of_other_world);
        diagnostics.note_if(
            rankless > 0,
            format!("dropped {rankless} records whose process never showed its rank"),
        );
        diagnostics.note_if(
            other > 0,
            format!(
                "dropped {other} records of another world, whose ranks count from 0 again; import spawned processes' files on their own"
            ),
        );
        diagnostics.copies(self.copies);
        let date = match self.is_dated {
            Some(true) => "ends when its file was last changed",
            _ => "starts at the time of import",
        };
        diagnostics.note_if(
            !self.is_live,
            format!("an MPICH log has no date, so it {date}; --start moves it"),
        );
    }
}

impl Parser {
    pub fn new(now: u64, settings: &Settings) -> Self {
        Self {
            job: Job::new(now, settings.level == Level::Verbose && settings.sample != Sample::Off),
            is_dated: None,
            is_live: false,
            is_spawned: None,
            inputs: Vec::new(),
            streams: FxHashMap::default(),
            beginnings: FxHashMap::default(),
            held_bytes: 0,
            rankless: 0,
            of_other_world: 0,
            copies: 0,
        }
    }

    /// Sets the parser up for a running job. With `is_beside_probe` it skips the calls that the probe
    /// records.
    pub fn live(mut self, is_beside_probe: bool) -> Self {
        (self.is_live, self.job.is_beside_probe) = (true, is_beside_probe);
        self
    }

    fn begin(&mut self, input: &mut Input) {
        self.inputs[input.number].name.clone_from(&input.name);
        if self.is_dated.is_none() {
            let origin = origin_by_last_change(input);
            self.is_dated = Some(origin.is_some());
            self.job.origin = origin.unwrap_or(self.job.origin);
        }
        // The messages that show how classes are numbered may come after the first free-text record.
        if let Some(classes) = &mut self.job.classes {
            record::all(input.ahead()).for_each(|record| classes.learn(&record));
        }
    }

    /// Parses a line that does not continue the previous one. False if it holds no record.
    fn take_line(&mut self, input: usize, text: &[u8]) -> Result<bool> {
        let Some((start, author, rest)) = record::find(text) else {
            // Some messages end in a newline of their own.
            return Ok(text.is_empty() || (text.starts_with(b"[") && text.ends_with(b"]")));
        };
        let Some(record) = record::parse(rest) else { return Ok(false) };
        if *self.is_spawned.get_or_insert(author.is_spawned) != author.is_spawned {
            self.of_other_world += 1;
            return Ok(true);
        }
        let key = (input, author.pid, author.thread);
        let held = || ThreadStream::Held { author, lines: Vec::new(), label: None };
        let thread_key = match (self.streams.entry(key).or_insert_with(held), author.rank) {
            (ThreadStream::Seated(thread_key), _) => Some(*thread_key),
            (ThreadStream::Copy, _) => None,
            (ThreadStream::Held { .. }, Some(rank)) => {
                self.assign_rank(key, rank, Some(&record))?
            }
            (ThreadStream::Held { lines, label, .. }, None) => {
                *label = record::label(&text[..start]).or(*label);
                if self.held_bytes < MOST_HELD_BYTES {
                    self.held_bytes += rest.len() + 1;
                    lines.extend(rest.iter().chain(b"\n"));
                } else {
                    self.rankless += 1;
                }
                None
            }
        };
        if let Some(thread_key) = thread_key {
            self.job.take(thread_key, &record);
            let state = &mut self.inputs[input];
            (state.thread_key, state.reached) =
                (Some(thread_key), self.job.reached(thread_key, record.ns));
            text[..text.len() - rest.len()].clone_into(&mut state.prefix);
        }
        Ok(true)
    }

    /// Assigns a thread's records to a rank, and parses those that were held. `next` is the record
    /// after them.
    fn assign_rank(
        &mut self,
        key: (usize, u32, u32),
        rank: u32,
        next: Option<&Record<'_>>,
    ) -> Result<Option<ThreadKey>> {
        let Some(ThreadStream::Held { author, lines, .. }) =
            self.streams.insert(key, ThreadStream::Copy)
        else {
            return Ok(None);
        };
        self.held_bytes -= lines.len();
        let mut records = lines.split(|&byte| byte == b'\n').filter_map(record::parse).peekable();
        let (input, first) = (key.0, records.peek().or(next).map_or(0, |record| record.ns));
        let thread_key = self.job.thread_key(rank, author, &self.inputs[input].name)?;
        if *self.beginnings.entry((thread_key, first)).or_insert(input) != input {
            self.copies += usize::from(!std::mem::replace(&mut self.inputs[input].is_copy, true));
            return Ok(None);
        }
        records.for_each(|record| self.job.take(thread_key, &record));
        self.streams.insert(key, ThreadStream::Seated(thread_key));
        Ok(Some(thread_key))
    }

    /// Assigns ranks by the launcher's labels to processes that died in `MPI_Init`.
    fn assign_held_records(&mut self) {
        let mut held = Vec::new();
        for (&key, stream) in &self.streams {
            if let ThreadStream::Held { lines, label, .. } = stream {
                held.push((key, *label, memchr::memchr_iter(b'\n', lines).count() as u64));
            }
        }
        held.sort_unstable();
        for (key, label, records) in held {
            if label.is_none_or(|rank| self.assign_rank(key, rank, None).is_err()) {
                self.rankless += records;
            }
        }
    }
}

/// MPICH flushes every record, so a file was last changed at the time of its last one.
fn origin_by_last_change(input: &Input) -> Option<u64> {
    let file = std::fs::File::open(input.plain_file.as_ref()?).ok()?;
    let (metadata, mut tail) = (file.metadata().ok()?, vec![0; 16 << 10]);
    let count = file.read_at(&mut tail, metadata.len().saturating_sub(16 << 10)).ok()?;
    let changed = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    let last = record::all(&tail[..count]).next_back()?.ns;
    u64::try_from(changed.as_nanos()).ok()?.checked_sub(last).filter(|origin| *origin > 0)
}

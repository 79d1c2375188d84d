//! MPICH's binary RLOG files: a rank's own `.irlog`, and the `.rlog` that is merged from those.

mod merged;
mod of_rank;
mod ranks;
mod records;

use super::Diagnostics;
use super::input::Input;
use super::parser::{self, FormatMatch, ReadPosition};
use crate::model::settings::{Sample, Settings};
use anyhow::{Context, Result};
use merged::Merged;
use of_rank::RankFile;
use ranks::Ranks;
use records::ByteOrder;
use rustc_hash::FxHashMap;

pub const EXPECTED: &str = "an .irlog or .rlog file of MPICH";

const RECORDS_PER_BATCH: usize = 512;

/// There is no magic number, but each kind of file begins with one type of record.
fn recognise(bytes: &[u8]) -> Option<(ByteOrder, bool)> {
    [ByteOrder::Little, ByteOrder::Big].into_iter().find_map(|order| {
        match [0, 1, 4].map(|place| order.integer(bytes, place)) {
            [5, 80, _] => Some((order, false)),
            [0, 8, 1] => Some((order, true)),
            _ => None,
        }
    })
}

pub fn detect(bytes: &[u8]) -> FormatMatch {
    if recognise(bytes).is_some() { FormatMatch::Clear } else { FormatMatch::None }
}

pub struct Parser {
    ranks: Ranks,
    /// False when no spans are made, since arrows add to no metric.
    wants_arrows: bool,
    files: FxHashMap<usize, (String, Reading)>,
}

enum Reading {
    RankFile(RankFile),
    Merged(Box<Merged>),
}

impl parser::Parser for Parser {
    fn parse_next(&mut self, input: &mut Input) -> Result<Option<ReadPosition>> {
        self.read(input).with_context(|| format!("cannot read {} as RLOG", input.name))
    }

    fn finish(&mut self, diagnostics: &mut Diagnostics) {
        let is_cut = |reading: &Reading| match reading {
            Reading::RankFile(file) => !file.has_ended,
            Reading::Merged(merged) => merged.is_cut,
        };
        let cut: Vec<_> = self.files.values().filter(|file| is_cut(&file.1)).collect();
        if let Some(first) = cut.iter().map(|(name, _)| name).min() {
            let files = match cut.len() - 1 {
                0 => format!("{first} is"),
                1 => format!("{first} and 1 more file are"),
                more => format!("{first} and {more} more files are"),
            };
            diagnostics.notes.push(format!("{files} cut short; the whole records were read"));
        }
        self.ranks.finish(diagnostics);
    }
}

impl Parser {
    pub fn new(now: u64, settings: &Settings) -> Self {
        let wants_arrows = settings.sample != Sample::Off;
        Self { ranks: Ranks::new(now), wants_arrows, files: FxHashMap::default() }
    }

    fn open(&mut self, input: &mut Input) -> Result<Reading> {
        input.fill();
        Ok(match recognise(input.ahead()).context("it has no RLOG header")? {
            (order, true) => {
                let file = input.seekable()?;
                Reading::Merged(Box::new(Merged::open(
                    file,
                    order,
                    self.wants_arrows,
                    &mut self.ranks,
                )?))
            }
            (order, false) => Reading::RankFile(RankFile::new(order, self.wants_arrows)),
        })
    }

    fn read(&mut self, input: &mut Input) -> Result<Option<ReadPosition>> {
        let number = input.number;
        if !self.files.contains_key(&number) {
            let reading = self.open(input)?;
            self.files.insert(number, (input.name.clone(), reading));
        }
        match self.files.get_mut(&number) {
            Some((_, Reading::RankFile(file))) => file.parse_next(input, &mut self.ranks),
            Some((_, Reading::Merged(file))) => Ok(file.parse_next(input, &mut self.ranks)?),
            None => Ok(None),
        }
    }
}

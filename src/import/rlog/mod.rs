//! MPICH's binary RLOG files: a rank's own `.irlog`, and the `.rlog` that is merged from those.

mod merged;
mod of_rank;
mod ranks;
mod records;

use super::Remarks;
use super::format::{self, Likeness, Reached};
use super::input::Input;
use crate::model::settings::{Sample, Settings};
use anyhow::{Context, Result};
use merged::Merged;
use of_rank::OfRank;
use ranks::Ranks;
use records::Order;
use rustc_hash::FxHashMap;

pub const EXPECTED: &str = "an .irlog or .rlog file of MPICH";

const RECORDS_A_TURN: usize = 512;

/// There is no magic number, but each kind of file begins with one type of record.
fn recognise(bytes: &[u8]) -> Option<(Order, bool)> {
    [Order::Little, Order::Big].into_iter().find_map(|order| {
        match [0, 1, 4].map(|place| order.integer(bytes, place)) {
            [5, 80, _] => Some((order, false)),
            [0, 8, 1] => Some((order, true)),
            _ => None,
        }
    })
}

pub fn likeness(bytes: &[u8]) -> Likeness {
    if recognise(bytes).is_some() { Likeness::Clear } else { Likeness::None }
}

pub struct Parser {
    ranks: Ranks,
    /// Arrows count for no metric.
    wants_arrows: bool,
    files: FxHashMap<usize, (String, Reading)>,
}

enum Reading {
    OfRank(OfRank),
    Merged(Box<Merged>),
}

impl format::Parser for Parser {
    fn turn(&mut self, input: &mut Input) -> Result<Option<Reached>> {
        self.read(input).with_context(|| format!("cannot read {} as RLOG", input.name))
    }

    fn finish(&mut self, remarks: &mut Remarks) {
        let is_cut = |reading: &Reading| match reading {
            Reading::OfRank(file) => !file.has_ended,
            Reading::Merged(merged) => merged.is_cut,
        };
        let cut: Vec<_> = self.files.values().filter(|file| is_cut(&file.1)).collect();
        if let Some(first) = cut.iter().map(|(name, _)| name).min() {
            let files = match cut.len() - 1 {
                0 => format!("{first} is"),
                1 => format!("{first} and 1 more file are"),
                more => format!("{first} and {more} more files are"),
            };
            remarks.notes.push(format!("{files} cut short; the whole records were read"));
        }
        self.ranks.finish(remarks);
    }
}

impl Parser {
    pub fn new(now: u64, settings: &Settings) -> Self {
        let wants_arrows = settings.sample != Sample::Off;
        Self { ranks: Ranks::new(now), wants_arrows, files: FxHashMap::default() }
    }

    fn open(&mut self, input: &mut Input) -> Result<Reading> {
        input.fill();
        Ok(match recognise(input.ahead()).context("it does not begin as one")? {
            (order, true) => {
                let file = input.seekable()?;
                Reading::Merged(Box::new(Merged::open(
                    file,
                    order,
                    self.wants_arrows,
                    &mut self.ranks,
                )?))
            }
            (order, false) => Reading::OfRank(OfRank::new(order, self.wants_arrows)),
        })
    }

    fn read(&mut self, input: &mut Input) -> Result<Option<Reached>> {
        let number = input.number;
        if !self.files.contains_key(&number) {
            let reading = self.open(input)?;
            self.files.insert(number, (input.name.clone(), reading));
        }
        match self.files.get_mut(&number) {
            Some((_, Reading::OfRank(file))) => file.turn(input, &mut self.ranks),
            Some((_, Reading::Merged(file))) => Ok(file.turn(input, &mut self.ranks)?),
            None => Ok(None),
        }
    }
}

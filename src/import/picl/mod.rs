//! PICL 2.0 trace files, as MPICL, coNCePTuaL and others write them.

mod events;
mod processor;
mod receives;
mod record;
mod statistics;

use super::event::RankDescription;
use super::input::Input;
use super::parser::{self, FormatMatch, ReadPosition};
use super::scan::whole_lines;
use super::{Diagnostics, mpi, some_ranks};
use crate::layer::replay::HIGHEST_RANK;
use anyhow::{Result, bail};
use events::Kind;
use processor::Processor;
use record::Record;
use rustc_hash::{FxHashMap, FxHashSet};
use statistics::Statistics;
use std::rc::Rc;

pub const EXPECTED: &str = "PICL 2.0 lines such as `-3 -21 0.000142 1 0 3 2 400 100 7`";

const LINES_PER_BATCH: usize = 512;
/// Steps are held back for about this many lines, in case further processors appear.
const LINES_IN_ANY_ORDER: u64 = 1 << 17;
/// How many types of event are remembered, with their labels.
const MOST_KINDS: usize = 1 << 16;

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    whole_lines(bytes).map(<[u8]>::trim_ascii).filter(|text| !text.is_empty())
}

/// A PICL 1.x file matches too, so that the error can name its format.
pub fn detect(bytes: &[u8]) -> FormatMatch {
    let standard = lines(bytes).filter_map(record::parse).filter(Record::is_standard);
    match standard.take(3).count() {
        3 => FormatMatch::Clear,
        0 if is_version_one(bytes) => FormatMatch::Clear,
        0 => FormatMatch::None,
        _ => FormatMatch::Weak,
    }
}

fn is_version_one(bytes: &[u8]) -> bool {
    let starts: Option<Vec<_>> = lines(bytes).take(64).map(record::version_one).collect();
    starts.is_some_and(|starts| starts.contains(&true))
}

pub struct Parser {
    now: u64,
    /// The first record's time, which is moved to `now`.
    first: Option<i64>,
    kinds: FxHashMap<i32, Rc<Kind>>,
    ranks: FxHashMap<u32, Rank>,
    /// The rank of each input's latest record.
    inputs: FxHashMap<usize, Option<u32>>,
    copies: FxHashSet<usize>,
    losses: u64,
    /// A processor began long after the start of its file.
    is_unsorted: bool,
}

struct Rank {
    processor: Processor,
    start: u64,
    /// The input that has the rank's first record.
    input: usize,
    /// The event types that the rank has records of.
    recorded: FxHashSet<i32>,
    statistics: Statistics,
}

impl parser::Parser for Parser {
    fn parse_next(&mut self, input: &mut Input) -> Result<Option<ReadPosition>> {
        let number = input.number;
        if !self.inputs.contains_key(&number) && is_version_one(input.ahead()) {
            bail!(
                "{} is a PICL 1.x trace, which is another format; only PICL 2.0 can be imported",
                input.name
            );
        }
        let (mut rank, ranks_before) = (*self.inputs.entry(number).or_default(), self.ranks.len());
        let is_far_in = input.lines > LINES_IN_ANY_ORDER;
        for _ in 0..LINES_PER_BATCH {
            let Some((text, length)) = input.peek_line() else { return Ok(None) };
            let was_record = match record::parse(text) {
                Some(record) => {
                    rank = record.processor.or(rank);
                    self.take(number, &record)
                }
                None => text.is_empty(),
            };
            input.consume_line(length, was_record);
            self.is_unsorted |= is_far_in && self.ranks.len() > ranks_before;
        }
        self.inputs.insert(number, rank);
        let rank = rank.and_then(|rank| self.ranks.get(&rank));
        Ok(Some(rank.map(|rank| rank.processor.reached()).unwrap_or_default()))
    }

    fn pause(&mut self) {
        self.ranks.values_mut().for_each(|rank| rank.processor.emit_ended());
    }

    fn finish(&mut self, diagnostics: &mut Diagnostics) {
        let (mut interrupted, mut unpaired, mut unplaced, mut unread_totals) =
            (Vec::new(), 0, 0, 0);
        let mut ranks: Vec<_> = self.ranks.iter_mut().collect();
        ranks.sort_unstable_by_key(|(number, _)| **number);
        for (&number, Rank { processor, start, recorded, statistics, .. }) in ranks {
            interrupted.extend(processor.finish().then_some(number));
            statistics.emit(number, processor.latest, recorded);
            RankDescription {
                start_ns: *start,
                end_ns: Some(processor.latest),
                ..Default::default()
            }
            .emit(number);
            unpaired += processor.unpaired;
            unread_totals += statistics.unread;
            unplaced += processor.unplaced_collectives;
        }
        diagnostics.notes.extend(some_ranks(interrupted).map(|ranks| {
            format!("the trace ends inside an event on {ranks}: killed, or the file is cut short")
        }));
        diagnostics.notes.extend(mpi::unplaced_collectives(unplaced));
        diagnostics
            .count("totals that are negative or no numbers, and were left out", unread_totals);
        let (copies, losses) = (self.copies.len(), self.losses);
        diagnostics.note_if(self.is_unsorted, "the trace is not sorted by time, so links are missing; import the output of `sort -s -g -k3,3`");
        diagnostics.note_if(
            unpaired > 0,
            format!("dropped {unpaired} entries without an exit, or exits without an entry"),
        );
        diagnostics.note_if(
            losses > 0,
            format!("the tracer's buffer was full {losses} times, so events may be missing"),
        );
        diagnostics.note_if(
            copies > 0,
            format!(
                "{copies} of the files begin a rank again, and were left out; import each run on its own"
            ),
        );
        diagnostics.notes.push(
            "a PICL trace has no date, so it starts at the time of import; --start moves it".into(),
        );
    }
}

impl Parser {
    pub fn new(now: u64) -> Self {
        Self {
            now,
            first: None,
            kinds: FxHashMap::default(),
            ranks: FxHashMap::default(),
            inputs: FxHashMap::default(),
            copies: FxHashSet::default(),
            losses: 0,
            is_unsorted: false,
        }
    }

    #[inline]
    fn kind(kinds: &mut FxHashMap<i32, Rc<Kind>>, event: i32) -> Rc<Kind> {
        kinds.get(&event).cloned().unwrap_or_else(|| Self::define(kinds, event, None))
    }

    #[cold]
    fn define(kinds: &mut FxHashMap<i32, Rc<Kind>>, event: i32, label: Option<String>) -> Rc<Kind> {
        let kind = Rc::new(Kind::new(event, label));
        if kinds.len() < MOST_KINDS {
            kinds.insert(event, kind.clone());
        }
        kind
    }

    /// False if the line turns out not to be a valid record.
    #[inline]
    fn take(&mut self, input: usize, record: &Record<'_>) -> bool {
        match record.kind {
            record::LABEL => {
                let label = Some(record.text()).filter(|label| (1..256).contains(&label.len()));
                Self::define(&mut self.kinds, record.event, label);
                return true;
            }
            // Every record that is read names its own format, and a subset is never the world.
            record::DESCRIPTOR | record::PROCESSORS | record::PROCESSES | record::EVENTS => {
                return true;
            }
            ..0 if !record.is_standard() => return false,
            _ => {}
        }
        let Some(number) = record.processor.filter(|number| *number <= HIGHEST_RANK) else {
            return false;
        };
        let elapsed = record.ns.saturating_sub(*self.first.get_or_insert(record.ns));
        let ns = self.now.saturating_add_signed(elapsed);
        let rank = self.ranks.entry(number).or_insert_with(|| {
            RankDescription { start_ns: ns, ..Default::default() }.emit(number);
            let (recorded, statistics) = Default::default();
            Rank { processor: Processor::new(number), start: ns, input, recorded, statistics }
        });
        if rank.input != input {
            self.copies.insert(input);
            return true;
        }
        let processor = &mut rank.processor;
        processor.advance(ns);
        match record.kind {
            record::EXIT => processor.exit(record),
            record::ENTRY | record::MARK => {
                if rank.recorded.len() < MOST_KINDS {
                    rank.recorded.insert(record.event);
                }
                self.losses += u64::from(events::LOSSES.contains(&record.event));
                let kind = Self::kind(&mut self.kinds, record.event);
                match record.kind {
                    record::ENTRY => processor.enter(kind, record),
                    _ => processor.mark(kind, record),
                }
            }
            record::MESSAGE | 0.. => {
                let name = match record.kind {
                    record::MESSAGE => "message".into(),
                    kind => format!("record {kind}"),
                };
                processor.note(&name, &record.event.to_string(), &record.text());
            }
            // Statistics of another event than -1 cover only the inside of that one.
            _ if record.event == -1 => rank.statistics.take(record),
            _ => {}
        }
        true
    }
}

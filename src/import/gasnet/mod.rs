//! GASNet-1 and GASNet-EX trace and statistics files.

mod body;
mod header;
mod heads;
mod line;
mod operations;
mod rank;
mod repeats;
mod statistics;
mod teams;
#[cfg(test)]
mod tests;
mod thread;

use super::input::Input;
use super::parser::{self, FormatMatch, ReadPosition};
use super::scan::Scan;
use super::{Diagnostics, some_ranks};
use crate::import::scan::is_line_end;
use crate::layer::replay::HIGHEST_RANK;
use crate::model::Level;
use crate::model::settings::{Sample, Settings};
use anyhow::{Result, bail};
use body::Body;
use header::{Info, Process};
use heads::{Head, HeadCache};
use line::{EventLine, Line};
use rank::{Job, Rank};
use repeats::{Instant, Repeats};
use rustc_hash::FxHashMap;
use statistics::Statistics;
use teams::{Member, NotYetKnown, Teams};
use thread::TimedLine;

pub const EXPECTED: &str =
    "GASNet lines such as `0 0.362533s> (P) PUT: sz = 8, …` or `0> GASNet Statistical Summary:`";

const LINES_PER_BATCH: usize = 512;

pub fn detect(bytes: &[u8]) -> FormatMatch {
    let mut events = 0;
    for text in bytes.split(is_line_end).map(<[u8]>::trim_ascii_end) {
        let starts = std::iter::once(0).chain(line::later_starts(text, |_| true));
        let is_whole =
            |line: &Line<'_>| !matches!(line, Line::Event(it) if line::tagged(it.rest).is_none());
        match starts.into_iter().find_map(|start| line::parse(&text[start..]).filter(is_whole)) {
            Some(Line::Event(_)) if events == 2 => return FormatMatch::Clear,
            Some(Line::Event(_)) => events += 1,
            Some(Line::Info { text, .. })
                if text.0 == b"GASNet Statistical Summary:" || header::parse(text).is_some() =>
            {
                return FormatMatch::Clear;
            }
            _ => {}
        }
    }
    if events > 0 { FormatMatch::Weak } else { FormatMatch::None }
}

pub struct Parser {
    job: Job,
    wants_client_text: bool,
    is_live: bool,
    ranks: FxHashMap<u32, Rank>,
    inputs: Vec<InputState>,
    heads: HeadCache,
    teams: Teams,
    /// `None` if spans are made.
    repeats: Option<Repeats>,
    statistics: Statistics,
    unplaced_peers: u64,
    impossible_peers: u64,
    /// The number of files that repeat another file's lines.
    copies: usize,
}

#[derive(Clone, Default)]
struct InputState {
    name: String,
    rank: Option<u32>,
    is_shared: bool,
    is_copy: bool,
    /// Which lines without a prefix continue the input's last record: none, indented ones, or any.
    continues: Continues,
    /// The team member that the input's next line names, while the other inputs are searched for its
    /// job rank.
    awaited: Option<Member>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Continues {
    #[default]
    No,
    Indented,
    Freely,
}

enum LineOutcome {
    Record,
    EndOfStep,
    NoRecord,
    /// The line was not consumed, because the job rank of its peer is not known yet.
    Awaits(Member),
}

impl parser::Parser for Parser {
    fn parse_next(&mut self, input: &mut Input) -> Result<Option<ReadPosition>> {
        let number = input.number;
        self.inputs.resize_with(self.inputs.len().max(number + 1), InputState::default);
        if self.inputs[number].name.is_empty() {
            self.inputs[number].name.clone_from(&input.name);
        }
        if let Some(member) = self.inputs[number].awaited.take() {
            self.teams.give_up_on(member);
        }
        for _ in 0..LINES_PER_BATCH {
            let Some((text, length)) = input.peek_line() else {
                self.repeats.iter_mut().for_each(Repeats::emit_counts);
                return Ok(None);
            };
            match self.take_line(number, text)? {
                LineOutcome::Record => input.consume_line(length, true),
                LineOutcome::NoRecord => input.consume_line(length, false),
                LineOutcome::EndOfStep => {
                    input.consume_line(length, true);
                    // An input that is alone, or that all ranks share, has no other input to wait for.
                    if !self.inputs[number].is_shared && self.inputs.len() > 1 {
                        break;
                    }
                }
                LineOutcome::Awaits(member) => {
                    self.inputs[number].awaited = Some(member);
                    self.learn_teams_ahead(input);
                    return Ok(Some(ReadPosition { ns: u64::MAX, ..self.reached(number) }));
                }
            }
        }
        Ok(Some(self.reached(number)))
    }

    fn finish(&mut self, diagnostics: &mut Diagnostics) {
        self.repeats.iter_mut().for_each(Repeats::emit_counts);
        let mut ranks: Vec<_> = self
            .ranks
            .iter_mut()
            .filter(|(number, rank)| rank.is_real() || self.statistics.has(**number))
            .collect();
        ranks.sort_unstable_by_key(|(number, _)| **number);
        let (mut unended, mut unpaired) = (Vec::new(), 0);
        for (&number, rank) in ranks {
            rank.finish(number, &self.job);
            unpaired += rank.unpaired_handlers();
            self.statistics.emit(number, |input| self.inputs[input].is_shared);
            unended.extend(rank.run_time.is_none().then_some(number));
        }
        diagnostics.count(
            "operations whose peer was left out, because it is not a rank of the job",
            self.impossible_peers,
        );
        diagnostics
            .count("handlers that lack their start or their end, and have no duration", unpaired);
        diagnostics.notes.extend(some_ranks(unended).map(|ranks| {
            format!("the trace of {ranks} has no footer: killed or still running, so the last lines may be missing")
        }));
        diagnostics.note_if(
            !self.job.is_dated,
            "no header says when the job ran, so it starts at the time of import; --start moves it",
        );
        diagnostics.copies(self.copies);
        let unplaced = self.unplaced_peers;
        diagnostics.note_if(
            unplaced > 0,
            format!(
                "{unplaced} operations on teams have no peer; that needs O in GASNET_TRACEMASK and every member's file"
            ),
        );
    }
}

impl Parser {
    pub fn new(now: u64, settings: &Settings) -> Self {
        Self {
            job: Job { world_size: None, origin: now, is_dated: false },
            repeats: (settings.sample == Sample::Off).then(Repeats::new),
            wants_client_text: settings.level == Level::Verbose,
            is_live: false,
            ranks: FxHashMap::default(),
            inputs: Vec::new(),
            heads: HeadCache::new(),
            teams: Teams::default(),
            statistics: Statistics::default(),
            unplaced_peers: 0,
            impossible_peers: 0,
            copies: 0,
        }
    }

    /// Dates the trace from the present, which is more precise for a running job than the header's
    /// whole seconds. Spans may be switched on while the job runs.
    pub fn live(self) -> Self {
        Self { is_live: true, repeats: None, ..self }
    }

    fn reached(&self, input: usize) -> ReadPosition {
        self.inputs[input]
            .rank
            .and_then(|rank| self.ranks.get(&rank))
            .map(Rank::reached)
            .unwrap_or_default()
    }

    #[inline]
    fn rank_limit(&self) -> u32 {
        self.job.world_size.unwrap_or(HIGHEST_RANK)
    }

    #[inline]
    fn take_line(&mut self, input: usize, text: &[u8]) -> Result<LineOutcome> {
        if let Some((number, ns)) =
            self.repeats.as_mut().and_then(|repeats| repeats.count(input, text))
        {
            self.inputs[input].continues = Continues::No;
            if let Some(rank) = self.ranks.get_mut(&number) {
                rank.latest = rank.latest.max(ns);
            }
            return Ok(LineOutcome::Record);
        }
        match self.take_record(input, text, true)? {
            LineOutcome::NoRecord => self.take_unusual_line(input, text),
            taken => Ok(taken),
        }
    }

    #[inline(never)]
    fn take_unusual_line(&mut self, input: usize, text: &[u8]) -> Result<LineOutcome> {
        self.repeats.iter_mut().for_each(Repeats::forget_line);
        let bare = line::without_label(text);
        let goes_on = match self.inputs[input].continues {
            Continues::Indented => [&b" "[..], b"\t", b"src: ", b"dst: ", b"list="]
                .iter()
                .any(|start| bare.starts_with(start)),
            _ => false,
        };
        // A dump's text column is the application's data, and may look like anything.
        if goes_on && bare.trim_ascii_start().starts_with(b"0x") {
            return Ok(LineOutcome::Record);
        }
        let limit = self.rank_limit();
        for start in line::later_starts(text, |rank| rank < limit) {
            match self.take_record(input, &text[start..], start == text.len() - bare.len())? {
                LineOutcome::NoRecord => {}
                taken => return Ok(taken),
            }
        }
        let is_gasnets = goes_on
            || self.inputs[input].continues == Continues::Freely
            || bare.starts_with(b"*** ");
        Ok(if is_gasnets || bare.is_empty() { LineOutcome::Record } else { LineOutcome::NoRecord })
    }

    #[inline(always)]
    fn take_record(&mut self, input: usize, text: &[u8], starts_line: bool) -> Result<LineOutcome> {
        match line::parse(text) {
            Some(Line::Event(event)) if event.rank < self.rank_limit() => {
                Ok(self.take_event(input, event))
            }
            Some(Line::Info { rank, text }) if rank <= HIGHEST_RANK => {
                self.take_info(input, rank, text, starts_line)
            }
            _ => Ok(LineOutcome::NoRecord),
        }
    }

    #[inline(always)]
    fn take_event(&mut self, input: usize, event: EventLine<'_>) -> LineOutcome {
        let Some(head) = &self.heads.find(event.rest) else { return LineOutcome::NoRecord };
        let is_free_text = matches!(head.letter, b'C' | b'D' | b'H' | b'N' | b'O' | b'U');
        let Some(parsed) = (if is_free_text { None } else { body::parse(head, event.rest) }) else {
            return self.take_free_text(input, event, head, is_free_text);
        };
        let peer = match parsed.peer.map(|member| (member, self.teams.job_rank(member))) {
            Some((member, Err(NotYetKnown))) => return LineOutcome::Awaits(member),
            Some((_, Ok(None))) => {
                self.unplaced_peers += 1;
                None
            }
            Some((_, Ok(Some(peer)))) if peer >= self.rank_limit() => {
                self.impossible_peers += 1;
                None
            }
            Some((_, Ok(peer))) => peer,
            None => None,
        };
        self.inputs[input].continues = Continues::No;
        // A rank within a team may stand for another job rank later on, so its lines are not cached.
        let is_cacheable = parsed.peer.is_none_or(Member::is_job_rank);
        let ended_step = self.with_thread(
            input,
            event,
            head,
            peer,
            #[inline(always)]
            |thread, line, mut repeats| {
                if let (Body::Sized { bytes }, Some(repeats), true) =
                    (&parsed.body, &mut repeats, is_cacheable)
                {
                    repeats.learn(
                        Instant { bytes: *bytes, ..thread.instant(parsed.operation, line) },
                        line.place,
                    );
                }
                thread.take(parsed.operation, parsed.body, line, repeats)
            },
        );
        if ended_step { LineOutcome::EndOfStep } else { LineOutcome::Record }
    }

    /// Runs `work` on the line's thread, unless the input only repeats another. `work` returns whether
    /// a step has ended.
    #[inline(always)]
    fn with_thread(
        &mut self,
        input: usize,
        event: EventLine<'_>,
        head: &Head,
        peer: Option<u32>,
        work: impl FnOnce(&mut thread::Thread, &TimedLine<'_>, Option<&mut Repeats>) -> bool,
    ) -> bool {
        // `entry` takes twice as long as `get_mut`.
        let rank = match self.ranks.get_mut(&event.rank) {
            Some(rank) => rank,
            None => self.ranks.entry(event.rank).or_default(),
        };
        let state = &mut self.inputs[input];
        state.is_shared |=
            state.rank.replace(event.rank).is_some_and(|before| before != event.rank);
        // A file without the rank's header is no copy: it goes on where another stopped.
        if rank.owner != Some(input)
            && rank.headed_inputs.contains(&input)
            && *rank.owner.get_or_insert(input) != input
        {
            self.copies += usize::from(!std::mem::replace(&mut state.is_copy, true));
            return false;
        }
        rank.latest = rank.latest.max(event.ns);
        let place = head.place.as_ref().map(|(file, line)| (file, *line));
        let ns = rank.origin(event.rank, &self.job).saturating_add(event.ns);
        let line = TimedLine { rank: event.rank, ns, place, peer };
        let ended_step = work(rank.thread(event.thread), &line, self.repeats.as_mut());
        if ended_step {
            rank.end_step();
        }
        ended_step
    }

    #[inline(never)]
    fn take_free_text(
        &mut self,
        input: usize,
        event: EventLine<'_>,
        head: &Head,
        is_free_text: bool,
    ) -> LineOutcome {
        let mut text = Scan(&event.rest[head.text_start..]);
        match head.letter {
            b'O' => self.teams.learn(event.rank, text),
            b'U' if text.accept("Stats have been RESET") => {
                self.statistics.reset(event.rank, input)
            }
            b'H' if self.wants_client_text && !is_environment(text) => {
                self.with_thread(input, event, head, None, |thread, line, _| {
                    thread.take_client_text(line, &String::from_utf8_lossy(text.0));
                    false
                });
            }
            b'I' => {}
            // Under an operation's category letter, a name in capitals is an operation or a torn line.
            _ if !is_free_text && !matches!(text.0, [b'A'..=b'Z', b'a'..=b'z', ..]) => {
                return LineOutcome::NoRecord;
            }
            _ => {}
        }
        self.inputs[input].continues = Continues::Indented;
        LineOutcome::Record
    }

    #[inline(never)]
    fn take_info(
        &mut self,
        input: usize,
        number: u32,
        text: Scan<'_>,
        starts_line: bool,
    ) -> Result<LineOutcome> {
        let info = header::parse(text);
        let is_entry = info.is_none()
            && number < self.rank_limit()
            && self.statistics.take(number, input, text).is_some();
        if info.is_none() && !is_entry {
            // These are the rest of the header and a conduit's notes. In mid-line, such text is the
            // program's output.
            let is_note = matches!(text.0, [b'(', _, b')', ..]);
            self.inputs[input].continues = if is_note { Continues::Freely } else { Continues::No };
            return Ok(if starts_line { LineOutcome::Record } else { LineOutcome::NoRecord });
        }
        let (state, rank) = (&mut self.inputs[input], self.ranks.entry(number).or_default());
        state.is_shared |= state.rank.replace(number).is_some_and(|before| before != number);
        match info {
            Some(Info::Started(process)) => self.take_header(input, number, process)?,
            Some(Info::WorldSize(size)) => self.take_world_size(size),
            Some(Info::RunTime { ns }) => rank.run_time = Some(ns),
            None => {}
        }
        Ok(LineOutcome::Record)
    }

    /// The first header comes before the world size is known, so digits that the program printed may
    /// have been read as part of its rank.
    fn take_world_size(&mut self, size: u32) {
        if self.job.world_size.is_none() {
            let too_high: Vec<_> = self.ranks.extract_if(|number, _| *number >= size).collect();
            for (number, rank) in too_high {
                let mut endings = (1..9).rev().map(|digits| number % 10_u32.pow(digits));
                self.ranks
                    .extend(endings.find(|ending| *ending < size).map(|ending| (ending, rank)));
            }
        }
        self.job.world_size = self.job.world_size.max(Some(size));
    }

    fn take_header(&mut self, input: usize, number: u32, mut process: Process) -> Result<()> {
        if self.is_live {
            process.start_ns = Some(self.job.origin);
        }
        let rank = self.ranks.entry(number).or_default();
        if let (Some(earlier), Some(&other)) = (&rank.process, rank.headed_inputs.first())
            && (earlier.pid, &earlier.host) != (process.pid, &process.host)
        {
            bail!(
                "rank {number} is process {} in {} and process {} in {}; these are two runs, so import each on its own",
                earlier.pid,
                self.inputs[other].name,
                process.pid,
                self.inputs[input].name
            );
        }
        if let Some(start) = process.start_ns.filter(|_| !self.job.is_dated) {
            (self.job.origin, self.job.is_dated) = (start, true);
        }
        rank.process = Some(process);
        rank.headed_inputs.push(input);
        Ok(())
    }

    /// Where ranks share an input, the awaited member's line may be further down in it.
    fn learn_teams_ahead(&mut self, input: &mut Input) {
        input.fill();
        for text in input.ahead().split(is_line_end) {
            if let Some(Line::Event(event)) = line::parse(line::without_label(text))
                && let Some(line::Tagged { letter: b'O', text, .. }) = line::tagged(event.rest)
            {
                self.teams.learn(event.rank, text);
            }
        }
    }
}

/// GASNet logs the variables that it reads under H too. Their values may be private.
fn is_environment(text: Scan<'_>) -> bool {
    [&b"gasnet_getenv("[..], b"ENV parameter: ", b"GASNET_"]
        .iter()
        .any(|start| text.0.starts_with(start))
}

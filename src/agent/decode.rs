//! The third stage: reads the calls of kept segments out of a process's rings.

use super::data::{Call, Detail, Keep, RankStep, RankStepEnd, SegmentEnd, StepKey, StepSegment};
use super::sites::SiteTable;
use super::source::{Source, selection::SelectionChanges};
use super::time::{Ticks, WallClock};
use crate::buffer::reader::{Record, Until};
use crate::buffer::record::{self, Position, Role};
use crate::model::rules::{Candidate, Rules};
use crate::model::{attributes::Value, names};
use std::collections::VecDeque;

#[derive(Default)]
pub struct Decoder {
    /// The ranges of the first segment shrink as it is read.
    queue: VecDeque<(StepSegment, Keep)>,
    /// The step whose calls were read last, and how many more of them its budget has room for.
    quota: Option<(StepKey, Option<u64>)>,
    /// Where reading stopped in each thread's ring.
    cursors: Vec<Position>,
}

/// What the decoder needs to know of a process and of the settings of its next step.
#[derive(Clone, Copy)]
pub struct DecodeInput<'a> {
    pub source: &'a Source,
    pub sites: &'a SiteTable,
    pub clock: &'a WallClock,
    pub rules: &'a Rules,
    pub changes: &'a SelectionChanges,
    /// The calls that the rank may have of the step, if its reading begins now. `None` is no limit.
    pub quota: Option<u64>,
    pub detail: Detail,
}

impl Decoder {
    pub fn push(&mut self, segment: StepSegment, keep: Keep) {
        self.queue.push_back((segment, keep));
    }

    /// The step that is decoded next.
    pub fn next_step(&self) -> Option<(StepKey, Keep)> {
        self.queue.front().map(|(segment, keep)| (segment.key, *keep))
    }

    /// Whether a call has failed in that step, or the process has crashed.
    pub fn has_next_failed(&self) -> bool {
        let crash = SegmentEnd::Exit { has_crashed: true };
        self.queue.front().is_some_and(|(segment, _)| segment.has_failed || segment.end == crash)
    }

    pub fn oldest_step(&self) -> Option<StepKey> {
        self.queue.iter().map(|(segment, _)| segment.key).min()
    }

    /// The oldest record of a thread that has yet to be read.
    pub fn oldest_record(&self, thread: usize) -> Option<Position> {
        let ranges = self.queue.iter().filter_map(|(segment, _)| segment.records.get(thread));
        ranges.map(|range| range.start).min_by_key(|start| start.slot)
    }

    /// Reads on in the first segment, and takes the records that it reads off `room`.
    pub fn decode(&mut self, input: DecodeInput<'_>, room: &mut usize) -> Option<RankStep> {
        let (segment, keep) = self.queue.front_mut()?;
        let key = segment.key;
        let mut step = RankStep {
            key,
            keep: *keep,
            calls: Vec::new(),
            overwritten: 0,
            over_budget: 0,
            end: None,
        };
        let begun = self.quota.filter(|(known, _)| *known == key);
        let mut quota = begun.map_or(input.quota, |(_, left)| left);
        if let Some(quota) = quota.filter(|_| {
            begun.is_none() && segment.end != SegmentEnd::Open && input.rules.admit_all()
        }) {
            step.over_budget = skip_to_last_calls(segment, input.source, quota);
        }
        self.cursors.resize(input.source.buffers().len(), Position::default());
        let mut records = Vec::new();
        let is_complete = segment.records.iter_mut().zip(&mut self.cursors).enumerate().all(
            |(thread, (range, cursor))| {
                // The end of an open segment was read while the rank wrote, so its number may be one too high.
                if cursor.slot != range.start.slot {
                    *cursor = range.start;
                }
                let progress = input.source.buffer(thread).read(
                    cursor,
                    Until::Position(range.end),
                    *room,
                    &mut records,
                );
                (range.start, *room) = (*cursor, *room - records.len());
                step.overwritten += progress.lost;
                add_calls(&mut step, thread, records.drain(..), &mut quota, input);
                progress.reached_end
            },
        );
        self.quota = Some((key, quota));
        if input.detail == Detail::Summary {
            (step.over_budget, step.overwritten) = (0, 0);
        }
        if is_complete
            && let Some((segment, _)) = self.queue.pop_front()
            && segment.end != SegmentEnd::Open
        {
            if matches!(segment.end, SegmentEnd::Exit { .. }) {
                add_unfinished_calls(&mut step, segment.time.end, input);
            }
            (step.end, self.quota) = (Some(end_of(&segment, input)), None);
        }
        Some(step)
    }
}

/// Leaves each thread its share of the quota, at the segment's end. Gives the number of calls passed over.
fn skip_to_last_calls(segment: &mut StepSegment, source: &Source, quota: u64) -> u64 {
    let calls = segment.calls();
    if calls <= quota {
        return 0;
    }
    for (range, buffer) in segment.records.iter_mut().zip(source.buffers()) {
        let own = u64::from(range.end.number.wrapping_sub(range.start.number));
        let first =
            range.end.slot.saturating_sub(own.saturating_mul(quota) / calls).max(range.start.slot);
        range.start = buffer.first_record_in(first..range.end.slot).unwrap_or(range.end);
    }
    calls.saturating_sub(segment.calls())
}

fn add_calls(
    step: &mut RankStep,
    thread: usize,
    records: impl ExactSizeIterator<Item = Record>,
    quota: &mut Option<u64>,
    DecodeInput { source, sites, clock, rules, changes, .. }: DecodeInput<'_>,
) {
    let has_threads =
        source.buffers().len() > 1 || source.buffer(0).tables.activity.threads.get() > 1;
    step.calls.reserve(records.len());
    for Record { call, number, messages, fields } in records {
        let Some(known) = sites.get(thread, call.site) else {
            step.overwritten += 1;
            continue;
        };
        let start = source.wall_time(Ticks(call.start), clock);
        let time = start..source.wall_time(Ticks(call.end), clock).max(start);
        let (record::Call { peer, tag, bytes, communicator, .. }, operation) =
            (call, &known.site.operation);
        let candidate = Candidate {
            rank: source.rank,
            operation,
            duration: time.end.since(start),
            peer,
            bytes,
        };
        let passes = rules.admit(candidate) || fields.get(names::ERROR_TYPE).is_some();
        if !passes || changes.hides(step.key, &time, operation, known.level) {
            continue;
        }
        if *quota == Some(0) {
            step.over_budget += 1;
            continue;
        }
        *quota = quota.map(|left| left - 1);
        step.calls.push(Call {
            site: known.site.clone(),
            time,
            peer,
            tag,
            bytes,
            communicator,
            thread: has_threads.then_some(call.thread),
            id: (thread as u64) << 32 | u64::from(number),
            derived_id: None,
            region: if let Role::Region(id) = call.role { id } else { 0 },
            parent_region: call.parent,
            message: call.message(),
            further_messages: messages,
            fields,
        });
    }
}

/// Adds the calls that the process died in. To exit from within a region of one's own is no error.
fn add_unfinished_calls(step: &mut RankStep, Ticks(end): Ticks, input: DecodeInput<'_>) {
    let has_exited = input.source.header().ended.get() != 0;
    for (thread, buffer) in input.source.buffers().enumerate() {
        let open = buffer.open_calls().rev().filter(|open| open.traced).map(|open| {
            let mut record =
                Record { call: record::Call { end, ..open.call }, ..Record::default() };
            if open.in_runtime || !has_exited {
                record.fields.push(names::ERROR_TYPE, Value::Text(names::UNFINISHED));
            }
            record
        });
        let first = buffer.end_of_records().number;
        let numbered = |(record, later)| Record { number: first.wrapping_add(later), ..record };
        let records = Vec::from_iter(buffer.unrecorded_polls().chain(open).zip(0..).map(numbered));
        add_calls(step, thread, records.into_iter(), &mut None, input);
    }
}

fn end_of(
    segment: &StepSegment,
    DecodeInput { source, sites, clock, detail, .. }: DecodeInput<'_>,
) -> RankStepEnd {
    let wall_time = |ticks| source.wall_time(ticks, clock);
    let closing = match segment.end {
        SegmentEnd::Step { thread, closing: Some(call), .. } => {
            sites.get(thread, call.site).map(|known| (known.site.clone(), wall_time(call.arrival)))
        }
        _ => None,
    };
    RankStepEnd {
        time: wall_time(segment.time.start)..wall_time(segment.time.end.max(segment.time.start)),
        closing,
        compute_seconds: segment.compute_seconds,
        suspended_seconds: segment.suspended_seconds,
        is_silent: segment.is_paused || matches!(segment.end, SegmentEnd::Exit { .. }),
        is_partial: segment.end == SegmentEnd::Part,
        detail,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::testing::TestRank;

    /// Decodes the rank's first segment, with this much room at a time.
    fn decode(rank: &TestRank, quota: Option<u64>, room: usize) -> Vec<RankStep> {
        let (mut decoder, sites) = (Decoder::default(), &rank.sites());
        decoder.push(rank.segments(&mut rank.segmenter(), 890).remove(0), Keep::Tail(None));
        let (rules, changes) = (&Rules::all(), &SelectionChanges::default());
        let input = DecodeInput {
            source: &rank.source,
            sites,
            clock: &rank.clock,
            rules,
            changes,
            quota,
            detail: Detail::Whole,
        };
        std::iter::from_fn(|| decoder.decode(input, &mut { room })).collect()
    }

    fn with_sends(sends: u64) -> TestRank {
        let rank = TestRank::new();
        (0..sends).for_each(|ms| _ = rank.call("MPI_Send", ms..ms + 1));
        rank.barrier(sends..sends + 1);
        rank
    }

    #[test]
    fn a_large_segment_comes_in_pieces_and_only_the_last_has_its_end() {
        let pieces = decode(&with_sends(24), None, 10);
        let outline = pieces.iter().map(|piece| (piece.calls.len(), piece.end.is_some()));
        assert_eq!(Vec::from_iter(outline), [(10, false), (10, false), (5, true)]);
    }

    #[test]
    fn a_quota_keeps_the_last_calls_and_every_call_is_read_or_counted() {
        let [step] = &decode(&with_sends(99), Some(10), usize::MAX)[..] else { panic!() };
        assert_eq!((step.calls.len(), step.over_budget, step.calls[0].id), (10, 90, 90));
        let [step] = &decode(&with_sends(599), None, usize::MAX)[..] else { panic!() };
        assert!(step.overwritten > 0 && step.overwritten + step.calls.len() as u64 == 600);
    }

    #[test]
    fn the_call_that_a_rank_died_in_has_an_error() {
        let mut rank = TestRank::new();
        rank.enter("MPI_Recv", Some(3), 10);
        rank.end_at(50);
        let call = &decode(&rank, None, usize::MAX)[0].calls[0];
        assert_eq!(
            (call.peer, call.fields.get(names::ERROR_TYPE)),
            (Some(3), Some(Value::Text("unfinished")))
        );
    }
}

//! A `.rlog` file: a section of states, one of arrows, and for each rank a run of events for each
//! depth. The runs are read side by side, so that calls come in the order in which they ended.

use super::RECORDS_PER_BATCH;
use super::ranks::Ranks;
use super::records::{ARROW_BYTES, ByteOrder, EVENT_BYTES, Event, STATE_BYTES};
use crate::import::input::Input;
use crate::import::parser::ReadPosition;
use crate::layer::replay::MOST_BUFFERS;
use anyhow::{Result, bail, ensure};
use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const DEEPEST: usize = 256;
const MOST_RUNS: usize = 8 * MOST_BUFFERS;
/// The total size of all runs' read buffers, and the range of records in one buffer.
const BUFFER_BYTES: usize = 4 << 20;
const BUFFERED_RECORDS: (usize, usize) = (8, 2048);
/// Arrows are sorted by their later end. This many are read ahead, to find the earlier ones.
const ARROWS_AHEAD: usize = 1 << 16;

pub struct Merged {
    file: File,
    order: ByteOrder,
    pub is_cut: bool,
    /// How much of the file has been read.
    position: u64,
    /// Each run with its rank and its next event.
    runs: Vec<(Run, i32, Option<Event>)>,
    /// The end of each run's next event. Of two that end together, the deeper comes first.
    queue: BinaryHeap<Reverse<(u64, Reverse<usize>)>>,
    arrows: Option<Run>,
    arrow_ends: VecDeque<u64>,
}

/// Records of one size that follow each other.
struct Run {
    offset: u64,
    left: u64,
    size: usize,
    buffered: usize,
    buffer: Vec<u8>,
    used: usize,
}

impl Run {
    /// A run of up to `count` records, of which only those that end before `end` are read.
    fn new(offset: u64, count: u64, size: usize, end: u64) -> Self {
        let left = count.min(end.saturating_sub(offset) / size as u64);
        Self { offset, left, size, buffered: BUFFERED_RECORDS.1, buffer: Vec::new(), used: 0 }
    }

    #[inline]
    fn next(&mut self, file: &File) -> io::Result<Option<&[u8]>> {
        if self.used == self.buffer.len() {
            let count = self.left.min(self.buffered as u64);
            self.buffer.resize(count as usize * self.size, 0);
            file.read_exact_at(&mut self.buffer, self.offset)?;
            (self.offset, self.used) = (self.offset + self.buffer.len() as u64, 0);
            self.left -= count;
        }
        let record = self.buffer.get(self.used..self.used + self.size);
        self.used += record.map_or(0, <[u8]>::len);
        Ok(record)
    }
}

impl Merged {
    pub fn open(
        file: File,
        order: ByteOrder,
        wants_arrows: bool,
        ranks: &mut Ranks,
    ) -> Result<Self> {
        let size = file.metadata()?.len();
        let mut merged = Self {
            file,
            order,
            is_cut: false,
            position: 0,
            runs: Vec::new(),
            queue: BinaryHeap::new(),
            arrows: None,
            arrow_ends: VecDeque::new(),
        };
        let mut offset = 0;
        while let Some(head) = merged.integers(offset, 2) {
            let (kind, body) = (head[0], offset + 8);
            let untrue =
                || format!("the section at byte {offset} cannot be {} bytes long", head[1]);
            let Ok(length) = u64::try_from(head[1]) else { bail!(untrue()) };
            let run = |size_of_one: usize| {
                ensure!(length.is_multiple_of(size_of_one as u64), untrue());
                Ok(Run::new(body, length / size_of_one as u64, size_of_one, size))
            };
            // Only a rank's section can be validated, so only there is a truncated file told from a
            // damaged one.
            ensure!(
                kind == 3 || body + length <= size,
                "{}: the file ends first; if it was cut, import the .irlog files",
                untrue()
            );
            match kind {
                0 => {
                    let range = merged.integers(body, 2).filter(|range| range[0] == 0);
                    ranks.world_size =
                        range.and_then(|range| Some(u32::try_from(range[1]).ok()? + 1));
                }
                1 => {
                    let mut states = run(STATE_BYTES)?;
                    while let Some(state) = states.next(&merged.file)? {
                        ranks.name_state(order.state(state));
                    }
                }
                2 => merged.arrows = Some(run(ARROW_BYTES)?).filter(|_| wants_arrows),
                3 => ensure!(merged.add_rank(body, length, size), untrue()),
                _ => {}
            }
            ensure!(merged.runs.len() <= MOST_RUNS, "it has more than {MOST_RUNS} runs of events");
            offset = body + length;
        }
        merged.is_cut = offset != size;
        let buffered = (BUFFER_BYTES / EVENT_BYTES / merged.runs.len().max(1))
            .clamp(BUFFERED_RECORDS.0, BUFFERED_RECORDS.1);
        for (place, (run, ..)) in merged.runs.iter_mut().enumerate() {
            run.buffered = buffered;
            merged.queue.push(Reverse((0, Reverse(place))));
        }
        Ok(merged)
    }

    /// Reads `count` integers. `None` if the file ends first.
    fn integers(&self, offset: u64, count: usize) -> Option<Vec<i32>> {
        let mut bytes = vec![0; 4 * count];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        Some((0..count).map(|place| self.order.integer(&bytes, place)).collect())
    }

    /// The body is the rank, the number of depths, a count for each, and the events. False if those
    /// do not add up to its length.
    fn add_rank(&mut self, body: u64, length: u64, size: u64) -> bool {
        let Some(head) = self.integers(body, 2) else { return true };
        let Some(depths) = usize::try_from(head[1]).ok().filter(|depths| *depths <= DEEPEST) else {
            return false;
        };
        let Some(counts) = self.integers(body + 8, depths) else { return true };
        let mut offset = body + 8 + 4 * depths as u64;
        for count in counts.into_iter().map(|count| u64::from(count as u32)) {
            self.runs.push((Run::new(offset, count, EVENT_BYTES, size), head[0], None));
            offset += count * EVENT_BYTES as u64;
        }
        offset == body + length
    }

    pub fn parse_next(
        &mut self,
        input: &Input,
        ranks: &mut Ranks,
    ) -> io::Result<Option<ReadPosition>> {
        for _ in 0..RECORDS_PER_BATCH {
            if !self.step(input.number, ranks)? {
                return Ok(None);
            }
        }
        input.position.set(self.position);
        Ok(Some(ReadPosition::default()))
    }

    /// Takes the event that ends next. False once there is none.
    #[inline]
    fn step(&mut self, input: usize, ranks: &mut Ranks) -> io::Result<bool> {
        let Some(&Reverse((now, _))) = self.queue.peek() else { return Ok(false) };
        if self.arrows.is_some() {
            self.read_arrows(now, input, ranks)?;
        }
        let Some(mut first) = self.queue.peek_mut() else { return Ok(false) };
        let (run, rank, next) = &mut self.runs[first.0.1.0];
        if next.is_some() {
            ranks.take_event(input, next.take());
        }
        match run.next(&self.file)? {
            Some(bytes) => {
                *next = self.order.event(bytes).filter(|event| event.rank as i32 == *rank);
                ranks.invalid += u64::from(next.is_none());
                first.0.0 = next.map_or(now, |event| event.end);
                self.position += EVENT_BYTES as u64;
            }
            None => drop(PeekMut::pop(first)),
        }
        Ok(true)
    }

    fn read_arrows(&mut self, now: u64, input: usize, ranks: &mut Ranks) -> io::Result<()> {
        while self.arrow_ends.pop_front_if(|end| *end < now).is_some() {}
        while self.arrow_ends.len() < ARROWS_AHEAD
            && let Some(arrows) = &mut self.arrows
            && let Some(bytes) = arrows.next(&self.file)?
        {
            self.position += ARROW_BYTES as u64;
            let size = ranks.world_size.unwrap_or(u32::MAX);
            match self
                .order
                .arrow(bytes)
                .filter(|message_ends| message_ends.iter().all(|half| half.rank < size))
            {
                // With one end alone, every later message would be linked to the wrong send.
                Some(message_ends) if message_ends.iter().all(|half| ranks.awaits(half)) => {
                    self.arrow_ends.push_back(message_ends[0].time.max(message_ends[1].time));
                    message_ends.into_iter().for_each(|half| ranks.take_half(input, half));
                }
                Some(_) => ranks.unlinked += 1,
                None => ranks.invalid += 1,
            }
        }
        Ok(())
    }
}

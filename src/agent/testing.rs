//! A rank for the stages' tests, whose calls are written by hand. Its times are milliseconds since 1970.

use super::data::StepSegment;
use super::segment::{Next, SegmentInput, Segmenter};
use super::sites::{SiteRegistry, SiteTable};
use super::source::Source;
use super::time::{Nanos, Now, Periods, TickRate, Ticks, WallClock};
use crate::buffer::record::Call;
use crate::buffer::selection::Selection;
use crate::buffer::writer::{Origin, StepEnd, Writer};
use crate::buffer::{Capacity, Mapping, Site, SiteDescription};
use crate::model::{Level, Place, hash, settings::Settings};
use std::ops::Range;
use std::sync::Arc;

const MILLISECOND: u64 = 1_000_000;

pub struct TestRank {
    pub source: Source,
    pub clock: WallClock,
    mapping: Arc<Mapping>,
}

pub fn at(ms: u64) -> Now {
    Now { ticks: Ticks(ms * MILLISECOND), wall: Nanos(ms * MILLISECOND), monotonic_ns: 0 }
}

fn writer(mapping: &Mapping) -> Writer<'_> {
    Writer { buffer: mapping.buffer(), process: &mapping.buffer().tables.process }
}

impl TestRank {
    /// Its rings hold 64 marks and 512 records.
    pub fn new() -> Self {
        let mapping = Arc::new(Mapping::create(None, Capacity::SMALL).unwrap());
        let selection = &Selection::of(&Settings::default());
        writer(&mapping).describe(&Origin {
            process: 1,
            thread_index: 0,
            seconds_per_tick: Some(1e-9),
            selection,
        });
        let clock = WallClock::new(TickRate(1e-9), Ticks(0), Nanos(0));
        Self { source: Source::new(mapping.clone(), None, None), clock, mapping }
    }

    fn site(&self, name: &str) -> Site<'_> {
        let operation = || super::data::Site::of_mpi(name).operation.clone();
        writer(&self.mapping).site(hash::text(name), || {
            SiteDescription::new(operation(), Place::Unknown, Level::Terse)
        })
    }

    /// Begins a call that does not return.
    pub fn enter(&self, name: &str, peer: Option<u32>, ms: u64) {
        writer(&self.mapping).enter_leaf(self.site(name), peer, ms * MILLISECOND);
    }

    pub fn call(&self, name: &str, ms: Range<u64>) -> &Self {
        let (writer, site) = (writer(&self.mapping), self.site(name));
        let (start, end) = (ms.start * MILLISECOND, ms.end * MILLISECOND);
        let own_ticks = writer.leave_leaf(writer.enter_leaf(site, None, start), end);
        writer.count(site, Some(end - start), own_ticks, None);
        writer.record(site, Call { site: site.id, start, end, ..Call::default() });
        self
    }

    pub fn barrier(&self, ms: Range<u64>) -> &Self {
        let (site, arrival) = (self.site("MPI_Barrier"), ms.start * MILLISECOND);
        self.call("MPI_Barrier", ms.clone());
        writer(&self.mapping)
            .end_step(StepEnd::Collective { site, id: ms.end, arrival }, ms.end * MILLISECOND);
        self
    }

    pub fn end_at(&mut self, ms: u64) {
        self.source.note_end(at(ms), Ticks(0));
    }

    pub fn segmenter(&self) -> Segmenter {
        Segmenter::new(&self.source)
    }

    /// The segments that have ended in a round at this time.
    pub fn segments(&self, segmenter: &mut Segmenter, ms: u64) -> Vec<StepSegment> {
        let (source, clock, never) = (&self.source, &self.clock, &Periods::default());
        let input = SegmentInput {
            source,
            clock,
            now: at(ms),
            world_suspended: never,
            suspended_computing: never,
        };
        segmenter.begin_round(source);
        let next = || {
            if let Next::Segment(segment) = segmenter.next(input) { Some(segment) } else { None }
        };
        std::iter::from_fn(next).collect()
    }

    pub fn sites(&self) -> SiteTable {
        let mut table = SiteTable::default();
        SiteRegistry::new().update(&mut table, &self.source, Nanos(0));
        table
    }
}

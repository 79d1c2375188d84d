//! Properties of the writer and the reader together.

use super::fields::{self, Fields};
use super::layout::{self, Word};
use super::reader::{Record, Until};
use super::record::{Call, Message, Order, Position, Role};
use super::selection::Selection;
use super::writer::{Origin, StepEnd, Writer};
use super::{Capacity, Mapping, Site, SiteDescription};
use crate::model::attributes::Value;
use crate::model::{Category, Direction, Level, Operation, Place, Runtime, settings::Settings};
use fastrand::Rng;

fn mapping() -> Mapping {
    let mapping = Mapping::create(None, Capacity::with_rings(8, 64)).unwrap();
    writer(&mapping).describe(&Origin {
        process: 1,
        thread_index: 0,
        seconds_per_tick: None,
        selection: &Selection::of(&Settings::default()),
    });
    mapping
}

fn writer(mapping: &Mapping) -> Writer<'_> {
    let buffer = mapping.buffer();
    Writer { buffer, process: &buffer.tables.process }
}

fn site<'a>(writer: Writer<'a>, key: u64, name: &str) -> Site<'a> {
    writer.site(key, || {
        let operation = Operation {
            name: name.into(),
            runtime: Runtime::Gasnet,
            category: Category::Put,
            class: None,
        };
        let place = Place::Source { file: "ring.c".into(), line: Some(key as u32) };
        SiteDescription::new(operation, place, Level::Terse)
    })
}

/// The record with this number. Its shape is random, and the same on every call.
fn record(number: u32) -> Record {
    let mut random = Rng::with_seed(number.into());
    let order = Order {
        direction: Direction::Receive,
        number,
        posted: random.u32(..),
        overtook: random.bool(),
        is_linkable: random.bool(),
    };
    let call = Call {
        site: random.u16(..),
        start: random.u64(..),
        end: number.into(),
        peer: random.bool().then(|| random.u32(..)),
        tag: random.bool().then(|| random.i32(..)),
        bytes: random.bool().then(|| random.u64(..)),
        communicator: random.u32(..),
        thread: random.u32(..),
        parent: random.u64(..1 << 48),
        role: [Role::Plain, Role::Region(7), Role::Message(order)][random.usize(..3)],
    };
    let message = Message { peer: 3, tag: call.tag, bytes: call.bytes, communicator: 9, order };
    let mut fields = Fields::default();
    if random.bool() {
        fields.push("text", Value::Text(&"é".repeat(random.usize(..90))));
    }
    Record { call, number, messages: vec![message; random.usize(..3)], fields }
}

fn write(writer: Writer<'_>, number: u32) {
    let Record { call, messages, fields, .. } = record(number);
    writer.record_with(site(writer, 1, "PUT"), &call, &messages, &fields);
}

#[test]
fn every_record_is_read_whole_and_in_order_or_counted_as_lost() {
    for seed in 0..50 {
        let (mapping, mut random) = (mapping(), Rng::with_seed(seed));
        let (mut written, mut lost, mut cursor, mut read) = (0, 0, Position::default(), Vec::new());
        for _ in 0..100 {
            for _ in 0..random.u32(..40) {
                write(writer(&mapping), written);
                written += 1;
            }
            let most = random.usize(1..30);
            lost +=
                mapping.buffer().read(&mut cursor, Until::Ticks(u64::MAX), most, &mut read).lost;
        }
        lost += mapping.buffer().read(&mut cursor, Until::Ticks(u64::MAX), 64, &mut read).lost;
        assert!(lost > 0 && read.iter().all(|found| *found == record(found.number)));
        assert!(read.is_sorted_by(|a, b| a.number < b.number));
        assert_eq!(read.len() as u64 + lost, u64::from(written));
    }
}

#[test]
fn a_reader_that_races_the_writer_never_sees_a_torn_record() {
    const RECORDS: u32 = 200_000;
    let mapping = mapping();
    let (mut seen, mut cursor) = (0, Position::default());
    std::thread::scope(|scope| {
        scope.spawn(|| (0..RECORDS).for_each(|number| write(writer(&mapping), number)));
        while cursor.number < RECORDS {
            let mut read = Vec::new();
            seen += mapping.buffer().read(&mut cursor, Until::Ticks(u64::MAX), 16, &mut read).lost;
            seen += read.len() as u64;
            assert!(read.iter().all(|found| *found == record(found.number)));
        }
    });
    assert_eq!(seen, u64::from(RECORDS));
}

#[test]
fn skipping_to_a_time_stops_where_reading_would() {
    let mapping = mapping();
    (0..10).for_each(|number| write(writer(&mapping), number));
    for ticks in 0..12 {
        let (mut skipped, mut read) = (Position::default(), Position::default());
        mapping.buffer().skip(&mut skipped, Until::Ticks(ticks));
        mapping.buffer().read(&mut read, Until::Ticks(ticks), 64, &mut Vec::new());
        assert_eq!(skipped, read);
        assert_eq!(read.number, (ticks as u32 + 1).min(10));
    }
}

#[test]
fn the_step_index_keeps_its_newest_marks() {
    let mapping = mapping();
    (0..20).for_each(|end| writer(&mapping).end_step(StepEnd::Marked, end));
    let (mut next, mut marks) = (0, Vec::new());
    mapping.buffer().read_marks(&mut next, 100, &mut marks);
    assert_eq!(
        marks.iter().map(|mark| mark.step).collect::<Vec<_>>(),
        [13, 14, 15, 16, 17, 18, 19]
    );
}

#[test]
fn nested_time_is_given_once_even_when_regions_end_out_of_order() {
    let mapping = mapping();
    let (writer, site) = (writer(&mapping), site(writer(&mapping), 1, "PUT"));
    let outer = writer.enter(site, None, 1, 0);
    let inner = writer.enter(site, None, 2, 10);
    let call = writer.enter(site, None, 0, 20);
    assert_eq!(writer.leave(site, 0, call, 25), 5);
    let first = writer.leave(site, 1, outer, 30);
    assert_eq!(writer.current_region(), 2);
    let second = writer.leave(site, 2, inner, 100);
    assert_eq!((writer.current_region(), mapping.buffer().open_calls().count()), (0, 0));
    assert!(5 + first + second <= 100);
}

#[test]
fn counts_stay_exact_when_the_tables_are_full() {
    let mapping = mapping();
    let (writer, buffer) = (writer(&mapping), mapping.buffer());
    for key in 0..20_000 {
        let site = site(writer, key, &format!("operation {}", key % 3_000));
        writer.count(site, Some(2), 2, Some(8));
        writer.count_payload(site, Direction::Transmit, Some(key as u32), 8);
    }
    let sites = 0..buffer.site_count();
    assert_eq!(sites.clone().map(|id| buffer.site_counts(id).count).sum::<u64>(), 20_000);
    assert_eq!(buffer.peers().map(|(_, bytes)| bytes[0]).sum::<u64>(), 160_000);
    let name = |id| buffer.operation(buffer.site(id).unwrap().0).unwrap().name;
    assert!(sites.map(name).any(|name| name == "(other)"));
}

#[test]
fn fields_read_back_and_are_bounded() {
    let mut list = Fields::default();
    list.push("n", Value::Integer(-1));
    list.push("x", Value::Float(0.5));
    list.replace("n", Value::Bool(true));
    assert_eq!(Vec::from_iter(list.iter()), [("x", Value::Float(0.5)), ("n", Value::Bool(true))]);
    (0..7).for_each(|_| list.push("long", Value::Text(&"é".repeat(9_000))));
    assert_eq!(list.get("long"), Some(Value::Text(&("é".repeat(512) + "…"))));
    assert_eq!(list.get(fields::DROPPED), Some(Value::Integer(3)));
}

#[test]
fn a_scribbled_buffer_stops_neither_its_writer_nor_its_reader() {
    for seed in 0..200 {
        let (mapping, mut random) = (mapping(), Rng::with_seed(seed));
        let (writer, buffer) = (writer(&mapping), mapping.buffer());
        let (activity, entry) = (&buffer.tables.activity, &buffer.tables.sites[0]);
        site(writer, 1, "PUT");
        let layout::Activity {
            record_head, depth, mark_head, sites, operations, name_words, ..
        } = activity;
        let counts =
            [record_head, depth, mark_head, sites, operations, name_words, &entry.description];
        let slots = buffer.records.iter().chain(buffer.marks).flatten();
        let words: Vec<&Word> = slots.chain(&buffer.tables.names[..16]).chain(counts).collect();
        for word in words {
            if random.bool() {
                word.set([random.u64(..), random.u64(..4), u64::MAX][random.usize(..3)]);
            }
        }
        write(writer, 1);
        let added = site(writer, 2, "GET");
        writer.leave(added, 5, writer.enter(added, None, 5, 0), 9);
        writer.end_step(StepEnd::Marked, 9);

        let mut read = Vec::new();
        buffer.read(&mut Position::default(), Until::Ticks(u64::MAX), 1_000, &mut read);
        buffer.skip(&mut Position::default(), Until::Ticks(random.u64(..)));
        buffer.read_marks(&mut 0, 100, &mut Vec::new());
        let described = (0..4).filter_map(|id| buffer.operation(buffer.site(id)?.0)).count();
        assert!(
            read.len() <= 64 && described <= 4 && buffer.open_calls().count() <= layout::FRAMES
        );
    }
}

#[test]
fn the_agents_change_of_level_survives_the_programs_changes_of_mask() {
    let mapping = mapping();
    let (buffer, mask) = (mapping.buffer(), "put".parse::<crate::model::mask::Mask>().unwrap());
    // The program has read the selection, and stores it only after the agent's change.
    buffer.change_selection(|programs| {
        buffer.change_selection(|agents| agents.detail.level = Level::Verbose);
        programs.detail.mask = mask.clone();
    });
    let new_thread = self::mapping();
    new_thread.buffer().follow_selection(buffer);
    let detail = new_thread.buffer().selection().detail;
    assert_eq!((detail.level, detail.mask), (Level::Verbose, mask));
}

#[test]
fn the_smallest_buffer_counts_everything_within_its_reserved_parts() {
    let capacity = Capacity::FIRST.and_smaller().last().unwrap();
    let mapping = Mapping::create(None, capacity).unwrap();
    let (writer, buffer) = (writer(&mapping), mapping.buffer());
    let selection = &Selection::of(&Settings::default());
    writer.describe(&Origin { process: 1, thread_index: 0, seconds_per_tick: None, selection });
    let kinds =
        Runtime::ALL.iter().flat_map(|runtime| Category::ALL.iter().map(move |of| (runtime, of)));
    for (key, (&runtime, &category)) in (0..5_000).zip(kinds.cycle()) {
        let operation =
            Operation { name: format!("operation {key}"), runtime, category, class: None };
        let place = Place::Source { file: format!("file {key}"), line: None };
        writer.count(
            writer.site(key, || SiteDescription::new(operation, place, Level::Terse)),
            None,
            0,
            None,
        );
    }
    assert_eq!((0..buffer.site_count()).map(|id| buffer.site_counts(id).count).sum::<u64>(), 5_000);
    let layout::Activity { sites, operations, name_words, .. } = &buffer.tables.activity;
    let limits =
        [capacity.tables.sites(), capacity.tables.operations(), capacity.tables.name_words()];
    assert!(
        [sites, operations, name_words]
            .iter()
            .zip(limits)
            .all(|(used, limit)| used.get() <= limit as u64)
    );
}

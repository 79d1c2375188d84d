//! The fields of one span or event, sorted into those that rankspan understands and the rest.

use super::REGION_TARGET;
use crate::buffer::fields::{Fields, LONGEST_TEXT};
use crate::buffer::{Site, SiteDescription, record::Call, writer::Writer};
use crate::model::attributes::Value;
use crate::model::{Category, Direction, Operation, Place, Runtime, hash, mpi, names, table};
use std::fmt::{self, Write};
use tracing::Metadata;
use tracing::field::{Field, Visit};

pub struct Values {
    pub metadata: &'static Metadata<'static>,
    pub runtime: Runtime,
    op: Text,
    class: Text,
    file: Text,
    pub numbers: Numbers,
    pub fields: Fields,
    /// Where `Debug` values are formatted.
    formatted: String,
    /// Set whenever fields are recorded, so that the mirror knows to copy them.
    pub changed: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Numbers {
    category: Option<Category>,
    line: Option<u32>,
    pub peer: Option<u32>,
    pub bytes: Option<u64>,
    pub tag: Option<i32>,
    pub rank: Option<u32>,
    pub start_ns: Option<u64>,
    pub end_ns: Option<u64>,
    /// This and the following fields are for importers. [`super::replay`] explains them.
    pub thread: Option<u32>,
    pub arrival_ns: Option<u64>,
    pub total: Option<u64>,
    pub total_ns: Option<u64>,
    /// How long an event took that ends now. [`crate::time!`] sets it.
    pub elapsed_ns: Option<u64>,
    /// The span or event has the field `error.type`.
    pub has_failed: bool,
    note: bool,
    pub carrier: bool,
    pub again: Option<u64>,
    pub folded: bool,
    pub receives: Option<bool>,
    pub posted: Option<u32>,
    pub overtook: bool,
    pub further: bool,
    pub summed: bool,
    communicator: Option<u32>,
}

/// A string that is compared by its hash. The hash is zero while there is no string.
#[derive(Default)]
struct Text {
    hash: u64,
    /// A direct-mapped cache of recent strings. Events repeat a few names, which this saves copying.
    recent: [(u64, String); RECENT_TEXTS],
}

const RECENT_TEXTS: usize = 8;

impl Text {
    #[inline(always)]
    fn set(&mut self, text: &str) {
        self.hash = hash::text(text) | 1 << 63;
        let (hash, kept) = &mut self.recent[self.hash as usize % RECENT_TEXTS];
        if std::mem::replace(hash, self.hash) != self.hash {
            text.clone_into(kept);
        }
    }

    fn get(&self) -> Option<&str> {
        (self.hash != 0).then(|| &*self.recent[self.hash as usize % RECENT_TEXTS].1)
    }
}

impl Values {
    pub fn new(metadata: &'static Metadata<'static>, runtime: Runtime) -> Self {
        Self {
            metadata,
            runtime,
            op: Text::default(),
            class: Text::default(),
            file: Text::default(),
            numbers: Numbers::default(),
            fields: Fields::default(),
            formatted: String::new(),
            changed: true,
        }
    }

    #[inline]
    pub fn reset(&mut self, metadata: &'static Metadata<'static>, runtime: Runtime) {
        (self.metadata, self.runtime, self.changed) = (metadata, runtime, true);
        (self.op.hash, self.class.hash, self.file.hash) = (0, 0, 0);
        self.numbers = Numbers::default();
        self.fields.clear();
    }

    /// Empty values to record later fields into, for [`Values::merge`].
    pub fn blank(&self) -> Self {
        Self::new(self.metadata, self.runtime)
    }

    pub fn merge(&mut self, later: Self) {
        let texts = [
            (&mut self.op, later.op),
            (&mut self.class, later.class),
            (&mut self.file, later.file),
        ];
        for (text, later) in texts.into_iter().filter(|(_, later)| later.hash != 0) {
            *text = later;
        }
        let (old, new) = (self.numbers, later.numbers);
        self.numbers = Numbers {
            category: new.category.or(old.category),
            line: new.line.or(old.line),
            peer: new.peer.or(old.peer),
            bytes: new.bytes.or(old.bytes),
            tag: new.tag.or(old.tag),
            rank: new.rank.or(old.rank),
            start_ns: new.start_ns.or(old.start_ns),
            end_ns: new.end_ns.or(old.end_ns),
            has_failed: new.has_failed || old.has_failed,
            ..old
        };
        later.fields.iter().for_each(|(key, value)| self.fields.replace(key, value));
        self.changed = true;
    }

    pub fn fail(&mut self) {
        self.numbers.has_failed = true;
        if self.fields.get(names::ERROR_TYPE).is_none() {
            self.fields.push(names::ERROR_TYPE, Value::Text(names::OTHER_ERROR));
        }
    }

    #[inline]
    pub fn is_replayed(&self) -> bool {
        let Numbers { rank, start_ns, end_ns, .. } = self.numbers;
        start_ns.is_some() || end_ns.is_some() || (rank.is_some() && self.metadata.is_event())
    }

    #[inline(always)]
    pub fn site<'a>(&self, writer: Writer<'a>) -> Site<'a> {
        let Numbers { category, line, total, note, .. } = self.numbers;
        let small = line.map_or(0, |line| u64::from(line) + 1) << 16
            | category.map_or(0, |category| category as u64 + 1) << 2
            | u64::from(total.is_some()) << 1
            | u64::from(note);
        let texts = self.op.hash ^ self.class.hash.rotate_left(21) ^ self.file.hash.rotate_left(42);
        let key = hash::mix(std::ptr::from_ref(self.metadata) as u64, small) ^ texts;
        writer.site(key, || self.describe())
    }

    #[inline]
    pub fn call(&self, site: Site<'_>, start: u64, end: u64) -> Call {
        let Numbers { peer, bytes, tag, .. } = self.numbers;
        let communicator = self.communicator();
        Call { site: site.id, start, end, peer, bytes, tag, communicator, ..Call::default() }
    }

    #[inline]
    pub fn communicator(&self) -> u32 {
        self.numbers.communicator.unwrap_or(0)
    }

    /// The direction of the payload: from the event's own field, or else from the table of operations.
    #[inline]
    pub fn direction(&self, site: Site<'_>) -> Option<Direction> {
        self.stated_direction().or_else(|| site.direction())
    }

    #[inline]
    pub fn stated_direction(&self) -> Option<Direction> {
        self.numbers.receives.map(|receives| Direction::BOTH[usize::from(receives)])
    }

    #[cold]
    pub fn describe(&self) -> SiteDescription {
        let (runtime, class) = (self.runtime, self.class.get());
        // An event's own name is its place in the source, which names no operation.
        let unnamed =
            if self.metadata.is_span() { self.metadata.name() } else { class.unwrap_or("event") };
        let name = self.op.get().unwrap_or(unnamed);
        let category =
            self.numbers.category.unwrap_or_else(|| table::category(runtime, class, name));
        let operation =
            Operation { name: name.into(), runtime, category, class: class.map(Into::into) };
        let place = match (self.file.get(), self.metadata.file()) {
            (Some(file), _) => Place::Source { file: file.into(), line: self.numbers.line },
            // Where a runtime's span is written is a place in the runtime, not in the user's program.
            (None, Some(file))
                if runtime == Runtime::App && self.metadata.target() != REGION_TARGET =>
            {
                Place::Source { file: file.into(), line: self.metadata.line() }
            }
            (None, _) => Place::Unknown,
        };
        let level = super::level_of(*self.metadata.level());
        let (totals, counted) = (self.numbers.total.is_some(), !self.numbers.note);
        SiteDescription { totals, counted, ..SiteDescription::new(operation, place, level) }
    }

    /// A function's arguments are often called `rank`, `file` or `line`. In a user's region these
    /// have their special meaning only beside the field that goes with them.
    #[inline]
    fn comes_with(&self, partner: &str) -> bool {
        #[inline(never)]
        fn declares(metadata: &Metadata<'_>, name: &str) -> bool {
            metadata.fields().field(name).is_some()
        }
        self.runtime != Runtime::App || declares(self.metadata, partner)
    }

    #[inline(always)]
    fn record_integer(&mut self, field: &Field, number: i128) {
        fn keep<T: TryFrom<i128>>(place: &mut Option<T>, number: i128) -> bool {
            *place = T::try_from(number).ok();
            place.is_some()
        }
        let kept = match field.name() {
            "peer" => keep(&mut self.numbers.peer, number),
            "bytes" => keep(&mut self.numbers.bytes, number),
            "tag" => keep(&mut self.numbers.tag, number),
            "line" if self.comes_with("file") => keep(&mut self.numbers.line, number),
            "rank" if self.comes_with("start_ns") => keep(&mut self.numbers.rank, number),
            "start_ns" => keep(&mut self.numbers.start_ns, number),
            "end_ns" => keep(&mut self.numbers.end_ns, number),
            "rankspan.thread" => keep(&mut self.numbers.thread, number),
            "rankspan.arrival_ns" => keep(&mut self.numbers.arrival_ns, number),
            "rankspan.again" => keep(&mut self.numbers.again, number),
            "rankspan.total" => keep(&mut self.numbers.total, number),
            "rankspan.elapsed_ns" => keep(&mut self.numbers.elapsed_ns, number),
            "rankspan.total_ns" => keep(&mut self.numbers.total_ns, number),
            "rankspan.posted" => keep(&mut self.numbers.posted, number),
            "rankspan.communicator" => keep(&mut self.numbers.communicator, number),
            _ => false,
        };
        if !kept {
            self.record_other_integer(field, number);
        }
    }

    #[inline(never)]
    fn record_other_text(&mut self, field: &Field, text: &str) {
        self.numbers.has_failed |= field.name() == names::ERROR_TYPE;
        match field.name() {
            "category" if let Some(category) = Category::named(text) => {
                self.numbers.category = Some(category)
            }
            name => self.fields.push(name, Value::Text(text)),
        }
    }

    #[inline(never)]
    fn record_other_integer(&mut self, field: &Field, number: i128) {
        self.numbers.has_failed |= field.name() == names::ERROR_TYPE;
        match i64::try_from(number) {
            _ if field.name() == "class" => self.class.set(&number.to_string()),
            Ok(number) => self.fields.push(field.name(), Value::Integer(number)),
            Err(_) => self.fields.push(field.name(), Value::Text(&number.to_string())),
        }
    }
}

impl Visit for Values {
    fn record_i64(&mut self, field: &Field, number: i64) {
        self.record_integer(field, number.into());
    }

    fn record_u64(&mut self, field: &Field, number: u64) {
        self.record_integer(field, number.into());
    }

    fn record_i128(&mut self, field: &Field, number: i128) {
        self.record_integer(field, number);
    }

    fn record_u128(&mut self, field: &Field, number: u128) {
        match number.try_into() {
            Ok(number) => self.record_integer(field, number),
            Err(_) => self.record_debug(field, &number),
        }
    }

    fn record_f64(&mut self, field: &Field, number: f64) {
        // JSON cannot represent infinity or NaN as a number.
        if number.is_finite() {
            self.fields.push(field.name(), Value::Float(number));
        } else {
            self.record_debug(field, &number);
        }
    }

    fn record_bool(&mut self, field: &Field, truth: bool) {
        match field.name() {
            "rankspan.note" => self.numbers.note = truth,
            "rankspan.carrier" => self.numbers.carrier = truth,
            "rankspan.folded" => self.numbers.folded = truth,
            "rankspan.receives" => self.numbers.receives = Some(truth),
            "rankspan.overtook" => self.numbers.overtook = truth,
            "rankspan.further" => self.numbers.further = truth,
            "rankspan.world" => self.numbers.communicator = truth.then_some(mpi::WORLD),
            "rankspan.summed" => self.numbers.summed = truth,
            name => self.fields.push(name, Value::Bool(truth)),
        }
    }

    fn record_str(&mut self, field: &Field, text: &str) {
        match field.name() {
            "op" => self.op.set(text),
            "class" => self.class.set(text),
            "file" if self.comes_with("line") => self.file.set(text),
            _ => self.record_other_text(field, text),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let mut text = Bounded(std::mem::take(&mut self.formatted));
        text.0.clear();
        // The error is `Bounded`'s way to stop.
        let _ = write!(text, "{value:?}");
        self.record_str(field, &text.0);
        self.formatted = text.0;
    }
}

/// Stops formatting once the text is past what is kept: `#[instrument]` passes whole arrays.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() > LONGEST_TEXT {
            return Err(fmt::Error);
        }
        self.0.push_str(&text[..text.ceil_char_boundary(LONGEST_TEXT + 1)]);
        Ok(())
    }
}

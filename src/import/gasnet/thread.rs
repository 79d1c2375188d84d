//! Turns one thread's lines into events. Some operations take several lines, and most are instants.

use super::body::{Body, Message};
use super::operations::{self, Form, Operation};
use super::repeats::{Instant, Repeats};
use crate::import::event::{Event, emit};
use crate::model::names;
use std::rc::Rc;
use std::sync::LazyLock;

/// Handlers nest only where a rank sends to itself. More open ones than this have lost their ends.
const DEEPEST_HANDLERS: usize = 8;
/// Lines are stamped in microseconds, and durations are given in nanoseconds.
const STAMP_NS: u64 = 1_000;

static BARRIER_WAIT: LazyLock<Option<&Operation>> =
    LazyLock::new(|| operations::named(b"BARRIER_WAIT"));

/// A line, with its time since 1970 and its peer in the job.
pub struct TimedLine<'a> {
    pub rank: u32,
    pub ns: u64,
    pub place: Option<(&'a Rc<str>, u32)>,
    pub peer: Option<u32>,
}

#[derive(Default)]
pub struct Thread {
    pub id: Option<u32>,
    /// The end of the thread's latest event.
    pub latest: u64,
    handlers: Vec<(OpenOperation, Message, Option<String>)>,
    prepared_peer: Option<u32>,
    /// When the thread notified the split barrier that it is in.
    notified: Option<u64>,
    /// The barrier, or the wait for a split barrier, that the thread is blocked in.
    blocked: Option<OpenOperation>,
    /// Handlers with a start and no end, or an end and no start.
    pub unpaired_handlers: u64,
}

/// An operation whose last line is yet to come.
struct OpenOperation {
    operation: &'static Operation,
    ns: u64,
    place: Option<(Rc<str>, u32)>,
    peer: Option<u32>,
}

/// The fields that only a few events have.
#[derive(Default)]
struct RareFields<'a> {
    arrival_ns: Option<u64>,
    note: Option<bool>,
    error: Option<&'a str>,
}

impl<'a> TimedLine<'a> {
    #[inline(always)]
    fn source(&self) -> (Option<&'a str>, Option<u32>) {
        self.place.map(|(file, line)| (&**file, line)).unzip()
    }
}

impl OpenOperation {
    fn new(operation: &'static Operation, line: &TimedLine<'_>, ns: u64) -> Self {
        Self {
            operation,
            ns,
            place: line.place.map(|(file, line)| (file.clone(), line)),
            peer: line.peer,
        }
    }

    fn line(&self, rank: u32) -> TimedLine<'_> {
        TimedLine {
            rank,
            ns: self.ns,
            place: self.place.as_ref().map(|(file, line)| (file, *line)),
            peer: self.peer,
        }
    }
}

/// Locks, polls and active messages mostly come from GASNet itself, so the level `terse` leaves them
/// out.
macro_rules! emit_at_level {
    ($event:expr $(, $($more:tt)+)?) => {
        match $event.class {
            "A" | "L" | "X" => emit!("gasnet", DEBUG, $event $(, $($more)+)?),
            _ => emit!("gasnet", INFO, $event $(, $($more)+)?),
        }
    };
}

impl Thread {
    pub fn new(id: Option<u32>) -> Self {
        Self { id, ..Self::default() }
    }

    /// Emits the event that a line completes. True if that ended a step. `repeats` is given if no spans are
    /// made, and then whatever adds to no metric is left out.
    #[inline(always)]
    pub fn take(
        &mut self,
        operation: &'static Operation,
        body: Body<'_>,
        line: &TimedLine<'_>,
        repeats: Option<&mut Repeats>,
    ) -> bool {
        let wants_spans = repeats.is_none();
        let left_barrier =
            self.blocked.is_some() && self.leave_untimed_barrier(operation, &body, line);
        let now = self.in_order(line.ns);
        let event = self.event(operation, line, now);
        let mut ends_step = false;
        match body {
            Body::Sized { bytes } => emit!("gasnet", INFO, &Event { bytes, ..event }),
            Body::Atomic { opcode } => emit!("gasnet", INFO, &event, gasnet.opcode = opcode),
            Body::Timed { ns } => {
                return self.take_timed(operation, event, line.ns, ns) || left_barrier;
            }
            Body::Interval { ns } => {
                if operation.letter == "B" {
                    self.blocked = BARRIER_WAIT.map(|wait| OpenOperation::new(wait, line, now));
                }
                match repeats {
                    Some(repeats) => {
                        repeats.count_instant(self.instant(operation, line), line.place)
                    }
                    None => emit_at_level!(&event, gasnet.interval_ns = ns),
                }
            }
            Body::Tried { success } if success && operation.letter == "B" => {
                let arrival = self.notified.take().unwrap_or(now);
                emit!("gasnet", INFO, &event, gasnet.success = true, rankspan.arrival_ns = arrival);
                ends_step = true;
            }
            Body::Tried { success } => emit_at_level!(&event, gasnet.success = success),
            Body::Bare if matches!(operation.form, Form::Uncounted | Form::BarrierNotify) => {
                self.notified = if operation.letter == "B" { Some(now) } else { self.notified };
                if wants_spans {
                    emit_rare(&event, &RareFields { note: Some(true), ..RareFields::default() });
                }
            }
            Body::Bare => emit_at_level!(&event),
            Body::Send(message) if let Some(repeats) = repeats => repeats.count_instant(
                Instant {
                    bytes: message.bytes,
                    is_carrier: message.is_internal(),
                    ..self.instant(operation, line)
                },
                line.place,
            ),
            Body::Send(message) => emit_message(&event, message, None, None),
            Body::PrepareCall => self.prepared_peer = line.peer,
            Body::PrepareReturn { bytes } => {
                emit!(
                    "gasnet",
                    DEBUG,
                    &Event { bytes, peer: self.prepared_peer, ..event },
                    rankspan.carrier = true
                );
            }
            Body::Commit(message) => emit_message(
                &Event { peer: self.prepared_peer.take(), ..event },
                message,
                None,
                None,
            ),
            Body::HandlerStart(message) => {
                if self.handlers.len() == DEEPEST_HANDLERS {
                    self.end_handlers(line.rank, None);
                }
                self.handlers.push((OpenOperation::new(operation, line, now), message, None));
            }
            Body::HandlerName(name) => {
                if let Some((_, _, known)) =
                    self.handlers.last_mut().filter(|_| wants_spans && name != b"(none)")
                {
                    *known = Some(String::from_utf8_lossy(name).into_owned());
                }
            }
            Body::HandlerEnd => {
                if let Some((begun, message, name)) =
                    self.handlers.pop_if(|(begun, ..)| std::ptr::eq(begun.operation, operation))
                {
                    let line = begun.line(line.rank);
                    let event =
                        Event { end_ns: Some(now), ..self.event(operation, &line, begun.ns) };
                    match wants_spans {
                        true => emit_message(&event, message, name.as_deref(), None),
                        false => count_message(&event, message),
                    }
                } else {
                    self.unpaired_handlers += 1;
                }
            }
            Body::BarrierStart => self.blocked = Some(OpenOperation::new(operation, line, now)),
        }
        self.latest = now;
        ends_step || left_barrier
    }

    /// Lines within one microsecond keep their order.
    #[inline]
    fn in_order(&self, ns: u64) -> u64 {
        if ns <= self.latest && self.latest - ns < 2 * STAMP_NS { self.latest + 1 } else { ns }
    }

    #[inline]
    fn event<'a>(
        &self,
        operation: &'static Operation,
        line: &TimedLine<'a>,
        start_ns: u64,
    ) -> Event<'a> {
        let (file, number) = line.source();
        Event {
            op: &operation.name,
            class: operation.letter,
            rank: line.rank,
            thread: self.id,
            start_ns,
            end_ns: None,
            peer: line.peer,
            bytes: None,
            file,
            line: number,
        }
    }

    /// The line as an operation without a size.
    #[inline]
    pub fn instant(&self, operation: &'static Operation, line: &TimedLine<'_>) -> Instant {
        let TimedLine { rank, ns, peer, .. } = *line;
        Instant { operation, rank, thread: self.id, ns, peer, bytes: None, is_carrier: false }
    }

    #[inline]
    fn take_timed(
        &mut self,
        operation: &Operation,
        event: Event<'_>,
        stamp: u64,
        duration: u64,
    ) -> bool {
        // A start just before the previous line is the stamp's rounding, and no sign of nesting.
        let start_ns = self.in_order(stamp.saturating_sub(duration));
        self.latest = start_ns.saturating_add(duration.min(stamp));
        let event = Event { start_ns, end_ns: Some(self.latest), ..event };
        if operation.letter != "B" {
            emit_at_level!(&event);
            return false;
        }
        let entered = self.blocked.take();
        // A timed barrier that no line opened was a team's, or GASNet's own.
        let arrival_ns = match operation.form {
            Form::Barrier => entered.map(|_| start_ns),
            _ => Some(self.notified.take().unwrap_or(start_ns)),
        };
        emit_rare(&event, &RareFields { arrival_ns, ..RareFields::default() });
        arrival_ns.is_some()
    }

    /// Some conduits' barriers write no second line. The program's next operation shows that one is over.
    #[cold]
    fn leave_untimed_barrier(
        &mut self,
        next: &Operation,
        body: &Body<'_>,
        line: &TimedLine<'_>,
    ) -> bool {
        let is_programs = matches!(body, Body::BarrierStart)
            || matches!(next.form, Form::Sized | Form::Atomic | Form::BarrierNotify);
        let is_over = |begun: &mut OpenOperation| {
            is_programs && self.handlers.is_empty() && begun.operation.form == Form::Barrier
        };
        let Some(begun) = self.blocked.take_if(is_over) else { return false };
        self.latest = self.in_order(line.ns);
        let opening = begun.line(line.rank);
        let event = self.event(begun.operation, &opening, self.latest);
        emit_rare(
            &event,
            &RareFields { arrival_ns: Some(begun.ns), note: Some(true), error: None },
        );
        true
    }

    /// Emits the operations that are still open. `death` is the last timestamp of a rank that did not
    /// exit normally.
    pub fn finish(&mut self, rank: u32, death: Option<u64>) {
        self.end_handlers(rank, death);
        if let (Some(begun), Some(death)) = (self.blocked.take(), death) {
            let line = begun.line(rank);
            let event = Event {
                end_ns: Some(death.max(begun.ns)),
                ..self.event(begun.operation, &line, begun.ns)
            };
            emit_rare(
                &event,
                &RareFields { arrival_ns: None, note: Some(true), error: Some(names::UNFINISHED) },
            );
        }
    }

    /// Handlers without an end are instants: a mask changed, or the rank died in them.
    fn end_handlers(&mut self, rank: u32, death: Option<u64>) {
        self.unpaired_handlers += if death.is_none() { self.handlers.len() as u64 } else { 0 };
        for (begun, message, name) in std::mem::take(&mut self.handlers) {
            let line = begun.line(rank);
            emit_message(
                &self.event(begun.operation, &line, begun.ns),
                message,
                name.as_deref(),
                death.map(|_| names::UNFINISHED),
            );
        }
    }

    /// Text that the program wrote with `GASNETT_TRACE_PRINTF`.
    pub fn take_client_text(&mut self, line: &TimedLine<'_>, text: &str) {
        self.latest = self.in_order(line.ns);
        let (file, number) = line.source();
        let (rank, thread, start_ns) = (line.rank, self.id, self.latest);
        let event = Event {
            op: "TRACE_PRINTF",
            class: "H",
            rank,
            thread,
            start_ns,
            end_ns: None,
            peer: None,
            bytes: None,
            file,
            line: number,
        };
        emit!("gasnet", TRACE, &event, rankspan.note = true, gasnet.message = text);
    }
}

fn emit_rare(event: &Event<'_>, rare: &RareFields<'_>) {
    emit!("gasnet", INFO, event, rankspan.arrival_ns = rare.arrival_ns, rankspan.note = rare.note, error.type = rare.error);
}

#[inline]
fn count_message(event: &Event<'_>, message: Message) {
    emit!(
        "gasnet",
        DEBUG,
        &Event { bytes: message.bytes, ..*event },
        rankspan.carrier = message.is_internal()
    );
}

#[inline]
fn emit_message(event: &Event<'_>, message: Message, name: Option<&str>, error: Option<&str>) {
    emit!(
        "gasnet",
        DEBUG,
        &Event { bytes: message.bytes, ..*event },
        rankspan.carrier = message.is_internal(),
        gasnet.handler.id = message.handler,
        gasnet.handler.name = name,
        error.type = error
    );
}

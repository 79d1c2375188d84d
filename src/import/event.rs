//! The `tracing` events that parsers emit. [`crate::layer::replay`] says what the fields mean.

use crate::layer::replay::RANK_TARGET;

/// The fields that most operations have.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub op: &'a str,
    pub class: &'a str,
    pub rank: u32,
    pub thread: Option<u32>,
    pub start_ns: u64,
    /// `None` for an instant.
    pub end_ns: Option<u64>,
    pub peer: Option<u32>,
    pub bytes: Option<u64>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

/// Emits an [`Event`] with any further fields. Every field named costs time, even an empty one, so
/// a parser has a short form for its frequent events.
macro_rules! emit {
    ($target:literal, $level:ident, $event:expr $(, $($more:tt)+)?) => {{
        let event: &$crate::import::event::Event<'_> = $event;
        tracing::event!(
            target: $target,
            tracing::Level::$level,
            op = event.op,
            class = event.class,
            rank = event.rank,
            rankspan.thread = event.thread,
            start_ns = event.start_ns,
            end_ns = event.end_ns,
            peer = event.peer,
            bytes = event.bytes,
            file = event.file,
            line = event.line
            $(, $($more)+)?
        )
    }};
}
pub(super) use emit;

/// What a recording says of one rank.
#[derive(Clone, Default)]
pub struct RankDescription {
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    pub program: Option<String>,
    pub host: Option<String>,
    pub pid: Option<u32>,
    pub world_size: Option<u32>,
    /// The thread that stands for the rank while no other ends its steps. By default, the first with an event.
    pub main_thread: Option<u32>,
}

impl RankDescription {
    pub fn emit(&self, rank: u32) {
        let Self { start_ns, end_ns, pid, world_size, main_thread, .. } = *self;
        let (program, host) = (self.program.as_deref(), self.host.as_deref());
        tracing::info!(target: RANK_TARGET, rank, start_ns, end_ns, program, host, pid, world_size, rankspan.thread = main_thread);
    }
}

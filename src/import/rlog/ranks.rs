//! Emits each rank's events, with the ends of the messages that fall in them.

use super::records::{Event, MessageEnd};
use crate::import::Diagnostics;
use crate::import::event::RankDescription;
use crate::import::mpi::{self, StepRole};
use crate::import::parser::ReadPosition;
use crate::model::Category;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// MPICH defines about a thousand states.
const MOST_STATES: usize = 1 << 16;
/// How many ends of messages may wait for their calls on one rank.
const MOST_MESSAGE_ENDS: usize = 1 << 18;

struct State {
    name: String,
    category: Category,
    is_public: bool,
    step: StepRole,
    /// Whether the call sends, and whether it receives.
    moves: [bool; 2],
}

#[derive(Default)]
struct Rank {
    /// The input that the rank's records are taken from.
    input: usize,
    latest: u64,
    reached: ReadPosition,
    step_end: u64,
    is_world_split: bool,
    /// Sends and receives that wait for their calls, earliest first.
    message_ends: [BinaryHeap<Reverse<MessageEnd>>; 2],
    posted: u32,
    /// The peers and tags of wildcard receives. Which message each took is unknown, and so is the order
    /// of all later messages that it could have matched.
    wildcards: FxHashSet<(i32, i32)>,
}

#[derive(Default)]
pub struct Ranks {
    origin: u64,
    states: FxHashMap<i32, Option<State>>,
    ranks: FxHashMap<u32, Rank>,
    copies: FxHashSet<usize>,
    pub world_size: Option<u32>,
    pub invalid: u64,
    pub unlinked: u64,
    unplaced_collectives: u64,
}

impl Ranks {
    pub fn new(origin: u64) -> Self {
        Self { origin, ..Self::default() }
    }

    pub fn name_state(&mut self, (id, name): (i32, String)) {
        if self.states.len() == MOST_STATES || self.states.contains_key(&id) {
            return;
        }
        let is_public = name.starts_with("MPI_") || name.starts_with("MPIX_");
        let lower = name.to_ascii_lowercase();
        let has = |word: &str| is_public && (lower.contains(word) || lower == "mpi_start");
        let state = State {
            category: mpi::category(&name).filter(|_| is_public).unwrap_or(Category::Internal),
            is_public,
            step: StepRole::of(&name),
            moves: [has("send"), has("recv")],
            name,
        };
        // These two states are the logger's own, and are not MPI calls.
        let is_call = !matches!(&*state.name, "Arrow" | "RLOG_DISK");
        self.states.insert(id, is_call.then_some(state));
    }

    /// The rank, unless another input has its records too.
    #[inline]
    fn rank<'a>(
        (ranks, copies): (&'a mut FxHashMap<u32, Rank>, &mut FxHashSet<usize>),
        (input, number): (usize, u32),
        (start_ns, world_size): (u64, Option<u32>),
    ) -> Option<&'a mut Rank> {
        let rank = ranks.entry(number).or_insert_with(|| {
            RankDescription { start_ns, world_size, ..Default::default() }.emit(number);
            Rank { input, ..Rank::default() }
        });
        if rank.input != input {
            copies.insert(input);
            return None;
        }
        Some(rank)
    }

    /// Whether the call that an end of a message falls in is still to come.
    pub fn awaits(&self, half: &MessageEnd) -> bool {
        self.ranks.get(&half.rank).is_none_or(|rank| {
            rank.latest <= half.time
                && rank.message_ends[usize::from(half.receives)].len() < MOST_MESSAGE_ENDS
        })
    }

    pub fn take_half(&mut self, input: usize, half: MessageEnd) {
        let job = (self.origin, self.world_size);
        if let Some(rank) = Self::rank((&mut self.ranks, &mut self.copies), (input, half.rank), job)
        {
            let message_ends = &mut rank.message_ends[usize::from(half.receives)];
            if message_ends.len() < MOST_MESSAGE_ENDS {
                message_ends.push(Reverse(half));
            } else {
                self.unlinked += 1;
            }
        }
    }

    /// Emits an event, and gives how far its rank has been read.
    #[inline]
    pub fn take_event(&mut self, input: usize, event: Option<Event>) -> Option<ReadPosition> {
        let known = event.and_then(|event| Some((event, self.states.get(&event.state)?)));
        self.invalid += u64::from(known.is_none());
        let (event, state) = known?;
        let (state, job) = (state.as_ref()?, (self.origin, self.world_size));
        let rank = Self::rank((&mut self.ranks, &mut self.copies), (input, event.rank), job)?;
        rank.latest = rank.latest.max(event.end);
        let (start_ns, end_ns) =
            (self.origin.saturating_add(event.start), self.origin.saturating_add(event.end));
        macro_rules! emit {
            ($level:ident $(, $($more:tt)+)?) => {
                tracing::event!(
                    target: "mpich",
                    tracing::Level::$level,
                    op = state.name.as_str(),
                    category = state.category.name(),
                    rank = event.rank,
                    start_ns,
                    end_ns
                    $(, $($more)+)?
                )
            };
        }
        rank.is_world_split |= state.step == StepRole::SplitsWorld && event.is_outermost;
        let is_collective = state.step == StepRole::Ends && event.is_outermost;
        self.unplaced_collectives += u64::from(is_collective && rank.is_world_split);
        if !state.is_public {
            emit!(DEBUG);
        } else if is_collective && !rank.is_world_split {
            (rank.reached.steps, rank.step_end) = (rank.reached.steps + 1, event.end);
            emit!(INFO, rankspan.arrival_ns = start_ns);
        } else if let Some(half) = rank.emit_messages(state, &event, &mut self.unlinked) {
            emit!(INFO, tag = (half.tag >= 0).then_some(half.tag), rlog.count = half.count);
        } else {
            emit!(INFO);
        }
        rank.reached.ns = rank.latest - rank.step_end.min(rank.latest);
        Some(rank.reached)
    }

    pub fn finish(&mut self, diagnostics: &mut Diagnostics) {
        let (invalid, unlinked) = (self.invalid, self.unlinked);
        diagnostics.note_if(
            invalid > 0,
            format!(
                "skipped {invalid} records with an unknown state, or with an impossible rank or time"
            ),
        );
        diagnostics.note_if(
            unlinked > 0,
            format!(
                "{unlinked} messages have no link: their call is missing, or a wildcard receive hides their order"
            ),
        );
        diagnostics.copies(self.copies.len());
        diagnostics.notes.push(
            "an RLOG file has no date, so it starts at the time of import; --start moves it".into(),
        );
        diagnostics.notes.extend(mpi::unplaced_collectives(self.unplaced_collectives));
    }
}

impl Rank {
    /// Emits the send and the receive of an event, and gives the first of them. The peer is a rank
    /// in an unnamed communicator, so it serves the link and is no attribute of the call.
    #[inline]
    fn emit_messages(
        &mut self,
        state: &State,
        event: &Event,
        unlinked: &mut u64,
    ) -> Option<MessageEnd> {
        let mut first = None;
        for side in (0..2).filter(|&side| state.moves[side]) {
            let message_ends = &mut self.message_ends[side];
            while message_ends.peek().is_some_and(|Reverse(half)| half.time < event.start) {
                message_ends.pop();
                *unlinked += 1;
            }
            let is_within = message_ends.peek().is_some_and(|Reverse(half)| half.time <= event.end);
            let Some(Reverse(half)) = is_within.then(|| message_ends.pop()).flatten() else {
                continue;
            };
            first = first.or(Some(half));
            // To and from the null process nothing moves.
            if half.peer == -1 {
                continue;
            }
            if half.receives && self.is_out_of_order(&half) {
                *unlinked += 1;
                continue;
            }
            self.posted = self.posted.wrapping_add(1);
            tracing::info!(
                target: "mpich",
                rank = event.rank,
                peer = half.peer,
                tag = half.tag,
                rankspan.receives = half.receives,
                rankspan.posted = self.posted,
                rankspan.further = true
            );
        }
        first
    }

    fn is_out_of_order(&mut self, half: &MessageEnd) -> bool {
        let (peer, tag) = (half.peer.max(-1), half.tag.max(-1));
        if peer < 0 || tag < 0 {
            self.wildcards.insert(if self.wildcards.len() < 1024 { (peer, tag) } else { (-1, -1) });
        }
        [(-1, -1), (peer, -1), (-1, tag)].iter().any(|wanted| self.wildcards.contains(wanted))
    }
}

//! One visit to a region with what it moved, and the `tracing` events for it.

use super::region::Region;
use crate::layer::REGION_TARGET;
use crate::model::{Category, names};
use smallvec::SmallVec;

pub struct Call {
    pub region: u32,
    pub is_mpi: bool,
    pub start_ns: u64,
    pub transfers: SmallVec<[Transfer; 2]>,
    pub collective: Option<Collective>,
}

/// One end of a message. `peer` is a rank of the world.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub peer: u32,
    pub communicator: u32,
    pub tag: Option<i32>,
    pub bytes: u64,
    /// A receive's place in posting order. `None` for a send.
    pub posted: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Collective {
    pub communicator: u32,
    pub has_all_ranks: bool,
    pub root: Option<u32>,
    /// `None` if there are no bytes.
    pub sent: Option<u64>,
    pub received: Option<u64>,
}

/// The end of a step, which is emitted apart from the collective that ends it.
pub struct StepEnd {
    pub region: u32,
    pub thread: u32,
    pub arrival_ns: u64,
    pub end_ns: u64,
}

impl StepEnd {
    pub fn emit(&self, region: &Region, rank: u32) {
        tracing::info!(
            target: "mpi",
            op = region.name.as_str(),
            rank,
            rankspan.thread = self.thread,
            start_ns = self.end_ns,
            rankspan.arrival_ns = self.arrival_ns,
            rankspan.note = true,
            rankspan.folded = true
        );
    }
}

/// Emits a call of `$region`. Every field named costs time, so each kind of call names its own.
macro_rules! emit {
    ($call:expr, $region:expr, $thread:expr, $end_ns:expr $(, $($more:tt)+)?) => {{
        let (op, (rank, thread)) = ($region.name.as_str(), $thread);
        match $region.mpi_category {
            Some(category) => tracing::info!(
                target: "mpi",
                op,
                category = category.name(),
                rank,
                rankspan.thread = thread,
                start_ns = $call.start_ns,
                end_ns = $end_ns
                $(, $($more)+)?
            ),
            None => tracing::info!(
                target: REGION_TARGET,
                op,
                class = $region.paradigm,
                rank,
                rankspan.thread = thread,
                start_ns = $call.start_ns,
                end_ns = $end_ns,
                file = $region.place.as_ref().map(|(file, _)| file.as_str()),
                line = $region.place.as_ref().map(|(_, line)| line)
                $(, $($more)+)?
            ),
        }
    }};
}

impl Call {
    pub fn new(id: u32, region: &Region, start_ns: u64) -> Self {
        let is_mpi = region.mpi_category.is_some();
        Self { region: id, is_mpi, start_ns, transfers: SmallVec::new(), collective: None }
    }

    /// All ranks must agree on this. An empty collective need not wait for the others, but a rank's
    /// own sizes do not tell whether an `MPI_Allgatherv` is empty.
    pub fn ends_step(&self, region: &Region) -> bool {
        self.collective.is_some_and(|it| {
            region.may_end_step
                && it.has_all_ranks
                && (it.sent.or(it.received).is_some()
                    || region.mpi_category == Some(Category::Barrier)
                    || region.name == "MPI_Allgatherv")
        })
    }

    /// `is_uncertain` says of a receive's place in posting order whether an earlier receive, or one that
    /// was not recorded, may have taken a message of the same sender and tag.
    #[inline]
    pub fn emit(
        &self,
        region: &Region,
        thread: (u32, u32),
        end_ns: u64,
        is_uncertain: impl Fn(u64) -> bool,
    ) {
        // `MPI_Sendrecv` is described by its send. A call with several messages of one direction has
        // their sum.
        let (own, further) = match self.transfers[..] {
            [only] => (Some(only), &[][..]),
            [first, _] if region.is_send_receive && first.posted.is_none() => {
                (Some(first), &self.transfers[1..])
            }
            _ => (None, &self.transfers[..]),
        };
        for transfer in further {
            tracing::info!(
                target: "mpi",
                rank = thread.0,
                rankspan.thread = thread.1,
                peer = transfer.peer,
                tag = transfer.tag,
                bytes = transfer.bytes,
                rankspan.communicator = transfer.communicator,
                rankspan.receives = transfer.posted.is_some(),
                rankspan.posted = transfer.posted.unwrap_or(0) as u32,
                rankspan.overtook = transfer.posted.is_some_and(&is_uncertain),
                rankspan.further = true
            );
        }
        match (own, self.collective) {
            (Some(transfer), _) => emit!(
                self,
                region,
                thread,
                end_ns,
                peer = transfer.peer,
                tag = transfer.tag,
                bytes = transfer.bytes,
                rankspan.communicator = transfer.communicator,
                rankspan.receives = transfer.posted.is_some(),
                rankspan.posted = transfer.posted.unwrap_or(0) as u32,
                rankspan.overtook = transfer.posted.is_some_and(&is_uncertain)
            ),
            (_, Some(collective)) if region.is_collective() => emit!(
                self,
                region,
                thread,
                end_ns,
                peer = collective.root,
                bytes = collective.sent.or(collective.received),
                rankspan.communicator = collective.communicator,
                rankspan.receives = collective.sent.is_none(),
                // The root is not where a collective's bytes go.
                rankspan.carrier = true
            ),
            _ if further.is_empty() => emit!(self, region, thread, end_ns),
            _ => emit!(
                self,
                region,
                thread,
                end_ns,
                bytes = further.iter().fold(0, |sum, it| it.bytes.saturating_add(sum)),
                rankspan.summed = true
            ),
        }
    }

    pub fn emit_unfinished(&self, region: &Region, thread: (u32, u32), end_ns: u64) {
        emit!(self, region, thread, end_ns, rankspan.note = true, error.type = names::UNFINISHED);
    }
}

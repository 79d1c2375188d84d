//! Reads a call's peer, group and payload from its arguments.

use super::library::{Library, World};
use crate::frame::Frame;
use crate::model::pgas::{Group, Payload, Peer};
use crate::model::{hash, mpi};
use std::sync::atomic::Ordering;

#[derive(Clone, Copy)]
pub struct Arguments {
    frame: Frame,
    world: &'static World,
}

/// The ranks that make a collective call together.
#[derive(Clone, Copy)]
pub struct Members {
    /// See [`mpi::communicator_name`].
    pub name: u32,
    size: u32,
    /// The first rank, and the logarithm of the distance between two, where those are known.
    layout: Option<(u32, u32)>,
}

/// gfortran's array descriptor, from release 8 on. The bounds of each dimension follow it.
#[repr(C)]
struct Descriptor {
    data: usize,
    offset: isize,
    element_bytes: u64,
    version: i32,
    dimensions: u8,
    kind: u8,
    attribute: i16,
    span: isize,
}

impl Arguments {
    /// # Safety
    /// Only positions of the function that `frame` belongs to are asked for, while the call lasts.
    #[inline(always)]
    pub unsafe fn new(frame: Frame, world: &'static World) -> Self {
        Self { frame, world }
    }

    #[inline(always)]
    fn int(self, position: u8) -> u32 {
        self.frame.word(position.into()) as u32
    }

    #[inline(always)]
    pub fn members(self, group: Group, library: &Library) -> Members {
        let World { name, size, rank, .. } = *self.world;
        let all = Members { name, size, layout: Some((0, 0)) };
        let part = |words: &[u64]| mpi::communicator_number(hash::words(words));
        match group {
            Group::All => self.world.current_team().map_or(all, |name| Members {
                name,
                size: 0,
                layout: None,
            }),
            Group::ActiveSet(start) => match [0, 1, 2].map(|place| self.int(start + place)) {
                [0, _, count] if count == size => all,
                set @ [first, stride, size] => {
                    Members { name: part(&set.map(u64::from)), size, layout: Some((first, stride)) }
                }
            },
            Group::Team(team) => {
                let handle = self.frame.word(team.into());
                let count = library.team_query.map_or(0, |query| query(handle, 0).max(0) as u32);
                // A team has no name that its ranks share, so each gives it one of its own.
                let name = if count == size { name } else { part(&[handle as u64, rank.into()]) };
                Members { name, size: count, layout: Some((0, 0)).filter(|_| count == size) }
            }
        }
    }

    /// `None` where there is no peer, or its number is that within a team.
    #[inline(always)]
    pub fn peer(self, peer: Peer, members: Option<Members>) -> Option<u32> {
        let world = self.world;
        let of_image = |image: u32| image.checked_sub(1).filter(|_| world.current_team().is_none());
        let rank = match peer {
            Peer::None => return None,
            Peer::Rank(position) => self.int(position),
            Peer::InContext(_) if world.has_team_contexts.load(Ordering::Relaxed) => return None,
            Peer::InContext(position) => self.int(position),
            Peer::InGroup(position) => {
                let (first, stride) = members?.layout?;
                first.wrapping_add(self.int(position).checked_shl(stride)?)
            }
            Peer::Image(position) if self.int(position) == 0 => world.rank,
            Peer::Image(position) | Peer::ImageOrAll(position) => of_image(self.int(position))?,
            Peer::OnlyImage if self.int(0) != 1 => return None,
            // SAFETY: the compiler passes the number of images, and the address of that many.
            Peer::OnlyImage => of_image(unsafe { (self.frame.word(1) as *const u32).read() })?,
        };
        (rank < world.size).then_some(rank)
    }

    /// Call it after the call, which may allocate an array.
    #[inline(always)]
    pub fn bytes(self, payload: Payload, members: Option<Members>) -> Option<u64> {
        let elements = |count: u8, size: u8| {
            (self.frame.word(count.into()) as u64).saturating_mul(size.into())
        };
        match payload {
            Payload::None => None,
            Payload::Bytes(bytes) => Some(bytes.into()),
            Payload::Elements { count, size } => Some(elements(count, size)),
            Payload::IntElements { count, size } => {
                Some(u64::from(self.int(count)) * u64::from(size))
            }
            Payload::ForEachRank { count, size } => {
                Some(elements(count, size).saturating_mul(members?.size.into()))
            }
            Payload::Array(position) => self.array_bytes(position),
            // With a vector subscript, the left side's descriptor is that of the whole array.
            Payload::Assignment => self.array_bytes(if self.frame.word(4) == 0 { 3 } else { 5 }),
        }
    }

    fn array_bytes(self, position: u8) -> Option<u64> {
        const MOST_DIMENSIONS: u8 = 15;
        let start = self.frame.word(position.into()) as *const Descriptor;
        // SAFETY: the compiler passes a descriptor here, with a stride and two bounds for each dimension.
        let (descriptor, bounds) = unsafe {
            let descriptor = start.as_ref().filter(|it| it.dimensions <= MOST_DIMENSIONS)?;
            let first = start.add(1).cast::<[i64; 3]>();
            (descriptor, std::slice::from_raw_parts(first, descriptor.dimensions.into()))
        };
        let extent =
            |[_, low, high]: &[i64; 3]| high.saturating_sub(*low).saturating_add(1).max(0) as u64;
        Some(bounds.iter().map(extent).fold(descriptor.element_bytes, u64::saturating_mul))
    }
}

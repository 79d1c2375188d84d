//! The arguments that every language passes by address: requests, new handles, flags and indices.

use super::{Arguments, read};
use crate::model::mpi::{Mode, Shape, Which};
use crate::mpi::{Handle, library::Kind};

impl Arguments {
    /// The place of the requests that the call starts, completes, cancels or frees, and their number.
    #[inline(always)]
    fn request_array(self) -> (u8, usize) {
        match self.shape() {
            Shape::Complete { which: Which::One, .. } | Shape::Start { many: false } => (0, 1),
            Shape::FreeRequest | Shape::Cancel => (0, 1),
            Shape::Complete { .. } | Shape::Start { many: true } => {
                (1, self.int(0).max(0) as usize)
            }
            _ => (0, 0),
        }
    }

    #[inline(always)]
    pub fn request_count(self) -> usize {
        self.request_array().1
    }

    #[inline(always)]
    pub fn request(self, index: usize) -> Handle {
        let (position, count) = self.request_array();
        assert!(index < count);
        // SAFETY: the call has that many requests there.
        unsafe { self.handle_at(position, index, Kind::Request) }
    }

    /// Enough of a request's handle to see whether it changes, without asking MPI about it.
    #[inline(always)]
    pub fn request_word(self, index: usize) -> i32 {
        let (position, count) = self.request_array();
        assert!(index < count);
        // SAFETY: the call has that many requests there, each one or two integers wide.
        unsafe { read(self.word(position), index << u32::from(self.has_pointer_handles())) }
    }

    /// The request that an immediate or a persistent call has made.
    #[inline(always)]
    pub fn new_request(self) -> Handle {
        assert!(self.mode() != Mode::Blocking);
        // SAFETY: the last argument of such a call receives one request.
        unsafe { self.handle_at(self.last(), 0, Kind::Request) }
    }

    /// The communicator, window, session or matched message that the call has made.
    pub fn new_handle(self) -> Handle {
        let (position, kind) = match (self.shape(), self.mode()) {
            (Shape::Duplicate, Mode::Immediate) => (self.last() - 1, Kind::Communicator),
            (Shape::Duplicate | Shape::NewCommunicator { .. }, _) => {
                (self.last(), Kind::Communicator)
            }
            (Shape::NewWindow { .. }, _) => (self.last(), Kind::Window),
            (Shape::SessionInit, _) => (self.last(), Kind::Session),
            (Shape::Probe { matches: true, .. }, _) => (self.last() - 1, Kind::Message),
            _ => unreachable!("bug: the call makes no handle"),
        };
        // SAFETY: that argument receives one such handle.
        unsafe { self.handle_at(position, 0, kind) }
    }

    /// The window, session or matched message whose handle the call frees.
    pub fn freed_handle(self) -> Handle {
        let (position, kind) = match self.shape() {
            Shape::FreeWindow => (0, Kind::Window),
            Shape::SessionFinalize => (0, Kind::Session),
            Shape::MatchedReceive => (3, Kind::Message),
            _ => unreachable!("bug: the call frees no handle"),
        };
        // SAFETY: that argument is the address of one such handle.
        unsafe { self.handle_at(position, 0, kind) }
    }

    /// Whether the call is a poll whose flag says that it has found nothing.
    #[inline(always)]
    pub fn has_found_nothing(self) -> bool {
        let position = match self.shape() {
            Shape::Probe { polls: true, .. } => 3,
            Shape::Complete { which, polls: true } if which != Which::Some => self.last() - 1,
            _ => return false,
        };
        // SAFETY: that argument receives one integer or `LOGICAL`.
        unsafe { read::<i32>(self.word(position), 0) == 0 }
    }

    /// The indices by which a call that completes any or some of its requests names those.
    pub fn completed_indices(self) -> impl Iterator<Item = i32> + Clone {
        let (position, count) = match self.shape() {
            Shape::Complete { which: Which::Any, .. } => (2, 1),
            Shape::Complete { which: Which::Some, .. } => {
                // SAFETY: that argument receives one integer.
                let count = unsafe { read::<i32>(self.word(2), 0) };
                (3, self.request_count().min(count.max(0) as usize))
            }
            _ => (0, 0),
        };
        // SAFETY: the array has room for an index of each request.
        (0..count).map(move |number| unsafe { read(self.word(position), number) })
    }
}

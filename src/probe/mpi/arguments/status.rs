//! Statuses. They hold a receive's real source, tag and size, so we get one even if the program does not.

use super::{Arguments, read};
use crate::model::mpi::{Mode, Shape, Which};
use crate::mpi::abi::Family;

#[derive(Clone, Copy)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    /// Set only when a call that completes several requests fails.
    pub error: i32,
    /// `None` if the request was cancelled.
    pub bytes: Option<u64>,
}

impl Arguments {
    /// How many statuses the call's last argument receives.
    #[inline(always)]
    fn status_count(self) -> usize {
        match self.shape() {
            _ if self.mode() != Mode::Blocking => 0,
            Shape::Complete { which: Which::Some | Which::All, .. } => self.request_count(),
            Shape::Complete { .. } | Shape::FileAccess { has_status: true, .. } => 1,
            Shape::Receive | Shape::SendReceive { .. } | Shape::MatchedReceive => 1,
            Shape::Probe { .. } => 1,
            _ => 0,
        }
    }

    /// Gives the call `storage` for its statuses, if it has any and the program wants none.
    ///
    /// # Safety
    /// `storage` is neither changed nor dropped for as long as these arguments are used.
    #[inline(always)]
    pub unsafe fn provide_statuses(self, storage: &mut Vec<u64>) {
        let words = self.status_count() * self.library.abi.status_bytes.div_ceil(8);
        if self.status_count() > 0 && self.ignores_status() {
            if storage.len() < words {
                storage.resize(words, 0);
            }
            // SAFETY: that argument is the address of so many statuses, and the caller keeps `storage` valid.
            unsafe { self.frame.replace(self.last().into(), storage.as_mut_ptr() as usize) };
        }
    }

    /// One of the statuses that [`Arguments::provide_statuses`] has made sure of.
    #[inline(always)]
    pub fn status(self, index: usize) -> Status {
        assert!(index < self.status_count() && !self.ignores_status());
        let (abi, first) = (&self.library.abi, self.word(self.last()));
        // Null is an error where it does not stand for `MPI_STATUS_IGNORE`.
        if first == 0 {
            return Status { source: abi.no_process, tag: 0, error: -1, bytes: None };
        }
        let address = first + index * abi.status_bytes;
        // SAFETY: a whole status lies there, with the interface's layout, which Fortran's shares.
        unsafe {
            let [source, tag, error] = read(address + abi.source_offset, 0);
            let bytes = match abi.family {
                Family::Mpich => {
                    let [low, high]: [u32; 2] = read(address, 0);
                    (high & 1 == 0).then_some(u64::from(high >> 1) << 32 | u64::from(low))
                }
                Family::OpenMpi => (read::<i32>(address, 3) == 0).then(|| read(address, 2)),
                // The standard keeps these two private.
                Family::Standard => self.library.status_bytes(address),
            };
            Status { source, tag, error, bytes }
        }
    }
}

//! What each thread remembers between its wrapped calls.
//!
//! It is on the heap, because thread-local storage is taken from the stack of every thread in the
//! process. A thread that ends leaves its state to the next one.

use super::{awaited, communicators, datatypes, requests, sites, thread_word};
use crate::buffer::thread_state::{self, Errno};
use crate::buffer::{local, record::Message};
use crate::{callers, lock::Key};
use std::cell::{Cell, UnsafeCell};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// A thread's caches, and its room to work in. The vectors keep their memory.
pub struct State {
    pub key: Key,
    pub communicators: communicators::Cache,
    pub datatypes: datatypes::Cache,
    /// Stands in for statuses that the program ignores.
    pub statuses: Vec<u64>,
    /// Stands in for an error code that Fortran leaves out.
    pub error: i32,
    /// The requests that the current call may complete.
    pub awaited: Vec<requests::HeldRequest>,
    pub destinations: awaited::Destinations,
    /// The receive whose message or request handle the current call consumes.
    pub consumed: Option<requests::Receive>,
    pub messages: Vec<Message>,
    /// The call sites of OpenSHMEM and of coarrays.
    pub pgas_callers: callers::Cache<()>,
}

/// An entry in the list of all states. The list keeps them reachable for a leak checker.
struct Slot {
    is_taken: AtomicBool,
    next: OnceLock<Box<Slot>>,
    errno: Cell<Errno>,
    is_in_call: Cell<bool>,
    content: UnsafeCell<(sites::Cache, State)>,
}

// SAFETY: the cells belong to the one thread that has set `is_taken`, which sets `errno` to its own first.
unsafe impl Sync for Slot {}
// SAFETY: as above.
unsafe impl Send for Slot {}

thread_local! {
    static RELEASE_AT_EXIT: ReleaseAtExit = const { ReleaseAtExit };
}

/// The calling thread's slot. It has no destructor, so it works in exit handlers too.
#[inline(always)]
fn own_slot() -> Option<&'static Slot> {
    // SAFETY: the word is zero, or what `take_slot` has stored. Slots are never freed.
    unsafe { (thread_word::get() as *const Slot).as_ref() }
}

/// The thread's state, for the length of one wrapped call.
pub struct InCall(&'static Slot);

impl InCall {
    /// `None` within another call, as when MPI's Fortran binding calls its C function, or a
    /// coarray library calls MPI.
    #[inline(always)]
    pub fn enter() -> Option<Self> {
        let slot = own_slot().unwrap_or_else(take_slot);
        (!slot.is_in_call.replace(true)).then(|| Self(slot))
    }

    /// Takes over from a call that the program has jumped out of.
    ///
    /// # Safety
    /// The thread's present `InCall`, and all that is borrowed from it, is never used or dropped.
    pub unsafe fn take_over() -> Option<Self> {
        own_slot().filter(|slot| slot.is_in_call.get()).map(Self)
    }

    #[inline(always)]
    pub fn parts(&mut self) -> (&mut sites::Cache, &mut State, Errno) {
        // SAFETY: the slot is this thread's, and `is_in_call` admits one `InCall` at a time.
        let (sites, state) = unsafe { &mut *self.0.content.get() };
        (sites, state, self.0.errno.get())
    }
}

impl Drop for InCall {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.is_in_call.set(false);
    }
}

#[cold]
#[inline(never)]
fn take_slot() -> &'static Slot {
    static FIRST: OnceLock<Box<Slot>> = OnceLock::new();
    thread_state::preserve(|| {
        let mut slot: &'static Slot = FIRST.get_or_init(Slot::new);
        // Pairs with the release store of the thread that had the slot before.
        while slot.is_taken.swap(true, Ordering::Acquire) {
            slot = slot.next.get_or_init(Slot::new);
        }
        slot.errno.set(Errno::of_this_thread());
        // Its call sites are those of another thread's buffer.
        local::begin_epoch();
        // This fails only while the thread is ending, and then the slot stays with it.
        let _ = RELEASE_AT_EXIT.try_with(|_| ());
        thread_word::set(std::ptr::from_ref(slot) as usize);
        slot
    })
}

impl Slot {
    fn new() -> Box<Self> {
        let state = State {
            key: Key::new(),
            communicators: communicators::Cache::new(),
            datatypes: datatypes::Cache::new(),
            statuses: Vec::new(),
            error: 0,
            awaited: Vec::new(),
            destinations: awaited::Destinations::new(),
            consumed: None,
            messages: Vec::new(),
            pgas_callers: callers::Cache::new(),
        };
        Box::new(Self {
            is_taken: AtomicBool::new(false),
            next: OnceLock::new(),
            errno: Cell::new(Errno::of_this_thread()),
            is_in_call: Cell::new(false),
            content: UnsafeCell::new((sites::Cache::new(), state)),
        })
    }
}

struct ReleaseAtExit;

impl Drop for ReleaseAtExit {
    fn drop(&mut self) {
        // `MPI_Abort` may end the thread within a call.
        if let Some(slot) = own_slot().filter(|slot| !slot.is_in_call.get()) {
            thread_word::set(0);
            slot.is_taken.store(false, Ordering::Release);
        }
    }
}

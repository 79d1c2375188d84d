//! Communicators and windows: their members' world ranks, and an id that all members derive alike.

use super::{Handle, sessions};
use super::{awaited::CommunicatorEntry, library::Library};
use crate::buffer::thread_state;
use crate::model::{Direction, hash, mpi};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

const CACHED: usize = 8;

pub struct Communicator {
    pub id: u64,
    /// The 32-bit form of the id, which the buffer stores.
    pub name: u32,
    pub own_rank: u32,
    pub local_size: u32,
    pub is_inter: bool,
    /// The world ranks of the processes that it addresses: for an inter-communicator, the remote group.
    peers: Arc<[i32]>,
    /// How many collectives on this communicator have ended a step.
    pub steps: AtomicU32,
    /// How many communicators all ranks have derived from this one.
    children: AtomicU64,
    pub buffer_entry: CommunicatorEntry,
    neighbors: OnceLock<[Vec<bool>; 2]>,
}

struct Table {
    /// Communicators by handle. A window's handle maps to its communicator; the two kinds of handle
    /// never collide.
    known: BTreeMap<Handle, Arc<Communicator>>,
    /// Ids of copies that `MPI_Comm_idup` has promised, which cannot be asked about yet.
    pending_copies: BTreeMap<Handle, u64>,
    /// How many communicators with the same members were made without a parent that they all share.
    parentless_counts: BTreeMap<u64, u64>,
}

static TABLE: Mutex<Table> = Mutex::new(Table {
    known: BTreeMap::new(),
    pending_copies: BTreeMap::new(),
    parentless_counts: BTreeMap::new(),
});
/// Counts removals from the table, after which a handle may mean something else.
static EPOCH: AtomicU64 = AtomicU64::new(0);

fn table() -> MutexGuard<'static, Table> {
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Communicator {
    /// `None` for a wildcard, the null process, and a process of another world.
    #[inline(always)]
    pub fn world_rank(&self, rank: i32) -> Option<u32> {
        self.peers.get(rank as usize).and_then(|&rank| rank.try_into().ok())
    }

    #[inline(always)]
    pub fn peer_count(&self) -> usize {
        self.peers.len()
    }

    /// A number for the next communicators made from this one. All of its ranks count alike, also
    /// those that get no communicator.
    pub fn next_child(&self) -> u64 {
        hash::mix(self.id, self.children.fetch_add(1, Ordering::Relaxed))
    }

    /// The places in a neighbour collective's buffer that have a process.
    pub fn neighbors(
        &self,
        library: &Library,
        handle: Handle,
        direction: Direction,
    ) -> impl Iterator<Item = usize> + Clone {
        let places = self
            .neighbors
            .get_or_init(|| library.neighbors(handle, self.own_rank).unwrap_or_default());
        places[direction as usize]
            .iter()
            .enumerate()
            .filter(|(_, present)| **present)
            .map(|(place, _)| place)
    }

    /// Asks MPI about a communicator. The id is a hash of its members, the same on both sides of an
    /// inter-communicator.
    fn query(library: &Library, handle: Handle) -> Option<Self> {
        let (world, local) =
            (sessions::world_group(library)?, library.group(c"PMPI_Comm_group", handle)?);
        let hashed =
            |ranks: &[i32]| ranks.iter().fold(0, |state, &rank| hash::mix(state, rank as u64));
        let is_inter = library.is_inter(handle)?;
        let members = if handle == library.abi.world {
            (0..world.size()? as i32).collect()
        } else {
            local.ranks_in(&world)?
        };
        let remote = if is_inter {
            library.group(c"PMPI_Comm_remote_group", handle)?.ranks_in(&world)?
        } else {
            Vec::new()
        };
        Some(Self {
            id: hashed(&members).wrapping_add(hashed(&remote)),
            name: 0,
            own_rank: local.own_rank()?,
            local_size: members.len() as u32,
            is_inter,
            peers: if is_inter { remote } else { members }.into(),
            steps: AtomicU32::new(0),
            children: AtomicU64::new(0),
            buffer_entry: CommunicatorEntry::default(),
            neighbors: OnceLock::new(),
        })
    }

    fn with_id(&self, id: u64, name: Option<u32>) -> Arc<Self> {
        let name = name.unwrap_or(mpi::communicator_number(id));
        Arc::new(Self {
            id,
            name,
            peers: self.peers.clone(),
            steps: AtomicU32::new(0),
            children: AtomicU64::new(0),
            buffer_entry: CommunicatorEntry::new(name),
            neighbors: OnceLock::new(),
            ..*self
        })
    }
}

/// All members take part in making each communicator that has those members, so they count alike.
fn next_parentless_id(members: u64) -> u64 {
    let mut table = table();
    let count = table.parentless_counts.entry(members).or_default();
    *count += 1;
    hash::mix(members, *count)
}

/// Takes note of a communicator that a call has made, or that we meet for the first time.
/// `parent_seed` is its parent's [`Communicator::next_child`].
pub fn add(
    library: &Library,
    handle: Handle,
    parent_seed: Option<u64>,
) -> Option<Arc<Communicator>> {
    if handle == library.abi.no_communicator {
        return None;
    }
    let asked = Communicator::query(library, handle)?;
    let predefined = [(library.abi.world, mpi::WORLD), (library.abi.only_self, mpi::SELF)];
    if let Some(&(_, name)) = predefined.iter().find(|(known, _)| *known == handle) {
        return Some(
            table().known.entry(handle).or_insert(asked.with_id(name.into(), Some(name))).clone(),
        );
    }
    let pending_copies = table().pending_copies.remove(&handle).filter(|_| parent_seed.is_none());
    let derived = parent_seed.map(|parent_seed| hash::mix(parent_seed, asked.id));
    let id = derived.or(pending_copies).unwrap_or_else(|| next_parentless_id(asked.id));
    keep(library, handle, asked.with_id(id, None))
}

pub fn add_copy(library: &Library, handle: Handle, original: &Communicator) {
    keep(library, handle, original.with_id(original.next_child(), None));
}

pub fn add_pending_copy(handle: Handle, original: &Communicator) {
    table().pending_copies.insert(handle, original.next_child());
}

/// An attribute tells us when the communicator is freed, even by a call that we do not see.
fn keep(
    library: &Library,
    handle: Handle,
    communicator: Arc<Communicator>,
) -> Option<Arc<Communicator>> {
    extern "C" fn on_free(_communicator: usize, _key: i32, handle: usize, _extra: usize) -> i32 {
        let _ = std::panic::catch_unwind(|| remove(handle));
        0
    }
    library.on_free(handle, on_free)?;
    Some(table().known.entry(handle).or_insert(communicator).clone())
}

pub fn add_window(window: Handle, communicator: Arc<Communicator>) {
    remove(window);
    table().known.insert(window, communicator);
}

pub fn remove(handle: Handle) {
    if table().known.remove(&handle).is_some() {
        EPOCH.fetch_add(1, Ordering::Relaxed);
    }
}

/// One thread's last few communicators, the latest first, so that a call takes no lock.
pub struct Cache([Entry; CACHED]);

/// A handle, the epoch in which it was looked up, and its communicator.
type Entry = (Handle, u64, Option<Arc<Communicator>>);

impl Cache {
    pub const fn new() -> Self {
        Self([const { (0, 0, None) }; CACHED])
    }

    /// Looks a communicator up without asking MPI, so the handle may be invalid.
    #[inline(always)]
    pub fn known(&mut self, handle: Handle) -> Option<&Arc<Communicator>> {
        self.find(handle, || None)
    }

    /// Looks up a communicator that MPI has just accepted, and asks MPI about it if it is new.
    #[inline(always)]
    pub fn get(&mut self, library: &Library, handle: Handle) -> Option<&Arc<Communicator>> {
        self.find(handle, || thread_state::preserve(|| add(library, handle, None)))
    }

    #[inline(always)]
    fn find(
        &mut self,
        handle: Handle,
        otherwise: impl FnOnce() -> Option<Arc<Communicator>>,
    ) -> Option<&Arc<Communicator>> {
        // Relaxed is enough: a thread learns of a handle's new meaning only through the program's own
        // synchronisation, which orders the removal before it.
        let epoch = EPOCH.load(Ordering::Relaxed);
        if !matches!(self.0[0], (known, then, Some(_)) if (known, then) == (handle, epoch)) {
            self.bring_to_front(handle, epoch, otherwise);
        }
        self.0[0].2.as_ref()
    }

    #[cold]
    #[inline(never)]
    fn bring_to_front(
        &mut self,
        handle: Handle,
        epoch: u64,
        otherwise: impl FnOnce() -> Option<Arc<Communicator>>,
    ) {
        let place = self.0.iter().position(|entry| entry.0 == handle).unwrap_or(CACHED - 1);
        (0..place).rev().for_each(|before| self.0.swap(before, before + 1));
        if !matches!(self.0[0], (known, then, Some(_)) if (known, then) == (handle, epoch)) {
            let known = table().known.get(&handle).cloned();
            self.0[0] = (handle, epoch, known.or_else(otherwise));
        }
    }
}

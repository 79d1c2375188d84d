//! The OpenSHMEM or coarray library of this process, and this rank's place in it.

use crate::buffer::{clock::Clock, local, thread_state, writer::Writer};
use crate::loader::Scope;
use crate::model::{Runtime, hash, mpi};
use crate::mpi::CommunicatorEntry;
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

/// A function that takes at most two words, and gives an `int`.
type Query = extern "C" fn(usize, isize) -> c_int;

pub struct Library {
    runtime: Runtime,
    pub clock: Clock,
    rank: Query,
    size: Query,
    /// The size of an OpenSHMEM team, or the number of the current team of images.
    pub team_query: Option<Query>,
    pub world: OnceLock<World>,
}

pub struct World {
    pub rank: u32,
    pub size: u32,
    /// See [`mpi::communicator_name`].
    pub name: u32,
    pub entry: CommunicatorEntry,
    /// How many collectives have ended a step.
    pub steps: AtomicU32,
    /// The names of the teams of images that the program has entered, and the last of them, or zero.
    teams: Mutex<Vec<u32>>,
    current_team: AtomicU32,
    /// Some context may number the ranks as a team does.
    pub has_team_contexts: AtomicBool,
}

impl Library {
    /// `None` if there is no agent, or if a library only shares some names with the runtime.
    #[inline(always)]
    pub fn of(runtime: Runtime) -> Option<&'static Self> {
        static LIBRARIES: [OnceLock<Option<Library>>; 2] = [const { OnceLock::new() }; 2];
        let load = || thread_state::preserve(|| Self::load(runtime));
        LIBRARIES[usize::from(runtime == Runtime::Caf)].get_or_init(load).as_ref()
    }

    #[cold]
    fn load(runtime: Runtime) -> Option<Self> {
        let names: [&CStr; 3] = match runtime {
            Runtime::Caf => [
                c"_gfortran_caf_this_image",
                c"_gfortran_caf_num_images",
                c"_gfortran_caf_team_number",
            ],
            _ => [c"shmem_my_pe", c"shmem_n_pes", c"shmem_team_n_pes"],
        };
        let scope = Scope::NEXT.or_any_with(names[0])?;
        // SAFETY: all of these are queries, and surplus arguments are harmless.
        let [rank, size, team_query] = names
            .map(|name| scope.find(name).map(|it| unsafe { std::mem::transmute::<_, Query>(it) }));
        // Teams came with gfortran 8, and so did the array descriptors that the probe reads.
        let is_known = runtime != Runtime::Caf || team_query.is_some();
        let (rank, size) = rank.zip(size).filter(|_| is_known && crate::prepare())?;
        local::await_rank();
        if !local::is_recording() {
            crate::yama::allow_agent();
        }
        Some(Self {
            runtime,
            clock: Clock::of_this_node(),
            rank,
            size,
            team_query,
            world: OnceLock::new(),
        })
    }

    /// Asks for the rank and the number of ranks. Call it only once the library has been initialized.
    #[cold]
    pub fn discover(&self, writer: &Writer<'_>) -> Option<&World> {
        const ALL_IMAGES: isize = -1;
        let (first, name) = match self.runtime {
            Runtime::Caf => (1, mpi::INITIAL_TEAM),
            _ => (0, mpi::SHMEM_WORLD),
        };
        let rank = u32::try_from((self.rank)(0, 0)).ok()?.checked_sub(first)?;
        let size = u32::try_from((self.size)(0, ALL_IMAGES)).ok().filter(|size| rank < *size)?;
        writer.confirm_rank(rank, size);
        Some(self.world.get_or_init(|| World {
            rank,
            size,
            name,
            entry: CommunicatorEntry::new(name),
            steps: AtomicU32::new(0),
            teams: Mutex::default(),
            current_team: AtomicU32::new(0),
            has_team_contexts: AtomicBool::new(false),
        }))
    }
}

impl World {
    /// The name of the current team of images. `None` for the initial team.
    #[inline(always)]
    pub fn current_team(&self) -> Option<u32> {
        Some(self.current_team.load(Ordering::Relaxed)).filter(|name| *name != 0)
    }

    /// Enters the team with this number, or without one leaves the current team.
    #[cold]
    pub fn change_team(&self, number: Option<c_int>) {
        let mut teams = self.teams.lock().unwrap_or_else(PoisonError::into_inner);
        let parent = teams.last().copied().unwrap_or(self.name);
        match number {
            Some(number) => {
                teams.push(mpi::communicator_number(hash::mix(parent.into(), number as u64)))
            }
            None => _ = teams.pop(),
        }
        self.current_team.store(teams.last().copied().unwrap_or(0), Ordering::Relaxed);
    }
}

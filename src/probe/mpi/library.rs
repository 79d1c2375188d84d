//! The MPI calls that the probe itself makes. All are local, and use the `PMPI_` names that no tool
//! sees.
//!
//! Handles that are passed in must be valid. The probe takes them from calls that have succeeded.

use super::Handle;
use super::abi::{Abi, Family, UNDEFINED};
use crate::buffer::{clock::Clock, local};
use crate::loader::Scope;
use crate::model::say;
use std::ffi::CStr;
use std::num::NonZeroUsize;
use std::sync::OnceLock;

static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum Kind {
    Communicator,
    Datatype,
    Request,
    Message,
    Window,
    Operation,
    Session,
}

pub struct Library {
    pub abi: Abi,
    pub clock: Clock,
    scope: Scope,
    /// The functions that convert Fortran's handles, indexed by [`Kind`]. MPICH needs none.
    from_fortran: [MpiFunction; 7],
    type_size: MpiFunction,
    elements: MpiFunction,
    cancelled: MpiFunction,
}

/// A function of MPI's whose arguments are all words, if the library has it.
#[derive(Clone, Copy)]
struct MpiFunction(Option<NonZeroUsize>);

impl MpiFunction {
    #[inline]
    fn word<const N: usize>(self, given: [usize; N]) -> Option<usize> {
        type Function = extern "C" fn(usize, usize, usize, usize, usize) -> usize;
        let [a, b, c, d, e] = std::array::from_fn(|place| given.get(place).copied().unwrap_or(0));
        // SAFETY: it is a function of MPI's, and each use in this file gives the arguments that the
        // standard lists for it. Surplus ones are harmless.
        let function = unsafe { std::mem::transmute::<NonZeroUsize, Function>(self.0?) };
        Some(function(a, b, c, d, e))
    }

    #[inline]
    fn call<const N: usize>(self, given: [usize; N]) -> Option<()> {
        (self.word(given)? as i32 == 0).then_some(())
    }

    /// Calls a function whose last argument receives its result.
    #[inline]
    fn output<T: Default, const N: usize>(self, given: [usize; N]) -> Option<T> {
        let mut output = T::default();
        let all: [usize; 5] =
            std::array::from_fn(|place| given.get(place).copied().unwrap_or(out(&mut output)));
        self.call(all).map(|()| output)
    }
}

fn out<T>(place: &mut T) -> usize {
    std::ptr::from_mut(place) as usize
}

impl Library {
    #[inline(always)]
    pub fn loaded() -> Option<&'static Self> {
        LIBRARY.get()?.as_ref()
    }

    pub fn load() -> Option<&'static Self> {
        let load = || {
            let library = Self::find();
            match library {
                Some(_) => local::await_rank(),
                None => say(
                    "this MPI has none of the interfaces that rankspan knows (MPICH's, Open MPI's, MPI 5's), so it is not traced",
                ),
            }
            library
        };
        LIBRARY.get_or_init(load).as_ref()
    }

    /// Whether this process has an MPI that was ever initialized.
    pub fn was_initialized() -> bool {
        let scope = Scope::GLOBAL.or_any_with(c"PMPI_Initialized");
        MpiFunction(scope.and_then(|scope| scope.find(c"PMPI_Initialized"))).output([])
            == Some(1_i32)
    }

    fn find() -> Option<Self> {
        let scope = Scope::GLOBAL.or_any_with(c"PMPI_Init")?;
        let function = |name| MpiFunction(scope.find(name));
        let (mut major, mut minor) = (0_i32, 0_i32);
        function(c"PMPI_Abi_get_version").call([out(&mut major), out(&mut minor)]);
        let abi = Abi::of(scope, major > 0)?;
        let conversion = if abi.family == Family::Standard { "fromint" } else { "f2c" };
        let from_fortran =
            ["Comm", "Type", "Request", "Message", "Win", "Op", "Session"].map(|kind| {
                MpiFunction(
                    std::ffi::CString::new(format!("PMPI_{kind}_{conversion}"))
                        .ok()
                        .and_then(|name| scope.find(&name)),
                )
            });
        let [type_size, elements, cancelled] =
            [c"PMPI_Type_size_x", c"PMPI_Get_elements_x", c"PMPI_Test_cancelled"].map(function);
        Some(Self {
            abi,
            clock: Clock::of_this_node(),
            scope,
            from_fortran,
            type_size,
            elements,
            cancelled,
        })
    }

    fn function(&self, name: &CStr) -> MpiFunction {
        MpiFunction(self.scope.find(name))
    }

    /// The address of a variable of MPI's. The program may hold the copy that counts.
    pub fn variable(&self, name: &CStr) -> Option<usize> {
        Some(Scope::GLOBAL.find(name).or(self.scope.find(name))?.get())
    }

    /// Converts a Fortran handle. An invalid one gives null, and no error.
    #[inline]
    pub fn handle_from_fortran(&self, kind: Kind, number: i32) -> Handle {
        match self.abi.family {
            Family::Mpich => number as u32 as Handle,
            _ => self.from_fortran[kind as usize].word([number as usize]).unwrap_or(0),
        }
    }

    #[inline]
    pub fn type_size(&self, datatype: Handle) -> u64 {
        self.type_size
            .output::<i64, 1>([datatype])
            .and_then(|size| size.try_into().ok())
            .unwrap_or(0)
    }

    /// The bytes that a status tells of, or `None` if its request was cancelled.
    ///
    /// # Safety
    /// `status` is the address of a whole status.
    pub unsafe fn status_bytes(&self, status: usize) -> Option<u64> {
        (self.cancelled.output::<i32, 1>([status])? == 0).then_some(())?;
        self.elements.output::<i64, 2>([status, self.abi.byte])?.try_into().ok()
    }

    /// Calls a function whose result is one `int`, such as a size or a rank.
    fn number<const N: usize>(&self, function: &CStr, about: [usize; N]) -> Option<i32> {
        self.function(function).output(about)
    }

    pub fn has_world(&self) -> bool {
        self.number(c"PMPI_Initialized", []) == Some(1)
            && self.number(c"PMPI_Finalized", []) == Some(0)
    }

    pub fn is_inter(&self, communicator: Handle) -> Option<bool> {
        Some(self.number(c"PMPI_Comm_test_inter", [communicator])? != 0)
    }

    pub fn is_finalized(&self) -> bool {
        self.number(c"PMPI_Finalized", []) == Some(1)
    }

    #[cold]
    pub fn error_name(&self, code: i32) -> String {
        let class = self.number(c"PMPI_Error_class", [code as usize]).unwrap_or(code);
        let name = usize::try_from(class)
            .ok()
            .and_then(|class| self.abi.errors.split(' ').nth(class.checked_sub(1)?));
        name.map_or_else(|| format!("MPI_ERR_{class}"), |name| format!("MPI_ERR_{name}"))
    }

    /// `function` is `PMPI_Comm_group` or `PMPI_Comm_remote_group`.
    pub fn group(&self, function: &CStr, communicator: Handle) -> Option<Group<'_>> {
        Some(Group { library: self, handle: self.function(function).output([communicator])? })
    }

    pub fn world_group_of(&self, session: Handle) -> Option<Group<'_>> {
        let handle = self
            .function(c"PMPI_Group_from_session_pset")
            .output([session, c"mpi://WORLD".as_ptr() as usize])?;
        Some(Group { library: self, handle })
    }

    /// Has MPI give `handler` the communicator's handle when it is freed, by way of an attribute.
    /// Each gets a key of its own, because with sessions MPI may end, forget its keys, and begin again.
    pub fn on_free(
        &self,
        communicator: Handle,
        handler: extern "C" fn(usize, i32, usize, usize) -> i32,
    ) -> Option<()> {
        extern "C" fn no_copy(
            _: usize,
            _: i32,
            _: usize,
            _: usize,
            _: usize,
            copied: &mut i32,
        ) -> i32 {
            *copied = 0;
            0
        }
        let mut key = 0_i32;
        self.function(c"PMPI_Comm_create_keyval").call([
            no_copy as *const () as usize,
            handler as usize,
            out(&mut key),
            0,
        ])?;
        let set =
            self.function(c"PMPI_Comm_set_attr").call([communicator, key as usize, communicator]);
        // The key lives on for as long as the attribute does.
        self.function(c"PMPI_Comm_free_keyval").call([out(&mut key)]).and(set)
    }

    /// By direction, whether each place in a neighbour collective's buffer has a process.
    pub fn neighbors(&self, communicator: Handle, own_rank: u32) -> Option<[Vec<bool>; 2]> {
        let ([cartesian, graph], mut pair) = (self.abi.topologies, [0_i32; 2]);
        let present = |count: i32| vec![true; count.max(0) as usize];
        match self.number(c"PMPI_Topo_test", [communicator])? {
            UNDEFINED => None,
            kind if kind == cartesian => {
                let mut places = Vec::new();
                for axis in 0..self.number(c"PMPI_Cartdim_get", [communicator])? {
                    self.function(c"PMPI_Cart_shift").call([
                        communicator,
                        axis as usize,
                        1,
                        out(&mut pair[0]),
                        out(&mut pair[1]),
                    ])?;
                    places.extend(pair.map(|rank| rank != self.abi.no_process));
                }
                Some([places.clone(), places])
            }
            kind if kind == graph => Some(
                [self.number(c"PMPI_Graph_neighbors_count", [communicator, own_rank as usize])?; 2]
                    .map(present),
            ),
            _ => {
                let (sources, destinations) = (out(&mut pair[1]), out(&mut pair[0]));
                self.number(
                    c"PMPI_Dist_graph_neighbors_count",
                    [communicator, sources, destinations],
                )?;
                Some(pair.map(present))
            }
        }
    }
}

/// A group of our own, which is freed when it is dropped.
pub struct Group<'a> {
    library: &'a Library,
    handle: Handle,
}

impl Group<'_> {
    pub fn size(&self) -> Option<u32> {
        self.library.number(c"PMPI_Group_size", [self.handle])?.try_into().ok()
    }

    pub fn own_rank(&self) -> Option<u32> {
        self.library.number(c"PMPI_Group_rank", [self.handle])?.try_into().ok()
    }

    /// Each member's rank in `other`, negative where it has none.
    pub fn ranks_in(&self, other: &Self) -> Option<Vec<i32>> {
        let ranks: Vec<i32> = (0..self.size()? as i32).collect();
        let mut found = vec![UNDEFINED; ranks.len()];
        let arguments = [
            self.handle,
            ranks.len(),
            ranks.as_ptr() as usize,
            other.handle,
            found.as_mut_ptr() as usize,
        ];
        self.library.function(c"PMPI_Group_translate_ranks").call(arguments).map(|()| found)
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        self.library.function(c"PMPI_Group_free").call([out(&mut self.handle)]);
    }
}

//! The routines that a log names, each classified once.

use super::record::{contains, is_name};
use crate::import::mpi::{self, StepRole};
use crate::model::Category;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// MPICH has about 4,000 routines. Names beyond this many come from torn lines.
const MOST_ROUTINES: usize = 1 << 14;

/// The routines that are logged in every iteration of a wait loop.
const POLLS: [&str; 8] = [
    "mpidi_progress_test",
    "mpidi_nm_progress",
    "mpidi_shm_progress",
    "mpid_nem_mpich_test_recv",
    "mpid_nem_lmt_shm_progress",
    "poll",
    "mpidi_ch3i_socki_event_dequeue",
    "mpidu_socki_event_dequeue",
];
/// The routines whose entry ch3 logs, and never their exit.
const NEVER_LEFT: [&str; 2] = ["mpid_request_init", "mpid_request_create_hook"];

const FOLDERS: [(&str, Category); 9] = [
    ("romio/", Category::Io),
    ("datatype/", Category::Datatype),
    ("mpid/", Category::Transport),
    ("pt2pt/", Category::P2p),
    ("coll/", Category::Collective),
    ("rma/", Category::Put),
    ("comm/", Category::Comm),
    ("request/", Category::Sync),
    ("init/", Category::Lifecycle),
];

pub struct Routine {
    /// The name as the log spells it.
    pub logged: Box<[u8]>,
    pub name: String,
    pub category: Category,
    pub kind: Kind,
    pub step: StepRole,
    /// A public call that starts a send, or that blocks until it has received; or the device's own
    /// send or receive, which logs its arguments.
    pub sends: bool,
    pub receives: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Public,
    Inner,
    Poll,
    NeverLeft,
    /// Nemesis receives a large message in this routine, and logs nothing else about the message.
    SilentArrival,
}

#[derive(Default)]
pub struct Routines(FxHashMap<Box<[u8]>, Rc<Routine>>);

impl Routines {
    /// `None` if the text is no name. `file` is where the routine's record was written.
    #[inline]
    pub fn get(&mut self, logged: &[u8], file: &[u8]) -> Option<Rc<Routine>> {
        self.0.get(logged).cloned().or_else(|| self.add(logged, file))
    }

    #[cold]
    fn add(&mut self, logged: &[u8], file: &[u8]) -> Option<Rc<Routine>> {
        let text = str::from_utf8(logged).ok().filter(|_| is_name(logged) && logged.len() < 256)?;
        let routine = Rc::new(Routine::new(text, file));
        if self.0.len() < MOST_ROUTINES {
            self.0.insert(logged.into(), routine.clone());
        }
        Some(routine)
    }
}

impl Routine {
    fn new(logged: &str, file: &[u8]) -> Self {
        const PUBLIC: [(&str, &str); 4] = [
            ("internal_", "MPI_"),
            ("internalX_", "MPIX_"),
            ("MPID_STATE_MPI_", "MPI_"),
            ("MPID_STATE_MPIX_", "MPIX_"),
        ];
        let public = PUBLIC
            .iter()
            .find_map(|(start, prefix)| Some(mpi::plain_name(prefix, logged.strip_prefix(start)?)));
        let inner =
            ["MPID_STATE_", "MPIDI_STATE_"].iter().find_map(|start| logged.strip_prefix(start));
        let name = public.clone().unwrap_or_else(|| inner.unwrap_or(logged).into());
        let lower = name.to_ascii_lowercase();
        let kind = match lower.as_str() {
            _ if public.is_some() => Kind::Public,
            "pkt_rts_handler" => Kind::SilentArrival,
            lower if POLLS.contains(&lower) => Kind::Poll,
            lower if NEVER_LEFT.contains(&lower) && contains(file, "mpid/ch3/") => Kind::NeverLeft,
            _ => Kind::Inner,
        };
        let of_folder =
            || FOLDERS.iter().find(|(folder, _)| contains(file, folder)).map(|found| found.1);
        let category = match kind {
            Kind::Public => mpi::category(&name).or_else(of_folder),
            _ if kind == Kind::Poll || lower.contains("progress") => Some(Category::Progress),
            _ => of_folder(),
        };
        let (sends, receives) = match kind {
            Kind::Public => (
                (lower.contains("send") && !lower.ends_with("_init")) || lower == "mpi_start",
                lower == "mpi_recv" || lower.starts_with("mpi_sendrecv"),
            ),
            _ if lower.starts_with("mpid_") => (lower.ends_with("send"), lower.ends_with("recv")),
            _ => (false, false),
        };
        Self {
            logged: logged.as_bytes().into(),
            step: public.map_or(StepRole::None, |name| StepRole::of(&name)),
            name,
            category: category.unwrap_or(Category::Internal),
            kind,
            sends,
            receives,
        }
    }
}

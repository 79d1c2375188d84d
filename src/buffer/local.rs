//! This process's own buffers: one for each thread that records something.

pub use super::shared_writer::ThreadRank;

use super::clock::Clock;
use super::layout::Process;
use super::selection::Selection;
use super::writer::{Origin, Writer};
use super::{Capacity, Mapping, budget, shared_writer, system, thread_state};
use crate::model::settings::{Sample, Settings, WhenFull};
use crate::model::{hash, launcher, say};
use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, Once, OnceLock, PoisonError};

/// Names the folder in shared memory that the agent watches.
pub const FOLDER_VARIABLE: &str = "RANKSPAN_BUFFERS";
pub use budget::FILE_EXTENSION;
/// A file in the agent's folder which shows that a `rankspan run` on this node supervises the agent.
pub const RUN_COMMAND_FILE: &str = "run-command";
/// The file in that folder with a line for each agent: its process id, and its PID namespace.
pub const AGENTS_FILE: &str = "agents";
/// A file in the agent's folder which shows that a process has told the user why it is not traced.
pub const EXPLAINED_FILE: &str = "explained";

thread_local! {
    /// This variable has no destructor, so reading it is one load.
    static WRITER: Cell<Option<&'static Writer<'static>>> = const { Cell::new(None) };
    static RETURN_AT_EXIT: ReturnAtExit = const { ReturnAtExit };
}

/// The buffers of one process. A forked child must not write its parent's, and starts its own.
struct Pool {
    pid: u32,
    key: u64,
    all: Vec<&'static Writer<'static>>,
    /// The writers of threads that have ended, for reuse.
    free: Vec<&'static Writer<'static>>,
    /// The writers of threads that are ranks of their own. The agent sees each as a process.
    thread_ranks: Vec<&'static Writer<'static>>,
    /// The selection until the first buffer exists. A forked child keeps its parent's.
    first_selection: Selection,
    /// Writers that this pool did not make: a parent process's, and the probe's. They are listed so
    /// that a leak checker finds them reachable.
    foreign: Vec<&'static Writer<'static>>,
}

static POOL: Mutex<Option<Pool>> = Mutex::new(None);
/// Set in a child that was forked while another thread held `POOL`, which it finds locked for ever.
static POOL_LOST: AtomicBool = AtomicBool::new(false);
static THREADS: AtomicU32 = AtomicU32::new(0);
static EPOCH: AtomicU64 = AtomicU64::new(0);
static AWAITS_RANK: AtomicBool = AtomicBool::new(false);
static GAVE_UP: AtomicBool = AtomicBool::new(false);
/// The folder of an agent that this process has started itself.
pub static OWN_AGENT_FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// The folder of the agent that serves this process, if there is one.
pub fn agent_folder() -> Option<&'static Path> {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        std::env::var_os(FOLDER_VARIABLE).filter(|path| !path.is_empty()).map(Into::into)
    });
    OWN_AGENT_FOLDER.get().or(FOLDER.as_ref()).map(PathBuf::as_path)
}

/// The settings that this process was started with.
pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::from_environment);
    &SETTINGS
}

/// Whether more than one thread has recorded something.
pub fn has_threads() -> bool {
    THREADS.load(Ordering::Relaxed) > 1
}

/// Whether any thread has recorded something.
#[allow(dead_code, reason = "only the probe has sources that wait for another")]
#[inline(always)]
pub fn is_recording() -> bool {
    THREADS.load(Ordering::Relaxed) > 0
}

/// A cached call site is valid for as long as this number stays the same. It changes when a thread gets
/// another writer, and when a library is unloaded.
#[allow(dead_code, reason = "only the probe caches call sites")]
#[inline(always)]
pub fn epoch() -> u64 {
    EPOCH.load(Ordering::Relaxed)
}

pub fn begin_epoch() {
    EPOCH.fetch_add(1, Ordering::Relaxed);
}

fn set_writer(writer: Option<&'static Writer<'static>>) -> Option<&'static Writer<'static>> {
    begin_epoch();
    WRITER.replace(writer)
}

/// Says that MPI will tell this process its rank, for which the agent should wait.
#[allow(dead_code, reason = "only the probe knows of MPI")]
pub fn await_rank() {
    AWAITS_RANK.store(true, Ordering::Relaxed);
}

/// The calling thread's writer, or `None` if it cannot have a buffer. That failure is reported once.
#[inline(always)]
pub fn writer() -> Option<Writer<'static>> {
    writer_ref().copied()
}

/// [`writer`] by reference, which is cheaper to keep across a call.
#[inline(always)]
pub fn writer_ref() -> Option<&'static Writer<'static>> {
    WRITER.get().or_else(first_use)
}

/// The calling thread's writer, without making one.
#[inline(always)]
pub fn existing_writer() -> Option<&'static Writer<'static>> {
    WRITER.get()
}

/// The writers of all threads so far.
pub fn writers() -> Vec<&'static Writer<'static>> {
    with_pool(|pool| [&pool.all[..], &pool.thread_ranks].concat()).unwrap_or_default()
}

/// Changes the settings of every buffer that this process has, and will have.
pub(super) fn change_selection(change: impl Fn(&mut Selection)) {
    with_pool(|pool| {
        change(&mut pool.first_selection);
        pool.all
            .iter()
            .chain(&pool.thread_ranks)
            .for_each(|writer| writer.buffer.change_selection(&change));
    });
}

/// Switches spans off or on in every buffer that this process has, and will have.
#[allow(dead_code, reason = "only the probe knows of MPI")]
pub fn pause(is_paused: bool) {
    // A new thread copies the first buffer's settings under the same lock, and so misses no change.
    with_pool(|pool| {
        pool.all.iter().chain(&pool.thread_ranks).for_each(|writer| writer.buffer.pause(is_paused));
    });
}

/// Makes the calling thread a rank. The first thread to record gives the process its rank, and a thread
/// with another rank gets a separate buffer.
#[allow(dead_code, reason = "only the probe knows of UPC")]
pub fn assign_thread_rank(thread_rank: ThreadRank) -> Option<&'static Writer<'static>> {
    thread_state::preserve(|| take_writer(Some(thread_rank)))
}

#[cold]
fn first_use() -> Option<&'static Writer<'static>> {
    if GAVE_UP.load(Ordering::Relaxed) {
        return None;
    }
    thread_state::preserve(|| take_writer(None))
}

fn take_writer(thread_rank: Option<ThreadRank>) -> Option<&'static Writer<'static>> {
    static HOOKS: Once = Once::new();
    HOOKS.call_once(|| {
        system::at_exit(record_exit);
        system::in_forked_child(forget_parent);
    });
    if let Some(shared) = shared_writer::writer_from_probe(thread_rank) {
        let shared = shared.and_then(|writer| with_pool(|pool| pool.keep_shared(writer)));
        set_writer(shared);
        return shared;
    }
    let is_other = |writer: &Writer<'_>| {
        thread_rank.is_some_and(|own| writer.process.rank.get() != u64::from(own.rank))
    };
    if let Some(writer) = WRITER.get().filter(|writer| !is_other(writer)) {
        return Some(writer);
    }
    let writer = with_pool(|pool| match pool.all.first() {
        Some(first) if is_other(first) => pool.add_thread_rank(thread_rank),
        _ => pool.free.pop().or_else(|| pool.grow(thread_rank)),
    })??;
    writer.adopt(system::thread_id());
    THREADS.fetch_add(1, Ordering::Relaxed);
    // Registering fails only while the thread is ending, and then its buffer is never reused.
    let _ = RETURN_AT_EXIT.try_with(|_| ());
    set_writer(Some(writer));
    Some(writer)
}

fn with_pool<T>(work: impl FnOnce(&mut Pool) -> T) -> Option<T> {
    let pid = std::process::id();
    if POOL_LOST.load(Ordering::Relaxed) {
        return None;
    }
    let mut guard = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let pool = match guard.take() {
        Some(pool) if pool.pid == pid => pool,
        parents => Pool {
            pid,
            key: hash::text(&launcher::new_run_id()),
            all: Vec::new(),
            free: Vec::new(),
            thread_ranks: Vec::new(),
            first_selection: parents
                .as_ref()
                .map_or_else(|| Selection::of(settings()), Pool::selection),
            foreign: parents
                .map_or(Vec::new(), |pool| [pool.foreign, pool.all, pool.thread_ranks].concat()),
        },
    };
    Some(work(guard.insert(pool)))
}

impl Pool {
    fn selection(&self) -> Selection {
        self.all
            .first()
            .map_or_else(|| self.first_selection.clone(), |first| first.buffer.selection())
    }

    fn keep_shared(&mut self, shared: Writer<'static>) -> &'static Writer<'static> {
        let is_same = |known: &&Writer<'_>| std::ptr::eq(known.buffer.tables, shared.buffer.tables);
        self.foreign.iter().copied().find(is_same).unwrap_or_else(|| {
            let kept = &*Box::leak(Box::new(shared));
            self.foreign.push(kept);
            kept
        })
    }

    fn grow(&mut self, thread_rank: Option<ThreadRank>) -> Option<&'static Writer<'static>> {
        self.all.push(self.new_writer(self.key, &self.all, thread_rank)?);
        self.all.last().copied()
    }

    fn add_thread_rank(
        &mut self,
        thread_rank: Option<ThreadRank>,
    ) -> Option<&'static Writer<'static>> {
        let key = hash::mix(self.key, self.thread_ranks.len() as u64);
        self.thread_ranks.push(self.new_writer(key, &[], thread_rank)?);
        self.thread_ranks.last().copied()
    }

    /// `earlier` are the writers that have the same `key`.
    fn new_writer(
        &self,
        key: u64,
        earlier: &[&'static Writer<'static>],
        thread_rank: Option<ThreadRank>,
    ) -> Option<&'static Writer<'static>> {
        let (clock, thread_index) = (Clock::of_this_node(), earlier.len() as u64);
        let capacity = match thread_index {
            0 if settings().sample == Sample::AUTO => Capacity::FIRST_UNDER_AUTO,
            0 => Capacity::FIRST,
            _ => Capacity::FURTHER,
        };
        let buffer = new_mapping(key, thread_index, capacity)?.into_buffer();
        let process = earlier.first().map_or(&buffer.tables.process, |first| first.process);
        let writer = Writer { buffer, process };
        let seconds_per_tick = Some(clock.seconds_per_tick());
        writer.describe(&Origin {
            process: key,
            thread_index,
            seconds_per_tick,
            selection: &self.selection(),
        });
        if thread_index == 0 {
            describe_process(writer, thread_rank.map_or_else(launcher::rank, |own| own.rank));
            process.launch.set(launcher::launch().unwrap_or(0));
            match thread_rank {
                Some(own) => process.world_size.set_known(Some(own.world_size)),
                None => process.provisional.set(AWAITS_RANK.swap(false, Ordering::Relaxed).into()),
            }
            process.started.set(clock.ticks());
        }
        writer.publish();
        Some(Box::leak(Box::new(writer)))
    }
}

/// A new buffer where the agent finds it, or in plain memory when there is no agent.
pub fn new_mapping(process: u64, thread_index: u64, capacity: Capacity) -> Option<Mapping> {
    let mapping = match agent_folder() {
        Some(folder) => shared_mapping(folder, process, thread_index, capacity),
        None => Mapping::create(None, Capacity::SMALL),
    };
    let mapping = mapping.inspect_err(|error| give_up(error, thread_index)).ok()?;
    let waits = agent_folder().is_some() && settings().when_full == WhenFull::Wait;
    let tables = mapping.buffer().tables;
    tables.settings.waits.set(waits.into());
    tables.checkpoint.heartbeat.set(system::monotonic_ns());
    Some(mapping)
}

fn shared_mapping(
    folder: &Path,
    process: u64,
    thread_index: u64,
    wanted: Capacity,
) -> io::Result<Mapping> {
    let budget::Claim { path, capacity } = budget::claim(folder, process, thread_index, wanted)?;
    let mapping = Mapping::create(Some(&path), capacity)
        .inspect_err(|_| drop(std::fs::remove_file(&path)))?;
    if capacity != wanted && is_first_on_node("small-buffers") {
        say(format_args!(
            "memory is short, so buffers on this node hold {} calls in place of {}. Counts and times stay exact, \
             but more spans may be dropped; {ROOM_ADVICE}",
            capacity.records, wanted.records
        ));
    }
    Ok(mapping)
}

const ROOM_ADVICE: &str =
    "give the job more memory, or name a larger folder in memory in RANKSPAN_SHM";

/// Whether no other process of this node has asked with this name, so that a message is printed once.
/// The name becomes an empty file in the agent's folder, which fits into a full file system.
pub fn is_first_on_node(name: &str) -> bool {
    let made = agent_folder().map(|folder| std::fs::File::create_new(folder.join(name)));
    !matches!(made, Some(Err(error)) if error.kind() == ErrorKind::AlreadyExists)
}

fn give_up(error: &io::Error, thread_index: u64) {
    if GAVE_UP.swap(true, Ordering::Relaxed) || !is_first_on_node(EXPLAINED_FILE) {
        return;
    }
    let place = agent_folder().and_then(Path::parent).unwrap_or(Path::new("memory")).display();
    let why = match error.kind() {
        ErrorKind::NotFound => {
            "its node has no agent; put `rankspan run --` inside the launcher".into()
        }
        ErrorKind::StorageFull => format!(
            "No space left for a buffer in rankspan's share of {place}. Other ranks on this node may go untraced too; {ROOM_ADVICE}"
        ),
        _ => format!("cannot make a buffer in {place}: {error}; {ROOM_ADVICE}"),
    };
    let who = if thread_index == 0 { "rank" } else { "a thread of rank" };
    say(format_args!("{who} {} goes on untraced: {why}", launcher::rank()));
}

/// Describes this process in its first buffer.
pub fn describe_process(writer: Writer<'_>, rank: u32) {
    let Process { world_size, pid, program, host, .. } = writer.process;
    let name_id = |name: Option<String>| name.map_or(0, |name| writer.name_id(&name).into());
    writer.process.rank.set(rank.into());
    writer.process.spans_nodes.set(launcher::spans_nodes().into());
    world_size.set_known(launcher::world_size());
    pid.set_known(Some(std::process::id()));
    program.set(name_id(launcher::program_name()));
    host.set(name_id(launcher::host_name()));
}

struct ReturnAtExit;

impl Drop for ReturnAtExit {
    fn drop(&mut self) {
        if let Some(writer) = set_writer(None) {
            with_pool(|pool| {
                pool.free.extend(pool.all.iter().find(|own| std::ptr::eq(**own, writer)));
            });
        }
    }
}

extern "C" fn record_exit() {
    let now = Clock::of_this_node().ticks();
    writers().iter().for_each(|writer| writer.process.ended.set(now));
}

extern "C" fn forget_parent() {
    set_writer(None);
    POOL_LOST.store(POOL.try_lock().is_err(), Ordering::Relaxed);
}

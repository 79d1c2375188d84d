//! This process's own buffers: one for each thread that records something.

use super::clock::Clock;
use super::layout::Process;
use super::writer::{Origin, Writer};
use super::{Capacity, Mapping, lending, system};
use crate::model::{hash, launcher, say, settings::Settings};
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, Once, PoisonError};

/// Names the folder in shared memory that the agent watches.
pub const FOLDER_VARIABLE: &str = "RANKSPAN_BUFFERS";
pub const FILE_EXTENSION: &str = "buffer";

thread_local! {
    /// It has no destructor, so reading it is one load.
    static WRITER: Cell<Option<&'static Writer<'static>>> = const { Cell::new(None) };
    static RETURN_AT_EXIT: ReturnAtExit = const { ReturnAtExit };
}

/// The buffers of one process. A forked child must not write its parent's, and starts its own.
struct Pool {
    pid: u32,
    key: u64,
    all: Vec<&'static Writer<'static>>,
    /// Left by threads that have ended.
    free: Vec<&'static Writer<'static>>,
}

static POOL: Mutex<Option<Pool>> = Mutex::new(None);
/// Set in a child that was forked while another thread held `POOL`, which it finds locked for ever.
static POOL_LOST: AtomicBool = AtomicBool::new(false);
static THREADS: AtomicU32 = AtomicU32::new(0);
static AWAITS_RANK: AtomicBool = AtomicBool::new(false);
static GAVE_UP: AtomicBool = AtomicBool::new(false);

/// The folder of the agent that serves this process, if there is one.
pub fn agent_folder() -> Option<&'static Path> {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        std::env::var_os(FOLDER_VARIABLE).filter(|path| !path.is_empty()).map(Into::into)
    });
    FOLDER.as_deref()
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

/// Says that MPI will tell this process its rank, for which the agent should wait.
#[allow(dead_code, reason = "only the probe knows of MPI")]
pub fn await_rank() {
    AWAITS_RANK.store(true, Ordering::Relaxed);
}

/// The calling thread's writer. `None` if it cannot have a buffer, which has then been said.
#[inline(always)]
pub fn writer() -> Option<Writer<'static>> {
    writer_in_place().copied()
}

/// The same by reference, which is cheaper to keep across a call.
#[inline(always)]
pub fn writer_in_place() -> Option<&'static Writer<'static>> {
    WRITER.get().or_else(first_use)
}

/// The writers of all threads so far.
pub fn writers() -> Vec<&'static Writer<'static>> {
    with_pool(|pool| pool.all.clone()).unwrap_or_default()
}

#[cold]
fn first_use() -> Option<&'static Writer<'static>> {
    static HOOKS: Once = Once::new();
    if GAVE_UP.load(Ordering::Relaxed) {
        return None;
    }
    HOOKS.call_once(|| {
        system::at_exit(note_exit);
        system::in_forked_child(forget_parent);
    });
    if let Some(lent) = lending::borrow() {
        let lent = lent.map(|writer| &*Box::leak(Box::new(writer)));
        WRITER.set(lent);
        return lent;
    }
    let writer = with_pool(|pool| pool.free.pop().or_else(|| pool.grow()))??;
    writer.adopt(system::thread_id());
    THREADS.fetch_add(1, Ordering::Relaxed);
    // Fails only while the thread is ending, and then the buffer stays with it.
    let _ = RETURN_AT_EXIT.try_with(|_| ());
    WRITER.set(Some(writer));
    Some(writer)
}

fn with_pool<T>(work: impl FnOnce(&mut Pool) -> T) -> Option<T> {
    let pid = std::process::id();
    if POOL_LOST.load(Ordering::Relaxed) {
        return None;
    }
    let mut guard = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let pool = guard.take().filter(|pool| pool.pid == pid).unwrap_or_else(|| Pool {
        pid,
        key: hash::text(&launcher::new_run_id()),
        all: Vec::new(),
        free: Vec::new(),
    });
    Some(work(guard.insert(pool)))
}

impl Pool {
    fn grow(&mut self) -> Option<&'static Writer<'static>> {
        let (clock, lane) = (Clock::of_this_node(), self.all.len() as u64);
        let capacity = if lane == 0 { Capacity::FIRST } else { Capacity::FURTHER };
        let buffer = Box::leak(Box::new(new_mapping(self.key, lane, capacity)?)).buffer();
        let process = self.all.first().map_or(&buffer.tables.process, |first| first.process);
        let writer = Writer { buffer, process };
        let seconds_per_tick = Some(clock.seconds_per_tick());
        writer.describe(&Origin {
            process: self.key,
            lane,
            seconds_per_tick,
            settings: settings(),
        });
        if lane == 0 {
            introduce(writer, launcher::rank());
            process.launch.set(launcher::launch().unwrap_or(0));
            process.provisional.set(AWAITS_RANK.swap(false, Ordering::Relaxed).into());
            process.started.set(clock.ticks());
        }
        writer.publish();
        self.all.push(Box::leak(Box::new(writer)));
        self.all.last().copied()
    }
}

/// A new buffer where the agent finds it, or in plain memory when there is no agent.
pub fn new_mapping(process: u64, lane: u64, capacity: Capacity) -> Option<Mapping> {
    let name = format!("{process:016x}-{lane}.{FILE_EXTENSION}");
    let path = agent_folder().map(|folder| folder.join(name));
    let capacity = if path.is_some() { capacity } else { Capacity::SMALL };
    let mapping = Mapping::create(path.as_deref(), capacity);
    mapping
        .inspect_err(|error| {
            if !GAVE_UP.swap(true, Ordering::Relaxed) {
                let place = agent_folder().unwrap_or(Path::new("memory"));
                let why = match error.kind() {
                    std::io::ErrorKind::NotFound => {
                        "its node has no agent; put `rankspan run --` inside the launcher".into()
                    }
                    _ => format!(
                        "cannot reserve {} MiB in {}: {error}",
                        capacity.bytes().div_ceil(1 << 20),
                        place.display()
                    ),
                };
                say(format_args!("rank {} goes on untraced: {why}", launcher::rank()));
            }
        })
        .ok()
}

/// Describes this process in its first buffer.
pub fn introduce(writer: Writer<'_>, rank: u32) {
    let Process { world_size, pid, program, host, .. } = writer.process;
    let name_id = |name: Option<String>| name.map_or(0, |name| writer.name_id(&name).into());
    writer.process.rank.set(rank.into());
    world_size.set_known(launcher::world_size());
    pid.set_known(Some(std::process::id()));
    program.set(name_id(launcher::program_name()));
    host.set(name_id(launcher::host_name()));
}

struct ReturnAtExit;

impl Drop for ReturnAtExit {
    fn drop(&mut self) {
        if let Some(writer) = WRITER.take() {
            with_pool(|pool| pool.free.push(writer));
        }
    }
}

extern "C" fn note_exit() {
    if let Some(first) = writers().first() {
        first.process.ended.set(Clock::of_this_node().ticks());
    }
}

extern "C" fn forget_parent() {
    WRITER.set(None);
    POOL_LOST.store(POOL.try_lock().is_err(), Ordering::Relaxed);
}

//! Gets this process an agent where no `rankspan run` has: on the other nodes of a job, after
//! `rankspan env`, and in a linked program that has an endpoint.
//!
//! The library exports nothing itself. It starts `rankspan host`, which does for this process what
//! `run` would, and talks to it through a pair of sockets: the folder comes back as a line, and the
//! exit status goes out as a byte.

use crate::buffer::local;
use crate::model::{hash, launcher, say, variable};
use crate::{loader, reaper};
use std::ffi::{c_int, c_ulong, c_void};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

/// The longest that the program waits for the agent, at its start and again at its end.
const AGENT_TIMEOUT: Duration = Duration::from_secs(10);

static HOST: OnceLock<Host> = OnceLock::new();

struct Host {
    socket: UnixStream,
    owner: Owner,
}

/// A process id, and what the socket's descriptor refers to. A fork changes the first, and closing all
/// descriptors the second.
type Owner = (u32, Option<PathBuf>);

unsafe extern "C" {
    safe fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    safe fn geteuid() -> u32;
    safe fn getauxval(kind: c_ulong) -> *const [u8; 16];
}

pub fn is_there() -> bool {
    static IS_THERE: LazyLock<bool> = LazyLock::new(|| {
        let run_id = match variable(launcher::RUN_VARIABLE) {
            Some(outer) if outer != launcher::EVERY_LAUNCH => {
                // A spawned world's ranks have the same numbers as their parents, so it is a run of its
                // own.
                if launcher::is_spawned() && outer != launcher::own_run_id() {
                    format!(
                        "{:016x}",
                        hash::mix(hash::text(&outer), launcher::launch().unwrap_or(0))
                    )
                } else if local::agent_folder().is_some_and(has_run_command) {
                    return true;
                } else {
                    outer
                }
            }
            _ if local::agent_folder().is_some() => return true,
            named if (named.is_some() || has_endpoint()) && !launcher::has_opted_out() => {
                own_run_id()
            }
            _ => return false,
        };
        start(&run_id).inspect_err(|error| report_failure(&run_id, error)).is_ok()
    });
    *IS_THERE
}

/// Whether a `run` of this user supervises the folder. On another node, someone who has seen the run's
/// id may have prepared it.
fn has_run_command(folder: &Path) -> bool {
    folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == geteuid())
        && folder.join(local::RUN_COMMAND_FILE).exists()
}

fn has_endpoint() -> bool {
    let is_named = |signal| variable(&format!("OTEL_EXPORTER_OTLP_{signal}ENDPOINT")).is_some();
    ["", "TRACES_", "METRICS_"].into_iter().any(is_named)
        && !variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn start(run_id: &str) -> io::Result<()> {
    // A duplicate is never descriptor 0, 1 or 2, to which a program may write although it was started
    // without them.
    let (socket, theirs) =
        UnixStream::pair().and_then(|(a, b)| Ok((a.try_clone()?, b.try_clone()?)))?;
    socket.set_read_timeout(Some(AGENT_TIMEOUT))?;
    spawn_host(run_id, theirs.into())?;
    let folder = read_answer(&socket)?;
    local::OWN_AGENT_FOLDER.get_or_init(|| folder.into());
    HOST.get_or_init(|| Host { owner: owner(&socket), socket });
    on_exit(wait_for_export, std::ptr::null_mut());
    Ok(())
}

/// Runs `rankspan host … detach`, which starts the real host and exits.
///
/// Its standard error is the socket, so that the loader's complaints do not reach the job's output.
/// The job's own standard error, which the real host needs, goes as its standard input.
fn spawn_host(run_id: &str, socket: OwnedFd) -> io::Result<()> {
    let mut starter = Command::new(command());
    starter.args(["host", run_id, &std::process::id().to_string(), "detach"]);
    starter.env_remove("LD_PRELOAD");
    if let Some(folder) =
        variable(launcher::WORKING_FOLDER_VARIABLE).filter(|folder| Path::new(folder).is_dir())
    {
        starter.current_dir(folder);
    }
    let stderr = io::stderr().as_fd().try_clone_to_owned();
    let stderr = stderr.or_else(|_| File::create("/dev/null")?.as_fd().try_clone_to_owned())?;
    if reaper::adopts_orphans() {
        return reaper::spawn(&starter, [stderr.as_fd(), socket.as_fd(), socket.as_fd()]);
    }
    let spawned = starter.stdin(stderr).stdout(socket.try_clone()?).stderr(socket).spawn();
    // The wait fails where the program ignores SIGCHLD, and then there is nothing to collect.
    let _ = spawned.map_err(cannot_run_command)?.wait();
    Ok(())
}

/// The folder for this process's buffers, or the host's reason for having none.
fn read_answer(socket: &UnixStream) -> io::Result<String> {
    let mut first_complaint = None;
    for line in BufReader::new(socket).split(b'\n') {
        let line = line.map_err(|_| io::Error::other("`rankspan host` did not answer in time"))?;
        let line = String::from_utf8_lossy(&line).into_owned();
        if let Some(folder) = line.strip_prefix(launcher::HOST_READY) {
            return Ok(folder.into());
        } else if let Some(reason) = line.strip_prefix("rankspan: ") {
            return Err(io::Error::other(reason.to_owned()));
        }
        first_complaint.get_or_insert(line);
    }
    Err(cannot_run_command(match first_complaint {
        Some(line) if line.contains("GLIBC_") => {
            "it needs a newer glibc than this process has".into()
        }
        other => other.unwrap_or_else(|| "it is missing or not executable".into()),
    }))
}

fn cannot_run_command(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "the `rankspan` command does not run here ({cause}); install one that does in a folder that \
         all nodes and containers see, or put `rankspan run --` between the launcher and the container"
    ))
}

/// Only the first of a node's ranks that fail prints the reason.
///
/// Without an agent they share no folder, so the first is the one that gets a name in the kernel's
/// abstract socket namespace. Nothing connects to it, and it goes when that rank exits.
fn report_failure(run_id: &str, error: &io::Error) {
    let name = SocketAddr::from_abstract_name(format!("rankspan-{}-{run_id}", geteuid()));
    match name.and_then(|name| UnixDatagram::bind_addr(&name)?.try_clone()) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => return,
        marker => std::mem::forget(marker.ok()),
    }
    say(format_args!(
        "rank {} goes on untraced, like any other on this node that cannot start an agent: {error}",
        launcher::rank()
    ));
}

/// The command leaves a link to itself beside the shared library.
fn command() -> PathBuf {
    let library = loader::object_at(command as *const () as usize).filter(|_| crate::IS_PROBE);
    let beside =
        library.and_then(|own| Some(PathBuf::from(own.path()?).with_file_name("rankspan")));
    beside.filter(|path| path.exists()).unwrap_or_else(|| "rankspan".into())
}

/// A UPC runtime may fork its threads. They share the random bytes that the kernel gave the program.
fn own_run_id() -> String {
    const RANDOM_BYTES: c_ulong = 25;
    if launcher::is_one_of_many() {
        return launcher::own_run_id().into();
    }
    let mut hasher = DefaultHasher::new();
    // SAFETY: the entry is null, or the address of 16 bytes that last as long as the process.
    unsafe { getauxval(RANDOM_BYTES).as_ref() }.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn owner(socket: &UnixStream) -> Owner {
    (std::process::id(), std::fs::read_link(format!("/proc/self/fd/{}", socket.as_raw_fd())).ok())
}

/// Waits for the export, because a scheduler may kill whatever outlives the job.
extern "C" fn wait_for_export(status: c_int, _: *mut c_void) {
    if let Some(host) = HOST.get().filter(|host| owner(&host.socket) == host.owner) {
        let mut socket = &host.socket;
        let _ = socket.write_all(&[status as u8]).and_then(|()| socket.read_exact(&mut [0]));
    }
}

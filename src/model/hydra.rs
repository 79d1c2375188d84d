//! Names one launch of MPICH's `mpiexec`, which sets no variable for that.

use super::variable;
use std::ffi::{c_int, c_void};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};

static IS_PMI_CLIENT: AtomicBool = AtomicBool::new(false);

/// A proxy that is this slow holds up `MPI_Init` too.
const TIMEOUT_MS: c_int = 60_000;

#[repr(C)]
struct PollRequest {
    descriptor: c_int,
    events: i16,
    happened: i16,
}

unsafe extern "C" {
    fn getsockopt(
        fd: c_int,
        level: c_int,
        name: c_int,
        value: *mut c_void,
        size: *mut u32,
    ) -> c_int;
    fn poll(requests: *mut PollRequest, count: u64, milliseconds: c_int) -> c_int;
}

/// Says that this process is about to use PMI itself.
///
/// Hydra expects a process that has sent it anything to finalize PMI, and otherwise ends the whole launch. So no
/// other process may ask it for the launch's name.
#[allow(dead_code, reason = "only the probe knows of MPI")]
pub fn expect_pmi_client() {
    IS_PMI_CLIENT.store(true, Ordering::Relaxed);
}

/// A name for the launch that is the same on every node. Call it once, before `MPI_Init`, since it may
/// use MPI's socket to Hydra.
pub fn launch_name() -> Option<String> {
    let read = |pid: u32, file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    // The parent and the time of start are the 2nd and the 20th field after the program's name.
    let stat = |pid, field| {
        read(pid, "stat")?.rsplit_once(") ")?.1.split(' ').nth(field)?.parse::<u64>().ok()
    };
    let parent = std::os::unix::process::parent_id();
    let mut ancestors = std::iter::successors(Some(parent), |pid| stat(*pid, 1)?.try_into().ok());
    let proxy = ancestors.find_map(|pid| Some((pid, control_port(pid)?)));
    match proxy {
        Some((pid, port)) if variable("MPI_LOCALNRANKS") == variable("PMI_SIZE") => {
            Some(format!("{port}/{pid}/{}", stat(pid, 19)?))
        }
        // A port may come round again, but under Slurm its step does not.
        _ => IS_PMI_CLIENT.load(Ordering::Relaxed).then(key_value_space).flatten().or_else(|| {
            Some(format!("{}/{}", proxy?.1, variable("SLURM_STEP_ID").unwrap_or_default()))
        }),
    }
}

/// The address of `mpiexec` and the number of the world, if this process is one of Hydra's proxies.
fn control_port(pid: u32) -> Option<String> {
    let line = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
    let value_of = |option: &str| line.split('\0').skip_while(|word| *word != option).nth(1);
    Some(format!("{}/{}", value_of("--control-port")?, value_of("--pgid")?))
}

/// The name that PMI has for the world, with the id and host of `mpiexec` and a random number in it.
/// Hydra tells it before `init`.
fn key_value_space() -> Option<String> {
    let descriptor: RawFd = variable("PMI_FD")?.parse().ok()?;
    // The program may have closed the descriptor and reused its number. A proxy outside of this PID
    // namespace has the id 0.
    peer(descriptor).filter(|pid| *pid == 0 || control_port(*pid).is_some())?;
    // SAFETY: it was open just now, and is only borrowed to be duplicated.
    let copy = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().ok()?;
    let mut socket = UnixStream::from(copy);
    socket.peer_addr().ok().filter(|address| address.is_unnamed())?;
    socket.write_all(b"cmd=get_my_kvsname\n").ok()?;
    let mut line = String::new();
    await_input(descriptor).then(|| BufReader::new(socket).read_line(&mut line))?.ok()?;
    line.split_whitespace().find_map(|word| word.strip_prefix("kvsname=")).map(Into::into)
}

/// The process at the other end of a socket.
fn peer(descriptor: RawFd) -> Option<u32> {
    const SOCKET_LEVEL: c_int = 1;
    const PEER_CREDENTIALS: c_int = 17;
    let (mut credentials, mut size) = ([0_u32; 3], 12);
    let value = credentials.as_mut_ptr().cast();
    // SAFETY: `struct ucred` is three 32-bit numbers, and a bad descriptor is only an error.
    let result =
        unsafe { getsockopt(descriptor, SOCKET_LEVEL, PEER_CREDENTIALS, value, &mut size) };
    (result == 0).then_some(credentials[0])
}

/// Waits with `poll`, because a timeout set on the socket would also apply to MPI.
fn await_input(descriptor: RawFd) -> bool {
    const READABLE: i16 = 1;
    let mut request = PollRequest { descriptor, events: READABLE, happened: 0 };
    loop {
        // SAFETY: it gets one request, which has the layout of `struct pollfd`.
        let ready = unsafe { poll(&mut request, 1, TIMEOUT_MS) };
        if ready >= 0 || std::io::Error::last_os_error().kind() != std::io::ErrorKind::Interrupted {
            return ready > 0;
        }
    }
}

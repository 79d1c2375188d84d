//! The few calls into libc that `std` does not offer, each behind a safe function.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::{fs::File, io, ops::Range, os::fd::AsRawFd, ptr::NonNull};

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("rankspan supports Linux on x86-64 and AArch64");

unsafe extern "C" {
    fn mmap(
        at: *mut c_void,
        size: usize,
        rights: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut c_void;
    fn munmap(at: *mut c_void, size: usize) -> c_int;
    fn madvise(at: *mut c_void, size: usize, advice: c_int) -> c_int;
    fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int;
    fn getrlimit(resource: c_int, limits: *mut [u64; 2]) -> c_int;
    fn fstatvfs(fd: c_int, figures: *mut [u64; 16]) -> c_int;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn syscall(number: c_long, ...) -> c_long;
    safe fn get_nprocs() -> c_int;
    safe fn geteuid() -> u32;
    safe fn posix_fallocate(fd: c_int, offset: i64, size: i64) -> c_int;
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: Option<extern "C" fn()>,
    ) -> c_int;
}

/// Pages of a file that other processes may map too, or zeroed pages of our own.
pub struct Pages {
    pub start: NonNull<u8>,
    pub size: usize,
}

// SAFETY: `Pages` is only an address range; whoever reads through it argues for that.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    pub fn map(file: Option<&File>, size: usize) -> io::Result<Self> {
        const READ_WRITE: c_int = 3;
        const SHARED: c_int = 1;
        const PRIVATE_ANONYMOUS_NORESERVE: c_int = 0x4022;
        const NO_HUGE_PAGES: c_int = 15;
        let (flags, fd) =
            file.map_or((PRIVATE_ANONYMOUS_NORESERVE, -1), |f| (SHARED, f.as_raw_fd()));
        // SAFETY: with a null address the kernel picks a range that nothing else uses.
        let start = unsafe { mmap(std::ptr::null_mut(), size, READ_WRITE, flags, fd, 0) };
        let start = NonNull::new(start).filter(|start| start.as_ptr() as isize != -1);
        let start = start.ok_or_else(io::Error::last_os_error)?;
        // Most of a buffer is never touched, and a huge page would make all of it resident.
        // SAFETY: the range was just mapped, and this advice changes no content.
        unsafe { madvise(start.as_ptr(), size, NO_HUGE_PAGES) };
        Ok(Self { start: start.cast(), size })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and every reference into it borrows from `self`.
        unsafe { munmap(self.start.as_ptr().cast(), self.size) };
    }
}

/// Gives parts of a file their blocks now, so that a full file system is an error here and no SIGBUS later.
pub fn reserve(file: &File, parts: &[Range<usize>]) -> io::Result<()> {
    const FILE_SIZE: c_int = 1;
    for part in parts {
        // Passing `ulimit -f` would kill the job with SIGXFSZ.
        if part.end as u64 > soft_limit(FILE_SIZE) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        loop {
            match posix_fallocate(file.as_raw_fd(), part.start as i64, part.len() as i64) {
                0 => break,
                code => match io::Error::from_raw_os_error(code) {
                    error if error.kind() == io::ErrorKind::Interrupted => {}
                    error => return Err(error),
                },
            }
        }
    }
    Ok(())
}

fn soft_limit(resource: c_int) -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: `struct rlimit` is two 64-bit numbers on both supported machines.
    unsafe { getrlimit(resource, &mut limits) };
    limits[0]
}

/// `ulimit -v` in bytes, if it is set.
pub fn address_space_limit() -> Option<u64> {
    const ADDRESS_SPACE: c_int = 9;
    Some(soft_limit(ADDRESS_SPACE)).filter(|limit| *limit != u64::MAX)
}

/// The free bytes of the file system that a file is on, if that has a size.
pub fn free_space(file: &File) -> Option<u64> {
    let mut figures = [0; 16];
    // SAFETY: `struct statvfs` is no larger on either supported machine.
    let status = unsafe { fstatvfs(file.as_raw_fd(), &mut figures) };
    let [_, block_bytes, blocks, _, available, ..] = figures;
    (status == 0 && blocks > 0).then(|| available.saturating_mul(block_bytes))
}

/// The bytes that this user's quota leaves on the file system that a file is on, if there is a quota.
pub fn free_quota(file: &File) -> Option<u64> {
    const QUOTACTL_FD: c_long = 443;
    const GET_USER_QUOTA: c_long = 0x8000_0700;
    let (descriptor, mut quota) = (c_long::from(file.as_raw_fd()), [0_u64; 9]);
    // SAFETY: this command writes one `struct if_dqblk`, which is nine 64-bit words.
    let status = unsafe {
        syscall(QUOTACTL_FD, descriptor, GET_USER_QUOTA, c_long::from(geteuid()), &raw mut quota)
    };
    let [hard_kib, soft_kib, used_bytes, ..] = quota;
    let limit_kib = [hard_kib, soft_kib].into_iter().filter(|kib| status == 0 && *kib > 0).min()?;
    Some(limit_kib.saturating_mul(1024).saturating_sub(used_bytes))
}

/// Nanoseconds on the clock that all processes of a node share and that never steps.
pub fn monotonic_ns() -> u64 {
    const MONOTONIC: c_int = 1;
    let mut time = [0; 2];
    // SAFETY: `struct timespec` is two 64-bit numbers on both supported machines.
    unsafe { clock_gettime(MONOTONIC, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

#[inline(always)]
pub fn cycle_counter() -> u64 {
    // SAFETY: the instruction only reads a counter, and every x86-64 has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_rdtsc()
    }
    // SAFETY: the instruction only reads a counter, which Linux opens to user programs.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        let ticks;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack));
        ticks
    }
}

/// Asks for a cache line that will be needed soon.
#[inline(always)]
pub fn prefetch<T>(place: &T) {
    // SAFETY: a hint changes nothing, and every x86-64 has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
            std::ptr::from_ref(place).cast(),
        );
    }
    // SAFETY: a hint changes nothing.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) place, options(readonly, nostack, preserves_flags));
    }
}

pub fn online_cores() -> u32 {
    get_nprocs().max(1) as u32
}

pub fn thread_id() -> u32 {
    // By number, because glibc had no `gettid` before 2.30.
    const GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };
    // SAFETY: this system call takes no arguments and cannot fail.
    unsafe { syscall(GETTID) as u32 }
}

pub fn at_exit(handler: extern "C" fn()) {
    atexit(handler);
}

pub fn in_forked_child(handler: extern "C" fn()) {
    pthread_atfork(None, None, Some(handler));
}

/// The address of a symbol in the process's global scope.
pub fn global_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: a null handle is `RTLD_DEFAULT`, and the name ends in a NUL.
    NonNull::new(unsafe { dlsym(std::ptr::null_mut(), name.as_ptr()) })
}

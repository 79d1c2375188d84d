//! One thread-local word that is read in two instructions.
//!
//! On x86-64, Rust calls the loader for each use of a library's thread-local variable, which costs a tenth of
//! an MPI call's record. This word has the initial-exec model, as a preloaded library may.

#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl rankspan_thread_word",
    ".hidden rankspan_thread_word",
    ".type rankspan_thread_word, @tls_object",
    "rankspan_thread_word: .zero 8",
    ".popsection",
);

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn get() -> usize {
    let word;
    // SAFETY: it reads the calling thread's own copy of the word above.
    unsafe {
        std::arch::asm!(
            "mov {0}, qword ptr [rip + rankspan_thread_word@GOTTPOFF]",
            "mov {0}, qword ptr fs:[{0}]",
            out(reg) word,
            options(nostack, preserves_flags, readonly),
        );
    }
    word
}

#[cfg(target_arch = "x86_64")]
pub fn set(word: usize) {
    // SAFETY: it writes the calling thread's own copy of the word above.
    unsafe {
        std::arch::asm!(
            "mov {0}, qword ptr [rip + rankspan_thread_word@GOTTPOFF]",
            "mov qword ptr fs:[{0}], {1}",
            out(reg) _,
            in(reg) word,
            options(nostack, preserves_flags),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
thread_local! {
    static WORD: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub fn get() -> usize {
    WORD.get()
}

#[cfg(not(target_arch = "x86_64"))]
pub fn set(word: usize) {
    WORD.set(word);
}

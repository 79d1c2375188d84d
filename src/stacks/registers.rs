//! A thread's registers, by DWARF's numbers. All that differs between processors is here.

pub use native::*;

/// A register is `None` where its value is not known.
pub type Registers = [Option<u64>; PC + 1];

/// A thread at one moment: its registers, and a copy of its stack from the stack pointer on.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub registers: Registers,
    pub stack: &'a [u8],
}

impl Snapshot<'_> {
    pub fn word_at(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.registers[SP]?)?).ok()?;
        Some(u64::from_ne_bytes(*self.stack.get(offset..)?.first_chunk()?))
    }
}

#[cfg(target_arch = "x86_64")]
mod native {
    pub const SP: usize = 7;
    pub const PC: usize = 16;
    pub const THIRD_ARGUMENT: usize = 1;
    /// Whether a call leaves its return address on top of the stack.
    pub const CALLS_PUSH: bool = true;

    /// The kernel's number and DWARF's of each register that is sampled, by the former.
    pub fn sampled() -> impl Iterator<Item = (usize, usize)> {
        (0..).zip([0, 3, 2, 1, 4, 5, 6, SP, PC]).chain((16..).zip(8..16))
    }
}

#[cfg(target_arch = "aarch64")]
mod native {
    pub const SP: usize = 31;
    pub const PC: usize = 32;
    pub const THIRD_ARGUMENT: usize = 2;
    /// Whether a call leaves its return address on top of the stack.
    pub const CALLS_PUSH: bool = false;

    /// The kernel's number and DWARF's of each register that is sampled, by the former.
    pub fn sampled() -> impl Iterator<Item = (usize, usize)> {
        (0..=PC).map(|number| (number, number))
    }
}

//! Finds the callers in a copy of a stack, without frame pointers.
//!
//! The unwind tables leave two gaps: hand-written code has none, and of a blocked thread only two
//! registers are known. There the stack is searched for the return address, and what is found is
//! checked against the code, because a stack also holds the addresses of calls that have returned.

use super::code::{AddressSpace, Binaries, Binary, Call};
use super::registers::{CALLS_PUSH, PC, Registers, SP, Snapshot};

const MOST_FRAMES: usize = 512;
/// The work on one stack, in frames and in words that are searched.
const MOST_STEPS: u32 = 20_000;
/// This many calls from a found return address on must fit the functions that they lead to.
const CHECKED_CALLS: usize = 3;

pub struct Unwound {
    /// Innermost first. Each lies within the instruction that its function is at.
    pub addresses: Vec<u64>,
    /// They reach the thread's first function.
    pub is_complete: bool,
}

struct Unwinder<'a> {
    space: &'a AddressSpace,
    binaries: &'a mut Binaries,
    snapshot: &'a Snapshot<'a>,
    addresses: Vec<u64>,
    steps_left: u32,
}

pub fn unwind(snapshot: &Snapshot<'_>, space: &AddressSpace, binaries: &mut Binaries) -> Unwound {
    let mut unwinder =
        Unwinder { space, binaries, snapshot, addresses: Vec::new(), steps_left: MOST_STEPS };
    let is_complete = unwinder.walk(snapshot.registers, false, 0).is_some();
    Unwound { addresses: unwinder.addresses, is_complete }
}

impl Unwinder<'_> {
    /// Adds the frames from these registers on, and gives `None` unless they reach the thread's start.
    fn walk(&mut self, mut own: Registers, mut is_return: bool, mut checks: usize) -> Option<()> {
        while self.addresses.len() < MOST_FRAMES {
            self.steps_left = self.steps_left.checked_sub(1)?;
            let address = own[PC]?.checked_sub(is_return.into())?;
            let (binary, within) = self.space.locate(address, self.binaries)?;
            self.addresses.push(address);
            let (Some(rule), Some(tables)) = (binary.rule(within), binary.call_frames()) else {
                return self.search(own[SP]?, None, |frame_address| {
                    let mut caller = own;
                    (caller[SP], caller[PC]) = (Some(frame_address), None);
                    caller
                });
            };
            if rule.is_outermost() {
                return Some(());
            }
            let (snapshot, callee) = (self.snapshot, Some((binary, rule.function)));
            let caller_at = |frame_address| tables.caller(&rule, frame_address, &own, snapshot);
            let Some(frame_address) = tables.frame_address(&rule, &own, snapshot) else {
                return self.search(own[SP]?, callee, caller_at);
            };
            let caller = caller_at(frame_address);
            if checks > 0 && !rule.is_signal_frame {
                checks -= 1;
                self.check(caller[PC]?, callee)?;
            }
            if (caller[SP], caller[PC]) == (own[SP], own[PC]) {
                return None;
            }
            (own, is_return) = (caller, !rule.is_signal_frame);
        }
        None
    }

    /// Tries each word from `lowest` on as the return address of `callee`.
    fn search(
        &mut self,
        lowest: u64,
        callee: Option<(&Binary, u64)>,
        caller_at: impl Fn(u64) -> Registers,
    ) -> Option<()> {
        let known = self.addresses.len();
        for slot in (lowest..=u64::MAX - 8).step_by(8).take_while(|_| CALLS_PUSH) {
            self.steps_left = self.steps_left.checked_sub(1)?;
            let word = self.snapshot.word_at(slot)?;
            if self.check(word, callee).is_some() {
                let mut caller = caller_at(slot + 8);
                caller[PC] = Some(word);
                if self.walk(caller, true, CHECKED_CALLS).is_some() {
                    return Some(());
                }
                self.addresses.truncate(known);
            }
        }
        None
    }

    /// `None` unless a call ends at this address, and may lead to `callee`.
    fn check(&mut self, return_address: u64, callee: Option<(&Binary, u64)>) -> Option<()> {
        let (binary, within) = self.space.locate(return_address, self.binaries)?;
        let fits = match (binary.call_before(within)?, callee) {
            (Call::Direct(target), Some((own, function))) => {
                std::ptr::eq(own, binary) && target == function
            }
            _ => true,
        };
        fits.then_some(())
    }
}

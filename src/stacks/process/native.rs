//! Turns a copy of a thread's stack into functions and lines.

use crate::stacks::code::{AddressSpace, Binaries};
use crate::stacks::io_calls::Code;
use crate::stacks::registers::Snapshot;
use crate::stacks::sample::Frame;
use crate::stacks::unwind::unwind;
use crate::symbols::Origin;
use std::sync::Arc;

/// Without word from the kernel, the mappings are read again after this many incomplete stacks, at the latest.
const MOST_FAILURES: u32 = 1 << 10;

pub struct NativeStacks {
    pub space: AddressSpace,
    /// The process has loaded code since `space` was read.
    pub is_outdated: bool,
    /// Python's own frames take the place of the interpreter's and of all that called it.
    pub cuts_interpreter: bool,
    /// A program may link Python and never start it.
    pub has_run_python: bool,
    incomplete_stacks: u32,
}

pub struct ProcessCode<'a>(&'a mut NativeStacks, &'a mut Binaries);

impl NativeStacks {
    pub fn new(process: u32) -> Self {
        Self {
            space: AddressSpace::of(process),
            is_outdated: false,
            cuts_interpreter: false,
            has_run_python: false,
            incomplete_stacks: 0,
        }
    }

    pub fn with<'a>(&'a mut self, binaries: &'a mut Binaries) -> ProcessCode<'a> {
        ProcessCode(self, binaries)
    }
}

impl Code for ProcessCode<'_> {
    fn c_function(&mut self, name: &str) -> Option<u64> {
        self.0.space.c_function(name, self.1)
    }

    /// Outermost first.
    fn frames(&mut self, snapshot: &Snapshot<'_>) -> Vec<Arc<Frame>> {
        let Self(stacks, binaries) = self;
        if std::mem::take(&mut stacks.is_outdated) {
            stacks.space.update();
        }
        let mut unwound = unwind(snapshot, &stacks.space, binaries);
        if !unwound.is_complete {
            // A thread that is not sampled may have loaded code. Reading the mappings holds up page faults, so it is rare.
            stacks.incomplete_stacks = stacks.incomplete_stacks % MOST_FAILURES + 1;
            if stacks.incomplete_stacks.is_power_of_two() {
                stacks.space.update();
                unwound = unwind(snapshot, &stacks.space, binaries);
            }
        }
        let mut frames = Vec::with_capacity(2 * unwound.addresses.len());
        for (binary, address) in
            unwound.addresses.iter().filter_map(|it| stacks.space.locate(*it, binaries))
        {
            stacks.has_run_python |= binary.is_python;
            if binary.is_python && stacks.cuts_interpreter {
                unwound.is_complete = true;
                break;
            } else if !binary.is_probe {
                frames.extend_from_slice(&binary.frames(address));
            } else if frames.last().is_none_or(|inner: &Arc<Frame>| inner.origin != Origin::Runtime)
            {
                frames.push(Frame::named("[rankspan]", Origin::Runtime));
            }
        }
        frames
            .extend((!unwound.is_complete).then(|| Frame::named(Frame::TRUNCATED, Origin::System)));
        frames.reverse();
        frames
    }
}

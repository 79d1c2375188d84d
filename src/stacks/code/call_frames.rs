//! A file's `.eh_frame`, which says for each instruction how to find the caller's registers.

use crate::stacks::registers::{CALLS_PUSH, PC, Registers, SP, Snapshot};
use crate::symbols::Elf;
use addr2line::gimli::{
    self, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, EvaluationResult, NativeEndian,
    Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use object::{Object, ObjectSection};

/// The bits of a return address that hold no signature.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

pub struct CallFrames {
    index: Vec<u8>,
    entries: Vec<u8>,
    bases: BaseAddresses,
}

/// How to leave the function at one instruction.
pub struct Rule {
    /// The address at which the function begins.
    pub function: u64,
    /// The function returns from a signal's handler, so its caller's address is no return address.
    pub is_signal_frame: bool,
    frame_address: CfaRule<usize>,
    saved: Vec<(Register, RegisterRule<usize>)>,
    return_register: Register,
    encoding: gimli::Encoding,
}

impl Rule {
    /// Whether the function is the first of its thread.
    pub fn is_outermost(&self) -> bool {
        let rule = self.saved.iter().find(|(register, _)| *register == self.return_register);
        rule.map_or(CALLS_PUSH, |(_, rule)| *rule == RegisterRule::Undefined)
    }
}

impl CallFrames {
    pub fn read(elf: &Elf<'_>) -> Option<Self> {
        let (index, entries) =
            (elf.section_by_name(".eh_frame_hdr")?, elf.section_by_name(".eh_frame")?);
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(index.address())
            .set_eh_frame(entries.address());
        Some(Self { index: index.data().ok()?.into(), entries: entries.data().ok()?.into(), bases })
    }

    fn section(&self) -> EhFrame<EndianSlice<'_, NativeEndian>> {
        EhFrame::new(&self.entries, NativeEndian::default())
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let index =
            EhFrameHdr::new(&self.index, NativeEndian::default()).parse(&self.bases, 8).ok()?;
        let (section, mut context) = (self.section(), UnwindContext::new());
        let entry = index
            .table()?
            .fde_for_address(&section, &self.bases, address, EhFrame::cie_from_offset)
            .ok()?;
        let row =
            entry.unwind_info_for_address(&section, &self.bases, &mut context, address).ok()?;
        Some(Rule {
            function: entry.initial_address(),
            is_signal_frame: entry.is_signal_trampoline(),
            frame_address: row.cfa().clone(),
            saved: row.registers().cloned().collect(),
            return_register: entry.cie().return_address_register(),
            encoding: entry.cie().encoding(),
        })
    }

    /// The caller's stack pointer. `None` if it depends on a register that is not known.
    pub fn frame_address(
        &self,
        rule: &Rule,
        own: &Registers,
        snapshot: &Snapshot<'_>,
    ) -> Option<u64> {
        match rule.frame_address {
            CfaRule::RegisterAndOffset { register, offset } => {
                value(own, register)?.checked_add_signed(offset)
            }
            CfaRule::Expression(expression) => {
                self.evaluate((expression, rule), None, own, snapshot)
            }
        }
    }

    /// The registers of the caller, whose stack pointer is `frame_address`.
    pub fn caller(
        &self,
        rule: &Rule,
        frame_address: u64,
        own: &Registers,
        snapshot: &Snapshot<'_>,
    ) -> Registers {
        let mut caller = *own;
        caller[SP] = Some(frame_address);
        for (register, how) in &rule.saved {
            let evaluate =
                |expression| self.evaluate((expression, rule), Some(frame_address), own, snapshot);
            let restored = match *how {
                RegisterRule::SameValue => continue,
                // In an epilogue, a register that has been popped already has the caller's value.
                RegisterRule::Offset(offset)
                    if frame_address.checked_add_signed(offset) < own[SP] =>
                {
                    continue;
                }
                RegisterRule::Offset(offset) => {
                    snapshot.word_at(frame_address.wrapping_add_signed(offset))
                }
                RegisterRule::ValOffset(offset) => frame_address.checked_add_signed(offset),
                RegisterRule::Register(other) => value(own, other),
                RegisterRule::Expression(expression) => {
                    evaluate(expression).and_then(|it| snapshot.word_at(it))
                }
                RegisterRule::ValExpression(expression) => evaluate(expression),
                _ => None,
            };
            caller.get_mut(usize::from(register.0)).into_iter().for_each(|slot| *slot = restored);
        }
        caller[PC] = value(&caller, rule.return_register).map(|address| address & ADDRESS_BITS);
        caller
    }

    fn evaluate(
        &self,
        (expression, rule): (UnwindExpression<usize>, &Rule),
        initial: Option<u64>,
        own: &Registers,
        snapshot: &Snapshot<'_>,
    ) -> Option<u64> {
        let mut evaluation = expression.get(&self.section()).ok()?.evaluation(rule.encoding);
        evaluation.set_max_iterations(100);
        initial.inspect(|value| evaluation.set_initial_value(*value));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(value(own, register)?))
                }
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(snapshot.word_at(address)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            gimli::Location::Address { address } => Some(address),
            _ => None,
        }
    }
}

fn value(registers: &Registers, Register(number): Register) -> Option<u64> {
    *registers.get(usize::from(number))?
}

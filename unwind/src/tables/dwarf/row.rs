//! What one row of a DWARF unwind table means.

use gimli::{
    CfaRule, Evaluation, EvaluationResult, EvaluationStorage, Location, Piece, Reader as _,
    Register, RegisterRule, UnwindContextStorage, UnwindExpression, UnwindTableRow, Value,
};

use super::bytes::Bytes;
use crate::{Arch, Frame, Memory, Offsets, Place, Rule, Step, Stop};

/// Makes `gimli` work without allocating.
pub(super) struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 64];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

impl<'a> EvaluationStorage<Bytes<'a>> for OnStack {
    type Stack = [Value; 32];
    type ExpressionStack = [(Bytes<'a>, Bytes<'a>); 0];
    type Result = [Piece<Bytes<'a>>; 1];
}

pub(super) struct Row<'a> {
    pub(super) rules: &'a UnwindTableRow<usize, OnStack>,
    pub(super) common: &'a gimli::CommonInformationEntry<Bytes<'a>>,
    /// The section that its expressions lie in.
    pub(super) section: Bytes<'a>,
}

/// `None` for all but the general registers.
fn general(arch: &Arch, register: Register) -> Option<u8> {
    u8::try_from(register.0).ok().filter(|&number| number < arch.registers)
}

impl Row<'_> {
    /// `None` if it takes [`Self::follow`].
    pub(super) fn simple_rule(&self, arch: &Arch) -> Option<Rule> {
        let returns_by = self.common.return_address_register();
        if self.rules.register(returns_by) == Some(RegisterRule::Undefined) {
            return Some(Rule::Root);
        }
        let is_usual = general(arch, returns_by) == Some(arch.return_address)
            && !self.common.is_signal_trampoline();
        let (&CfaRule::RegisterAndOffset { register, offset }, true) = (self.rules.cfa(), is_usual)
        else {
            return None;
        };
        let mut offsets = Offsets::new(general(arch, register)?, offset)?;
        for (register, rule) in self.rules.registers() {
            match (general(arch, *register), rule) {
                (None, _) | (_, RegisterRule::SameValue) => {}
                (Some(register), &RegisterRule::Offset(bytes)) if register != arch.sp => {
                    offsets.save(arch, register, bytes)?;
                }
                _ => return None,
            }
        }
        Some(Rule::Offsets(offsets))
    }

    pub(super) fn follow(&self, frame: &Frame, stack: &dyn Memory) -> Step {
        let arch = frame.arch;
        let get = |register| frame.get(general(arch, register).ok_or(Stop::Broken)?);
        let evaluate = |expression, first| self.evaluate(expression, first, frame, stack);
        let cfa = match *self.rules.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => arch.add(get(register)?, offset),
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let returns_by =
            general(arch, self.common.return_address_register()).ok_or(Stop::Broken)?;
        let mut caller = *frame;
        caller.set(arch.sp, Some(cfa));
        for (register, rule) in self.rules.registers() {
            let Some(register) = general(arch, *register) else { continue };
            let saved_at = |address| frame.saved(register, address, stack);
            let value = match *rule {
                RegisterRule::SameValue => frame.get(register),
                RegisterRule::Offset(bytes) => saved_at(arch.add(cfa, bytes)),
                RegisterRule::ValOffset(bytes) => Ok(arch.add(cfa, bytes)),
                RegisterRule::Register(other) => get(other),
                RegisterRule::Expression(at) => evaluate(at, Some(cfa)).and_then(saved_at),
                RegisterRule::ValExpression(value) => evaluate(value, Some(cfa)),
                _ => Err(Stop::Broken),
            };
            match value {
                Err(stop) if register == returns_by => return Err(stop),
                value => caller.set(register, value.ok()),
            }
        }
        let (pc, sp) = (caller.get(returns_by)?, caller.get(arch.sp)?);
        let returned = caller.returned_to(pc, sp)?;
        // Code that was interrupted still has its link register.
        caller.place = Place::Before(pc);
        Ok(if self.common.is_signal_trampoline() { caller } else { returned })
    }

    fn evaluate(
        &self,
        expression: UnwindExpression<usize>,
        first: Option<u64>,
        frame: &Frame,
        stack: &dyn Memory,
    ) -> Result<u64, Stop> {
        const MOST_OPERATIONS: u32 = 256;
        // Where there is no link register, this one stands for the program counter, as in a PLT.
        let get = |register| match general(frame.arch, register).ok_or(Stop::Broken)? {
            register if register == frame.arch.return_address && !frame.arch.has_link => {
                Ok(frame.place.pc())
            }
            register => frame.get(register),
        };
        let mut code = self.section;
        code.skip(expression.offset)
            .and_then(|()| code.truncate(expression.length))
            .or(Err(Stop::Broken))?;
        let mut evaluation = Evaluation::<_, OnStack>::new_in(code, self.common.encoding());
        evaluation.set_max_iterations(MOST_OPERATIONS);
        if let Some(first) = first {
            evaluation.set_initial_value(first);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.or(Err(Stop::Broken))? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(get(register)?))
                }
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let word = stack.word(address, size.into()).ok_or(Stop::Outside(address))?;
                    evaluation.resume_with_memory(Value::Generic(word))
                }
                _ => return Err(Stop::Broken),
            };
        }
        match evaluation.as_result() {
            [Piece { location: Location::Address { address }, .. }] => Ok(*address),
            _ => Err(Stop::Broken),
        }
    }
}

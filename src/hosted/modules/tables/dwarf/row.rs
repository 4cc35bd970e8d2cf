//! What one row of a DWARF unwind table means.

use gimli::{
    CfaRule, Evaluation, EvaluationResult, EvaluationStorage, Location, Piece, Reader as _,
    Register, RegisterRule, UnwindContextStorage, UnwindExpression, UnwindTableRow, Value,
};

use super::bytes::Bytes;
use crate::hosted::capture::StackCopy;
use crate::hosted::modules::frame::{self, Frame, Offsets, Place, Rule, Stop};
use crate::hosted::modules::machine::{WORD, arch};

/// Makes `gimli` work without allocating.
pub(super) struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 48];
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
fn general(register: Register) -> Option<u8> {
    (usize::from(register.0) < arch::REGISTERS).then_some(register.0 as u8)
}

impl Row<'_> {
    fn is_root(&self) -> bool {
        self.rules.register(self.common.return_address_register()) == Some(RegisterRule::Undefined)
    }

    /// `None` if it takes [`Self::follow`].
    pub(super) fn simple_rule(&self) -> Option<Rule> {
        if self.is_root() {
            return Some(Rule::Root);
        }
        let is_usual = general(self.common.return_address_register()) == Some(arch::RETURN_ADDRESS)
            && !self.common.is_signal_trampoline();
        let (&CfaRule::RegisterAndOffset { register, offset }, true) = (self.rules.cfa(), is_usual)
        else {
            return None;
        };
        let mut offsets = Offsets::new(general(register)?, offset)?;
        for (register, rule) in self.rules.registers() {
            match (general(*register), rule) {
                (None, _) | (_, RegisterRule::SameValue) => {}
                (Some(register), &RegisterRule::Offset(bytes)) => offsets.save(register, bytes)?,
                _ => return None,
            }
        }
        Some(Rule::Offsets(offsets))
    }

    pub(super) fn follow(&self, frame: &Frame, stack: &StackCopy<'_>) -> Result<Frame, Stop> {
        let get = |register| frame.get(general(register).ok_or(Stop::Broken)?);
        let evaluate = |expression, first| self.evaluate(expression, first, frame, stack);
        let cfa = match *self.rules.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                get(register)?.wrapping_add_signed(offset as isize)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let returns_by = general(self.common.return_address_register()).ok_or(Stop::Broken)?;
        let mut caller = *frame;
        caller.set(arch::SP, Some(cfa));
        for (register, rule) in self.rules.registers() {
            let Some(register) = general(*register) else { continue };
            let saved_at = |address| frame.saved(register, address, stack);
            let value = match *rule {
                RegisterRule::SameValue => frame.get(register),
                RegisterRule::Offset(bytes) => saved_at(cfa.wrapping_add_signed(bytes as isize)),
                RegisterRule::ValOffset(bytes) => Ok(cfa.wrapping_add_signed(bytes as isize)),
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
        let mut caller = caller.returned_to(caller.get(returns_by)?, caller.get(arch::SP)?)?;
        if self.common.is_signal_trampoline() {
            caller.place = Place::Before(caller.place.pc());
        }
        Ok(caller)
    }

    fn evaluate(
        &self,
        expression: UnwindExpression<usize>,
        first: Option<usize>,
        frame: &Frame,
        stack: &StackCopy<'_>,
    ) -> Result<usize, Stop> {
        const MOST_OPERATIONS: u32 = 256;
        // Where there is no link register, this one stands for the program counter, as in a PLT.
        let get = |register| match general(register).ok_or(Stop::Broken)? {
            arch::RETURN_ADDRESS if !arch::HAS_LINK_REGISTER => Ok(frame.place.pc()),
            register => frame.get(register),
        };
        let mut code = self.section;
        code.skip(expression.offset)
            .and_then(|()| code.truncate(expression.length))
            .or(Err(Stop::Broken))?;
        let mut evaluation = Evaluation::<_, OnStack>::new_in(code, self.common.encoding());
        evaluation.set_max_iterations(MOST_OPERATIONS);
        if let Some(first) = first {
            evaluation.set_initial_value(first as u64);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.or(Err(Stop::Broken))? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(get(register)? as u64))
                }
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let unwanted_bits = 8 * (WORD - usize::from(size).clamp(1, WORD));
                    let word = frame::read(stack, address as usize)? & usize::MAX >> unwanted_bits;
                    evaluation.resume_with_memory(Value::Generic(word as u64))
                }
                _ => return Err(Stop::Broken),
            };
        }
        match evaluation.as_result() {
            [Piece { location: Location::Address { address }, .. }] => Ok(*address as usize),
            _ => Err(Stop::Broken),
        }
    }
}

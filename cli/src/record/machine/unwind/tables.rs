//! The step to a caller that a row of `.eh_frame` or `.debug_frame` describes.

use gimli::{CfaRule, EvaluationResult, Location, Piece, RegisterRule, UnwindExpression, Value};

use super::frame::Frame;
use crate::record::machine::connection::Fault;
use crate::record::machine::memory::Memory;
use crate::symbols::UnwindRow;

const MOST_OPERATIONS: u32 = 256;

pub fn is_root(row: &UnwindRow) -> bool {
    row.rule(row.return_address) == Some(&RegisterRule::Undefined)
}

pub fn follow(
    row: &UnwindRow,
    frame: &Frame,
    memory: &mut impl Memory,
) -> Result<Option<Frame>, Fault> {
    let abi = frame.abi;
    let cfa = match row.cfa {
        CfaRule::RegisterAndOffset { register, offset } => {
            frame.get(register).map(|base| abi.add(base, offset))
        }
        CfaRule::Expression(expression) => evaluate(row, expression, None, frame, memory)?,
    };
    let Some(cfa) = cfa else { return Ok(None) };
    let mut caller = *frame;
    caller.set(abi.sp, Some(cfa));
    for (register, rule) in &row.registers {
        let value = match *rule {
            RegisterRule::SameValue => frame.get(*register),
            RegisterRule::Offset(offset) => frame.load(memory, cfa, offset)?,
            RegisterRule::ValOffset(offset) => Some(abi.add(cfa, offset)),
            RegisterRule::Register(other) => frame.get(other),
            RegisterRule::Expression(at) => match evaluate(row, at, Some(cfa), frame, memory)? {
                Some(address) => frame.load(memory, address, 0)?,
                None => None,
            },
            RegisterRule::ValExpression(value) => evaluate(row, value, Some(cfa), frame, memory)?,
            _ => None,
        };
        caller.set(*register, value);
    }
    let Some((pc, sp)) = caller.get(row.return_address).zip(caller.get(abi.sp)) else {
        return Ok(None);
    };
    Ok(Some(match row.is_signal_frame {
        true => Frame { pc, is_calling: false, ..caller },
        false => caller.returned(pc, sp),
    }))
}

fn evaluate(
    row: &UnwindRow,
    expression: UnwindExpression<usize>,
    first: Option<u64>,
    frame: &Frame,
    memory: &mut impl Memory,
) -> Result<Option<u64>, Fault> {
    let code = row.section.range(expression.offset..expression.offset + expression.length);
    let mut evaluation = gimli::Evaluation::new(code, row.encoding);
    evaluation.set_max_iterations(MOST_OPERATIONS);
    first.into_iter().for_each(|first| evaluation.set_initial_value(first));
    let mut state = evaluation.evaluate();
    loop {
        let next = match state {
            Ok(EvaluationResult::Complete) => break,
            Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                // Where there is no link register, this one stands for the PC, as in a PLT.
                let is_pc = register == row.return_address && frame.abi.link.is_none();
                let value = if is_pc { Some(frame.pc) } else { frame.get(register) };
                value.map(|value| evaluation.resume_with_register(Value::Generic(value)))
            }
            Ok(EvaluationResult::RequiresMemory { address, size, .. }) => {
                let value = memory.word(address, size.into())?;
                value.map(|value| evaluation.resume_with_memory(Value::Generic(value)))
            }
            _ => None,
        };
        let Some(next) = next else { return Ok(None) };
        state = next;
    }
    Ok(match evaluation.as_result() {
        [Piece { location: Location::Address { address }, .. }] => Some(*address),
        _ => None,
    })
}

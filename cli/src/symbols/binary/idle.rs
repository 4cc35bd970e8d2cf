//! Telling from a kernel's code that a CPU was asleep.

use tickprof_unwind::code::{Control, Target};

use super::{Binary, Text};
use crate::model::name_parts::Name;

/// How many instructions may lie between a sleep and turning interrupts on, or make a tight loop.
const NEAR: usize = 12;

/// Whether `pc` is where an interrupt finds a CPU that sleeps, as in `hlt`, `mwait`, `wfi` or `wfe`.
pub fn is_asleep_at(binary: &Binary, pc: u64) -> bool {
    let Some(text) = &binary.text else { return false };
    let facts = binary.facts(pc);
    let halts = |address| text.decode(address).is_some_and(|at| at.control == Control::Halt);
    // `hlt` is one byte, which may also be the last of another instruction.
    let before = match text.arch.alignment {
        1 => binary.facts(pc.wrapping_sub(1)).instruction_start,
        _ => [4, 2].into_iter().find_map(|length| {
            let start = pc.checked_sub(length.into())?;
            text.decode(start).filter(|of| of.length == length && halts(start)).map(|_| start)
        }),
    };
    let starts_function = facts.has_caller && facts.function_start == Some(pc);
    if before.is_some_and(halts) && !starts_function {
        return !starts_tight_loop(text, pc);
    }
    // `wfi` also wakes with interrupts off. The interrupt then waits until they come on.
    let wakes_masked = |start| {
        let instructions = text.instructions(start..u64::MAX);
        let mut own =
            instructions.take_while(|(at, _)| binary.facts(*at).function_start == Some(start));
        own.any(|(at, of)| of.control == Control::Halt && leads_to(text, at, pc, NEAR))
    };
    if binary.follows_unmasking(pc) {
        text.arch.wakes_masked && facts.function_start.is_some_and(wakes_masked)
    } else {
        facts.instruction_start == Some(pc) && halts(pc)
    }
}

/// A busy loop that begins after a sleep gets samples at its first instruction too.
fn starts_tight_loop(text: &Text, pc: u64) -> bool {
    let mut controls =
        text.instructions(pc..u64::MAX).take(NEAR).map(|(_, instruction)| instruction.control);
    controls.find(|control| !control.is_plain()).and_then(Control::jumps_to) == Some(pc)
}

/// Whether the code at `from` can get to `to` within `most` instructions, none of them a call.
fn leads_to(text: &Text, from: u64, to: u64, most: usize) -> bool {
    let Some(instruction) = text.decode(from).filter(|_| most > 0) else { return false };
    let next = from.wrapping_add(instruction.length.into());
    let on = |address| leads_to(text, address, to, most - 1);
    match instruction.control {
        Control::Unmask if next == to => true,
        Control::Halt | Control::Unmask => on(next),
        Control::Jump(Target::Address(target)) => on(target),
        Control::Branch(target) => on(target) || on(next),
        control => control.is_plain() && on(next),
    }
}

/// Whether `name` is the function that the user gave as `wanted`, with or without its path.
pub fn is_named(name: &str, wanted: &str) -> bool {
    let path = Name::parse(name).map(|name| name.path());
    let bare = path.as_deref().unwrap_or(name);
    name == wanted
        || bare.strip_suffix(wanted).is_some_and(|path| path.is_empty() || path.ends_with("::"))
}

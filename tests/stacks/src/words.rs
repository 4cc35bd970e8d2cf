//! Gives each stop to the walker that needs no frame pointers, and its words to the command.

use std::path::Path;

use object::{Object, ObjectSection};
use tickprof::Registers;
use tickprof::format::{Architecture, Record};
use tickprof_cli::symbols::FrameKind;

use crate::{Dump, Program, Stop, Target, Unwound};

/// The words must give all that the unwinder finds with the whole stack, and a marker exactly where
/// that is not all. They hold one frame pointer, so a stack with both Arm and Thumb code may be cut.
#[track_caller]
pub fn check_words(target: Target, program: &Program, given: &Path, stops: &[Stop]) {
    let (architecture, unwound) = (target.architecture, Unwound::of(given));
    let object = program.object();
    let text = object.section_by_name(".text").unwrap();
    let (start, bytes) = (text.address() as usize, text.data().unwrap());
    let mut room = vec![0; bytes.len() + 4];
    let skipped = start.wrapping_sub(room.as_ptr().addr()) % 4;
    room[skipped..][..bytes.len()].copy_from_slice(bytes);

    let dump = Dump::default().with(Record::Header(program.header(target, 0)));
    let dump = dump.recorded(stops, |profiler, stop| {
        let fp = if unwound.fp_at(stop.pc) == Some(11) { stop.other_fp } else { stop.fp };
        let [pc, sp, fp, link] = [stop.pc, stop.sp, fp, stop.link].map(|word| word as usize);
        let registers = Registers::new(pc, sp, fp, link, false);
        // SAFETY: the range is empty.
        let walker = unsafe { registers.stack_words(|at| stop.word(at, architecture), 0..0) };
        let code = &room[skipped..][..bytes.len()];
        let walker = walker.max_words(1 << 15).of_architecture(architecture, start, code);
        profiler.record_stack(registers.sample(), walker);
    });
    let resolved = dump.resolve(&[given]);
    let faults = stops.iter().zip(&resolved.stacks).filter_map(|(stop, stack)| {
        let is_cut = stack.last().is_some_and(|frame| frame.kind == FrameKind::Marker);
        let calls = stack.iter().filter(|frame| !frame.inlined && frame.kind != FrameKind::Marker);
        let found = Vec::from_iter(calls.skip(1).map(|frame| frame.address));
        let is_mixed = stop
            .callers
            .iter()
            .rev()
            .skip(1)
            .any(|at| unwound.fp_at(at - 2) != unwound.fp_at(stop.pc));
        let is_all =
            found == unwound.callers(stop) || (is_mixed && stop.callers.starts_with(&found));
        // GCC's table is wrong at the end of this one, and leads to what passes for a root.
        let seems_whole =
            architecture == Architecture::CortexM && stack[0].name.ends_with("variable_arguments");
        (!is_all || (is_cut != (found != stop.callers) && !seems_whole))
            .then(|| format!("{:x}: {}, not {:x?}", stop.pc, crate::names(stack), stop.callers))
    });
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "words of {given:?}:\n{}", faults.join("\n"));
}

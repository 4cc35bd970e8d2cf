//! Naming the functions of the vDSO, which has no file for the command to read.

use core::ops::Range;
use std::format;
use std::vec::Vec;

use tickprof_unwind::code::{Control, Target};

use super::code_map::CodeMap;
use crate::hosted::platform::has_spare_memory;

pub(super) type Named = (Range<usize>, Vec<u8>);

/// Adds the functions that are not exported. An export is often just a jump to one, which then takes
/// its name. The others are called by their offsets from `start`, as in any file without symbols.
pub(super) fn with_inner_functions(
    code: &mut CodeMap,
    Range { start, end }: Range<usize>,
    exports: Vec<Named>,
) -> impl Iterator<Item = Named> + use<> {
    let text = code.text();
    let jumps_to = |export: &Range<usize>, function: &Range<usize>| {
        let jump = Control::Jump(Target::Address(function.start as u64));
        text.instructions(export.start as u64..export.end as u64).any(|(_, of)| of.control == jump)
    };
    let (mut inner, mut address) = (Vec::new(), start);
    while address < end && has_spare_memory() {
        let Some(function) = code.function(address as u64) else {
            address += 1;
            continue;
        };
        let function = function.start as usize..function.end as usize;
        address = function.end;
        if exports
            .iter()
            .any(|(export, _)| export.start < function.end && function.start < export.end)
        {
            continue;
        }
        let mut entries = exports.iter().filter(|(export, _)| jumps_to(export, &function));
        let name = match (entries.next(), entries.next()) {
            (Some((_, name)), None) => name.clone(),
            _ => format!("{:#x} [vdso]", function.start - start).into_bytes(),
        };
        inner.push((function, name));
    }
    exports.into_iter().chain(inner)
}

//! The walk's inner loop for the i386, where the compiler's takes twice the instructions for want of
//! registers.

use super::{Chain, Stop, WORD};
use crate::Frames;

/// Keeps one record's caller, or else leaves the loop with `$last`, `eax` and the slot as they were.
macro_rules! copy_caller {
    ($last:literal, $rank:literal, $slot:literal) => {
        concat!(
            concat!("lea ", $rank, ", [eax + ebx]\n ror ", $rank, ", 2\n"),
            concat!("cmp ", $rank, ", ", $last, "\n jbe 3", $slot, "f\n"),
            concat!("mov ecx, [eax + 4]\n jecxz 3", $slot, "f\n"),
            concat!("mov [edi + 4 * ", $slot, "], ecx\n mov eax, [eax]"),
        )
    };
}

impl Chain {
    /// Pushes callers while there is room for four. It stops before a record that ends the walk.
    #[inline(always)]
    pub(in crate::walk) fn push_callers(
        &mut self,
        fp: &mut usize,
        _: usize,
        frames: &mut Frames<'_>,
    ) -> Stop {
        let slots = frames.free_slots(None);
        let Some(last_four) = slots.last_chunk::<4>() else { return Stop::Early };
        let mut next = slots.as_ptr();
        // SAFETY: it reads only records that pass the test of `peek`. It writes four slots from `next`
        // on, and `next` is at most `last_four` then. An aligned `mov` is a relaxed atomic store.
        // `esi`, which cannot be an operand, is restored.
        unsafe {
            core::arch::asm!(
                "push esi", "push ecx",
                "2:",
                copy_caller!("edx", "esi", 0),
                copy_caller!("esi", "edx", 1),
                copy_caller!("edx", "esi", 2),
                copy_caller!("esi", "edx", 3),
                "add edi, 16", "cmp edi, [esp]", "jbe 2b", "jmp 30f",
                "32:", "add edi, 8", "jmp 30f",
                "33:", "add edi, 8",
                "31:", "add edi, 4", "mov edx, esi",
                "30:", "pop ecx", "pop esi",
                inout("eax") *fp,
                in("ebx") self.bias,
                inout("ecx") last_four.as_ptr() => _,
                inout("edx") self.last_rank,
                inout("edi") next,
            );
        }
        frames.advance(next.addr().wrapping_sub(slots.as_ptr().addr()) / WORD);
        Stop::Early
    }
}

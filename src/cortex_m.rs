//! Sampling from an exception handler of a Cortex-M.

use core::arch::asm;
use core::ops::Range;
use core::ptr;

use crate::footprint::opaque;
use crate::format::{Architecture, Flags};
use crate::walk::{CodeRange, Keeper};
use crate::{Error, Frames, Registers, Sample, StackRange, Walker};

// The bits of `EXC_RETURN`. Those of TrustZone are set where there is none.
const HANDLER_IS_SECURE: usize = 1;
const ON_PROCESS_STACK: usize = 1 << 2;
const TO_THREAD: usize = 1 << 3;
const NO_FLOATS: usize = 1 << 4;
const NO_CALLEE_REGISTERS: usize = 1 << 5;
const STACK_IS_SECURE: usize = 1 << 6;

/// The bit of the stacked `xPSR` that says that a word of padding lies above the frame.
const PADDED: usize = 1 << 9;

/// How many words of a stack are looked at, if it has a known top and if it has none.
const MOST_WORDS: usize = 2048;
const MOST_GUESSED_WORDS: usize = 256;

/// Defines the exception handler `$name`, whose body is given what it [`Interrupted`].
///
/// The name is that of its vector, as in `SysTick` or `TIM2` with `cortex-m-rt`. The porting guide
/// has a whole port.
#[macro_export]
macro_rules! cortex_m_handler {
    ($name:ident, |$interrupted:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name() {
            extern "C" fn body($interrupted: $crate::Interrupted) {
                $body
            }
            ::core::arch::naked_asm!(
                "mov r0, lr", "mov r1, sp", "mov r2, r7", "ldr r3, ={body}", "bx r3", ".ltorg",
                body = sym body,
            )
        }
    };
}

/// What the handler of [`cortex_m_handler!`] has interrupted, on either stack. It is good until
/// that handler returns.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Interrupted {
    exception_return: usize,
    main_sp: *const usize,
    r7: usize,
}

#[inline(always)]
fn process_sp() -> usize {
    let sp;
    // SAFETY: only reads a register, which does not change while the handler runs.
    unsafe { asm!("mrs {}, psp", out(reg) sp, options(pure, nomem, nostack, preserves_flags)) };
    sp
}

/// The first word of the vector table.
#[inline(always)]
fn main_stack_top() -> usize {
    let top;
    // SAFETY: a handler may read VTOR, which is 0 where there is none, and the table that it came by.
    unsafe {
        asm!(
            "ldr {0}, [{0}]", "ldr {0}, [{0}]", inout(reg) 0xe000_ed08_usize => top,
            options(readonly, nostack, preserves_flags),
        );
    }
    top
}

impl Interrupted {
    #[inline(always)]
    fn has(&self, bit: usize) -> bool {
        self.exception_return & bit != 0
    }

    /// The registers that the CPU has pushed. `None` if they are on the other side of TrustZone.
    #[inline(always)]
    fn frame(&self) -> Option<*const usize> {
        let sp = match self.has(ON_PROCESS_STACK) {
            true => ptr::with_exposed_provenance(process_sp()),
            false => self.main_sp,
        };
        if !self.exception_return & (HANDLER_IS_SECURE | NO_CALLEE_REGISTERS | STACK_IS_SECURE) == 0
        {
            return Some(sp);
        }
        let is_own = self.has(STACK_IS_SECURE) == self.has(HANDLER_IS_SECURE);
        is_own.then(|| sp.wrapping_add(if self.has(NO_CALLEE_REGISTERS) { 0 } else { 10 }))
    }

    /// The interrupted code's registers, with `r7` for the frame pointer. All are 0 for code on the
    /// other side of TrustZone.
    #[inline(always)]
    pub fn registers(&self) -> Registers {
        let Some(frame) = self.frame() else { return Registers::new(0, 0, 0, 0, false) };
        // SAFETY: the CPU has pushed at least eight words there.
        let read = |index: usize| unsafe { frame.wrapping_add(index).read() };
        let words = if self.has(NO_FLOATS) { 8 } else { 26 } + usize::from(read(7) & PADDED != 0);
        Registers::new(read(6), frame.wrapping_add(words).addr(), self.r7, read(5), false)
    }

    /// A sample at the interrupted instruction.
    #[inline(always)]
    pub fn sample(&self) -> Sample {
        self.registers().sample()
    }

    /// A walk like [`StackWords`](crate::StackWords). It goes on from an interrupted handler to what
    /// that one has interrupted, on either stack.
    ///
    /// # Safety
    /// All of `code` and of `ram`, which holds the stacks, can be read without side effects.
    #[inline(always)]
    pub unsafe fn stack_words(&self, code: Range<usize>, ram: Range<usize>) -> BothStacks {
        // SAFETY: the caller vouches for the range.
        let code = unsafe { CodeRange::new(code, Architecture::CortexM) };
        let Registers { sp, fp, link, .. } = self.registers();
        let (exception_return, registers) = (self.exception_return, [sp, fp, link]);
        BothStacks { exception_return, registers, code, ram: [ram.start, ram.end], process_top: 0 }
    }
}

/// The walker of [`Interrupted::stack_words`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BothStacks {
    exception_return: usize,
    /// The stack pointer, the frame pointer and the link.
    registers: [usize; 3],
    code: CodeRange,
    ram: [usize; 2],
    process_top: usize,
}

impl BothStacks {
    /// Says where the running task's stack ends. Without this, or if that is not within 8 KiB, 1 KiB
    /// above the process stack pointer is looked at, whoever it belongs to.
    #[inline]
    pub const fn task_stack_top(self, top: usize) -> Self {
        Self { process_top: top, ..self }
    }
}

impl Walker for BothStacks {
    #[inline(always)]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        let ([mut sp, mut fp, link], [start, end]) = (self.registers, self.ram);
        if sp == 0 {
            return frames.mark_broken();
        }
        let mut keeper = Keeper::new(Architecture::CortexM, self.code, frames);
        keeper.has_exceptions = self.exception_return & TO_THREAD == 0;
        keeper.process_sp = process_sp();
        frames.link = keeper.link(link);
        keeper.keep_if_just_below(sp, fp);
        let is_task = self.exception_return & ON_PROCESS_STACK != 0;
        let mut top = if is_task { self.process_top } else { main_stack_top() };
        let mut is_last = !keeper.has_exceptions || process_sp() <= start;
        let mut ending = Flags::empty();
        loop {
            let is_known = top.wrapping_sub(sp) <= MOST_WORDS * size_of::<usize>() && top <= end;
            // SAFETY: it is a part of the RAM that `stack_words` was promised.
            let stack = unsafe { StackRange::new(start..if is_known { top } else { end }) };
            ending |=
                keeper.scan(&stack, sp, fp, if is_known { MOST_WORDS } else { MOST_GUESSED_WORDS });
            ending |= if is_known { Flags::empty() } else { Flags::OUT_OF_BOUNDS };
            // Or the compiler writes the walk out twice.
            if opaque(usize::from(is_last)) != 0 {
                return keeper.finish(frames, ending);
            }
            keeper.turn_to_process_stack();
            (sp, fp, top, is_last) = (process_sp(), 0, self.process_top, true);
        }
    }

    #[inline(always)]
    fn as_usual_walk(&self) -> Option<Self> {
        Some(*self)
    }
}

/// Has SysTick fire once in `cycles` of the CPU's clock, from 2 to 2²⁴, at the highest priority.
///
/// # Safety
/// The caller is privileged, nothing else uses SysTick, and its vector has a handler.
#[inline]
pub unsafe fn start_systick(cycles: u32) -> Result<(), Error> {
    const ON_WITH_INTERRUPT_AND_CPU_CLOCK: u32 = 7;
    Error::check_range("the cycles of SysTick", cycles as usize, 2, 1 << 24)?;
    let [control, reload, current, priorities] =
        [0xe000_e010, 0xe000_e014, 0xe000_e018, 0xe000_ed20]
            .map(ptr::with_exposed_provenance_mut::<u32>);
    // SAFETY: every Cortex-M has these registers, and the caller may change them.
    unsafe {
        priorities.write_volatile(priorities.read_volatile() & 0x00ff_ffff);
        reload.write_volatile(cycles - 1);
        current.write_volatile(0);
        control.write_volatile(ON_WITH_INTERRUPT_AND_CPU_CLOCK);
    }
    Ok(())
}

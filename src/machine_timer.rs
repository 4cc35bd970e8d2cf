//! Sampling a RISC-V kernel from machine mode, whose timer interrupts supervisor mode whatever
//! `sstatus` says.

use core::arch::{asm, naked_asm};
use core::mem::MaybeUninit;
use core::ptr;

use crate::format::Flags;
use crate::jitter::Jitter;
use crate::random::{Random, scramble};
use crate::{Error, Registers, Sample};

const WORD: usize = size_of::<usize>();

// In the CLINT.
const MTIMECMP: usize = 0x4000;
const MTIME: usize = 0xbff8;

const MSTATUS_SIE: usize = 1 << 1;
const MSTATUS_MIE: usize = 1 << 3;
const MSTATUS_MPP: usize = 3 << 11;
const FROM_USER: usize = 0;
const FROM_SUPERVISOR: usize = 1 << 11;
const MIP_SSIP: usize = 1 << 1;
const MIE_MTIE: usize = 1 << 7;
const MCAUSE_TIMER: usize = 1 << (usize::BITS - 1) | 7;

/// Reads a register. Needs machine mode.
macro_rules! read {
    ($instruction:literal) => {{
        let value: usize;
        asm!($instruction, out(reg) value, options(nomem, nostack));
        value
    }};
}

/// A ready entry for the machine-mode timer, for a kernel that starts in machine mode and runs at
/// its physical addresses, as xv6 does. It sees code that runs with interrupts off.
///
/// It takes over a hart's `mtvec`, `mscratch` and `mtimecmp`, and calls a handler at jittered
/// intervals. At any other trap into machine mode, it gives them back, and neither samples nor ticks
/// on that hart any more.
///
/// The handler runs in machine mode, without paging, with the `gp` and `tp` that
/// [`start`](Self::start) was called with. It must not take a lock, fault or use floating point.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct MachineTimer {
    handler: fn(&MachineTick),
    clint: usize,
    period: u32,
    supervisor_tick: u32,
}

/// What a [`MachineTimer`] has interrupted.
#[derive(Clone, Copy, Debug)]
pub struct MachineTick {
    registers: Registers,
    hart: usize,
    time: u64,
}

impl MachineTick {
    /// The interrupted registers.
    #[inline]
    pub const fn registers(&self) -> Registers {
        self.registers
    }

    /// `mhartid`.
    #[inline]
    pub const fn hart(&self) -> usize {
        self.hart
    }

    /// `mtime`.
    #[inline]
    pub const fn time(&self) -> u64 {
        self.time
    }

    /// A sample with the hart as its CPU and the time, flagged as user mode or as masked if it was.
    #[inline]
    pub const fn sample(&self) -> Sample {
        self.registers.sample().cpu(self.hart).time(self.time)
    }
}

/// Lies at the top of a hart's stack. `mscratch` points at it.
#[repr(C, align(16))]
struct Hart {
    /// The interrupted registers, each at its number.
    saved: [usize; 32],
    gp: usize,
    tp: usize,
    timer: MachineTimer,
    id: usize,
    jitter: Jitter,
    sample_due: u64,
    tick_due: u64,
    /// What `start` replaced.
    mtvec: usize,
    mscratch: usize,
    mie: usize,
}

impl MachineTimer {
    /// The least stack that [`start`](Self::start) accepts. An unoptimized handler needs more.
    pub const MIN_STACK_BYTES: usize = 3 << 10;

    /// A timer for QEMU's `virt` machine, whose clock runs at 10 MHz, at 1,000 samples a second.
    #[inline]
    pub const fn new(handler: fn(&MachineTick)) -> Self {
        Self { handler, clint: 0x200_0000, period: 10_000, supervisor_tick: 0 }
    }

    /// The address of the CLINT.
    #[inline]
    pub const fn clint(self, address: usize) -> Self {
        Self { clint: address, ..self }
    }

    /// The mean time between samples, in counts of `mtime`.
    #[inline]
    pub const fn period(self, counts: u32) -> Self {
        Self { period: counts, ..self }
    }

    /// Raises a supervisor software interrupt once in this many counts of `mtime`, for a kernel that
    /// got its own tick that way. A kernel that uses `stimecmp` needs none.
    #[inline]
    pub const fn supervisor_tick(self, counts: u32) -> Self {
        Self { supervisor_tick: counts, ..self }
    }

    /// Starts the timer on this hart. It first fires once the hart has left machine mode.
    ///
    /// # Safety
    /// The hart is in machine mode and has a CLINT at the given address. `stack` is the timer's for
    /// good, and enough for the handler. The kernel no longer touches the registers that the timer
    /// takes over, and leaves interrupts off in machine mode.
    pub unsafe fn start(self, stack: *mut [MaybeUninit<u8>]) -> Result<(), Error> {
        Error::check_range("the bytes of stack", stack.len(), Self::MIN_STACK_BYTES, usize::MAX)?;
        Error::check_range("period", self.period as usize, 2, u32::MAX as usize)?;
        let end = stack.cast::<u8>().wrapping_add(stack.len());
        let hart = end.map_addr(|end| end.wrapping_sub(size_of::<Hart>()) & !15).cast::<Hart>();
        // SAFETY: machine mode may use these registers, and `hart` is aligned and inside `stack`.
        // Interrupts go off first: one that came before the kernel's `mret` would overwrite `mepc`.
        unsafe {
            asm!("csrc mstatus, {}", in(reg) MSTATUS_MIE, options(nostack));
            let (id, now) = (read!("csrr {}, mhartid"), self.now());
            hart.write(Hart {
                saved: [0; 32],
                gp: read!("mv {}, gp"),
                tp: read!("mv {}, tp"),
                timer: self,
                id,
                jitter: Jitter { random: Random(scramble(id as u32)), offset: 0 },
                sample_due: now,
                tick_due: now.wrapping_add(self.supervisor_tick.into()),
                mtvec: read!("csrr {}, mtvec"),
                mscratch: read!("csrr {}, mscratch"),
                mie: read!("csrr {}, mie"),
            });
            (*hart).arm(now);
            asm!(
                "csrw mscratch, {}", "csrw mtvec, {}", "csrs mie, {}",
                in(reg) hart, in(reg) entry as *const (), in(reg) MIE_MTIE,
                options(nostack),
            );
        }
        Ok(())
    }

    /// # Safety
    /// The CLINT can be reached.
    #[inline]
    unsafe fn now(&self) -> u64 {
        let mtime = ptr::with_exposed_provenance::<usize>(self.clint.wrapping_add(MTIME));
        // SAFETY: these are the words of `mtime`.
        let word = |nth| unsafe { mtime.wrapping_add(nth).read_volatile() } as u64;
        if WORD == 8 {
            return word(0);
        }
        loop {
            let (high, low) = (word(1), word(0));
            if high == word(1) {
                return high << 32 | low;
            }
        }
    }
}

impl Hart {
    /// Sets the timer for the next sample. Those that are overdue are missed, not made up for.
    ///
    /// # Safety
    /// The CLINT can be reached.
    #[inline(never)]
    unsafe fn arm(&mut self, now: u64) {
        let interval = self.jitter.next_interval(self.timer.period);
        let on_time = self.sample_due.wrapping_add(interval);
        self.sample_due = if on_time > now { on_time } else { now.wrapping_add(interval) };
        let address = self.timer.clint.wrapping_add(MTIMECMP).wrapping_add(self.id.wrapping_mul(8));
        let mtimecmp = ptr::with_exposed_provenance_mut::<usize>(address);
        // SAFETY: these are the words of this hart's `mtimecmp`. With 32 bits, it never holds a time
        // before both the old and the new one.
        unsafe {
            if WORD == 4 {
                mtimecmp.write_volatile(usize::MAX);
                mtimecmp.wrapping_add(1).write_volatile((self.sample_due >> 32) as usize);
            }
            mtimecmp.write_volatile(self.sample_due as usize);
        }
    }

    /// Whether the kernel's own tick is due. It keeps its rate, though each comes with a sample.
    fn takes_tick(&mut self, now: u64) -> bool {
        let period = u64::from(self.timer.supervisor_tick);
        let is_due = period != 0 && now >= self.tick_due;
        if is_due {
            self.tick_due = self.tick_due.wrapping_add(period);
        }
        is_due
    }
}

/// # Safety
/// Only [`entry`] calls it.
unsafe extern "C" fn on_trap(hart: &mut Hart) {
    const RA: usize = 1;
    const SP: usize = 2;
    const S0: usize = 8;
    // SAFETY: this is machine mode, and `start` was promised the CLINT and these registers.
    unsafe {
        if read!("csrr {}, mcause") != MCAUSE_TIMER {
            // After `mret` the trap comes again, to the kernel's own entry.
            asm!(
                "csrw mscratch, {}", "csrw mtvec, {}", "csrc mie, {}",
                in(reg) hart.mscratch, in(reg) hart.mtvec, in(reg) !hart.mie & MIE_MTIE,
                options(nostack),
            );
            return;
        }
        let (pc, status, time) =
            (read!("csrr {}, mepc"), read!("csrr {}, mstatus"), hart.timer.now());
        let (sp, fp, link) = (hart.saved[SP], hart.saved[S0], hart.saved[RA]);
        let mut registers = Registers::new(pc, sp, fp, link, status & MSTATUS_MPP == FROM_USER);
        registers.flags.set(Flags::MASKED, status & (MSTATUS_MPP | MSTATUS_SIE) == FROM_SUPERVISOR);
        (hart.timer.handler)(&MachineTick { registers, hart: hart.id, time });

        // From the time after the handler, so that a slow one cannot keep the kernel from running.
        let now = hart.timer.now();
        hart.arm(now);
        if hart.takes_tick(now) {
            asm!("csrs mip, {}", in(reg) MIP_SSIP, options(nostack));
        }
    }
}

/// Saves `ra`, `gp`, `tp`, `s0` and the registers that a call may change. `mtvec` needs four bytes
/// of alignment, which every naked function has.
#[unsafe(naked)]
unsafe extern "C" fn entry() {
    naked_asm!(
        ".macro tickprof_word op, register, index",
        ".if {word} == 8",
        "\\op\\()d \\register, 8 * \\index(sp)",
        ".else",
        "\\op\\()w \\register, 4 * \\index(sp)",
        ".endif",
        ".endm",
        ".macro tickprof_each op",
        ".irp number, 1, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13, 14, 15, 16, 17, 28, 29, 30, 31",
        "tickprof_word \\op, x\\number, \\number",
        ".endr",
        ".endm",
        "csrrw sp, mscratch, sp",
        "tickprof_each s",
        "csrrw t0, mscratch, sp",
        "tickprof_word s, t0, 2",
        "tickprof_word l, gp, {gp}",
        "tickprof_word l, tp, {tp}",
        "mv a0, sp",
        "call {on_trap}",
        "tickprof_each l",
        "tickprof_word l, sp, 2",
        "mret",
        ".purgem tickprof_each",
        ".purgem tickprof_word",
        word = const WORD,
        gp = const core::mem::offset_of!(Hart, gp) / WORD,
        tp = const core::mem::offset_of!(Hart, tp) / WORD,
        on_trap = sym on_trap,
    );
}

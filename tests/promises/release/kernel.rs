//! The Rust of the README and the porting guide of 6fa1759, in the least of a kernel.

#![no_std]
#![deny(warnings)]
#![cfg_attr(target_arch = "x86_64", feature(abi_x86_interrupt))]

const RAM_START: usize = 0;
const RAM_END: usize = 128 << 20;
const RAM_OFFSET: usize = 0xffff_8000_0000_0000;

use tickprof::{Config, PageTables, StaticProfiler};
static PROFILER: StaticProfiler<1024> = StaticProfiler::new(); // KiB, none of it in the image
// SAFETY: every address space maps this physical memory at this offset.
const TABLES: PageTables = unsafe { PageTables::new(RAM_START..RAM_END, RAM_OFFSET) };

pub struct TrapFrame {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    pub link: usize,
    pub is_user: bool,
}

pub struct Process {
    pub id: usize,
    pub name: &'static str,
    pub entry: TrapFrame,
}

#[repr(C)]
pub struct InterruptFrame(pub [usize; 5]);

struct Serial;

impl core::fmt::Write for Serial {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        core::hint::black_box(text);
        Ok(())
    }
}

pub fn boot() {
    #[cfg(target_arch = "x86_64")]
    {
        let [low, high] = ((1_193_182 / 1000) as u16).to_le_bytes();
        for (port, byte) in [(0x43_u16, 0x34), (0x40, low), (0x40, high)] {
            // SAFETY: these ports are the PIT's, and nothing else is programming it.
            unsafe { core::arch::asm!("out dx, al", in("dx") port, in("al") byte) };
        }
    }
    #[cfg(target_arch = "x86_64")]
    {
        let ioapic = (RAM_OFFSET + 0xfec0_0000) as *mut u32;
        // SAFETY: the I/O APIC is mapped there, nothing else is using it, and vector 2 has its handler.
        unsafe {
            ioapic.write_volatile(0x10 + 2 * 2); // the entry for pin 2
            ioapic.add(4).write_volatile(4 << 8); // an NMI, to CPU 0
        }
    }
    {
        PROFILER.init(Config::new().rate(1000).stop_after(5000)).expect("the profiler starts");
    }
}

#[cfg(target_arch = "riscv64")]
pub fn in_machine_mode(stack: &'static mut [core::mem::MaybeUninit<u8>]) {
    {
        let timer = tickprof::MachineTimer::new(|tick| {
            let stack = TABLES.reader(tick.registers().is_user());
            PROFILER.record_stack(tick.sample(), tick.registers().frame_pointers(stack));
        });
        // SAFETY: this is machine mode, the stack is this hart's, and the kernel leaves the timer alone.
        unsafe { timer.supervisor_tick(1_000_000).start(stack) }.expect("the stack has 3 KiB");
    }
}

pub fn in_a_process(frame: &TrapFrame, process: &Process) {
    {
        use tickprof::{FramePointers, Sample, WithUserStack};
        let (program, saved) = (PROFILER.program(process.name), &process.entry);
        let walk = |at: &TrapFrame| FramePointers::new(at.sp, at.fp, TABLES.reader(at.is_user)).link(at.link);
        if frame.is_user {
            PROFILER.record_stack(Sample::new(frame.pc).user(program), walk(frame));
        } else {
            let both = WithUserStack::new(walk(frame), saved.pc, walk(saved));
            PROFILER.record_stack(Sample::new(frame.pc).program(program), both);
        }
    }
}

pub fn load(thread: &Process, start: usize, end: usize) -> Result<(), tickprof::Error> {
    {
        PROFILER.name_thread(thread.id.into(), thread.name)?;
        PROFILER.add_module(tickprof::Module::new("e1000.ko").range(start..end))?;
    }
    Ok(())
}

pub fn on_timer(frame: &TrapFrame, scheduler_tick: fn()) {
    {
        let walk = tickprof::FramePointers::new(frame.sp, frame.fp, TABLES.reader(frame.is_user));
        PROFILER.record_stack(tickprof::Sample::new(frame.pc), walk.link(frame.link));
        if PROFILER.just_finished() {
            PROFILER.dump(&mut Serial).expect("the serial port accepts text");
        }
    }
    {
        static OWN_TICK: tickprof::Divider = tickprof::Divider::new(10);
        if OWN_TICK.tick() {
            scheduler_tick();
        }
    }
}

#[cfg(target_arch = "x86_64")]
pub extern "x86-interrupt" fn timer_interrupt(_frame: InterruptFrame) {
    {
        // SAFETY: this is the handler's own body, and the timer pushes no error code.
        let registers = unsafe { tickprof::interrupted_registers!() };
        PROFILER.record_stack(registers.sample(), registers.frame_pointers(TABLES.reader(registers.is_user())));
        if PROFILER.just_finished() {
            PROFILER.dump(&mut Serial).expect("the serial port accepts text");
        }
    }
}

pub fn idle() {
    {
        let _ = PROFILER.drain_some(&mut Serial, 512); // what is not written stays
    }
}

pub fn as_in_the_readme(pc: usize, sp: usize, fp: usize, link: usize) {
    let mut serial = Serial;
    {
        use tickprof::{Config, FramePointers, PageTables, Sample, StaticProfiler};
        static PROFILER: StaticProfiler<1024> = StaticProfiler::new(); // KiB, none of it in the image
        const TABLES: PageTables = unsafe { PageTables::new(RAM_START..RAM_END, RAM_OFFSET) }; // where RAM can be read

        // At boot:
        PROFILER.init(Config::new().rate(1000).stop_after(5000)).unwrap();

        // In the timer's handler, with the kernel's interrupted registers:
        PROFILER.record_stack(Sample::new(pc), FramePointers::new(sp, fp, TABLES.reader(false)).link(link));
        if PROFILER.just_finished() {
            PROFILER.dump(&mut serial).unwrap(); // any core::fmt::Write
        }
    }
}

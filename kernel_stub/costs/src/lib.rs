//! What a sample costs. It needs `-icount shift=0`, where a nanosecond is one instruction.

#![no_std]

mod plain;

use core::fmt;
use core::hint::black_box;
use core::ops::Range;
use core::ptr;

use tickprof::{
    Config, FramePointers, PageTables, Registers, Sample, StackRange, StaticProfiler, Store,
};

static PROFILER: StaticProfiler<256> = StaticProfiler::new();
static COUNTING: StaticProfiler<64> = StaticProfiler::new();

/// Enough to fill dozens of the ring's pages, so that turning them is in the mean.
const CALLS: u64 = 10_000;

/// The PC and its callers.
const FRAMES: usize = 16;

/// What the kernel provides.
pub struct Kernel {
    pub nanoseconds: fn() -> u64,
    pub print_line: fn(fmt::Arguments),
    pub tables: Option<PageTables>,
    pub code: Range<usize>,
}

/// What a trap handler has at hand.
#[derive(Clone, Copy)]
struct Trap {
    pc: usize,
    sp: usize,
    fp: usize,
    link: usize,
    is_user: bool,
    stack_top: usize,
    cpu: usize,
    thread: usize,
    time: u64,
    tables: PageTables,
    code: [usize; 2],
}

impl Trap {
    #[inline(always)]
    fn walker(&self) -> FramePointers<StackRange> {
        // SAFETY: this is a part of the running thread's stack.
        FramePointers::new(self.sp, self.fp, unsafe { StackRange::new(self.sp..self.stack_top) })
            .link(self.link)
    }

    #[inline(always)]
    fn sample(&self) -> Sample {
        Sample::new(self.pc).cpu(self.cpu).thread(self.thread).time(self.time)
    }
}

type Handler = extern "C" fn(&Trap);

/// Naked, since a handler that returns at once need not build a frame either.
#[unsafe(naked)]
extern "C" fn handle_nothing(_: &Trap) {
    #[cfg(target_arch = "arm")]
    core::arch::naked_asm!("bx lr");
    #[cfg(not(target_arch = "arm"))]
    core::arch::naked_asm!("ret");
}

#[inline(never)]
extern "C" fn handle_plain(trap: &Trap) {
    // SAFETY: this is a part of the running thread's stack, and interrupts are off.
    unsafe { plain::record(trap.pc, trap.fp, trap.sp..trap.stack_top) };
}

#[inline(never)]
extern "C" fn handle_pc(trap: &Trap) {
    PROFILER.record(Sample::new(trap.pc));
}

#[inline(never)]
extern "C" fn handle_stack(trap: &Trap) {
    PROFILER.record_stack(Sample::new(trap.pc), trap.walker());
}

#[inline(never)]
extern "C" fn handle_all(trap: &Trap) {
    PROFILER.record_stack(trap.sample(), trap.walker());
}

#[inline(never)]
extern "C" fn handle_paged(trap: &Trap) {
    let registers = Registers::new(trap.pc, trap.sp, trap.fp, trap.link, trap.is_user);
    PROFILER.record_trap(registers, trap.tables);
}

#[inline(never)]
extern "C" fn handle_unsaid(trap: &Trap) {
    let walker = FramePointers::new(trap.sp, trap.fp, trap.tables.reader(false)).link(trap.link);
    PROFILER.record_stack(Sample::new(trap.pc), walker);
}

#[inline(never)]
extern "C" fn handle_words(trap: &Trap) {
    let registers = Registers::new(trap.pc, trap.sp, trap.fp, trap.link, false);
    let [start, end] = trap.code;
    // SAFETY: these are a part of the running thread's stack, and the kernel's code.
    let walker =
        unsafe { registers.stack_words(StackRange::new(trap.sp..trap.stack_top), start..end) };
    PROFILER.record_stack(Sample::new(trap.pc), walker);
}

#[inline(never)]
extern "C" fn handle_counted(trap: &Trap) {
    COUNTING.record_stack(trap.sample(), trap.walker());
}

#[inline(never)]
extern "C" fn handle_dump(_: &Trap) {
    struct Discard;
    impl fmt::Write for Discard {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            black_box(text);
            Ok(())
        }
    }
    black_box(PROFILER.dump(&mut Discard).is_ok());
}

/// Prints each figure as `name=number`.
///
/// # Safety
///
/// Interrupts are off, the build has frame pointers, and the stack has 32 KiB to spare.
pub unsafe fn run(kernel: &Kernel) {
    PROFILER.init(Config::new()).unwrap();
    COUNTING.init(Config::new().store(Store::Counted)).unwrap();
    PROFILER.name_thread(1.into(), "main").unwrap();
    descend(kernel, FRAMES - 1, Registers::here().sp());
}

/// Makes `depth` real frames below `stack_top`, and measures at the bottom.
#[inline(never)]
fn descend(kernel: &Kernel, depth: usize, stack_top: usize) {
    if black_box(depth) > 1 {
        descend(kernel, depth - 1, stack_top);
    } else {
        let here = Registers::here();
        let (pc, sp, fp) = (here.pc(), here.sp(), here.fp());
        // SAFETY: there is no RAM to read.
        let tables = kernel.tables.unwrap_or(unsafe { PageTables::new(0..0, 0) });
        measure(
            kernel,
            &Trap {
                pc,
                sp,
                fp,
                link: pc,
                is_user: false,
                stack_top,
                cpu: 0,
                thread: 1,
                time: 1,
                tables,
                code: [kernel.code.start, kernel.code.end],
            },
        );
    }
    black_box(depth);
}

#[inline(never)]
fn measure(kernel: &Kernel, trap: &Trap) {
    let baseline = instructions(kernel, handle_nothing, trap);
    let cost = |name: &str, handler: Handler| {
        let instructions = (instructions(kernel, handler, trap) - baseline + CALLS / 2) / CALLS;
        let stack = stack_of(handler, trap, 1000);
        (kernel.print_line)(format_args!(
            "{name}_instructions={instructions} {name}_stack={stack}"
        ));
    };
    cost("plain", handle_plain);
    assert_eq!(plain::first_depth(), FRAMES);
    cost("pc", handle_pc);
    PROFILER.clear().unwrap();
    cost("frames", handle_stack);
    let whole = |sample: tickprof::Recorded| assert_eq!(sample.callers().len() + 1, FRAMES);
    PROFILER.read(&mut [0; 64], whole).unwrap();
    PROFILER.clear().unwrap();
    // Without a top to stop at, the chain must end there by itself.
    if kernel.tables.is_some() {
        with_root_at(trap, || cost("paged", handle_paged));
        PROFILER.read(&mut [0; 64], whole).unwrap();
        with_root_at(trap, || cost("unsaid", handle_unsaid));
        PROFILER.read(&mut [0; 64], whole).unwrap();
    }
    cost("words", handle_words);
    let tenths = tenths_for_a_word(kernel, trap);
    (kernel.print_line)(format_args!("word_instructions={}.{}", tenths / 10, tenths % 10));
    PROFILER.clear().unwrap();
    cost("all", handle_all);
    (kernel.print_line)(format_args!("dump_stack={}", stack_of(handle_dump, trap, 1)));

    // Phases are among the features that take the general path.
    PROFILER.set_phase(None);
    cost("general", handle_all);
    cost("counted", handle_counted);
    assert_eq!(COUNTING.status().lost(), 0);
    PROFILER.stop();
    cost("pc_off", handle_pc);
    cost("frames_off", handle_stack);
}

/// Tenths of an instruction for one more word of data: zeros, counters, text, noise and pointers to statics.
#[inline(never)]
fn tenths_for_a_word(kernel: &Kernel, trap: &Trap) -> u64 {
    const WORDS: usize = 120;
    let data: [usize; 2 * WORDS] = black_box(core::array::from_fn(|index| match index % 5 {
        0 => 0,
        1 => index / 5,
        2 => usize::from_ne_bytes([b'e'; _]),
        3 => index.wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as usize),
        _ => (&raw const PROFILER).addr() + index,
    }));
    let sp = data.as_ptr().expose_provenance();
    let [short, long] = [WORDS, 2 * WORDS].map(|words| {
        let stack_top = sp + words * size_of::<usize>();
        instructions(kernel, handle_words, &Trap { sp, stack_top, ..*trap })
    });
    ((long - short) / CALLS * 10).div_ceil(WORDS as u64)
}

/// Runs `body` while the outermost of the measured frame records has no frame pointer.
fn with_root_at(trap: &Trap, body: impl FnOnce()) {
    let record = |fp: usize| ptr::with_exposed_provenance_mut::<usize>(fp - plain::RECORD_BELOW_FP);
    // SAFETY: these are the records of `descend`, and the word is back before any of them returns.
    unsafe {
        let last = (2..FRAMES).fold(record(trap.fp), |at, _| record(at.read_volatile()));
        let saved = last.read_volatile();
        last.write_volatile(0);
        body();
        last.write_volatile(saved);
    }
}

#[inline(never)]
fn instructions(kernel: &Kernel, handler: Handler, trap: &Trap) -> u64 {
    let (handler, start) = (black_box(handler), (kernel.nanoseconds)());
    for _ in 0..black_box(CALLS) {
        handler(trap);
    }
    (kernel.nanoseconds)() - start
}

fn stack_of(handler: Handler, trap: &Trap, calls: usize) -> usize {
    // SAFETY: `run` was promised the room.
    unsafe { stack_bytes(|| black_box(handler)(trap), calls) }
}

/// How far below the stack pointer `calls` calls of `call` write.
///
/// # Safety
///
/// The stack has 16 KiB to spare, and nothing else runs on it.
#[inline(never)]
pub unsafe fn stack_bytes(call: impl Fn(), calls: usize) -> usize {
    const PAINT: u8 = 0xa5;
    const DEPTH: usize = 16 << 10;
    let sp = Registers::here().sp();
    let below = |offset: usize| ptr::with_exposed_provenance_mut::<u8>(sp - offset);
    // SAFETY: the stack reaches that far, and nothing lives there: no target here has a red zone.
    (1..=DEPTH).for_each(|offset| unsafe { below(offset).write_volatile(PAINT) });
    (0..calls).for_each(|_| call());
    // SAFETY: as above.
    let deepest = (1..=DEPTH).rfind(|&offset| unsafe { below(offset).read_volatile() } != PAINT);
    deepest.unwrap_or(0).next_multiple_of(8)
}

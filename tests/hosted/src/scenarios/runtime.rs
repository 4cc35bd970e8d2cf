//! Programs that use what a language runtime would.

use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tickprof::hosted::{self, Builder, InterpretedFrames, Interrupted};
use tickprof::{Code, Frames, Phase};

use super::{Outcome, scenarios};
use crate::work::{burn, print_micros, spinners, timed, until_stopped};

scenarios!(
    labels_and_phases,
    allocation_sites,
    interpreter,
    interpreter_among_native,
    code_without_frames,
    many_definitions,
    perf_map
);
spinners!(serve, compile, sweep, dispatch);

fn labels_and_phases(_: &[String]) -> Outcome {
    // Before there is a profiler.
    let (search, upload) = (hosted::name("search"), hosted::name("upload"));
    hosted::set_label(Some(search));
    tickprof::init()?;
    assert_eq!(hosted::name("search"), search);
    let mut times = [Duration::ZERO; 2];
    timed(&mut times[0], || burn(900, serve));
    assert_eq!(hosted::set_label(Some(upload)), Some(search));
    timed(&mut times[1], || burn(300, serve));
    hosted::set_label(None);
    hosted::event(7, &[0, 1, 254, 255]);
    hosted::set_thread_phase(Some(Phase::flagged(hosted::name("compiling"))));
    burn(300, compile);
    hosted::set_thread_phase(None);
    hosted::set_phase(Some(Phase::dropped(hosted::name("sweeping"))));
    burn(300, sweep);
    print_micros("[label search]", times[0]);
    print_micros("[label upload]", times[1]);
    Ok(())
}

#[inline(never)]
fn small_pieces() {
    (0..7000).for_each(|_| _ = black_box(Vec::<u8>::with_capacity(black_box(100))));
}

#[inline(never)]
fn large_pieces() {
    (0..2).for_each(|_| _ = black_box(Vec::<u8>::with_capacity(black_box(150_000))));
}

fn allocation_sites(_: &[String]) -> Outcome {
    Builder::new().allocation_interval(64 * 1024).init()?;
    for _ in 0..600 {
        small_pieces();
        large_pieces();
    }
    Ok(())
}

/// An interpreter's own stack: the made-up address of the function that it is in.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

fn interpreter(_: &[String]) -> Outcome {
    const SCRIPT_MAIN: usize = 0x1000;
    const FIBONACCI: usize = 0x2000;
    fn walk(_: &Interrupted<'_>, frames: &mut Frames<'_>) -> bool {
        let running = RUNNING.load(Relaxed);
        running != 0 && frames.push(running + 1) && frames.push(SCRIPT_MAIN + 1)
    }
    // SAFETY: `walk` only reads an atomic.
    unsafe { Builder::new().walker(walk) }.init()?;
    hosted::register_code(Code::new("script_main", SCRIPT_MAIN..SCRIPT_MAIN + 16))?;
    hosted::register_code(Code::new("fibonacci", FIBONACCI..FIBONACCI + 16))?;
    RUNNING.store(FIBONACCI, Relaxed);
    burn(300, dispatch);
    RUNNING.store(0, Relaxed);
    burn(300, compile);
    Ok(())
}

/// For each call of a script's function, outermost first: a local of the `evaluate` that runs it.
static CALLS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// The script's first two functions run in one native frame. The second calls a native function,
/// which calls back the third.
fn interpreter_among_native(_: &[String]) -> Outcome {
    const NAMES: [&str; 3] = ["script_main", "script_load", "script_callback"];
    fn address(call: usize) -> usize {
        0x1000 + 16 * call
    }
    fn walk(_: &Interrupted<'_>, frames: &mut InterpretedFrames<'_, '_>) {
        let calls = CALLS.iter().map(|local| local.load(Relaxed)).enumerate().rev();
        calls
            .filter(|&(_, local)| local != 0)
            .all(|(call, local)| frames.push(address(call) + 1, local));
    }
    #[inline(never)]
    fn evaluate(calls: &[AtomicUsize], native: fn()) {
        let local = 0_u8;
        calls.iter().for_each(|call| call.store(black_box(&raw const local).addr(), Relaxed));
        black_box(native)();
        calls.iter().for_each(|call| call.store(0, Relaxed));
    }
    #[inline(never)]
    fn native_parser() {
        evaluate(black_box(&CALLS[2..]), || burn(200, dispatch));
        burn(200, compile);
    }
    // SAFETY: `walk` only reads atomics.
    unsafe { Builder::new().interpreter(walk) }.init()?;
    for (call, name) in NAMES.into_iter().enumerate() {
        hosted::register_code(Code::new(name, address(call)..address(call + 1)))?;
    }
    evaluate(black_box(&CALLS[..2]), native_parser);
    Ok(())
}

/// A function that keeps a frame pointer, and counts down.
#[cfg(target_arch = "x86_64")]
// push rbp; mov rbp, rsp; mov ecx, 0x100000; dec ecx; jnz back; pop rbp; ret
const WITH_FRAME: &[u8] =
    &[0x55, 0x48, 0x89, 0xe5, 0xb9, 0, 0, 0x10, 0, 0xff, 0xc9, 0x75, 0xfc, 0x5d, 0xc3];
#[cfg(target_arch = "aarch64")]
// stp x29, x30, [sp, #-16]!; mov x29, sp; mov x0, #0x100000; subs x0, x0, #1; b.ne back; ldp; ret
const WITH_FRAME: &[u8] = &[
    0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 0x03, 0, 0x91, 0, 0x02, 0xa0, 0xd2, 0, 0x04, 0, 0xf1, 0xe1, 0xff,
    0xff, 0x54, 0xfd, 0x7b, 0xc1, 0xa8, 0xc0, 0x03, 0x5f, 0xd6,
];

/// A JIT that knows only of perf. It reuses one function's memory, and names another only at the end,
/// after more names than their queue holds.
fn perf_map(_: &[String]) -> Outcome {
    use std::io::Write as _;
    #[inline(never)]
    fn run(code: &[u8]) {
        // SAFETY: the code is executable, and keeps every register that a callee must.
        let function = unsafe { std::mem::transmute::<*const u8, extern "C" fn()>(code.as_ptr()) };
        let until = crate::work::thread_cpu_time() + Duration::from_millis(200);
        while crate::work::thread_cpu_time() < until {
            function();
        }
    }
    tickprof::init()?;
    let mut heap = memmap2::MmapMut::map_anon(128)?;
    heap.chunks_mut(64).for_each(|room| room[..WITH_FRAME.len()].copy_from_slice(WITH_FRAME));
    let heap = heap.make_exec()?;
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let mut map = std::fs::File::create(&path)?;
    let line = |code: &[u8], name: &str| format!("{:x} 40 {name}\n", code.as_ptr().addr());
    map.write_all(line(&heap, "jit first").as_bytes())?;
    hosted::set_label(Some(hosted::name("first")));
    run(&heap);
    map.write_all(line(&heap, "jit second").as_bytes())?;
    hosted::set_label(Some(hosted::name("second")));
    run(&heap);
    hosted::set_label(Some(hosted::name("late")));
    run(&heap[64..]);
    hosted::set_label(None);
    let others = (1..30_000).map(|index| format!("{:x} 8 never_run_{index}\n", 16 * index));
    map.write_all(others.chain([line(&heap[64..], "jit late")]).collect::<String>().as_bytes())?;
    hosted::finish()?;
    Ok(std::fs::remove_file(path)?)
}

/// A function that spoils the frame pointer and calls one, at offset 32, that counts down.
#[cfg(target_arch = "x86_64")]
const WITHOUT_FRAMES: [&[u8]; 2] = [
    // push rbp; mov ebp, 1; mov ecx, 0x100000; call +32; pop rbp; ret
    &[0x55, 0xbd, 1, 0, 0, 0, 0xb9, 0, 0, 0x10, 0, 0xe8, 0x10, 0, 0, 0, 0x5d, 0xc3],
    // dec ecx; jnz back; ret
    &[0xff, 0xc9, 0x75, 0xfc, 0xc3],
];
#[cfg(target_arch = "aarch64")]
const WITHOUT_FRAMES: [&[u8]; 2] = [
    // stp x29, x30, [sp, #-16]!; mov x29, #1; mov x0, #0x100000; bl +32; ldp x29, x30, [sp], #16; ret
    &[
        0xfd, 0x7b, 0xbf, 0xa9, 0x3d, 0, 0x80, 0xd2, 0, 0x02, 0xa0, 0xd2, 0x05, 0, 0, 0x94, 0xfd,
        0x7b, 0xc1, 0xa8, 0xc0, 0x03, 0x5f, 0xd6,
    ],
    // str x30, [sp, #-16]!; subs x0, x0, #1; b.ne back; ldr x30, [sp], #16; ret
    &[
        0xfe, 0x0f, 0x1f, 0xf8, 0, 0x04, 0, 0xf1, 0xe1, 0xff, 0xff, 0x54, 0xfe, 0x07, 0x41, 0xf8,
        0xc0, 0x03, 0x5f, 0xd6,
    ],
];

fn code_without_frames(_: &[String]) -> Outcome {
    Builder::new().scan_stacks(true).stop_after(300).init()?;
    let mut heap = memmap2::MmapMut::map_anon(64)?;
    for ((name, offset), code) in
        [("generated_outer", 0), ("generated_inner", 32)].into_iter().zip(WITHOUT_FRAMES)
    {
        heap[offset..][..code.len()].copy_from_slice(code);
        let start = heap.as_ptr().addr() + offset;
        hosted::register_code(Code::new(name, start..start + code.len()))?;
    }
    // The system makes the caches agree when a page first becomes executable.
    let heap = heap.make_exec()?;
    // SAFETY: the code is executable, and keeps every register that a callee must.
    let outer = unsafe { std::mem::transmute::<*const u8, extern "C" fn()>(heap.as_ptr()) };
    until_stopped(|| outer());
    Ok(())
}

/// Far more than the queue of names holds.
fn many_definitions(_: &[String]) -> Outcome {
    tickprof::init()?;
    for index in 0..60_000 {
        let start = 0x10_0000 + index % 1000 * 64;
        hosted::register_code(Code::new(
            &format!("generated_function_{index}"),
            start..start + 64,
        ))?;
        hosted::retire_code(start)?;
    }
    Ok(())
}

//! Programs that end in Windows's own ways, and that run on fibers and other stacks.

use std::ffi::{CStr, c_char, c_void};
use std::io::Read;
use std::time::Duration;
use std::{io, process, ptr, thread};

use tickprof::hosted::{self, Builder};

use super::hazards::beside;
use super::{Outcome, scenarios};
use crate::work::{burn, join, make_this_thread_known, named, spinners, until_stopped};

scenarios!(
    ends_by,
    terminate_soon,
    exit_with_the_heap_busy,
    main_thread_exits,
    fibers,
    foreign_stacks,
    blocked_read
);
spinners!(busy, on_fiber);

type Handle = *mut c_void;

unsafe extern "system" {
    fn ConvertThreadToFiber(data: Handle) -> Handle;
    fn CreateFiber(bytes: usize, start: unsafe extern "system" fn(Handle), data: Handle) -> Handle;
    fn DeleteFiber(fiber: Handle);
    fn ExitThread(status: u32) -> !;
    fn GetCurrentProcess() -> Handle;
    fn GetModuleHandleA(name: *const c_char) -> Handle;
    fn GetProcAddress(module: Handle, name: *const c_char) -> Option<extern "system" fn(usize)>;
    fn SetConsoleCtrlHandler(handler: Option<extern "system" fn(u32) -> i32>, add: i32) -> i32;
    fn SetErrorMode(mode: u32) -> u32;
    fn SwitchToFiber(fiber: Handle);
    fn TerminateProcess(process: Handle, status: u32) -> i32;
}

unsafe extern "C" {
    fn exit(status: i32) -> !;
}

/// Does what the console does, to this process alone: runs `CtrlRoutine` on a new thread.
fn press_ctrl_c() {
    const CTRL_C_EVENT: usize = 0;
    let (library, name): (&CStr, &CStr) = (c"kernelbase.dll", c"CtrlRoutine");
    // SAFETY: the names end in a zero. The process may have been started with Ctrl-C ignored.
    let deliver = unsafe {
        SetConsoleCtrlHandler(None, 0);
        GetProcAddress(GetModuleHandleA(library.as_ptr()), name.as_ptr())
    };
    thread::spawn(move || deliver.expect("every Windows 10 has it")(CTRL_C_EVENT));
}

/// With a second argument, it runs without the profiler.
fn ends_by(arguments: &[String]) -> Outcome {
    const NO_FAULT_DIALOG: u32 = 2;
    extern "system" fn handle(_: u32) -> i32 {
        1
    }
    if arguments.len() == 1 {
        tickprof::init()?;
        burn(if arguments[0] == "termination" { 2000 } else { 300 }, busy);
    }
    // SAFETY: each ends this very process, as the test means it to; the fault too.
    unsafe {
        match arguments[0].as_str() {
            "c-exit" => exit(5),
            "termination" => _ = TerminateProcess(GetCurrentProcess(), 9),
            "ctrl-c" => press_ctrl_c(),
            "fault" => {
                SetErrorMode(NO_FAULT_DIALOG);
                ptr::without_provenance_mut::<u8>(std::hint::black_box(16)).write_volatile(1);
            }
            _ => {
                SetConsoleCtrlHandler(Some(handle), 1);
                press_ctrl_c();
                burn(200, busy);
                println!("running={}", u8::from(hosted::is_running()));
                return Ok(());
            }
        }
    }
    thread::sleep(Duration::from_secs(120));
    process::exit(99)
}

fn terminate_soon(_: &[String]) -> Outcome {
    Builder::new().rate(10_000).init()?;
    burn(10, busy);
    // SAFETY: it ends this very process, as the test means it to.
    unsafe { TerminateProcess(GetCurrentProcess(), 9) };
    process::exit(99)
}

/// `ExitProcess` kills these threads wherever they are.
fn exit_with_the_heap_busy(_: &[String]) -> Outcome {
    Builder::new().rate(10_000).init()?;
    let allocate = || _ = std::hint::black_box(vec![0_u8; 100_000]);
    beside(&[&allocate, &|| hosted::mark("meanwhile"), &|| _ = hosted::status()], || {
        burn(30, busy);
        process::exit(7)
    })
}

/// The process must end with its last thread, and have that thread's status.
fn main_thread_exits(arguments: &[String]) -> Outcome {
    let stops = arguments[0] == "stopped";
    tickprof::init()?;
    thread::spawn(move || {
        burn(300, busy);
        if stops {
            hosted::stop().expect("it is running");
            thread::sleep(Duration::from_millis(800));
        }
        // SAFETY: ends the calling thread, whose stack nobody else uses.
        unsafe { ExitThread(6) }
    });
    // SAFETY: as above.
    unsafe { ExitThread(4) }
}

fn fibers(_: &[String]) -> Outcome {
    unsafe extern "system" fn fiber_main(parent: Handle) {
        loop {
            on_fiber(20_000);
            // SAFETY: the parent is this thread's first fiber.
            unsafe { SwitchToFiber(parent) };
        }
    }
    Builder::new().rate(10_000).stop_after(500).init()?;
    // SAFETY: each fiber runs on this thread only, and is deleted while it is not running.
    unsafe {
        let parent = ConvertThreadToFiber(ptr::null_mut());
        until_stopped(|| {
            let fiber = CreateFiber(64 * 1024, fiber_main, parent);
            (0..100).for_each(|_| SwitchToFiber(fiber));
            DeleteFiber(fiber);
        });
    }
    Ok(())
}

/// Spins with this stack pointer, and without telling the system.
#[inline(never)]
fn spin_on(stack: *mut u8) {
    const STEPS: usize = 30_000_000;
    // SAFETY: the stack pointer is put back, and nothing is pushed meanwhile.
    unsafe {
        std::arch::asm!(
            "xchg rsp, {stack}", "2:", "dec {steps}", "jnz 2b", "xchg rsp, {stack}",
            stack = inout(reg) stack => _, steps = inout(reg) STEPS => _,
        );
    }
}

fn foreign_stacks(_: &[String]) -> Outcome {
    const BYTES: usize = 128 * 1024;
    let mut stack = memmap2::MmapMut::map_anon(BYTES)?;
    stack.fill(0x5a);
    Builder::new().stop_after(300).init()?;
    until_stopped(|| {
        // The last two have little or nothing mapped above them.
        for offset in [BYTES / 2, BYTES - 16, BYTES] {
            spin_on(stack.as_mut_ptr().wrapping_add(offset));
        }
    });
    Ok(())
}

#[inline(never)]
fn read_until_closed(mut pipe: io::PipeReader) {
    pipe.read_to_end(&mut Vec::new()).expect("a pipe can be read");
    std::hint::black_box(());
}

fn blocked_read(_: &[String]) -> Outcome {
    tickprof::init()?;
    let (reader, writer) = io::pipe()?;
    let thread = named("reader", || {
        make_this_thread_known();
        burn(200, busy);
        read_until_closed(reader);
    });
    burn(800, busy);
    drop(writer);
    join(thread);
    Ok(())
}

//! Completing the profile when the process ends.
//!
//! `ExitProcess` has no hook: it kills the other threads first, with whatever locks they hold, and
//! only then tells the libraries. By that time the collector may be dead in mid-round, the allocator
//! locked for good, and the exiting thread suspended with nobody to resume it. So the profile is
//! completed just before, while every thread lives: the few imports that all ways out go through
//! are pointed at a function that does so and then carries on.

use core::ffi::CStr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use core::time::Duration;
use core::{mem, ptr};
use std::sync::OnceLock;
use std::{io, thread};

use windows_sys::Win32::Foundation::{
    ERROR_PROC_NOT_FOUND, HANDLE, NTSTATUS, STATUS_CONTROL_C_EXIT,
};
use windows_sys::Win32::System::Console::{CTRL_CLOSE_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Diagnostics::Debug::{
    EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_CONTINUE_SEARCH, EXCEPTION_POINTERS,
    LPTOP_LEVEL_EXCEPTION_FILTER, SetUnhandledExceptionFilter,
};
use windows_sys::Win32::System::Memory::{PAGE_EXECUTE_READWRITE, PAGE_READWRITE, VirtualProtect};
use windows_sys::Win32::System::Threading::GetProcessId;
use windows_sys::core::BOOL;

use super::image::PeImage;
use super::{libraries, ntdll, own_threads};
use crate::hosted::error::Error;
use crate::hosted::os::HOOKS;
use crate::hosted::os::suspend::images::Image;

/// Short, since a dying thread may hold a lock that the collector needs.
const TIMEOUT: Duration = Duration::from_secs(3);
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

type Exit = unsafe extern "system" fn(u32);
type Terminate = unsafe extern "system" fn(HANDLE, NTSTATUS) -> NTSTATUS;

/// What each hooked import pointed at before.
static ORIGINALS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];
static ORIGINAL_TERMINATE: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static SUSPENSIONS: AtomicUsize = AtomicUsize::new(0);
static LAST_END: AtomicU64 = AtomicU64::new(0);
static LAST_STATUS: AtomicU32 = AtomicU32::new(0);
static PREVIOUS_FILTER: OnceLock<LPTOP_LEVEL_EXCEPTION_FILTER> = OnceLock::new();

/// False once the process is exiting, when the caller could be killed before it has resumed.
pub(super) fn begin_suspension() -> bool {
    SUSPENSIONS.fetch_add(1, SeqCst);
    let is_exiting = IS_EXITING.load(SeqCst);
    if is_exiting {
        end_suspension();
    }
    !is_exiting
}

pub(super) fn end_suspension() {
    SUSPENSIONS.fetch_sub(1, SeqCst);
}

fn stop_suspending() {
    IS_EXITING.store(true, SeqCst);
    let naps = (0..TIMEOUT.as_millis()).take_while(|_| SUSPENSIONS.load(SeqCst) > 0);
    naps.for_each(|_| thread::sleep(Duration::from_millis(1)));
}

unsafe extern "system" fn before_exit<const HOOK: usize>(status: u32) {
    static IS_COMPLETE: AtomicBool = AtomicBool::new(false);
    // One way out can pass two hooks, and must not wait twice for a writer that is stuck.
    if !IS_COMPLETE.load(SeqCst) {
        let is_interrupted = status.cast_signed() == STATUS_CONTROL_C_EXIT;
        HOOKS.get().inspect(|hooks| (hooks.complete)(EXIT_TIMEOUT, is_interrupted));
        stop_suspending();
        own_threads::wait_for_their_end();
        IS_COMPLETE.store(true, SeqCst);
    }
    // SAFETY: this is what the import pointed at, stored before the import was changed.
    unsafe { mem::transmute::<usize, Exit>(ORIGINALS[HOOK].load(SeqCst))(status) }
}

/// Wine kills the other threads first here too, and a caller that is being suspended stays so.
unsafe extern "system" fn before_termination(process: HANDLE, status: NTSTATUS) -> NTSTATUS {
    // SAFETY: the system checks the handle.
    if unsafe { GetProcessId(process) } == std::process::id() {
        stop_suspending();
    }
    // SAFETY: this is what the import pointed at, stored before the import was changed.
    unsafe { mem::transmute::<usize, Terminate>(ORIGINAL_TERMINATE.load(SeqCst))(process, status) }
}

fn complete_after_interruption() {
    HOOKS.get().inspect(|hooks| (hooks.complete)(TIMEOUT, true));
}

pub(super) fn install() -> Result<(), Error> {
    if ORIGINALS.iter().any(|original| original.load(SeqCst) != 0) {
        return Ok(());
    }
    if ntdll::is_wine() {
        let (importer, hook) =
            (libraries::permanent(c"kernelbase.dll"), before_termination as Terminate);
        // SAFETY: the hook has that function's form. Without it, only a rare way out is at risk.
        let _ = unsafe {
            redirect(importer, c"NtTerminateProcess", hook as usize, &ORIGINAL_TERMINATE)
        };
    }
    // The first is behind every `ExitProcess`, the second behind Ctrl-C, and the third is Rust's
    // own call, should the system's libraries be arranged otherwise. Any one of them will do.
    let hooked = [
        redirect_exit::<0>(libraries::permanent(c"kernel32.dll"), c"RtlExitUserProcess"),
        redirect_exit::<1>(libraries::permanent(c"kernelbase.dll"), c"RtlExitUserProcess"),
        redirect_exit::<2>(libraries::own(), c"ExitProcess"),
    ];
    let [first, second, third] = hooked;
    third
        .or(second)
        .or(first)
        .map_err(|source| Error::System { operation: "set an exit hook", source })
}

fn redirect_exit<const HOOK: usize>(importer: Option<Image>, name: &CStr) -> io::Result<()> {
    // SAFETY: each function that exits takes a status alone.
    unsafe { redirect(importer, name, before_exit::<HOOK> as Exit as usize, &ORIGINALS[HOOK]) }
}

/// # Safety
/// `hook` is a function of the same form as the one that is imported.
unsafe fn redirect(
    importer: Option<Image>,
    name: &CStr,
    hook: usize,
    original: &AtomicUsize,
) -> io::Result<()> {
    let found = importer.and_then(|image| PeImage::of(&image)?.import_slot(name));
    let (address, is_in_code) =
        found.ok_or(io::Error::from_raw_os_error(ERROR_PROC_NOT_FOUND as i32))?;
    let slot = ptr::with_exposed_provenance_mut::<usize>(address);
    // Other threads may be running code in the same page.
    let mut access = if is_in_code { PAGE_EXECUTE_READWRITE } else { PAGE_READWRITE };
    // SAFETY: the slot is an aligned word of a permanent image, written only while that is allowed,
    // and the caller vouches for the hook.
    unsafe {
        if VirtualProtect(slot.cast(), size_of::<usize>(), access, &mut access) == 0 {
            return Err(io::Error::last_os_error());
        }
        let import = AtomicUsize::from_ptr(slot);
        original.store(import.load(SeqCst), SeqCst);
        import.store(hook, SeqCst);
        VirtualProtect(slot.cast(), size_of::<usize>(), access, &mut access);
    }
    Ok(())
}

pub(super) fn note_end_of_thread(time: u64, status: u32) {
    if LAST_END.fetch_max(time, SeqCst) <= time {
        LAST_STATUS.store(status, SeqCst);
    }
}

/// A process whose threads all end has the status of the last. That may be one of the profiler's,
/// so they end with the status of the program's last.
pub(super) fn status_of_last_thread() -> u32 {
    LAST_STATUS.load(SeqCst)
}

/// Also completes the profile on an unhandled exception, and when the console is closed.
pub(super) fn complete_on_faults() -> Result<(), Error> {
    unsafe extern "system" fn on_exception(exception: *const EXCEPTION_POINTERS) -> i32 {
        let previous = PREVIOUS_FILTER.get().copied().flatten();
        // SAFETY: this is the system's argument.
        let verdict = previous.map_or(EXCEPTION_CONTINUE_SEARCH, |ask| unsafe { ask(exception) });
        if verdict != EXCEPTION_CONTINUE_EXECUTION {
            complete_after_interruption();
        }
        verdict
    }
    // A Ctrl-C that the program does not handle ends in an ordinary exit.
    unsafe extern "system" fn on_console_event(event: u32) -> BOOL {
        if event == CTRL_CLOSE_EVENT {
            complete_after_interruption();
        }
        0
    }
    if PREVIOUS_FILTER.get().is_none() {
        // SAFETY: both are plain functions in a permanent image.
        unsafe {
            if SetConsoleCtrlHandler(Some(on_console_event), 1) == 0 {
                return Err(Error::last("install a console handler"));
            }
            PREVIOUS_FILTER.get_or_init(|| SetUnhandledExceptionFilter(Some(on_exception)));
        }
    }
    Ok(())
}

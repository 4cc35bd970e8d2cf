//! One thread, through a handle of our own. While that is open, its id is not given to another.

use core::{ptr, slice};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::string::String;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, GetLastError, HANDLE, LocalFree, WAIT_OBJECT_0,
};
use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT, CONTEXT_CONTROL_AMD64, CONTEXT_INTEGER_AMD64, GetThreadContext,
};
use windows_sys::Win32::System::Threading::{
    GetExitCodeThread, GetThreadDescription, OpenThread, ResumeThread, SuspendThread,
    THREAD_GET_CONTEXT, THREAD_QUERY_INFORMATION, THREAD_QUERY_LIMITED_INFORMATION,
    THREAD_SUSPEND_RESUME, THREAD_SYNCHRONIZE, WaitForSingleObject,
};

use super::handle::owned;
use super::{clocks, exit, memory, ntdll};
use crate::hosted::accounting::{RunState, ThreadStatus};
use crate::hosted::os::suspend;
use crate::hosted::platform::{Copied, ThreadRegisters};
use crate::{SysError, ThreadId};

pub(super) const TO_QUERY: u32 =
    THREAD_QUERY_INFORMATION | THREAD_QUERY_LIMITED_INFORMATION | THREAD_SYNCHRONIZE;
const TO_SAMPLE: u32 = TO_QUERY | THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT;

// The scheduler's states in which a thread does not want a CPU.
const INITIALIZED: u32 = 0;
const TERMINATED: u32 = 4;
const WAITING: u32 = 5;

/// `GetThreadContext` needs more alignment than `CONTEXT` is declared with.
#[derive(Default)]
#[repr(C, align(16))]
struct AlignedContext(CONTEXT);

pub struct Thread {
    handle: OwnedHandle,
    environment_block: usize,
}

fn open(thread: ThreadId, access: u32) -> Option<OwnedHandle> {
    // SAFETY: takes plain numbers, and gives a new handle or null.
    unsafe { owned(OpenThread(access, 0, thread.0 as u32)) }
}

pub fn open_thread(thread: ThreadId) -> Option<Thread> {
    let handle = open(thread, TO_SAMPLE)?;
    let (process, environment_block) = ntdll::process_and_block(handle.as_raw_handle())?;
    // The thread may have ended since it was listed, and its id have gone to another process.
    (process == std::process::id()).then_some(Thread { handle, environment_block })
}

/// The CPU time of one of the profiler's own threads.
pub fn own_cpu_time(thread: ThreadId) -> Option<u64> {
    let handle = open(thread, TO_QUERY)?;
    let thread = handle.as_raw_handle();
    clocks::exact_cpu_time(thread).or_else(|| Some(clocks::thread_times(thread)?.cpu_nanos))
}

pub(super) fn has_ended(thread: HANDLE) -> bool {
    ends_within(thread, 0)
}

pub(super) fn ends_within(thread: HANDLE, millis: u32) -> bool {
    // SAFETY: the system checks the handle.
    unsafe { WaitForSingleObject(thread, millis) == WAIT_OBJECT_0 }
}

impl Thread {
    fn raw(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    /// Why the last call failed. The handle has the rights, so a refusal means the thread is ending.
    fn last_error(&self) -> SysError {
        // SAFETY: takes no arguments.
        match unsafe { GetLastError() } {
            ERROR_ACCESS_DENIED => SysError::ThreadGone,
            _ if has_ended(self.raw()) => SysError::ThreadGone,
            code => SysError::Other(code as i32),
        }
    }
}

impl suspend::Thread for Thread {
    fn status(&self) -> Option<ThreadStatus> {
        let exact = clocks::exact_cpu_time(self.raw());
        let (cpu_nanos, state) = match exact.zip(ntdll::scheduling_state(self.raw())) {
            Some((_, TERMINATED)) => return None,
            Some((cpu, INITIALIZED | WAITING)) => (cpu, RunState::Blocked),
            Some((cpu, _)) => (cpu, RunState::Runnable),
            None => {
                let times = clocks::thread_times(self.raw());
                let times = times.filter(|times| times.end == 0 || !has_ended(self.raw()))?;
                (
                    exact.unwrap_or(times.cpu_nanos),
                    RunState::Unknown { kernel_nanos: times.kernel_nanos },
                )
            }
        };
        Some(ThreadStatus { cpu_nanos, state })
    }

    fn name(&self) -> Option<String> {
        let mut text = ptr::null_mut();
        // SAFETY: on success `text` ends in a zero, and is this caller's to free.
        unsafe {
            if GetThreadDescription(self.raw(), &mut text) < 0 || text.is_null() {
                return None;
            }
            let len = (0..usize::MAX).take_while(|&index| *text.add(index) != 0).count();
            let name = String::from_utf16_lossy(slice::from_raw_parts(text, len));
            LocalFree(text.cast());
            // Wine forgets the name when the thread ends.
            (!name.is_empty()).then_some(name)
        }
    }

    fn suspend(&self) -> Result<(), SysError> {
        if !exit::begin_suspension() {
            return Err(SysError::ThreadGone);
        }
        // SAFETY: the handle is open.
        if unsafe { SuspendThread(self.raw()) } == u32::MAX {
            exit::end_suspension();
            return Err(self.last_error());
        }
        Ok(())
    }

    fn resume(&self) -> Result<(), SysError> {
        // SAFETY: the handle is open.
        let resumed = match unsafe { ResumeThread(self.raw()) } {
            u32::MAX => Err(self.last_error()),
            _ => Ok(()),
        };
        if !matches!(resumed, Err(SysError::Other(_))) {
            exit::end_suspension();
        }
        resumed
    }

    fn registers(&self) -> Result<ThreadRegisters, SysError> {
        let AlignedContext(context) = &mut AlignedContext::default();
        context.ContextFlags = CONTEXT_CONTROL_AMD64 | CONTEXT_INTEGER_AMD64;
        // SAFETY: the handle is open, and the context is aligned and valid to write.
        if unsafe { GetThreadContext(self.raw(), context) } == 0 {
            return Err(self.last_error());
        }
        let CONTEXT { Rax, Rdx, Rcx, Rbx, Rsi, Rdi, Rbp, Rsp, .. } = *context;
        let CONTEXT { R8, R9, R10, R11, R12, R13, R14, R15, .. } = *context;
        let general =
            [Rax, Rdx, Rcx, Rbx, Rsi, Rdi, Rbp, Rsp, R8, R9, R10, R11, R12, R13, R14, R15];
        Ok(ThreadRegisters::all(context.Rip as usize, general.map(|value| value as usize)))
    }

    unsafe fn copy_stack(&self, sp: usize, room: &mut [u8]) -> Copied {
        // SAFETY: the block is this thread's, and the caller vouches that it is suspended.
        unsafe { memory::copy_suspended_stack(self.environment_block, sp, room) }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let mut status = 0;
        // SAFETY: the handle is open, and `status` is valid to write.
        if has_ended(self.raw()) && unsafe { GetExitCodeThread(self.raw(), &mut status) } != 0 {
            exit::note_end_of_thread(
                clocks::thread_times(self.raw()).map_or(0, |times| times.end),
                status,
            );
        }
    }
}

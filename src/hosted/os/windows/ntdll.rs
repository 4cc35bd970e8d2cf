//! What only `ntdll` offers, and telling from a PC that a thread is in one of its system calls.

use core::ffi::{CStr, c_void};
use core::ops::Range;
use core::ptr;
use std::sync::OnceLock;

use windows_sys::Wdk::System::Threading::NtQueryInformationThread;
use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS, UNICODE_STRING};
use windows_sys::Win32::System::LibraryLoader::GetProcAddress;

use super::image::PeImage;
use super::libraries;
use crate::hosted::accounting::PcKind;
use crate::hosted::os::suspend::Stubs;

/// `LDR_DLL_NOTIFICATION_DATA`, which is the same for loading and unloading.
#[repr(C)]
pub(super) struct Notification {
    flags: u32,
    pub(super) path: *const UNICODE_STRING,
    file_name: *const UNICODE_STRING,
    pub(super) base: *mut c_void,
    size: u32,
}

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    pub(super) fn LdrRegisterDllNotification(
        flags: u32,
        notify: unsafe extern "system" fn(u32, *const Notification, *mut c_void),
        context: *mut c_void,
        cookie: *mut *mut c_void,
    ) -> NTSTATUS;

    pub(super) fn NtGetNextThread(
        process: HANDLE,
        previous: HANDLE,
        access: u32,
        attributes: u32,
        flags: u32,
        next: *mut HANDLE,
    ) -> NTSTATUS;
}

const WAITS: [&CStr; 11] = [
    c"NtAlpcSendWaitReceivePort",
    c"NtDelayExecution",
    c"NtReleaseKeyedEvent",
    c"NtRemoveIoCompletion",
    c"NtRemoveIoCompletionEx",
    c"NtSignalAndWaitForSingleObject",
    c"NtWaitForAlertByThreadId",
    c"NtWaitForKeyedEvent",
    c"NtWaitForMultipleObjects",
    c"NtWaitForSingleObject",
    c"NtWaitForWorkViaWorkerFactory",
];
const STUB_BYTES: usize = 32;
/// Every stub begins `mov r10, rcx; mov eax, …`, at a multiple of 16.
const STUB_START: [u8; 4] = [0x4c, 0x8b, 0xd1, 0xb8];

struct Ntdll {
    code: Range<usize>,
    waits: Stubs,
    is_wine: bool,
}

static NTDLL: OnceLock<Option<Ntdll>> = OnceLock::new();

fn ntdll() -> Option<&'static Ntdll> {
    NTDLL.get()?.as_ref()
}

pub(super) fn prepare() {
    NTDLL.get_or_init(|| {
        let image = libraries::permanent(c"ntdll.dll")?;
        let export = |name: &CStr| {
            let module = ptr::with_exposed_provenance_mut(image.base());
            // SAFETY: the module is loaded, and the name ends in a zero.
            unsafe { GetProcAddress(module, name.as_ptr().cast()) }.map(|found| found as usize)
        };
        let starts = WAITS.into_iter().filter_map(export).collect();
        Some(Ntdll {
            code: PeImage::of(&image)?.text()?,
            waits: Stubs { starts, reach: STUB_BYTES - 1 },
            is_wine: export(c"wine_get_version").is_some(),
        })
    });
}

pub(super) fn is_wine() -> bool {
    ntdll().is_some_and(|ntdll| ntdll.is_wine)
}

pub fn pc_kind(pc: usize) -> PcKind {
    let Some(ntdll) = ntdll() else { return PcKind::Program };
    // The call itself is in a stub's second half.
    let stub = (pc & !15).wrapping_sub(16);
    if ntdll.waits.contain(pc) {
        PcKind::Wait
    } else if ntdll.code.contains(&stub)
        // SAFETY: this is in the code of ntdll, which is never unmapped.
        && unsafe { *ptr::with_exposed_provenance::<[u8; 4]>(stub) } == STUB_START
    {
        PcKind::SystemCall
    } else {
        PcKind::Program
    }
}

fn query<const WORDS: usize>(thread: HANDLE, class: i32) -> Option<[u64; WORDS]> {
    let mut answer = [0; WORDS];
    let (room, size) = (answer.as_mut_ptr().cast(), size_of_val(&answer) as u32);
    // SAFETY: `answer` is valid to write for its size, and the system checks the handle.
    let status = unsafe { NtQueryInformationThread(thread, class, room, size, ptr::null_mut()) };
    (status >= 0).then_some(answer)
}

/// The thread's process and the address of its environment block, from `THREAD_BASIC_INFORMATION`.
pub(super) fn process_and_block(thread: HANDLE) -> Option<(u32, usize)> {
    const BASIC_INFORMATION: i32 = 0;
    let [_, block, process, ..] = query::<6>(thread, BASIC_INFORMATION)?;
    Some((process as u32, block as usize))
}

/// The scheduler's state of the thread, at offset 0x44 of `SYSTEM_THREAD_INFORMATION`.
pub(super) fn scheduling_state(thread: HANDLE) -> Option<u32> {
    const SYSTEM_THREAD_INFORMATION: i32 = 40;
    if is_wine() {
        return None;
    }
    Some((query::<10>(thread, SYSTEM_THREAD_INFORMATION)?[8] >> 32) as u32)
}

//! Hiding Wine from the profiler, which then runs the code that it runs on Windows.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Outcome, scenarios};

scenarios!(as_on_windows);

type Handle = *mut c_void;
type Read = unsafe extern "system" fn(Handle, usize, *mut u8, usize, *mut usize) -> i32;

unsafe extern "system" {
    static mut __imp_ReadProcessMemory: Read;
    fn GetCurrentProcess() -> Handle;
    fn GetCurrentThreadId() -> u32;
    fn GetModuleHandleA(name: *const c_char) -> Handle;
    fn GetThreadId(thread: Handle) -> u32;
    fn VirtualProtect(start: *mut u8, size: usize, access: u32, before: &mut u32) -> i32;
    fn WaitForSingleObject(object: Handle, millis: u32) -> u32;
}

#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtGetNextThread(
        _: Handle,
        last: Handle,
        access: u32,
        _: u32,
        _: u32,
        next: &mut Handle,
    ) -> i32;
}

static READ: OnceLock<Read> = OnceLock::new();
static READS: AtomicUsize = AtomicUsize::new(0);

unsafe extern "system" fn counted(
    process: Handle,
    from: usize,
    to: *mut u8,
    size: usize,
    read: *mut usize,
) -> i32 {
    READS.fetch_add(1, Relaxed);
    // SAFETY: the arguments are the caller's.
    READ.get().map_or(0, |original| unsafe { original(process, from, to, size, read) })
}

/// # Safety
/// `place` is in an image, and no other thread uses it.
unsafe fn overwrite<T>(place: *mut T, value: T) {
    const EXECUTE_READWRITE: u32 = 0x40;
    // SAFETY: the caller vouches for the place.
    unsafe {
        assert_ne!(VirtualProtect(place.cast(), size_of::<T>(), EXECUTE_READWRITE, &mut 0), 0);
        place.write(value);
    }
}

/// Runs the scenario that its arguments name, and prints how often the kernel was asked to read memory.
fn as_on_windows(arguments: &[String]) -> Outcome {
    const EXPORT: &[u8; 17] = b"wine_get_version\0";
    // SAFETY: Wine's ntdll is mapped whole and has that name. There is no other thread yet.
    unsafe {
        let mut name = GetModuleHandleA(c"ntdll.dll".as_ptr()).cast::<u8>();
        while *name.cast::<[u8; 17]>() != *EXPORT {
            name = name.add(1);
        }
        // The last letter, so that the exports stay in order.
        overwrite(name.add(EXPORT.len() - 2), b'o');
        READ.get_or_init(|| __imp_ReadProcessMemory);
        overwrite(&raw mut __imp_ReadProcessMemory, counted);
    }
    let (_, scenario) = super::all().find(|(name, _)| *name == arguments[0]).expect("it is known");
    scenario(&arguments[1..])?;
    // The scenario may have done so.
    let _ = tickprof::hosted::finish();
    println!("reads={}", READS.load(Relaxed));

    // Wine can crash if the process exits while a thread is ending, and the profiler no longer knows.
    const TO_QUERY_AND_WAIT: u32 = 0x0010_0840;
    let mut thread = null_mut();
    // SAFETY: each handle is the system's, and stays open.
    unsafe {
        while NtGetNextThread(GetCurrentProcess(), thread, TO_QUERY_AND_WAIT, 0, 0, &mut thread)
            == 0
        {
            if GetThreadId(thread) != GetCurrentThreadId() {
                WaitForSingleObject(thread, u32::MAX);
            }
        }
    }
    Ok(())
}

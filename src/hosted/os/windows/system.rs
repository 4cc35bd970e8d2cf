//! The platform's calls on Windows.
//!
//! `WaitOnAddress` times out only on the scheduler's tick, every 15.6 ms. So the profiler thread
//! alone waits for a high-resolution timer instead, and for an event that stands in for its word.

use core::ffi::{CStr, c_void};
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, AtomicUsize, fence};
use std::boxed::Box;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::{Arc, OnceLock};
use std::vec::Vec;

use windows_sys::Win32::System::Threading::{
    CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, CreateEventW, CreateThread, CreateWaitableTimerExW,
    GetCurrentThread, GetCurrentThreadId, INFINITE, STACK_SIZE_PARAM_IS_A_RESERVATION, SetEvent,
    SetThreadDescription, SetThreadPriority, SetWaitableTimer, THREAD_PRIORITY_ABOVE_NORMAL,
    THREAD_PRIORITY_TIME_CRITICAL, TIMER_ALL_ACCESS, WaitForMultipleObjects, WaitOnAddress,
    WakeByAddressAll,
};

use super::finder::{self, Finder};
use super::handle::owned;
use super::image;
use super::own_threads;
use super::{clocks, exit, libraries, memory, ntdll, thread};
use crate::hosted::capture::Recorder;
use crate::hosted::error::Error;
use crate::hosted::internals::SystemKind;
use crate::hosted::modules::{LibraryFinder, Reader};
use crate::hosted::os::suspend::Suspension;
use crate::hosted::os::suspend::images::ImageFinder;
use crate::hosted::os::system::{SourceSettings, System};
use crate::hosted::platform::{Copied, Platform};
use crate::{Nanos, ThreadId};

const STACK_BYTES: usize = 1 << 20;

struct Alarm {
    event: OwnedHandle,
    timer: OwnedHandle,
}

static ALARM: OnceLock<Alarm> = OnceLock::new();
/// The thread that waits for the alarm, and the address of its word.
static ALARM_THREAD: AtomicUsize = AtomicUsize::new(0);
static ALARM_WORD: AtomicUsize = AtomicUsize::new(0);

fn create_alarm() -> Result<(), Error> {
    if ALARM.get().is_none() {
        // SAFETY: asks for a new handle, without attributes or a name.
        let timer = |flags| unsafe {
            owned(CreateWaitableTimerExW(ptr::null(), ptr::null(), flags, TIMER_ALL_ACCESS))
        };
        // Before Windows 10 version 1803 there is only the ordinary kind.
        let timer = timer(CREATE_WAITABLE_TIMER_HIGH_RESOLUTION).or_else(|| timer(0));
        let timer = timer.ok_or_else(|| Error::last("create a timer"))?;
        // SAFETY: as above.
        let event = unsafe { owned(CreateEventW(ptr::null(), 0, 0, ptr::null())) };
        let event = event.ok_or_else(|| Error::last("create an event"))?;
        ALARM.get_or_init(|| Alarm { event, timer });
    }
    Ok(())
}

impl Alarm {
    fn wait(&self, word: &AtomicU32, expected: u32, nanos: Option<u64>) {
        ALARM_WORD.store(word.as_ptr().addr(), SeqCst);
        if word.load(SeqCst) != expected {
            return;
        }
        let handles = [self.event.as_raw_handle(), self.timer.as_raw_handle()];
        // SAFETY: the handles are open. A negative time is relative, in units of 100 ns.
        unsafe {
            let is_set = nanos.is_some_and(|nanos| {
                let due = -(nanos.div_ceil(100) as i64);
                SetWaitableTimer(handles[1], &due, 0, None, ptr::null(), 0) != 0
            });
            let timeout = if is_set { INFINITE } else { milliseconds(nanos) };
            WaitForMultipleObjects(1 + u32::from(is_set), handles.as_ptr(), 0, timeout);
        }
    }
}

fn milliseconds(nanos: Option<u64>) -> u32 {
    nanos.map_or(INFINITE, |nanos| nanos.div_ceil(1_000_000).min(u64::from(INFINITE - 1)) as u32)
}

pub struct Windows;

impl System for Windows {
    const KIND: SystemKind = SystemKind::Windows;

    type Source = Suspension<Finder>;

    fn install(flush_on_signals: bool) -> Result<(), Error> {
        libraries::install()?;
        ntdll::prepare();
        clocks::prepare();
        create_alarm()?;
        finder::notice_end_of_this_thread();
        exit::install()?;
        if flush_on_signals { exit::complete_on_faults() } else { Ok(()) }
    }

    fn spawn(name: &'static CStr, work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        type Start = (Vec<u16>, Box<dyn FnOnce() + Send>);
        unsafe extern "system" fn run(start: *mut c_void) -> u32 {
            // SAFETY: `spawn` gave this thread the box.
            let (name, work) = *unsafe { Box::from_raw(start.cast::<Start>()) };
            // SAFETY: the name ends in a zero.
            unsafe { SetThreadDescription(GetCurrentThread(), name.as_ptr()) };
            // Ahead of the program's busy threads, or the pool would fill while they take turns.
            set_priority(THREAD_PRIORITY_ABOVE_NORMAL);
            work();
            let _ = ALARM_THREAD.compare_exchange(Windows.current_thread().0, 0, SeqCst, SeqCst);
            exit::status_of_last_thread()
        }
        let name = name.to_bytes_with_nul().iter().map(|&byte| byte.into()).collect();
        let start: *mut Start = Box::into_raw(Box::new((name, work)));
        let flags = STACK_SIZE_PARAM_IS_A_RESERVATION;
        // SAFETY: `run` takes the box, and without a thread it is still this call's.
        unsafe {
            let (argument, id) = (start.cast(), ptr::null_mut());
            let handle = CreateThread(ptr::null(), STACK_BYTES, Some(run), argument, flags, id);
            let Some(thread) = owned(handle) else {
                let error = io::Error::last_os_error();
                drop(Box::from_raw(start));
                return Err(error);
            };
            own_threads::add(thread);
        }
        Ok(())
    }

    unsafe fn copy_own_stack(sp: usize, room: &mut [u8]) -> Copied {
        // SAFETY: the caller vouches for `sp`.
        unsafe { memory::copy_own_stack(sp, room) }
    }

    fn open_source(recorder: Arc<Recorder>, _: SourceSettings) -> Result<Self::Source, Error> {
        set_priority(THREAD_PRIORITY_TIME_CRITICAL);
        ALARM_THREAD.store(Windows.current_thread().0, SeqCst);
        Ok(Suspension::new(recorder, Finder::default()))
    }

    fn library_finder() -> Box<dyn LibraryFinder> {
        Box::new(ImageFinder::new(image::describe, Reader::new(memory::read)))
    }
}

impl Platform for Windows {
    fn now(&self) -> Nanos {
        clocks::now()
    }

    fn current_thread(&self) -> ThreadId {
        // SAFETY: takes no arguments.
        ThreadId(unsafe { GetCurrentThreadId() } as usize)
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        let nanos = deadline.map(|deadline| deadline.0.saturating_sub(self.now().0));
        match ALARM.get().filter(|_| ALARM_THREAD.load(SeqCst) == self.current_thread().0) {
            _ if nanos == Some(0) => {}
            Some(alarm) => alarm.wait(word, expected, nanos),
            // SAFETY: both words outlive the call.
            None => unsafe {
                let expected = ptr::from_ref(&expected).cast();
                WaitOnAddress(word.as_ptr().cast(), expected, 4, milliseconds(nanos));
            },
        }
    }

    fn wake(&self, word: &AtomicU32) {
        // Either the waiter sees the word's new value, or this sees the waiter.
        fence(SeqCst);
        if let Some(alarm) = ALARM.get().filter(|_| ALARM_WORD.load(SeqCst) == word.as_ptr().addr())
        {
            // SAFETY: the handle is open.
            unsafe { SetEvent(alarm.event.as_raw_handle()) };
        }
        // SAFETY: the word outlives the call.
        unsafe { WakeByAddressAll(word.as_ptr().cast()) };
    }

    fn process_cpu_time(&self) -> u64 {
        clocks::process_cpu_time()
    }

    fn own_cpu_time(&self, id: ThreadId) -> Option<u64> {
        thread::own_cpu_time(id)
    }
}

fn set_priority(priority: i32) {
    // SAFETY: takes plain numbers. No privilege is needed within the process's priority class.
    unsafe { SetThreadPriority(GetCurrentThread(), priority) };
}

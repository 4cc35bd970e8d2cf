//! Real time and CPU time.
//!
//! Windows counts a thread's CPU time exactly, but in cycles of the time-stamp counter. Wine has
//! only the times that advance with the scheduler's tick.

use std::sync::OnceLock;

use windows_sys::Win32::Foundation::{FILETIME, HANDLE};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::SystemInformation::GetSystemTimePreciseAsFileTime;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetCurrentThread, GetProcessTimes, GetThreadTimes,
};
use windows_sys::Win32::System::WindowsProgramming::{QueryProcessCycleTime, QueryThreadCycleTime};

use crate::Nanos;

const SCHEDULER_TICK_NANOS: u64 = 15_625_000;
const CALIBRATION_NANOS: u64 = 500_000;

/// Some nanoseconds, and the cycles that they took. `None` where cycles are not counted.
static CYCLE_RATE: OnceLock<Option<(u64, u64)>> = OnceLock::new();

/// Whose time is read.
#[derive(Clone, Copy)]
enum Owner {
    Thread(HANDLE),
    Process,
}

fn scaled(count: u64, by: u64, per: u64) -> u64 {
    (u128::from(count) * u128::from(by) / u128::from(per.max(1))) as u64
}

pub(super) fn now() -> Nanos {
    let (mut count, mut per_second) = (0, 0);
    // SAFETY: both are valid to write.
    unsafe {
        QueryPerformanceCounter(&mut count);
        QueryPerformanceFrequency(&mut per_second);
    }
    Nanos(scaled(count as u64, 1_000_000_000, per_second as u64))
}

/// The time and the time-stamp counter at one moment: of several tries, the least disturbed.
fn time_and_cycles() -> (u64, u64) {
    let tries = [(); 5].map(|()| {
        // SAFETY: every x86_64 has the instruction.
        let (before, cycles, after) = (now(), unsafe { core::arch::x86_64::_rdtsc() }, now());
        (after.0 - before.0, before.0, cycles)
    });
    tries.into_iter().min().map_or((0, 0), |(_, time, cycles)| (time, cycles))
}

pub(super) fn prepare() {
    CYCLE_RATE.get_or_init(|| {
        // SAFETY: takes no arguments.
        cycles(Owner::Thread(unsafe { GetCurrentThread() })).filter(|&used| used > 0)?;
        let start = time_and_cycles();
        let mut ends = core::iter::repeat_with(time_and_cycles);
        let end = ends.find(|end| end.0 >= start.0 + CALIBRATION_NANOS)?;
        Some((end.0 - start.0, end.1.checked_sub(start.1)?))
    });
}

fn cycle_rate() -> Option<(u64, u64)> {
    *CYCLE_RATE.get()?
}

/// The steps in which CPU clocks advance, or 0 if they are exact.
pub fn clock_step() -> u64 {
    if cycle_rate().is_some() { 0 } else { SCHEDULER_TICK_NANOS }
}

fn cycles(owner: Owner) -> Option<u64> {
    let mut cycles = 0;
    // SAFETY: `cycles` is valid to write, and the system checks the handle.
    let succeeded = unsafe {
        match owner {
            Owner::Thread(thread) => QueryThreadCycleTime(thread, &mut cycles),
            Owner::Process => QueryProcessCycleTime(GetCurrentProcess(), &mut cycles),
        }
    };
    (succeeded != 0).then_some(cycles)
}

/// A thread's or the process's times, as the scheduler's tick counts them.
pub(super) struct Times {
    pub(super) start: u64,
    /// It means nothing unless it has ended, but is not zero if it has.
    pub(super) end: u64,
    pub(super) kernel_nanos: u64,
    pub(super) cpu_nanos: u64,
}

fn number(time: FILETIME) -> u64 {
    u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)
}

/// The date and time, as a thread's start and end are given.
pub(super) fn date() -> u64 {
    let mut time = FILETIME::default();
    // SAFETY: `time` is valid to write.
    unsafe { GetSystemTimePreciseAsFileTime(&mut time) };
    number(time)
}

fn times(owner: Owner) -> Option<Times> {
    let mut times = [FILETIME::default(); 4];
    let [created, ended, kernel, user] = &mut times;
    // SAFETY: all four are valid to write, and the system checks the handle.
    let succeeded = unsafe {
        match owner {
            Owner::Thread(thread) => GetThreadTimes(thread, created, ended, kernel, user),
            Owner::Process => GetProcessTimes(GetCurrentProcess(), created, ended, kernel, user),
        }
    } != 0;
    let [start, end, kernel, user] = times.map(number);
    succeeded.then(|| Times {
        start,
        end,
        kernel_nanos: kernel * 100,
        cpu_nanos: (kernel + user) * 100,
    })
}

pub(super) fn thread_times(thread: HANDLE) -> Option<Times> {
    times(Owner::Thread(thread))
}

/// A thread's CPU time, where it is counted in cycles.
pub(super) fn exact_cpu_time(thread: HANDLE) -> Option<u64> {
    let (nanos, per) = cycle_rate()?;
    Some(scaled(cycles(Owner::Thread(thread))?, nanos, per))
}

pub fn process_cpu_time() -> u64 {
    let nanos = match cycle_rate() {
        Some((nanos, per)) => cycles(Owner::Process).map(|n| scaled(n, nanos, per)),
        None => times(Owner::Process).map(|times| times.cpu_nanos),
    };
    nanos.unwrap_or(0)
}

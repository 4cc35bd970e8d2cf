//! The configuration, and starting the profiler with it.

use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::slice;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use tickprof::{Profiler, Store, WhenFull};

use super::state::{CODE, PROFILER, RAM, Ram};
use super::thread::{self, Table};
use crate::error::{Failure, status};
use crate::pointers::{Array, Reserved, given};

const START_PAUSED: u32 = 1;
const COUNTED: u32 = 2;
const REFUSE_WHEN_FULL: u32 = 4;
const STOP_WHEN_FULL: u32 = 8;
const KNOWN_FLAGS: u32 = 15;

/// Held while `init` runs, and for good once it has succeeded.
static CLAIMED: AtomicBool = AtomicBool::new(false);

#[repr(C)]
struct Config {
    flags: u32,
    cpus: u32,
    rate: u32,
    depth: u32,
    clock_hz: u64,
    stop_after: u32,
    allocation_interval: u32,
    events_kib: u32,
    names_kib: u32,
    seed: u32,
    build_id_size: u32,
    build_id: Array<u8>,
    sys: Option<&'static Table>,
    ram: Ram,
    code: [usize; 2],
    reserved: Reserved<3>,
}

impl Config {
    fn convert(&self) -> Result<tickprof::Config<'_>, Failure> {
        // Either was left uninitialized, or asks for something that this version cannot do.
        if self.flags & !KNOWN_FLAGS != 0 || !self.reserved.is_zero() || !self.ram.is_valid() {
            return Err(Failure::Invalid);
        }
        let [start, end] = self.code;
        if start | end != 0 && (start >= end || cfg!(not(target_os = "none"))) {
            return Err(Failure::Invalid);
        }
        let when_full = match self.flags & (REFUSE_WHEN_FULL | STOP_WHEN_FULL) {
            0 => WhenFull::Overwrite,
            REFUSE_WHEN_FULL => WhenFull::Refuse,
            STOP_WHEN_FULL => WhenFull::Stop,
            _ => return Err(Failure::Invalid),
        };
        // SAFETY: this is the array's own length.
        let build_id = unsafe { self.build_id.get(self.build_id_size as usize) }?;
        let mut config = tickprof::Config::new()
            .rate(self.rate)
            .clock_hz(self.clock_hz)
            .when_full(when_full)
            .store(if self.flags & COUNTED != 0 { Store::Counted } else { Store::Ring })
            .paused(self.flags & START_PAUSED != 0)
            .allocation_interval(self.allocation_interval)
            .seed(self.seed)
            .build_id(build_id);
        macro_rules! if_given {
            ($($setting:ident),*) => {$(
                if let Some(value) = given(self.$setting as usize) {
                    config = config.$setting(value);
                }
            )*};
        }
        if_given!(cpus, depth, stop_after, events_kib, names_kib);
        Ok(config)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tickprof_core_init(
    memory: *mut MaybeUninit<u8>,
    size: usize,
    config: Option<&Config>,
) -> c_int {
    #[cfg(target_has_atomic = "8")]
    let was_claimed = CLAIMED.swap(true, Acquire);
    // The header asks that no `init` interrupt another here.
    #[cfg(not(target_has_atomic = "8"))]
    let was_claimed = CLAIMED.load(Acquire);
    if was_claimed {
        return Failure::AlreadyInitialized as c_int;
    }
    let status = status(|| {
        let settings = config.map_or(Ok(tickprof::Config::new()), Config::convert)?;
        if memory.is_null() {
            return Err(Failure::Invalid);
        }
        // SAFETY: the caller gives this memory up, for good if `init` succeeds.
        let profiler = Profiler::in_memory(unsafe { slice::from_raw_parts_mut(memory, size) })?;
        match config.and_then(|config| config.sys) {
            // SAFETY: `CLAIMED` is held and no `init` has succeeded. The header asks that no `post`
            // from before a failed one is still running.
            Some(table) => unsafe { thread::start(table, profiler, settings) }?,
            None => profiler.init(settings)?,
        }
        if let Some(config) = config.filter(|config| config.ram.is_given()) {
            // SAFETY: as above; this slot is never emptied.
            unsafe { RAM.set(config.ram) };
        }
        if let Some(code) = config.map(|config| config.code).filter(|&[_, end]| end != 0) {
            // SAFETY: likewise.
            unsafe { CODE.set(code) };
        }
        // SAFETY: likewise.
        unsafe { PROFILER.set(profiler) };
        Ok(())
    });
    CLAIMED.store(status == 0, Release);
    status
}

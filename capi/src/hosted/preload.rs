//! Starting by itself when preloaded with `TICKPROF_OUT` set or by `tickprof record`, and again in
//! every child process.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, process};

use tickprof::hosted::__preload::{Lineage, can_join_recording, with_lineage};
use tickprof::hosted::{Builder, Error};

use super::preload_list;
use super::setup::{STARTED_BY_PRELOAD, init};

/// `PID:PATH`, set by the first process. Its descendants learn from it that the file is taken, and
/// where it is even if they have changed their directory.
const OWNER: &CStr = c"TICKPROF_OWNER";

/// Unset under `tickprof record`, which says where the dumps go.
static OUTPUT: OnceLock<PathBuf> = OnceLock::new();

#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static ON_LOAD: unsafe extern "C" fn(c_int, *const *const c_char) = on_load;

/// # Safety
/// The loader calls it. All but musl's pass the program's arguments.
#[cfg_attr(target_env = "musl", allow(unused_variables, reason = "its loader passes none"))]
unsafe extern "C" fn on_load(count: c_int, arguments: *const *const c_char) {
    if preload_list::find_own_entry().is_none() {
        return;
    }
    #[cfg(any(feature = "shared", target_vendor = "apple"))]
    super::children::prepare();
    #[cfg(any(target_env = "gnu", target_vendor = "apple"))]
    if let Some(file) =
        env::current_exe().ok().and_then(|it| CString::new(it.as_os_str().as_bytes()).ok())
    {
        // SAFETY: the caller vouches for the arguments, and no other thread runs yet.
        unsafe { super::qemu::hand_over(file.as_bytes(), count as usize, arguments) };
    }
    let lineage = can_join_recording().map(|_| Lineage::Descendant).or_else(choose_output);
    if lineage.is_some_and(|lineage| start(lineage, init)) {
        // SAFETY: the hook is a plain function. It runs after the profiler's own, which was set first.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

fn choose_output() -> Option<Lineage> {
    let named = PathBuf::from(env::var_os("TICKPROF_OUT").filter(|path| !path.is_empty())?);
    let (lineage, path) = match inherited(&named) {
        Some((owner, path)) if owner == process::id() => (Lineage::Successor, path),
        Some((_, path)) => (Lineage::Descendant, path),
        None => {
            let path = std::path::absolute(&named).unwrap_or(named);
            announce(&path);
            (Lineage::First, path)
        }
    };
    OUTPUT.get_or_init(|| path);
    Some(lineage)
}

unsafe extern "C" fn in_child() {
    // Once the program has taken the profiler over, its children are its own affair.
    if STARTED_BY_PRELOAD.load(SeqCst) {
        start(Lineage::Forked, init);
    }
}

/// Ends the profiler for the length of `call`, and then starts it again where that can be done.
/// `None` if it is not running, or its threads are not the only others.
#[cfg(all(target_os = "linux", feature = "shared"))]
pub fn without_threads<T>(call: impl FnOnce() -> T) -> Option<T> {
    use tickprof::hosted::__preload::end_for_single_thread;

    use super::setup::without_cancellation;
    without_cancellation(|| {
        let lineage = STARTED_BY_PRELOAD.load(SeqCst).then(end_for_single_thread)??;
        STARTED_BY_PRELOAD.store(false, SeqCst);
        let result = call();
        // The new namespace may lack the file or /proc, or allow no threads. That is no news to the program.
        start(lineage, Builder::init);
        Some(result)
    })
}

fn start(lineage: Lineage, init: fn(Builder) -> Result<(), Error>) -> bool {
    let builder = match OUTPUT.get() {
        Some(path) => Some(Builder::new().output(path)),
        // A process that has outlived the recording runs on without a word.
        None => (can_join_recording() == Some(true)).then(Builder::new),
    };
    let started = builder.is_some_and(|builder| init(with_lineage(builder, lineage)).is_ok());
    STARTED_BY_PRELOAD.store(started, SeqCst);
    #[cfg(all(target_os = "linux", feature = "shared"))]
    tickprof::hosted::__preload::expect_threads();
    started
}

/// The first process and its file, unless `TICKPROF_OUT` has been changed since.
fn inherited(named: &Path) -> Option<(u32, PathBuf)> {
    let value = env::var_os(OsStr::from_bytes(OWNER.to_bytes()))?;
    let mut parts = value.as_bytes().splitn(2, |&byte| byte == b':');
    let owner = str::from_utf8(parts.next()?).ok()?.parse().ok()?;
    let path = PathBuf::from(OsStr::from_bytes(parts.next()?));
    path.ends_with(named.strip_prefix(".").unwrap_or(named)).then_some((owner, path))
}

fn announce(path: &Path) {
    type SetVariable = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    let Ok(value) = CString::new(
        [format!("{}:", process::id()).as_bytes(), path.as_os_str().as_bytes()].concat(),
    ) else {
        return;
    };
    // SAFETY: that is `setenv`'s type, and no other thread runs yet. It is looked up behind this
    // library because a shell has one of its own, which does not work before its `main`.
    unsafe {
        let found = libc::dlsym(libc::RTLD_NEXT, c"setenv".as_ptr());
        if let Some(set) = core::mem::transmute::<*mut c_void, Option<SetVariable>>(found) {
            set(OWNER.as_ptr(), value.as_ptr(), 1);
        }
    }
}

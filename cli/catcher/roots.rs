//! Staying out of a child under another root, whose loader would complain that it cannot find us.

use core::ffi::{c_char, c_int, c_long, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr};
use core::{mem, ptr, slice};

use super::qemu::{Texts, is_same, last_part, starts_with};
use super::{exists, syscall};

const NAME: &[u8] = b"libtickprof-catcher.so";
/// These change their children's root by other calls than the C library's `chroot`.
const SANDBOXES: &[u8] = b"bwrap crun firejail nsenter podman proot runc systemd-nspawn unshare";

const CHROOT: c_long = if cfg!(target_arch = "x86_64") { 161 } else { 51 };
const EXECVE: c_long = if cfg!(target_arch = "x86_64") { 59 } else { 221 };

type Chroot = unsafe extern "C" fn(*const c_char) -> c_int;
type Execve = unsafe extern "C" fn(*const c_char, Texts, Texts) -> c_int;

/// The functions behind ours. While one is null, the call goes straight to the kernel.
static NEXT_CHROOT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static NEXT_EXECVE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static HAS_LEFT: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    static mut environ: Texts;
    fn dlsym(library: isize, name: *const c_char) -> *mut c_void;
}

/// `dlsym` is safe neither in a signal handler nor in a child of `vfork`.
pub fn prepare() {
    const NEXT: isize = -1;
    if exists(dlsym as *const ()) {
        // SAFETY: the names have terminators.
        unsafe {
            NEXT_CHROOT.store(dlsym(NEXT, c"chroot".as_ptr()), Relaxed);
            NEXT_EXECVE.store(dlsym(NEXT, c"execve".as_ptr()), Relaxed);
        }
    }
}

/// # Safety
/// No other thread changes the environment.
pub unsafe fn leave_if_sandbox(program: &[u8]) {
    if SANDBOXES.split(|&byte| byte == b' ').any(|sandbox| is_same(program, sandbox)) {
        // SAFETY: the caller vouches for the environment.
        unsafe { leave(environ) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn chroot(path: *const c_char) -> c_int {
    // SAFETY: that is the original's type, and this is the call that the program asked for.
    unsafe {
        let result: c_int =
            mem::transmute::<*mut c_void, Option<Chroot>>(NEXT_CHROOT.load(Relaxed))
                .map_or_else(|| syscall(CHROOT, path) as c_int, |original| original(path));
        if result == 0 {
            HAS_LEFT.store(true, Relaxed);
            leave(environ);
        }
        result
    }
}

/// For a program that passes on a copy of its environment, as Python can.
#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, words: Texts, environment: Texts) -> c_int {
    // SAFETY: that is the original's type, and this is the call that the program asked for.
    unsafe {
        if HAS_LEFT.load(Relaxed) {
            leave(environment);
        }
        match mem::transmute::<*mut c_void, Option<Execve>>(NEXT_EXECVE.load(Relaxed)) {
            Some(original) => original(path, words, environment),
            None => syscall(EXECVE, path, words, environment) as c_int,
        }
    }
}

/// Makes our entry of the loader's list empty ones, which it skips.
///
/// # Safety
/// `environment` is null or as `execve` takes it. A text with our entry is no constant.
unsafe fn leave(mut environment: Texts) {
    const PREFIX: &[u8] = b"LD_PRELOAD=";
    // SAFETY: the list is read up to its null, and each text up to its terminator.
    while let Some(&start) = unsafe { environment.as_ref() }.filter(|start| !start.is_null()) {
        // SAFETY: as above. Only the text that has our entry is written to.
        unsafe {
            environment = environment.add(1);
            let start: *mut u8 = start.cast_mut().cast();
            let length: usize = (0..).take_while(|&at| start.add(at).read_volatile() != 0).count();
            let text: &[u8] = slice::from_raw_parts(start, length);
            let list: &[u8] =
                text.get(PREFIX.len()..).filter(|_| starts_with(text, PREFIX)).unwrap_or_default();
            let ours: Option<&[u8]> = list
                .split(|&byte| byte == b':' || byte == b' ')
                .find(|entry| is_same(last_part(entry), NAME));
            if let Some(entry) = ours.map(<[u8]>::as_ptr_range) {
                (entry.start.addr()..entry.end.addr())
                    .for_each(|at| start.with_addr(at).write_volatile(b':'));
            }
        }
    }
}

//! The library that catches a QEMU which is started by its full path, where nothing else is preloaded.
//!
//! It is loaded into every process of a command, so it has no dependency, thread or handler, and
//! does nothing after its constructor. `build.rs` builds it, for glibc's loader alone.

#![no_std]
#![no_builtins]

use core::arch::asm;
use core::ffi::c_int;
use core::{ptr, slice};

const NAME: &[u8] = b"/libtickprof-catcher.so";
/// These start their children under another root, where the loader would complain of our entry.
const SANDBOXES: &[u8] =
    b"bwrap chroot crun firejail nsenter podman proot runc systemd-nspawn unshare";

#[cfg(target_arch = "x86_64")]
const CALLS: [usize; 3] = [267, 9, 59];
#[cfg(target_arch = "aarch64")]
const CALLS: [usize; 3] = [78, 222, 221];
const READLINKAT: usize = CALLS[0];
const MMAP: usize = CALLS[1];
const EXECVE: usize = CALLS[2];

/// Pointers to terminated strings, with a null after the last.
type Texts = *const *mut u8;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn(c_int, Texts, Texts) = on_load;

/// # Safety
/// These are the program's arguments and environment, and no other thread runs yet.
unsafe extern "C" fn on_load(count: c_int, arguments: Texts, environment: Texts) {
    let mut room = core::mem::MaybeUninit::<[u8; 4096]>::uninit();
    let file = room.as_mut_ptr().cast::<u8>();
    // SAFETY: the call is told of less room than there is, and the caller vouches for the lists.
    unsafe {
        let own = c"/proc/self/exe".as_ptr().addr();
        let Some(length) = call(READLINKAT, [0, own, file.addr(), 4095, 0]) else { return };
        file.add(length).write(0);
        let name = text(file).rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if starts_with(name, b"qemu-system-") || is_same(name, b"qemu-kvm") {
            hand_over(file, count as usize, arguments, environment);
        } else if SANDBOXES.split(|&byte| byte == b' ').any(|sandbox| is_same(name, sandbox)) {
            variable(environment, b"LD_PRELOAD=").into_iter().for_each(|list| leave(text(list)));
        }
    }
}

/// Becomes the stand-in that `record` names, which starts QEMU again with a debugger stub. If that is
/// gone, this returns, and QEMU runs as it was asked to.
///
/// # Safety
/// As for `on_load`, and `file` is terminated.
unsafe fn hand_over(
    file: *mut u8,
    count: usize,
    arguments: Texts,
    environment: Texts,
) -> Option<usize> {
    const READ_WRITE: usize = 3;
    const PRIVATE_ANONYMOUS: usize = 0x22;
    // SAFETY: the new memory has room for two more words than the arguments and their null.
    unsafe {
        let stand_in = variable(environment, b"TICKPROF_QEMU=")?;
        let bytes = (count + 3) * size_of::<usize>();
        let words = call(MMAP, [0, bytes, READ_WRITE, PRIVATE_ANONYMOUS, usize::MAX])?;
        let words = ptr::with_exposed_provenance_mut::<*mut u8>(words);
        words.cast::<[*mut u8; 2]>().write([stand_in, file]);
        (0..count).for_each(|index| words.add(2 + index).write_volatile(*arguments.add(index)));
        call(EXECVE, [stand_in.addr(), words.addr(), environment.addr(), 0, 0])
    }
}

/// Makes our entry of `list` empty ones, which the loader skips.
fn leave(list: &mut [u8]) {
    for entry in list.split_mut(|&byte| byte == b':' || byte == b' ') {
        if entry.get(entry.len().wrapping_sub(NAME.len())..).is_some_and(|end| is_same(end, NAME)) {
            // SAFETY: it comes from a reference.
            entry.iter_mut().for_each(|byte| unsafe { ptr::write_volatile(byte, b':') });
        }
    }
}

/// The value that follows `prefix`.
///
/// # Safety
/// As for `on_load`.
unsafe fn variable(environment: Texts, prefix: &[u8]) -> Option<*mut u8> {
    // SAFETY: the list is read up to its null, and the value lies within its entry.
    unsafe {
        let entries = (0..).map(|index| *environment.add(index));
        let mut entries = entries.take_while(|entry| !entry.is_null());
        entries.find(|&entry| starts_with(text(entry), prefix)).map(|entry| entry.add(prefix.len()))
    }
}

/// # Safety
/// `start` is terminated, and nothing else uses it meanwhile.
unsafe fn text<'a>(start: *mut u8) -> &'a mut [u8] {
    // SAFETY: the caller vouches for that.
    unsafe {
        let length = (0..).take_while(|&index| start.add(index).read_volatile() != 0).count();
        slice::from_raw_parts_mut(start, length)
    }
}

/// `==` would call the C library.
fn starts_with(text: &[u8], prefix: &[u8]) -> bool {
    text.len() >= prefix.len() && text.iter().zip(prefix).all(|(one, other)| one == other)
}

fn is_same(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len() && starts_with(one, other)
}

/// # Safety
/// The arguments are valid for that system call. A sixth is 0.
unsafe fn call(number: usize, [a, b, c, d, e]: [usize; 5]) -> Option<usize> {
    let result: isize;
    // SAFETY: these are the registers that the kernel reads and changes.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
             in("r10") d, in("r8") e, in("r9") 0_usize, lateout("rcx") _, lateout("r11") _);
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
             in("x3") d, in("x4") e, in("x5") 0_usize);
    }
    result.try_into().ok()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}

//! The Mach calls themselves, and nothing else.

use core::{ptr, slice};

use mach2::kern_return::KERN_SUCCESS;
use mach2::port::MACH_PORT_NULL;
use mach2::task_info::{TASK_DYLD_INFO, TASK_DYLD_INFO_COUNT, task_dyld_info};
use mach2::{mach_port, task, thread_act, traps, vm};

use crate::hosted::os::mach::{Failure, Mach, Name};

#[derive(Clone, Copy)]
pub struct Kernel;

fn this_task() -> Name {
    // SAFETY: the name is written only before `main`, and in a forked child before it goes on.
    unsafe { traps::mach_task_self() }
}

fn checked(code: Failure) -> Result<(), Failure> {
    if code == KERN_SUCCESS { Ok(()) } else { Err(code) }
}

#[allow(deprecated, reason = "only the newest systems have what replaces suspend and resume")]
impl Mach for Kernel {
    fn list_threads(self) -> Result<&'static [Name], Failure> {
        let (mut names, mut count) = (ptr::null_mut(), 0);
        // SAFETY: both are valid to write, and on success describe an array that holds the caller.
        unsafe {
            checked(task::task_threads(this_task(), &mut names, &mut count))?;
            Ok(slice::from_raw_parts(names, count as usize))
        }
    }

    unsafe fn free_list(self, names: *const [Name]) {
        let bytes = names.len() * size_of::<Name>();
        // SAFETY: the caller vouches that the array is the kernel's, and no longer in use.
        unsafe { vm::mach_vm_deallocate(this_task(), names.addr() as u64, bytes as u64) };
    }

    fn release(self, name: Name) {
        // SAFETY: takes plain numbers.
        unsafe { mach_port::mach_port_deallocate(this_task(), name) };
    }

    fn info(self, thread: Name, flavor: u32, answer: &mut [u32]) -> Result<(), Failure> {
        let mut count = answer.len() as u32;
        // SAFETY: `answer` is valid to write for `count` words.
        checked(unsafe {
            libc::thread_info(thread, flavor, answer.as_mut_ptr().cast(), &mut count)
        })
    }

    fn state(self, thread: Name, flavor: i32, answer: &mut [u32]) -> Result<(), Failure> {
        let (words, mut count) = (answer.as_mut_ptr(), answer.len() as u32);
        // SAFETY: `answer` is valid to write for `count` words.
        checked(unsafe { thread_act::thread_get_state(thread, flavor, words, &mut count) })
    }

    fn suspend(self, thread: Name) -> Result<(), Failure> {
        // SAFETY: takes a plain number.
        checked(unsafe { thread_act::thread_suspend(thread) })
    }

    fn resume(self, thread: Name) -> Result<(), Failure> {
        // SAFETY: takes a plain number.
        checked(unsafe { thread_act::thread_resume(thread) })
    }

    fn read(self, address: usize, room: &mut [u8]) -> Result<(), Failure> {
        let (to, len) = (room.as_mut_ptr().expose_provenance() as u64, room.len() as u64);
        // SAFETY: the kernel writes only to `room`, and checks what it reads.
        checked(unsafe { vm::mach_vm_read_overwrite(this_task(), address as u64, len, to, &mut 0) })
    }
}

/// The first call of a function can go through dyld, whose lock a suspended thread may hold. So
/// those that are made during a suspension are each made once now, in a way that fails.
pub(super) fn bind_now() {
    let _ = Kernel.state(MACH_PORT_NULL, 0, &mut []);
    let _ = Kernel.read(0, &mut [0]);
    let _ = Kernel.resume(MACH_PORT_NULL);
}

/// The address of the `dyld_all_image_infos` that debuggers read.
pub(super) fn dyld_info() -> Option<usize> {
    let (mut info, mut count) = (task_dyld_info::default(), TASK_DYLD_INFO_COUNT);
    let words = ptr::from_mut(&mut info).cast();
    // SAFETY: `info` is valid to write for `count` words.
    checked(unsafe { task::task_info(this_task(), TASK_DYLD_INFO, words, &mut count) }).ok()?;
    Some(info.all_image_info_addr as usize)
}

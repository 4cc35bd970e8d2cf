//! Copying a stack without ever faulting, whatever the stack pointer is.

use core::mem::offset_of;
use core::ptr;

use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Kernel::NT_TIB;
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_IMAGE, MEMORY_BASIC_INFORMATION, PAGE_GUARD, PAGE_NOACCESS, VirtualQuery,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetCurrentThreadStackLimits};

use super::ntdll;
use crate::hosted::os::suspend::images::with_unloading_blocked;
use crate::hosted::platform::Copied;

/// How many bytes from `address` on can be read now, without touching a guard page.
pub(super) fn readable_from(address: usize) -> usize {
    readable_region(address)
        .map_or(0, |region| region.BaseAddress.addr() + region.RegionSize - address)
}

fn readable_region(address: usize) -> Option<MEMORY_BASIC_INFORMATION> {
    let mut region = MEMORY_BASIC_INFORMATION::default();
    let size = size_of_val(&region);
    // SAFETY: `region` is valid to write for its size, and the address is only looked up.
    let is_known =
        unsafe { VirtualQuery(ptr::without_provenance(address), &mut region, size) } != 0;
    let is_readable = is_known
        && region.State == MEM_COMMIT
        && region.Protect & (PAGE_GUARD | PAGE_NOACCESS) == 0;
    is_readable.then_some(region)
}

fn read_through_kernel(address: usize, room: &mut [u8]) -> usize {
    let (from, to) = (ptr::with_exposed_provenance(address), room.as_mut_ptr().cast());
    let mut read = 0;
    // SAFETY: the kernel writes only to `room` and `read`, and checks what it reads.
    unsafe { ReadProcessMemory(GetCurrentProcess(), from, to, room.len(), &mut read) };
    read.min(room.len())
}

/// Reads code or unwind tables. Under Wine the kernel's reads are slow, so images are read plainly.
pub(super) fn read(address: usize, room: &mut [u8]) -> bool {
    let len = room.len();
    let read_image = || {
        // SAFETY: it is readable, and in an image, none of which can be unmapped now.
        readable_region(address)
            .filter(|region| region.Type == MEM_IMAGE && readable_from(address) >= len)
            .map(|_| unsafe { read_plainly(address, room) })
    };
    let plainly = ntdll::is_wine().then(|| with_unloading_blocked(read_image)).flatten();
    plainly.is_some() || readable_from(address) >= len && read_through_kernel(address, room) == len
}

/// # Safety
/// `room.len()` bytes at `address` are readable.
unsafe fn read_plainly(address: usize, room: &mut [u8]) -> usize {
    // SAFETY: the caller vouches for the source.
    unsafe { ptr::copy(ptr::with_exposed_provenance(address), room.as_mut_ptr(), room.len()) };
    room.len()
}

/// Reads a suspended thread's own memory, which only `TerminateThread` can take away meanwhile.
/// Under Wine even that leaves it, and the kernel's reads are a debugger's, far too slow.
///
/// # Safety
/// The bytes are in the environment block or the committed stack of a suspended thread.
unsafe fn read_of_thread(address: usize, room: &mut [u8]) -> usize {
    if ntdll::is_wine() {
        // SAFETY: the caller vouches for the bytes.
        unsafe { read_plainly(address, room) }
    } else {
        read_through_kernel(address, room)
    }
}

/// The environment block names the stack in use, a fiber's too. But it is wrong in the middle of a
/// switch, and coroutines may not keep it, so it only counts if its top lies in the same region.
fn copy_stack(
    top: usize,
    sp: usize,
    room: &mut [u8],
    read_own: impl FnOnce(&mut [u8]) -> usize,
) -> Copied {
    let readable = readable_from(sp);
    let own_depth = top.checked_sub(sp).filter(|&depth| depth <= readable);
    let depth = own_depth.unwrap_or(readable);
    let len = depth.min(room.len());
    let room = &mut room[..len];
    let bytes = if own_depth.is_some() { read_own(room) } else { read_through_kernel(sp, room) };
    Copied { start: sp, bytes, is_cut: bytes < depth }
}

/// # Safety
/// `environment_block` is 0, or that of a suspended thread.
pub(super) unsafe fn copy_suspended_stack(
    environment_block: usize,
    sp: usize,
    room: &mut [u8],
) -> Copied {
    let mut top = [0; size_of::<usize>()];
    if environment_block != 0 {
        // SAFETY: the field is in the block, which the caller vouches for.
        unsafe { read_of_thread(environment_block + offset_of!(NT_TIB, StackBase), &mut top) };
    }
    // SAFETY: it is called only for bytes below that thread's top, in one committed region.
    copy_stack(usize::from_ne_bytes(top), sp, room, |room| unsafe { read_of_thread(sp, room) })
}

/// # Safety
/// `sp` is a stack pointer of the calling thread, in a frame that has not returned.
pub unsafe fn copy_own_stack(sp: usize, room: &mut [u8]) -> Copied {
    let (mut bottom, mut top) = (0, 0);
    // SAFETY: both are valid to write.
    unsafe { GetCurrentThreadStackLimits(&mut bottom, &mut top) };
    // SAFETY: this is the committed part of the stack that the caller is running on.
    copy_stack(top, sp, room, |room| unsafe { read_plainly(sp, room) })
}

//! Physical memory, and the kernel's own image.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering};
use core::{ptr, slice};

use crate::paging::{Access, AddressSpace};
use crate::{arch, stack};

pub const PAGE: usize = 4096;

/// The first 4 GiB of physical memory are mapped from here on, and at 0 too.
pub const DIRECT_MAP: usize = 0xffff_ff80_0000_0000;

/// Where QEMU puts the image, as `build.rs` tells the linker.
pub const LOAD_ADDRESS: usize = arch::RAM + (2 << 20);

/// From here on, memory is left to the user programs' files.
pub(crate) const FRAMES_END: usize = arch::RAM + (32 << 20);

/// QEMU is started with 128 MiB.
pub const RAM_END: usize = arch::RAM + (128 << 20);

/// An ELF `Rela`. A static position-independent image has relative ones only.
#[repr(C)]
struct Relocation {
    address: usize,
    kind: usize,
    target: usize,
}

unsafe extern "C" {
    static __image_start: u8;
    static __image_end: u8;
    static __relocations_start: Relocation;
    static __relocations_end: Relocation;
}

/// A pointer to a physical address.
pub fn direct_map<T>(physical: usize) -> *mut T {
    ptr::with_exposed_provenance_mut(DIRECT_MAP + physical)
}

/// The addresses at which the kernel runs.
pub fn image() -> Range<usize> {
    (&raw const __image_start).addr()..(&raw const __image_end).addr()
}

/// The physical address of a page of zeros. Nothing is ever freed.
pub fn allocate_frame() -> usize {
    static USED: AtomicUsize = AtomicUsize::new(0);
    let frame = LOAD_ADDRESS + image().len() + USED.fetch_add(PAGE, Ordering::Relaxed);
    assert!(frame < FRAMES_END, "out of memory");
    // SAFETY: this is RAM past the image, and it is handed out once.
    unsafe { direct_map::<u8>(frame).write_bytes(0, PAGE) };
    frame
}

/// Maps the image again at `base`, page by page, and turns its pointers there, as KASLR does.
///
/// # Safety
///
/// One CPU runs, at the linked address, and every static still holds the pointers it was linked with.
pub(crate) unsafe fn relocate(base: usize) {
    assert!(
        (0xffff_8000_0000_0000..DIRECT_MAP - (1 << 30)).contains(&base)
            && base.is_multiple_of(stack::SIZE),
        "base= takes a multiple of 64 KiB in the higher half, below {DIRECT_MAP:#x}"
    );
    let image = image();
    for offset in (0..image.len()).step_by(PAGE) {
        // SAFETY: nothing is mapped below the direct map yet, and these are the image's own frames.
        unsafe { AddressSpace::kernel().map(base + offset, LOAD_ADDRESS + offset, Access::Kernel) };
    }
    let slide = base.wrapping_sub(image.start);
    let (start, end) = (&raw const __relocations_start, &raw const __relocations_end);
    // SAFETY: the linker script puts these two symbols around the table.
    let table = unsafe {
        slice::from_raw_parts(start, (end.addr() - start.addr()) / size_of::<Relocation>())
    };
    for relocation in table.iter().filter(|relocation| relocation.kind != 0) {
        let pointer = ptr::with_exposed_provenance_mut::<usize>(relocation.address);
        // SAFETY: the linker names a word of the image, and both mappings of its target are valid.
        unsafe { pointer.write_volatile(relocation.target.wrapping_add(slide)) };
    }
}

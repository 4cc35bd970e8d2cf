//! Hearing from dyld which images there are. Going through them by index is not safe beside `dlclose`.

use core::ffi::c_void;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::vec::Vec;

use object::macho::{MH_DYLIB_IN_CACHE, MH_DYLINKER, MH_EXECUTE, MachHeader64};
use object::read::macho::MachHeader as _;
use object::{LittleEndian, pod};

use super::kernel::{self, Kernel};
use crate::hosted::os::mach::Mach as _;
use crate::hosted::os::suspend::images::{self, Image};
use crate::hosted::os::unix::file_of;

type Header = MachHeader64<LittleEndian>;

unsafe extern "C" {
    fn _dyld_register_func_for_add_image(call: unsafe extern "C" fn(*const c_void, isize));
    fn _dyld_register_func_for_remove_image(call: unsafe extern "C" fn(*const c_void, isize));
}

/// The Mach-O header at `base`, if there is one.
pub(super) fn header_at(base: usize) -> Option<Header> {
    let mut words = [0_u64; size_of::<Header>() / 8];
    Kernel.read(base, pod::bytes_of_slice_mut(&mut words)).ok()?;
    Header::parse(pod::bytes_of_slice(&words), 0).ok().copied()
}

/// # Safety
/// The image at `base` stays loaded meanwhile, since its name is dyld's.
unsafe fn path_of(base: *const c_void) -> Vec<u8> {
    // SAFETY: the caller vouches for the image.
    let name = unsafe { file_of(base) }.unwrap_or_default().to_bytes();
    let path = std::path::absolute(OsStr::from_bytes(name));
    path.map_or_else(|_| name.to_vec(), |path| path.into_os_string().into_vec())
}

unsafe extern "C" fn on_add(base: *const c_void, _: isize) {
    let is_permanent = header_at(base.addr()).is_some_and(|header| {
        header.filetype(LittleEndian) == MH_EXECUTE
            || header.flags(LittleEndian).contains(MH_DYLIB_IN_CACHE)
    });
    // SAFETY: dyld calls `on_remove` before it unmaps the image.
    unsafe { images::add(|| Image::new(base.expose_provenance(), path_of(base), is_permanent)) };
}

unsafe extern "C" fn on_remove(base: *const c_void, _: isize) {
    images::remove(base.addr());
}

/// Where dyld itself is. It announces every image but its own, in which the first thread starts.
fn find_dyld() -> Option<usize> {
    const LOAD_ADDRESS_OFFSET: usize = 32;
    let mut word = [0; size_of::<usize>()];
    Kernel.read(kernel::dyld_info()? + LOAD_ADDRESS_OFFSET, &mut word).ok()?;
    let base = usize::from_ne_bytes(word);
    (header_at(base)?.filetype(LittleEndian) == MH_DYLINKER).then_some(base)
}

pub(super) fn install() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if INSTALLED.swap(true, SeqCst) {
        return;
    }
    // SAFETY: dyld is never unmapped. The two are plain functions in an image that stays, and the
    // second is called at once for every image that there is already.
    unsafe {
        if let Some(base) = find_dyld() {
            images::add(|| Image::new(base, b"/usr/lib/dyld".to_vec(), true));
        }
        _dyld_register_func_for_remove_image(on_remove);
        _dyld_register_func_for_add_image(on_add);
    }
}

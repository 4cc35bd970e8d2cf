//! Hearing from the loader which images there are.

use core::ffi::{CStr, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use core::{ptr, slice};
use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::vec::Vec;
use std::{io, vec};

use windows_sys::Win32::Foundation::{FreeLibrary, HMODULE, RtlNtStatusToDosError};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleFileNameW,
    GetModuleHandleExA,
};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::image::PeImage;
use super::ntdll::{LdrRegisterDllNotification, Notification};
use crate::hosted::error::Error;
use crate::hosted::os::suspend::images::{self, Image};

const LOADED: u32 = 1;
const UNLOADED: u32 = 2;
const LONGEST_PATH: usize = 32_768;

/// # Safety
/// As for [`Image::new`].
unsafe fn image(module: HMODULE, path: &[u16], is_permanent: bool) -> Image {
    let path = OsString::from_wide(path).into_encoded_bytes();
    // SAFETY: the caller vouches for the module.
    unsafe { Image::new(module.expose_provenance(), path, is_permanent) }
}

/// How a loaded module is found.
#[derive(Clone, Copy)]
enum Module<'a> {
    Program,
    Named(&'a CStr),
    Containing(*const u8),
}

/// Takes a reference to a module, which keeps it loaded; for good if it `is_permanent`.
fn hold(which: Module<'_>, is_permanent: bool) -> Option<Image> {
    let (flags, which) = match which {
        Module::Program => (0, ptr::null()),
        Module::Named(name) => (0, name.as_ptr().cast()),
        Module::Containing(address) => (GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, address),
    };
    let flags = flags | if is_permanent { GET_MODULE_HANDLE_EX_FLAG_PIN } else { 0 };
    let (mut module, mut path) = (ptr::null_mut(), vec![0; LONGEST_PATH]);
    // SAFETY: `which` is null, a name that ends in a zero, or an address that is only looked up.
    // `module` is valid to write, and `path` for its length. The reference keeps the image mapped.
    unsafe {
        if GetModuleHandleExA(flags, which, &mut module) == 0 {
            return None;
        }
        let len = GetModuleFileNameW(module, path.as_mut_ptr(), path.len() as u32);
        Some(image(module, &path[..len as usize], is_permanent))
    }
}

/// A loaded module that is known to stay anyway.
pub(super) fn permanent(name: &CStr) -> Option<Image> {
    hold(Module::Named(name), true)
}

/// The image that holds the profiler. From now on it stays, since the hooks cannot be taken back.
pub(super) fn own() -> Option<Image> {
    hold(Module::Containing(own as *const u8), true)
}

/// The program, the profiler's own image and all that they import. Their tables need no copies.
fn all_permanent() -> Vec<Image> {
    let program = hold(Module::Program, true);
    let (mut waiting, mut found) = (Vec::from_iter(own().into_iter().chain(program)), Vec::new());
    while let Some(image) = waiting.pop() {
        if found.iter().all(|known: &Image| known.base() != image.base()) {
            if let Some(pe) = PeImage::of(&image) {
                waiting.extend(pe.imported_libraries().filter_map(permanent));
            }
            found.push(image);
        }
    }
    found
}

/// Some may have gone by the time this returns.
fn all_modules() -> Vec<HMODULE> {
    let mut modules = vec![ptr::null_mut(); 256];
    // It fails when it meets a change half made.
    for _ in 0..16 {
        let (size, mut needed) = (size_of_val(modules.as_slice()) as u32, 0);
        // SAFETY: `modules` is valid to write for `size` bytes.
        let listed = unsafe {
            K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), size, &mut needed)
        };
        if listed != 0 {
            modules.resize(needed as usize / size_of::<HMODULE>(), ptr::null_mut());
            if needed <= size {
                break;
            }
        }
    }
    modules
}

unsafe extern "system" fn on_change(reason: u32, about: *const Notification, _: *mut c_void) {
    // SAFETY: the loader's description is valid during the call, and it calls again before it
    // unmaps the image.
    unsafe {
        let (base, path) = ((*about).base, &*(*about).path);
        let path = slice::from_raw_parts(path.Buffer, usize::from(path.Length) / 2);
        match reason {
            LOADED => images::add(|| image(base, path, false)),
            UNLOADED => images::remove(base.addr()),
            _ => {}
        }
    }
}

pub(super) fn install() -> Result<(), Error> {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if INSTALLED.load(SeqCst) {
        return Ok(());
    }
    for image in all_permanent() {
        // SAFETY: it is never unmapped.
        unsafe { images::add(|| image) };
    }
    // SAFETY: `on_change` is a plain function in a permanent image, and the cookie is valid to write.
    let status =
        unsafe { LdrRegisterDllNotification(0, on_change, ptr::null_mut(), &mut ptr::null_mut()) };
    if status < 0 {
        // SAFETY: takes a plain number.
        let source = io::Error::from_raw_os_error(unsafe { RtlNtStatusToDosError(status) } as i32);
        return Err(Error::System { operation: "follow the loading of libraries", source });
    }
    INSTALLED.store(true, SeqCst);
    let others = all_modules().into_iter().filter(|module| !module.is_null());
    for image in others.filter_map(|at| hold(Module::Containing(at.cast()), false)) {
        let module = ptr::with_exposed_provenance_mut(image.base());
        // SAFETY: it is held until it is in the list, so its unloading is still to be announced.
        unsafe {
            images::add(|| image);
            FreeLibrary(module);
        }
    }
    Ok(())
}

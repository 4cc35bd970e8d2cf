//! Owning a handle.

use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::HANDLE;

/// # Safety
/// `handle` is null, or open and nobody else's.
pub(super) unsafe fn owned(handle: HANDLE) -> Option<OwnedHandle> {
    // SAFETY: the caller vouches for it.
    (!handle.is_null()).then(|| unsafe { OwnedHandle::from_raw_handle(handle) })
}

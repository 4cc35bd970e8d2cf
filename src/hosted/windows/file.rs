//! The profile's file, and standard error.

use core::ptr;
use std::fs::File;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::PathBuf;
use std::sync::Mutex;
use std::vec::Vec;
use std::{format, io};

use windows_sys::Win32::Foundation::{ERROR_ALREADY_EXISTS, GetLastError};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, GetFileInformationByHandle, WriteFile,
};
use windows_sys::Win32::System::Console::{GetStdHandle, STD_ERROR_HANDLE};
use windows_sys::Win32::System::Threading::CreateEventW;

use super::system::owned;
use crate::hosted::session::lock;

/// An object named after the file that this process is profiling into. A lock on the file itself
/// would keep readers out, and needs rights that an appending handle lacks.
static CLAIM: Mutex<Option<OwnedHandle>> = Mutex::new(None);

/// Takes the file for this process. False if another one is profiling into it.
pub(in crate::hosted) fn claim_file(file: &File) -> bool {
    let mut claim = lock(&CLAIM);
    *claim = None;
    let mut about = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `about` is valid to write.
    if unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut about) } == 0 {
        return true;
    }
    let (volume, high, low) =
        (about.dwVolumeSerialNumber, about.nFileIndexHigh, about.nFileIndexLow);
    let name: Vec<u16> = format!("tickprof-{volume:x}-{high:x}-{low:x}\0").encode_utf16().collect();
    // SAFETY: the name ends in a zero, and the handle is new or null.
    let (event, is_taken) = unsafe {
        let event = CreateEventW(ptr::null(), 0, 0, name.as_ptr());
        (owned(event), GetLastError() == ERROR_ALREADY_EXISTS)
    };
    *claim = event.filter(|_| !is_taken);
    !is_taken
}

pub(in crate::hosted) fn write_to_stderr(bytes: &[u8]) {
    let (len, mut written) = (bytes.len() as u32, 0);
    // SAFETY: `bytes` is valid to read and `written` to write, and the system checks the handle.
    unsafe {
        WriteFile(
            GetStdHandle(STD_ERROR_HANDLE),
            bytes.as_ptr(),
            len,
            &mut written,
            ptr::null_mut(),
        )
    };
}

pub(in crate::hosted) struct OutputFile(File);

impl OutputFile {
    pub(in crate::hosted) fn new(file: File, _: PathBuf) -> Self {
        Self(file)
    }

    pub(in crate::hosted) fn get(&mut self) -> io::Result<&File> {
        Ok(&self.0)
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        *lock(&CLAIM) = None;
    }
}

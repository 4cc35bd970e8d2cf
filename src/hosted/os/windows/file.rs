//! The profile's file, standard error and the last error.

use core::ptr;
use std::boxed::Box;
use std::fs::File;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::sync::Mutex;
use std::vec::Vec;
use std::{format, io};

use windows_sys::Win32::Foundation::{ERROR_ALREADY_EXISTS, GetLastError, SetLastError};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, GetFileInformationByHandle, WriteFile,
};
use windows_sys::Win32::System::Console::{GetStdHandle, STD_ERROR_HANDLE};
use windows_sys::Win32::System::Threading::CreateEventW;

use super::Windows;
use super::handle::owned;
use crate::hosted::capture::lock;
use crate::hosted::os::Process;

/// An object named after the file that this process is profiling into. A lock on the file itself
/// would keep readers out, and needs rights that an appending handle lacks.
static CLAIM: Mutex<Option<OwnedHandle>> = Mutex::new(None);

impl Process for Windows {
    fn claim_file(file: &File) -> bool {
        let mut claim = lock(&CLAIM);
        *claim = None;
        let mut about = BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: the handle is open, and `about` is valid to write.
        if unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut about) } == 0 {
            return true;
        }
        let (volume, high, low) =
            (about.dwVolumeSerialNumber, about.nFileIndexHigh, about.nFileIndexLow);
        let name: Vec<u16> =
            format!("tickprof-{volume:x}-{high:x}-{low:x}\0").encode_utf16().collect();
        // SAFETY: the name ends in a zero, and the handle is new or null.
        let (event, is_taken) = unsafe {
            let event = CreateEventW(ptr::null(), 0, 0, name.as_ptr());
            (owned(event), GetLastError() == ERROR_ALREADY_EXISTS)
        };
        *claim = event.filter(|_| !is_taken);
        !is_taken
    }

    fn keep_file(file: File, _: &Path) -> Box<dyn io::Write + Send> {
        Box::new(ClaimedFile(file))
    }

    fn open_stream(path: &Path) -> io::Result<Box<dyn io::Write + Send>> {
        Ok(Box::new(File::options().write(true).open(path)?))
    }

    fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
        // SAFETY: the last error is the calling thread's own.
        let (before, result) = (unsafe { GetLastError() }, work());
        // SAFETY: as above.
        unsafe { SetLastError(before) };
        result
    }

    fn write_to_stderr(bytes: &[u8]) {
        // SAFETY: `bytes` is valid to read, and the system checks the handle.
        unsafe {
            let handle = GetStdHandle(STD_ERROR_HANDLE);
            WriteFile(handle, bytes.as_ptr(), bytes.len() as u32, &mut 0, ptr::null_mut());
        }
    }
}

/// Gives up the claim when it is dropped.
struct ClaimedFile(File);

impl io::Write for ClaimedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for ClaimedFile {
    fn drop(&mut self) {
        *lock(&CLAIM) = None;
    }
}

//! Getting the file for the dump from `tickprof record`, through its socket.

use core::ffi::c_int;
use core::time::Duration;
use std::boxed::Box;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use super::procfs::is_under_seccomp;
use crate::hosted::os::unix::{KeptFile, is_writable};

/// For a command that does not answer.
const PATIENCE: Duration = Duration::from_secs(2);

/// A filter may kill for making a socket.
pub fn can_borrow(socket: &Path) -> bool {
    is_writable(socket) && !is_under_seccomp()
}

/// Borrows it again if the program closes it.
pub fn keep_borrowed(socket: &Path) -> io::Result<(Box<dyn Write + Send>, u64)> {
    let mut kept: KeptFile = KeptFile::opened_by(socket, borrow)?;
    let length: u64 = kept.get()?.metadata()?.len();
    Ok((Box::new(kept), length))
}

/// The file is open for appending.
pub fn borrow(socket: &Path) -> io::Result<File> {
    #[repr(C)]
    struct Rights(libc::cmsghdr, c_int);

    can_borrow(socket).then_some(()).ok_or(io::ErrorKind::NotConnected)?;
    let stream: UnixStream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut byte: u8 = 0;
    let mut data: libc::iovec = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    // SAFETY: zero is valid for both, and all that the message points at outlives the call, which is
    // told the sizes. A descriptor that comes in it is new, and nobody else has it.
    unsafe {
        let (mut message, mut rights): (libc::msghdr, Rights) = core::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
        (message.msg_control, message.msg_controllen) =
            ((&raw mut rights).cast(), size_of::<Rights>() as _);
        while libc::recvmsg(stream.as_raw_fd(), &mut message, libc::MSG_CMSG_CLOEXEC) < 0 {
            let error: io::Error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(io::Error::other(error));
            }
        }
        let has_file: bool =
            (rights.0.cmsg_level, rights.0.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        has_file
            .then(|| File::from_raw_fd(rights.1))
            .ok_or_else(|| io::Error::other("`record` has given no file"))
    }
}

//! Lending a process the file for its dump, where it cannot make that itself.
//!
//! A sandbox may hide the folder of the dumps, or show it read-only, and in another PID namespace a
//! process does not know the id by which we know it. But it sees the library, so a socket lies beside
//! that. Whoever connects gets a descriptor of its own dump, and no way into any folder.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::Result;
use socket2::{MsgHdr, SockRef};
use tempfile::TempDir;

use super::SOCKET_VARIABLE;
use crate::record::dumps;
use crate::record::system::guard::Guard;

/// Lends until it is dropped, which removes the socket.
pub struct Lender {
    listener: UnixListener,
    _folder: TempDir,
    _guard: Guard,
}

impl Lender {
    pub fn start(command: &mut Command, library: &Path, dumps: &Path) -> Result<Self> {
        // A process that can write to the file with its own namespace's name needs no socket.
        File::create(dumps.join(fs::read_link("/proc/self/ns/pid")?))?;
        let folder: TempDir = tempfile::tempdir_in(library.with_file_name(""))?;
        let guard: Guard = Guard::of_folder(folder.path())?;
        let socket: PathBuf = folder.path().join("socket");
        let listener: UnixListener = UnixListener::bind(&socket)?;
        let (waiting, dumps): (UnixListener, PathBuf) = (listener.try_clone()?, dumps.into());
        thread::Builder::new().spawn(move || {
            // A process that gets nothing says so itself.
            waiting.incoming().map_while(Result::ok).for_each(|stream| _ = lend(&stream, &dumps));
        })?;
        command.env(SOCKET_VARIABLE, socket);
        Ok(Self { listener, _folder: folder, _guard: guard })
    }
}

impl Drop for Lender {
    fn drop(&mut self) {
        // That ends the thread.
        let _ = SockRef::from(&self.listener).shutdown(Shutdown::Both);
    }
}

fn lend(stream: &UnixStream, dumps: &Path) -> io::Result<usize> {
    let file: File =
        File::options().append(true).create(true).open(dumps::path_in(dumps, peer(stream)?))?;
    let rights: [c_int; 3] = [libc::SOL_SOCKET, libc::SCM_RIGHTS, file.as_raw_fd()];
    // A `cmsghdr` and its data.
    let length: usize = size_of::<usize>() + size_of_val(&rights);
    let control: Vec<u8> =
        [&length.to_ne_bytes(), rights.map(c_int::to_ne_bytes).as_flattened()].concat();
    SockRef::from(stream)
        .sendmsg(&MsgHdr::new().with_buffers(&[io::IoSlice::new(b"+")]).with_control(&control), 0)
}

/// The id of the process that has connected, in our own namespace.
fn peer(stream: &UnixStream) -> io::Result<u32> {
    let mut peer: libc::ucred = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size: libc::socklen_t = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` is valid to write, and the call is told its size.
    let result: c_int = unsafe {
        let room: *mut libc::c_void = (&raw mut peer).cast();
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, room, &mut size)
    };
    // Number 0 is of a process that our namespace does not see.
    (result == 0 && peer.pid > 0)
        .then_some(peer.pid.cast_unsigned())
        .ok_or(io::ErrorKind::NotFound.into())
}

//! A go-between for the recorder and QEMU's stub, which can hold a write back or change the answers.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::{fs, thread};

use crate::harness::Guest;

/// Serves one client at `relay`. `on_write` runs before each of its writes goes on to `stub`.
pub fn start(
    guest: &Guest,
    mut on_write: impl FnMut() + Send + 'static,
    mut change: impl FnMut(&[u8]) -> Vec<u8> + Send + 'static,
) {
    let _ = fs::remove_file(guest.path("relay"));
    let (listener, stub) = (UnixListener::bind(guest.path("relay")).unwrap(), guest.path("stub"));
    thread::spawn(move || -> io::Result<()> {
        let (mut client, mut qemu) = (listener.accept()?.0, UnixStream::connect(stub)?);
        let (mut requests, mut to_qemu) = (client.try_clone()?, qemu.try_clone()?);
        thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = requests.read(&mut buffer) {
                on_write();
                to_qemu.write_all(&buffer[..length])?;
            }
            to_qemu.shutdown(Shutdown::Write)
        });
        // All that the socket can hold, so that no packet is split.
        let mut buffer = vec![0; 1 << 20];
        while let length @ 1.. = qemu.read(&mut buffer)? {
            // The client may have gone.
            let _ = client.write_all(&change(&buffer[..length]));
        }
        Ok(())
    });
}

/// Makes QEMU look as one on another host does, by hiding the ids of its threads.
pub fn start_distant(guest: &Guest) {
    // `thread_id` and `thread_di`, which has the same checksum.
    let hide = |text: &[u8]| {
        String::from_utf8_lossy(text).replace("7468726561645f6964", "7468726561645f6469").into()
    };
    start(guest, || {}, hide);
}

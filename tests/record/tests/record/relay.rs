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

/// Replaces each first text of `changes` by the second, in what QEMU's monitor and stub say.
pub fn start_changing(guest: &Guest, changes: &'static [[&str; 2]]) {
    let hex = |text: &str| String::from_iter(text.bytes().map(|byte| format!("{byte:02x}")));
    let change_packet = move |packet: &str| {
        let (body, rest) = packet.split_once('#').unwrap();
        let body = changes
            .iter()
            .fold(body.to_owned(), |all, [from, to]| all.replace(&hex(from), &hex(to)));
        format!("${body}#{:02x}{}", body.bytes().fold(0, u8::wrapping_add), &rest[2..])
    };
    let change = move |text: &[u8]| {
        let mut pieces = str::from_utf8(text).unwrap().split('$');
        let acknowledgements = pieces.next().unwrap().to_owned();
        (acknowledgements + &String::from_iter(pieces.map(change_packet))).into()
    };
    start(guest, || {}, change);
}

/// Makes QEMU look as one on another host does, by hiding the ids of its threads.
pub fn start_distant(guest: &Guest) {
    start_changing(guest, &[["thread_id", "elsewhere"]]);
}

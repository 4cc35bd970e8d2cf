//! `--gdb` on a plain stub. A proxy makes QEMU's look as OpenOCD's or probe-rs's does, on a bad line.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use xtask::guest::command;

use crate::boards::{M3, assert_true_stacks};
use crate::harness::{Guest, Running, STUB, wait_until};
use crate::monitor::Monitor;

const FLASH: Range<u64> = 0..0x4_0000;
const RAM: Range<u64> = 0x2000_0000..0x2001_0000;

#[derive(Clone, Copy)]
struct Server {
    architecture: &'static str,
    map: &'static str,
}

/// All that is not flash is RAM to it.
const OPENOCD: Server = Server {
    architecture: "arm",
    map: r#"<memory-map><memory type="flash" start="0x00000000" length="0x40000"/>
        <memory type="ram" start="0x00040000" length="0xfffc0000"/></memory-map>"#,
};
const PROBE_RS: Server = Server {
    architecture: "armv7",
    map: r#"<?xml version="1.0"?><!DOCTYPE memory-map PUBLIC "+//IDN gnu.org" "map.dtd"><memory-map>
        <memory type="ram" start="0x20000000" length="0x10000"/>\n
        <memory type="rom" start="0x40000000" length="0x100000"/>\n
        <memory type="flash" start="0x0" length="0x40000"/>\n</memory-map>"#,
};

/// What the target has gone through.
#[derive(Default)]
struct Log {
    reads: Vec<Range<u64>>,
    /// When each halt began and ended.
    halts: Vec<Range<Instant>>,
}

struct Peer(BufReader<UnixStream>);

impl Peer {
    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.0.read_exact(&mut byte).map(|()| byte[0])
    }

    fn rest_of_packet(&mut self) -> io::Result<String> {
        let mut body = Vec::new();
        self.0.read_until(b'#', &mut body)?;
        body.pop();
        self.0.read_exact(&mut [0; 2]).map(|()| String::from_utf8(body).unwrap())
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        self.0.get_mut().write_all(text.as_bytes())
    }

    fn send(&mut self, body: &str, error: u8) -> io::Result<()> {
        self.write(&format!("${body}#{:02x}", body.bytes().fold(error, u8::wrapping_add)))
    }

    /// QEMU's next packet.
    fn receive(&mut self) -> io::Result<String> {
        self.0.skip_until(b'$')?;
        self.rest_of_packet().and_then(|packet| self.write("+").map(|()| packet))
    }

    /// Sends a packet to the recorder, which must acknowledge it.
    fn deliver(&mut self, body: &str, is_garbled_first: bool) -> io::Result<()> {
        let runs = body.as_bytes().chunk_by(u8::eq).flat_map(|run| run.chunks(90));
        let body = String::from_iter(runs.map(|run| match run.len() {
            length @ 9.. => format!("{}*{}", run[0] as char, (length as u8 + 28) as char),
            _ => String::from_utf8_lossy(run).into(),
        }));
        for error in (0..=u8::from(is_garbled_first)).rev() {
            self.send(&body, error)?;
            assert_eq!(self.byte()?, [b'+', b'-'][usize::from(error)]);
        }
        Ok(())
    }
}

impl Server {
    /// With `hangs_at`, it stops answering in that halt, until it is asked to resume.
    fn serve(
        self,
        mut client: Peer,
        mut qemu: Peer,
        halts: &AtomicU32,
        hangs_at: u32,
        log: &mut Log,
    ) -> io::Result<()> {
        let (mut halted_at, mut count) = (Some(Instant::now()), 0);
        qemu.receive()?;
        assert_eq!(client.byte()?, b'+');
        loop {
            let request = match client.byte()? {
                b'$' => client.rest_of_packet()?,
                3 => {
                    halted_at = Some(Instant::now());
                    qemu.write("\x03").and_then(|()| qemu.receive())?;
                    client
                        .deliver("O68616c7465640a", false)
                        .and_then(|()| client.deliver("S02", false))?;
                    halts.fetch_add(1, SeqCst);
                    continue;
                }
                _ => continue,
            };
            count += 1;
            let is_hung = halts.load(SeqCst) == hangs_at;
            if count % 23 == 0 && !is_hung {
                client.write("-")?;
                continue;
            } else if request == "c" {
                qemu.send("c", 0)?;
                log.halts.extend(halted_at.take().map(|start| start..Instant::now()));
            }
            client.write("+")?;
            assert!(halted_at.is_some() || request == "c", "{request} came while the target ran");
            let answer = match request.split_at(1) {
                _ if is_hung || request == "c" => continue,
                ("q", "Supported") => {
                    "PacketSize=400;qXfer:features:read+;qXfer:memory-map:read+".into()
                }
                ("q", rest) if rest.starts_with("Xfer:memory-map:read::0,") => {
                    format!("l{}", self.map)
                }
                (kind @ ("g" | "p" | "m" | "q"), rest)
                    if kind != "q" || rest.starts_with("Xfer:features") =>
                {
                    if let ("m", Some((start, length))) = (kind, rest.split_once(',')) {
                        let [start, length] =
                            [start, length].map(|of| u64::from_str_radix(of, 16).unwrap());
                        assert!(2 * length <= 0x400);
                        log.reads.push(start..start + length);
                        client.write("%oocd_keepalive:00#a4")?;
                    }
                    let answer = qemu.send(&request, 0).and_then(|()| qemu.receive())?;
                    answer.replace(
                        "<architecture>arm<",
                        &format!("<architecture>{}<", self.architecture),
                    )
                }
                _ => String::new(),
            };
            client.deliver(&answer, count % 17 == 0)?;
        }
    }
}

struct Bench {
    monitor: Monitor,
    record: Running,
    halts: Arc<AtomicU32>,
    proxy: JoinHandle<Log>,
    _qemu: Running,
    guest: Guest,
}

impl Bench {
    fn start(server: Server, flags: &str, options: &str, hangs_at: u32) -> Self {
        // It may have to be built, and the guest would spin meanwhile.
        testkit::tickprof_path();
        let guest = M3.build(flags);
        let _qemu =
            guest.start("qemu", &mut command(&M3.qemu(&format!("{STUB} {}", Monitor::OPTION))));
        let (monitor, stub) = (Monitor::connect(&guest), guest.path("stub"));
        let (listener, halts) =
            (UnixListener::bind(guest.path("probe")).unwrap(), Arc::new(AtomicU32::new(0)));
        let shared = Arc::clone(&halts);
        let proxy = thread::spawn(move || {
            let peers = [listener.accept().unwrap().0, UnixStream::connect(stub).unwrap()];
            let ([client, qemu], mut log) =
                (peers.map(|of| Peer(BufReader::new(of))), Log::default());
            // It ends when the recorder hangs up.
            _ = server.serve(client, qemu, &shared, hangs_at, &mut log);
            log
        });
        let record = guest.start_record(&format!("--gdb probe {options}"), &[]);
        Self { monitor, record, halts, proxy, _qemu, guest }
    }

    /// Sends `record` a signal after so many halts. The target must then run.
    fn end(mut self, halts: u32, signal: &str) -> (Guest, Log) {
        wait_until("the target has been halted", || {
            self.halts.load(SeqCst) >= halts || self.proxy.is_finished()
        });
        self.record.signal(signal);
        self.record.wait();
        let log = self.proxy.join().unwrap();
        wait_until("the target runs", || self.monitor.is_running());
        (self.guest, log)
    }
}

fn reads_only_memory(log: &Log) {
    let is_in = |read: &Range<u64>, of: Range<u64>| of.start <= read.start && read.end <= of.end;
    assert!(
        log.reads.iter().all(|read| is_in(read, FLASH) || is_in(read, RAM)),
        "{:x?}",
        log.reads
    );
}

#[test]
fn a_plain_stub_gives_whole_stacks_and_leaves_the_target_its_time() {
    // With a true map, the binary is found by its code.
    for (server, options) in [(OPENOCD, "--elf kernel.elf"), (PROBE_RS, "")] {
        let (guest, log) = Bench::start(server, "-g", options, u32::MAX).end(20, "INT");
        assert_true_stacks(&guest.folded(&[]), server.architecture);
        assert_eq!(guest.info()["source"], "stub");
        reads_only_memory(&log);
        for pair in log.halts.windows(2).skip(2) {
            let (stood, period): (Duration, _) =
                (pair[0].end - pair[0].start, pair[1].start - pair[0].start);
            // The proxy may see a halt late, and never early.
            assert!(20 * stood < period, "{stood:?} of {period:?}");
        }
    }
}

#[test]
fn a_stack_pointer_into_a_device_is_not_followed() {
    let flags = "-DSTRAY_STACK=0x4000c100";
    for server in [OPENOCD, PROBE_RS] {
        let (guest, log) = Bench::start(server, flags, "--elf kernel.elf", u32::MAX).end(5, "INT");
        reads_only_memory(&log);
        assert!(guest.folded(&[]).under(&["strays"]) > 0, "{:?}", guest.folded(&[]));
    }
}

#[test]
fn a_recorder_that_is_killed_in_a_halt_leaves_the_target_running() {
    Bench::start(OPENOCD, "", "--elf kernel.elf", 3).end(3, "KILL");
}

#[test]
fn without_a_binary_or_a_true_map_nothing_is_read() {
    let mut bench = Bench::start(OPENOCD, "", "", u32::MAX);
    assert!(!bench.record.wait().success() && bench.guest.read("record.err").contains("add --elf"));
    assert!(bench.proxy.join().unwrap().reads.is_empty());
    wait_until("the target runs", || bench.monitor.is_running());
}

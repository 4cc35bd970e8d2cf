//! Runs a program one instruction at a time under QEMU, through its GDB stub, and keeps the true
//! stack by watching calls and returns.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use object::{Object, ObjectSymbol, SymbolKind};
use tickprof::format::Architecture;

use crate::{Program, Target};

const PATIENCE: Duration = Duration::from_secs(300);
const MOST_STEPS: usize = 50_000;
/// The most bytes that the stub sends at once.
const CHUNK: u64 = 1024;

/// The machine before one instruction.
pub struct Stop {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    /// On 32-bit Arm `fp` is `r7`, and this is `r11`.
    pub other_fp: u64,
    pub link: u64,
    /// Memory from `sp` to the top of the stack.
    pub stack: Vec<u8>,
    /// The true return addresses, leaf first.
    pub callers: Vec<u64>,
}

impl Stop {
    /// The word of its stack at `address`.
    pub(crate) fn word(&self, address: usize, architecture: Architecture) -> Option<usize> {
        let bytes = self.stack.get(address.checked_sub(self.sp as usize)?..)?;
        Some(number(bytes.get(..architecture.word_bytes())?) as usize)
    }
}

/// Every instruction that `program` runs from `root` until it is back in `_start`.
pub fn single_step(target: Target, program: &Program) -> Vec<Stop> {
    let architecture = target.architecture;
    let word = architecture.word_bytes();
    let calls_push = matches!(architecture, Architecture::X86_64 | Architecture::I386);
    let [pc_at, sp_at, fp_at, link_at] = match architecture {
        Architecture::X86_64 => [16, 7, 6, 0],
        Architecture::I386 => [8, 4, 5, 0],
        Architecture::Aarch64 => [32, 31, 29, 30],
        Architecture::Arm | Architecture::CortexM => [15, 13, 7, 14],
        Architecture::LoongArch64 => [33, 3, 22, 1],
        _ => [32, 2, 8, 1],
    };
    let is_arm = pc_at == 15;
    let without_thumb_bit = |address: u64| address & !u64::from(is_arm);
    let object = program.object();
    let functions = object.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    let entries: Vec<u64> = functions.map(|symbol| without_thumb_bit(symbol.address())).collect();
    let switches =
        object.symbols().filter(|of| of.name().is_ok_and(|name| name.contains("thumb1_case")));
    let switches =
        Vec::from_iter(switches.map(|of| of.address() & !1..(of.address() & !1) + of.size()));
    let in_switch = |pc: u64| switches.iter().any(|of| of.contains(&pc));
    let (finished, top) = (program.address("finished"), program.address("stack_top"));

    let mut stub = Stub::start(target, program);
    // Each open call's return address, and the stack pointer that it returns with.
    let mut calls: Vec<(u64, u64)> = Vec::new();
    let (mut stops, mut previous_pc) = (Vec::new(), 0);
    for _ in 0..MOST_STEPS {
        stub.ask("s");
        let registers = unhex(&stub.ask("g"));
        let register = |index: usize| number(&registers[index * word..][..word]);
        let (pc, sp) = (register(pc_at), register(sp_at));
        if pc == finished {
            return stops;
        }
        // A Cortex-M0's `switch` calls a routine that returns to one of the cases.
        let is_switch =
            |&(_, at): &(u64, u64)| at == sp && in_switch(previous_pc) && !in_switch(pc);
        if calls.last().is_some_and(|call| *call == (pc, sp) || is_switch(call)) {
            calls.pop();
        } else if entries.contains(&pc) {
            let call = match calls_push {
                true => (number(&stub.read(sp, sp + word as u64)), sp + word as u64),
                false => (without_thumb_bit(register(link_at)), sp),
            };
            // A jump to a function leaves an older return address, and is no call.
            if (previous_pc + 1..previous_pc + 9).contains(&call.0) && calls.last() != Some(&call) {
                calls.push(call);
            }
        }
        previous_pc = pc;
        if !calls.is_empty() {
            let callers = calls.iter().rev().map(|&(address, _)| address).collect();
            let (fp, link, stack) = (register(fp_at), register(link_at), stub.read(sp, top));
            stops.push(Stop {
                pc,
                sp,
                fp,
                other_fp: if is_arm { register(11) } else { 0 },
                link,
                stack,
                callers,
            });
        }
    }
    panic!("{} did not finish", program.path.display());
}

pub(crate) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

pub(crate) fn unhex(text: &[u8]) -> Vec<u8> {
    let digit = |digit: u8| char::from(digit).to_digit(16).expect("a hex digit") as u8;
    text.as_chunks().0.iter().map(|&[high, low]| digit(high) << 4 | digit(low)).collect()
}

struct Qemu(Child);

impl Drop for Qemu {
    fn drop(&mut self) {
        self.0.kill().expect("the child is ours");
        self.0.wait().expect("the child is ours");
    }
}

pub(crate) struct Stub {
    _qemu: Qemu,
    connection: BufReader<UnixStream>,
}

impl Stub {
    fn start(target: Target, program: &Program) -> Self {
        let socket = program.path.with_extension("socket");
        Self::connect(Command::new(target.qemu).arg("-g").arg(&socket).arg(&program.path), &socket)
    }

    /// Starts a `qemu` that listens at `socket`.
    pub fn connect(qemu: &mut Command, socket: &Path) -> Self {
        let qemu = Qemu(qemu.spawn().expect("`cargo xtask test stacks` installs QEMU"));
        let started = Instant::now();
        let connection = loop {
            match UnixStream::connect(socket) {
                Ok(connection) => break connection,
                Err(error) => {
                    assert!(started.elapsed() < PATIENCE, "QEMU does not listen: {error}")
                }
            }
            sleep(Duration::from_millis(5));
        };
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { _qemu: qemu, connection: BufReader::new(connection) }
    }

    pub fn ask(&mut self, request: &str) -> Vec<u8> {
        let checksum = request.bytes().fold(0, u8::wrapping_add);
        self.connection
            .get_mut()
            .write_all(format!("${request}#{checksum:02x}").as_bytes())
            .unwrap();
        self.connection.skip_until(b'$').unwrap();
        let mut answer = Vec::new();
        self.connection.read_until(b'#', &mut answer).unwrap();
        self.connection.read_exact(&mut [0; 2]).expect("QEMU answers");
        self.connection.get_mut().write_all(b"+").unwrap();
        answer.pop();
        answer
    }

    pub fn read(&mut self, start: u64, end: u64) -> Vec<u8> {
        let starts = (start..end).step_by(CHUNK as usize);
        starts
            .flat_map(|at| unhex(&self.ask(&format!("m{at:x},{:x}", CHUNK.min(end - at)))))
            .collect()
    }
}

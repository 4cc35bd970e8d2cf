//! A whole machine under QEMU, one instruction at a time, as the unwinder sees it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;

use tickprof::Remote;
use tickprof::format::Architecture;
use tickprof_unwind::Memory;
use tickprof_unwind::arch::{Cpu, CpuModel, Registers};
use tickprof_unwind::trap::Space;
use xtask::guest;

use crate::stepper::{Stub, number, unhex};

const BLOCK: u64 = 256;

pub struct Machine {
    stub: RefCell<Stub>,
    model: &'static CpuModel,
    architecture: Architecture,
    numbers: HashMap<String, usize>,
    tables: Cell<[u64; 4]>,
    /// Physical memory, as far as it has been read since the last instruction.
    blocks: RefCell<HashMap<u64, Vec<u8>>>,
}

impl Machine {
    /// Boots `elf`, and lets it run up to `address`.
    pub fn run_to(
        (arch, architecture, model): (xtask::arch::Arch, Architecture, &'static CpuModel),
        elf: &Path,
        address: u64,
    ) -> Self {
        let socket = elf.with_extension("socket");
        let mut qemu = guest::command(&guest::qemu(arch, elf));
        qemu.args(["-S", "-gdb", &format!("unix:{},server=on,wait=off", socket.display())]);
        let mut stub = Stub::connect(
            qemu.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()),
            &socket,
        );
        let mut numbers = HashMap::new();
        add_registers(&mut stub, "target.xml", &mut numbers, &mut 0);
        // By default a step holds interrupts back.
        let (set, clear) = (format!("Z1,{address:x},1"), format!("z1,{address:x},1"));
        for request in [&*set, "c", &clear, "Qqemu.sstep=1", "Qqemu.PhyMemMode:1"] {
            assert!(!stub.ask(request).starts_with(b"E"), "{request}");
        }
        let (tables, blocks) = Default::default();
        Self { stub: stub.into(), model, architecture, numbers, tables, blocks }
    }

    pub fn step(&self) {
        self.stub.borrow_mut().ask("s");
        self.blocks.borrow_mut().clear();
    }

    /// Memory is then read through its page tables.
    pub fn cpu(&self) -> Cpu {
        let ask = |request: &str| unhex(&self.stub.borrow_mut().ask(request));
        let named = |name: &str| Some(number(&ask(&format!("p{:x}", self.numbers.get(name)?))));
        let registers =
            Registers { model: self.model, is_halted: false, general: &ask("g"), named: &named };
        let (cpu, paging) = (self.model.read)(&registers).unwrap();
        self.tables.set(paging.registers);
        cpu
    }

    fn byte(&self, physical: u64) -> Option<u8> {
        // The boards' devices lie elsewhere than their 32 MiB of RAM.
        let start = match self.architecture {
            Architecture::Aarch64 => 0x4000_0000,
            Architecture::Riscv64 | Architecture::Riscv32 => 0x8000_0000,
            _ => 0,
        };
        let block = (physical.wrapping_sub(start) < 32 << 20).then_some(physical & !(BLOCK - 1))?;
        let read = || self.stub.borrow_mut().read(block, block + BLOCK);
        Some(
            self.blocks.borrow_mut().entry(block).or_insert_with(read)[(physical % BLOCK) as usize],
        )
    }
}

impl Memory for Machine {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut entry = |at: u64, bytes: usize| {
            Some(number(&(at..).take(bytes).map(|at| self.byte(at)).collect::<Option<Vec<u8>>>()?))
        };
        let Some(start) =
            Remote::translate(self.architecture, self.tables.get(), address, &mut entry)
        else {
            return 0;
        };
        buffer
            .iter_mut()
            .zip(start..)
            .map_while(|(byte, at)| self.byte(at).map(|read| *byte = read))
            .count()
    }
}

impl Space for Machine {
    fn use_tables(&self, registers: [u64; 4]) {
        self.tables.set(registers);
    }
}

/// From one document of the stub's description, and those that it includes.
fn add_registers(
    stub: &mut Stub,
    name: &str,
    numbers: &mut HashMap<String, usize>,
    next: &mut usize,
) {
    let mut text = String::new();
    loop {
        let answer = stub.ask(&format!("qXfer:features:read:{name}:{:x},7f0", text.len()));
        // Each escaped character takes two bytes.
        text.extend(answer[1..].iter().filter(|&&byte| byte != b'}').map(|&byte| char::from(byte)));
        if answer[0] != b'm' {
            break;
        }
    }
    let outside_comments = text.split("<!--").map(|part| part.rsplit("-->").next().unwrap());
    for tag in outside_comments.flat_map(|part| part.split('<')) {
        let attribute = |name: &str| tag.split_once(&format!(" {name}=\""))?.1.split('"').next();
        if let Some(included) = attribute("href") {
            add_registers(stub, included, numbers, next);
        } else if let Some(name) = attribute("name").filter(|_| tag.starts_with("reg ")) {
            let number = attribute("regnum").map_or(*next, |number| number.parse().unwrap());
            numbers.insert(name.to_owned(), number);
            *next = number + 1;
        }
    }
}

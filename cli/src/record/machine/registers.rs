//! Asking for a CPU's registers, and reading the answers.

use std::collections::HashMap;

use anyhow::anyhow;
use tickprof::format::Architecture;

use super::connection::Fault;
use super::cpu::{Cpu, Privilege, Registers, X86State};
use super::paging::{Paging, SecondStage};
use super::stub::Stub;

/// The longest document of a target description, and the most documents.
const LONGEST_DOCUMENT: usize = 1 << 20;
const MOST_DOCUMENTS: usize = 64;

/// x86_64's DWARF numbers, in the stub's order. Elsewhere the two orders are the same.
const X86_64_NUMBERS: [usize; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// The registers that `g` leaves out. A CPU lacks those of the levels that it does not have.
const AARCH64_OTHERS: &str = "SCTLR SCTLR_EL1 TCR_EL1 TTBR0_EL1 TTBR1_EL1 SCTLR_EL2 TCR_EL2 \
    TTBR0_EL2 TTBR1_EL2 HCR_EL2 VTCR_EL2 VTTBR_EL2 SCTLR_EL3 TCR_EL3 TTBR0_EL3";
const RISCV_OTHERS: &str = "priv mstatus satp hgatp";

#[derive(Clone, Copy)]
struct Place {
    number: u64,
    /// In the answer to `g`, which has the first of them.
    offset: usize,
    bytes: usize,
}

/// How the stub lays out this machine's registers.
pub struct RegisterLayout {
    /// The widest that the CPU can run.
    pub architecture: Architecture,
    places: HashMap<String, Place>,
    /// The registers that `g` leaves out, and the request for each.
    others: Vec<(&'static str, String)>,
}

impl RegisterLayout {
    /// From the stub's target description, since the numbers differ between versions and CPUs.
    pub fn read(stub: &mut Stub) -> Result<Self, Fault> {
        let (mut name, mut places) = (String::new(), HashMap::new());
        let (mut number, mut offset) = (0, 0_usize);
        let mut documents = vec!["target.xml".to_owned()];
        for index in 0..MOST_DOCUMENTS {
            let Some(document) = documents.get(index) else { break };
            // QEMU uses this prefix without declaring it.
            let text = read_document(stub, document)?.replace("<xi:", "<");
            let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
            let xml = roxmltree::Document::parse_with_options(&text, options)
                .map_err(|_| Fault::nonsense("a list of registers", text.as_bytes()))?;
            for node in xml.descendants() {
                let attribute = |name| node.attribute(name).unwrap_or_default();
                match node.tag_name().name() {
                    "architecture" => name = node.text().unwrap_or_default().to_owned(),
                    "include" => documents.push(attribute("href").to_owned()),
                    "reg" => {
                        number = attribute("regnum").parse().unwrap_or(number);
                        let bytes = attribute("bitsize").parse::<u16>().map_or(0, usize::from) / 8;
                        places.insert(attribute("name").into(), Place { number, offset, bytes });
                        (number, offset) = (number.wrapping_add(1), offset + bytes);
                    }
                    _ => {}
                }
            }
        }
        let (architecture, others) = match &*name {
            "i386:x86-64" => (Architecture::X86_64, ""),
            "i386" => (Architecture::I386, ""),
            "aarch64" => (Architecture::Aarch64, AARCH64_OTHERS),
            "riscv:rv64" => (Architecture::Riscv64, RISCV_OTHERS),
            "riscv:rv32" => (Architecture::Riscv32, RISCV_OTHERS),
            _ => {
                return Err(Fault::Failed(anyhow!(
                    "this machine's CPU is `{name}`, and only x86_64, i386, aarch64, riscv64 and \
                     riscv32 can be recorded; choose one with -cpu, or link the profiler in"
                )));
            }
        };
        let request = |name| Some((name, format!("p{:x}", places.get(name)?.number)));
        let others = others.split_whitespace().filter_map(request).collect();
        Ok(Self { architecture, places, others })
    }

    /// For the CPU that the stub calls `thread`. It must have been chosen with `Hg`.
    pub fn requests(&self, thread: &str) -> Vec<String> {
        let others = self.others.iter().map(|(_, request)| request.clone());
        [format!("qThreadExtraInfo,{thread}"), "g".to_owned()].into_iter().chain(others).collect()
    }

    /// Takes the answers to [`Self::requests`].
    pub fn decode(&self, answers: &[Vec<u8>]) -> Result<(Cpu, Paging), Fault> {
        let nonsense = |answer: &[u8]| Fault::nonsense("a CPU's registers", answer);
        let bytes = |answer: &Vec<u8>| hex::decode(answer).map_err(|_| nonsense(answer));
        let is_halted = memchr::memmem::find(&bytes(&answers[0])?, b"halted").is_some();
        let general = bytes(&answers[1])?;
        let named = |name: &str| match self.others.iter().position(|(other, _)| *other == name) {
            // A CPU may refuse one that it does not use.
            Some(index) => hex::decode(&answers[2 + index]).ok().as_deref().map(value),
            None => {
                let Place { offset, bytes, .. } = *self.places.get(name)?;
                general.get(offset..offset + bytes).map(value)
            }
        };
        self.cpu(&general, &named, is_halted).ok_or_else(|| nonsense(&answers[1]))
    }

    fn cpu(&self, general: &[u8], named: Named<'_>, is_halted: bool) -> Option<(Cpu, Paging)> {
        let word = self.architecture.word_bytes();
        let mut registers: Registers = [None; 32];
        for (register, bytes) in registers.iter_mut().zip(general.chunks_exact(word)) {
            *register = Some(value(bytes));
        }
        let (mut architecture, mut x86) = (self.architecture, None);
        let (pc, privilege, is_masked, paging) = match self.architecture {
            Architecture::Aarch64 => {
                let status = named("cpsr")?;
                let is_32_bit = bit(status, 4);
                architecture = if is_32_bit { Architecture::Other } else { architecture };
                let privilege = match status & 0xf {
                    0 => Privilege::User,
                    0xc.. if !is_32_bit => Privilege::Machine,
                    _ => Privilege::Kernel,
                };
                let level = if is_32_bit { (status & 0xf).min(1) } else { status >> 2 & 3 };
                (named("pc")?, privilege, bit(status, 7), aarch64_paging(level, named))
            }
            Architecture::Riscv64 | Architecture::Riscv32 => {
                let level = named("priv")?;
                let (privilege, enabling_bit) = match level & 3 {
                    0 => (Privilege::User, 0),
                    3 => (Privilege::Machine, 3),
                    _ => (Privilege::Kernel, 1),
                };
                let satp = named("satp").filter(|_| privilege != Privilege::Machine).unwrap_or(0);
                let hgatp = named("hgatp").filter(|&hgatp| bit(level, 2) && hgatp != 0);
                let hypervisor = hgatp.map(|hgatp| SecondStage::Riscv { hgatp });
                let paging = Paging { architecture, registers: [satp, 0, 0, 0], hypervisor };
                (named("pc")?, privilege, !bit(named("mstatus")?, enabling_bit), paging)
            }
            _ => {
                let (ip, flags) = (named("rip").or(named("eip"))?, named("eflags")?);
                let (cs, cr0, cr3) = (named("cs")?, named("cr0")?, named("cr3")?);
                let (is_real_mode, is_virtual_8086) = (!bit(cr0, 0), bit(flags, 17));
                let is_16_bit = is_real_mode || is_virtual_8086;
                let is_long = bit(named("efer")?, 10);
                let mode = if is_long { Architecture::X86_64 } else { Architecture::I386 };
                architecture = if is_16_bit { Architecture::Other } else { mode };
                registers = x86_registers(&registers, self.architecture, architecture);
                let (is_paging, has_page_tables) = (bit(cr0, 31), cr3 != 0);
                x86 = Some(X86State { is_real_mode, is_paging, has_page_tables });
                let is_user = cs & 3 == 3 && !is_16_bit;
                let privilege = if is_user { Privilege::User } else { Privilege::Kernel };
                let pc = if is_16_bit { ip.wrapping_add(cs << 4) } else { ip };
                let registers = [cr0, cr3, named("cr4")?, 0];
                let paging = Paging { architecture: mode, registers, hypervisor: None };
                (pc, privilege, !bit(flags, 9), paging)
            }
        };
        let is_masked = is_masked && privilege != Privilege::User;
        Some((Cpu { architecture, pc, registers, privilege, is_halted, is_masked, x86 }, paging))
    }
}

/// Gives a register by its name.
type Named<'a> = &'a dyn Fn(&str) -> Option<u64>;

fn bit(value: u64, number: u32) -> bool {
    value >> number & 1 == 1
}

/// At the exception level `level`.
fn aarch64_paging(level: u64, named: Named<'_>) -> Paging {
    let hcr = named("HCR_EL2").unwrap_or(0);
    // With E2H and TGE, a program's kernel is at EL2.
    let level = if level == 0 && bit(hcr, 34) && bit(hcr, 27) { 2 } else { level.max(1) };
    // Older versions give EL1's SCTLR no level.
    let of_level = |name| named(&format!("{name}_EL{level}")).or_else(|| named(name)).unwrap_or(0);
    let registers = ["SCTLR", "TCR", "TTBR0", "TTBR1"].map(of_level);
    let is_guest = level == 1 && (bit(hcr, 0) || bit(hcr, 12));
    let stage = named("VTCR_EL2").zip(named("VTTBR_EL2")).filter(|_| is_guest);
    let hypervisor = stage.map(|(vtcr, vttbr)| SecondStage::Arm { vtcr, vttbr });
    Paging { architecture: Architecture::Aarch64, registers, hypervisor }
}

/// Numbers the registers of the CPU, given in the stub's order, as the mode that it is in does.
fn x86_registers(given: &Registers, cpu: Architecture, mode: Architecture) -> Registers {
    let numbers: &[usize] = match (cpu, mode) {
        (Architecture::X86_64, Architecture::X86_64) => &X86_64_NUMBERS,
        (Architecture::X86_64, _) => &[0, 3, 1, 2, 6, 7, 5, 4],
        _ => &[0, 1, 2, 3, 4, 5, 6, 7],
    };
    let mut registers = [None; 32];
    numbers.iter().zip(given).for_each(|(&number, &value)| registers[number] = value);
    registers
}

/// Little-endian, as all these machines are.
fn value(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn read_document(stub: &mut Stub, name: &str) -> Result<String, Fault> {
    let mut text = Vec::new();
    loop {
        let answer = stub.ask_one(&format!("qXfer:features:read:{name}:{:x},7f0", text.len()))?;
        let (more, part) = match &answer[..] {
            [b'm', part @ ..] if !part.is_empty() && text.len() < LONGEST_DOCUMENT => (true, part),
            [b'l', part @ ..] => (false, part),
            _ => return Err(Fault::nonsense("a list of registers", &answer)),
        };
        // The protocol's own characters come as `}` and the character with bit 5 turned over.
        let mut bytes = part.iter().copied();
        while let Some(byte) = bytes.next() {
            text.push(if byte == b'}' { bytes.next().unwrap_or_default() ^ 0x20 } else { byte });
        }
        if !more {
            return Ok(String::from_utf8_lossy(&text).into_owned());
        }
    }
}

//! All that is known of each architecture, one file to each. Registers have their DWARF numbers.

#[cfg(feature = "aarch64")]
pub mod aarch64;
#[cfg(feature = "arm")]
pub mod arm;
mod cpu;
#[cfg(feature = "loongarch")]
pub mod loongarch;
mod opcodes;
#[cfg(feature = "riscv")]
pub mod riscv;
#[cfg(feature = "x86")]
pub mod x86;

pub use self::cpu::{Cpu, CpuModel, Paging, Privilege, Registers, SecondStage, X86State};
pub use self::opcodes::Opcodes;
use crate::code::{Control, Instruction};
use crate::trap::Kind;
use crate::{Frame, Memory, Step};

pub struct Arch {
    pub name: &'static str,
    /// Those of one family run the same binaries, and count as equal.
    pub(crate) family: &'static str,
    /// Bytes in an address.
    pub word: u64,
    /// How many general registers there are, with the return address.
    pub registers: u8,
    pub sp: u8,
    pub fp: u8,
    /// The frame pointer of the family's other instruction set.
    pub other_fp: Option<u8>,
    pub return_address: u8,
    /// Whether that is a real register. Otherwise a call pushes the address.
    pub has_link: bool,
    /// Whether its upper bits may hold a signature.
    pub signs_addresses: bool,
    /// The low bits of a return address that say which instruction set it returns to.
    pub(crate) mode_bits: u64,
    /// What functions save for their callers, on any system. The return address comes first.
    pub(crate) saved: &'static [u8],
    /// Where a frame record starts, from the frame pointer. It holds the caller's, then the link.
    pub record: i64,
    pub(crate) signal_frame: Option<SignalFrame>,
    pub(crate) hardware_frame: Option<&'static HardwareFrame>,

    /// Instructions start at multiples of this.
    pub alignment: u64,
    /// The lengths that a call can have, the likeliest first.
    pub(crate) call_lengths: &'static [u64],
    /// A quick test that every direct call passes.
    pub(crate) may_be_call: fn(&[u8]) -> bool,
    /// Takes the instruction's bytes and its address.
    pub(crate) decode: fn(&[u8], u64) -> Option<Instruction>,
    /// Its text. Where a direct jump or call leads must be the last word.
    #[cfg(feature = "print")]
    pub(crate) print: fn(&[u8]) -> Option<String>,
    /// The length and the number of the system call instruction that these bytes end in.
    pub system_call_before: fn([u8; 4]) -> Option<(u64, u8)>,
    /// Whether a CPU that sleeps also wakes with interrupts off.
    pub wakes_masked: bool,
    /// Whether interrupts come on one instruction late.
    pub(crate) unmasks_late: bool,
}

/// For a CPU that calls its handlers as ordinary functions, and itself saves what they may change.
pub(crate) struct HardwareFrame {
    /// Takes a frame that has been returned to, and goes on if its address is the code for such a return.
    pub interrupted: fn(&Frame, &dyn Memory) -> Option<Step>,
    /// That of the trap which a frame is part of the handling of, if it is.
    pub kind: fn(&Frame) -> Option<Kind>,
}

/// What Linux leaves on the stack for a signal handler.
#[derive(Clone, Copy)]
pub(crate) struct SignalFrame {
    /// The code that the handler returns to.
    pub way_back: &'static [u8],
    /// How far above the stack pointer the interrupted registers then lie.
    pub offset: i64,
    /// Their order. The program counter follows.
    pub registers: &'static [u8],
}

impl Arch {
    /// `address + offset`, wrapping as the machine's words do.
    #[inline]
    pub fn add(&self, address: u64, offset: i64) -> u64 {
        address.wrapping_add_signed(offset) & u64::MAX >> (64 - 8 * self.word)
    }

    /// A pointer to this instruction set's code at `address`. That of Thumb code is odd.
    pub(crate) fn with_mode(&self, address: u64) -> u64 {
        address | u64::from(self.other_fp.is_some_and(|of_arm| self.fp < of_arm))
    }

    /// Whether `bytes` are an instruction that waits for an interrupt or an event.
    pub fn is_wait(&self, bytes: &[u8]) -> bool {
        let found = (self.decode)(bytes, 0);
        found.is_some_and(|it| it.control == Control::Halt && usize::from(it.length) == bytes.len())
    }

    /// How many bytes a call puts on the stack.
    pub(crate) fn pushed_by_call(&self) -> i64 {
        if self.has_link { 0 } else { self.word as i64 }
    }
}

impl PartialEq for Arch {
    fn eq(&self, other: &Self) -> bool {
        self.family == other.family
    }
}

impl std::fmt::Debug for Arch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

#[cfg(all(test, feature = "aarch64", feature = "riscv", feature = "x86"))]
mod tests {
    use super::*;

    #[test]
    #[cfg(feature = "print")]
    fn instructions_print_as_assemblers_write_them() {
        let cases: [(&Arch, &[u8], &str); _] = [
            (x86::X86_64, b"\x48\x8b\x47\x08", "mov rax, qword [rdi + 0x8]"),
            (x86::I386, b"\x40", "inc eax"),
            (aarch64::AARCH64, &0x9100_0420_u32.to_le_bytes(), "add x0, x1, #0x1"),
            (riscv::RISCV64, &0x0081_3503_u32.to_le_bytes(), "ld a0, 8(sp)"),
            (riscv::RISCV64, &0x02b5_0db3_u32.to_le_bytes(), "mul s11, a0, a1"),
            (riscv::RISCV32, &0x00b5_4533_u32.to_le_bytes(), "xor a0, a0, a1"),
            (riscv::RISCV32, b"\x82\x80", "ret"),
            (riscv::RISCV64, b"\x02\x16", "slli a2, a2, 32"),
            (riscv::RISCV64, b"\x6d\x8d", "and a0, a0, a1"),
            (riscv::RISCV64, &0x1805_1073_u32.to_le_bytes(), "csrw satp, a0"),
            (riscv::RISCV64, &0x0cf4_a7af_u32.to_le_bytes(), "amoswap.w.aq a5, a5, (s1)"),
            (arm::ARM, &0xe1a0_0001_u32.to_le_bytes(), "mov r0, r1"),
            (arm::ARM, &0xe320_f003_u32.to_le_bytes(), "wfi"),
            (arm::CORTEX_M, b"\xef\xf3\x09\x80", "mrs r0, psp"),
            (arm::CORTEX_M, b"\x70\x47", "bx lr"),
            (arm::CORTEX_M, b"\x7c\xee\x0d\x2a", "vadd.f32 s5, s24, s26"),
            (arm::CORTEX_M, b"\xf1\xee\x10\xfa", "vmrs APSR_nzcv, fpscr"),
            (arm::ARM, &0xbd2d_0b0e_u32.to_le_bytes(), "vpushlt {d0-d6}"),
            (arm::ARM, &0xed91_bb58_u32.to_le_bytes(), "vldr d11, [r1, #352]"),
            (arm::ARM, &0xeebe_6a00_u32.to_le_bytes(), "vmov.f32 s12, #-0.5"),
            (loongarch::LOONGARCH64, &0x0101_0195_u32.to_le_bytes(), "fadd.d $ft13, $ft4, $fa0"),
            (
                loongarch::LOONGARCH64,
                &0x0c21_1d44_u32.to_le_bytes(),
                "fcmp.clt.d $fcc4, $ft2, $fa7",
            ),
            (loongarch::LOONGARCH64, &0x02ff_c063_u32.to_le_bytes(), "addi.d $sp, $sp, -16"),
            (loongarch::LOONGARCH64, &0x5800_0885_u32.to_le_bytes(), "beq $a0, $a1, 8"),
        ];
        for (arch, bytes, text) in cases {
            assert_eq!((arch.print)(bytes).as_deref(), Some(text));
        }
    }

    #[test]
    fn every_instruction_that_waits_is_known_and_its_neighbours_are_not() {
        // `hlt`, `mwait`, `mwaitx`, `umwait` and `tpause`; `monitor` and `pause`.
        let waits: [&[u8]; 5] =
            [b"\xf4", b"\x0f\x01\xc9", b"\x0f\x01\xfb", b"\xf2\x0f\xae\xf1", b"\x66\x0f\xae\xf1"];
        for arch in [x86::X86_64, x86::I386] {
            assert_eq!(waits.map(|bytes| arch.is_wait(bytes)), [true; 5]);
            assert!(!arch.is_wait(b"\x0f\x01\xc8") && !arch.is_wait(b"\xf3\x90"));
        }
        let check = |arch: &Arch, waits: &[u32], others: &[u32]| {
            assert!(waits.iter().all(|word| arch.is_wait(&word.to_le_bytes())));
            assert!(!others.iter().any(|word| arch.is_wait(&word.to_le_bytes())));
        };
        // `wfe`, `wfi`, `wfet` and `wfit`; `yield` and `sev`.
        let waits = [0xd503_205f, 0xd503_207f, 0xd503_1001, 0xd503_103e];
        check(aarch64::AARCH64, &waits, &[0xd503_203f, 0xd503_209f]);
        // `wfi`, `wrs.nto` and `wrs.sto`; `ecall` and `pause`.
        check(riscv::RISCV32, &[0x1050_0073, 0x00d0_0073, 0x01d0_0073], &[0x73, 0x0100_000f]);
        // `wfe`, `wfi` and Armv6's; `yield`. Then `idle` and `ertn`.
        check(arm::ARM, &[0xe320_f002, 0xe320_f003, 0xee07_0f90], &[0xe320_f001]);
        check(loongarch::LOONGARCH64, &[0x0648_8000], &[0x0648_3800]);
        assert!(arm::THUMB.is_wait(b"\x30\xbf") && !arm::THUMB.is_wait(b"\x10\xbf"));
    }
}

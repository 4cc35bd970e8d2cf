//! Building and booting the C kernel.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use testkit::{Folded, repository, tickprof_json};
use xtask::arch::Arch;
use xtask::gcc::tool;
use xtask::qemu::Machine;
use xtask::shell::{Run, target_dir};

/// An architecture and a C ABI.
#[derive(Clone, Copy, Debug)]
pub struct Abi {
    pub arch: Arch,
    pub triple: &'static str,
    flags: &'static str,
    load_address: u64,
}

pub const X86_64: Abi = Abi {
    arch: Arch::X86_64,
    triple: Arch::X86_64.triple(),
    flags: "-mno-red-zone -mgeneral-regs-only",
    load_address: 0x10_0000,
};
pub const AARCH64: Abi = Abi {
    arch: Arch::Aarch64,
    triple: Arch::Aarch64.triple(),
    flags: "-mgeneral-regs-only -mstrict-align",
    load_address: 0x4020_0000,
};
pub const RISCV64_LP64: Abi = Abi {
    arch: Arch::Riscv64,
    triple: Arch::Riscv64.triple(),
    flags: "-march=rv64imac_zicsr -mabi=lp64 -mcmodel=medany",
    load_address: 0x8000_0000,
};
pub const RISCV64_LP64D: Abi = Abi {
    triple: "riscv64gc-unknown-none-elf",
    flags: "-march=rv64gc -mabi=lp64d -mcmodel=medany",
    ..RISCV64_LP64
};
pub const RISCV64_UNDER_SBI: Abi = Abi { load_address: 0x8020_0000, ..RISCV64_LP64 };
pub const I386: Abi = Abi {
    arch: Arch::I386,
    triple: Arch::I386.triple(),
    flags: "-m32 -mgeneral-regs-only",
    ..X86_64
};
pub const RISCV32: Abi = Abi {
    arch: Arch::Riscv32,
    triple: Arch::Riscv32.triple(),
    flags: "-march=rv32imac_zicsr -mabi=ilp32 -mcmodel=medany",
    ..RISCV64_LP64
};
pub const ABIS: [Abi; 6] = [X86_64, AARCH64, RISCV64_LP64, RISCV64_LP64D, I386, RISCV32];

impl Abi {
    /// The folder with `libtickprof.a` and `tickprof.h`.
    pub fn library(self) -> PathBuf {
        xtask::capi::build(Some(self.triple)).unwrap()
    }

    /// Builds `scenarios/<scenario>.c` into a kernel with the macros `defines`, and boots it.
    pub fn boot(self, scenario: &str, defines: &[&str]) -> Booted {
        self.boot_with_header(None, scenario, defines)
    }

    /// The same, with the `tickprof.h` in the folder `header` if one is given.
    pub fn boot_with_header(
        self,
        header: Option<&Path>,
        scenario: &str,
        defines: &[&str],
    ) -> Booted {
        let elf = self.build(header, scenario, defines);
        let log = elf.with_file_name("serial.log");
        let machine = Machine::new(self.arch, &elf, &log).icount(5);
        if defines.contains(&"UNDER_SBI") { machine } else { machine.without_firmware() }
            .run()
            .unwrap();
        let text = fs::read_to_string(&log).unwrap();
        assert!(!text.contains("panic: "), "{:?}", text.lines().last());
        Booted { elf: elf.to_str().unwrap().into(), log, text }
    }

    /// Only builds it, and returns its ELF.
    pub fn build(self, header: Option<&Path>, scenario: &str, defines: &[&str]) -> PathBuf {
        let name = [&[scenario], defines].concat().join("-");
        let folder = target_dir(format!("capi-tests/{}/{name}", self.triple)).unwrap();
        crate::guide::extract(&folder);
        let (elf, library) = (folder.join("kernel.elf"), self.library());
        let (arch, load_address) = (self.arch, self.load_address);
        let files = if arch.wide() == Arch::Riscv64 { "riscv".into() } else { arch.to_string() };

        // As most C kernels are built: no standard headers, no libgcc, and no --gc-sections.
        let arguments = format!(
            "kernel.c scenarios/{scenario}.c arch/{files}.c arch/{files}.S -I. -std=gnu11 -O2 -g -Wall -Werror \
             -fno-omit-frame-pointer -fno-builtin -fno-pie -fno-stack-protector -nostdinc -nostdlib -static \
             -DRAM_START={load_address:#x}ul -Wl,--build-id=none,--defsym=load_address={load_address:#x} -T kernel.ld {}",
            self.flags
        );
        let mut gcc = tool(arch, "gcc");
        gcc.current_dir(repository().join("tests/capi/kernel")).args(arguments.split_whitespace());
        gcc.args(defines.iter().map(|name| format!("-D{name}")));
        gcc.arg("-I")
            .arg(&folder)
            .arg("-I")
            .arg(header.unwrap_or(&library))
            .arg(library.join("libtickprof.a"));
        gcc.arg("-o").arg(&elf).read().unwrap();
        elf
    }
}

pub struct Booted {
    pub elf: String,
    pub log: PathBuf,
    pub text: String,
}

impl Booted {
    pub fn folded(&self, options: &[&str]) -> Folded {
        Folded::export(&self.log, &[&["--elf", &self.elf], options].concat())
    }

    pub fn json(&self, command: &str) -> Value {
        let elf =
            ["--elf", &self.elf].into_iter().filter(|_| !["info", "events"].contains(&command));
        tickprof_json([command, "--json", self.log.to_str().unwrap()].into_iter().chain(elf))
    }

    pub fn warnings(&self) -> Vec<String> {
        let warnings = self.json("report")["warnings"].as_array().unwrap().clone();
        warnings.iter().map(|warning| warning["kind"].as_str().unwrap().into()).collect()
    }
}

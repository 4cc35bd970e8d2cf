//! Building the programs in `programs/`, and finding things in them.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use tempfile::TempDir;
use tickprof::format::{Architecture, Header};
use xtask::arch::Arch;

use crate::{Dump, Resolved};

/// Runs a tool, which must succeed.
#[track_caller]
pub fn run(command: &mut Command) {
    testkit::run_within(command, Duration::from_secs(900)).succeeded();
}

/// Clang and LLD, for every system.
pub fn zig() -> Command {
    xtask::gcc::zig().unwrap()
}

#[derive(Clone, Copy, Debug)]
enum Toolchain {
    Gcc(Arch),
    Arm,
    Zig,
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub architecture: Architecture,
    toolchain: Toolchain,
    gcc_flags: &'static str,
    rust: &'static str,
    pub qemu: &'static str,
}

impl Target {
    pub const X86_64: Self = Self {
        architecture: Architecture::X86_64,
        toolchain: Toolchain::Gcc(Arch::X86_64),
        gcc_flags: "-m64",
        rust: Arch::X86_64.triple(),
        qemu: "qemu-x86_64",
    };
    pub const I386: Self = Self {
        architecture: Architecture::I386,
        gcc_flags: "-m32",
        rust: "i686-unknown-linux-gnu",
        qemu: "qemu-i386",
        ..Self::X86_64
    };
    pub const AARCH64: Self = Self {
        architecture: Architecture::Aarch64,
        toolchain: Toolchain::Gcc(Arch::Aarch64),
        gcc_flags: "",
        rust: Arch::Aarch64.triple(),
        qemu: "qemu-aarch64",
    };
    pub const RISCV64: Self = Self {
        architecture: Architecture::Riscv64,
        toolchain: Toolchain::Gcc(Arch::Riscv64),
        gcc_flags: "-march=rv64imac_zicsr -mabi=lp64 -mcmodel=medany -mno-relax",
        rust: Arch::Riscv64.triple(),
        qemu: "qemu-riscv64",
    };
    pub const RISCV32: Self = Self {
        architecture: Architecture::Riscv32,
        gcc_flags: "-march=rv32imac_zicsr -mabi=ilp32 -mno-relax",
        rust: "riscv32imac-unknown-none-elf",
        qemu: "qemu-riscv32",
        ..Self::RISCV64
    };
    pub const ARM: Self = Self {
        architecture: Architecture::Arm,
        toolchain: Toolchain::Arm,
        gcc_flags: "-march=armv7-a -marm",
        rust: "armv7a-none-eabi",
        qemu: "qemu-arm",
    };
    pub const THUMB: Self =
        Self { gcc_flags: "-march=armv7-a -mthumb", rust: "thumbv7m-none-eabi", ..Self::ARM };
    /// What a Cortex-M0 runs.
    pub const THUMB1: Self = Self {
        architecture: Architecture::CortexM,
        gcc_flags: "-march=armv6s-m -mthumb",
        rust: "thumbv6m-none-eabi",
        ..Self::ARM
    };
    pub const LOONGARCH64: Self = Self {
        architecture: Architecture::LoongArch64,
        toolchain: Toolchain::Zig,
        gcc_flags: "-Dnoipa=noinline",
        rust: "loongarch64-unknown-none-softfloat",
        qemu: "qemu-loongarch64",
    };

    pub fn tool(self, name: &str) -> Command {
        match self.toolchain {
            Toolchain::Gcc(arch) => xtask::gcc::tool(arch, name),
            Toolchain::Arm => xtask::gcc::arm_tool(name),
            Toolchain::Zig => xtask::gcc::loongarch_compiler().unwrap(),
        }
    }
}

/// A directory to build in, which holds a copy of `programs/`.
pub struct BuildFolder(TempDir);

impl Default for BuildFolder {
    fn default() -> Self {
        let directory = TempDir::new().expect("a temporary directory");
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs");
        for entry in fs::read_dir(programs).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), directory.path().join(entry.file_name())).unwrap();
        }
        Self(directory)
    }
}

impl BuildFolder {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Runs `tool` here, with `arguments` split at spaces.
    #[track_caller]
    pub fn run(&self, mut tool: Command, arguments: &str) {
        run(tool.current_dir(self.0.path()).args(arguments.split_whitespace()));
    }

    /// Runs GCC as for a kernel: no C library, and no build id.
    #[track_caller]
    pub fn gcc(&self, target: Target, arguments: &str) {
        let common =
            "-ffreestanding -nostdlib -static -fno-pie -fno-stack-protector -Wl,--build-id=none";
        self.run(target.tool("gcc"), &format!("{common} {} {arguments}", target.gcc_flags));
    }

    /// Links `start.S` with the sources in `arguments`.
    #[track_caller]
    pub fn kernel(&self, target: Target, name: &str, arguments: &str) -> Program {
        // A Cortex-M0's `switch` calls a routine of the compiler's.
        let library = if matches!(target.toolchain, Toolchain::Arm) { "-lgcc" } else { "" };
        self.gcc(target, &format!("start.S {arguments} {library} -o {name}"));
        self.program(name)
    }

    #[track_caller]
    pub fn rust_kernel(&self, target: Target, name: &str, flags: &str) -> Program {
        self.gcc(target, "-c start.S");
        let common = "walked.rs --edition 2024 -C relocation-model=static -C link-arg=start.o";
        let keep = "-C link-arg=--undefined=anchor";
        self.run(
            Command::new("rustc"),
            &format!("{common} {keep} --target {} {flags} -o {name}", target.rust),
        );
        self.program(name)
    }

    pub fn program(&self, name: &str) -> Program {
        let path = self.path(name);
        Program { bytes: fs::read(&path).expect("the program was built"), path }
    }
}

pub struct Program {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl Program {
    pub fn object(&self) -> object::File<'_> {
        object::File::parse(&*self.bytes).expect("a binary")
    }

    /// The addresses of the symbol `name`.
    #[track_caller]
    pub fn symbol(&self, name: &str) -> Range<u64> {
        let object = self.object();
        let symbol = object.symbol_by_name(name).unwrap_or_else(|| panic!("no symbol {name}"));
        symbol.address()..symbol.address() + symbol.size()
    }

    #[track_caller]
    pub fn address(&self, name: &str) -> u64 {
        self.symbol(name).start
    }

    /// The addresses of the section `name`, which are none if it is missing.
    pub fn section(&self, name: &str) -> Range<u64> {
        let object = self.object();
        let section = object.section_by_name(name);
        section.map_or(0..0, |section| section.address()..section.address() + section.size())
    }

    /// The frames at each of `addresses`, which are the file's own.
    #[track_caller]
    pub fn frames(&self, addresses: impl IntoIterator<Item = u64>) -> Resolved {
        Dump::default().pcs(addresses).resolve(&[&self.path])
    }

    /// The addresses that an ELF loads.
    pub fn extent(&self) -> Range<u64> {
        let object = self.object();
        let start = object.segments().map(|segment| segment.address()).min();
        let end = object.segments().map(|segment| segment.address() + segment.size()).max();
        start.unwrap()..end.unwrap()
    }

    /// The header that this program would dump, loaded `bias` above its own addresses.
    pub fn header(&self, target: Target, bias: u64) -> Header<'static> {
        Header {
            architecture: target.architecture,
            anchor: self.address("anchor").wrapping_add(bias),
            landmark: self.address("tickprof_landmark").wrapping_add(bias),
            ..Header::default()
        }
    }
}

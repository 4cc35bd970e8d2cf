//! The C kernel of `tests/record/guest`, which has no profiler in it, and the QEMU that boots it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::arch::Arch;
use crate::gcc;
use crate::shell::{Run, repository};

/// Flags that leave each way of finding a caller as the only one.
pub const EH_FRAME: &str = "-fasynchronous-unwind-tables -fomit-frame-pointer";
pub const DEBUG_FRAME: &str =
    "-g -fno-asynchronous-unwind-tables -fno-unwind-tables -fomit-frame-pointer";
pub const FRAME_POINTERS: &str =
    "-fno-asynchronous-unwind-tables -fno-unwind-tables -fno-omit-frame-pointer";
pub const CODE_ALONE: &str =
    "-fno-asynchronous-unwind-tables -fno-unwind-tables -fomit-frame-pointer";

pub const fn load_address(arch: Arch) -> u64 {
    match arch {
        Arch::X86_64 | Arch::I386 => 0x10_0000,
        Arch::Aarch64 => 0x4020_0000,
        Arch::Riscv64 | Arch::Riscv32 => 0x8000_0000,
    }
}

/// Builds the kernel that runs the function `scenario`, as `elf`.
pub fn kernel(arch: Arch, scenario: &str, flags: &str, elf: &Path) -> Result<()> {
    let flags = format!("-DSCENARIO={scenario} {flags}");
    build(arch, &["start.S", "kernel.c"], &flags, load_address(arch), elf)
}

/// Builds the user program `name` in `folder`, with the flat copy that the kernel takes in.
pub fn program(arch: Arch, name: &str, turns: u32, address: u64, folder: &Path) -> Result<PathBuf> {
    let elf = folder.join(name);
    build(
        arch,
        &["program.c"],
        &format!("-DNAME={name} -DTURNS={turns} {EH_FRAME}"),
        address,
        &elf,
    )?;
    flatten(arch, &elf)?;
    Ok(elf)
}

/// Builds `kernel.elf`, which takes traps of every kind, and its program `caller`, in `folder`.
/// `flags` give `STIRS`, the length of each piece of work.
pub fn with_traps(arch: Arch, flags: &str, folder: &Path) -> Result<[PathBuf; 2]> {
    let [kernel, program] = ["kernel.elf", "caller"].map(|name| folder.join(name));
    // Only there has a program page tables of its own.
    let is_riscv = matches!(arch, Arch::Riscv64 | Arch::Riscv32);
    let address = if is_riscv { 0 } else { load_address(arch) } + 0x40_0000;
    // The helpers of `-msave-restore` are in a library, which GCC finds by these exact options.
    let helpers = match arch {
        Arch::Riscv64 => {
            "-march=rv64imac -misa-spec=2.2 -Wl,-u,__riscv_save_0,-u,__riscv_restore_0 -lgcc"
        }
        Arch::Riscv32 => {
            "-march=rv32imac -misa-spec=2.2 -Wl,-u,__riscv_save_0,-u,__riscv_restore_0 -lgcc"
        }
        _ => "",
    };
    let flags = format!("{flags} {helpers} -DPROGRAM={address:#x}");
    build(arch, &["caller.c"], &flags, address, &program)?;
    flatten(arch, &program)?;
    build(arch, &["traps.S", "traps.c"], &flags, load_address(arch), &kernel)?;
    Ok([kernel, program])
}

/// Makes the copy of a program's code that a kernel takes in.
fn flatten(arch: Arch, elf: &Path) -> Result<()> {
    let mut objcopy = gcc::tool(arch, "objcopy");
    objcopy.args(["-Obinary", "-j.text"]).arg(elf).arg(elf.with_extension("bin")).read().map(drop)
}

/// Builds a module of the kernel, as the relocatable file `elf`.
pub fn module(arch: Arch, flags: &str, elf: &Path) -> Result<()> {
    build(arch, &["module.c"], &format!("-c {flags}"), 0, elf)
}

/// `flags` come last, so they can move it elsewhere than `address`.
pub fn build(arch: Arch, files: &[&str], flags: &str, address: u64, elf: &Path) -> Result<()> {
    let sources = repository().join("tests/record/guest");
    let own = match arch {
        Arch::X86_64 => "-mno-red-zone -mgeneral-regs-only -fno-pie",
        Arch::I386 => "-m32 -mgeneral-regs-only -fno-pie",
        Arch::Aarch64 => "-mgeneral-regs-only -mstrict-align -fno-pie",
        Arch::Riscv64 => "-march=rv64imac_zicsr -mabi=lp64 -mcmodel=medany",
        Arch::Riscv32 => "-march=rv32imac_zicsr -mabi=ilp32 -mcmodel=medany",
    };
    let common = "-O2 -Wall -Werror -ffreestanding -nostdlib -static -no-pie -fno-stack-protector \
                  -fno-toplevel-reorder -Wl,--build-id=none,--no-warn-rwx-segments";
    let all = format!("{common} {own} -Wl,--defsym=load_address={address:#x} {flags}");
    let mut compile = gcc::tool(arch, "gcc");
    compile.current_dir(elf.parent().unwrap_or(Path::new("."))).args(all.split_whitespace());
    compile
        .arg("-T")
        .arg(sources.join("guest.ld"))
        .args(files.iter().map(|file| sources.join(file)));
    compile.arg("-o").arg(elf).read().map(drop)
}

/// The words of a command that boots `elf`, with the console on standard input and output.
pub fn qemu(arch: Arch, elf: &Path) -> Vec<String> {
    let board = match arch {
        Arch::X86_64 | Arch::I386 => {
            "-machine pc -cpu max -device isa-debug-exit,iobase=0xf4,iosize=4"
        }
        Arch::Aarch64 => "-machine virt -cpu max,pauth-impdef=on -semihosting",
        Arch::Riscv64 | Arch::Riscv32 => "-machine virt -bios none",
    };
    let line = format!(
        "qemu-system-{arch} -nodefaults -display none -serial stdio -m 32M {board} -kernel"
    );
    line.split(' ').map(String::from).chain([elf.display().to_string()]).collect()
}

/// The command of `words`.
pub fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

//! Code whose address does not say what it is: in a segment, behind a hypervisor, or loaded by UEFI.

use std::fs;
use std::process::Command;

use xtask::arch::Arch;
use xtask::gcc;
use xtask::guest::{self, CODE_ALONE, EH_FRAME};
use xtask::shell::{Run, repository};

use crate::harness::Guest;

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

/// Builds `files` as `name`, and returns its flat image.
fn image(guest: &Guest, files: &[&str], flags: &str, address: u64, name: &str) -> Vec<u8> {
    guest::build(guest.arch, files, flags, address, &guest.path(name)).unwrap();
    let mut objcopy = gcc::tool(guest.arch, "objcopy");
    objcopy.current_dir(guest.path("")).args(["-Obinary", name, "image"]).read().unwrap();
    fs::read(guest.path("image")).unwrap()
}

#[test]
fn a_kernel_in_a_segment_has_names_and_callers_in_32_bits_and_in_16() {
    let in_c = ["_start", "kernel_main", "split", "batch", "stir"];
    for (bits, flags, whole) in [
        (32, EH_FRAME, &in_c[..]),
        (16, CODE_ALONE, &in_c),
        (16, "-DNARROW", &["_start", "split", "batch", "stir"]),
    ] {
        let guest = Guest::empty(Arch::I386);
        let sector = image(&guest, &["segments.S"], &format!("-DBITS={bits}"), 0x7c00, ".sector");
        let files = ["segmented.S", "kernel.c"];
        let files = &files[..if flags == "-DNARROW" { 1 } else { 2 }];
        let unused = "-Wl,--unresolved-symbols=ignore-all";
        let flags = format!("-DSCENARIO=split -m{bits} -DBITS={bits} {flags} {unused}");
        let mut disk = [sector, image(&guest, files, &flags, 0, "kernel.elf")].concat();
        disk.resize(1 << 20, 0);
        fs::write(guest.path("disk"), disk).unwrap();
        let qemu =
            "qemu-system-i386 -nodefaults -display none -serial stdio -drive format=raw,file=disk";
        let folded = guest.record_past("", &words(qemu), "working\n", 100);
        assert!(folded.under(whole) > 0, "{flags}: {folded:?}");
        assert_eq!(folded.under(whole), folded.under(&["stir"]), "{flags}: {folded:?}");
        let counted = guest.stacks_in("--start-at batch --stop-at batch", &words(qemu));
        assert_eq!(guest.counts("")["stir"], (counted.under(whole), Some(1)), "{flags}");
    }
}

#[test]
fn a_hypervisor_and_its_guest_keep_their_own_names_at_one_address() {
    for (arch, board) in [(Arch::Aarch64, "-machine virtualization=on"), (Arch::Riscv64, "")] {
        let (guest, address) = (Guest::empty(arch), guest::load_address(arch));
        image(&guest, &["start.S", "hypervisor.c"], EH_FRAME, address, "kernel.elf");
        let flags = format!("{EH_FRAME} -DSCENARIO=hypercalls");
        image(&guest, &["start.S", "kernel.c"], &flags, address, "guest.elf");
        let loader = format!("-device loader,file=image,addr={:#x}", address + 0x20_0000);
        let folded = guest.record(&format!("{board} {loader}"), 200, "emulate");
        let host = folded.under(&["handle_call", "emulate"]);
        let inner = folded.under(&["kernel_main", "hypercalls", "round_of_work"]);
        assert!(inner > 0 && (host + inner) * 10 > folded.total() * 8, "{arch}: {folded:?}");
        assert_eq!(folded.under_both(&["emulate"], &["round_of_work"]), 0, "{arch}: {folded:?}");
    }
}

/// One boot takes seconds, so the kind of debug information is the one that no ELF has.
#[test]
fn a_uefi_application_is_the_kernel_and_what_it_calls_is_firmware() {
    let guest = Guest::empty(Arch::X86_64);
    fs::create_dir_all(guest.path("disk/EFI/BOOT")).unwrap();
    let flags = "--target=x86_64-unknown-windows -O2 -g -gcodeview -ffreestanding -nostdlib \
                 -fno-asynchronous-unwind-tables -fuse-ld=lld -o os.efi \
                 -Wl,-entry:efi_main,-subsystem:efi_application,-debug,-pdbaltpath:os.pdb";
    let mut clang = Command::new("clang");
    clang.current_dir(guest.path("")).args(words(flags));
    clang.arg(repository().join("tests/record/guest/application.c")).read().unwrap();
    fs::copy(guest.path("os.efi"), guest.path("disk/EFI/BOOT/BOOTX64.EFI")).unwrap();
    let qemu = "qemu-system-x86_64 -nodefaults -display none -serial stdio \
                -bios /usr/share/ovmf/OVMF.fd -drive format=raw,file=fat:rw:disk";
    guest.record_past("", &words(qemu), "working\n", 60);
    let kernel = guest.folded(&["--mode", "kernel"]);
    assert!(kernel.under(&["efi_main", "split", "round_of_work", "stir"]) > 0, "{kernel:?}");
    assert_eq!(kernel.weight_where(|frames| frames[0] == "efi_main"), kernel.total(), "{kernel:?}");
}

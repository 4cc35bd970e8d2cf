//! What the freestanding library brings into a kernel.

use std::fs;

use object::{Object, ObjectSection, ObjectSymbol};
use xtask::arch::Arch;
use xtask::gcc::tool;
use xtask::shell::{Run, target_dir};

use crate::kernel::{ABIS, Abi, X86_64};

/// The one object in the archive.
fn object_of(abi: Abi) -> Vec<u8> {
    let archive = fs::read(abi.library().join("libtickprof.a")).unwrap();
    let start = archive.windows(4).position(|bytes| bytes == b"\x7fELF").unwrap();
    archive[start..].to_vec()
}

#[test]
fn it_defines_what_the_header_declares_and_needs_nothing() {
    let mut declared = xtask::capi::freestanding_functions().unwrap();
    declared.sort();
    assert!(declared.contains(&"tickprof_core_record".into()));
    for abi in ABIS {
        let bytes = object_of(abi);
        let object = object::File::parse(&*bytes).unwrap();
        let globals = || object.symbols().filter(|symbol| symbol.is_global());
        let mut names: Vec<&str> = globals().map(|symbol| symbol.name().unwrap()).collect();
        names.sort();
        assert_eq!(names, declared, "{abi:?}");
        assert!(globals().all(|symbol| symbol.is_definition()), "{abi:?}");
        let panics = object.symbols().find(|symbol| symbol.name().unwrap().contains("panic"));
        assert!(panics.is_none(), "{abi:?} can panic: {panics:?}");
    }
}

#[test]
fn all_of_it_is_at_most_32_kib_in_the_usual_sections() {
    for abi in ABIS {
        let bytes = object_of(abi);
        let object = object::File::parse(&*bytes).unwrap();
        let is_loaded = |section: &object::Section| matches!(section.flags(), object::SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(object::elf::SHF_ALLOC));
        let mut total = 0;
        for section in object.sections().filter(is_loaded) {
            let name = section.name().unwrap();
            assert!([".text", ".rodata", ".data", ".bss"].contains(&name), "{abi:?} has {name}");
            total += section.size();
        }
        assert!((8 << 10..=32 << 10).contains(&total), "{} adds {total} bytes", abi.triple);
    }
}

#[test]
fn it_has_no_floating_point_or_vector_instruction() {
    for abi in ABIS {
        let mut objdump = tool(abi.arch, "objdump");
        objdump.args(["-d", "--no-addresses", "--no-show-raw-insn"]);
        let listing = objdump.arg(abi.library().join("libtickprof.a")).read().unwrap();
        let instructions: Vec<&str> =
            listing.lines().filter_map(|line| line.strip_prefix('\t')).collect();
        assert!(instructions.len() > 2000, "{listing}");
        for instruction in instructions {
            let instruction = instruction.split(['<', '#']).next().unwrap();
            let mut words = instruction.split(|letter: char| !letter.is_alphanumeric());
            let mnemonic = words.next().unwrap();
            let is_vector_register = |word: &str| match abi.arch {
                Arch::X86_64 => word.contains("mm"),
                Arch::Aarch64 => word
                    .strip_prefix(['v', 'q', 'd', 's', 'h', 'b'])
                    .is_some_and(|rest| rest.parse::<u8>().is_ok()),
                Arch::Riscv64 => false,
            };
            let is_float = mnemonic.starts_with('f') && mnemonic != "fence";
            assert!(!is_float && !words.any(is_vector_register), "{abi:?}: {instruction}");
        }
    }
}

#[test]
fn the_header_is_strict_c_and_cpp() {
    let header = X86_64.library().join("tickprof.h");
    let user = target_dir("capi-tests").unwrap().join("includes_header");
    fs::write(&user, format!("#include {header:?}\n")).unwrap();
    for language in ["-xc -std=c99 -ffreestanding -nostdinc", "-xc -std=c17", "-xc++ -std=c++11"] {
        let mut gcc = tool(Arch::X86_64, "gcc");
        gcc.args(language.split(' '))
            .args("-fsyntax-only -pedantic -Wall -Wextra -Wpadded -Werror".split(' '));
        gcc.arg(&user).read().unwrap();
    }
}

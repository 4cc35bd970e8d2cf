//! What the freestanding library brings into a kernel.

use std::fs;

use object::{Object, ObjectSection, ObjectSymbol};
use xtask::arch::Arch;
use xtask::gcc::tool;
use xtask::shell::{Run, target_dir};

use crate::kernel::{ABIS, Abi, X86_64};

/// Both ways in, every way out, and the controls.
const A_WHOLE_PORT: &str = "init record post next_interval just_finished dump drain finish \
                            start stop pause resume";

/// Links what `functions` need and nothing else, without `--gc-sections`.
fn link(abi: Abi, name: &str, functions: &[String]) -> Vec<u8> {
    let linked = target_dir(format!("capi-tests/{}", abi.triple)).unwrap().join(name);
    let mut ld = tool(abi.arch, "ld");
    match abi.arch {
        Arch::I386 => ld.arg("-melf_i386"),
        Arch::Riscv32 => ld.arg("-melf32lriscv"),
        _ => &mut ld,
    };
    ld.arg("--entry=tickprof_core_init").arg(abi.library().join("libtickprof.a"));
    ld.args(functions.iter().map(|name| format!("--require-defined={name}")));
    ld.arg("-o").arg(&linked).read().unwrap();
    fs::read(linked).unwrap()
}

/// The bytes that the image grows by, which must all be in sections that any kernel has.
fn size(linked: &[u8]) -> u64 {
    let object = object::File::parse(linked).unwrap();
    let sizes = object.sections().filter(|section| section.address() != 0).map(|section| {
        let name = section.name().unwrap();
        assert!([".text", ".rodata", ".data", ".bss"].contains(&name), "it has {name}");
        assert!(name != ".bss" || section.size() <= 8 << 10, "{} bytes of .bss", section.size());
        section.data().unwrap().len() as u64
    });
    sizes.sum()
}

#[test]
fn a_whole_port_adds_at_most_32_kib() {
    let functions: Vec<_> =
        A_WHOLE_PORT.split(' ').map(|name| format!("tickprof_core_{name}")).collect();
    for abi in ABIS {
        let size = size(&link(abi, "port", &functions));
        assert!((8 << 10..=32 << 10).contains(&size), "{} adds {size} bytes", abi.triple);
    }
}

#[test]
fn all_that_the_header_declares_links_alone_and_cannot_panic() {
    for abi in ABIS {
        let declared = xtask::capi::freestanding_functions(abi.triple).unwrap();
        assert!(declared.contains(&"tickprof_core_retire_code".into()));
        let linked = link(abi, "all", &declared);
        assert!(size(&linked) <= 44 << 10, "{} adds {} bytes", abi.triple, size(&linked));
        let object = object::File::parse(&*linked).unwrap();
        let panics = object.symbols().find(|symbol| symbol.name().unwrap().contains("panic"));
        assert!(panics.is_none(), "{abi:?} can panic: {panics:?}");
    }
}

#[test]
fn no_name_of_its_own_can_clash_with_a_kernel_s() {
    for abi in ABIS {
        let mut nm = tool(abi.arch, "nm");
        nm.args(["--extern-only", "--just-symbols"]).arg(abi.library().join("libtickprof.a"));
        let names = nm.read().unwrap();
        assert!(names.contains("tickprof_core_record"));
        let is_foreign = |line: &&str| !line.is_empty() && !line.starts_with("tickprof");
        assert_eq!(names.lines().find(is_foreign), None, "{abi:?}");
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
                Arch::X86_64 | Arch::I386 => word.contains("mm"),
                Arch::Aarch64 => word
                    .strip_prefix(['v', 'q', 'd', 's', 'h', 'b'])
                    .is_some_and(|rest| rest.parse::<u8>().is_ok()),
                Arch::Riscv64 | Arch::Riscv32 => false,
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
    for language in [
        "-xc -std=c99 -ffreestanding -nostdinc",
        "-xc -std=c99 -ffreestanding -nostdinc -m32",
        "-xc -std=c17",
        "-xc++ -std=c++11",
    ] {
        let mut gcc = tool(Arch::X86_64, "gcc");
        gcc.args(language.split(' '))
            .args("-fsyntax-only -pedantic -Wall -Wextra -Wpadded -Werror".split(' '));
        gcc.arg(&user).read().unwrap();
    }
}

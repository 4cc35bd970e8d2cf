//! What can be shown of the macOS adapter without a Mac, beside the suite `hosted`'s tests
//! against a fake kernel.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::capi::{self, cargo_that_links};
use crate::setup::{python_packages, rust_targets};
use crate::shell::{Run, repository, target_dir};

const ARM: &str = "aarch64-apple-darwin";
const INTEL: &str = "x86_64-apple-darwin";
/// How a Mach-O file for each starts.
const ARM_HEADER: [u32; 2] = [0xfeed_facf, 0x0100_000c];
const INTEL_HEADER: [u32; 2] = [0xfeed_facf, 0x0100_0007];

/// The linker refuses any symbol that libSystem does not have. Each build takes long, so the Rust
/// programs are linked for one processor and the C libraries for the other. `lint` checks all for both.
pub fn run() -> Result<()> {
    rust_targets(&[ARM, INTEL])?;
    ["aarch64", "x86_64"].into_iter().try_for_each(assert_layouts)?;
    link_rust()?;
    link_c()
}

fn zig_cc(architecture: &str) -> Result<Command> {
    let mut zig = Command::new(python_packages(&["ziglang==0.15.2"])?.join("python"));
    zig.args(["-m", "ziglang", "cc", "-target", &format!("{architecture}-macos")]);
    Ok(zig)
}

/// One assertion for each constant that is a number. The line above it has its C expression.
fn assertions(source: &str) -> Result<String> {
    let lines: Vec<&str> = source.lines().collect();
    let numbers = lines.windows(2).filter_map(|pair| {
        let value = pair[1].split_once(" = ")?.1.strip_suffix(';')?.replace('_', "");
        value
            .starts_with(|first: char| first.is_ascii_digit() || first == '-')
            .then_some((pair, value))
    });
    let assertion = |(pair, value): (&[&str], String)| {
        let expression = pair[0].strip_prefix("/// `").and_then(|rest| rest.strip_suffix('`'));
        let expression =
            expression.with_context(|| format!("no C expression for `{}`", pair[1]))?;
        Ok(format!("_Static_assert(({expression}) == {value}, \"{expression}\");\n"))
    };
    let assertions: String = numbers.map(assertion).collect::<Result<_>>()?;
    ensure!(!assertions.is_empty(), "there are no constants to check");
    Ok(assertions)
}

fn assert_layouts(architecture: &str) -> Result<()> {
    let mut program = String::from("#include <stddef.h>\n#include <mach/mach.h>\n");
    for name in ["abi", architecture] {
        let path = repository().join(format!("src/hosted/os/mach/{name}.rs"));
        program +=
            &assertions(&fs::read_to_string(&path)?).with_context(|| format!("in {path:?}"))?;
    }
    let source = target_dir("macos")?.join(format!("layouts-{architecture}.c"));
    fs::write(&source, program)?;
    zig_cc(architecture)?.arg("-c").arg(&source).arg("-o").arg(source.with_extension("o")).run()
}

fn link_rust() -> Result<()> {
    let output = target_dir("macos")?;
    cargo_that_links(INTEL, &capi::host()?)?
        .args(["--package=hosted-tests", "--features=programs", "--target", INTEL, "--target-dir"])
        .arg(&output)
        .run()?;
    ensure_mach_o(&output.join(INTEL).join("debug/scenarios"), INTEL_HEADER)
}

fn link_c() -> Result<()> {
    let (library, program) = (capi::build(Some(ARM))?, target_dir("macos")?.join("c-program"));
    for name in ["libtickprof.a", "libtickprof.dylib"] {
        zig_cc("aarch64")?
            .arg(repository().join("tests/hosted/c/program.c"))
            .arg(library.join(name))
            .arg("-I")
            .arg(&library)
            .args(["-lunwind", "-o"])
            .arg(&program)
            .run()?;
        ensure_mach_o(&program, ARM_HEADER)?;
    }
    Ok(())
}

fn ensure_mach_o(path: &Path, header: [u32; 2]) -> Result<()> {
    let header = header.map(u32::to_le_bytes);
    ensure!(fs::read(path)?.starts_with(header.as_flattened()), "{path:?} is not the right Mach-O");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_asserted_and_cannot_go_unchecked() {
        let checked = assertions("/// `sizeof(int)`\nconst SIZE: usize = 0x1_0;").unwrap();
        assert_eq!(checked, "_Static_assert((sizeof(int)) == 0x10, \"sizeof(int)\");\n");
        assert!(assertions("\nconst SIZE: usize = 4;").is_err());
    }
}

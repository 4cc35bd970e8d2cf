//! Proves at link time that the sample path cannot panic, allocate or use floating point.
//!
//! `kernel_stub/footprint` calls all of that path and nothing else. Its panic handler names a
//! symbol that does not exist and it has no allocator, so it links only if neither is reachable.
//! What did link is then disassembled. The budget for the size of the code is checked here too.

use anyhow::{Result, bail, ensure};

use crate::arch::Arch;
use crate::bench::kernel::{self, CODE_ROWS, link_alone, measure_code};
use crate::board::Board;
use crate::kernel::objdump;

use super::lint::BARE_METAL;

/// The faults that a feature of the program plants, and what the check must say to each.
const PLANTED: [(&str, &str); 3] = [
    ("plant-panic", "the_sample_path_can_panic"),
    ("plant-allocation", "no global memory allocator"),
    ("plant-float", "floating point"),
];

pub fn run() -> Result<()> {
    for target in BARE_METAL.iter().copied().chain([Arch::I386.triple()]) {
        find_planted(target, "3")?;
        let (fast, small) = (check(target, "3", "")?, check(target, "s", "")?);
        eprintln!("{target}: clean, {fast} instructions at opt-level 3 and {small} at s");
    }
    for Board { triple: target, .. } in Board::ALL {
        find_planted(target, "s")?;
        eprintln!("{target}: clean, {} instructions at opt-level s", check(target, "s", "")?);
    }
    for arch in Arch::ALL.into_iter().chain(Arch::NARROW) {
        let sizes = measure_code(arch)?;
        eprintln!("{arch}: {sizes}");
        kernel::check(arch, CODE_ROWS, &sizes)?;
    }
    Ok(())
}

fn find_planted(target: &str, opt_level: &str) -> Result<()> {
    for (feature, complaint) in PLANTED {
        match check(target, opt_level, feature) {
            Err(error) if error.to_string().contains(complaint) => {}
            other => bail!("on {target}, {feature} was not found for what it is: {other:?}"),
        }
    }
    Ok(())
}

/// Gives the number of instructions that it looked at.
fn check(target: &str, opt_level: &str, feature: &str) -> Result<usize> {
    let listing = objdump(
        "--disassemble --no-show-raw-insn --no-leading-addr",
        &link_alone(target, "sample_path", opt_level, feature)?,
    )?;
    let lines = listing.lines().skip_while(|line| !line.starts_with("Disassembly"));
    let mut instructions = 0;
    for line in lines {
        ensure!(
            !is_floating_point(line),
            "floating point on the sample path of {target}: {}",
            line.trim()
        );
        instructions += usize::from(line.starts_with(char::is_whitespace));
    }
    ensure!(instructions > 500, "the linker kept only {instructions} instructions for {target}");
    Ok(instructions)
}

/// Whether a line of disassembly is a floating-point or vector instruction, or starts one of the
/// routines that stand in for them on a soft-float target.
fn is_floating_point(line: &str) -> bool {
    if let Some(symbol) = line.strip_prefix('<') {
        let is_soft_float =
            symbol.starts_with("__") && ["sf", "df", "tf"].iter().any(|kind| symbol.contains(kind));
        let is_arm_s = symbol.starts_with("__aeabi_d") || symbol.starts_with("__aeabi_f");
        return is_soft_float || is_arm_s || symbol.contains("compiler_builtins5float");
    }
    // After these come a jump's target by name, or a comment.
    let code = line.split('<').next().unwrap_or_default().split("# ").next().unwrap_or_default();
    let mut words =
        code.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let Some(mnemonic) = words.next().filter(|_| line.starts_with(char::is_whitespace)) else {
        return line.contains("<unknown>");
    };
    let is_register = |word: &str| {
        let name = word.trim_end_matches(|c: char| c.is_ascii_digit());
        // RISC-V has integer registers called `s`; its others are only used by `f` instructions.
        name != word && ["xmm", "ymm", "zmm", "mm", "v", "q", "d"].contains(&name)
    };
    (mnemonic.starts_with(['f', 'v']) && mnemonic != "fence") || words.any(is_register)
}

#[cfg(test)]
mod tests {
    use super::is_floating_point;

    #[test]
    fn finds_floating_point() {
        for line in [
            " \tmovups\t%xmm0, (%rdi)",
            " \tfldl\t8(%rsp)",
            " \tldr\tq0, [x1]",
            " \tmovi\tv0.2d, #0",
            " \tfmul.d\tfa0, fa0, fa1",
            " \t<unknown>",
            "<__muldf3>:",
            " \tvmul.f32\ts0, s0, s2",
            "<__aeabi_dmul>:",
        ] {
            assert!(is_floating_point(line), "{line}");
        }
    }

    #[test]
    fn passes_the_rest() {
        for line in [
            " \tfence\trw, w",
            " \tld\ts1, 8(sp)",
            " \tjmp\t0xd0 <fold+0xd1>",
            "<fold>:",
            "<__udivdi3>:",
        ] {
            assert!(!is_floating_point(line), "{line}");
        }
    }
}

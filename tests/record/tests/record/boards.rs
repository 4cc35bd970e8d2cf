//! Cortex-M0 to M33, Armv7-A and LoongArch: whole stacks, through their traps too.

use testkit::Folded;
use xtask::arch::Arch;
use xtask::gcc;
use xtask::setup::NewerQemu;
use xtask::shell::{Run, repository};

use crate::harness::Guest;

#[derive(Clone, Copy, Debug)]
pub struct Board {
    /// As a report names it.
    architecture: &'static str,
    machine: &'static str,
    flags: &'static str,
    /// Where its code runs, where that lies, and where its data does.
    addresses: [u64; 3],
}

const fn cortex_m(machine: &'static str, flags: &'static str, code: u64, ram: u64) -> Board {
    Board { architecture: "cortex-m", machine, flags, addresses: [code, code, ram] }
}

const fn armv7(machine: &'static str, flags: &'static str) -> Board {
    Board { architecture: "arm", machine, flags, addresses: [0x8001_0000, 0x4001_0000, 0] }
}

const M0: Board = cortex_m("microbit", "-mcpu=cortex-m0", 0, 0x2000_0000);
pub const M3: Board = cortex_m("lm3s6965evb", "-mcpu=cortex-m3", 0, 0x2000_0000);
const M4F: Board = cortex_m("mps2-an386", "-mcpu=cortex-m4 -mfloat-abi=hard", 0, 0x2000_0000);
const M33: Board =
    cortex_m("mps2-an505", "-mcpu=cortex-m33 -mfloat-abi=hard", 0x1000_0000, 0x3800_0000);
const ARM: Board = armv7("virt", "-mcpu=cortex-a15 -marm");
const THUMB: Board = armv7("virt", "-mcpu=cortex-a15 -mthumb -DLONG");
const LOONGARCH: Board = Board {
    architecture: "loongarch64",
    machine: "virt -m 1G",
    flags: "-Dnoipa=noinline -fomit-frame-pointer",
    addresses: [0x9000_0000_0020_0000, 0x20_0000, 0],
};

impl Board {
    /// A folder with its `kernel.elf`.
    pub fn build(self, flags: &str) -> Guest {
        let (guest, sources) =
            (Guest::empty(Arch::Aarch64), repository().join("tests/record/boards"));
        let (mut compiler, start) = match self.architecture {
            "cortex-m" => (gcc::arm_tool("gcc"), "cortex_m.S"),
            "arm" => (gcc::arm_tool("gcc"), "arm.S"),
            _ => (gcc::loongarch_compiler().unwrap(), "loongarch.S"),
        };
        let [code, loaded, ram] = self.addresses;
        let script = std::fs::read_to_string(sources.join("board.ld")).unwrap();
        let script = format!("code = {code:#x}; loaded = {loaded:#x}; ram = {ram:#x};\n{script}");
        std::fs::write(guest.path("board.ld"), script).unwrap();
        let common = "-O2 -Wall -Werror -ffreestanding -nostdlib -static -T board.ld -o kernel.elf";
        compiler.args(format!("{common} {} {flags}", self.flags).split_whitespace());
        compiler.args([start, "work.c"].map(|file| sources.join(file)));
        compiler.current_dir(guest.path("")).read().unwrap();
        guest
    }

    pub fn qemu(self, more: &str) -> Vec<String> {
        let system = self.architecture.replace("cortex-m", "arm");
        let options = "-nic none -display none -serial null -monitor none -kernel kernel.elf";
        let line = format!("qemu-system-{system} -machine {} {options} {more}", self.machine);
        line.split_whitespace().map(String::from).collect()
    }

    fn record(self, flags: &str, version: Option<NewerQemu>) -> Folded {
        let (guest, mut command) = (self.build(flags), self.qemu(""));
        if let Some(version) = version {
            command[0] = version.programs().unwrap().join(&command[0]).display().to_string();
        }
        let folded = guest.record_past("", &command, "", 200);
        assert_eq!(guest.info()["architecture"], self.architecture);
        folded
    }
}

/// Every stack in the work is one that its code can have. One in a handler may end there, unless it
/// `goes_through` traps.
#[track_caller]
pub fn assert_true_stacks(folded: &Folded, goes_through: bool, context: &str) {
    const ROUND: &str = "_start;task;round_of_work";
    let is_entry = |frame: &str| frame.ends_with("_entry") || frame == "vectors";
    let all = ["work_60;stir", "work_30;stir", "work_10;stir"]
        .into_iter()
        .chain(["calls_system;serve;in_call;stir", "calls_system;serve;in_interrupt;stir"])
        .map(|rest| format!("{ROUND};{rest};"));
    for (frames, _) in &folded.0 {
        let named = frames.iter().filter(|of| !of.starts_with('[') && !is_entry(of));
        let stack = String::from_iter(named.map(|frame| format!("{frame};")));
        // Where memory is read through the stub, the first stops have not asked for all of it.
        let may_be_cut =
            frames[0] == "[truncated]" || (!goes_through && !stack.starts_with("_start"));
        let is_true =
            |whole: String| whole.starts_with(&stack) || (may_be_cut && whole.contains(&stack));
        assert!(all.clone().any(is_true), "{context}: {frames:?}");
    }
    assert!(folded.under(&["_start", "stir"]) > 0, "{context}: {folded:?}");
}

#[test]
fn a_cortex_m_has_whole_stacks_through_nested_exceptions() {
    for (board, flags) in [(M0, "-g"), (M3, ""), (M4F, "-funwind-tables"), (M33, "-g")] {
        assert_true_stacks(&board.record(flags, None), true, board.machine);
    }
}

#[test]
fn a_cortex_m_s_handlers_lead_to_the_process_stack_on_qemu_10() {
    for board in [M0, M4F, M33] {
        assert_true_stacks(
            &board.record("-DPROCESS_STACK", Some(NewerQemu::V10)),
            true,
            board.machine,
        );
    }
}

#[test]
fn armv7_has_whole_stacks_behind_both_kinds_of_page_tables() {
    for (board, flags) in [(ARM, "-funwind-tables"), (THUMB, "-g")] {
        assert_true_stacks(&board.record(flags, None), false, board.flags);
    }
}

#[test]
fn loongarch_has_whole_stacks_on_qemu_10() {
    assert_true_stacks(&LOONGARCH.record("", Some(NewerQemu::V10)), false, "LoongArch");
}

//! Cortex-M0 to M33, Armv7-A and LoongArch: whole stacks, through their traps too.

use testkit::{Folded, tickprof_json};
use xtask::arch::Arch;
use xtask::gcc;
use xtask::setup::NewerQemu;
use xtask::shell::{Run, repository};

use crate::harness::{Guest, has};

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

    /// Records it on both clocks.
    fn check(self, flags: &str, version: Option<NewerQemu>) {
        let (guest, mut command) = (self.build(flags), self.qemu(""));
        if let Some(version) = version {
            command[0] = version.programs().unwrap().join(&command[0]).display().to_string();
        }
        let context = format!("{} {} {flags}", self.machine, self.flags);
        assert_true_stacks(&guest.record_past("", &command, "", 100), &context);
        assert_eq!(guest.info()["architecture"], self.architecture);

        assert!(
            guest.start_record("--clock instructions --stop-at rests", &command).wait().success()
        );
        let (folded, counts) = (guest.folded(&[]), guest.counts(""));
        assert_true_stacks(&folded, &context);
        assert_eq!(
            ["stir", "serve", "in_interrupt"].map(|name| counts[name].1),
            [Some(10), Some(2), Some(2)],
            "{context}"
        );
        // A callee has figures per call only if it has no other caller.
        for (caller, callee, calls) in [("serve", "in_call", Some(2)), ("in_call", "stir", None)] {
            let path = guest.path("recording");
            let report =
                tickprof_json(["report", "--json", "--calls", caller, path.to_str().unwrap()]);
            let mut callees = report["groups"][0]["callees"].as_array().unwrap().iter();
            assert_eq!(callees.find(|row| row["name"] == callee).unwrap()["calls"].as_u64(), calls);
        }
        let split = [
            ("work_60", 60),
            ("work_30", 30),
            ("work_10", 10),
            ("in_call", 20),
            ("in_interrupt", 20),
        ];
        for (name, part) in split {
            let share = 100.0 * folded.under(&[name]) as f64 / folded.total() as f64;
            assert!((share - f64::from(part) / 1.4).abs() < 3.0, "{context}: {name} has {share}");
        }
    }
}

/// Every stack is one that the code can have. It is whole, unless it ends in entry code, which may not
/// have saved enough yet, or the stop has not read all of it.
#[track_caller]
pub fn assert_true_stacks(folded: &Folded, context: &str) {
    const CALL: &str = "calls_system;[system call];serve";
    let (in_call, in_interrupt) =
        (format!("{CALL};in_call"), format!("{CALL};[interrupt];in_interrupt"));
    let all = ["work_60", "work_30", "work_10", &in_call, &in_interrupt];
    let all = all.map(|work| format!("_start;task;round_of_work;{work};stir;"));
    let all = [&all[..], &["_start;task;rests;".to_owned()]].concat();
    let is_entry = |frame: &&String| frame.ends_with("_entry") || *frame == "vectors";
    // The refill of a TLB can break in anywhere, and the others are weight without a sample.
    let apart = ["refill", "[never sampled]", "[callers not sampled]"];
    for (frames, _) in folded.0.iter().filter(|of| !apart.iter().any(|name| has(&of.0, name))) {
        let named = frames.iter().filter(|of| !is_entry(of) && *of != "[truncated]");
        let stack = String::from_iter(named.map(|frame| format!("{frame};")));
        let is_in_entry = frames.last().as_ref().is_some_and(is_entry);
        let is_true = |whole: &String| {
            whole.starts_with(&stack) || (frames[0] == "[truncated]" && whole.contains(&stack))
        };
        assert!(all.iter().any(is_true) || is_in_entry, "{context}: {frames:?}");
    }
    assert!(folded.under(&["_start", "stir"]) > 0, "{context}: {folded:?}");
}

#[test]
fn every_board_s_instructions_and_calls_are_counted_exactly() {
    for board in [M0, M33, ARM, THUMB, LOONGARCH] {
        let (guest, mut command) = (board.build(""), board.qemu(""));
        if board.architecture == "loongarch64" {
            command[0] = NewerQemu::V10.programs().unwrap().join(&command[0]).display().to_string();
        }
        guest.stacks_in("--start-at work_30 --stop-at calls_system", &command);
        assert_eq!(guest.counts("")["stir"].1, Some(2), "{board:?}");
        let hottest = &guest.report_with("--asm stir")["groups"][0]["addresses"][0]["self"];
        // The loop may test once more than it turns.
        assert!(
            [40_000, 40_002].contains(&hottest["weight"].as_u64().unwrap()),
            "{board:?}: {hottest}"
        );
    }
}

#[test]
fn a_cortex_m_has_whole_stacks_through_nested_exceptions() {
    M0.check("-g", None);
    M3.check("", None);
    M4F.check("-funwind-tables", None);
}

#[test]
fn a_cortex_m_s_handlers_lead_to_the_process_stack_on_qemu_10() {
    for board in [M3, M33] {
        board.check("-DPROCESS_STACK", Some(NewerQemu::V10));
    }
}

#[test]
fn armv7_has_whole_stacks_through_traps_and_both_kinds_of_page_tables() {
    ARM.check("-funwind-tables", None);
    THUMB.check("-g", None);
}

#[test]
fn loongarch_has_whole_stacks_through_traps_on_qemu_10() {
    LOONGARCH.check("", Some(NewerQemu::V10));
}

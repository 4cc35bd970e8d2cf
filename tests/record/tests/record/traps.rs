//! Stacks go on through traps, and so the kernel's time has owners.

use serde_json::Value;
use testkit::{Folded, tickprof_json};
use xtask::arch::Arch;
use xtask::guest::{self, EH_FRAME};

use crate::harness::{ARCHITECTURES, Guest, has};

const CALL: &str = "_start;program_main;ask;call;[system call];";

fn recorded(arch: Arch) -> Guest {
    let guest = Guest::empty(arch);
    guest::with_traps(arch, &format!("{EH_FRAME} -DSTIRS=5000"), &guest.path("")).unwrap();
    guest.record("", 250, "work");
    guest
}

/// Each stack from its root, without what tells namesakes apart.
fn stacks(folded: &Folded) -> impl Iterator<Item = String> {
    let bare = |frame: &String| frame.split(" [").next().unwrap().to_owned();
    folded.0.iter().map(move |(frames, _)| Vec::from_iter(frames.iter().map(bare)).join(";"))
}

#[test]
fn a_program_has_the_time_of_its_calls_and_faults_and_not_of_interrupts() {
    for arch in ARCHITECTURES {
        let guest = recorded(arch);
        let (all, own) = (guest.folded(&[]), guest.folded(&["--program", "caller"]));
        // The kind is open until a PC's vectors are known, and on RISC-V below a later trap.
        let known = stacks(&all).filter(|stack| stack.contains('[') && !stack.contains("[trap]"));
        for stack in known.filter(|stack| stack.ends_with(";stir")) {
            let is_true = match stack.rsplit(';').nth(1).unwrap() {
                "work" => stack.starts_with(CALL),
                "firmware" => stack.starts_with(CALL) && stack.contains(";[firmware call];"),
                "fault" => {
                    stack.starts_with("_start;program_main;") && stack.contains("stumble;[fault];")
                }
                _ => {
                    stack.starts_with("_start;program_main;ask;call;")
                        && stack.contains(";[interrupt];")
                }
            };
            assert!(is_true, "{arch}: {stack}");
        }
        for part in [";[system call];", ";[fault];", ";interrupted_again;[interrupt];"] {
            let is_whole = |stack: String| stack.starts_with("_start;") && stack.contains(part);
            assert!(stacks(&all).any(is_whole), "{arch}: {part}: {all:?}");
        }
        assert!(stacks(&own).all(|stack| !stack.contains("[interrupt]")), "{arch}: {own:?}");
        let charged = |frames: &[String]| {
            ["work", "fault"].iter().any(|name| has(frames, name)) && !has(frames, "[trap]")
        };
        assert_eq!(own.weight_where(charged), all.weight_where(charged), "{arch}");

        let report = guest.report();
        let [program, nobody] = &report["programs"].as_array().unwrap()[..] else {
            panic!("{report}")
        };
        assert_eq!([&program["program"], &nobody["is"]], ["caller", "nobody"]);
        let samples = |part: &str| program[part]["samples"].as_u64().unwrap();
        assert!(samples("own") > 0 && samples("kernel") > samples("own"), "{arch}: {program}");
    }
}

#[test]
fn a_fault_on_code_that_is_not_paged_in_stands_on_its_program() {
    let guest = Guest::empty(Arch::Riscv64);
    let flags = format!("{EH_FRAME} -DSTIRS=5000 -DABSENT");
    guest::with_traps(guest.arch, &flags, &guest.path("")).unwrap();
    let folded = guest.stacks_of_one("fault");
    let working = Vec::from_iter(stacks(&folded).filter(|stack| stack.ends_with(";stir")));
    assert_eq!(working, ["_start;program_main;absent;[fault];user_trap;fault;stir"]);
}

#[test]
fn a_root_is_no_handler_for_lying_behind_one() {
    let folded = Guest::new(Arch::Riscv64, "data_between").stacks_of_one("round_of_work");
    assert!(folded.total() > 0);
    assert!(stacks(&folded).all(|stack| stack.starts_with("lone_root;split")), "{folded:?}");
}

#[test]
fn firmware_without_a_binary_leads_to_its_caller_from_its_entry_code_too() {
    let flags = format!("{EH_FRAME} -Wl,--defsym=load_address=0x80200000");
    let guest = Guest::built_with(Arch::Riscv64, "firmware_calls", &flags);
    let folded =
        guest.stacks_in("--start-at ask_many --stop-at ask_many", &guest.qemu("-bios default"));
    let calls = Vec::from_iter(stacks(&folded).filter(|stack| stack.ends_with("[firmware]")));
    assert_eq!(calls, ["_start;kernel_main;firmware_calls;ask_many;[firmware call];[firmware]"]);

    // By the clock, next to no sample lands in the kernel's own code.
    let folded = guest.record("-bios default", 50, "ask_many");
    assert!(stacks(&folded).any(|stack| stack == calls[0]), "{folded:?}");
    assert!(!guest.read("record.err").contains("is not the code"));
}

#[test]
fn copies_of_a_program_are_processes_by_their_address_spaces() {
    for arch in [Arch::Riscv64, Arch::Riscv32] {
        let guest = recorded(arch);
        let processes = guest.info()["processes"].as_array().unwrap().clone();
        assert_eq!(Vec::from_iter(processes.iter().map(|of| &of["name"])), ["caller"; 2]);
        let path = guest.path("recording");
        let samples = |option: &str, name: &Value| {
            let name = name.as_str().map_or(name.to_string(), String::from);
            tickprof_json(["report", "--json", option, &name, path.to_str().unwrap()])["shown"]["samples"].clone()
        };
        for process in &processes {
            assert_eq!(samples("--process", &process["id"]), process["samples"]);
            assert!(guest.folded(&["--thread", &process["id"].to_string()]).under(&["work"]) > 0);
        }
    }
}

#[test]
fn a_function_that_has_left_its_stack_says_so_and_threads_go_by_their_stacks() {
    for arch in ARCHITECTURES {
        let guest = Guest::new(arch, "threads");
        let folded = guest.record("", 100, "stir");
        for stack in stacks(&folded).filter(|stack| stack.ends_with(";stir")) {
            assert!(stack.starts_with("[stack switch];start_thread;"), "{arch}: {stack}");
        }
        assert!(!guest.warns_of("cut_stacks"));
        let threads = guest.info()["threads"].as_array().unwrap().clone();
        let count = |name: &str| threads.iter().filter(|thread| thread["name"] == name).count();
        assert_eq!([count("worker"), count("helper")], [2, 1], "{arch}: {threads:?}");
    }
}

#[test]
fn counted_instructions_go_through_traps_too() {
    for arch in [Arch::X86_64, Arch::Riscv64] {
        let guest = Guest::empty(arch);
        guest::with_traps(arch, &format!("{EH_FRAME} -DSTIRS=2000"), &guest.path("")).unwrap();
        guest.count("--start-at work --stop-at yield", "");
        let own = guest.folded(&["--program", "caller"]);
        assert!(
            stacks(&own).any(|stack| stack.starts_with(CALL)
                && stack.ends_with(";nest;stumble;[fault];vector_compiled;fault;stir")
                || stack.contains("[firmware call]")),
            "{arch}: {own:?}"
        );
        assert_eq!(own.under(&["interrupt"]), 0, "{arch}: {own:?}");
    }
}

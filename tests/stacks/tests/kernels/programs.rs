//! User programs that all load at one address.

use stacks::Program;
use tickprof::format::{ELIDED, Flags, Marker, Module, Record, SampleHead, USER_ENTRY};

use crate::support::{Bench, Log, X86, assert_has, at};

const KERNEL: &str = "
APART void other(void) {}
APART void sys_read(void) { CALL(other, in_sys_read); }
APART void syscall(void) { CALL(sys_read, in_syscall); }
void main(void) { for (;;) { CALL(syscall, in_main); } }
void root(void) {}
";

const NAMES: [&str; 3] = ["cat", "grep", "a_very_long_program_name"];
/// Where the numbers begin that the profiler gives to names.
const NAMED: u64 = 1 << 29;

/// A kernel, and in `user/` three programs that differ in where their code lies.
fn built() -> (Bench, Program, [Program; 3]) {
    let bench = Bench::default();
    let kernel = bench.build(X86, "kernel", &[("k.c", KERNEL)], "-Wl,-Ttext=0x80000000");
    let programs = [0, 1, 2].map(|index| {
        let (name, padding) = (NAMES[index], "*(volatile long *)8 = 1;".repeat(index));
        let source = format!(
            "APART void other(void) {{ {padding} }}
             APART void {name}(void) {{ CALL(other, in_work); }}
             APART void main(void) {{ {padding} CALL({name}, in_main); }}
             void root(void) {{ for (;;) {{ CALL(main, in_root); }} }}"
        );
        bench.build(X86, &format!("user/_{name}"), &[("u.c", &source)], "-Wl,-Ttext=0")
    });
    (bench, kernel, programs)
}

fn user(program: u64) -> SampleHead {
    SampleHead {
        count: 1,
        program,
        flags: Flags::USER | Flags::FRAME_POINTERS,
        ..Default::default()
    }
}

fn stack(program: &Program) -> Vec<u64> {
    at(program, "in_work in_main in_root finished")
}

fn named(program: u64, name: &'static str) -> Record<'static> {
    Record::Module(Module { program, path: name.as_bytes().into(), ..Module::default() })
}

fn leaves(folded: &[String]) -> Vec<&str> {
    let mut leaves = Vec::from_iter(folded.iter().flat_map(|line| line.rsplit(';').next()));
    leaves.sort();
    leaves
}

#[test]
fn a_name_from_the_kernel_finds_its_file_with_no_stack_to_prove_it() {
    let (bench, kernel, programs) = built();
    let mut log = Log::of(X86, &kernel);
    for (index, name) in ["cat", "GREP.ELF", "a_very_long_pro"].into_iter().enumerate() {
        log.records.push(named(NAMED + index as u64, name));
        let head = SampleHead { flags: Flags::USER, ..user(NAMED + index as u64) };
        log = log.add_with(head, &at(&programs[index], "in_work"));
    }
    assert_eq!(bench.folded(&log, "--elf user"), ["a_very_long_program_name 1", "cat 1", "grep 1"]);
    let options = "--elf cat=user/_cat --program cat --group-by program";
    assert_eq!(bench.folded(&log, options), ["[program cat];cat 1"]);
    assert_has(
        &bench.warned(&log, "", "missing_binary"),
        &["cat, GREP.ELF, a_very_long_pro, in 100%", "--elf cat=PATH"],
    );
}

#[test]
fn a_folder_is_enough_even_where_programs_share_a_number() {
    let (bench, kernel, programs) = built();
    for numbers in [[1, 2, 3], [0, 0, 0], [7, 7, 8]] {
        let add = |log: Log, (number, program)| log.add_with(user(number), &stack(program));
        let log = numbers.into_iter().zip(&programs).fold(Log::of(X86, &kernel), add);
        let folded = bench.folded(&log, "--elf .");
        assert_eq!(
            leaves(&folded),
            ["a_very_long_program_name 1", "cat 1", "grep 1"],
            "{numbers:?}"
        );
    }
}

#[test]
fn with_no_flag_a_kernel_and_its_programs_are_found_among_stale_builds() {
    let (bench, kernel, programs) = built();
    let stale = format!("APART void first(void) {{}} {KERNEL}");
    bench.build(X86, "a/kernel", &[("k.c", &stale)], "-Wl,-Ttext=0x80000000");
    let log = Log::of(X86, &kernel).walked(
        1,
        Flags::empty(),
        &at(&kernel, "in_sys_read in_syscall in_main"),
    );
    bench.save("log", &log.add_with(user(2), &stack(&programs[1])));
    let found = bench.try_run("export log --format folded").succeeded();
    let lines = Vec::from_iter(found.stdout.lines().map(String::from));
    assert_eq!(leaves(&lines), ["grep 1", "sys_read 1"]);
    assert_has(&found.stderr, &["found by their code: kernel, user/_grep\n"]);
}

#[test]
fn a_listing_names_a_kernel_alone_or_beside_its_stripped_file() {
    let (bench, kernel, _) = built();
    bench.save("log", &Log::of(X86, &kernel).add(1, &at(&kernel, "in_sys_read")));
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", "nm -S kernel >System.map; strip kernel"]).current_dir(bench.0.path(""));
    assert!(shell.status().unwrap().success());
    for files in ["--elf System.map", "--elf kernel --elf System.map"] {
        let folded = bench.try_run(&format!("export log --format folded {files}")).succeeded();
        assert_eq!(folded.stdout, "sys_read 1\n", "{files}: {}", folded.stderr);
    }
}

#[test]
fn a_program_that_is_not_found_gets_the_reason() {
    let (bench, kernel, programs) = built();
    let log = Log::of(X86, &kernel)
        .add_with(SampleHead { flags: Flags::USER, ..user(1) }, &at(&programs[0], "_start"))
        .add_with(user(2), &[0x7000_0000])
        .add_with(user(3), &stack(&programs[0]))
        .add_with(user(3), &[0x7000_0000]);
    let expected = [
        "program 1, in 25% of the samples, has no names: its samples fit _a_very_long_program_name, _cat, _grep,",
        "program 2, in 25% of the samples, has no names: its samples fit no file of the 3 given",
        "program 3, in 25% of the samples, has no names: several programs ran",
    ];
    assert_has(&bench.warned(&log, "--elf user", "missing_binary"), &expected);
}

#[test]
fn a_users_stack_stands_below_the_kernels_and_its_main_is_its_own() {
    let (bench, kernel, [cat, ..]) = built();
    let (in_kernel, in_user) = (at(&kernel, "in_sys_read in_syscall in_main"), stack(&cat));
    let joined =
        |kernel: &[u64], user: &[u64]| [kernel, &[USER_ENTRY, user[0], 0], &user[1..]].concat();
    let head = |flags| SampleHead { flags: Flags::FRAME_POINTERS | flags, ..user(NAMED) };
    let mut log = Log::of(X86, &kernel)
        .add_with(head(Flags::empty()), &joined(&in_kernel, &in_user))
        .add_with(head(Flags::OUT_OF_BOUNDS), &joined(&in_kernel, &in_user[..1]))
        .add_with(head(Flags::empty()), &joined(&[in_kernel[0], ELIDED], &in_user));
    log.records.push(named(NAMED, "cat"));
    let expected = [
        "[truncated];cat;main [kernel];syscall;sys_read 1",
        "_start;root;main [cat];cat;[truncated];sys_read 1",
        "_start;root;main [cat];cat;main [kernel];syscall;sys_read 1",
    ];
    assert_eq!(bench.folded(&log, "--elf user --mode kernel --program cat"), expected);
    let in_cat = log.clone().add_with(user(NAMED), &in_user);
    assert_eq!(
        bench.folded(&in_cat, "--elf user --idle-in main --mode user --idle exclude").len(),
        1
    );
    assert_has(&bench.warned(&log, "--elf user", "cut_stacks"), &["67%"]);
    assert_has(&bench.warned(&log, "", "missing_binary"), &["program cat, in 100%"]);
}

#[test]
fn a_stack_that_ends_at_a_program_s_call_is_no_reason_to_rebuild() {
    let (bench, kernel, [cat, ..]) = built();
    let call = [Marker::SystemCall.as_caller(), USER_ENTRY, stack(&cat)[0], 0];
    let addresses = [&at(&kernel, "in_sys_read in_syscall")[..], &call].concat();
    let head = SampleHead { flags: Flags::BROKEN, ..user(NAMED) };
    let mut log = Log::of(X86, &kernel).add_with(head, &addresses);
    log.records.push(named(NAMED, "cat"));
    assert_eq!(
        bench.folded(&log, "--elf user"),
        ["[unknown];cat;[system call];syscall;sys_read 1"]
    );
    for options in ["--elf user", ""] {
        assert_has(&bench.warned(&log, options, "cut_stacks"), &["taken its memory away"]);
    }
}

#[test]
fn a_tick_that_has_waited_for_a_system_call_is_that_call_s() {
    let (bench, kernel, _) = built();
    let source = r#"APART void getpid(void) { __asm__ volatile("syscall"); HERE(back); }
                    APART void count(void) { __asm__ volatile("mov $0x050f0000, %%eax" ::: "eax"); HERE(busy); }
                    void root(void) {}"#;
    let program = bench.build(X86, "user/_asks", &[("u.c", source)], "-Wl,-Ttext=0");
    let mut log = Log::of(X86, &kernel);
    log.records.push(named(NAMED, "asks"));
    let head = |count| SampleHead { count, flags: Flags::USER, ..user(NAMED) };
    log = log.add_with(head(7), &at(&program, "back")).add_with(head(3), &at(&program, "busy"));
    assert_eq!(bench.folded(&log, "--elf user --mode kernel"), ["getpid;[system call] 7"]);
    assert_eq!(bench.folded(&log, "--elf user --mode user"), ["count 3"]);
    assert_has(&bench.warned(&log, "--elf user", "unseen_calls"), &["70%", "tickprof record"]);

    // A timer that cannot be masked has not waited.
    log = log.walked(1, Flags::MASKED, &at(&kernel, "in_main"));
    assert_eq!(bench.folded(&log, "--elf user --mode user"), ["count 3", "getpid 7"]);
}

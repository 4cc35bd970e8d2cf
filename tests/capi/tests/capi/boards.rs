//! The C library in a small firmware that has no frame pointers, on each of the boards.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use testkit::{repository, run_within, tickprof_path};
use xtask::board::Board;
use xtask::shell::{Run, target_dir};

use crate::kernel::Booted;
use crate::scenarios::assert_shares;

fn build(board: Board, name: &str, flags: &str) -> PathBuf {
    let folder = target_dir(format!("capi-tests/{}/{name}", board.triple)).unwrap();
    crate::guide::extract(&folder);
    let (elf, library) =
        (folder.join("firmware.elf"), xtask::capi::build(Some(board.triple)).unwrap());
    let ([code, ram], boards) = (board.memory, repository().join("kernel_stub/boards"));
    let (script, layout) =
        (folder.join("board.ld"), fs::read_to_string(boards.join("board.ld")).unwrap());
    fs::write(&script, format!("code_start = {code:#x}; ram_start = {ram:#x};\n{layout}")).unwrap();
    let mut compiler = board.compiler().unwrap();
    compiler
        .current_dir(boards.join("src/arch"))
        .arg(repository().join("tests/capi/board/firmware.c"));
    compiler
        .args("-O2 -Wall -Werror -fomit-frame-pointer -ffreestanding -nostdlib -static".split(' '));
    compiler.args(flags.split_whitespace()).arg("-T").arg(script);
    compiler.arg("-I").arg(repository().join("tests/capi/board/rtos"));
    compiler.arg("-I").arg(&folder).arg("-I").arg(&library).arg(library.join("libtickprof.a"));
    compiler.arg("-o").arg(&elf).read().unwrap();
    elf
}

fn boot(board: Board, name: &str, flags: &str) -> Booted {
    let elf = build(board, name, flags);
    let log = elf.with_file_name("serial.log");
    board.machine(&elf, &log).unwrap().icount(3).run().unwrap();
    let text = fs::read_to_string(&log).unwrap();
    assert!(!text.contains("panic: "), "{:?}", text.lines().last());
    Booted { elf: elf.to_str().unwrap().into(), log, text }
}

/// Every sample is there, and so is every caller of the workload.
#[track_caller]
fn assert_workload(booted: &Booted) {
    let (info, folded) = (booted.json("info"), booted.folded(&[]));
    assert!(info["samples"] == 5000 && info["lost"] == 0 && info["whole"] == true, "{info}");
    assert_shares(&folded, ["work_60", "work_30", "work_10"], [60.0, 30.0, 10.0]);
    assert_whole(booted);
    assert_eq!(booted.warnings(), [""; 0], "{}", booted.elf);
}

#[track_caller]
fn assert_whole(booted: &Booted) {
    let folded = booted.folded(&[]);
    let is_wrong = |frames: &[String]| match frames {
        [root @ .., _, leaf] if leaf == "spin" => {
            root != ["_start", "kernel_main", "run", "workload"]
        }
        _ => false,
    };
    assert_eq!(folded.weight_where(is_wrong), 0, "{}: {folded:?}", booted.elf);
    assert!(folded.under(&["_start"]) * 100 >= folded.total() * 99, "{}: {folded:?}", booted.elf);
    assert!(folded.under(&["spin"]) > folded.total() / 2, "{folded:?}");
}

macro_rules! on_each_board {
    ($($name:ident $board:ident),*) => {
        mod the_guide_s_lines_give_whole_stacks {$(
            #[test]
            fn $name() {
                super::assert_workload(&super::boot(super::Board::$board, "guide", "-g"));
            }
        )*}
    };
}

on_each_board!(
    cortex_m0 CORTEX_M0, cortex_m3 CORTEX_M3, cortex_m4f CORTEX_M4F, cortex_m33 CORTEX_M33,
    armv7a ARMV7A, riscv32imc RISCV32IMC, loongarch64 LOONGARCH64
);

#[test]
fn so_they_do_for_thumb_code_among_arm_code_with_no_tables() {
    assert_workload(&boot(Board::ARMV7A, "thumb", "-mthumb"));
}

#[test]
fn a_probe_that_falls_behind_loses_nothing() {
    assert_workload(&boot(Board::CORTEX_M3, "rtt", "-DRTT"));
}

#[test]
fn one_more_line_gives_time_for_each_task_by_name() {
    let booted = boot(Board::CORTEX_M3, "tasks", "-DTASKS");
    assert_workload(&booted);
    let [often, seldom] =
        ["often", "seldom"].map(|task| booted.folded(&["--thread", task]).total());
    assert!(often + seldom == 5000 && (1000..1500).contains(&seldom), "{often} and {seldom}");
}

#[test]
fn a_halted_chip_s_ram_is_a_profile() {
    let (board, elf) = (Board::CORTEX_M3, build(Board::CORTEX_M3, "halt", "-DHALT -DTASKS"));
    let [log, image, cut] =
        ["serial.log", "ram.bin", "cut.bin"].map(|name| elf.with_file_name(name));
    let mut running = board.machine(&elf, &log).unwrap().icount(3).monitor().start().unwrap();
    running.wait_for("halted").unwrap();
    running.type_in(&format!("stop\npmemsave 0x20000000 0x4000 {image:?}\nquit\n")).unwrap();
    running.wait().unwrap();
    let booted = Booted { elf: elf.to_str().unwrap().into(), log: image, text: String::new() };
    let info = booted.json("info");
    assert!(info["samples"].as_u64().unwrap() >= 15 && info["taken"] == 5000, "{info}");
    assert!(booted.folded(&["--thread", "often"]).total() > 0);
    assert_whole(&booted);

    fs::write(&cut, &fs::read(&booted.log).unwrap()[..3000]).unwrap();
    let mut info = Command::new(tickprof_path());
    let refusal = run_within(info.arg("info").arg(cut), Duration::from_secs(300)).stderr;
    assert!(refusal.contains("save all of the chip's RAM"), "{refusal}");
}

//! Any command that starts QEMU gives its machine's recording.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use testkit::tickprof_path;
use xtask::arch::Arch;
use xtask::guest::EH_FRAME;
use xtask::shell::Run;

use crate::harness::{Guest, Running, STUB, wait_until};
use crate::monitor::Monitor;

const QEMU: &str = "qemu-system-riscv64";

fn full_path() -> PathBuf {
    let found = Command::new("sh").args(["-c", &format!("command -v {QEMU}")]).read();
    found.unwrap().trim().into()
}

/// Runs `line` in the guest's folder. It has `tickprof`, and QEMU's `$OPTIONS` for `kernel.elf`.
fn start(guest: &Guest, line: &str) -> Running {
    let (own, folder) = (tickprof_path().parent().unwrap(), guest.path(""));
    let path =
        format!("{}:{}bin:{}", own.display(), folder.display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).env("PATH", path).env("XDG_CACHE_HOME", guest.path("cache"));
    shell.env("OPTIONS", guest.qemu("-accel tcg")[1..].join(" ")).env("FULL", full_path());
    guest.start("record", &mut shell)
}

/// Records `command`, whose guest runs `echo`, until that has been sampled. Returns the status.
fn record_echo(guest: &Guest, command: &str) -> Option<i32> {
    for name in ["recording", "record.out"] {
        let _ = fs::remove_file(guest.path(name));
    }
    let mut record = start(guest, &format!("exec tickprof record -o recording {command}"));
    guest.await_work();
    Monitor::connect(guest).await_samples(10);
    record.type_in(".");
    let status = record.wait().code();
    assert!(guest.folded(&[]).under(&["echo"]) > 0, "{command}: {}", guest.read("record.err"));
    // Nothing of the host's side is in it.
    assert_eq!(guest.info()["dumps"].as_array().unwrap().len(), 1, "{command}");
    status
}

#[test]
fn make_s_qemu_is_caught_by_name_by_path_and_as_kvm() {
    let guest = Guest::new(Arch::Riscv64, "echo");
    fs::create_dir_all(guest.path("bin")).unwrap();
    symlink(full_path(), guest.path("bin/kvm")).unwrap();
    // It asks QEMU a question first, and builds the kernel in another folder.
    let makefile = format!(
        "QEMU = {QEMU}\nrun:\n\t$(QEMU) -help | grep -q '^-gdb'\n\tcp kernel.elf bin\n\
         \tcd bin && $(QEMU) $(OPTIONS) -qmp unix:../monitor,server=on,wait=off\n"
    );
    fs::write(guest.path("Makefile"), makefile).unwrap();
    for command in
        ["make", "timeout 100 make run QEMU=$FULL", "--preload make QEMU=$FULL", "make QEMU=kvm"]
    {
        assert_eq!(record_echo(&guest, command), Some(2), "{command}");
        assert!(guest.read("record.err").contains("Error 7"), "{command}");
    }
    assert_eq!(record_echo(&guest, &format!("kvm $OPTIONS {}", Monitor::OPTION)), Some(7));
}

#[test]
fn a_launcher_that_takes_no_library_is_caught_by_the_path_alone() {
    let guest = Guest::new(Arch::Riscv64, "echo");
    let source = format!(
        "#include <unistd.h>\nint main(int count, char **words) {{ return execvp(\"{QEMU}\", words); }}"
    );
    fs::write(guest.path("launcher.c"), source).unwrap();
    assert!(start(&guest, "cc -static launcher.c -o launcher").wait().success());
    assert_eq!(record_echo(&guest, &format!("./launcher $OPTIONS {}", Monitor::OPTION)), Some(7));
}

#[test]
fn a_kernel_that_the_command_rebuilds_is_named_from_the_new_build() {
    let guest = Guest::new(Arch::Riscv64, "split");
    guest.build("echo", &format!("{EH_FRAME} -DSHIFTED"), "new.elf");
    let mut objcopy = xtask::gcc::tool(guest.arch, "objcopy");
    objcopy.arg("-Obinary").args(["new.elf", "image"].map(|name| guest.path(name))).read().unwrap();
    let qemu = format!("{QEMU} $OPTIONS -kernel image {}", Monitor::OPTION);
    let command = format!("--elf kernel.elf sh -c 'cp new.elf kernel.elf; {qemu}'");
    assert_eq!(record_echo(&guest, &command), Some(7));
    assert!(!guest.warns_of("wrong_binary"));
}

#[test]
fn a_stub_of_its_own_gives_way_and_the_machine_does_not_wait_for_it() {
    let guest = Guest::new(Arch::Riscv64, "echo");
    let qemu = format!("{QEMU} $OPTIONS {} -S -gdb unix:stub,server=on", Monitor::OPTION);
    for command in [format!("sh -c '{qemu}'"), qemu] {
        assert_eq!(record_echo(&guest, &command), Some(7));
        assert!(guest.read("record.err").contains("-gdb is left out"));
        assert!(!guest.path("stub").exists());
    }
}

#[test]
fn machines_in_turn_and_side_by_side_have_a_dump_each() {
    let guest = Guest::empty(Arch::Riscv64);
    guest.build("split", EH_FRAME, "split.elf");
    guest.build("deep", EH_FRAME, "deep.elf");
    guest.build("smashed", EH_FRAME, "smashed.elf");
    // The second has the first one's path, and the third runs beside it.
    let script = format!(
        "run() {{ {QEMU} $OPTIONS -kernel $1 -pidfile $2.pid -qmp unix:$2,server=on,wait=off; }}
         cp split.elf kernel.elf; run kernel.elf first
         cp deep.elf kernel.elf; run kernel.elf second &
         until [ -e go ]; do sleep 0.01; done; run smashed.elf third; wait"
    );
    fs::write(guest.path("script"), script).unwrap();
    let mut record = start(&guest, "exec tickprof record -o recording sh script");
    let sampled = |name, count| {
        wait_until("it works", || guest.console().matches("working\n").count() == count);
        let mut monitor = Monitor::connect_to(&guest, name);
        monitor.await_samples(10);
        monitor
    };
    sampled("first", 1).ask("quit");
    let mut second = sampled("second", 2);
    fs::write(guest.path("go"), "").unwrap();
    sampled("third", 3).ask("quit");
    second.ask("quit");
    assert!(record.wait().success(), "{}", guest.read("record.err"));

    let info = testkit::tickprof(["info".as_ref(), guest.path("recording").as_os_str()]).stdout;
    let rows = info.lines().filter(|row| row.contains(" shown "));
    let kernels = Vec::from_iter(rows.flat_map(|row| row.split(' ').next_back()));
    assert_eq!(kernels, ["kernel.elf", "kernel.elf", "smashed.elf"], "{info}");
    let functions = ["split", "descend", "smash"];
    for (index, number) in ["1", "2", "3"].into_iter().enumerate() {
        let folded = guest.folded(&["--dump", number]);
        let seen = functions.map(|function| folded.under(&[function]) > 0);
        assert_eq!(seen, [0, 1, 2].map(|at| at == index), "{folded:?}");
    }
    assert!(functions.iter().all(|function| guest.folded(&[]).under(&[function]) > 0));
}

#[test]
fn the_duration_starts_again_with_the_machine_and_ends_the_command() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let record = |build: &str| {
        let command = format!("sh -c '{build}; {QEMU} $OPTIONS; sleep 100'");
        let line = format!("exec tickprof record -o recording --duration 3s {command}");
        assert!(start(&guest, &line).wait().success() && !guest.has_qemu());
        guest.read("record.err")
    };
    assert!(record("sleep 100").contains("build first"));
    assert!(!record("sleep 1").contains("build first"));
    let info = guest.info();
    assert!(info["stopped"] == "limit" && info["duration_seconds"].as_f64() >= Some(2.5), "{info}");
}

#[test]
fn as_program_records_qemu_itself() {
    let guest = Guest::new(Arch::Riscv64, "echo");
    for command in [format!("{QEMU} $OPTIONS"), format!("sh -c '{QEMU} $OPTIONS'")] {
        let line = format!("exec tickprof record -o recording --as-program {command}");
        let mut record = start(&guest, &line);
        guest.await_work();
        record.type_in(".");
        assert_eq!(record.wait().code(), Some(7));
        let processes = guest.info()["processes"].to_string();
        assert!(processes.contains(QEMU) && !guest.warns_of("missed_machine"), "{processes}");
        fs::remove_file(guest.path("recording")).unwrap();
    }
}

#[test]
fn a_qemu_that_refuses_to_start_leaves_no_recording_of_the_build() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let build = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done";
    let line = format!("exec tickprof record -o recording sh -c '{build}; {QEMU} -M none-such'");
    assert_eq!(start(&guest, &line).wait().code(), Some(1));
    let said = guest.read("record.err");
    assert!(said.contains("unsupported machine type") && !said.contains("wrote"), "{said}");
    assert!(
        !guest.path("recording").exists() && !guest.path("recording.partial.tickprof").exists()
    );
}

#[test]
fn a_qemu_that_cannot_be_caught_runs_and_is_told_of() {
    let guest = Guest::new(Arch::Riscv64, "split");
    // As `sudo` does.
    let command = "sh -c 'env -i $FULL $OPTIONS; true'";
    let line = format!("exec tickprof record -o recording --duration 2s {command}");
    assert!(start(&guest, &line).wait().success());
    assert!(
        guest.warns_of("missed_machine") && guest.read("record.err").contains("`sudo tickprof")
    );
}

#[test]
fn a_qemu_behind_sudo_is_caught_and_any_other_command_is_left_alone() {
    let guest = Guest::new(Arch::Riscv64, "echo");
    // As `sudo` does, it passes on neither the environment nor a descriptor.
    let sudo = r#"#include <unistd.h>
        int main(int count, char **words) {
            closefrom(3), execve(words[2], words + 2, (char *[]){0});
        }"#;
    fs::create_dir_all(guest.path("bin")).unwrap();
    fs::write(guest.path("sudo.c"), sudo).unwrap();
    assert!(start(&guest, "cc -static sudo.c -o bin/sudo").wait().success());
    let script =
        format!("sudo -n /bin/echo $FULL > said; sudo -E $FULL $OPTIONS {}", Monitor::OPTION);
    assert_eq!(record_echo(&guest, &format!("sh -c '{script}'")), Some(7));
    assert_eq!(guest.read("said").trim(), full_path().to_str().unwrap());
}

#[test]
fn a_path_that_a_build_has_stored_works_on_and_leads_to_qemu_s_files() {
    let guest = Guest::empty(Arch::Riscv64);
    let line = format!(
        "set -e; stored=$(tickprof record -o recording sh -c 'command -v {QEMU}'); test $stored != $FULL
         test \"$($stored --version)\" = \"$($FULL --version)\"
         test ${{stored%/*}}/../share -ef ${{FULL%/*}}/../share
         ! tickprof record -o recording sh -c 'command -v qemu-system-none'"
    );
    assert!(start(&guest, &line).wait().success(), "{}", guest.read("record.err"));
}

#[test]
fn a_kill_ends_the_command_and_its_machine_and_leaves_only_the_machine_s_samples() {
    let guest = Guest::new(Arch::Riscv64, "split");
    // The socket's path would be too long for an address.
    let temporary = "t".repeat(150);
    let command = format!("sh -c '{QEMU} $OPTIONS; sleep 100'");
    let line = format!("mkdir {temporary}; TMPDIR=$PWD/{temporary} exec tickprof record {command}");
    let record = start(&guest, &line);
    let report = || {
        let mut export = Command::new(tickprof_path());
        let export = export.args(["export", "--format", "folded"]).current_dir(guest.path(""));
        String::from_utf8(export.output().unwrap().stdout).unwrap()
    };
    wait_until("the samples can be read", || report().contains("stir"));
    record.signal("KILL");
    let is_clean = || fs::read_dir(guest.path(&temporary)).unwrap().count() == 0;
    wait_until("all has gone", || !guest.has_qemu() && is_clean());
    let info = testkit::tickprof_json([
        "info",
        "--json",
        guest.path("profile.tickprof").to_str().unwrap(),
    ]);
    assert_eq!(info["dumps"].as_array().unwrap().len(), 1);
}

#[test]
fn attaching_waits_for_a_stub_that_is_not_there_yet() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let waiting = || {
        let record = guest.start_record("--gdb stub --elf kernel.elf", &[]);
        wait_until("it waits", || guest.read("record.err").contains("waiting for a debugger stub"));
        record
    };
    let mut record = waiting();
    record.signal("INT");
    assert!(!record.wait().success() && guest.read("record.err").contains("no debugger stub"));

    let mut record = waiting();
    // As `make run` would, meanwhile.
    guest.build("split", &format!("{EH_FRAME} -DSHIFTED"), "kernel.elf");
    let (_qemu, mut monitor) = guest.start_alone(STUB);
    guest.await_attached_work();
    monitor.await_samples(10);
    record.signal("INT");
    assert!(record.wait().success() && guest.folded(&[]).under(&["split"]) > 0);
}

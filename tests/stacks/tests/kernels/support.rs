//! Building small kernels, and writing the logs that they would.

use std::fmt::Debug;
use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use stacks::{BuildFolder, Program, Target};
use testkit::{Finished, run_within, tickprof_path};
use tickprof::format::{End, Flags, Header, Record, Sample, SampleHead, Writer};

pub const X86: Target = Target::X86_64;
pub const EVERY_FAMILY: [Target; 3] = [X86, Target::AARCH64, Target::RISCV64];

/// `CALL(f, label)` calls `f` and puts `label` at its return address. `HERE(label)` marks a PC.
const PRELUDE: &str = r#"
#define APART __attribute__((noipa))
#define HERE(label) __asm__ volatile(".globl " #label "\n" #label ": nop")
#define CALL(f, label) f(); HERE(label)
"#;

#[derive(Default)]
pub struct Bench(pub BuildFolder);

impl Bench {
    /// Links `sources`, each a file's name and text, into the kernel or program `name`.
    pub fn build(
        &self,
        target: Target,
        name: &str,
        sources: &[(&str, &str)],
        flags: &str,
    ) -> Program {
        for (file, text) in sources {
            fs::write(self.0.path(file), format!("{PRELUDE}{text}")).unwrap();
        }
        fs::create_dir_all(self.0.path(name).parent().unwrap()).unwrap();
        let files = Vec::from_iter(sources.iter().map(|(file, _)| *file)).join(" ");
        self.0.kernel(target, name, &format!("{files} -O1 -g -fno-omit-frame-pointer {flags}"))
    }

    pub fn save(&self, name: &str, log: &Log) {
        let mut writer = Writer::new(1);
        writer.write(&[Record::Header(log.header.clone())]);
        writer.write(&log.records);
        for (head, callers) in &log.samples {
            writer.write(&[Record::Sample(Sample { head: *head, callers })]);
        }
        writer.write(&[Record::End(End { lines: writer.sequence() + 1 })]);
        fs::write(self.0.path(name), writer.take()).unwrap();
    }

    /// Runs the command here, with `arguments` split at spaces.
    pub fn try_run(&self, arguments: &str) -> Finished {
        let mut command = Command::new(tickprof_path());
        command.current_dir(self.0.path("")).args(arguments.split_whitespace());
        run_within(&mut command, Duration::from_secs(300))
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.try_run(&format!("{arguments} --json")).succeeded().stdout)
            .unwrap()
    }

    /// The output of `command` on `log`. A recording of it must give the same, whether the binaries
    /// in `options` are given when it is made or when it is read.
    #[track_caller]
    fn output<T: PartialEq + Debug>(
        &self,
        command: &str,
        log: &Log,
        options: &str,
        read: fn(&str) -> T,
    ) -> T {
        self.save("log", log);
        let options = format!("--elf kernel {options}");
        let words = Vec::from_iter(options.split_whitespace());
        let (binaries, others): (Vec<_>, Vec<_>) =
            words.chunks(2).partition(|flag| ["--elf", "--alias"].contains(&flag[0]));
        let (binaries, others) = (binaries.concat().join(" "), others.concat().join(" "));
        let run = |file, binaries| {
            read(&self.try_run(&format!("{command} {file} {binaries} {others}")).succeeded().stdout)
        };
        let direct = run("log", &*binaries);
        let in_between = (binaries != "--elf kernel").then_some(("--elf kernel", &*binaries));
        // With no `--elf`, they would be found in the working folder.
        fs::create_dir_all(self.0.path("empty")).unwrap();
        let at_either_end = [(&*binaries, ""), ("--elf empty", &binaries)];
        for (early, late) in at_either_end.into_iter().chain(in_between) {
            self.try_run(&format!("export log {early} -o made.tickprof")).succeeded();
            assert_eq!(run("made.tickprof", late), direct, "made with `{early}`");
        }
        direct
    }

    #[track_caller]
    pub fn folded(&self, log: &Log, options: &str) -> Vec<String> {
        let lines = |text: &str| text.lines().map(String::from).collect();
        self.output("export --format folded", log, options, lines)
    }

    /// The messages of the report's warnings of one kind, joined.
    #[track_caller]
    pub fn warned(&self, log: &Log, options: &str, kind: &str) -> String {
        let warnings = |text: &str| serde_json::from_str::<Value>(text).unwrap()["warnings"].take();
        let warnings = self.output("report --json", log, options, warnings);
        let of_kind = warnings.as_array().unwrap().iter().filter(|of| of["kind"] == kind);
        Vec::from_iter(of_kind.map(|warning| warning["message"].as_str().unwrap())).join("\n")
    }
}

#[derive(Clone)]
pub struct Log {
    pub header: Header<'static>,
    pub records: Vec<Record<'static>>,
    samples: Vec<(SampleHead, Vec<u64>)>,
}

impl Log {
    pub fn of(target: Target, kernel: &Program) -> Self {
        Self { header: kernel.header(target, 0), records: Vec::new(), samples: Vec::new() }
    }

    /// `count` samples of a PC and its callers.
    pub fn add(self, count: u64, stack: &[u64]) -> Self {
        self.add_with(SampleHead { count, ..SampleHead::default() }, stack)
    }

    /// As `add`, walked along frame pointers.
    pub fn walked(self, count: u64, flags: Flags, stack: &[u64]) -> Self {
        let flags = flags | Flags::FRAME_POINTERS;
        self.add_with(SampleHead { count, flags, ..SampleHead::default() }, stack)
    }

    pub fn add_with(mut self, head: SampleHead, stack: &[u64]) -> Self {
        self.samples.push((SampleHead { pc: stack[0], ..head }, stack[1..].to_vec()));
        self
    }
}

/// The addresses of `labels`, which are split at spaces.
#[track_caller]
pub fn at(program: &Program, labels: &str) -> Vec<u64> {
    labels.split(' ').map(|label| program.address(label)).collect()
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in: {text}");
    }
}

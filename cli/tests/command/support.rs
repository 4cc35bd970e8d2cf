//! Making dumps, and running the command on them.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;
use tickprof::Loss;
use tickprof::format::*;

/// Clock units between samples: a millisecond.
pub const INTERVAL: u64 = 1000;

/// A kernel's dump at 1 kHz. Its functions are registered code, so it needs no binary.
pub struct Dump {
    pub header: Header<'static>,
    pub status: Status,
    pub now: u64,
    pub source_file: String,
    functions: Vec<String>,
    samples: Vec<(SampleHead, Vec<u64>)>,
    records: Vec<Record<'static>>,
    lost: Vec<u64>,
}

impl Dump {
    pub fn new() -> Self {
        let architecture = Architecture::X86_64;
        Self {
            header: Header { architecture, rate: 1000, clock_hz: 1_000_000, ..Header::default() },
            status: Status::default(),
            now: 5_000_000,
            source_file: "/built/src/app.c".into(),
            functions: Vec::new(),
            samples: Vec::new(),
            records: Vec::new(),
            lost: vec![0; Loss::ALL.len()],
        }
    }

    /// 1,000 samples, of which `parse` has 60% (40% in `lex`), `render` 30% and `main` itself 10%.
    pub fn usual() -> Self {
        (0..10).fold(Self::new(), |dump, _| {
            dump.add("main > parse > lex", 40)
                .add("main > parse", 20)
                .add("main > render > lex", 5)
                .add("main > render", 25)
                .add("main", 10)
        })
    }

    /// Adds samples of a stack written root first, as `main > parse`.
    pub fn add(self, stack: &str, samples: u64) -> Self {
        self.add_with(stack, samples, |_| {})
    }

    pub fn add_with(mut self, stack: &str, samples: u64, change: impl Fn(&mut SampleHead)) -> Self {
        let (head, callers) = self.stack(stack);
        for _ in 0..samples {
            let mut head = SampleHead { time: Some(self.now), ..head };
            change(&mut head);
            self.samples.push((head, callers.clone()));
            self.now += INTERVAL;
        }
        self
    }

    /// The PC is on line 10 of its function's file, and each call on line 20.
    pub fn stack(&mut self, stack: &str) -> (SampleHead, Vec<u64>) {
        let mut starts = stack.rsplit(" > ").map(|name| match name {
            "..." => None,
            name => Some(self.start_of(name)),
        });
        let pc = starts.next().flatten().expect("a leaf") + 0x10;
        let callers = starts.map(|start| start.map_or(ELIDED, |start| start + 0x28)).collect();
        (SampleHead { pc, count: 1, ..SampleHead::default() }, callers)
    }

    pub fn record(mut self, record: Record<'static>) -> Self {
        self.records.push(record);
        self
    }

    pub fn thread(self, id: u64, name: &str) -> Self {
        self.record(Record::Thread(Thread { id, name: bytes(name) }))
    }

    pub fn name(self, id: u64, text: &str) -> Self {
        self.record(Record::Name(Name { id, text: bytes(text) }))
    }

    /// A frame boundary, now.
    pub fn frame(self) -> Self {
        let time = Some(self.now);
        self.record(Record::Frame(Frame { time, thread: Some(1) }))
    }

    pub fn lose(mut self, reason: Loss, samples: u64) -> Self {
        self.lost[reason as usize] += samples;
        self
    }

    pub fn text(&self) -> String {
        self.text_with_id(7)
    }

    /// A line of samples holds 25. The header is in the first line and again in the last.
    pub fn text_with_id(&self, id: u32) -> String {
        let of_time =
            self.samples.iter().filter(|(head, _)| !head.flags.contains(Flags::ALLOCATION));
        let taken = of_time.map(|(head, _)| head.count).chain(self.lost.iter().copied()).sum();
        let counts = Record::Counts(Counts { stream: 0, taken, lost: self.lost.clone().into() });
        let header = Record::Header(self.header.clone());
        let lines = [(0x10, 10), (0x20, 20)].map(|(offset, line)| SourceLine { offset, line });
        let code = self.functions.iter().enumerate().map(|(index, name)| {
            let (name, file, lines) =
                (bytes(name), bytes(&self.source_file), lines.to_vec().into());
            Record::Code(Code {
                generation: 0,
                start: start(index),
                size: 0x100,
                name,
                file,
                lines,
            })
        });

        let mut writer = Writer::new(id);
        writer.write(std::slice::from_ref(&header));
        writer.write(&Vec::from_iter(code.chain(self.records.iter().cloned())));
        for samples in self.samples.chunks(25) {
            let records = samples.iter().map(|(head, callers)| Sample { head: *head, callers });
            writer.write(&Vec::from_iter(records.map(Record::Sample)));
        }
        let end = Record::End(End { lines: writer.sequence() + 1 });
        writer.write(&[header, counts, Record::Status(self.status.clone()), end]);
        writer.take()
    }

    fn start_of(&mut self, name: &str) -> u64 {
        start(self.functions.iter().position(|known| known == name).unwrap_or_else(|| {
            self.functions.push(name.to_owned());
            self.functions.len() - 1
        }))
    }
}

fn start(index: usize) -> u64 {
    0x1000 * (index as u64 + 1)
}

pub fn bytes(text: &str) -> Bytes<'static> {
    text.as_bytes().to_vec().into()
}

/// A folder to run the command in. Arguments are split at spaces.
pub struct Folder(TempDir);

impl Folder {
    /// With `contents` in the file `log`.
    pub fn with(contents: impl AsRef<[u8]>) -> Self {
        Self(tempfile::tempdir().unwrap()).and("log", contents)
    }

    pub fn of(dump: &Dump) -> Self {
        Self::with(dump.text())
    }

    pub fn and(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tickprof"));
        command.current_dir(&self.0).args(arguments.split(' '));
        command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    #[track_caller]
    pub fn output(&self, arguments: &str) -> Output {
        let output = self.command(arguments).output().unwrap();
        assert!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        output
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        String::from_utf8(self.output(arguments).stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"))).unwrap()
    }

    /// The lines of `log`'s folded stacks.
    #[track_caller]
    pub fn folded(&self, options: &str) -> Vec<String> {
        let text = self.run(format!("export log --format folded {options}").trim_end());
        text.lines().map(String::from).collect()
    }

    /// The kinds of warning in `log`'s report.
    #[track_caller]
    pub fn warnings(&self) -> Vec<String> {
        let report = self.json("report log");
        list(&report["warnings"]).iter().map(|of| of["kind"].as_str().unwrap().to_owned()).collect()
    }

    /// Runs a command that must fail with one line that has each of `words`, and print nothing.
    #[track_caller]
    pub fn fails(&self, arguments: &str, words: &[&str]) {
        let output = self.command(arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{message}");
        assert_eq!(message.lines().count(), 1, "{message}");
        assert_has(&message, words);
    }
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in:\n{text}");
    }
}

/// The first colour after `start` in a picture.
#[track_caller]
pub fn fill(svg: &str, start: &str) -> Vec<u8> {
    let (_, rest) = svg.split_once(start).expect(start);
    let (_, colour) = rest.split_once("fill=\"rgb(").unwrap();
    colour.split([',', ')']).take(3).map(|part| part.parse().unwrap()).collect()
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// Each row as `name self total`, in whole percent.
#[track_caller]
pub fn rows(rows: &Value) -> Vec<String> {
    let row = |row: &Value| {
        let [own, total] = ["self", "total"].map(|share| row[share]["percent"].as_f64().unwrap());
        format!("{} {own:.0} {total:.0}", row["name"].as_str().unwrap())
    };
    list(rows).iter().map(row).collect()
}

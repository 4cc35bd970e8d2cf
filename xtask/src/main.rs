use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use xtask::{bench, capi, demo, dist, install, parts, soak, suites};

/// Builds, runs and checks everything in this repository, installing what it lacks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Boot a kernel under QEMU, print where its time went and draw a flame graph
    Demo {
        #[arg(long, default_value = "x86_64", value_parser = demo::architectures())]
        arch: String,
    },
    /// Run the test suites
    Test {
        /// Which ones; all by default
        #[arg(value_parser = parts::names(suites::ALL))]
        suites: Vec<String>,
    },
    /// Build the C header and libraries, into target/capi/<triple>/
    Capi {
        /// A Rust target, such as riscv64gc-unknown-none-elf, or i686-unknown-none; this machine by default
        #[arg(long, value_name = "TRIPLE")]
        target: Option<String>,
    },
    /// Install the command, the C libraries and header, a pkg-config file and shell completions
    Install {
        /// Where to put bin/, lib/, include/ and share/ [default: ~/.local]
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
    },
    /// Pack what `install` installs, with the kernel libraries and the manual, into target/dist/
    Dist,
    /// Measure the profiler's cost
    Bench {
        /// Which parts; all by default
        #[arg(value_parser = parts::names(bench::ALL))]
        parts: Vec<String>,
    },
    /// Take millions of samples while control calls race them
    Soak {
        /// Which parts; all by default
        #[arg(value_parser = parts::names(soak::ALL))]
        parts: Vec<String>,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo { arch } => demo::run(&arch),
        Task::Test { suites } => parts::run(suites::ALL, &suites),
        Task::Capi { target } => capi::run(target.as_deref()),
        Task::Install { prefix } => install::run(prefix),
        Task::Dist => dist::run(),
        Task::Bench { parts } => parts::run(bench::ALL, &parts),
        Task::Soak { parts } => parts::run(soak::ALL, &parts),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

//! `tickprof view`

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use clap::{Args, ValueHint};

use super::export::Contents;
use super::overwrite;
use crate::input;
use crate::record::say;
use crate::render::export::html::PAGE_START;

const EXAMPLES: &str = "\
Examples:
  tickprof view                                    the last recording
  tickprof view --against                          with what changed since the one before
  tickprof view serial.log --elf kernel.elf

The environment's BROWSER is the command that opens it. `tickprof export -o FILE.html` only writes it.";

/// Open a page to explore: flame graph, timeline, callers, source and assembly, in one HTML file
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct View {
    /// Where to write it [default: here, named after FILE, such as profile.html]
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// Also show what changed since this profile, as `diff` does [default: profile.old.tickprof]
    #[arg(long, value_name = "OLD", num_args = 0..=1, default_missing_value = input::PREVIOUS_FILE)]
    #[arg(value_hint = ValueHint::FilePath)]
    against: Option<PathBuf>,
    #[command(flatten)]
    contents: Contents,
}

impl View {
    pub fn run(self) -> Result<()> {
        let files = &self.contents.files.files;
        let path = self.output.map_or_else(|| default_output(&files[0]), Ok)?;
        ensure!(path != Path::new("-"), "a browser opens a file: give -o its name");
        overwrite::check(
            Some(&path),
            files.iter().chain(&self.against),
            &self.contents.binaries.elf,
        )?;
        self.contents.write_page(Some(&path), self.against.as_deref())?;
        say(&format!("wrote {}", path.display()));
        if let Err(error) = browse(&std::path::absolute(&path)?) {
            say(&format!("cannot start a browser ({error}): open it yourself, or set BROWSER"));
        }
        Ok(())
    }
}

/// Starts a browser, and does not wait for it.
fn browse(page: &Path) -> Result<()> {
    let browser: String = std::env::var("BROWSER").unwrap_or_default();
    // A program's own path may have spaces, and on Windows backslashes.
    let is_program: bool = which::which(&browser).is_ok();
    let words: Vec<String> = if is_program { vec![browser] } else { shell_words::split(&browser)? };
    let [program, arguments @ ..]: &[String] = &words else {
        return Ok(open::that_detached(page)?);
    };
    let mut command: Command = Command::new(program);
    if arguments.iter().any(|word| word.contains("%s")) {
        command.args(arguments.iter().map(|word| word.replace("%s", &page.to_string_lossy())));
    } else {
        command.args(arguments).arg(page);
    }
    // A Ctrl-C for the script that ran this command is not for the browser.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(())
}

/// Nobody asked for this name, so it replaces only an earlier page.
fn default_output(input: &Path) -> Result<PathBuf> {
    let stem = input.file_stem().filter(|_| input != Path::new("-")).unwrap_or("profile".as_ref());
    let (path, mut start) = (PathBuf::from(stem).with_added_extension("html"), Vec::new());
    if path.is_file() {
        _ = File::open(&path)
            .map(|file| file.take(PAGE_START.len() as u64).read_to_end(&mut start));
    }
    ensure!(
        !path.exists() || start == PAGE_START.as_bytes(),
        "{} is not a page of tickprof's, and would be overwritten: name another file with -o",
        path.display()
    );
    Ok(path)
}

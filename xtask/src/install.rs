//! `cargo xtask install`: the command, and what C programs build against.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::capi;
use crate::shell::{Run, cargo};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/tickprof"),
    ("zsh", "share/zsh/site-functions/_tickprof"),
    ("fish", "share/fish/vendor_completions.d/tickprof.fish"),
];

/// A file to install or to pack.
pub struct Entry {
    /// Below the prefix.
    pub path: PathBuf,
    pub content: Vec<u8>,
}

impl Entry {
    pub fn copy(from: &Path, folder: impl AsRef<Path>) -> Result<Self> {
        let content = fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
        Ok(Self { path: folder.as_ref().join(from.file_name().unwrap_or_default()), content })
    }

    pub fn mode(&self) -> u32 {
        if self.path.starts_with("bin") { 0o755 } else { 0o644 }
    }
}

pub fn run(prefix: Option<PathBuf>) -> Result<()> {
    let in_home = || Some(env::home_dir()?.join(".local"));
    let prefix = prefix.or_else(in_home).context("there is no home folder: give --prefix")?;
    let prefix = std::path::absolute(prefix)?;
    // Before minutes of building.
    place(&prefix, &Entry { path: "bin/.tickprof-probe".into(), content: Vec::new() })?;
    fs::remove_file(prefix.join("bin/.tickprof-probe"))?;

    install(&prefix, &build_command("release")?)?;
    let (programs, path) = (prefix.join("bin"), env::var_os("PATH").unwrap_or_default());
    if !env::split_paths(&path).any(|folder| folder == programs) {
        eprintln!("add {} to your PATH", programs.display());
    }
    Ok(())
}

/// Installs `command` and all that goes with it, and lists the files.
pub fn install(prefix: &Path, command: &Path) -> Result<()> {
    let spelled = prefix.to_str().context("pkg-config needs a prefix that is UTF-8")?;
    // Its values are split as a shell's words are.
    let spelled = spelled.replace('\\', "/").replace(' ', "\\ ");
    for entry in entries(command, &spelled)? {
        place(prefix, &entry)?;
        println!("{}", prefix.join(entry.path).display());
    }
    Ok(())
}

/// Builds the command with one of cargo's profiles, and returns its path.
pub fn build_command(profile: &str) -> Result<PathBuf> {
    let mut build = cargo("build --locked --package tickprof-cli");
    build.args(["--profile", profile, "--message-format=json-render-diagnostics"]);
    let built = build.stderr(Stdio::inherit()).read()?;
    let command = built.lines().rev().find_map(|line| {
        serde_json::from_str::<Value>(line).ok()?["executable"].as_str().map(PathBuf::from)
    });
    command.context("cargo built no command")
}

/// `prefix` is as the pkg-config file is to have it.
pub fn entries(command: &Path, prefix: &str) -> Result<Vec<Entry>> {
    let mut entries = vec![Entry::copy(command, "bin")?];
    for file in capi::files(None)? {
        let folder = match file.extension().and_then(|ending| ending.to_str()) {
            Some("h") => "include",
            // Windows looks for it on the PATH.
            Some("dll") => "bin",
            _ => "lib",
        };
        entries.push(Entry::copy(&file, folder)?);
    }
    entries.push(Entry {
        path: "lib/pkgconfig/tickprof.pc".into(),
        content: pkg_config(prefix).into(),
    });
    for (shell, path) in COMPLETIONS {
        let script = Command::new(command).args(["completions", shell]).read()?;
        entries.push(Entry { path: path.into(), content: script.into() });
    }
    Ok(entries)
}

fn pkg_config(prefix: &str) -> String {
    let (search, system) = match env::consts::OS {
        "windows" => ("", "-lntdll -luserenv -lws2_32"),
        // With the path in it, a program runs whichever prefix the library is in.
        "macos" => (" -Wl,-rpath,${libdir}", ""),
        _ => (" -Wl,-rpath,${libdir}", "-lpthread -ldl"),
    };
    format!(
        "prefix={prefix}\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n\n\
         Name: tickprof\nDescription: A sampling profiler for kernels and programs\n\
         Version: {VERSION}\nCflags: -I${{includedir}}\nLibs: -L${{libdir}}{search} -ltickprof\n\
         Libs.private: {system}\n"
    )
}

/// Replaces a file in one step, since a program may be running from it.
fn place(prefix: &Path, entry: &Entry) -> Result<()> {
    let path = prefix.join(&entry.path);
    let folder = path.parent().unwrap_or(prefix);
    let write = || {
        fs::create_dir_all(folder)?;
        ensure!(!path.is_dir(), "{} is a folder", path.display());
        let draft = path.with_added_extension("new");
        let mut options = fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, entry.mode());
        options.write(true).create(true).truncate(true).open(&draft)?.write_all(&entry.content)?;
        Ok(fs::rename(draft, &path)?)
    };
    write().with_context(|| {
        format!("cannot install into {}; give a --prefix that you can write to", folder.display())
    })
}

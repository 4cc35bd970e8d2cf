//! QEMU's command line: what it says of the machine, and what recording adds to it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

/// Commands that run the rest of their line, with our descriptors still open.
const WRAPPERS: [&str; 6] = ["env", "nice", "setsid", "stdbuf", "taskset", "timeout"];
/// Options whose value is free text, which may look like another option.
const TAKE_TEXT: [&str; 2] = ["append", "name"];

pub struct CommandLine {
    words: Vec<OsString>,
    /// Where QEMU's own name stands in them.
    program: usize,
}

impl CommandLine {
    /// `None` if `command` does not run QEMU.
    pub fn of(command: &[OsString]) -> Option<Self> {
        let name = |word: &OsString| Some(Path::new(word).file_name()?.to_str()?.to_owned());
        let is_qemu = |name: String| name.starts_with("qemu-system-") || name == "qemu-kvm";
        let program = command.iter().position(|word| name(word).is_some_and(is_qemu))?;
        let is_wrapper = name(&command[0]).is_some_and(|name| WRAPPERS.contains(&&*name));
        (program == 0 || is_wrapper).then(|| Self { words: command.to_vec(), program })
    }

    pub fn name(&self) -> impl std::fmt::Display {
        self.words[self.program].display()
    }

    /// Where the option `name` stands. QEMU takes one dash or two.
    fn positions<'a>(&'a self, name: &'a str) -> impl Iterator<Item = usize> + 'a {
        let option = |at: usize| {
            let option = self.words[at].to_str()?.strip_prefix('-')?;
            Some(option.strip_prefix('-').unwrap_or(option))
        };
        let is_text = move |at: usize| option(at - 1).is_some_and(|of| TAKE_TEXT.contains(&of));
        (self.program + 1..self.words.len())
            .filter(move |&at| option(at) == Some(name) && !is_text(at))
    }

    fn has(&self, name: &str) -> bool {
        self.positions(name).next().is_some()
    }

    /// The last one given holds.
    fn value<'a>(&'a self, name: &'a str) -> Option<&'a OsStr> {
        self.positions(name).last().and_then(|at| self.words.get(at + 1)).map(AsRef::as_ref)
    }

    /// The user starts the machine from the monitor.
    pub fn starts_paused(&self) -> bool {
        self.has("S")
    }

    pub fn has_firmware(&self) -> bool {
        self.value("bios").is_none_or(|bios| bios != "none" && self.has("kernel"))
    }

    /// The files that QEMU loads into the machine. The first is the kernel.
    pub fn loaded_files(&self) -> Vec<PathBuf> {
        let devices = self.positions("device").filter_map(|at| self.words.get(at + 1)?.to_str());
        let loaded = devices.filter_map(|device| {
            // A comma in a value is written twice.
            let settings = device.strip_prefix("loader,")?.replace(",,", "\0");
            let file = settings.split(',').find_map(|setting| setting.strip_prefix("file="))?;
            Some(PathBuf::from(file.replace('\0', ",")))
        });
        let named = |name| self.value(name).map(PathBuf::from);
        named("kernel").into_iter().chain(loaded).chain(named("bios")).collect()
    }

    /// The command that starts the machine stopped, with its stub on the socket `descriptor`.
    pub fn with_stub(&self, descriptor: i32) -> Result<Vec<OsString>> {
        if let Some(option) = ["s", "gdb"].into_iter().find(|option| self.has(option)) {
            bail!(
                "this QEMU already has -{option}, and can have only one debugger; leave that out, or \
                 start it yourself and attach with `tickprof record --gdb ADDRESS`"
            );
        }
        let mut words = self.words.clone();
        // QEMU would otherwise hand the guest's semihosting calls to us.
        match self.positions("semihosting-config").last().and_then(|at| words.get_mut(at + 1)) {
            Some(settings) if settings.to_string_lossy().contains("target=gdb") => {}
            Some(settings) => settings.push(",target=native"),
            None if self.has("semihosting") => {
                words.extend(["-semihosting-config", "target=native"].map(OsString::from));
            }
            None => {}
        }
        let added = format!("-S -chardev socket,id=tickprof,fd={descriptor} -gdb chardev:tickprof");
        words.splice(self.program + 1..self.program + 1, added.split(' ').map(OsString::from));
        Ok(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<CommandLine> {
        CommandLine::of(&Vec::from_iter(line.split(' ').map(OsString::from)))
    }

    fn with_stub(line: &str) -> Result<String> {
        Ok(parse(line).unwrap().with_stub(7)?.join(OsStr::new(" ")).into_string().unwrap())
    }

    #[test]
    fn qemu_is_known_by_its_file_name_also_behind_a_wrapper() {
        assert!(parse("/opt/bin/qemu-system-i386 -m 8").is_some());
        assert!(parse("qemu-system-build/program").is_none());
        assert!(parse("ls /usr/bin/qemu-system-i386").is_none());
        let stub = "-S -chardev socket,id=tickprof,fd=7 -gdb chardev:tickprof";
        let line = with_stub("timeout 5 qemu-system-i386 -m 8").unwrap();
        assert_eq!(line, format!("timeout 5 qemu-system-i386 {stub} -m 8"));
    }

    #[test]
    fn a_second_debugger_is_refused_but_not_the_kernel_s_own_flag() {
        for option in ["-s", "--s", "-gdb tcp::1"] {
            let error = with_stub(&format!("qemu-system-i386 {option}")).unwrap_err();
            assert!(error.to_string().contains("--gdb ADDRESS"), "{error}");
        }
        with_stub("qemu-system-i386 -append -s").unwrap();
    }

    #[test]
    fn semihosting_stays_with_qemu_and_is_not_turned_on() {
        let line = |options: &str| with_stub(&format!("qemu-system-aarch64 {options}")).unwrap();
        assert!(line("-semihosting").ends_with("-semihosting -semihosting-config target=native"));
        assert!(line("-semihosting-config arg=x").ends_with(" arg=x,target=native"));
        assert!(!line("-m 8").contains("semihosting"));
    }

    #[test]
    fn the_kernel_comes_first_of_the_files_that_are_loaded() {
        let line =
            "qemu-system-riscv64 -bios b -device loader,file=x,,y,addr=1 -kernel a --kernel k";
        assert_eq!(parse(line).unwrap().loaded_files(), ["k", "x,y", "b"].map(PathBuf::from));
    }
}

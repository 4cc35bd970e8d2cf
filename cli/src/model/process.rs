//! The process that a program's dump is of, and threads.

use std::fmt;
use std::rc::Rc;

use serde::Serialize;

/// Linux cuts the name of a thread to this many bytes.
const LONGEST_THREAD_NAME: usize = 15;

/// A process that calls `exec` is one of these for each program that it runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Process {
    pub id: u64,
    /// As `ps` shows it, such as `sh` or the name of a script.
    pub name: Rc<str>,
    /// The name of the file that it runs, such as `dash`.
    pub executable: Rc<str>,
}

impl Process {
    /// Either name may be unknown.
    pub fn new(id: u64, main_thread: Option<&str>, executable: Option<&str>) -> Self {
        let executable = executable.unwrap_or_default();
        let is_cut = |name: &str| name.len() == LONGEST_THREAD_NAME && executable.starts_with(name);
        let name = main_thread.filter(|name| !name.is_empty() && !is_cut(name));
        Self { id, name: name.unwrap_or(executable).into(), executable: executable.into() }
    }

    /// Whether the user means this one by `wanted`.
    pub fn is(&self, wanted: &str) -> bool {
        let names = [&self.name, &self.executable, self.executable.trim_end_matches(".exe")];
        wanted.parse() == Ok(self.id) || (!wanted.is_empty() && names.contains(&wanted))
    }
}

impl fmt::Display for Process {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.name {
            "" => write!(out, "{}", self.id),
            name => write!(out, "{name} ({})", self.id),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Thread {
    pub id: u64,
    pub name: Option<Rc<str>>,
}

impl fmt::Display for Thread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(out, "{name} ({})", self.id),
            None => write!(out, "{}", self.id),
        }
    }
}

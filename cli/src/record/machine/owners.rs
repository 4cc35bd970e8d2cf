//! Whose a sample is: a process's, known by its address space, or a kernel thread's, known by its stack.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tickprof::format::{self, Record};

use super::locate::Placement;
use crate::model::layout::program_name;
use crate::symbols::Executable;

/// A root's stack pointer differs by less than this from one of its calls to another, and two stacks
/// lie further apart.
const LARGEST_ROOT_FRAME: u64 = 256;

/// What a stack stands on.
#[derive(Clone, Copy, Default)]
pub enum Base {
    #[default]
    Unknown,
    /// A program, in the address space with this [identity](super::interface::AddressSpace::identity).
    Program { space: Option<u64> },
    /// The root of a stack in the kernel, and the function that its thread was started for.
    Kernel { sp: u64, root: Function, entry: Function },
}

/// By where it starts in its file.
pub type Function = (Placement, u64);

/// Numbers processes and threads alike, as they are met.
#[derive(Default)]
pub struct Owners {
    last: u64,
    /// By an address space, and whether the program in it is known: that program's file, and the number.
    processes: HashMap<(u64, bool), (Option<usize>, u64)>,
    /// By the stack pointer at their root: the entry function, and the number.
    threads: BTreeMap<u64, (Function, u64)>,
}

impl Owners {
    /// The number of the thread that stands on `base`. A new one comes with the record that names it.
    pub fn thread(
        &mut self,
        base: Base,
        program: Option<usize>,
        files: &[Executable],
    ) -> Option<(u64, Option<Record<'static>>)> {
        let id = self.last + 1;
        let record = match base {
            Base::Unknown | Base::Program { space: None } => return None,
            Base::Program { space: Some(space) } => {
                let key = (space, program.is_some());
                if let Some(&(_, known)) = self.processes.get(&key).filter(|of| of.0 == program) {
                    return Some((known, None));
                }
                self.processes.insert(key, (program, id));
                let path =
                    program.map(|file| files[file].path().to_string_lossy()).unwrap_or_default();
                Record::Process(format::Process {
                    id,
                    name: program_name(&path).as_bytes().to_vec().into(),
                })
            }
            Base::Kernel { sp, root, entry } => {
                let near =
                    sp.saturating_sub(LARGEST_ROOT_FRAME)..=sp.saturating_add(LARGEST_ROOT_FRAME);
                let stack = self.threads.range(near).next();
                // What starts a thread also runs before and after the entry function.
                if let Some((_, &(_, known))) =
                    stack.filter(|(_, of)| of.0 == entry || entry == root)
                {
                    return Some((known, None));
                }
                self.threads.insert(stack.map_or(sp, |(&top, _)| top), (entry, id));
                let name = files[entry.0.file].binary().symbol_at(entry.1).unwrap_or_default();
                Record::Thread(format::Thread { id, name: name.into_bytes().into() })
            }
        };
        self.last = id;
        Some((id, Some(record)))
    }
}

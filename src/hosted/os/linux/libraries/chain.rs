//! The loader's chain of objects, read as a debugger reads it: without the loader's lock.
//!
//! Any link may be freed while it is read. So reads cannot fault, and a link counts only while its
//! neighbour points to it.

use std::vec::Vec;

use crate::hosted::modules::{CachedReader, Load, Reader};

const WORD: usize = size_of::<usize>();
// The fields of `struct r_debug` and `struct link_map`, as `<link.h>` has them.
const FIRST: usize = WORD;
const LOADER_BIAS: usize = 4 * WORD;
const NEXT_NAMESPACE: usize = 5 * WORD;
const NAME: usize = WORD;
const DYNAMIC: usize = 2 * WORD;
const NEXT: usize = 3 * WORD;
const PREVIOUS: usize = 4 * WORD;
const MOST_NAMESPACES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    pub(super) load: Load,
    pub(super) bias: usize,
    /// The address of its name, and of its dynamic section.
    pub(super) name: usize,
    pub(super) dynamic: usize,
    pub(super) is_permanent: bool,
}

pub(super) struct Chain {
    reader: Reader,
    /// The address of the first `r_debug`.
    debug: usize,
    /// Where in a link its serial number lies.
    serial_offset: Option<usize>,
    /// The addresses of the words that point to each namespace's first link.
    heads: Vec<usize>,
    /// Words that any load would change, with their values at the last walk.
    remembered: Vec<(usize, usize)>,
}

impl Chain {
    pub(super) fn new(reader: &Reader, debug: usize) -> Self {
        let mut chain = Self {
            reader: reader.clone(),
            debug,
            serial_offset: None,
            heads: Vec::new(),
            remembered: Vec::new(),
        };
        let mut links = Vec::new();
        // The links that matter here come first, and are never freed.
        let _ = chain.walk_namespace(&reader.memory(), debug, &mut links);
        chain.serial_offset =
            find_serial_offset(reader, &links, reader.memory().word(debug + LOADER_BIAS));
        chain
    }

    pub(super) fn has_serials(&self) -> bool {
        self.serial_offset.is_some()
    }

    /// All links, or `None` if the chain changed under the walk.
    pub(super) fn walk(&mut self) -> Option<Vec<Link>> {
        let (memory, mut links, mut debug) = (self.reader.memory(), Vec::new(), self.debug);
        self.heads.clear();
        self.remembered.clear();
        while debug != 0 && self.heads.len() < MOST_NAMESPACES {
            self.heads.push(debug + FIRST);
            self.walk_namespace(&memory, debug, &mut links)?;
            // The first `dlmopen` raises the version to 2, which has a further field.
            let has_next = self.read_and_remember(&memory, debug)? as u32 >= 2;
            debug =
                if has_next { self.read_and_remember(&memory, debug + NEXT_NAMESPACE)? } else { 0 };
        }
        Some(links)
    }

    fn read_and_remember(&mut self, memory: &CachedReader, address: usize) -> Option<usize> {
        let value = memory.word(address)?;
        self.remembered.push((address, value));
        Some(value)
    }

    fn walk_namespace(
        &mut self,
        memory: &CachedReader,
        debug: usize,
        links: &mut Vec<Link>,
    ) -> Option<()> {
        let (first, loader) = (links.len(), memory.word(debug + LOADER_BIAS)?);
        let (mut previous, mut address) = (0, memory.word(debug + FIRST)?);
        let mut pointer = debug + FIRST;
        while address != 0 {
            let field = |offset: usize| memory.word(address.wrapping_add(offset));
            if field(PREVIOUS)? != previous || links.try_reserve(1).is_err() {
                return None;
            }
            let load = Load { handle: address, serial: self.serial(memory, address)? };
            let (bias, name, dynamic) = (field(0)?, field(NAME)?, field(DYNAMIC)?);
            links.push(Link { load, bias, name, dynamic, is_permanent: false });
            // Whatever was opened later comes after all that was loaded at the start, as the loader was.
            if bias == loader && loader != 0 && debug == self.debug {
                links.iter_mut().for_each(|link| link.is_permanent = true);
            }
            if previous != 0 {
                pointer = previous + NEXT;
            }
            (previous, address) = (address, field(NEXT)?);
        }
        // A load makes a new last link, though perhaps at the old one's address.
        self.remembered.push((pointer, previous));
        if let Some(last) = links[first..].last() {
            self.remembered.push((previous + NEXT, 0));
            self.remembered.push(match self.serial_offset {
                Some(offset) => (previous + offset, last.load.serial),
                None => (previous + DYNAMIC, last.dynamic),
            });
        }
        Some(())
    }

    /// Without serial numbers, its place is all that tells a link from the one that it replaced.
    fn serial(&self, memory: &CachedReader, link: usize) -> Option<usize> {
        memory.word(link.wrapping_add(self.serial_offset.unwrap_or(DYNAMIC)))
    }

    /// Whether an object has been loaded since the last walk, and is still there. Other changes may
    /// be missed.
    pub(super) fn has_changed(&self) -> bool {
        let memory = self.reader.memory();
        self.remembered.iter().any(|&(address, value)| memory.word(address) != Some(value))
    }

    pub(super) fn holds(&self, load: Load) -> bool {
        let memory = self.reader.memory();
        let points_to_it = |pointer: usize| memory.word(pointer) == Some(load.handle);
        // A link that has been freed keeps its number, so that is read last.
        let is_linked = match memory.word(load.handle + PREVIOUS) {
            Some(0) => self.heads.iter().copied().any(points_to_it),
            previous => previous.is_some_and(|previous| points_to_it(previous.wrapping_add(NEXT))),
        };
        is_linked && self.serial(&self.reader.memory(), load.handle) == Some(load.serial)
    }
}

/// glibc numbers its loads, in the last of a link's private fields. Nothing else shows that a library
/// was unloaded and loaded again. The field has moved from release to release, so it is found by its
/// values: 0 for the program, 1 for the vDSO, and so on but for one, which the loader takes for itself.
/// Auditing libraries make that gap wider. musl has no such field, and never unloads.
fn find_serial_offset(reader: &Reader, links: &[Link], loader: Option<usize>) -> Option<usize> {
    const LIKELY_OFFSETS: core::ops::Range<usize> = 960..1600;
    const MOST_LINKS: usize = 6;
    const MOST_AUDITORS: usize = 64;
    let at_start = links.iter().filter(|link| link.is_permanent && Some(link.bias) != loader);
    let links: Vec<_> =
        at_start.take(MOST_LINKS).map(|link| (link.load.handle, reader.memory())).collect();
    let fits = |&offset: &usize| {
        let serials = links.iter().map(|(link, memory)| memory.word(link + offset));
        let serials: Option<heapless::Vec<usize, MOST_LINKS>> = serials.collect();
        let Some(all @ &[0, second, ..]) = serials.as_deref() else { return false };
        let skipped = all[all.len() - 1].wrapping_sub(all.len() - 1);
        all.is_sorted_by(|a, b| a < b)
            && (skipped == 1 || second == 1 && (1..MOST_AUDITORS).contains(&skipped))
    };
    LIKELY_OFFSETS.step_by(WORD).find(fits)
}

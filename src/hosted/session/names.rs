//! Names for labels and phases. They outlive sessions, and have no lock for a `fork` to leave held.

use core::num::NonZeroUsize;
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use std::boxed::Box;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::Name;
use crate::hosted::internals::Core;

const BUCKETS: usize = 1024;

/// Each is null, or points to the newest entry of its chain.
static TABLE: [AtomicPtr<Entry>; BUCKETS] = [const { AtomicPtr::new(ptr::null_mut()) }; BUCKETS];
static GIVEN: AtomicUsize = AtomicUsize::new(0);

/// Never freed, and never changed once it is in the table.
struct Entry {
    name: Name,
    text: Box<str>,
    next: Option<&'static Entry>,
}

fn newest(bucket: usize) -> Option<&'static Entry> {
    // SAFETY: an entry that is in the table is never freed or changed.
    unsafe { TABLE[bucket].load(SeqCst).as_ref() }
}

fn chain(first: Option<&'static Entry>) -> impl Iterator<Item = &'static Entry> {
    core::iter::successors(first, |entry| entry.next)
}

/// The name of `text`, and whether it is new.
pub fn intern(text: &str) -> (Name, bool) {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let bucket = hasher.finish() as usize % BUCKETS;
    loop {
        let first = newest(bucket);
        if let Some(entry) = chain(first).find(|entry| *entry.text == *text) {
            return (entry.name, false);
        }
        let name = Name(NonZeroUsize::MIN.saturating_add(GIVEN.fetch_add(1, SeqCst)));
        let entry = Box::into_raw(Box::new(Entry { name, text: text.into(), next: first }));
        let first = first.map_or(ptr::null(), ptr::from_ref).cast_mut();
        if TABLE[bucket].compare_exchange(first, entry, SeqCst, SeqCst).is_ok() {
            return (name, true);
        }
        // SAFETY: it came from a box, and did not get into the table.
        drop(unsafe { Box::from_raw(entry) });
    }
}

pub(super) fn define_all(core: Core<'_>) {
    for entry in (0..BUCKETS).map(newest).flat_map(chain) {
        core.define_name(entry.name, &entry.text);
    }
}

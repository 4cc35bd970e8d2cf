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

static TABLE: [AtomicPtr<Entry>; BUCKETS] = [const { AtomicPtr::new(ptr::null_mut()) }; BUCKETS];
static GIVEN: AtomicUsize = AtomicUsize::new(0);

/// Never freed, and never changed once it is in the table.
struct Entry {
    name: Name,
    text: Box<str>,
    next: *mut Entry,
}

fn chain(first: *mut Entry) -> impl Iterator<Item = &'static Entry> {
    // SAFETY: each pointer is null, or to an entry that is in the table.
    let follow = |entry: *mut Entry| unsafe { entry.as_ref() };
    core::iter::successors(follow(first), move |entry| follow(entry.next))
}

/// The name of `text`, and whether it is new.
pub fn intern(text: &str) -> (Name, bool) {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let bucket = &TABLE[hasher.finish() as usize % BUCKETS];
    loop {
        let first = bucket.load(SeqCst);
        if let Some(entry) = chain(first).find(|entry| *entry.text == *text) {
            return (entry.name, false);
        }
        let name = Name(NonZeroUsize::MIN.saturating_add(GIVEN.fetch_add(1, SeqCst)));
        let entry = Box::into_raw(Box::new(Entry { name, text: text.into(), next: first }));
        if bucket.compare_exchange(first, entry, SeqCst, SeqCst).is_ok() {
            return (name, true);
        }
        // SAFETY: it came from a box, and did not get into the table.
        drop(unsafe { Box::from_raw(entry) });
    }
}

pub(super) fn define_all(core: Core<'_>) {
    for entry in TABLE.iter().flat_map(|bucket| chain(bucket.load(SeqCst))) {
        core.define_name(entry.name, &entry.text);
    }
}

//! Names for labels and phases. They outlive sessions, and have no lock for a `fork` to leave held.

use core::num::NonZeroUsize;
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use std::boxed::Box;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::context;
use super::session::Session;
use crate::Name;
use crate::format::{self, list};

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

impl Entry {
    fn define(&self, session: &Session) -> Result<(), crate::Error> {
        session.profiler().define(&format::Name {
            id: self.name.to_raw() as u64,
            text: list(self.text.as_bytes()),
        })
    }
}

/// The [`Name`] of `text`, for a label or a phase. It can be asked for before `init`. Each distinct
/// text is kept for the life of the process.
pub fn name(text: &str) -> Name {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let bucket = &TABLE[hasher.finish() as usize % BUCKETS];
    loop {
        let first = bucket.load(SeqCst);
        if let Some(entry) = chain(first).find(|entry| *entry.text == *text) {
            return entry.name;
        }
        let name = Name(NonZeroUsize::MIN.saturating_add(GIVEN.fetch_add(1, SeqCst)));
        let entry = Box::into_raw(Box::new(Entry { name, text: text.into(), next: first }));
        if bucket.compare_exchange(first, entry, SeqCst, SeqCst).is_ok() {
            // Without a session, the next one defines it; a refusal is counted in the profile.
            let _ = context::define(|session| {
                chain(entry).take(1).try_for_each(|entry| entry.define(session))
            });
            return name;
        }
        // SAFETY: it came from a box, and did not get into the table.
        drop(unsafe { Box::from_raw(entry) });
    }
}

pub(super) fn define_all(session: &Session) {
    for entry in TABLE.iter().flat_map(|bucket| chain(bucket.load(SeqCst))) {
        let _ = entry.define(session);
    }
}

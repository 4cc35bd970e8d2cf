//! The loaded images, as the loader announces them.
//!
//! Both loaders announce an unloading before they unmap the image, and that announcement waits for
//! the list's lock. So whoever holds the lock can read every image in it, and never asks the loader.

use core::ops::Range;
use core::{ptr, slice};
use std::sync::Mutex;
use std::vec::Vec;

use crate::hosted::libraries::{Library, Listing, Table};
use crate::hosted::session::lock;
use crate::hosted::{allocations, os};

static LOADED: Mutex<Loaded> = Mutex::new(Loaded { images: Vec::new(), loads: 0, unloads: 0 });

struct Loaded {
    /// In the order of loading.
    images: Vec<Image>,
    loads: usize,
    unloads: usize,
}

/// An image that is mapped for as long as this can be reached.
pub(in crate::hosted) struct Image {
    pub(in crate::hosted) base: usize,
    pub(in crate::hosted) path: Vec<u8>,
    /// Whether it stays for the life of the process.
    pub(in crate::hosted) is_permanent: bool,
}

impl Image {
    /// # Safety
    /// These offsets from the base are in a readable part of the image.
    pub(in crate::hosted) unsafe fn bytes(&self, offsets: Range<usize>) -> &[u8] {
        let start = ptr::with_exposed_provenance(self.base + offsets.start);
        // SAFETY: the caller vouches for the range, and the image is mapped while `self` lives.
        unsafe { slice::from_raw_parts(start, offsets.len()) }
    }

    /// The same bytes, in a form that unloading cannot take away.
    ///
    /// # Safety
    /// As for [`Self::bytes`].
    pub(in crate::hosted) unsafe fn table(&self, offsets: Range<usize>) -> Table {
        // SAFETY: the caller vouches for the range.
        let bytes = unsafe { self.bytes(offsets) };
        if self.is_permanent {
            // SAFETY: the image is never unloaded.
            Table::Borrowed(unsafe { &*ptr::from_ref(bytes) })
        } else {
            Table::Copied(bytes.into())
        }
    }
}

/// # Safety
/// The image that `describe` gives stays mapped until [`remove`] has returned for it.
pub(in crate::hosted) unsafe fn add(describe: impl FnOnce() -> Image) {
    allocations::unsampled(|| {
        let image = describe();
        let mut loaded = lock(&LOADED);
        if loaded.images.iter().all(|known| known.base != image.base) {
            loaded.images.push(image);
            loaded.loads += 1;
        }
    });
}

pub(in crate::hosted) fn remove(base: usize) {
    let mut loaded = lock(&LOADED);
    loaded.images.retain(|image| image.base != base);
    loaded.unloads += 1;
}

/// The loaders' names are whole paths.
pub(in crate::hosted) fn library_path(name: &[u8]) -> Vec<u8> {
    name.to_vec()
}

pub(in crate::hosted) struct LibraryFinder {
    /// The counts of loads and unloads at the last listing.
    counts: (usize, usize),
}

impl LibraryFinder {
    pub(in crate::hosted) fn new() -> Self {
        Self { counts: (0, 0) }
    }

    pub(in crate::hosted) fn list_if_changed(
        &mut self,
        is_known: impl Fn(&Library) -> bool,
    ) -> Option<Listing> {
        let loaded = lock(&LOADED);
        let before = core::mem::replace(&mut self.counts, (loaded.loads, loaded.unloads));
        let entry = |image: &Image| {
            let layout = os::Layout::of(image)?;
            let library = layout.describe();
            let tables = if is_known(&library) { None } else { layout.unwind_tables() };
            Some((library, tables))
        };
        (self.counts != before).then(|| Listing {
            libraries: loaded.images.iter().filter_map(entry).collect(),
            loads: loaded.loads - before.0,
        })
    }
}

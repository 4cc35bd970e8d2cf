//! The loaded images, as the loader announces them.
//!
//! Both loaders announce an unloading before they unmap the image, and that announcement waits for
//! the list's lock. So whoever holds the lock can read every image in it, and never asks the loader.

use core::ops::Range;
use core::{ptr, slice};
use std::vec::Vec;

use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::hosted::modules::{Library, LibraryFinder, Listing, Table};
use crate::hosted::os::own_work::unsampled;

/// Of this kind, since a forked child can unlock it.
static LOADED: SpinMutex<Loaded> =
    SpinMutex::new(Loaded { images: Vec::new(), loads: 0, unloads: 0 });

fn loaded() -> SpinMutexGuard<'static, Loaded> {
    loop {
        match LOADED.try_lock() {
            Some(loaded) => return loaded,
            None => std::thread::sleep(core::time::Duration::from_micros(50)),
        }
    }
}

/// The collector may have been reading the list at a `fork`. The loader itself keeps out changes.
///
/// # Safety
/// This is a forked child that has one thread.
#[cfg(unix)]
pub unsafe fn unlock_in_child() {
    // SAFETY: the thread that may have held it does not exist here.
    unsafe { LOADED.force_unlock() };
}

struct Loaded {
    /// In the order of loading.
    images: Vec<Image>,
    loads: usize,
    unloads: usize,
}

/// An image that is mapped for as long as this can be reached.
pub struct Image {
    pub base: usize,
    pub path: Vec<u8>,
    /// Whether it stays for the life of the process.
    pub is_permanent: bool,
}

impl Image {
    /// # Safety
    /// These offsets from the base are in a readable part of the image.
    pub unsafe fn bytes(&self, offsets: Range<usize>) -> &[u8] {
        let start = ptr::with_exposed_provenance(self.base + offsets.start);
        // SAFETY: the caller vouches for the range, and the image is mapped while `self` lives.
        unsafe { slice::from_raw_parts(start, offsets.len()) }
    }

    /// The same bytes, in a form that unloading cannot take away.
    ///
    /// # Safety
    /// As for [`Self::bytes`].
    pub unsafe fn table(&self, offsets: Range<usize>) -> Table {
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
pub unsafe fn add(describe: impl FnOnce() -> Image) {
    unsampled(|| {
        let image = describe();
        let mut loaded = loaded();
        if loaded.images.iter().all(|known| known.base != image.base) {
            loaded.images.push(image);
            loaded.loads += 1;
        }
    });
}

pub fn remove(base: usize) {
    let mut loaded = loaded();
    loaded.images.retain(|image| image.base != base);
    loaded.unloads += 1;
}

/// Describes an image, with its unwind data unless it is known.
type Read =
    fn(&Image, &dyn Fn(&Library) -> bool) -> Option<(Library, Option<framehop::Module<Table>>)>;

pub struct ImageFinder {
    read: Read,
    /// The counts of loads and unloads at the last listing.
    counts: (usize, usize),
}

impl ImageFinder {
    pub fn new(read: Read) -> Self {
        Self { read, counts: (0, 0) }
    }
}

impl LibraryFinder for ImageFinder {
    fn list_if_changed(&mut self, is_known: &dyn Fn(&Library) -> bool) -> Option<Listing> {
        let loaded = loaded();
        let before = core::mem::replace(&mut self.counts, (loaded.loads, loaded.unloads));
        let entry = |image| (self.read)(image, is_known);
        (self.counts != before).then(|| Listing {
            libraries: loaded.images.iter().filter_map(entry).collect(),
            loads: loaded.loads - before.0,
        })
    }
}

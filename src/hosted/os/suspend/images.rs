//! The loaded images, as the loader announces them.
//!
//! Both loaders announce an unloading before they unmap the image, and that announcement waits for
//! the list's lock. So whoever holds the lock can read every image in it, and never asks the loader.

use core::ops::Range;
use core::{ptr, slice};
use std::vec::Vec;

use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::hosted::modules::{Library, LibraryFinder, Listing, Load, Reader};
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
    images: Vec<(Load, Image)>,
    loads: usize,
    unloads: usize,
}

impl Loaded {
    fn holds(&self, load: Load) -> bool {
        self.images.iter().any(|(known, _)| *known == load)
    }
}

/// An image that is mapped for as long as this can be reached.
pub struct Image {
    base: usize,
    pub path: Vec<u8>,
    /// Whether it stays for the life of the process.
    pub is_permanent: bool,
}

impl Image {
    /// # Safety
    /// An image is mapped at `base`, for as long as the result can be reached.
    pub unsafe fn new(base: usize, path: Vec<u8>, is_permanent: bool) -> Self {
        Self { base, path, is_permanent }
    }

    pub fn base(&self) -> usize {
        self.base
    }

    /// # Safety
    /// These offsets from the base are in a readable part of the image.
    pub unsafe fn bytes(&self, offsets: Range<usize>) -> &[u8] {
        let start = ptr::with_exposed_provenance(self.base + offsets.start);
        // SAFETY: the caller vouches for the range, and the image is mapped while `self` lives.
        unsafe { slice::from_raw_parts(start, offsets.len()) }
    }
}

/// # Safety
/// The image that `describe` gives stays mapped until [`remove`] has returned for it.
pub unsafe fn add(describe: impl FnOnce() -> Image) {
    unsampled(|| {
        let image = describe();
        let mut loaded = loaded();
        if loaded.images.iter().all(|(_, known)| known.base != image.base) {
            let load = Load { handle: image.base, serial: loaded.loads };
            loaded.images.push((load, image));
            loaded.loads += 1;
        }
    });
}

pub fn remove(base: usize) {
    let mut loaded = loaded();
    loaded.images.retain(|(_, image)| image.base != base);
    loaded.unloads += 1;
}

/// No image is unmapped while `work` runs.
#[cfg(windows)]
pub fn with_unloading_blocked<T>(work: impl FnOnce() -> T) -> T {
    let _loaded = loaded();
    work()
}

type Describe = fn(&Image, Load, &Reader) -> Option<Library>;

pub struct ImageFinder {
    describe: Describe,
    reader: Reader,
    known: Vec<Load>,
    /// The counts of loads and unloads at the last listing.
    counts: (usize, usize),
}

impl ImageFinder {
    pub fn new(describe: Describe, reader: Reader) -> Self {
        Self { describe, reader, known: Vec::new(), counts: (0, 0) }
    }
}

impl LibraryFinder for ImageFinder {
    fn reader(&self) -> Reader {
        self.reader.clone()
    }

    fn has_changed(&mut self) -> bool {
        let loaded = loaded();
        self.counts != (loaded.loads, loaded.unloads)
    }

    fn list(&mut self) -> Option<Listing> {
        let loaded = loaded();
        let (loads, _) = core::mem::replace(&mut self.counts, (loaded.loads, loaded.unloads));
        let new = loaded.images.iter().filter(|(load, _)| load.serial >= loads);
        let added: Vec<_> =
            new.filter_map(|(load, image)| (self.describe)(image, *load, &self.reader)).collect();
        let removed = self.known.extract_if(.., |load| !loaded.holds(*load)).collect();
        self.known.extend(added.iter().map(|library| library.load));
        let has_gaps = loads > 0 && added.len() < loaded.loads - loads;
        Some(Listing { added, removed, has_gaps })
    }

    fn is_still_loaded(&mut self, library: &Library) -> bool {
        loaded().holds(library.load)
    }
}

//! Listing the loaded ELF objects without the loader's lock, which a forked child may never get.
//!
//! The loader's chain says which objects there are, and the kernel's map which files they are.

mod chain;
mod file;
mod image;
mod maps;
mod perf_map;
mod reader;
mod vdso;

use core::ops::Range;
use std::io::Seek as _;
use std::os::unix::ffi::OsStringExt as _;
use std::vec::Vec;

use self::chain::{Chain, Link};
use self::image::ElfImage;
use self::maps::Maps;
use self::perf_map::PerfMap;
use crate::hosted::modules::{Alias, Library, LibraryFinder, Listing, Load, NameFunction, Reader};
use crate::hosted::os::unix::KeptFile;
use crate::hosted::platform::has_spare_memory;

pub struct ElfFinder {
    reader: Reader,
    /// A static program has none.
    chain: Option<Chain>,
    maps: Option<KeptFile>,
    /// The links that have been dealt with.
    known: Vec<Load>,
    /// Where the listed objects start. The chain can have several links to one.
    starts: Vec<(Load, usize)>,
    next_serial: usize,
    is_stale: bool,
    perf_map: PerfMap,
    first_listing: Option<Listing>,
}

impl ElfFinder {
    /// Makes the first listing at once. Later, the program could take the memory or the descriptor
    /// that it needs from under it.
    pub fn new() -> Self {
        let mut finder = Self {
            reader: reader::choose(),
            chain: None,
            maps: None,
            known: Vec::new(),
            starts: Vec::new(),
            next_serial: 0,
            is_stale: true,
            perf_map: PerfMap::new(),
            first_listing: None,
        };
        finder.first_listing = finder.list();
        finder
    }

    /// Empty without procfs. `wanted` says whether a map is up to date: an emulator's never changes
    /// once it is open.
    fn read_maps(&mut self, wanted: impl Fn(&Maps) -> bool) -> Maps {
        let read = |kept: &mut KeptFile| {
            let mut file = kept.get().ok()?;
            file.rewind().ok().map(|()| Maps::parse(file))
        };
        let first = self.maps.as_mut().and_then(read);
        if !first.as_ref().is_some_and(wanted)
            && let Ok(file) = KeptFile::for_reading("/proc/self/maps")
            && let Some(maps) = read(self.maps.insert(file))
        {
            return maps;
        }
        first.unwrap_or_default()
    }

    /// Lists what the kernel loaded, and finds the chain.
    fn begin(&mut self, maps: &Maps, listing: &mut Listing) {
        let reader = &self.reader;
        let (first, at) = (ElfImage::first(reader), |start| ElfImage::at(reader, start));
        let debug = first.as_ref().filter(|image| image.dynamic().is_some()).and_then(|image| {
            let mut others = maps.starts_of_code_files().filter_map(at);
            image.debug_address().or_else(|| others.find_map(|image| image.debug_address()))
        });
        self.chain = debug.map(|debug| Chain::new(reader, debug));
        let own_path = || std::env::current_exe().unwrap_or_default().into_os_string().into_vec();
        let program = first.map(|image| (path_of(&image, maps).unwrap_or_else(own_path), image));
        let vdso = vdso::address().and_then(at).map(|image| (Library::VDSO.to_vec(), image));
        for (path, image) in program.into_iter().chain(vdso) {
            let load = Load { handle: image.range().start, serial: 0 };
            self.starts.push((load, image.range().start));
            // SAFETY: nothing unloads what the kernel loaded.
            listing.added.push(unsafe { image.describe(load, path, maps, true) });
        }
    }

    /// `None` if it is being unloaded, or has been listed under another link.
    fn describe(&self, link: &Link, maps: &Maps) -> Option<Library> {
        let address_of =
            |offset| maps.address_of(link.dynamic, offset).or(link.bias.checked_add(offset));
        let image = ElfImage::with_bias(&self.reader, link.bias, address_of)?;
        let is_listed = self.starts.iter().any(|&(_, start)| start == image.range().start);
        if is_listed || image.dynamic() != Some(link.dynamic) {
            return None;
        }
        let path = path_of(&image, maps).unwrap_or_else(|| loaders_name(&self.reader, link));
        // SAFETY: the loader never unloads what it loaded at the start.
        Some(unsafe { image.describe(link.load, path, maps, link.is_permanent) })
    }
}

/// A program may have moved some of its segments to huge pages, which are no file's.
fn path_of(image: &ElfImage, maps: &Maps) -> Option<Vec<u8>> {
    image.segment_starts().find_map(|start| maps.path_at(start))
}

fn loaders_name(reader: &Reader, link: &Link) -> Vec<u8> {
    let memory = reader.memory();
    let bytes = (link.name..).map_while(|address| memory.bytes(address)).map(|[byte]| byte);
    bytes.take_while(|&byte| byte != 0).take(libc::PATH_MAX as usize).collect()
}

impl LibraryFinder for ElfFinder {
    fn reader(&self) -> Reader {
        self.reader.clone()
    }

    fn has_changed(&mut self) -> bool {
        self.first_listing.is_some()
            || self.is_stale
            || self.chain.as_ref().is_some_and(Chain::has_changed)
    }

    fn list(&mut self) -> Option<Listing> {
        const ATTEMPTS: usize = 4;
        if let Some(first) = self.first_listing.take() {
            return Some(first);
        }
        let (mut listing, is_first) = (Listing::default(), self.starts.is_empty());
        let mut maps = is_first.then(|| self.read_maps(|_| true));
        if let Some(maps) = &maps {
            self.begin(maps, &mut listing);
        }
        let Some(chain) = &mut self.chain else {
            self.is_stale = false;
            return Some(listing);
        };
        let has_serials = chain.has_serials();
        let links = (0..ATTEMPTS).find_map(|_| chain.walk());
        self.is_stale = links.is_none();
        let Some(links) = links else { return is_first.then_some(listing) };

        let is_linked = |load: &Load| links.iter().any(|link| link.load == *load);
        listing.removed.extend(self.known.extract_if(.., |load| !is_linked(load)));
        self.starts.retain(|(load, _)| !listing.removed.contains(load));
        let mut new: Vec<_> =
            links.iter().filter(|link| !self.known.contains(&link.load)).collect();
        new.sort_by_key(|link| link.load.serial);
        // The map must be newer than each link that could be replaced, and the link outlast it.
        let opened = || new.iter().filter(|link| !link.is_permanent);
        if opened().count() > 0 || maps.is_none() && !new.is_empty() {
            maps = Some(self.read_maps(|maps| opened().all(|link| maps.has_file_at(link.dynamic))));
        }
        let maps = maps.unwrap_or_default();
        for link in new {
            if !has_spare_memory() {
                self.is_stale = true;
                break;
            }
            let library = self.describe(link, &maps);
            if !link.is_permanent && !self.chain.as_ref()?.holds(link.load) {
                (listing.has_gaps, self.is_stale) = (true, true);
                continue;
            }
            if has_serials {
                listing.has_gaps |= !is_first && link.load.serial > self.next_serial;
                self.next_serial = self.next_serial.max(link.load.serial + 1);
            }
            self.known.push(link.load);
            match library {
                Some(library) => {
                    self.starts.push((link.load, library.range.start));
                    listing.added.push(library);
                }
                None => listing.has_gaps |= !is_first,
            }
        }
        Some(listing)
    }

    fn is_still_loaded(&mut self, library: &Library) -> bool {
        // The loader unmaps an object before it unlinks it.
        let is_loaded = self.reader.read(library.range.start, &mut [0])
            && self.chain.as_ref().is_some_and(|chain| chain.holds(library.load));
        self.is_stale |= !is_loaded;
        is_loaded
    }

    fn aliases(&mut self) -> Vec<Alias> {
        self.read_maps(|_| true).aliases().collect()
    }

    fn anonymous_code(&mut self) -> Vec<Range<usize>> {
        self.read_maps(|_| true).anonymous_code
    }

    fn has_go(&self) -> bool {
        super::go::is_loaded()
    }

    fn name_vdso_exports(&self, name: NameFunction<'_>) {
        vdso::name_exports(&self.reader, name);
    }

    fn name_generated_code(&mut self, name: NameFunction<'_>) -> bool {
        self.perf_map.read_some(name)
    }

    fn rewind_generated_code(&mut self) {
        self.perf_map.rewind();
    }
}

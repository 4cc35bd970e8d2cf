//! The profiler: its memory, and setting it up. What it can do is in the files beside this one.

mod code;
mod control;
mod events;
#[cfg(all(loom, test))]
pub(crate) mod models;
mod programs;
mod read;
mod record;
#[cfg(feature = "decode")]
pub(crate) mod remote;
mod run_state;
mod status;

use core::ops::Deref;

pub use code::{Code, Module};
pub use events::Stamp;
pub use read::Recorded;
pub use status::Status;

use crate::dump::link_build_id_writer;
use crate::footprint::{IS_MICROCONTROLLER, not_unrolled};
use crate::format::{ANCHOR, tickprof_landmark};
use crate::store::{CpuStore, Header, LEAST_WORDS, Layout, Queue, Stream, link_counted_ops};
use crate::word::{Word, const_fn, repeated};
use crate::{Config, Error, Store, arch};

const WORDS_PER_KIB: usize = 1024 / size_of::<usize>();

// How far `init` has got.
const UNTOUCHED: usize = 0;
const CLAIMED: usize = 1;
const READY: usize = 2;

/// A [`Profiler`] with `KIB` KiB of memory, to be a `static`. It is all zero, so it takes no space
/// in the image.
///
/// A sample takes two words, one for each value given to [`Sample`](crate::Sample), and with a
/// stack one more than it has callers. So 96 KiB hold 4,096 bare PCs, and 1 MiB holds about 8,000
/// stacks of ten frames. The least is 20 KiB, half of that with 32 bits, and 1 KiB on a Cortex-M or a
/// target without compare-and-swap.
#[repr(C)]
#[cfg_attr(
    all(
        target_has_atomic = "ptr",
        not(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64")))
    ),
    repr(align(4096))
)]
pub struct StaticProfiler<const KIB: usize>([[Word; WORDS_PER_KIB]; KIB]);

impl<const KIB: usize> StaticProfiler<KIB> {
    const_fn! {
        /// A profiler that ignores samples until [`init`](Profiler::init).
        #[allow(clippy::new_without_default, reason = "it belongs in a static, not on a stack")]
        pub fn new() -> Self {
            Self(repeated![repeated![Word::new(0); WORDS_PER_KIB]; KIB])
        }
    }

    /// The profiler without its size. Dereferencing does the same, but not in a `const`.
    #[inline]
    pub const fn as_profiler(&self) -> &Profiler {
        const { assert!(KIB * WORDS_PER_KIB >= LEAST_WORDS, "a profiler needs more memory") };
        // SAFETY: there are enough words, as just asserted. They start at zero and are private.
        unsafe { Profiler::from_words(self.0.as_flattened()) }
    }
}

impl<const KIB: usize> Deref for StaticProfiler<KIB> {
    type Target = Profiler;

    #[inline]
    fn deref(&self) -> &Profiler {
        self.as_profiler()
    }
}

/// Collects samples, events and names in fixed memory, and writes them out as a dump.
///
/// Get one from [`StaticProfiler`] or [`in_memory`](Self::in_memory). Every method takes `&self`,
/// may be called from any CPU or interrupt handler at any time, and never waits for another.
///
/// Counts are machine words: on a 32-bit target they wrap after 2³² samples, unless
/// [`finish`](Self::finish) or [`clear`](Self::clear) has reset them before.
#[repr(transparent)]
pub struct Profiler([Word]);

impl Profiler {
    /// # Safety
    /// `words` has room for the header. The header's two words for the waker are zero, and nothing but
    /// the profiler writes them, since it calls the function that they name. Any other word may
    /// hold anything.
    #[inline]
    pub(crate) const unsafe fn from_words(words: &[Word]) -> &Self {
        // SAFETY: `Profiler` is a transparent wrapper.
        unsafe { &*(core::ptr::from_ref(words) as *const Self) }
    }

    /// Makes a profiler in memory whose size is only known at run time. The memory is zeroed; what
    /// lies before its first 4 KiB boundary is not used, except on a microcontroller.
    #[cfg(not(all(loom, test)))]
    pub fn in_memory(memory: &mut [core::mem::MaybeUninit<u8>]) -> Result<&Self, Error> {
        const ALIGNMENT: usize = if IS_MICROCONTROLLER { size_of::<Word>() } else { 4096 };
        let skipped = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        let memory = memory.get_mut(skipped..).unwrap_or_default();
        let words = memory.len() / size_of::<Word>();
        Layout::plan(&Config::new(), words)?;
        memory.fill(core::mem::MaybeUninit::new(0));
        // SAFETY: the memory is aligned, zeroed and borrowed for as long as the result. Any plan
        // needs more than the header.
        Ok(unsafe {
            Self::from_words(core::slice::from_raw_parts(memory.as_mut_ptr().cast(), words))
        })
    }

    /// Divides the memory and starts sampling. A second call is an error, and one that fails
    /// leaves the profiler as it was.
    #[inline(always)]
    pub fn init(&self, config: Config<'_>) -> Result<(), Error> {
        self.init_with(&config, || Ok(()))
    }

    /// Like `init`, with a last step that can fail, taken before anything is written.
    ///
    /// It is inlined so that the compiler sees which features the configuration leaves out.
    #[inline(always)]
    pub(crate) fn init_with(
        &self,
        config: &Config<'_>,
        prepare: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let header = self.header();
        let claim = |setup| (setup == UNTOUCHED).then_some(CLAIMED);
        header.setup.update(claim).ok_or(Error::AlreadyInitialized)?;
        let layout =
            Layout::plan(config, self.0.len()).and_then(|layout| prepare().map(|()| layout));
        let layout = layout.inspect_err(|_| header.setup.publish(UNTOUCHED))?;
        layout.apply(config, header, &self.0);
        self.write_settings(config);
        // Before `start` can succeed, or a sample could go into a table as if it were a ring.
        if config.store == Store::Counted {
            link_counted_ops();
            self.use_general_path();
        }
        if config.allocation_interval > 0 {
            Self::link_general_path();
        }
        if config.stop_after.is_some() {
            self.set_limit(config.stop_after);
        }
        if config.paused {
            self.pause();
        }
        header.setup.publish(READY);
        self.set_started();
        Ok(())
    }

    #[inline]
    fn write_settings(&self, config: &Config<'_>) {
        let header = self.header();
        let settings = &header.settings;
        settings.architecture.set_if_nonzero(arch::NATIVE as usize);
        settings.system.set_if_nonzero(config.system as usize);
        settings.taken_by.set_if_nonzero(config.taken_by as usize);
        settings.clock.set_if_nonzero(config.clock as usize);
        settings.rate.set_if_nonzero(config.rate as usize);
        settings.clock_hz.set_if_nonzero(config.clock_hz);
        settings.process.set_if_nonzero(config.process as usize);
        settings.anchor.set(ANCHOR.as_ptr().addr());
        settings.landmark.set((tickprof_landmark as *const ()).addr());
        settings.counted.set_if_nonzero(usize::from(config.store == Store::Counted));
        settings.allocation_interval.set_if_nonzero(config.allocation_interval as usize);
        settings.seed.set_if_nonzero(config.seed as usize);
        if !config.build_id.is_empty() {
            link_build_id_writer();
        }
        settings.build_id_len.set_if_nonzero(config.build_id.len());
        for (index, &byte) in config.build_id.iter().enumerate() {
            if let Some(word) = settings.build_id.get(index / 4) {
                word.add_unshared(usize::from(byte) << (index % 4 * 8));
            }
        }
        header.rate.set_if_nonzero(config.rate as usize);
    }

    #[inline]
    pub(crate) fn header(&self) -> &Header {
        // SAFETY: a `Header` is an overlay, and there is always room for one.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// The header, once `init` has filled it in.
    #[inline]
    pub(crate) fn ready(&self) -> Result<&Header, Error> {
        let header = self.header();
        if header.setup.acquire() == READY { Ok(header) } else { Err(Error::NotInitialized) }
    }

    #[inline]
    pub(crate) fn cpu_store(&self, stream: Stream, cpu: usize) -> Option<CpuStore<'_>> {
        let settings = &self.header().settings;
        let cpus = settings.cpus.get();
        match stream {
            _ if cpu >= cpus => None,
            Stream::Time => CpuStore::at(&self.0, cpu),
            Stream::Allocations if settings.cpu_stores.get() == cpus => None,
            Stream::Allocations => CpuStore::at(&self.0, cpus.wrapping_add(cpu)),
        }
    }

    /// The store numbered `index` among all of them, with its stream and CPU.
    #[inline(never)]
    pub(crate) fn cpu_store_numbered(&self, index: usize) -> Option<(Stream, usize, CpuStore<'_>)> {
        let (stream, cpu) = match index.checked_sub(self.header().settings.cpus.get()) {
            Some(cpu) => (Stream::Allocations, cpu),
            None => (Stream::Time, index),
        };
        Some((stream, cpu, self.cpu_store(stream, cpu)?))
    }

    pub(crate) fn cpu_stores(&self) -> impl Iterator<Item = (Stream, usize, CpuStore<'_>)> {
        not_unrolled(usize::MAX).map_while(|index| self.cpu_store_numbered(index))
    }

    pub(crate) fn events(&self) -> Queue<'_> {
        Queue::new(&self.header().events, &self.0, self.header().settings.word_bytes.get())
    }

    pub(crate) fn names(&self) -> Queue<'_> {
        Queue::new(&self.header().names, &self.0, self.header().settings.word_bytes.get())
    }
}

impl core::fmt::Debug for Profiler {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_tuple("Profiler").field(&self.status()).finish()
    }
}

impl<const KIB: usize> core::fmt::Debug for StaticProfiler<KIB> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.as_profiler().fmt(f)
    }
}

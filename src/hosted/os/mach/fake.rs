//! A kernel that counts rights, arrays and suspensions, and panics where Mach would end the task.

use core::cell::RefCell;
use core::ops::Range;
use std::boxed::Box;
use std::collections::BTreeMap;
use std::vec::Vec;

use super::{Failure, Mach, Name, abi, arch};

const INVALID_ADDRESS: Failure = 1;

#[derive(Default)]
pub(super) struct FakeThread {
    pub(super) rights: usize,
    pub(super) suspensions: usize,
    pub(super) has_ended: bool,
    pub(super) name: &'static str,
    pub(super) is_running: bool,
    pub(super) handle: u64,
    /// The PC, stack pointer, frame pointer and link register.
    pub(super) registers: [u64; 4],
}

/// Something that happens just before a call.
pub(super) enum Fault {
    Fails(Failure),
    ThreadEnds(Name),
}

#[derive(Default)]
pub(super) struct Kernel {
    pub(super) threads: BTreeMap<Name, FakeThread>,
    pub(super) arrays: usize,
    pub(super) listings: usize,
    pub(super) mapped: Range<usize>,
    pub(super) calls: usize,
    /// By the number of the call.
    pub(super) faults: BTreeMap<usize, Fault>,
}

#[derive(Default)]
pub(super) struct Fake(pub(super) RefCell<Kernel>);

pub(super) fn id_of(name: Name) -> u64 {
    u64::from(name) + (7 << 32)
}

pub(super) fn byte_at(address: usize) -> u8 {
    (address % 251) as u8
}

fn put(answer: &mut [u32], offset: usize, value: u64) {
    answer[offset / 4..][..2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
}

impl Fake {
    /// Its threads have the names from 1 to `count`.
    pub(super) fn with_threads(count: Name) -> Self {
        let threads = (1..=count).map(|name| (name, FakeThread::default())).collect();
        Self(RefCell::new(Kernel { threads, ..Kernel::default() }))
    }

    pub(super) fn thread<T>(&self, name: Name, work: impl FnOnce(&mut FakeThread) -> T) -> T {
        work(self.0.borrow_mut().threads.get_mut(&name).expect("the name is of a port"))
    }

    /// How many rights, arrays and suspensions of living threads are outstanding.
    pub(super) fn outstanding(&self) -> [usize; 3] {
        let kernel = self.0.borrow();
        let living = kernel.threads.values().filter(|thread| !thread.has_ended);
        let rights = kernel.threads.values().map(|thread| thread.rights).sum();
        [rights, kernel.arrays, living.map(|thread| thread.suspensions).sum()]
    }

    fn begin_call(&self) -> Result<(), Failure> {
        let fault = {
            let kernel = &mut *self.0.borrow_mut();
            kernel.calls += 1;
            kernel.faults.remove(&kernel.calls)
        };
        match fault {
            Some(Fault::Fails(failure)) => return Err(failure),
            Some(Fault::ThreadEnds(name)) => self.thread(name, |thread| thread.has_ended = true),
            None => {}
        }
        Ok(())
    }

    fn call(&self, name: Name, work: impl FnOnce(&mut FakeThread)) -> Result<(), Failure> {
        self.begin_call()?;
        self.thread(name, |thread| {
            assert!(thread.rights > 0, "port {name} is used without a right");
            (!thread.has_ended).then(|| work(thread)).ok_or(abi::INVALID_DESTINATION)
        })
    }
}

impl Mach for &Fake {
    fn list_threads(self) -> Result<&'static [Name], Failure> {
        self.begin_call()?;
        let kernel = &mut *self.0.borrow_mut();
        (kernel.arrays, kernel.listings) = (kernel.arrays + 1, kernel.listings + 1);
        let living = kernel.threads.iter_mut().filter(|(_, thread)| !thread.has_ended);
        let names = living.map(|(&name, thread)| {
            thread.rights += 1;
            name
        });
        Ok(Box::leak(names.collect()))
    }

    unsafe fn free_list(self, _: *const [Name]) {
        let kernel = &mut *self.0.borrow_mut();
        kernel.arrays = kernel.arrays.checked_sub(1).expect("an array is freed only once");
    }

    fn release(self, name: Name) {
        self.thread(name, |thread| {
            thread.rights = thread.rights.checked_sub(1).expect("a right is released only once");
        });
    }

    fn info(self, name: Name, flavor: u32, answer: &mut [u32]) -> Result<(), Failure> {
        self.call(name, |thread| match (flavor, size_of_val(answer)) {
            (abi::IDENTIFIER_INFO, abi::IDENTIFIER_INFO_BYTES) => {
                put(answer, abi::THREAD_ID, id_of(name));
                put(answer, abi::THREAD_HANDLE, thread.handle);
            }
            (abi::EXTENDED_INFO, abi::EXTENDED_INFO_BYTES) => {
                put(answer, abi::USER_NANOS, 5_000_000_000);
                put(answer, abi::SYSTEM_NANOS, 2000);
                answer[abi::RUN_STATE / 4] =
                    if thread.is_running { abi::RUNNING as u32 } else { 3 };
                let bytes: Vec<u8> = thread.name.bytes().chain([0; 3]).collect();
                let words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
                answer[abi::NAME / 4..].iter_mut().zip(words).for_each(|(to, word)| *to = word);
            }
            other => panic!("{other:?} is no flavour and its size"),
        })
    }

    fn state(self, name: Name, flavor: i32, answer: &mut [u32]) -> Result<(), Failure> {
        assert_eq!((flavor, size_of_val(answer)), (arch::FLAVOR, arch::STATE_BYTES));
        self.call(name, |thread| {
            assert!(thread.suspensions > 0, "the state of a running thread is read");
            let offsets = [arch::PC, arch::SP, arch::FP].into_iter().chain(arch::LINK);
            offsets.zip(thread.registers).for_each(|(offset, value)| put(answer, offset, value));
        })
    }

    fn suspend(self, name: Name) -> Result<(), Failure> {
        self.call(name, |thread| thread.suspensions += 1)
    }

    fn resume(self, name: Name) -> Result<(), Failure> {
        self.call(name, |thread| {
            thread.suspensions = thread.suspensions.checked_sub(1).expect("it is suspended");
        })
    }

    fn read(self, address: usize, room: &mut [u8]) -> Result<(), Failure> {
        self.begin_call()?;
        let mapped = self.0.borrow().mapped.clone();
        if address < mapped.start || address + room.len() > mapped.end {
            return Err(INVALID_ADDRESS);
        }
        room.iter_mut().zip(address..).for_each(|(byte, address)| *byte = byte_at(address));
        Ok(())
    }
}

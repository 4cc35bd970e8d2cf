//! Threads on Mach: everything above the kernel's calls, so that it can be tested against a fake.

mod abi;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
#[cfg(test)]
mod fake;
#[cfg(test)]
mod tests;
mod thread;

use std::collections::HashMap;

pub use thread::{Thread, copy_memory};

use crate::ThreadId;

/// XNU adds to another thread's CPU time only when that is interrupted or switched, which a running
/// one is at least at the end of each quantum.
pub const CLOCK_STEP_NANOS: u64 = 10_000_000;

/// The name of a port in this task.
pub type Name = u32;
/// A `kern_return_t` that is not success.
pub type Failure = i32;

/// The kernel's calls, on this task. None allocates or takes a lock in user space.
pub trait Mach: Copy {
    /// `task_threads`. Each name comes with a right, and the array has to be given back.
    fn list_threads(self) -> Result<&'static [Name], Failure>;
    /// `mach_vm_deallocate`.
    ///
    /// # Safety
    /// `names` is from `list_threads`, and is not used again.
    unsafe fn free_list(self, names: *const [Name]);
    /// `mach_port_deallocate`.
    fn release(self, name: Name);
    /// `thread_info`.
    fn info(self, thread: Name, flavor: u32, answer: &mut [u32]) -> Result<(), Failure>;
    /// `thread_get_state`.
    fn state(self, thread: Name, flavor: i32, answer: &mut [u32]) -> Result<(), Failure>;
    /// `thread_suspend`.
    fn suspend(self, thread: Name) -> Result<(), Failure>;
    /// `thread_resume`.
    fn resume(self, thread: Name) -> Result<(), Failure>;
    /// `mach_vm_read_overwrite`, which reads all or nothing.
    fn read(self, address: usize, room: &mut [u8]) -> Result<(), Failure>;
}

/// One right to a port. While it is held, the name cannot come to mean another port.
struct Port<M: Mach> {
    mach: M,
    name: Name,
}

impl<M: Mach> Drop for Port<M> {
    fn drop(&mut self) {
        self.mach.release(self.name);
    }
}

/// The rights of one listing that have not been handed out, and its array.
struct PortList<M: Mach> {
    mach: M,
    names: *const [Name],
    taken: usize,
}

impl<M: Mach> Iterator for PortList<M> {
    type Item = Port<M>;

    fn next(&mut self) -> Option<Port<M>> {
        // SAFETY: the array is given back only when this is dropped.
        let name = *unsafe { &*self.names }.get(self.taken)?;
        self.taken += 1;
        Some(Port { mach: self.mach, name })
    }
}

impl<M: Mach> Drop for PortList<M> {
    fn drop(&mut self) {
        self.by_ref().for_each(drop);
        // SAFETY: the array is this listing's own.
        unsafe { self.mach.free_list(self.names) };
    }
}

/// The threads of this task, without those that end meanwhile. It does not allocate.
pub fn threads<M: Mach>(mach: M) -> Option<impl Iterator<Item = Thread<M>>> {
    let names = mach.list_threads().ok()?;
    Some(PortList { mach, names, taken: 0 }.filter_map(Thread::new))
}

/// Finds threads by their ids. Only a listing can, so the rest of each is kept for the next time.
pub struct ThreadPorts<M: Mach> {
    mach: M,
    spare: HashMap<ThreadId, Thread<M>>,
}

impl<M: Mach> ThreadPorts<M> {
    pub fn new(mach: M) -> Self {
        Self { mach, spare: HashMap::new() }
    }

    pub fn open(&mut self, id: ThreadId) -> Option<Thread<M>> {
        if !self.spare.contains_key(&id) {
            self.spare = threads(self.mach)?.map(|thread| (thread.id(), thread)).collect();
        }
        self.spare.remove(&id)
    }
}

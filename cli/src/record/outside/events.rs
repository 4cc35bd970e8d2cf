//! Opening the perf events, as far as the kernel allows.
//!
//! No event is given a limit on its samples: on some versions of Linux, one that runs out freezes
//! the machine.

use std::fs;
use std::io::{self, ErrorKind};

use anyhow::{Context, Result, bail};
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, ReadFormat, SampleFlag};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Settings;
use super::record::REGISTERS;
use super::rings::{Purpose, Rings};

/// What the kernel lets this user sample. Each includes those before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The user's own threads, while they are not in the kernel.
    UserMode,
    Kernel,
    /// Each CPU, whatever runs on it. Only this sees threads that live less than a period.
    ByCpu,
}

impl Access {
    /// The error says what would allow it.
    pub fn find() -> Result<Self> {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        // A filter may kill for the call, so a child tries it first.
        if status.contains("Seccomp:\t2") && !survives_opening() {
            bail!("a seccomp filter forbids perf events; allow perf_event_open in it");
        }
        let open = |access: Self| {
            let mut event = Builder::new(Software::DUMMY);
            event.exclude_kernel(access == Self::UserMode);
            if access == Self::ByCpu {
                event.any_pid().one_cpu(rustix::thread::sched_getcpu());
            }
            event.build().map(|_| access)
        };
        match open(Self::ByCpu).or_else(|_| open(Self::Kernel)).or_else(|_| open(Self::UserMode)) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
                "perf events are forbidden; run as root, or after `sysctl \
                 kernel.perf_event_paranoid=1`. A container also needs `--cap-add PERFMON`"
            ),
            opened => opened.context("this kernel has no perf events"),
        }
    }
}

fn survives_opening() -> bool {
    // SAFETY: the child only makes system calls, which is allowed after `fork`, and the kernel
    // refuses the null pointer. `status` is valid to write.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0_usize);
            libc::syscall(libc::SYS_perf_event_open, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize);
            libc::_exit(0);
        }
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

/// Raises this process's limit until it is dropped. No command may start meanwhile, and inherit it.
pub struct MoreDescriptors(Rlimit);

impl MoreDescriptors {
    pub fn allow() -> Self {
        let before = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: before.maximum, ..before });
        Self(before)
    }
}

impl Drop for MoreDescriptors {
    fn drop(&mut self) {
        let _ = setrlimit(Resource::Nofile, self.0);
    }
}

/// Whom an event watches.
#[derive(Clone, Copy)]
enum Scope {
    Cpu,
    /// The calling thread's children, from their `exec` on.
    Children,
    /// A thread, and those that it starts.
    Thread(u32),
}

pub struct Events {
    _open: Vec<Counter>,
    pub rings: Rings,
}

impl Events {
    pub fn for_children(settings: Settings) -> Result<Self> {
        // The events go above the limit that the command inherits, and leave room below it.
        let more: MoreDescriptors = MoreDescriptors::allow();
        let spare = || fs::File::open("/").ok();
        let room: usize =
            more.0.maximum.zip(more.0.current).map_or(0, |(most, now)| most - now).min(64) as usize;
        let _spare: Vec<fs::File> = std::iter::from_fn(spare).take(room).collect();
        Self::open(settings, &[Scope::Children]).map_err(|error| {
            let fix = match error.raw_os_error() {
                Some(libc::EMFILE) => "each CPU needs perf events; raise `ulimit -n`",
                _ => "cannot open perf events",
            };
            anyhow::Error::new(error).context(fix)
        })
    }

    pub fn for_threads(settings: Settings, threads: &[u32]) -> Result<Self> {
        // Each thread may need events on each CPU, and no child is started that would inherit this.
        std::mem::forget(MoreDescriptors::allow());
        let scopes = Vec::from_iter(threads.iter().map(|&thread| Scope::Thread(thread)));
        Self::open(settings, &scopes).map_err(|error| {
            let fix = match error.kind() {
                ErrorKind::PermissionDenied => "it is another user's or privileged; run as root",
                _ if error.raw_os_error() == Some(libc::EMFILE) => {
                    "it has too many threads; raise `ulimit -n`, or run as root"
                }
                _ => "perf events cannot be opened",
            };
            anyhow::Error::new(error).context(fix)
        })
    }

    fn open(settings: Settings, family: &[Scope]) -> io::Result<Self> {
        let (mut rings, mut open) = (Rings::map(settings)?, Vec::new());
        let stack_bytes = rings.stack_bytes;
        for ring in rings.all() {
            // By CPU, the kernel would copy a stack at every switch of every process.
            let is_by_cpu = settings.access == Access::ByCpu && ring.purpose != Purpose::Waits;
            for &scope in if is_by_cpu { &[Scope::Cpu] } else { family } {
                let mut event = describe(ring.purpose, settings, stack_bytes);
                event.one_cpu(ring.cpu);
                match scope {
                    Scope::Cpu => event.any_pid(),
                    Scope::Children => event.inherit(true).enable_on_exec(true),
                    Scope::Thread(id) => event.inherit(true).observe_pid(id.cast_signed()),
                };
                // Asking for the count keeps each timer with its thread. Otherwise Linux, as all
                // before 6.12 do, passes it on at a switch between two threads of the family.
                let with_count = (!is_by_cpu && ring.purpose == Purpose::Ticks)
                    .then(|| event.clone().sample(SampleFlag::READ).build());
                match with_count.and_then(Result::ok).map_or_else(|| event.build(), Ok) {
                    Ok(counter) => {
                        ring.take_output_of(&counter)?;
                        open.push((counter, scope));
                    }
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        let is_by_hand = |(_, scope): &&mut (Counter, Scope)| !matches!(scope, Scope::Children);
        open.iter_mut().filter(is_by_hand).try_for_each(|(counter, _)| counter.enable())?;
        Ok(Self { _open: open.into_iter().map(|(counter, _)| counter).collect(), rings })
    }
}

/// All records have the same stamp: process, thread and time.
pub fn stamped(kind: Software) -> Builder<'static> {
    let mut event = Builder::new(kind);
    event.sample(SampleFlag::TID | SampleFlag::TIME).sample_id_all(true);
    event.clockid(Clock::MONOTONIC).read_format(ReadFormat::empty());
    event
}

fn describe(purpose: Purpose, settings: Settings, stack_bytes: usize) -> Builder<'static> {
    let (kind, period) = match purpose {
        Purpose::News => {
            let mut event = stamped(Software::DUMMY);
            event.mmap(true).mmap2(true).comm(true).comm_exec(true).task(true);
            event.context_switch(settings.follows_switches());
            return event;
        }
        Purpose::Ticks => (Software::CPU_CLOCK, settings.period),
        Purpose::Waits => (Software::CONTEXT_SWITCHES, 1),
    };
    let mut event = stamped(kind);
    event.sample(SampleFlag::CALLCHAIN | SampleFlag::REGS_USER | SampleFlag::STACK_USER);
    event.sample_regs_user(REGISTERS).sample_stack_user(stack_bytes as u32).sample_period(period);
    let is_user_alone = settings.access == Access::UserMode;
    event.exclude_kernel(is_user_alone).exclude_callchain_kernel(is_user_alone).exclude_idle(true);
    event
}

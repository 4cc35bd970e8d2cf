//! Every right is released and every suspension undone, whatever goes wrong and whenever.

use core::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::vec;

use super::fake::{Fake, Fault, byte_at, id_of};
use super::{Name, Thread, ThreadPorts, arch, threads};
use crate::hosted::accounting::{RunState, ThreadStatus};
use crate::hosted::os::suspend::{Thread as _, while_suspended};
use crate::hosted::platform::ThreadRegisters;
use crate::{SysError, ThreadId};

const FAILURE: i32 = 5;
const STACK: usize = 0x7000_0000;

fn open(fake: &Fake, name: Name) -> Option<Thread<&Fake>> {
    ThreadPorts::new(fake).open(ThreadId(id_of(name) as usize))
}

fn never_stuck(code: i32) {
    panic!("a thread stayed suspended after error {code}");
}

/// Finds thread 2 of three, and samples it.
fn sample(fake: &Fake) -> Option<usize> {
    fake.0.borrow_mut().mapped = STACK..STACK + 0x8000;
    fake.thread(2, |thread| thread.registers = [0x1000, STACK as u64, 0, 0]);
    let thread = open(fake, 2)?;
    thread.status()?;
    // SAFETY: it is called while the thread is suspended.
    let copy = |at: ThreadRegisters| unsafe { thread.copy_stack(at.sp(), &mut [0; 0x6000]) }.bytes;
    while_suspended(&thread, &never_stuck, copy).ok()
}

#[test]
fn nothing_is_left_whichever_call_fails_and_whenever_a_thread_ends() {
    let smooth = Fake::with_threads(3);
    assert_eq!((sample(&smooth), smooth.outstanding()), (Some(0x6000), [0; 3]));
    for call in 1..=smooth.0.borrow().calls {
        for fault in [Fault::Fails(FAILURE), Fault::ThreadEnds(2), Fault::ThreadEnds(3)] {
            let fake = Fake::with_threads(3);
            fake.0.borrow_mut().faults.insert(call, fault);
            sample(&fake);
            assert!(fake.0.borrow().faults.is_empty(), "call {call} was never made");
            assert_eq!(fake.outstanding(), [0; 3], "after a fault at call {call}");
        }
    }
}

#[test]
fn a_listing_that_is_not_read_to_its_end_is_released() {
    let fake = Fake::with_threads(5);
    let first = threads(&fake).unwrap().next();
    assert_eq!(fake.outstanding(), [1, 0, 0]);
    drop(first);
    assert_eq!(fake.outstanding(), [0; 3]);
}

#[test]
fn a_thousand_threads_are_opened_with_one_listing() {
    let fake = Fake::with_threads(1000);
    let mut directory = ThreadPorts::new(&fake);
    let open = |name| directory.open(ThreadId(id_of(name) as usize)).unwrap();
    let _open: vec::Vec<_> = (1..=1000).map(open).collect();
    assert_eq!((fake.0.borrow().listings, fake.outstanding()), (1, [1000, 0, 0]));
}

#[test]
fn rights_do_not_pile_up_while_threads_come_and_go() {
    let fake = Fake::with_threads(2);
    let mut directory = ThreadPorts::new(&fake);
    for name in 3..500 {
        fake.0.borrow_mut().threads.insert(name, Default::default());
        drop(directory.open(ThreadId(id_of(name) as usize)).unwrap());
        fake.thread(name, |thread| thread.has_ended = true);
        assert_eq!(fake.outstanding(), [2, 0, 0]);
    }
}

#[test]
fn a_thread_is_resumed_after_a_panic() {
    let fake = Fake::with_threads(1);
    let thread = open(&fake, 1).unwrap();
    let work = || while_suspended(&thread, &never_stuck, |_| assert_eq!(fake.outstanding()[2], 0));
    assert!(panic::catch_unwind(AssertUnwindSafe(work)).is_err());
    assert_eq!(fake.outstanding(), [1, 0, 0]);
}

#[test]
fn a_thread_that_cannot_be_resumed_is_reported() {
    let (fake, stuck) = (Fake::with_threads(1), Cell::new(None));
    let fail_from_now_on = |_| {
        let kernel = &mut *fake.0.borrow_mut();
        kernel.faults.extend((kernel.calls..100).map(|call| (call, Fault::Fails(FAILURE))));
    };
    let on_stuck = |code| assert_eq!(stuck.replace(Some(code)), None);
    while_suspended(&open(&fake, 1).unwrap(), &on_stuck, fail_from_now_on).unwrap();
    assert_eq!(stuck.get(), Some(FAILURE));
}

#[test]
fn each_way_of_saying_that_a_thread_has_ended_is_understood() {
    for (code, is_gone) in [(4, true), (37, true), (0x1000_0003, true), (-308, true), (5, false)] {
        let fake = Fake::with_threads(1);
        let thread = open(&fake, 1).unwrap();
        let next = fake.0.borrow().calls + 1;
        fake.0.borrow_mut().faults.insert(next, Fault::Fails(code));
        let expected = if is_gone { SysError::ThreadGone } else { SysError::Other(code) };
        assert_eq!(while_suspended(&thread, &never_stuck, drop), Err(expected));
    }
}

#[test]
fn a_status_gives_time_and_state_and_names_are_read() {
    let fake = Fake::with_threads(1);
    let thread = open(&fake, 1).unwrap();
    for (is_running, state) in [(true, RunState::Runnable), (false, RunState::Blocked)] {
        fake.thread(1, |thread| (thread.is_running, thread.name) = (is_running, "wörker"));
        assert_eq!(thread.status(), Some(ThreadStatus { cpu_nanos: 5_000_002_000, state }));
    }
    assert_eq!(thread.name().as_deref(), Some("wörker"));
    fake.thread(1, |thread| thread.has_ended = true);
    assert_eq!((thread.status(), thread.name()), (None, None));
}

#[test]
fn registers_lose_their_signatures() {
    let fake = Fake::with_threads(1);
    fake.thread(1, |thread| thread.registers = [1, 2, 3, 4].map(|n| 0x5a5a_8001_0000_0000 | n));
    let at = while_suspended(&open(&fake, 1).unwrap(), &never_stuck, |at| at).unwrap();
    let at = crate::Registers::from(&at);
    let link = arch::LINK.map_or(0, |_| 0x1_0000_0004);
    assert_eq!(
        [at.pc(), at.sp(), at.fp(), at.link()],
        [0x1_0000_0001, 0x1_0000_0002, 0x1_0000_0003, link]
    );
}

#[test]
fn a_stack_is_copied_to_its_top_to_the_end_of_the_room_or_to_a_hole() {
    let (sp, room_bytes) = (STACK + 0x123, 0x1_0000);
    let cases = [
        (sp + 0x500, 0x10_0000, (0x500, false)),
        (sp + 0x2_0000, 0x10_0000, (room_bytes, true)),
        // The first thread's stack, or a coroutine's: no top is known.
        (0x1000, 0x10_0000, (room_bytes, true)),
        (0x1000, 0x5000, (0x5000 - 0x123, false)),
        (0x1000, 0, (0, false)),
    ];
    for (handle, mapped, expected) in cases {
        let fake = Fake::with_threads(1);
        fake.0.borrow_mut().mapped = STACK..STACK + mapped;
        fake.thread(1, |thread| thread.handle = handle as u64);
        let mut room = vec![0; room_bytes];
        // SAFETY: a fake thread never runs.
        let copied = unsafe { open(&fake, 1).unwrap().copy_stack(sp, &mut room) };
        assert_eq!((copied.bytes, copied.is_cut), expected);
        assert!(room[..copied.bytes].iter().zip(sp..).all(|(&byte, at)| byte == byte_at(at)));
    }
}

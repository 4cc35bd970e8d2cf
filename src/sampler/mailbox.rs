//! The handshake between the profiler thread and one target.
//!
//! ```text
//! empty ── ask ─▶ asked ── claim ─▶ writing ── post ─▶ posted ── collect ─▶ empty
//!                   └─ withdraw ─▶ empty
//! ```
//!
//! Claiming and withdrawing race on one word, so a request is either answered or lost, never both.

use crate::word::{Word, const_fn};
use crate::{Loss, Nanos, Sys, SysError, ThreadId};

const EMPTY: usize = 0;
const ASKED: usize = 1;
const WRITING: usize = 2;
const POSTED: usize = 3;
const STAGE: usize = 3;
const SNAPSHOT: usize = 1 << 2;
const TICKS_SHIFT: u32 = 3;

/// How long a target may stay silent.
const TIMEOUT_MILLIS: usize = 1000;

/// What a target is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Request {
    /// The ticks that the answer will stand for. They add up while the target has not run.
    pub(crate) ticks: usize,
    pub(crate) snapshot: bool,
}

impl Request {
    pub(crate) const TICK: Self = Self { ticks: 1, snapshot: false };
    pub(crate) const SNAPSHOT: Self = Self { ticks: 0, snapshot: true };

    fn of(state: usize) -> Self {
        Self { ticks: state >> TICKS_SHIFT, snapshot: state & SNAPSHOT != 0 }
    }

    fn added_to(self, state: usize) -> usize {
        state.wrapping_add(self.ticks << TICKS_SHIFT)
            | ASKED
            | if self.snapshot { SNAPSHOT } else { 0 }
    }
}

/// Ticks that will get no sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lost(pub(crate) Loss, pub(crate) usize);

#[derive(Debug, Default)]
pub(crate) struct Mailbox {
    state: Word,
    asked_at_millis: Word,
}

fn millis(time: Nanos) -> usize {
    (time.0 / 1_000_000) as usize
}

impl Mailbox {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { state: Word::new(EMPTY), asked_at_millis: Word::new(0) }
        }
    }

    /// Opens a request and signals `thread`, or adds to the request that is open.
    pub(crate) fn ask(
        &self,
        sys: &impl Sys,
        thread: ThreadId,
        now: Nanos,
        request: Request,
    ) -> Result<(), Lost> {
        let before = self.state.update(|state| match state & STAGE {
            WRITING => None,
            ASKED => Some(request.added_to(state)),
            _ => {
                self.asked_at_millis.set(millis(now));
                Some(request.added_to(EMPTY))
            }
        });
        if before.ok_or(Lost(Loss::Nested, request.ticks))? & STAGE == ASKED {
            return Ok(());
        }
        sys.signal(thread).map_err(|error| {
            let loss =
                if error == SysError::ThreadGone { Loss::ThreadGone } else { Loss::Unanswered };
            Lost(loss, self.withdraw())
        })
    }

    /// The target's side: takes the open request, if there is one. Dropping the claim posts it.
    #[inline]
    pub(crate) fn claim(&self) -> Option<Claim<'_>> {
        let state = self.state.update(|state| (state & STAGE == ASKED).then_some(WRITING))?;
        Some(Claim { mailbox: self, request: Request::of(state) })
    }

    /// Empties the mailbox if it has been answered, and gives up on a target that has been silent
    /// too long. Returns whether a request is still open.
    pub(crate) fn collect(&self, now: Nanos) -> Result<bool, Lost> {
        let state = self.state.acquire();
        let waited = millis(now).wrapping_sub(self.asked_at_millis.get()) as isize;
        match state & STAGE {
            EMPTY => Ok(false),
            POSTED => Ok(self.state.update(|state| (state == POSTED).then_some(EMPTY)).is_none()),
            ASKED if waited >= TIMEOUT_MILLIS as isize => {
                Err(Lost(Loss::Unanswered, self.withdraw()))
            }
            _ => Ok(true),
        }
    }

    /// Takes back the ticks of a request that has not been claimed, and returns them. A snapshot
    /// is still wanted after sampling has stopped.
    pub(crate) fn withdraw_ticks(&self) -> usize {
        let rest = |state: usize| if state & SNAPSHOT == 0 { EMPTY } else { ASKED | SNAPSHOT };
        self.state
            .update(|state| (state & STAGE == ASKED).then(|| rest(state)))
            .map_or(0, |state| Request::of(state).ticks)
    }

    /// Takes back a request that has not been claimed, and returns its ticks.
    pub(crate) fn withdraw(&self) -> usize {
        self.state
            .update(|state| (state & STAGE == ASKED).then_some(EMPTY))
            .map_or(0, |state| Request::of(state).ticks)
    }
}

/// A request that the target is answering.
pub(crate) struct Claim<'a> {
    mailbox: &'a Mailbox,
    pub(crate) request: Request,
}

impl Drop for Claim<'_> {
    #[inline]
    fn drop(&mut self) {
        self.mailbox.state.publish(POSTED);
    }
}

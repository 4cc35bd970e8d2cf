//! What a thread did between its samples, from its switches. It makes no system call.
//!
//! Each thread has a timer on each CPU, which fires after every period that it runs there. An ordinary
//! user gets no sample where that is in the kernel, so the samples that were due and never came are
//! its system time. What is left of its last period on each CPU was never sampled.

#[derive(Clone, Copy)]
enum State {
    /// It was found running, or waiting for a CPU. Its next switch says which.
    Runnable,
    Running {
        cpu: usize,
    },
    Waiting,
}

/// The timer of one CPU.
struct Timer {
    cpu: usize,
    ran: u64,
    fired: u64,
    is_throttled: bool,
}

pub struct Timeline {
    period: u64,
    state: State,
    since: u64,
    timers: Vec<Timer>,
    /// How many ticks of the wall clock have found it off its CPU, and have not been taken.
    waited: u64,
    /// The nanoseconds that it has run with its timer stopped.
    throttled: u64,
}

impl Timeline {
    pub fn new(period: u64, since: u64, is_runnable: bool) -> Self {
        let state = if is_runnable { State::Runnable } else { State::Waiting };
        Self { period, state, since, timers: Vec::new(), waited: 0, throttled: 0 }
    }

    fn timer(&mut self, cpu: usize) -> &mut Timer {
        let index = self.timers.iter().position(|timer| timer.cpu == cpu).unwrap_or_else(|| {
            self.timers.push(Timer { cpu, ran: 0, fired: 0, is_throttled: false });
            self.timers.len() - 1
        });
        &mut self.timers[index]
    }

    /// Counts the time until `now`. The wall clock's ticks lie where no program can know, so each
    /// wait gets its true share of them, however brief it is.
    pub fn advance(&mut self, now: u64) {
        let (since, now) = (self.since, now.max(self.since));
        match self.state {
            State::Runnable => return,
            State::Running { cpu } => match self.timer(cpu) {
                Timer { is_throttled: true, .. } => self.throttled += now - since,
                Timer { ran, .. } => *ran += now - since,
            },
            State::Waiting => self.waited += now / self.period - since / self.period,
        }
        self.since = now;
    }

    /// It has been off its CPU until now.
    pub fn switch_in(&mut self, now: u64, cpu: usize) {
        self.state = State::Waiting;
        self.advance(now);
        self.state = State::Running { cpu };
    }

    /// It is seen to be on `cpu`. If it was taken to be waiting, the news of a switch was lost.
    pub fn runs(&mut self, now: u64, cpu: usize) {
        if matches!(self.state, State::Waiting) {
            self.advance(now);
        }
        self.state = State::Running { cpu };
        self.advance(now);
    }

    pub fn switch_out(&mut self, now: u64, cpu: usize) {
        self.runs(now, cpu);
        self.state = State::Waiting;
    }

    pub fn tick(&mut self, now: u64, cpu: usize) {
        self.runs(now, cpu);
        self.timer(cpu).fired += 1;
    }

    pub fn throttle(&mut self, now: u64, cpu: usize, is_throttled: bool) {
        self.advance(now);
        self.timer(cpu).is_throttled = is_throttled;
    }

    /// After news of its switches may have been lost. It waits until it is seen to run.
    pub fn start_over(&mut self, now: u64) {
        self.advance(now);
        (self.state, self.since) = (State::Waiting, now.max(self.since));
        self.timers.iter_mut().for_each(|timer| (timer.ran, timer.fired) = (0, 0));
    }

    pub fn take_throttled(&mut self) -> u64 {
        std::mem::take(&mut self.throttled)
    }

    pub fn take_waited(&mut self) -> u64 {
        std::mem::take(&mut self.waited)
    }

    /// For each CPU, how many samples were due and have not come.
    pub fn take_missing(&mut self) -> impl Iterator<Item = (usize, u64)> {
        let period = self.period;
        self.timers.iter_mut().filter_map(move |timer| {
            let missing = (timer.ran / period).checked_sub(timer.fired).filter(|&of| of > 0)?;
            timer.fired += missing;
            Some((timer.cpu, missing))
        })
    }

    /// The nanoseconds of CPU time after its timers last fired.
    pub fn take_rest(&mut self) -> u64 {
        let period = self.period;
        self.timers.drain(..).map(|timer| timer.ran.saturating_sub(timer.fired * period)).sum()
    }

    /// One that has never been switched since it was found has run all along.
    pub fn end(&mut self, now: u64) {
        if matches!(self.state, State::Runnable) {
            self.runs(now, 0);
        }
        self.advance(now);
    }
}

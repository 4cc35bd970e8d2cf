//! Which CPUs a stop reads. Each request costs QEMU two writes, so of a CPU that has long been halted
//! a stop asks only whether it still is.

/// A CPU is parked when so many stops in a row have found it halted.
const FIRST_PATIENCE: u32 = 8;
/// A parked CPU that is found running is read a moment too late, so it has to wait this much longer.
const BACK_OFF: u32 = 16;

#[derive(Clone, Copy)]
struct History {
    halted_stops: u32,
    patience: u32,
}

pub struct Parking {
    cpus: Vec<History>,
    /// This one is read even if it is parked, since it may have moved between two stops.
    turn: usize,
}

impl Parking {
    pub fn new(cpus: usize) -> Self {
        Self { cpus: vec![History { halted_stops: 0, patience: FIRST_PATIENCE }; cpus], turn: 0 }
    }

    /// For each CPU, whether the next stop is to read it.
    pub fn next(&mut self) -> Vec<bool> {
        self.turn = (self.turn + 1) % self.cpus.len();
        let is_read =
            |(index, of): (usize, &History)| of.halted_stops < of.patience || index == self.turn;
        self.cpus.iter().enumerate().map(is_read).collect()
    }

    pub fn note(&mut self, cpu: usize, is_halted: bool) {
        let History { halted_stops, patience } = &mut self.cpus[cpu];
        if !is_halted && halted_stops >= patience {
            *patience = patience.saturating_mul(BACK_OFF);
        }
        *halted_stops = if is_halted { halted_stops.saturating_add(1) } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 100,000 stops read the last of 16 CPUs, and how many find it running unread.
    fn run(is_running: fn(u32) -> bool) -> (usize, usize) {
        let (mut parking, mut reads, mut surprises) = (Parking::new(16), 0, 0);
        for stop in 1..=100_000 {
            let is_read = parking.next()[15];
            reads += usize::from(is_read);
            surprises += usize::from(!is_read && is_running(stop));
            parking.note(15, !is_running(stop));
        }
        (reads, surprises)
    }

    #[test]
    fn a_halted_cpu_is_read_in_its_turn_and_one_that_runs_in_bursts_always() {
        assert_eq!(run(|_| false), (8 + 100_000 / 16, 0));
        assert_eq!(run(|_| true), (100_000, 0));
        let (reads, surprises) = run(|stop| stop % 1000 == 0);
        assert!(reads > 98_000 && surprises == 2, "{reads} {surprises}");
    }
}

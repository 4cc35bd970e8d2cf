//! Times from a clock that wraps, made to run on.

use crate::Map;

/// A clock that has not counted this far has not wrapped.
const SHORTEST_PERIOD: u64 = 1 << 15;

/// How far the order of a track's records can be trusted.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// Any long step back is a wrap.
    Sure,
    /// Only a step from the end of 24 or 32 bits to their start is.
    Likely,
    /// None is: the clock is known not to wrap.
    Irrelevant,
}

/// Records whose times come in order. Those of one track have no order with another's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Track {
    Cpu(u64),
    Allocations(u64),
    Events,
    Snapshots,
}

#[derive(Default)]
pub struct WrappingClock {
    /// Known once the clock has been seen to wrap.
    period: Option<u64>,
    tracks: Map<Track, Progress>,
    /// The index of the latest time's track, which the next is likely to have too.
    latest: usize,
}

struct Progress {
    /// The latest time as the clock gave it, and what is added to that.
    last: u64,
    offset: u64,
    /// The earliest and the latest time, unwrapped.
    span: (u64, u64),
}

impl WrappingClock {
    /// `time`, counted on from its track's first.
    #[inline]
    pub fn unwrap(&mut self, track: Track, time: u64, order: Order) -> u64 {
        // C widens a signed 32-bit count with ones.
        let time = if time >= i32::MIN as u64 { u64::from(time as u32) } else { time };
        if self.tracks.get_index(self.latest).is_none_or(|(latest, _)| *latest != track) {
            let entry = self.tracks.entry(track);
            self.latest = entry.index();
            entry.or_insert(Progress { last: time, offset: 0, span: (time, time) });
        }
        let progress = &mut self.tracks[self.latest];
        let last = std::mem::replace(&mut progress.last, time);
        if let Some(period) =
            self.period.filter(|period| time > last && time - last > period / 16 * 15)
            && progress.offset >= period
        {
            // It is late, and from before the wrap.
            progress.offset -= period;
        } else if let Some(period) = wrap(last, time, self.period, order) {
            self.period = Some(period);
            progress.offset = progress.offset.saturating_add(period);
        }
        let time = time.saturating_add(progress.offset);
        progress.span = (progress.span.0.min(time), progress.span.1.max(time));
        time
    }

    /// What to add to each track's times so that the tracks lie side by side, in whole periods.
    pub fn shifts(&self) -> Map<Track, u64> {
        let middle = |of: &Progress| of.span.0.midpoint(of.span.1);
        let latest = self.tracks.values().map(middle).max().unwrap_or(0);
        let shift = |of: &Progress| {
            let behind = latest - middle(of);
            self.period.map_or(0, |period| behind.saturating_add(period / 2) / period * period)
        };
        self.tracks.iter().map(|(&track, progress)| (track, shift(progress))).collect()
    }

    /// The earliest and the latest time of the tracks that `keep` chooses, shifted.
    pub fn span(&self, keep: impl Fn(Track) -> bool) -> Option<(u64, u64)> {
        let all = self.shifts().into_iter().zip(self.tracks.values());
        let spans = all.filter(|((track, _), _)| keep(*track)).map(|((_, shift), progress)| {
            (progress.span.0.saturating_add(shift), progress.span.1.saturating_add(shift))
        });
        spans.reduce(|all, span| (all.0.min(span.0), all.1.max(span.1)))
    }
}

/// The clock's period, if it wrapped between `last` and `time`.
fn wrap(last: u64, time: u64, known: Option<u64>, order: Order) -> Option<u64> {
    let step_back = last.checked_sub(time).filter(|_| last >= SHORTEST_PERIOD)?;
    let (bits, in_order) = (last.ilog2() + 1, order == Order::Sure);
    match known.filter(|&period| last < period) {
        _ if order == Order::Irrelevant => None,
        Some(period) => (step_back > period / if in_order { 16 } else { 2 }).then_some(period),
        None if !in_order => {
            (matches!(bits, 24 | 32) && step_back > 3 << (bits - 2)).then(|| 1 << bits)
        }
        None if step_back <= last / 8 => None,
        None if bits.is_multiple_of(8) && bits < 64 => Some(1 << bits),
        // A counter that was scaled, or set back, wraps at no round number: go on from here.
        None => Some(last),
    }
}

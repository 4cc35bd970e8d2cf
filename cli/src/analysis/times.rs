//! Choosing samples by their times: a range, or the frames that were slow.

use anyhow::{Result, bail, ensure};

use super::advice::Advice;
use crate::Map;
use crate::model::event::EventKind;
use crate::model::profile::{Entry, Profile};
use crate::model::tally::Tally;
use crate::model::units::duration;

/// The samples of an entry that were chosen, or one of them.
#[derive(Clone, Copy)]
pub struct ChosenSamples<'a> {
    pub entry: &'a Entry,
    /// The time of the first.
    pub seconds: Option<f64>,
    pub tally: Tally,
}

/// The stretches of time that a filter keeps.
pub struct Times {
    range: Option<(f64, f64)>,
    /// For each dump, its slow frames in order, those that overlap joined.
    slow_frames: Option<Map<usize, Vec<(f64, f64)>>>,
}

impl Times {
    pub fn new(
        range: Option<(f64, f64)>,
        slower_than: Option<f64>,
        profile: &Profile,
    ) -> Result<Self> {
        if range.is_some() || slower_than.is_some() {
            require_timeline(profile)?;
        }
        ensure!(range.is_none_or(|(from, to)| from < to), "--from must be earlier than --to");
        let slow_frames = slower_than.map(|limit| slow_frames(profile, limit));
        Ok(Self { range, slow_frames: slow_frames.transpose()? })
    }

    pub fn keeps(&self, dump: usize, seconds: Option<f64>) -> bool {
        self.range.is_none_or(|range| is_within(range, seconds))
            && self.in_slow_frame(dump, seconds)
    }

    pub fn keeps_all(&self) -> bool {
        self.range.is_none() && self.slow_frames.is_none()
    }

    /// What each of the profile's entries has in these times, if anything.
    pub fn of_entries<'a>(
        &self,
        profile: &'a Profile,
    ) -> impl Iterator<Item = Option<ChosenSamples<'a>>> {
        let Profile { entries, timeline, .. } = profile;
        let mut is_timed = vec![false; entries.len()];
        let mut sums =
            vec![(None, Tally::default()); if timeline.is_empty() { 0 } else { entries.len() }];
        for tick in &timeline.ticks {
            let index = tick.entry as usize;
            is_timed[index] = true;
            if self.keeps(entries[index].context.dump, Some(tick.time)) {
                sums[index].0.get_or_insert(tick.time);
                sums[index].1 += timeline.tally(tick);
            }
        }
        entries.iter().zip(is_timed).enumerate().map(move |(index, (entry, is_timed))| {
            let (seconds, tally) = if is_timed { sums[index] } else { (None, entry.tally) };
            // Where instructions were counted, those have the weight.
            let tally =
                if profile.summary.is_counted() && self.keeps_all() { entry.tally } else { tally };
            let is_kept =
                if is_timed { seconds.is_some() } else { self.keeps(entry.context.dump, None) };
            is_kept.then_some(ChosenSamples { entry, seconds, tally })
        })
    }

    /// True also if no frames were asked for.
    pub fn in_slow_frame(&self, dump: usize, seconds: Option<f64>) -> bool {
        let in_one = |frames: &Vec<(f64, f64)>| {
            let ended = frames.partition_point(|&(_, end)| Some(end) <= seconds);
            frames.get(ended).is_some_and(|&frame| is_within(frame, seconds))
        };
        self.slow_frames.as_ref().is_none_or(|of| of.get(&dump).is_some_and(in_one))
    }

    /// In seconds, over all dumps.
    pub fn length(&self, profile: &Profile) -> Option<f64> {
        let (from, to) = self.range.unwrap_or((0.0, f64::INFINITY));
        let in_range = |start: f64, end: f64| (end.min(to) - start.max(from)).max(0.0);
        match &self.slow_frames {
            Some(frames) => {
                Some(frames.values().flatten().map(|&(start, end)| in_range(start, end)).sum())
            }
            None => profile.summary.durations.iter().map(|&end| Some(in_range(0.0, end?))).sum(),
        }
    }
}

pub fn is_within((from, to): (f64, f64), seconds: Option<f64>) -> bool {
    seconds.is_some_and(|at| from <= at && at < to)
}

pub fn require_timeline(profile: &Profile) -> Result<()> {
    ensure!(
        !profile.timeline.is_empty(),
        "the samples cannot be placed in time: {}",
        Advice::new(&profile.summary).times()
    );
    Ok(())
}

fn slow_frames(profile: &Profile, limit: f64) -> Result<Map<usize, Vec<(f64, f64)>>> {
    let mut slow: Map<usize, Vec<(f64, f64)>> = Map::default();
    let mut slowest = None;
    for event in &profile.events {
        let (Some(start), &EventKind::Frame { seconds: Some(length) }) =
            (event.seconds, &event.kind)
        else {
            continue;
        };
        slowest = Some(length.max(slowest.unwrap_or(0.0)));
        if length > limit {
            // Rounding must not take in a sample at the very start of the next frame.
            let end = start + length - 1e-10;
            let frames = slow.entry(event.dump).or_default();
            match frames.last_mut() {
                Some((_, last_end)) if *last_end >= start => *last_end = last_end.max(end),
                _ => frames.push((start, end)),
            }
        }
    }
    match slowest {
        None => bail!("the dump has no whole frame: mark each frame's boundary in the program"),
        Some(slowest) if slow.is_empty() => bail!(
            "no frame is slower than {}: the slowest took {}",
            duration(limit),
            duration(slowest)
        ),
        Some(_) => Ok(slow),
    }
}

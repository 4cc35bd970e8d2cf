//! The tracks that a profile's load is shown on, and what each of its samples was doing.

use tickprof::format::Flags;

use super::filter::Selection;
use super::group::{Grouping, Key};
use crate::model::profile::{Context, Mode};
use crate::{Map, Set};

/// Of one kind. The lightest share the last.
const MOST_TRACKS: usize = 200;

/// In the order in which they are stacked.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum State {
    Kernel,
    User,
    Firmware,
    Idle,
}

impl State {
    pub fn of(context: &Context, is_hosted: bool) -> Self {
        match context.mode(is_hosted) {
            _ if context.flags.contains(Flags::IDLE) => Self::Idle,
            Mode::Kernel => Self::Kernel,
            Mode::User => Self::User,
            Mode::Firmware => Self::Firmware,
        }
    }

    pub fn name(self) -> &'static str {
        ["kernel", "user", "firmware", "idle"][self as usize]
    }
}

/// One way to divide the samples.
pub struct TrackKind {
    pub name: &'static str,
    pub tracks: Vec<String>,
}

pub struct Tracks {
    pub kinds: Vec<TrackKind>,
    /// A state, and a track of each kind.
    pub lanes: Set<(State, Vec<usize>)>,
    lane_of: Map<*const Context, usize>,
}

impl Tracks {
    /// Has the usual kind first, and then each other that tells more.
    pub fn new(selection: &Selection<'_>) -> Self {
        let is_hosted = selection.profile.summary.is_hosted();
        let mut keys = [
            (Key::Cpu, "CPUs"),
            (Key::Program, "programs"),
            (Key::Process, "processes"),
            (Key::Thread, "threads"),
        ];
        if is_hosted {
            keys.reverse();
        }
        let mut firsts = Map::default();
        for chosen in &selection.chosen {
            firsts.entry(std::rc::Rc::as_ptr(&chosen.entry.context)).or_insert(chosen);
        }
        let state = |context: &Context| (State::of(context, is_hosted), Vec::new());
        let mut lanes = Vec::from_iter(firsts.values().map(|of| state(&of.entry.context)));
        let (mut kinds, mut divisions) = (Vec::new(), Set::default());
        for (key, name) in keys {
            let grouping = Grouping { group_by: vec![key], time_step: None };
            let grouper = || grouping.grouper(selection).expect("only groups of time can fail");
            let groups = grouper().split(selection).into_iter();
            let (names, mut grouper) = (Set::from_iter(groups.flat_map(|of| of.names)), grouper());
            let division = Vec::from_iter(firsts.values().map(|chosen| grouper.group_of(chosen)));
            if !kinds.is_empty() && (names.len() < 2 || divisions.contains(&division)) {
                continue;
            }
            for ((_, tracks), &group) in lanes.iter_mut().zip(&division) {
                let track = names.get_index_of(&grouper.names(group)[0]);
                tracks.push(track.map_or(MOST_TRACKS, |track| track.min(MOST_TRACKS)));
            }
            let more = names.len().checked_sub(MOST_TRACKS).filter(|&more| more > 0);
            let more = more.map(|more| format!("{more} more"));
            let tracks = names.into_iter().take(MOST_TRACKS).chain(more).collect();
            kinds.push(TrackKind { name, tracks });
            divisions.insert(division);
        }
        let mut distinct = Set::default();
        let indices = lanes.into_iter().map(|lane| distinct.insert_full(lane).0);
        let lane_of = firsts.into_keys().zip(indices).collect();
        Self { kinds, lanes: distinct, lane_of }
    }

    /// `context` is that of a chosen sample.
    pub fn lane_of(&self, context: &Context) -> usize {
        self.lane_of[&std::ptr::from_ref(context)]
    }
}

//! The rows of the tables that `report` shows.

use std::cmp::Ordering;
use std::rc::Rc;

use serde::Serialize;

use super::group::Group;
use crate::Map;
use crate::model::catalog::{Catalog, FunctionId, NO_CALLERS};
use crate::model::function::Function;
use crate::model::tally::{Share, Tally};

/// What ran in something itself, and what ran in it or below it.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub own: Tally,
    pub total: Tally,
    /// The last stack that was counted, so that recursion counts once.
    last_stack: Option<usize>,
}

impl Cost {
    /// Counts one frame of the stack numbered `stack`.
    pub fn add(&mut self, stack: usize, is_leaf: bool, tally: Tally) {
        if is_leaf {
            self.own += tally;
        }
        if self.last_stack.replace(stack) != Some(stack) {
            self.total += tally;
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Row {
    pub name: Rc<str>,
    /// The name, with what tells it from other functions of that name.
    pub label: Rc<str>,
    pub module: Rc<str>,
    /// The function that a line or an address is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<Rc<str>>,
    /// In a tree, whose rows are listed parent first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<usize>,
    #[serde(rename = "self")]
    pub own: Share,
    pub total: Share,
    /// In milliseconds, where a weight is a known time.
    pub self_time: Option<f64>,
    pub total_time: Option<f64>,
    /// Of a function whose instructions were counted, unless it is always inlined.
    #[serde(flatten)]
    pub calls: Option<PerCall>,
    #[serde(skip)]
    pub sibling: Sibling,
}

/// Inlined copies of the function are in none of these.
#[derive(Clone, Copy, Serialize)]
pub struct PerCall {
    pub calls: u64,
    pub self_per_call: Option<f64>,
    pub total_per_call: Option<f64>,
}

/// What only counting knows of a group's functions.
#[derive(Default)]
pub struct Counted {
    functions: Map<FunctionId, (u64, Cost)>,
    /// The part of the whole whose callers are not known.
    without_callers: f64,
}

impl Counted {
    pub fn of(catalog: &Catalog, group: &Group) -> Self {
        let mut counted = Self::default();
        for (number, (&stack, &tally)) in group.stacks.iter().enumerate().filter(|_| group.is_exact)
        {
            for (depth, frame) in
                catalog.stack(stack).iter().map(|&id| catalog.frame(id)).enumerate()
            {
                let function = catalog.function(frame.function);
                if &*function.name == NO_CALLERS {
                    counted.without_callers += tally.weight / group.total.weight;
                } else if !frame.inlined && !function.is_marker() {
                    counted.functions.entry(frame.function).or_default().1.add(
                        number,
                        depth == 0,
                        tally,
                    );
                }
            }
            if let Some(function) =
                catalog.physical_function(stack).and_then(|id| counted.functions.get_mut(&id))
            {
                function.0 += tally.calls;
            }
        }
        counted
    }

    /// For a `cost` that has all the stacks of what it is of, such as `function`.
    pub fn row(
        &self,
        of: &Function,
        function: Option<FunctionId>,
        cost: &Cost,
        group: &Group,
    ) -> Row {
        let mut row = Row::new(of, cost, group);
        if group.is_exact {
            let Cost { own, total, .. } = *cost;
            let below = Tally {
                weight: total.weight - own.weight,
                variance: total.variance - own.variance,
                ..total
            };
            row.own = group.own_share(own);
            row.total.error =
                below.share_of(&group.total).error + self.without_callers * row.total.percent;
        }
        row.calls = function.and_then(|id| self.per_call(id));
        row
    }

    /// Over all calls of `function`, from wherever.
    pub fn per_call(&self, function: FunctionId) -> Option<PerCall> {
        let &(calls, Cost { own, total, .. }) = self.functions.get(&function)?;
        let each = |tally: Tally| (calls > 0).then(|| tally.weight / calls as f64);
        Some(PerCall { calls, self_per_call: each(own), total_per_call: each(total) })
    }
}

/// A row's place among its parent's children.
#[derive(Clone, Copy)]
pub enum Sibling {
    Only,
    Earlier,
    Last,
}

impl Row {
    pub fn new(of: &Function, cost: &Cost, group: &Group) -> Self {
        let time = |tally: Tally| Some(tally.weight.round() * (group.seconds_per_weight? * 1e3));
        Self {
            name: of.name.clone(),
            label: of.label.clone(),
            module: of.binary.name.clone(),
            function: None,
            depth: None,
            own: cost.own.share_of(&group.total),
            total: cost.total.share_of(&group.total),
            self_time: time(cost.own),
            total_time: time(cost.total),
            calls: None,
            sibling: Sibling::Only,
        }
    }

    pub fn by_self(&self, other: &Self) -> Ordering {
        other.own.percent.total_cmp(&self.own.percent).then_with(|| self.by_total(other))
    }

    pub fn by_total(&self, other: &Self) -> Ordering {
        (other.total.percent.total_cmp(&self.total.percent))
            .then(other.own.percent.total_cmp(&self.own.percent))
            .then_with(|| (&self.label, &self.module).cmp(&(&other.label, &other.module)))
    }
}

/// The rows that a table does not show.
#[derive(Serialize)]
pub struct LeftOut {
    #[serde(rename = "rows_left_out")]
    pub all: usize,
    /// Those that `--limit` hid. The others were too small.
    #[serde(skip)]
    pub past_limit: usize,
}

impl LeftOut {
    pub fn small(rows: usize) -> Self {
        Self { all: rows, past_limit: 0 }
    }

    /// Cuts `rows` to `limit`, and counts those that go.
    pub fn limit(&mut self, rows: &mut Vec<Row>, limit: Option<usize>) {
        let past = limit.map_or(0, |limit| rows.len().saturating_sub(limit));
        rows.truncate(rows.len() - past);
        self.all += past;
        self.past_limit += past;
    }
}

//! Stages two-way choices: `if`, and code that a pending jump may skip.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use livescope_anno::NodeId;
use livescope_runtime::{intern, with_callback};
use livescope_syntax::Kind;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::condition::Condition;
use super::jumps::{Flag, Jumps, slot_name};
use super::site::{RETURN_SLOT, VALUE_SLOT};
use super::stage::Stage;
use super::state::{Held, State, is_constant};
use super::watch::Watch;
use super::{Backend, Object, Site, unset};
use crate::liveness::Live;
use crate::outline::Jump;

/// Below this many traced conditions, segments are staged one after another, so that the stack stays shallow.
const MAX_NESTED_GUARDS: usize = 8;

/// Code to run. For a statement, its value is ignored.
pub(super) type Code<'a, 'py> = &'a dyn Fn(&Stage<'py>) -> PyResult<Object<'py>>;

/// One side of a choice.
pub(super) enum Arm<'a, 'py> {
    Run(Code<'a, 'py>),
    /// Nothing runs, and an expression has this value.
    Value(Object<'py>),
    /// Nothing runs, because of these jumps. An expression is false.
    Skipped(Jumps),
}

pub(super) struct Choice<'a> {
    /// What errors show as the condition.
    pub node: NodeId,
    /// The code of both arms.
    pub roots: &'a [NodeId],
    /// What is live afterwards, if no jump is taken.
    pub after: Live,
    pub has_value: bool,
}

/// How an arm ended. It keeps nothing that the arm made, since a back end may check that its values do not escape.
struct Outcome<'py> {
    /// The state, then the flags, the return value and the expression's value.
    held: Vec<Held<'py>>,
    /// For each slot, whether it is a flag that is the same object as the flag before it.
    repeats_flag: Vec<bool>,
    /// Has only what is live at their targets.
    jumps: Jumps,
}

impl<'py> Outcome<'py> {
    /// `older` are objects from before the arm.
    fn new(held: &[Held<'py>], flags: Range<usize>, taken: &Jumps, older: &[Object<'py>]) -> Self {
        let repeats = |index: usize| {
            flags.start < index
                && index < flags.end
                && matches!(&held[index - 1..=index], [Held::Value(one), Held::Value(other)] if one.is(other))
        };
        let forget = |held: &Held<'py>| match held {
            Held::Value(value) if !is_constant(value) && !older.iter().any(|old| old.is(value)) => {
                Held::Forgotten
            }
            held => held.clone(),
        };
        let mut jumps = Jumps::default();
        jumps.add_targets_of(taken);
        Self {
            held: held.iter().map(forget).collect(),
            repeats_flag: (0..held.len()).map(repeats).collect(),
            jumps,
        }
    }
}

impl<'py> Stage<'py> {
    /// Runs a block from `first` on. Each segment runs on the paths where no jump is pending.
    pub fn run_block(&self, first: Option<NodeId>) -> PyResult<Object<'py>> {
        let outline = &self.program().outline;
        // With the rest of the block in one branch, its objects stay out of the state and may be changed.
        let is_nested = self.condition().map_or(0, |condition| condition.depth) < MAX_NESTED_GUARDS;
        for start in outline.segments(first) {
            if !self.frame.get().has_pending_jump() {
                self.run(start)?;
                continue;
            }
            let segments = outline.segments(Some(start)).take(if is_nested { usize::MAX } else { 1 });
            let roots: Vec<_> = segments.flat_map(|it| outline.segment(it)).collect();
            let after = self.liveness()?.after(roots[roots.len() - 1]);
            let code = |stage: &Self| if is_nested { stage.run_block(Some(start)) } else { stage.run(start) };
            self.run_where(self.jumps().flag(Jump::Continue), &roots, after, &code)?;
            if is_nested {
                break;
            }
        }
        Ok(self.py.None().into_bound(self.py))
    }

    /// Runs statements on the paths where `flag` is true. It implies that no jump is pending.
    pub fn run_where(&self, flag: &Flag, roots: &[NodeId], after: Live, code: Code<'_, 'py>) -> PyResult<()> {
        let jumps = self.jumps();
        match flag {
            Flag::True => code(self).map(drop),
            Flag::False => Ok(()),
            Flag::Traced(test) => {
                let choice =
                    Choice { node: jumps.origin.unwrap_or(roots[0]), roots, after, has_value: false };
                self.choose(
                    test.bind(self.py),
                    choice,
                    [Arm::Run(code), Arm::Skipped(jumps.assuming_false(flag))],
                )
                .map(drop)
            }
        }
    }

    /// Runs an `if` statement or a conditional expression whose test has been evaluated.
    pub fn run_if(&self, node: NodeId, test: &Object<'py>) -> PyResult<Object<'py>> {
        let (program, is_traced) = (self.program(), self.is_traced(test)?);
        let has_value = program.tree.kind(node) == Kind::IfExp;
        let [then, orelse] = ["body", "orelse"].map(|field| {
            move |stage: &Self| match program.child(node, field) {
                Some(operand) if has_value && is_traced => stage.tested_value(node, stage.run(operand)?),
                Some(operand) if has_value => stage.run(operand),
                first => stage.run_block(first),
            }
        });
        if !is_traced {
            return if test.is_truthy()? { then(self) } else { orelse(self) };
        }
        let roots: Vec<_> = program.tree.children(node).skip(1).collect();
        let after = if has_value { Live::everything() } else { self.liveness()?.after(node) };
        self.choose(
            test,
            Choice { node, roots: &roots, after, has_value },
            [Arm::Run(&then), Arm::Run(&orelse)],
        )
    }

    /// The value of `node`, or its truth if nothing else is used. Truth values have one type, so they always join.
    pub fn tested_value(&self, node: NodeId, value: Object<'py>) -> PyResult<Object<'py>> {
        let is_only_tested =
            [false, true].into_iter().all(|truth| self.program().outline.is_only_tested(node, truth));
        if is_only_tested { self.truth(&value, node) } else { Ok(value) }
    }

    /// The value that a function returns when its last segment is done.
    pub fn return_value(&self, function: NodeId) -> PyResult<Object<'py>> {
        let (jumps, none) = (self.jumps(), self.py.None().into_bound(self.py));
        let value = jumps.value.as_ref().map_or(none.clone(), |value| value.bind(self.py).clone());
        let site =
            Site::new(&self.runtime, function, &self.children(function, "body"), vec![RETURN_SLOT.into()])?;
        Backend::select(self.backend(), &jumps.flag(Jump::Return).to_object(self.py), none, value, &site)
    }

    /// Gives a choice on a traced test to the back end, and returns the value if it has one.
    pub fn choose(
        &self,
        test: &Object<'py>,
        choice: Choice<'_>,
        arms: [Arm<'_, 'py>; 2],
    ) -> PyResult<Object<'py>> {
        let (py, outer, roots) = (self.py, self.jumps(), choice.roots);
        let exits = self.program().outline.exits_of(roots.iter().copied());
        let kinds =
            Jump::ALL.into_iter().filter(|&jump| exits.has(jump) || exits.has_jump() && outer.has(jump));
        let kinds: Vec<_> = kinds.collect();
        let state = State::of(self, roots, &self.liveness()?.after_jumps(roots).with(&choice.after))?;
        let mut names = state.names();
        names.extend(kinds.iter().copied().map(slot_name));
        names.extend(exits.has(Jump::Return).then(|| RETURN_SLOT.into()));
        names.extend(choice.has_value.then(|| VALUE_SLOT.into()));
        let site = Site::new(&self.runtime, choice.node, roots, names)?;
        let read = self.values_read(roots)?;
        let watch = Watch::of(self, &read, Some(test))?;

        let run_arm = |index: usize| {
            self.set_jumps(if let Arm::Skipped(jumps) = &arms[index] {
                jumps.clone()
            } else {
                Jumps::default()
            });
            let value = match &arms[index] {
                Arm::Run(code) => self
                    .under(Condition::new(choice.node, test, index == 0, self.condition()), code)
                    .map_err(|error| site.get().explain(py, error))?,
                Arm::Value(value) => value.clone(),
                Arm::Skipped(_) => Flag::False.to_object(py),
            };
            let jumps = self.jumps();
            let mut held = state.read(&jumps.live(&choice.after))?;
            held.extend(kinds.iter().map(|&jump| Held::Value(jumps.flag(jump).to_object(py))));
            held.extend(exits.has(Jump::Return).then(|| jumps.held_value(py)));
            held.extend(choice.has_value.then_some(Held::Value(value)));
            PyResult::Ok((held, jumps))
        };
        let (outcomes, flags) =
            (RefCell::new([None, None]), state.slots.len()..state.slots.len() + kinds.len());
        let mut older: Vec<_> = state.slots.iter().filter_map(|slot| slot.saved.clone()).collect();
        older.extend(read.into_iter().map(|(_, value)| value));
        let trace_arm = |index: usize| {
            let ended = run_arm(index);
            self.set_jumps(outer.clone());
            state.restore()?;
            let (held, jumps) = ended?;
            if matches!(arms[index], Arm::Run(_)) {
                watch.check(&site)?;
            }
            let earlier =
                outcomes.borrow_mut()[index].replace(Outcome::new(&held, flags.clone(), &jumps, &older));
            drop(earlier);
            let values = held.iter().map(|held| held.to_object(py)).collect::<PyResult<Vec<_>>>()?;
            Ok(PyTuple::new(py, values)?.into_any())
        };
        let [then, orelse] = [0, 1].map(|index| move |_: &Bound<'py, PyTuple>| trace_arm(index));
        let result = with_callback(py, &then, |then| {
            with_callback(py, &orelse, |orelse| {
                self.backend().call_method1(intern!(py, "cond"), (test, then, orelse, &site))
            })
        })?;

        let outcomes = outcomes.take();
        let mut values: Vec<_> = site.get().checked(&result)?.iter().collect();
        if let [Some(then), Some(orelse)] = &outcomes {
            self.refine(&mut values, &state, [then, orelse], site.get())?;
        }
        let mut values = values.into_iter();
        state.slots.iter().zip(&mut values).try_for_each(|(slot, value)| slot.set(Some(&value)))?;
        if exits.has_jump() {
            let mut jumps = Jumps::default();
            (jumps.value, jumps.origin) = (outer.value, Some(choice.node));
            for (&jump, value) in kinds.iter().zip(&mut values) {
                jumps.set(jump, Flag::of(self.backend(), &value)?);
            }
            if exits.has(Jump::Return) {
                let unset = unset(py)?;
                jumps.value =
                    values.next().filter(|value| !value.is(unset)).map(|value| Arc::new(value.unbind()));
            }
            outcomes.iter().flatten().for_each(|outcome| jumps.add_targets_of(&outcome.jumps));
            self.set_jumps(jumps);
        }
        Ok(values.next().unwrap_or_else(|| py.None().into_bound(py)))
    }

    /// Replaces the back end's results by plain values where those are known, and checks for unbound slots.
    fn refine(
        &self,
        values: &mut [Object<'py>],
        state: &State<'_, 'py>,
        [then, orelse]: [&Outcome<'py>; 2],
        site: &Site,
    ) -> PyResult<()> {
        let unset = unset(self.py)?;
        for index in 0..values.len() {
            let slot = state.slots.get(index);
            let known = match (&then.held[index], &orelse.held[index]) {
                // Flags that are equal on both paths stay one object, so that a test of one decides the other.
                _ if then.repeats_flag[index] && orelse.repeats_flag[index] => Some(&values[index - 1]),
                (Held::Value(one), Held::Value(other)) => Some(one).filter(|_| one.is(other)),
                (Held::Value(only), Held::Dead) | (Held::Dead, Held::Value(only)) => Some(only),
                (Held::Dead, Held::Dead) => slot.and_then(|slot| slot.saved.as_ref()).or(Some(unset)),
                (Held::Dead | Held::Unbound, Held::Dead | Held::Unbound) => Some(unset),
                (_, Held::Unbound) | (Held::Unbound, _) => match slot {
                    Some(slot)
                        if !state.allow_unbound(slot, site, "on one path of a traced condition")? =>
                    {
                        Some(unset)
                    }
                    _ => None,
                },
                (Held::Forgotten, _) | (_, Held::Forgotten) => None,
            };
            values[index] = known.unwrap_or(&values[index]).clone();
        }
        Ok(())
    }
}

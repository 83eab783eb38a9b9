//! Gives the rest of a loop to the back end.
//!
//! A `while` loop's test is evaluated at the end of each turn, and carried in the state. So it runs exactly as often
//! as in Python, and it may store to variables.

use std::cell::RefCell;
use std::sync::Arc;

use livescope_anno::NodeId;
use livescope_runtime::{intern, unless_raised, with_callback};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::backend::boolean;
use super::condition::Condition;
use super::jumps::{Flag, Jumps, slot_name};
use super::site::RETURN_SLOT;
use super::stage::Stage;
use super::state::{Held, State};
use super::watch::Watch;
use super::{Backend, Object, Site, unset};
use crate::liveness::Live;
use crate::outline::Jump;

/// What decides on a loop's turns.
pub(super) enum Header<'py> {
    /// With the value of the test for the first staged turn.
    While(Object<'py>),
    /// Start, stop and step.
    Range([Object<'py>; 3]),
    Array(Object<'py>),
}

/// The slots are the state's, the flags, the return value, and last whether there is another turn.
struct StagedLoop<'a, 'py> {
    stage: &'a Stage<'py>,
    node: NodeId,
    header: Header<'py>,
    state: State<'a, 'py>,
    flags: Vec<Jump>,
    has_test: bool,
    /// Whether the number of turns is known, but for jumps.
    has_plain_length: bool,
    /// What is live between two turns.
    between_turns: Live,
    initial: Vec<Held<'py>>,
    site: Bound<'py, Site>,
    watch: Watch,
    traced_turns: RefCell<TracedTurns>,
}

/// What the turns that the back end ran have done.
#[derive(Default)]
struct TracedTurns {
    /// Has what is live at the targets of their jumps.
    jumps: Jumps,
    /// The indexes of slots that were given a new value, and of live ones that were left unbound.
    stored: Vec<usize>,
    unbound: Vec<usize>,
}

impl<'py> Stage<'py> {
    /// Stages the remaining turns of a loop, and then runs its `else`.
    pub fn stage_loop(&self, node: NodeId, header: Header<'py>) -> PyResult<()> {
        let (py, program, liveness, jumps) = (self.py, self.program(), self.liveness()?, self.jumps());
        let roots = [self.children(node, "test"), self.children(node, "target"), self.children(node, "body")]
            .concat();
        let exits = program.outline.exits_of(roots.iter().copied());
        let length = match &header {
            Header::While(_) => None,
            Header::Array(array) => unless_raised(py, array.len())?.map(|length| length > 0),
            Header::Range(bounds) => {
                let traced =
                    bounds.iter().map(|bound| self.is_traced(bound)).collect::<PyResult<Vec<_>>>()?;
                (!traced.contains(&true)).then_some(true)
            }
        };
        if length == Some(false) {
            return self.leave_loop(node);
        }
        let has_else = program.child(node, "orelse").is_some();
        let flags = [Jump::Return, Jump::Break]
            .into_iter()
            .filter(|&it| exits.has(it) && (it == Jump::Return || has_else));
        let flags: Vec<_> = flags.collect();
        let has_test = matches!(header, Header::While(_))
            || exits.has(Jump::Return)
            || exits.has(Jump::Break)
            || length.is_none() && self.condition().is_some();

        let between_turns = liveness.before_turn(node).with(&liveness.after_last_turn(node));
        let state = State::of(self, &roots, &liveness.after_jumps(&roots).with(&between_turns))?;
        let mut names = state.names();
        names.extend(flags.iter().copied().map(slot_name));
        names.extend(exits.has(Jump::Return).then(|| RETURN_SLOT.into()));
        names.extend(has_test.then(|| "<running>".into()));
        let traced = match &header {
            Header::While(value) | Header::Array(value) => Some(value.clone()),
            Header::Range(_) => None,
        };
        let initial = state.read(&jumps.live(&if length.is_some() {
            liveness.before_turn(node)
        } else {
            between_turns.clone()
        }))?;
        let staged = StagedLoop {
            site: Site::new(&self.runtime, node, &roots, names)?,
            watch: Watch::of(self, &self.values_read(&roots)?, traced.as_ref())?,
            has_plain_length: length.is_some(),
            traced_turns: RefCell::default(),
            stage: self,
            node,
            header,
            state,
            flags,
            has_test,
            between_turns,
            initial,
        };
        staged.finish(staged.call_backend(&jumps)?, &jumps)?;
        self.leave_loop(node)
    }
}

impl<'py> StagedLoop<'_, 'py> {
    fn call_backend(&self, jumps: &Jumps) -> PyResult<Bound<'py, PyTuple>> {
        let (stage, py, site, backend) = (self.stage, self.stage.py, &self.site, self.stage.backend());
        let mut running = match &self.header {
            Header::While(test) => stage.truth(test, self.node)?,
            _ => jumps.flag(Jump::Break).to_object(py),
        };
        if let Some(condition) = stage.condition().filter(|_| !self.has_plain_length) {
            running = Backend::both(backend, &condition.evaluate(backend, site)?, running, site)?;
        }
        let state = self.pack(&self.initial, jumps, running)?;
        let test =
            |arguments: &Bound<'py, PyTuple>| self.running(&site.get().checked(&arguments.get_item(0)?)?);
        let body = |arguments: &Bound<'py, PyTuple>| {
            let is_while = matches!(self.header, Header::While(_));
            let item = (!is_while).then(|| arguments.get_item(0)).transpose()?;
            let result = self.turn(item, &site.get().checked(&arguments.get_item(usize::from(!is_while))?)?);
            stage.set_jumps(jumps.clone());
            self.state.restore()?;
            let result = result?;
            self.watch.check(site)?;
            Ok(result.into_any())
        };
        let result = with_callback(py, &test, |test| {
            let test = self.has_test.then_some(test);
            with_callback(py, &body, |body| match &self.header {
                Header::While(_) => {
                    backend.call_method1(intern!(py, "while_loop"), (test, body, state, site))
                }
                Header::Array(array) => {
                    backend.call_method1(intern!(py, "for_each"), (array, test, body, state, site))
                }
                Header::Range([start, stop, step]) => backend
                    .call_method1(intern!(py, "for_range"), (start, stop, step, test, body, state, site)),
            })
        })?;
        site.get().checked(&result)
    }

    fn running(&self, values: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        if self.has_test { values.get_item(values.len() - 1) } else { Ok(boolean(self.stage.py, true)) }
    }

    fn pack(&self, held: &[Held<'py>], jumps: &Jumps, running: Object<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let py = self.stage.py;
        let mut values = held.iter().map(|held| held.to_object(py)).collect::<PyResult<Vec<_>>>()?;
        values.extend(self.flags.iter().map(|&jump| jumps.flag(jump).to_object(py)));
        if self.flags.contains(&Jump::Return) {
            values.push(jumps.held_value(py).to_object(py)?);
        }
        values.extend(self.has_test.then_some(running));
        PyTuple::new(py, values)
    }

    /// Runs the body once, from the state that the back end gives.
    fn turn(&self, item: Option<Object<'py>>, values: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyTuple>> {
        let (stage, py, node) = (self.stage, self.stage.py, self.node);
        for ((slot, initial), value) in self.state.slots.iter().zip(&self.initial).zip(values) {
            // The back end may have filled an unset slot with anything.
            slot.set(matches!(initial, Held::Value(_)).then_some(&value))?;
        }
        stage.set_jumps(Jumps::default());
        // Without a plain length, the loop's test already includes the outer conditions.
        let mut condition = Condition::new(
            node,
            &self.running(values)?,
            true,
            stage.condition().filter(|_| self.has_plain_length),
        );
        if let (Header::Range([_, stop, step]), Some(counter), false) =
            (&self.header, &item, self.has_plain_length)
        {
            let in_range = Backend::is_in_range(stage.backend(), counter, stop, step, &self.site)?;
            condition = Condition::new(node, &in_range, true, Some(condition));
        }
        let running = stage.under(condition, |stage| {
            item.iter().try_for_each(|item| stage.assign_target(node, item))?;
            stage.run_block(stage.program().child(node, "body"))?;
            if item.is_none() {
                return stage.truth(&stage.next_test(node)?, node);
            }
            stage.end_turn();
            Ok(stage.jumps().flag(Jump::Break).to_object(py))
        });
        let (running, jumps) = (running.map_err(|error| self.site.get().explain(py, error))?, stage.jumps());
        let held = self.state.read(&jumps.live(&self.between_turns))?;

        let mut turns = self.traced_turns.borrow_mut();
        turns.jumps.add_targets_of(&jumps);
        for (index, (held, given)) in held.iter().zip(values).enumerate() {
            match held {
                Held::Value(value) if !value.is(given) && !turns.stored.contains(&index) => {
                    turns.stored.push(index)
                }
                Held::Unbound if !turns.unbound.contains(&index) => turns.unbound.push(index),
                _ => {}
            }
        }
        self.pack(&held, &jumps, running)
    }

    /// Stores the back end's results.
    fn finish(&self, values: Bound<'py, PyTuple>, before: &Jumps) -> PyResult<()> {
        let (stage, turns, mut values) = (self.stage, self.traced_turns.take(), values.iter());
        let after_no_turn = if self.has_plain_length {
            Live::default()
        } else {
            stage.liveness()?.after_last_turn(self.node)
        };
        let if_no_turn_runs = self.state.read(&before.live(&after_no_turn))?;
        for (index, (slot, value)) in self.state.slots.iter().zip(&mut values).enumerate() {
            let is_bound = match (
                turns.stored.contains(&index),
                turns.unbound.contains(&index),
                &if_no_turn_runs[index],
            ) {
                (false, false, _) => continue,
                (_, true, _) if slot.saved.is_none() => false,
                (_, true, _) => {
                    self.state.allow_unbound(slot, self.site.get(), "after a turn of a staged loop")?
                }
                (_, _, Held::Unbound) => {
                    self.state.allow_unbound(slot, self.site.get(), "if a staged loop takes no turn")?
                }
                _ => true,
            };
            slot.set(is_bound.then_some(&value))?;
        }

        let (mut jumps, program) = (turns.jumps, stage.program());
        jumps.add_targets_of(before);
        jumps.origin = Some(self.node);
        for (&jump, value) in self.flags.iter().zip(&mut values) {
            jumps.set(jump, Flag::of(stage.backend(), &value)?);
        }
        if self.flags.contains(&Jump::Return) {
            let unset = unset(stage.py)?;
            jumps.value =
                values.next().filter(|value| !value.is(unset)).map(|value| Arc::new(value.unbind()));
            // `while True` with no `break` can only end by returning.
            if program.is_endless(self.node)
                && !program.outline.exits_of(stage.children(self.node, "body")).has(Jump::Break)
            {
                jumps.set(Jump::Return, Flag::False);
            }
        }
        stage.set_jumps(jumps);
        Ok(())
    }
}

//! Finds changes that staged code has made to objects that outlive it.

use livescope_runtime::class;
use livescope_snapshot::cpython::{Options, Snapshot};
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyDict, PyFrame, PyFunction, PyTuple, PyType};

use super::stage::Stage;
use super::state::is_constant;
use super::{Object, Runtime, Site};

/// A snapshot of everything that a region can reach. It is `None` if nothing there can change.
pub(super) struct Watch(Option<Snapshot>);

impl Watch {
    /// `read` are the region's variables with their values. `traced` is a traced value of the back end, if one is at hand.
    pub fn of<'py>(
        stage: &Stage<'py>,
        read: &[(&str, Object<'py>)],
        traced: Option<&Object<'py>>,
    ) -> PyResult<Self> {
        let (py, reached) = (stage.py, PyDict::new(stage.py));
        // The insides of traced values and of the back end change whenever an operation is traced.
        let mut by_identity = vec![class::of(stage.backend()), py.get_type::<Runtime>()];
        by_identity.extend(traced.map(class::of));
        for (name, value) in read.iter().filter(|(_, value)| !is_constant(value)) {
            match stage.is_traced(value)? {
                true => by_identity.push(class::of(value)),
                false => reached.set_item(name, value)?,
            }
        }
        if reached.is_empty() {
            return Ok(Self(None));
        }
        by_identity.extend(stage.backend().getattr("traced_types")?.extract::<Vec<Bound<'py, PyType>>>()?);
        let (mut options, identity) = (Options::default(), py.import("builtins")?.getattr("id")?);
        options
            .hashers
            .extend(by_identity.into_iter().map(|class| (class.unbind(), identity.clone().unbind())));
        // Even a list that a callee only appends to must be watched.
        options.complete = true;
        let generator = py.import("types")?.getattr("GeneratorType")?.cast_into::<PyType>()?;
        options
            .hashers
            .push((generator.unbind(), wrap_pyfunction!(generator_state, py)?.into_any().unbind()));
        Ok(Self(Some(Snapshot::take(&reached, options)?)))
    }

    /// Fails if anything has changed.
    pub fn check(&self, site: &Bound<'_, Site>) -> PyResult<()> {
        let Some(snapshot) = &self.0 else { return Ok(()) };
        if snapshot.is_current(site.py())? && snapshot.manifest().distinct().all(|it| it.unwatched.is_none())
        {
            return Ok(());
        }
        let changes = snapshot.changes(site.py())?;
        let Some(change) = changes.first() else { return Ok(()) };
        // The snapshot is of a dict of variables, so it writes `dict['rows']` for `rows`.
        let change = change.to_string();
        let parts = change.strip_prefix("dict['").and_then(|rest| rest.split_once("']"));
        let change = parts.map_or(change.clone(), |(name, rest)| format!("{name}{rest}"));
        let message = format!(
            "an object that outlives a traced condition is changed under it: {change}\n\
             The change would happen on every path. Assign a new value to a variable instead."
        );
        Err(site.get().error(site.py(), &message, &[]))
    }
}

/// Where a generator is paused, and the values in its frame. A snapshot cannot see these by itself.
#[pyfunction]
fn generator_state<'py>(generator: &Object<'py>) -> PyResult<Bound<'py, PyTuple>> {
    let (py, frame) = (generator.py(), generator.getattr("gi_frame")?);
    if frame.is_none() || generator.getattr("gi_running")?.is_truthy()? {
        return Ok(PyTuple::empty(py));
    }
    let mut values: Vec<Object<'py>> =
        py.import("gc")?.call_method1("get_referents", (generator,))?.extract()?;
    let is_machinery = |it: &Object<'py>| {
        it.is_instance_of::<PyCode>()
            || it.is_instance_of::<PyFrame>()
            || it.is_instance_of::<PyFunction>()
            || it.is_instance_of::<super::frame::Frame>()
    };
    values.retain(|value| !is_machinery(value));
    values.push(frame.getattr("f_lasti")?);
    PyTuple::new(py, values)
}

//! Stores to the items of a traced array.

use livescope_anno::NodeId;
use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::frame::Frame;
use super::stage::Stage;
use super::state::Location;
use super::{Object, Runtime};

/// Stands for a traced `array` in `array[index] = value`.
#[pyclass(frozen, module = "livescope._native.convert")]
pub(super) struct TracedItems {
    pub runtime: Py<Runtime>,
    pub frame: Py<Frame>,
    /// The subscript.
    pub node: NodeId,
    pub array: Py<PyAny>,
}

#[pymethods]
impl TracedItems {
    /// For `array[index] += value`.
    fn __getitem__<'py>(&self, index: &Object<'py>) -> PyResult<Object<'py>> {
        livescope_runtime::enter()?;
        self.array.bind(index.py()).get_item(index)
    }

    fn __setitem__<'py>(&self, index: Object<'py>, value: Object<'py>) -> PyResult<()> {
        let (py, node) = (index.py(), self.node);
        let stage = Stage::new(self.runtime.bind(py), self.frame.bind(py))?;
        let Some(mut value) = stage.set_item(self.array.bind(py), &index, value, node)? else {
            return Ok(());
        };

        // The back end has made a new array, which takes the old one's place. In `m[i][j] = x` that is an item too.
        let program = stage.program();
        let no_place = || {
            stage.fail(
                node,
                "the new array cannot be stored back here. Assign the array to a variable first.",
                &[],
            )
        };
        let Some(path) = program.child(node, "value").and_then(|base| program.path(base)) else {
            return no_place();
        };
        let mut locations = vec![stage.locate(&path.root)?];
        for step in &path.steps {
            let object = locations[locations.len() - 1].get()?;
            let Some(next) = object.map(|object| stage.step(object, step)).transpose()?.flatten() else {
                return no_place();
            };
            locations.push(next);
        }
        while let Some(location) = locations.pop() {
            match &location {
                Location::Item(outer, key) if stage.is_traced(outer)? => {
                    match stage.set_item(outer, key, value, node)? {
                        Some(new) => value = new,
                        None => break,
                    }
                }
                _ if locations.is_empty() && stage.liveness()?.is_dead_parameter(&path.root, node) => {
                    let message = format!(
                        "this store makes a new array, which the caller does not see. Return '{}'.",
                        path.root.name
                    );
                    return stage.fail(node, &message, &[]);
                }
                _ => return location.set(Some(&value)),
            }
        }
        Ok(())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.runtime)?;
        visit.call(&self.frame)?;
        visit.call(&self.array)
    }
}

impl<'py> Stage<'py> {
    /// Returns the new array, or `None` if the back end has stored in place.
    fn set_item(
        &self,
        array: &Object<'py>,
        index: &Object<'py>,
        value: Object<'py>,
        node: NodeId,
    ) -> PyResult<Option<Object<'py>>> {
        let new = self
            .backend()
            .call_method1(intern!(self.py, "set_item"), (array, index, value, self.site(node)?))?;
        Ok(Some(new).filter(|new| !new.is(array)))
    }
}

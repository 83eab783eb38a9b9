//! Runs the pieces of a function, for one call and under one condition.

use std::sync::Arc;

use livescope_anno::NodeId;
use livescope_runtime::{Exception, enter};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyTuple};

use super::condition::Condition;
use super::frame::Frame;
use super::jumps::Jumps;
use super::{Backend, Object, Runtime, Site};
use crate::Program;
use crate::liveness::Liveness;

#[derive(Clone)]
pub(super) struct Stage<'py> {
    pub py: Python<'py>,
    pub runtime: Bound<'py, Runtime>,
    pub frame: Bound<'py, Frame>,
}

impl<'py> Stage<'py> {
    /// `frame` is a [`Frame`], or in a lambda or a comprehension the function to make one from.
    pub fn new(runtime: &Bound<'py, Runtime>, frame: &Object<'py>) -> PyResult<Self> {
        enter()?;
        let (py, runtime) = (runtime.py(), runtime.clone());
        let frame = match frame.cast_exact::<Frame>() {
            Ok(frame) => frame.clone(),
            Err(_) => Bound::new(py, Frame::new(frame.cast::<PyFunction>()?.clone()))?,
        };
        Ok(Self { py, runtime, frame })
    }

    pub fn program(&self) -> &Program {
        &self.runtime.get().compiled.program
    }

    pub fn liveness(&self) -> PyResult<Liveness<'_>> {
        self.program()
            .liveness()
            .map_err(|error| Exception::LimitExceeded.new_err(self.py, error.to_string()))
    }

    pub fn backend(&self) -> &Bound<'py, Backend> {
        self.runtime.get().backend.bind(self.py)
    }

    pub fn condition(&self) -> Option<Arc<Condition>> {
        self.runtime.get().condition.clone()
    }

    pub fn is_traced(&self, value: &Object<'py>) -> PyResult<bool> {
        Backend::traces(self.backend(), value)
    }

    /// `bool(value)`, which is traced if the value is.
    pub fn truth(&self, value: &Object<'py>, node: NodeId) -> PyResult<Object<'py>> {
        Backend::has_truth(self.backend(), value, true, &self.site(node)?)
    }

    /// A site with no state.
    pub fn site(&self, node: NodeId) -> PyResult<Bound<'py, Site>> {
        Site::new(&self.runtime, node, &[], Vec::new())
    }

    pub fn fail<T>(&self, node: NodeId, message: &str, labels: &[(NodeId, &str)]) -> PyResult<T> {
        Err(self.site(node)?.get().error(self.py, message, labels))
    }

    pub fn jumps(&self) -> Jumps {
        self.frame.get().jumps(self.py)
    }

    pub fn set_jumps(&self, jumps: Jumps) {
        self.frame.get().set_jumps(self.py, jumps);
    }

    pub fn children(&self, node: NodeId, field: &str) -> Vec<NodeId> {
        self.program().tree.children_in(node, field).collect()
    }

    /// Runs `work` on a stage whose loops and callees know of `condition`.
    pub fn under<T>(
        &self,
        condition: Arc<Condition>,
        work: impl FnOnce(&Self) -> PyResult<T>,
    ) -> PyResult<T> {
        let runtime =
            Runtime::new(self.runtime.get().compiled.clone(), self.backend(), Some(condition.clone()))?;
        let result = work(&Self { runtime, ..self.clone() });
        condition.end();
        result
    }

    /// Runs the piece of a segment or an operand.
    pub fn run(&self, node: NodeId) -> PyResult<Object<'py>> {
        self.piece(node)?.call1((&self.runtime, &self.frame))
    }

    /// Assigns the target of a `for` loop.
    pub fn assign_target(&self, repeated: NodeId, item: &Object<'py>) -> PyResult<()> {
        let mut targets = self.children(repeated, "target").into_iter();
        targets.try_for_each(|target| self.piece(target)?.call1((&self.runtime, &self.frame, item)).map(drop))
    }

    fn piece(&self, node: NodeId) -> PyResult<Object<'py>> {
        enter()?;
        let (py, frame) = (self.py, self.frame.get());
        let code = self.runtime.get().compiled.piece(py, node)?;
        let cells = code.free_variables().iter().map(|name| frame.cell(py, &name.extract::<String>()?));
        let closure = PyTuple::new(py, cells.collect::<PyResult<Vec<_>>>()?)?;
        py.get_type::<PyFunction>().call1((code.object(), frame.globals(py), py.None(), py.None(), closure))
    }
}

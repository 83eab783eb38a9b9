//! The place in the user's code that a back end is called for, and errors that show it.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use livescope_activity::{AccessId, Mode};
use livescope_anno::NodeId;
use livescope_runtime::Exception;
use livescope_source::annotate::{Label, report};
use livescope_syntax::{Kind, Position};
use pyo3::exceptions::{PyBaseException, PyIndexError, PyRecursionError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::compiled::Compiled;
use super::condition::Condition;
use super::{Backend, Object, Runtime};

pub(super) const RETURN_SLOT: &str = "<return>";
pub(super) const VALUE_SLOT: &str = "<value>";
/// An error shows no more stores of one variable than this.
const MAX_STORES: usize = 6;

thread_local! {
    /// The latest `ConversionError`, until a hook has checked that converted code did not swallow it.
    static LATEST_ERROR: RefCell<Option<Py<PyBaseException>>> = const { RefCell::new(None) };
}

/// The statement or expression that a back end is called for.
#[pyclass(frozen, module = "livescope")]
#[derive(Clone)]
pub struct Site {
    compiled: Arc<Compiled>,
    node: NodeId,
    names: Vec<String>,
    /// The code that is staged.
    roots: Vec<NodeId>,
    pub(super) condition: Option<Arc<Condition>>,
}

#[pymethods]
impl Site {
    /// A name for each slot of the state. Those that the user did not write are in angle brackets.
    #[getter]
    fn names<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.names)
    }

    /// The user's file.
    #[getter]
    fn file(&self) -> &str {
        &self.compiled.file
    }

    /// The first line of the statement or expression.
    #[getter]
    fn line(&self) -> u32 {
        self.compiled.program.tree.start(self.node).line
    }

    /// Returns a `ConversionError` that shows the user's statement. With the index of a slot, it also names
    /// that slot and shows the stores to it.
    #[pyo3(name = "error", signature = (message, slot = None))]
    fn new_error(&self, py: Python<'_>, message: &str, slot: Option<usize>) -> PyResult<Py<PyBaseException>> {
        let Some(slot) = slot else { return Ok(self.error(py, message, &[]).into_value(py)) };
        let name =
            self.names.get(slot).ok_or_else(|| PyIndexError::new_err(format!("there is no slot {slot}")))?;
        let subject = match name.as_str() {
            RETURN_SLOT => "the return value".into(),
            VALUE_SLOT => "the value".into(),
            name => format!("'{name}'"),
        };
        Ok(self.error(py, &format!("{subject} {message}"), &self.stores(name)).into_value(py))
    }

    fn __repr__(&self) -> String {
        format!("<Site {}:{} ({})>", self.file(), self.line(), self.names.join(", "))
    }
}

impl Site {
    pub(super) fn new<'py>(
        runtime: &Bound<'py, Runtime>,
        node: NodeId,
        roots: &[NodeId],
        names: Vec<String>,
    ) -> PyResult<Bound<'py, Self>> {
        let Runtime { compiled, condition, .. } = runtime.get();
        let (compiled, condition) = (compiled.clone(), condition.clone());
        Bound::new(runtime.py(), Self { compiled, node, names, roots: roots.into(), condition })
    }

    pub(super) fn with_extra_slot<'py>(site: &Bound<'py, Self>, name: &str) -> PyResult<Bound<'py, Self>> {
        let mut copy = site.get().clone();
        copy.names.push(name.into());
        Bound::new(site.py(), copy)
    }

    pub(super) fn with_one_value<'py>(site: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        let names = vec![if site.get().names == [RETURN_SLOT] { RETURN_SLOT } else { VALUE_SLOT }.into()];
        Bound::new(site.py(), Self { names, ..site.get().clone() })
    }

    /// A state that the back end has given, as a tuple of the right length.
    pub(super) fn checked<'py>(&self, state: &Object<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let tuple = state.cast::<pyo3::types::PySequence>().ok().map(|it| it.to_tuple()).transpose()?;
        tuple
            .filter(|it| it.len() == self.names.len())
            .ok_or_else(|| Backend::wrong_state(self.names.len(), state))
    }

    /// A `ConversionError` that shows the condition, and `labels`.
    pub(super) fn error(&self, py: Python<'_>, message: &str, labels: &[(NodeId, &str)]) -> PyErr {
        let program = &self.compiled.program;
        let (condition, text) = match program.tree.kind(self.node) {
            Kind::If | Kind::IfExp => (program.child(self.node, "test"), "traced"),
            Kind::While | Kind::For => (None, "this loop is staged"),
            Kind::FunctionDef | Kind::AsyncFunctionDef => (None, "returns None if it reaches its end"),
            _ => (None, "traced"),
        };
        let own = (condition.unwrap_or(self.node), text);
        let labels = [own].into_iter().chain(labels.iter().copied().filter(|label| label.0 != own.0));
        let labels = labels.map(|(node, text)| Label::new(self.span(node), text)).collect();
        let listing = report(&self.compiled.file, self.compiled.written.as_ref(), labels);
        remember(py, conversion_error(py, format!("{message}\n{listing}")))
    }

    /// What to raise when staged code has raised `error`.
    pub(super) fn explain(&self, py: Python<'_>, error: PyErr) -> PyErr {
        if !error.is_instance_of::<pyo3::exceptions::PyException>(py)
            || Exception::ConversionError.matches(py, &error)
        {
            return error;
        }
        let advice = match error.is_instance_of::<PyRecursionError>(py) {
            true => "Both branches are traced, so recursion needs a plain condition to end it.",
            false => "A back end cannot raise it on that path alone.",
        };
        let labels = Vec::from_iter(self.raising_statement(py, &error).map(|node| (node, "raised here")));
        let explained =
            self.error(py, &format!("an exception under a traced condition: {error}\n{advice}"), &labels);
        explained.set_cause(py, Some(error));
        explained
    }

    /// Where the staged code stores to the slot, and the last store before it.
    pub(super) fn stores(&self, name: &str) -> Vec<(NodeId, &'static str)> {
        let (program, tree) = (&self.compiled.program, &self.compiled.program.tree);
        let Some((&first, &last)) = self.roots.iter().min().zip(self.roots.iter().max()) else {
            return Vec::new();
        };
        let (function, last) = (program.function_at(first), program.outline.last(last));
        let mut nodes: Vec<_> = match name {
            VALUE_SLOT => return self.roots.iter().map(|&operand| (operand, "one of the values")).collect(),
            RETURN_SLOT => {
                program.nodes_under(&[function]).filter(|&it| tree.kind(it) == Kind::Return).collect()
            }
            _ => {
                let is_store = |&(node, id): &(NodeId, AccessId)| {
                    matches!(program.activity[id].mode, Mode::Store | Mode::Parameter)
                        && match program.variable(id) {
                            Some(variable) => variable.name == name,
                            None => program.path(node).is_some_and(|path| path.to_string() == name),
                        }
                };
                program.accesses_under(function, &[]).filter(is_store).map(|it| it.0).collect()
            }
        };
        nodes.retain(|&node| node <= last && (name != RETURN_SLOT || program.function_at(node) == function));
        let before = nodes.partition_point(|&node| node < first);
        let text = if name == RETURN_SLOT { "returned here" } else { "stored here" };
        nodes[before.saturating_sub(1)..].iter().take(MAX_STORES).map(|&node| (node, text)).collect()
    }

    fn span(&self, node: NodeId) -> Range<Position> {
        self.compiled.program.tree.start(node)..self.compiled.program.tree.end(node)
    }

    /// The innermost staged statement that the traceback passes through.
    fn raising_statement(&self, py: Python<'_>, error: &PyErr) -> Option<NodeId> {
        let (program, mut found) = (&self.compiled.program, None);
        let mut entry = error.traceback(py)?.into_any();
        while !entry.is_none() {
            let file =
                entry.getattr("tb_frame").and_then(|it| it.getattr("f_code")?.getattr("co_filename")).ok()?;
            if file.eq(self.file()).ok()? {
                let line: u32 = entry.getattr("tb_lineno").ok()?.extract().ok()?;
                let is_there = |&node: &NodeId| {
                    program.tree.kind(node).is_statement()
                        && (self.span(node).start.line..=self.span(node).end.line).contains(&line)
                };
                found = program.nodes_under(&self.roots).filter(is_there).last().or(found);
            }
            entry = entry.getattr("tb_next").ok()?;
        }
        found
    }
}

pub(super) fn conversion_error(py: Python<'_>, message: String) -> PyErr {
    Exception::ConversionError.new_err(py, message)
}

/// Notes `error` for [`reraise_if_swallowed`], and returns it.
pub(super) fn remember(py: Python<'_>, error: PyErr) -> PyErr {
    let value = error.value(py).clone().unbind();
    drop(LATEST_ERROR.try_with(|latest| latest.replace(Some(value))));
    error
}

/// Raises the latest `ConversionError` again if the calling frame has caught it. Otherwise `except Exception`
/// would turn code that cannot be staged into a wrong result.
pub(super) fn reraise_if_swallowed(py: Python<'_>) -> PyResult<()> {
    let Some(latest) = LATEST_ERROR.try_with(RefCell::take).ok().flatten() else { return Ok(()) };
    let error = PyErr::from_value(latest.into_bound(py).into_any());
    let Some(traceback) = error.traceback(py) else { return Ok(()) };
    let caught_in = traceback.getattr("tb_frame")?;
    if caught_in.is(py.import("sys")?.call_method0("_getframe")?) { Err(remember(py, error)) } else { Ok(()) }
}

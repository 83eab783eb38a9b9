//! The object that converted code calls, as `ls__`.

use std::cell::RefCell;
use std::sync::Arc;

use livescope_anno::{Id, NodeId};
use livescope_syntax::Kind;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::builtins::Builtin;
use super::callee::Caller;
use super::compiled::Compiled;
use super::condition::Condition;
use super::frame::Frame;
use super::items::TracedItems;
use super::jumps::Jumps;
use super::loops::Turns;
use super::operands::{compare, early_result, goes_on_if_true};
use super::site::reraise_if_swallowed;
use super::stage::Stage;
use super::{Backend, Object, Site};
use crate::outline::Jump;

thread_local! {
    /// Values on their way from one hook to the next. `None` says that a conditional expression takes its `else`.
    /// It is a stack because a signal handler or a finalizer may run converted code in between.
    static RESULTS: RefCell<Vec<Option<Py<PyAny>>>> = const { RefCell::new(Vec::new()) };
}

fn push(result: Option<Object<'_>>) {
    RESULTS.with_borrow_mut(|results| results.push(result.map(Bound::unbind)));
}

/// The hooks of one converted function, for one back end.
#[pyclass(frozen, module = "livescope._native.convert")]
pub(super) struct Runtime {
    pub compiled: Arc<Compiled>,
    #[pyo3(get)]
    pub backend: Py<Backend>,
    pub condition: Option<Arc<Condition>>,
}

impl Runtime {
    pub fn new<'py>(
        compiled: Arc<Compiled>,
        backend: &Bound<'py, Backend>,
        condition: Option<Arc<Condition>>,
    ) -> PyResult<Bound<'py, Self>> {
        Bound::new(backend.py(), Self { compiled, backend: backend.clone().unbind(), condition })
    }

    #[inline]
    fn is_traced(&self, value: &Object<'_>) -> PyResult<bool> {
        Backend::traces(self.backend.bind(value.py()), value)
    }

    #[inline]
    fn node(&self, index: usize) -> PyResult<NodeId> {
        match index < self.compiled.program.tree.nodes().len() {
            true => Ok(NodeId::from_index(index)),
            false => Err(PyValueError::new_err(format!("the converted function has no node {index}"))),
        }
    }
}

#[pymethods]
impl Runtime {
    // The hooks of the direct form.

    fn enter(&self, capture: Bound<'_, PyFunction>) -> Frame {
        Frame::new(capture)
    }

    pub fn callee<'py>(this: &Bound<'py, Self>, callee: &Object<'py>) -> PyResult<Object<'py>> {
        let caller =
            Caller { backend: this.get().backend.bind(this.py()), condition: this.get().condition.as_ref() };
        Builtin::replacing(callee, this)?.map_or_else(|| caller.convert_object(callee), Ok)
    }

    /// The truth of the test of an `if` or `while`. If it is traced, the statement is staged and this is false.
    fn test<'py>(
        this: &Bound<'py, Self>,
        frame: &Object<'py>,
        node: usize,
        value: Object<'py>,
    ) -> PyResult<bool> {
        if !this.get().is_traced(&value)? {
            return value.is_truthy();
        }
        let (stage, node) = (Stage::new(this, frame)?, this.get().node(node)?);
        match stage.program().tree.kind(node) {
            Kind::While => stage.run_while(node, Some(value))?,
            _ => drop(stage.run_if(node, &value)?),
        }
        stage.skip_else(node);
        Ok(false)
    }

    /// Whether an `elif` or `else` is still to run.
    fn otherwise(&self, frame: &Bound<'_, Frame>) -> bool {
        frame.get().runs_clause()
    }

    /// Whether a segment is to run directly. If a jump is pending, the rest of its block is staged instead.
    fn reaches<'py>(this: &Bound<'py, Self>, frame: &Bound<'py, Frame>, node: usize) -> PyResult<bool> {
        if !frame.get().has_pending_jump() {
            return Ok(true);
        }
        if frame.get().runs_clause() {
            let (stage, first) = (Stage::new(this, frame)?, Some(this.get().node(node)?));
            stage.run_block(first)?;
            frame.get().skip_clauses(stage.program().outline.segments(first).count() - 1);
        }
        Ok(false)
    }

    /// Whether a `while` loop goes on directly. If its exit is traced, the rest of it is staged instead.
    fn turn<'py>(this: &Bound<'py, Self>, frame: &Bound<'py, Frame>, node: usize) -> PyResult<bool> {
        if !frame.get().has_pending_jump() {
            return Ok(true);
        }
        let (stage, node) = (Stage::new(this, frame)?, this.get().node(node)?);
        if !stage.end_turn() {
            return Ok(true);
        }
        stage.run_while(node, None)?;
        stage.skip_else(node);
        Ok(false)
    }

    /// What a `for` loop is to go through. If `items` is traced, the loop is staged and this is empty.
    fn iterate<'py>(
        this: &Bound<'py, Self>,
        frame: &Object<'py>,
        node: usize,
        items: Object<'py>,
    ) -> PyResult<Object<'py>> {
        let (stage, node) = (Stage::new(this, frame)?, this.get().node(node)?);
        if let Some(header) = stage.traced_header(node, &items)? {
            stage.stage_loop(node, header)?;
            stage.skip_else(node);
            return Ok(PyTuple::empty(stage.py).into_any());
        }
        let program = stage.program();
        match program.outline.exits_of(program.tree.children_in(node, "body")).has_jump() {
            true => Turns::new(&stage, node, &items)?.into_bound_py_any(stage.py),
            false => Ok(items),
        }
    }

    fn end_async_turn<'py>(this: &Bound<'py, Self>, frame: &Bound<'py, Frame>, node: usize) -> PyResult<()> {
        let (stage, node) = (Stage::new(this, frame)?, this.get().node(node)?);
        if !stage.end_turn() {
            return Ok(());
        }
        let message = "an `async for` cannot end under a traced condition";
        stage.fail(stage.jumps().origin.unwrap_or(node), message, &[(node, "this loop")])
    }

    /// The function's result, when control reaches its end.
    fn finish<'py>(
        this: &Bound<'py, Self>,
        frame: &Bound<'py, Frame>,
        node: usize,
    ) -> PyResult<Option<Object<'py>>> {
        let finish = || Stage::new(this, frame)?.return_value(this.get().node(node)?);
        frame.get().has_pending_jump().then(finish).transpose()
    }

    /// Whether a conditional expression takes its first value. If not, `takes_else` follows.
    fn choose<'py>(
        this: &Bound<'py, Self>,
        frame: &Object<'py>,
        node: usize,
        test: Object<'py>,
    ) -> PyResult<bool> {
        if this.get().is_traced(&test)? {
            push(Some(Stage::new(this, frame)?.run_if(this.get().node(node)?, &test)?));
        } else if test.is_truthy()? {
            return Ok(true);
        } else {
            push(None);
        }
        Ok(false)
    }

    fn takes_else(&self) -> bool {
        RESULTS.with_borrow_mut(|results| results.pop_if(|result| result.is_none()).is_some())
    }

    fn take(&self) -> Option<Py<PyAny>> {
        RESULTS.with_borrow_mut(Vec::pop).flatten()
    }

    /// Whether an `and` or `or` goes on after this operand. If not, `take` gives its result.
    fn goes_on<'py>(
        this: &Bound<'py, Self>,
        frame: &Object<'py>,
        node: usize,
        value: Object<'py>,
    ) -> PyResult<bool> {
        let (program, operand) = (&this.get().compiled.program, this.get().node(node)?);
        if this.get().is_traced(&value)? {
            push(Some(Stage::new(this, frame)?.run_operands(operand, value)?));
        } else if value.is_truthy()? == goes_on_if_true(program, operand) {
            return Ok(true);
        } else {
            push(Some(early_result(program, operand, value)));
        }
        Ok(false)
    }

    /// Whether a chain goes on after this comparison. `take` then gives `right`, and otherwise the result.
    fn compare<'py>(
        this: &Bound<'py, Self>,
        frame: &Object<'py>,
        node: usize,
        left: Object<'py>,
        right: Object<'py>,
    ) -> PyResult<bool> {
        livescope_runtime::enter()?;
        let (program, operand) = (&this.get().compiled.program, this.get().node(node)?);
        let result = compare(program, operand, &left, &right)?;
        if this.get().is_traced(&result)? {
            push(Some(Stage::new(this, frame)?.run_comparisons(operand, result, &right)?));
            return Ok(false);
        }
        let holds = result.is_truthy()?;
        push(Some(if holds { right } else { early_result(program, operand, result) }));
        Ok(holds)
    }

    // The hooks of both forms.

    fn negate<'py>(this: &Bound<'py, Self>, node: usize, value: Object<'py>) -> PyResult<Object<'py>> {
        if !this.get().is_traced(&value)? {
            return (!value.is_truthy()?).into_bound_py_any(this.py());
        }
        let site = Site::new(this, this.get().node(node)?, &[], Vec::new())?;
        this.get().backend.bind(this.py()).call_method1("logical_not", (value, site))
    }

    /// What to store an item to.
    fn items<'py>(
        this: &Bound<'py, Self>,
        frame: Py<Frame>,
        node: usize,
        container: Object<'py>,
    ) -> PyResult<Object<'py>> {
        if !this.get().is_traced(&container)? {
            return Ok(container);
        }
        let (runtime, node) = (this.clone().unbind(), this.get().node(node)?);
        TracedItems { runtime, frame, node, array: container.unbind() }.into_bound_py_any(this.py())
    }

    fn require_plain<'py>(this: &Bound<'py, Self>, node: usize, value: Object<'py>) -> PyResult<Object<'py>> {
        if !this.get().is_traced(&value)? {
            return Ok(value);
        }
        let (program, node) = (&this.get().compiled.program, this.get().node(node)?);
        let message = match program.tree.kind(program.outline.parent(node)) {
            Kind::Assert => "an `assert` of a traced value would raise under a traced condition",
            Kind::Comprehension => {
                "a comprehension's filter is traced, so its length is not known. Use a `for` statement."
            }
            _ => "a `match` cannot choose its case by a traced value. Use `if`.",
        };
        Err(Site::new(this, node, &[], Vec::new())?.get().error(this.py(), message, &[]))
    }

    fn reraise(&self, py: Python<'_>) -> PyResult<()> {
        livescope_runtime::enter()?;
        reraise_if_swallowed(py)
    }

    /// An exception from `__exit__` or a `finally` block replaces the jump that was under way.
    fn cancel_jumps(&self, frame: &Bound<'_, Frame>, _node: usize) {
        frame.get().set_jumps(frame.py(), Jumps::default());
    }

    fn begin_finally(&self, frame: &Bound<'_, Frame>, node: usize) -> PyResult<()> {
        frame.get().suspend_jumps(frame.py(), self.node(node)?);
        Ok(())
    }

    fn end_finally<'py>(this: &Bound<'py, Self>, frame: &Bound<'py, Frame>, node: usize) -> PyResult<()> {
        let node = this.get().node(node)?;
        if frame.get().has_pending_jump() {
            let stage = Stage::new(this, frame)?;
            let message = "a jump out of a `finally` block cannot be staged";
            return stage.fail(
                stage.jumps().origin.unwrap_or(node),
                message,
                &[(node, "the `finally` of this")],
            );
        }
        frame.get().resume_jumps(this.py(), node);
        Ok(())
    }

    // The hooks of pieces.

    fn run_block<'py>(this: &Bound<'py, Self>, frame: &Object<'py>, node: usize) -> PyResult<Object<'py>> {
        Stage::new(this, frame)?.run_block(Some(this.get().node(node)?))
    }

    fn run_if<'py>(
        this: &Bound<'py, Self>,
        frame: &Object<'py>,
        node: usize,
        test: Object<'py>,
    ) -> PyResult<Object<'py>> {
        Stage::new(this, frame)?.run_if(this.get().node(node)?, &test)
    }

    #[pyo3(signature = (frame, node, items = None))]
    fn run_loop<'py>(
        this: &Bound<'py, Self>,
        frame: &Object<'py>,
        node: usize,
        items: Option<Object<'py>>,
    ) -> PyResult<()> {
        let (stage, node) = (Stage::new(this, frame)?, this.get().node(node)?);
        match stage.program().tree.kind(node) {
            Kind::While => stage.run_while(node, None),
            _ => stage.run_for(node, &items.into_bound_py_any(stage.py)?),
        }
    }

    fn run_operands<'py>(
        this: &Bound<'py, Self>,
        frame: &Object<'py>,
        node: usize,
        value: Object<'py>,
    ) -> PyResult<Object<'py>> {
        Stage::new(this, frame)?.run_operands(this.get().node(node)?, value)
    }

    fn run_comparisons<'py>(
        this: &Bound<'py, Self>,
        frame: &Object<'py>,
        node: usize,
        left: Object<'py>,
        right: Object<'py>,
    ) -> PyResult<Object<'py>> {
        let (stage, operand) = (Stage::new(this, frame)?, this.get().node(node)?);
        stage.run_comparisons(operand, compare(stage.program(), operand, &left, &right)?, &right)
    }

    #[pyo3(signature = (frame, node, value = None))]
    fn jump<'py>(
        this: &Bound<'py, Self>,
        frame: &Object<'py>,
        node: usize,
        value: Option<Object<'py>>,
    ) -> PyResult<()> {
        let (stage, node) = (Stage::new(this, frame)?, this.get().node(node)?);
        let jump = Jump::of(stage.program().tree.kind(node)).unwrap_or(Jump::Return);
        let value = (jump == Jump::Return).then(|| value.into_bound_py_any(stage.py)).transpose()?;
        stage.set_jumps(Jumps::taken(jump, stage.liveness()?.after(node), value));
        Ok(())
    }

    fn refuse_suspension(this: &Bound<'_, Self>, node: usize) -> PyResult<()> {
        let (program, node) = (&this.get().compiled.program, this.get().node(node)?);
        let word = if program.outline.exits(node).has_yield() { "yield" } else { "await" };
        let condition = this.get().condition.as_ref().map_or(node, |condition| condition.node);
        let message = format!("`{word}` under a traced condition cannot be staged");
        Err(Site::new(this, condition, &[], Vec::new())?.get().error(
            this.py(),
            &message,
            &[(node, "suspends here")],
        ))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.backend)
    }
}

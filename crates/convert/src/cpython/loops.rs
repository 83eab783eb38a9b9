//! Runs loops in Python until their test or their exit is traced.

use std::sync::atomic::{AtomicUsize, Ordering};

use livescope_anno::NodeId;
use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyRange, PySlice};
use pyo3::{PyTraverseError, PyVisit};

use super::branches::{Arm, Choice};
use super::builtins::TracedRange;
use super::frame::Frame;
use super::jumps::Flag;
use super::stage::Stage;
use super::staged_loop::Header;
use super::watch::Watch;
use super::{Object, Runtime};
use crate::outline::Jump;

/// An iterator with no length gives at most this many items under a traced exit. It may have no end.
const MAX_UNROLLED_TURNS: usize = 1_000;

/// The iterator of a `for` loop whose exit may become traced. It then runs the rest of the loop itself.
#[pyclass(frozen, module = "livescope._native.convert")]
pub(super) struct Turns {
    runtime: Py<Runtime>,
    frame: Py<Frame>,
    node: NodeId,
    iterator: Py<PyIterator>,
    range: Option<Py<PyRange>>,
    /// Whether the loop is over a container. Otherwise other code may see how far the iterator has got.
    is_container: bool,
    done: AtomicUsize,
}

#[pymethods]
impl Turns {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        if self.frame.get().has_pending_jump() {
            let stage = Stage::new(self.runtime.bind(py), self.frame.bind(py))?;
            if stage.end_turn() {
                stage.run_turns(self)?;
                stage.skip_else(self.node);
                return Ok(None);
            }
        }
        self.next(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.runtime)?;
        visit.call(&self.frame)?;
        visit.call(&self.iterator)
    }
}

impl Turns {
    pub fn new(stage: &Stage<'_>, node: NodeId, items: &Object<'_>) -> PyResult<Self> {
        let iterator = items.try_iter()?;
        Ok(Self {
            runtime: stage.runtime.clone().unbind(),
            frame: stage.frame.clone().unbind(),
            node,
            range: items.cast_exact().ok().map(|range| range.clone().unbind()),
            is_container: !iterator.is(items)
                && livescope_runtime::class::member(&items.get_type(), intern!(stage.py, "__len__"))
                    .is_some(),
            iterator: iterator.unbind(),
            done: AtomicUsize::new(0),
        })
    }

    fn next<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        livescope_runtime::enter()?;
        self.done.fetch_add(1, Ordering::Relaxed);
        self.iterator.bind(py).clone().next().transpose()
    }
}

impl<'py> Stage<'py> {
    /// Ends a turn of a loop, and returns whether a `break` or `return` may be pending.
    pub fn end_turn(&self) -> bool {
        let mut jumps = self.jumps();
        jumps.arrive(Jump::Continue);
        self.set_jumps(jumps);
        self.frame.get().has_pending_jump()
    }

    /// Tells the direct form not to run the `elif` and `else` clauses of a statement that has been staged.
    pub fn skip_else(&self, node: NodeId) {
        let chain = std::iter::successors(Some(node), |&it| self.program().elif(it));
        self.frame
            .get()
            .skip_clauses(chain.filter(|&it| self.program().child(it, "orelse").is_some()).count());
    }

    /// Runs the rest of a `while` loop, with its `else`. `test` is the value of its test, if that has just run.
    pub fn run_while(&self, node: NodeId, mut test: Option<Object<'py>>) -> PyResult<()> {
        loop {
            let test = test.take().map_or_else(|| self.next_test(node), Ok)?;
            if self.is_traced(&test)? {
                return self.stage_loop(node, Header::While(test));
            } else if !test.is_truthy()? {
                return self.leave_loop(node);
            }
            self.run_block(self.program().child(node, "body"))?;
        }
    }

    /// Ends a turn of a `while` loop, and gives whether there is another.
    pub fn next_test(&self, node: NodeId) -> PyResult<Object<'py>> {
        self.end_turn();
        let (jumps, roots) = (self.jumps(), self.children(node, "test"));
        match jumps.flag(Jump::Break) {
            Flag::True if !self.program().is_endless(node) => self.run(roots[0]),
            flag @ Flag::Traced(test) if !self.program().is_endless(node) => {
                let liveness = self.liveness()?;
                let after = liveness.before_turn(node).with(&liveness.after_last_turn(node));
                let evaluate = |stage: &Self| stage.truth(&stage.run(roots[0])?, node);
                let arms = [Arm::Run(&evaluate), Arm::Skipped(jumps.assuming_false(flag))];
                self.choose(test.bind(self.py), Choice { node, roots: &roots, after, has_value: true }, arms)
            }
            flag => Ok(flag.to_object(self.py)),
        }
    }

    /// What the back end is to loop over, if `items` is traced.
    pub fn traced_header(&self, node: NodeId, items: &Object<'py>) -> PyResult<Option<Header<'py>>> {
        if let Ok(range) = items.cast_exact::<TracedRange>() {
            return Ok(Some(Header::Range(range.get().bounds(self.py))));
        }
        // A loop that yields cannot be staged, but an array of known length can be unrolled.
        let is_staged = !self.program().outline.exits(node).suspends() && self.is_traced(items)?;
        Ok(is_staged.then(|| Header::Array(items.clone())))
    }

    /// Runs a whole `for` loop, with its `else`.
    pub fn run_for(&self, node: NodeId, items: &Object<'py>) -> PyResult<()> {
        match self.traced_header(node, items)? {
            Some(header) => self.stage_loop(node, header),
            None => self.run_turns(&Turns::new(self, node, items)?),
        }
    }

    /// Runs the `else` of a loop that has ended, on the paths that took no `break` or `return`.
    pub fn leave_loop(&self, node: NodeId) -> PyResult<()> {
        let (mut jumps, orelse) = (self.jumps(), self.children(node, "orelse"));
        let is_complete = jumps.flag(Jump::Break).clone();
        jumps.arrive(Jump::Break);
        self.set_jumps(jumps);
        let Some(&first) = orelse.first() else { return Ok(()) };
        self.run_where(&is_complete, &orelse, self.liveness()?.after(node), &|stage| {
            stage.run_block(Some(first))
        })
    }

    /// Runs the rest of a `for` loop over a plain iterable.
    fn run_turns(&self, turns: &Turns) -> PyResult<()> {
        let (py, node, mut unrolled) = (self.py, turns.node, 0);
        let (roots, liveness) =
            ([self.children(node, "target"), self.children(node, "body")].concat(), self.liveness()?);
        let at_head = liveness.before_turn(node).with(&liveness.after_last_turn(node));
        loop {
            self.end_turn();
            let flag = self.jumps().flag(Jump::Break).clone();
            let item = match (&flag, &turns.range) {
                (Flag::False, _) => None,
                (Flag::Traced(_), Some(range)) => {
                    let done = turns.done.load(Ordering::Relaxed) as isize;
                    let rest = range.bind(py).get_item(py.get_type::<PySlice>().call1((done, py.None()))?)?;
                    let bounds = [rest.getattr("start")?, rest.getattr("stop")?, rest.getattr("step")?];
                    return if rest.is_truthy()? {
                        self.stage_loop(node, Header::Range(bounds))
                    } else {
                        self.leave_loop(node)
                    };
                }
                (Flag::Traced(exit), None) if !turns.is_container => {
                    unrolled += 1;
                    self.next_under_traced_exit(turns, exit.bind(py), unrolled)?
                }
                _ => turns.next(py)?,
            };
            let Some(item) = item else { return self.leave_loop(node) };
            self.run_where(&flag, &roots, at_head.clone(), &|stage| {
                stage.assign_target(node, &item)?;
                stage.run_block(Some(roots[1]))
            })?;
        }
    }

    /// Python might have stopped before this item, so taking it must change nothing that other code can see.
    fn next_under_traced_exit(
        &self,
        turns: &Turns,
        exit: &Object<'py>,
        unrolled: usize,
    ) -> PyResult<Option<Object<'py>>> {
        let (origin, source) = (self.jumps().origin.unwrap_or(turns.node), self.children(turns.node, "iter"));
        if unrolled > MAX_UNROLLED_TURNS {
            let message = format!(
                "a loop with a traced exit has taken {MAX_UNROLLED_TURNS} items from an iterator, and each is traced \
                 anew. Loop over a range or an array, or use `while`."
            );
            return self.fail(origin, &message, &[(source[0], "this may have no end")]);
        }
        let (site, watch) = (self.site(origin)?, Watch::of(self, &self.values_read(&source)?, Some(exit))?);
        let item = turns.next(self.py).map_err(|error| site.get().explain(self.py, error))?;
        watch.check(&site)?;
        Ok(item)
    }
}

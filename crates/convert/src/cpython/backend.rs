//! The base class of back ends, whose optional methods are built on the three that are required.

use livescope_runtime::{Once, enter, intern, with_callback};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyNotImplementedError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyTuple};

use super::{Object, Site};

/// The base class of a back end. Override `is_traced`, `cond` and `while_loop`.
#[pyclass(frozen, subclass, module = "livescope")]
pub struct Backend;

#[pymethods]
impl Backend {
    #[new]
    #[pyo3(signature = (*args, **kwargs))]
    fn new(args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        // They are for a subclass's `__init__`.
        let _ = (args, kwargs);
        Self
    }

    /// Classes whose instances are never looked into when a branch is checked for changes to objects.
    #[classattr]
    fn traced_types(py: Python<'_>) -> Bound<'_, PyTuple> {
        PyTuple::empty(py)
    }

    /// Whether `value` is one of the back end's own, whose truth Python cannot ask for.
    fn is_traced(&self, value: &Object<'_>) -> bool {
        let _ = value;
        false
    }

    /// Returns `then()` where `test` is true and `orelse()` where it is not. Each gives a tuple of state.
    fn cond(
        this: &Bound<'_, Self>,
        test: Object<'_>,
        then: Object<'_>,
        orelse: Object<'_>,
        site: Object<'_>,
    ) -> PyResult<()> {
        let _ = (test, then, orelse, site);
        Err(PyNotImplementedError::new_err(format!("{} has no cond", this.get_type().name()?)))
    }

    /// Replaces `state` by `body(state)` for as long as `test(state)` is true, and returns it.
    fn while_loop(
        this: &Bound<'_, Self>,
        test: Object<'_>,
        body: Object<'_>,
        state: Object<'_>,
        site: Object<'_>,
    ) -> PyResult<()> {
        let _ = (test, body, state, site);
        Err(PyNotImplementedError::new_err(format!("{} has no while_loop", this.get_type().name()?)))
    }

    /// Replaces `state` by `body(i, state)` for each `i` of the range, until `test(state)` is false.
    ///
    /// `test` is `None` if the loop cannot end early.
    #[expect(clippy::too_many_arguments, reason = "the signature that back ends override")]
    fn for_range<'py>(
        this: &Bound<'py, Self>,
        start: Object<'py>,
        stop: Object<'py>,
        step: Object<'py>,
        test: Object<'py>,
        body: Object<'py>,
        state: Bound<'py, PyTuple>,
        site: Bound<'py, Site>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        enter()?;
        let py = this.py();
        // The counter goes last, so that the other slots keep their indexes.
        let counted = Site::with_extra_slot(&site, "<counter>")?;
        let split = |arguments: &Bound<'py, PyTuple>| {
            let all = counted.get().checked(&arguments.get_item(0)?)?;
            PyResult::Ok((all.get_slice(0, state.len()), all.get_item(state.len())?))
        };
        let join = |own: &Object<'py>, counter: Object<'py>| site.get().checked(own)?.add((counter,));
        let goes_on = |arguments: &Bound<'py, PyTuple>| {
            let (own, counter) = split(arguments)?;
            let in_range = Self::is_in_range(this, &counter, &stop, &step, &site)?;
            if test.is_none() {
                Ok(in_range)
            } else {
                Self::both(this, &test.call1((own,))?, in_range, &site)
            }
        };
        let turn = |arguments: &Bound<'py, PyTuple>| {
            let (own, counter) = split(arguments)?;
            join(&body.call1((&counter, own))?, counter.add(&step)?)
        };
        let result = with_callback(py, &goes_on, |goes_on| {
            with_callback(py, &turn, |turn| {
                this.call_method1(intern!(py, "while_loop"), (goes_on, turn, join(&state, start)?, &counted))
            })
        })?;
        Ok(counted.get().checked(&result)?.get_slice(0, state.len()))
    }

    /// Like `for_range`, with `body(item, state)` for each item of a traced array.
    fn for_each<'py>(
        this: &Bound<'py, Self>,
        array: Object<'py>,
        test: Object<'py>,
        body: Object<'py>,
        state: Object<'py>,
        site: Object<'py>,
    ) -> PyResult<Object<'py>> {
        enter()?;
        let py = this.py();
        let turn = |arguments: &Bound<'py, PyTuple>| {
            body.call1((array.get_item(arguments.get_item(0)?)?, arguments.get_item(1)?))
        };
        // Unlike `len`, this lets the length be traced.
        let length = array.call_method0(intern!(py, "__len__"))?;
        with_callback(py, &turn, |turn| {
            this.call_method1(intern!(py, "for_range"), (0, length, 1, test, turn, state, site))
        })
    }

    /// Stores an item of a traced array, and returns the array, or a new one to take its place.
    ///
    /// The default stores in place. Under a traced condition it stores the old item again where that is false.
    fn set_item<'py>(
        this: &Bound<'py, Self>,
        array: Object<'py>,
        index: Object<'py>,
        mut value: Object<'py>,
        site: Bound<'py, Site>,
    ) -> PyResult<Object<'py>> {
        enter()?;
        if let Some(condition) = &site.get().condition {
            let holds = condition.evaluate(this, &site)?;
            value = Self::select(this, &holds, value, array.get_item(&index)?, &site)?;
        }
        array.set_item(index, value)?;
        Ok(array)
    }

    /// `bool(value)`, for a traced value.
    fn truth<'py>(
        this: &Bound<'py, Self>,
        value: Object<'py>,
        site: Bound<'py, Site>,
    ) -> PyResult<Object<'py>> {
        enter()?;
        Self::select(this, &value, boolean(this.py(), true), boolean(this.py(), false), &site)
    }

    /// `not value`, for a traced value.
    fn logical_not<'py>(
        this: &Bound<'py, Self>,
        value: Object<'py>,
        site: Bound<'py, Site>,
    ) -> PyResult<Object<'py>> {
        enter()?;
        Self::select(this, &value, boolean(this.py(), false), boolean(this.py(), true), &site)
    }
}

/// Operations on values that may be traced or plain.
impl Backend {
    #[inline]
    pub(super) fn traces(this: &Bound<'_, Self>, value: &Object<'_>) -> PyResult<bool> {
        if value.is_exact_instance_of::<PyBool>() || value.is_none() {
            return Ok(false);
        }
        enter()?;
        this.call_method1(intern!(this.py(), "is_traced"), (value,))?.is_truthy()
    }

    /// `bool(value) == wanted`
    pub(super) fn has_truth<'py>(
        this: &Bound<'py, Self>,
        value: &Object<'py>,
        wanted: bool,
        site: &Bound<'py, Site>,
    ) -> PyResult<Object<'py>> {
        let py = this.py();
        if !Self::traces(this, value)? {
            return Ok(boolean(py, value.is_truthy()? == wanted));
        }
        this.call_method1(
            if wanted { intern!(py, "truth") } else { intern!(py, "logical_not") },
            (value, site),
        )
    }

    /// `yes if test else no`
    pub(super) fn select<'py>(
        this: &Bound<'py, Self>,
        test: &Object<'py>,
        yes: Object<'py>,
        no: Object<'py>,
        site: &Bound<'py, Site>,
    ) -> PyResult<Object<'py>> {
        if yes.is(&no) || !Self::traces(this, test)? {
            return Ok(if yes.is(&no) || test.is_truthy()? { yes } else { no });
        }
        let (py, site) = (this.py(), Site::with_one_value(site)?);
        let [then, orelse] =
            [yes, no].map(|value| move |_: &Bound<'py, PyTuple>| (&value,).into_bound_py_any(py));
        let state = with_callback(py, &then, |then| {
            with_callback(py, &orelse, |orelse| {
                this.call_method1(intern!(py, "cond"), (test, then, orelse, &site))
            })
        })?;
        site.get().checked(&state)?.get_item(0)
    }

    /// `first and second`, for truth values.
    pub(super) fn both<'py>(
        this: &Bound<'py, Self>,
        first: &Object<'py>,
        second: Object<'py>,
        site: &Bound<'py, Site>,
    ) -> PyResult<Object<'py>> {
        if second.is(boolean(this.py(), true)) {
            return Ok(first.clone());
        }
        Self::select(this, first, second, boolean(this.py(), false), site)
    }

    /// Whether a counter has yet to reach `stop`. A traced step of zero gives no turns.
    pub(super) fn is_in_range<'py>(
        this: &Bound<'py, Self>,
        counter: &Object<'py>,
        stop: &Object<'py>,
        step: &Object<'py>,
        site: &Bound<'py, Site>,
    ) -> PyResult<Object<'py>> {
        use pyo3::basic::CompareOp::{Gt, Lt};
        if !Self::traces(this, step)? {
            return counter.rich_compare(stop, if step.gt(0)? { Lt } else { Gt });
        }
        let downward = Self::both(this, &step.rich_compare(0, Lt)?, counter.rich_compare(stop, Gt)?, site)?;
        Self::select(this, &step.rich_compare(0, Gt)?, counter.rich_compare(stop, Lt)?, downward, site)
    }

    pub(super) fn wrong_state(expected: usize, found: &Object<'_>) -> PyErr {
        let found =
            found.len().map_or_else(|_| found.get_type().to_string(), |count| format!("{count} values"));
        PyTypeError::new_err(format!("the back end must pass on a state of {expected} values, not {found}"))
    }
}

pub(super) fn boolean(py: Python<'_>, value: bool) -> Object<'_> {
    PyBool::new(py, value).to_owned().into_any()
}

/// The class of `UNSET`.
#[pyclass(frozen, module = "livescope")]
struct Unset;

#[pymethods]
impl Unset {
    fn __repr__(&self) -> &'static str {
        "UNSET"
    }

    fn __reduce__(&self) -> &'static str {
        "UNSET"
    }
}

/// The value of a slot that is not read before it is stored.
pub fn unset(py: Python<'_>) -> PyResult<&Object<'_>> {
    static UNSET: Once<Py<PyAny>> = Once::new();
    Ok(UNSET.get_or_try_init(py, || Unset.into_py_any(py))?.bind(py))
}

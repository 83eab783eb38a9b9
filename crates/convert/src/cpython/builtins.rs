//! The builtins that converted code replaces.

use livescope_anno::NodeId;
use livescope_runtime::{Once, enter, intern};
use livescope_syntax::Kind;
use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::site::{conversion_error, remember};
use super::{Backend, Object, Runtime, Site};

const NAMES: [&str; 6] = ["range", "min", "max", "locals", "vars", "dir"];

/// One of [`NAMES`], as converted code sees it.
#[pyclass(frozen, module = "livescope._native.convert")]
pub(super) struct Builtin {
    runtime: Py<Runtime>,
    name: &'static str,
    original: &'static Py<PyAny>,
}

impl Builtin {
    /// The replacement for `callee`, if it has one.
    #[inline]
    pub fn replacing<'py>(
        callee: &Object<'py>,
        runtime: &Bound<'py, Runtime>,
    ) -> PyResult<Option<Object<'py>>> {
        static ORIGINALS: Once<Vec<Py<PyAny>>> = Once::new();
        let py = callee.py();
        let originals = ORIGINALS.get_or_try_init(py, || {
            NAMES.iter().map(|name| Ok(py.import("builtins")?.getattr(name)?.unbind())).collect()
        })?;
        let Some((original, name)) = originals.iter().zip(NAMES).find(|(it, _)| it.is(callee)) else {
            return Ok(None);
        };
        Self { runtime: runtime.clone().unbind(), name, original }.into_bound_py_any(py).map(Some)
    }
}

#[pymethods]
impl Builtin {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        enter()?;
        let replaced = match self.name {
            "range" if kwargs.is_none_or(|it| it.is_empty()) => self.range(args)?,
            "min" => self.extreme(args, kwargs, CompareOp::Lt)?,
            "max" => self.extreme(args, kwargs, CompareOp::Gt)?,
            "locals" | "vars" | "dir" if args.is_empty() => {
                // The builtin looks at the innermost Python frame, which is still the caller's.
                Some(self.without_hidden_names(self.original.bind(args.py()).call((), kwargs)?)?)
            }
            _ => None,
        };
        replaced.map_or_else(|| self.original.bind(args.py()).call(args, kwargs), Ok)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.runtime)
    }
}

/// Each returns `None` where the builtin itself is to be called.
impl Builtin {
    fn range<'py>(&self, args: &Bound<'py, PyTuple>) -> PyResult<Option<Object<'py>>> {
        let (py, mut is_traced) = (args.py(), false);
        let backend = self.runtime.get().backend.bind(py);
        for bound in args {
            is_traced |= Backend::traces(backend, &bound)?;
        }
        let number = |value| PyInt::new(py, value).into_any();
        let bounds = match args.as_slice() {
            _ if !is_traced => return Ok(None),
            [stop] => [number(0), stop.clone(), number(1)],
            [start, stop] => [start.clone(), stop.clone(), number(1)],
            [start, stop, step] => [start.clone(), stop.clone(), step.clone()],
            _ => return Ok(None),
        };
        // This raises what Python would for the plain bounds.
        let plain =
            bounds.iter().map(|it| Ok(if Backend::traces(backend, it)? { number(1) } else { it.clone() }));
        self.original.call1(py, PyTuple::new(py, plain.collect::<PyResult<Vec<_>>>()?)?)?;
        TracedRange(bounds.map(Bound::unbind)).into_bound_py_any(py).map(Some)
    }

    /// `min` or `max`, with the same calls in the same order as CPython's.
    fn extreme<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        is_better: CompareOp,
    ) -> PyResult<Option<Object<'py>>> {
        let py = args.py();
        let option = |name| kwargs.map(|all| all.get_item(name)).transpose().map(Option::flatten);
        let (key, default) = (option(intern!(py, "key"))?, option(intern!(py, "default"))?);
        let known = usize::from(key.is_some()) + usize::from(default.is_some() && args.len() == 1);
        if args.is_empty() || kwargs.map_or(0, |all| all.len()) != known {
            return Ok(None);
        }
        let (backend, key) = (self.runtime.get().backend.bind(py), key.filter(|key| !key.is_none()));
        let key = key.map(|key| Runtime::callee(self.runtime.bind(py), &key)).transpose()?;
        let mut best: Option<(Object<'py>, Object<'py>)> = None;
        for item in if args.len() == 1 { args.get_item(0)?.try_iter()? } else { args.try_iter()? } {
            py.check_signals()?;
            let item = item?;
            let rank = key.as_ref().map_or_else(|| Ok(item.clone()), |key| key.call1((&item,)))?;
            best = Some(match best {
                None => (item, rank),
                Some((old_item, old_rank)) => {
                    let test = rank.rich_compare(&old_rank, is_better)?;
                    if Backend::traces(backend, &test)? {
                        let site = Site::new(self.runtime.bind(py), self.calling_node(py)?, &[], Vec::new())?;
                        let item = Backend::select(backend, &test, item, old_item, &site)?;
                        (
                            item.clone(),
                            if key.is_some() {
                                Backend::select(backend, &test, rank, old_rank, &site)?
                            } else {
                                item
                            },
                        )
                    } else if test.is_truthy()? {
                        (item, rank)
                    } else {
                        (old_item, old_rank)
                    }
                }
            });
        }
        match best {
            Some((item, _)) => Ok(Some(item)),
            None => self.original.bind(py).call((PyTuple::empty(py),), kwargs).map(Some),
        }
    }

    /// The call of this builtin on the line that is running, or else the first call there.
    fn calling_node(&self, py: Python<'_>) -> PyResult<NodeId> {
        let line: u32 = py.import("sys")?.call_method0("_getframe")?.getattr("f_lineno")?.extract()?;
        let program = &self.runtime.get().compiled.program;
        let calls = program
            .tree
            .nodes()
            .filter(|&it| program.tree.kind(it) == Kind::Call && program.tree.start(it).line == line);
        let has_other_name = |&call: &NodeId| {
            program.child(call, "func").and_then(|it| program.identifier(it)) != Some(self.name)
        };
        Ok(calls.min_by_key(has_other_name).unwrap_or(program.tree.root()))
    }

    /// Removes the variables of converted code from the result of `locals()` or `dir()`, and restores the order.
    fn without_hidden_names<'py>(&self, variables: Object<'py>) -> PyResult<Object<'py>> {
        let (py, compiled) = (variables.py(), &self.runtime.get().compiled);
        let (names, dict) = (&compiled.program.names, variables.cast::<PyDict>().ok());
        for name in [&names.runtime, &names.frame, &names.item] {
            if variables.contains(name)? {
                variables.call_method1(if dict.is_some() { "pop" } else { "remove" }, (name,))?;
            }
        }
        let Some(dict) = dict else { return Ok(variables) };
        let code = py.import("sys")?.call_method0("_getframe")?.getattr("f_code")?;
        let line: u32 = code.getattr("co_firstlineno")?.extract()?;
        for name in compiled.variable_orders.iter().filter(|it| it.0 == line).take(1).flat_map(|it| &it.1) {
            if let Some(value) = dict.get_item(name)? {
                dict.del_item(name)?;
                dict.set_item(name, value)?;
            }
        }
        Ok(variables)
    }
}

/// A range with a traced bound. Only a `for` statement can go through it.
#[pyclass(frozen, module = "livescope._native.convert")]
pub(super) struct TracedRange([Py<PyAny>; 3]);

#[pymethods]
impl TracedRange {
    fn __iter__(&self, py: Python<'_>) -> PyResult<()> {
        let message =
            "a range with a traced bound has no known length, so only a `for` statement can go through it";
        Err(remember(py, conversion_error(py, message.into())))
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.__iter__(py).map(|()| 0)
    }

    fn __reversed__(&self, py: Python<'_>) -> PyResult<Self> {
        enter()?;
        let [start, stop, step] = self.bounds(py);
        // Python's division rounds down, so this is the length if that is positive, for either sign of the step.
        let length = PyInt::new(py, 0).sub(start.sub(&stop)?.floor_div(&step)?)?;
        let last = start.add(length.sub(1)?.mul(&step)?)?;
        Ok(Self([last, start.sub(&step)?, PyInt::new(py, 0).sub(step)?].map(Bound::unbind)))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|bound| visit.call(bound))
    }
}

impl TracedRange {
    /// Start, stop and step.
    pub fn bounds<'py>(&self, py: Python<'py>) -> [Object<'py>; 3] {
        self.0.each_ref().map(|bound| bound.bind(py).clone())
    }
}

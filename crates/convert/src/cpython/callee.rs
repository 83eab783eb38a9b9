//! What converted code calls in place of each callee.

use std::sync::Arc;

use livescope_cache::cpython::WeakMap;
use livescope_installed::cpython::Libraries;
use livescope_runtime::{
    Exception, Once, class, enter, function, intern, is_user_error, method_class, method_parts,
};
use livescope_source::cpython::with_code;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit};

use super::compiled::{Compiled, new_cell};
use super::condition::Condition;
use super::site::{conversion_error, remember};
use super::{Backend, Object, Runtime};

/// By code object.
static KINDS: WeakMap<Kind> = WeakMap::new();

#[derive(Clone)]
enum Kind {
    Library,
    Convertible(Arc<Compiled>),
    /// It was defined inside converted code, or `convert` made it.
    Converted,
    /// With the reason.
    WithoutSource(Arc<str>),
}

/// What a callee inherits from the converted code that calls it.
pub(super) struct Caller<'a, 'py> {
    pub backend: &'a Bound<'py, Backend>,
    pub condition: Option<&'a Arc<Condition>>,
}

impl<'py> Caller<'_, 'py> {
    /// An object that behaves as `callee` does when it is called, with the user's code in it converted.
    pub fn convert_object(&self, callee: &Object<'py>) -> PyResult<Object<'py>> {
        static PARTIAL: Once<Py<PyType>> = Once::new();
        let py = callee.py();
        if let Ok(function) = callee.cast_exact::<PyFunction>() {
            return self.convert_function(function);
        }
        enter()?;
        let class = class::of(callee);
        let (function, receiver) = if let Some(parts) = method_parts(callee)? {
            parts
        } else if class.is(PARTIAL.import(py, "functools", "partial")?) {
            return self.convert_partial(callee);
        } else if !class::is_written_in_python(&class) {
            return self.convert_class(callee);
        } else {
            match class::member(&class, intern!(py, "__call__"))
                .filter(|it| it.is_exact_instance_of::<PyFunction>())
            {
                Some(call) => (call, callee.clone()),
                None => return self.convert_class(callee),
            }
        };
        let converted = self.convert_object(&function)?;
        if converted.is(&function) {
            Ok(callee.clone())
        } else {
            method_class(py).call1((converted, receiver))
        }
    }

    fn convert_function(&self, function: &Bound<'py, PyFunction>) -> PyResult<Object<'py>> {
        let py = function.py();
        Ok(match kind_of(function)? {
            Kind::Library => function.clone().into_any(),
            Kind::Convertible(compiled) => {
                compiled.instantiate(function, self.backend, self.condition.cloned())?.into_any()
            }
            Kind::Converted => match runtime_of(function)?.filter(|_| self.condition.is_some()) {
                Some((index, own)) if own.get().backend.is(self.backend) => {
                    let runtime =
                        Runtime::new(own.get().compiled.clone(), self.backend, self.condition.cloned())?;
                    with_runtime(function, index, &runtime)?.into_any()
                }
                _ => function.clone().into_any(),
            },
            Kind::WithoutSource(reason) => {
                let (function, backend) = (function.clone().unbind(), self.backend.clone().unbind());
                Bound::new(py, Unconverted { function, backend, reason })?.into_any()
            }
        })
    }

    fn convert_partial(&self, partial: &Object<'py>) -> PyResult<Object<'py>> {
        let function = partial.getattr("func")?;
        let converted = self.convert_object(&function)?;
        if converted.is(&function) {
            return Ok(partial.clone());
        }
        let arguments = PyTuple::new(partial.py(), [converted])?.add(partial.getattr("args")?)?;
        partial.get_type().call(arguments.cast::<PyTuple>()?, Some(partial.getattr("keywords")?.cast()?))
    }

    /// Anything but a class with an `__init__` of the user's is left as it is.
    fn convert_class(&self, callee: &Object<'py>) -> PyResult<Object<'py>> {
        let py = callee.py();
        let call_of = |metaclass: Bound<'py, PyType>| class::member(&metaclass, intern!(py, "__call__"));
        if let Ok(class) = callee.cast::<PyType>()
            && let Some(init) = class::member(class, intern!(py, "__init__"))
            && let Ok(init) = init.cast_exact::<PyFunction>()
            && matches!(kind_of(init)?, Kind::Convertible(_))
            && call_of(class::of(callee))
                .zip(call_of(py.get_type::<PyType>()))
                .is_some_and(|(own, usual)| own.is(usual))
        {
            let (backend, condition) = (self.backend.clone().unbind(), self.condition.cloned());
            return Ok(
                Bound::new(py, Constructor { class: class.clone().unbind(), backend, condition })?.into_any()
            );
        }
        Ok(callee.clone())
    }
}

fn kind_of(function: &Bound<'_, PyFunction>) -> PyResult<Kind> {
    let (py, code) = (function.py(), function::code(function)?);
    if let Some(known) = KINDS.get(code.object()) {
        return Ok(known);
    }
    enter()?;
    let kind = if runtime_of(function)?.is_some() {
        Kind::Converted
    } else if Libraries::new(py, &[])?.of_function(function).is_some() {
        Kind::Library
    } else {
        match Compiled::of(function) {
            Ok(compiled) => Kind::Convertible(compiled),
            Err(error) if Exception::Error.matches(py, &error) => {
                Kind::WithoutSource(error.value(py).to_string().into())
            }
            Err(error) => return Err(error),
        }
    };
    KINDS.insert(code.object(), kind)
}

/// The runtime in the closure of a converted function, with its index there.
pub(super) fn runtime_of<'py>(
    function: &Bound<'py, PyFunction>,
) -> PyResult<Option<(usize, Bound<'py, Runtime>)>> {
    let code = function::code(function)?;
    let runtime_at = |index| Some((index, function::cell_contents(function, index)?.cast_into_exact().ok()?));
    Ok((0..code.free_variables().len()).find_map(runtime_at))
}

/// A copy of a converted function with another runtime.
pub(super) fn with_runtime<'py>(
    converted: &Bound<'py, PyFunction>,
    index: usize,
    runtime: &Bound<'py, Runtime>,
) -> PyResult<Bound<'py, PyFunction>> {
    let mut cells: Vec<_> = function::closure(converted).iter().flat_map(|cells| cells.iter()).collect();
    cells[index] = new_cell(runtime.as_any())?;
    with_code(converted, function::code(converted)?.object(), Some(PyTuple::new(converted.py(), cells)?))
}

/// Does what `type.__call__` does, with `__init__` converted.
#[pyclass(frozen, module = "livescope._native.convert")]
pub(super) struct Constructor {
    class: Py<PyType>,
    backend: Py<Backend>,
    condition: Option<Arc<Condition>>,
}

#[pymethods]
impl Constructor {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        enter()?;
        let (py, class) = (args.py(), self.class.bind(args.py()));
        let with_first = |first: &Object<'py>| {
            PyTuple::new(py, [first])?.add(args)?.cast_into::<PyTuple>().map_err(PyErr::from)
        };
        let instance = class.getattr(intern!(py, "__new__"))?.call(with_first(class)?, kwargs)?;
        let made = class::of(&instance);
        let init = class::member(&made, intern!(py, "__init__"));
        let result = match init.filter(|_| class::subclass_depth(&made, class).is_some()) {
            None => return Ok(instance),
            Some(init) if init.is_exact_instance_of::<PyFunction>() => {
                let caller = Caller { backend: self.backend.bind(py), condition: self.condition.as_ref() };
                caller.convert_object(&init)?.call(with_first(&instance)?, kwargs)?
            }
            Some(_) => instance.call_method(intern!(py, "__init__"), args, kwargs)?,
        };
        if !result.is_none() {
            return Err(PyTypeError::new_err(format!(
                "__init__() should return None, not '{}'",
                result.get_type().name()?
            )));
        }
        Ok(instance)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.class)?;
        visit.call(&self.backend)
    }
}

/// Runs a function that has no source as it is, and explains the error if it tests a traced value.
#[pyclass(frozen, module = "livescope._native.convert")]
pub(super) struct Unconverted {
    function: Py<PyFunction>,
    backend: Py<Backend>,
    reason: Arc<str>,
}

#[pymethods]
impl Unconverted {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        enter()?;
        let (py, function) = (args.py(), self.function.bind(args.py()));
        let error = match function.call(args, kwargs) {
            Err(error) if is_user_error(py, &error) && self.is_from_traced_test(py, &error)? => error,
            result => return result,
        };
        let name = function.getattr(intern!(py, "__qualname__"))?;
        let message =
            format!("'{name}' tests a traced value, but it has no source to convert: {}", self.reason);
        let explained = conversion_error(py, message);
        explained.set_cause(py, Some(error));
        Err(remember(py, explained))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(&self.backend)
    }
}

impl Unconverted {
    /// Whether a frame that holds a traced value failed while it asked for a truth value or an index.
    fn is_from_traced_test(&self, py: Python<'_>, error: &PyErr) -> PyResult<bool> {
        let opcode_names = py.import("opcode")?.getattr("opname")?;
        let mut next = error
            .traceback(py)
            .map(Bound::into_any)
            .filter(|_| !Exception::ConversionError.matches(py, error));
        while let Some(entry) = next.filter(|entry| !entry.is_none()) {
            let frame = entry.getattr("tb_frame")?;
            let code = frame.getattr("f_code")?;
            let opcode = code.getattr("co_code")?.get_item(entry.getattr("tb_lasti")?)?;
            let (opcode, name) =
                (opcode_names.get_item(opcode)?.to_string(), code.getattr("co_name")?.to_string());
            if opcode.contains("JUMP")
                || matches!(&*opcode, "TO_BOOL" | "UNARY_NOT")
                || matches!(&*name, "__bool__" | "__index__")
            {
                for value in frame.getattr("f_locals")?.call_method0("values")?.try_iter()? {
                    if Backend::traces(self.backend.bind(py), &value?)? {
                        return Ok(true);
                    }
                }
            }
            next = Some(entry.getattr("tb_next")?);
        }
        Ok(false)
    }
}

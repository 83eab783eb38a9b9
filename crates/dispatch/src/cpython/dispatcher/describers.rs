//! The `describe` option: what is read of an argument besides its class.

use livescope_runtime::class::{self, Slot, subclass_depth};
use livescope_runtime::descriptor;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyMapping, PyString, PyTuple, PyType};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use crate::cpython::Object;

#[derive(Default)]
pub(super) struct Describers(Vec<Described>);

struct Described {
    class: Py<PyType>,
    /// An abstract base class also has instances whose classes do not inherit from it.
    is_abstract: bool,
    describer: Describer,
}

pub(super) enum Describer {
    Attributes(Vec<DottedName>),
    Function(Py<PyAny>),
}

/// `dtype` or `device.type`.
pub(super) struct DottedName {
    steps: Vec<Py<PyString>>,
    /// The described class and its getter for the first step, if the class cannot change. It spares the look-up.
    getter: Option<(Py<PyType>, Py<PyAny>)>,
}

impl DottedName {
    fn new(name: &str, class: &Bound<'_, PyType>) -> Self {
        let py = class.py();
        let steps: Vec<_> = name.split('.').map(|step| PyString::intern(py, step).unbind()).collect();
        let look_up = |class| class::slot(class, Slot::GetAttribute);
        let is_fixed = class::mro(class).iter().all(|base| base.cast().is_ok_and(class::is_immutable))
            && look_up(class) == look_up(&py.get_type::<PyAny>());
        let getter =
            class::member(class, steps[0].bind(py)).filter(|it| is_fixed && descriptor::is_native_getter(it));
        Self { getter: getter.map(|getter| (class.clone().unbind(), getter.unbind())), steps }
    }

    #[inline(always)]
    pub fn read<'py>(&self, object: &Object<'py>) -> PyResult<Object<'py>> {
        let py = object.py();
        let mut found = match &self.getter {
            Some((class, getter)) if class.as_ptr() == object.get_type_ptr().cast() => {
                descriptor::get(getter.bind(py), Some(object), class.bind(py))?
            }
            _ => object.getattr(&self.steps[0])?,
        };
        for step in &self.steps[1..] {
            found = found.getattr(step)?;
        }
        Ok(found)
    }
}

/// The strings in a list of names. A lone string would be read letter by letter.
pub(super) fn names_in(given: &Object<'_>, option: &str) -> PyResult<Vec<String>> {
    let refusal = || PyTypeError::new_err(format!("{option} takes a list of names, not {given:?}"));
    if given.is_instance_of::<PyString>() {
        return Err(refusal());
    }
    given
        .try_iter()
        .map_err(|_| refusal())?
        .map(|name| name?.extract().map_err(|_: PyErr| refusal()))
        .collect()
}

impl Describers {
    pub fn read(given: &Object<'_>) -> PyResult<Self> {
        let py = given.py();
        let refusal = || {
            PyTypeError::new_err("describe must be a mapping from classes to attribute names or functions")
        };
        let abstract_base = py.import("abc")?.getattr("ABCMeta")?;
        let mut all = Vec::new();
        for item in given.cast::<PyMapping>().map_err(|_| refusal())?.items()? {
            let (class, how): (Object<'_>, Object<'_>) = item.extract()?;
            let class = class.cast_into::<PyType>().map_err(|_| refusal())?;
            let describer = if how.is_callable() {
                Describer::Function(how.unbind())
            } else {
                let names = names_in(&how, &format!("describe[{}]", class.name()?))?;
                Describer::Attributes(names.iter().map(|name| DottedName::new(name, &class)).collect())
            };
            all.push(Described {
                is_abstract: class.is_instance(&abstract_base)?,
                class: class.unbind(),
                describer,
            });
        }
        Ok(Self(all))
    }

    /// That of the argument's nearest base, or else of the first abstract class that it is an instance of.
    #[inline(always)]
    pub fn of(&self, argument: &Object<'_>) -> PyResult<Option<&Describer>> {
        let (py, mut nearest, mut has_abstract) = (argument.py(), None, false);
        for described in &self.0 {
            if described.class.as_ptr() == argument.get_type_ptr().cast() {
                return Ok(Some(&described.describer));
            }
            has_abstract |= described.is_abstract;
            if let Some(depth) = subclass_depth(&argument.get_type(), described.class.bind(py))
                && nearest.is_none_or(|(nearest_depth, _)| depth < nearest_depth)
            {
                nearest = Some((depth, &described.describer));
            }
        }
        if nearest.is_none() && has_abstract {
            for described in self.0.iter().filter(|described| described.is_abstract) {
                if argument.is_instance(described.class.bind(py))? {
                    return Ok(Some(&described.describer));
                }
            }
        }
        Ok(nearest.map(|(_, describer)| describer))
    }

    /// Pairs of a class and its attribute names or function.
    pub fn as_value<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let pair = |Described { class, describer, .. }: &Described| match describer {
            Describer::Attributes(names) => {
                (class, names.iter().map(|name| &name.steps).collect::<Vec<_>>()).into_bound_py_any(py)
            }
            Describer::Function(function) => (class, function).into_bound_py_any(py),
        };
        PyTuple::new(py, self.0.iter().map(pair).collect::<PyResult<Vec<_>>>()?)
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|Described { class, describer, .. }| {
            visit.call(class)?;
            match describer {
                Describer::Attributes(names) => names
                    .iter()
                    .flat_map(|name| &name.getter)
                    .try_for_each(|(class, getter)| visit.call(class).and_then(|()| visit.call(getter))),
                Describer::Function(function) => visit.call(function),
            }
        })
    }
}

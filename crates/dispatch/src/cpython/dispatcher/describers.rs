//! The `describe` option: what is read of an argument besides its class.

use livescope_runtime::class::{self, Slot, subclass_depth};
use livescope_runtime::descriptor::NativeGetter;
use livescope_runtime::{intern, object};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyMapping, PyString, PyTuple, PyType};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use crate::cpython::Object;
use crate::cpython::equality::is_scalar;

#[derive(Default)]
pub(super) struct Describers {
    all: Vec<Described>,
    /// Whether `object` or `int` is among the classes. No other is a base of a scalar's class.
    has_base_of_scalars: bool,
}

struct Described {
    class: Py<PyType>,
    /// Whether its metaclass has, or may come to have, its own `__instancecheck__`, as that of an abstract class does.
    has_metaclass: bool,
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
    getter: Option<NativeGetter>,
}

impl DottedName {
    fn new(name: &str, class: &Bound<'_, PyType>) -> Self {
        let py = class.py();
        let steps: Vec<_> = name.split('.').map(|step| PyString::intern(py, step).unbind()).collect();
        let look_up = |class| class::slot(class, Slot::GetAttribute);
        let is_fixed = class::mro(class).iter().all(|base| base.cast().is_ok_and(class::is_immutable))
            && look_up(class) == look_up(&py.get_type::<PyAny>());
        let getter = NativeGetter::of(class, steps[0].bind(py)).filter(|_| is_fixed);
        Self { getter, steps }
    }

    #[inline(always)]
    pub fn read<'py>(&self, object: &Object<'py>) -> PyResult<Object<'py>> {
        let mut found = match self.getter.as_ref().and_then(|getter| getter.get(object)) {
            Some(found) => found?,
            None => object.getattr(&self.steps[0])?,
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
                has_metaclass: !class.get_type().is(py.get_type::<PyType>()),
                class: class.unbind(),
                describer,
            });
        }
        let is_base =
            |it: &Described| it.class.is(py.get_type::<PyAny>()) || it.class.is(py.get_type::<PyInt>());
        Ok(Self { has_base_of_scalars: all.iter().any(is_base), all })
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether two instances of one class may get different describers.
    pub fn has_metaclass(&self) -> bool {
        self.all.iter().any(|described| described.has_metaclass)
    }

    /// The describer of the argument's nearest base, or else of the first class that `isinstance` accepts it for.
    ///
    /// In the second case it also gives that class's index, since the argument's own class does not decide it.
    #[inline(always)]
    pub fn of(&self, argument: &Object<'_>) -> PyResult<Option<(&Describer, Option<usize>)>> {
        let mut has_metaclass = false;
        for described in &self.all {
            if described.class.as_ptr() == argument.get_type_ptr().cast() {
                return Ok(Some((&described.describer, None)));
            }
            has_metaclass |= described.has_metaclass;
        }
        if self.all.is_empty() || !has_metaclass && !self.has_base_of_scalars && is_scalar(argument) {
            return Ok(None);
        }
        self.search(argument)
    }

    #[inline(never)]
    fn search(&self, argument: &Object<'_>) -> PyResult<Option<(&Describer, Option<usize>)>> {
        let (py, class) = (argument.py(), argument.get_type());
        let bases = self.all.iter().filter_map(|it| Some((subclass_depth(&class, it.class.bind(py))?, it)));
        if let Some((_, nearest)) = bases.min_by_key(|&(depth, _)| depth) {
            return Ok(Some((&nearest.describer, None)));
        }
        // A proxy passes for another class by its `__class__`.
        let claimed = object::optional_attribute(argument, intern!(py, "__class__"))?;
        let is_proxy = claimed.is_some_and(|claimed| !claimed.is(&class));
        for (index, described) in self.all.iter().enumerate() {
            if (described.has_metaclass || is_proxy) && argument.is_instance(described.class.bind(py))? {
                return Ok(Some((&described.describer, Some(index))));
            }
        }
        Ok(None)
    }

    /// Pairs of a class and its attribute names or function.
    pub fn as_value<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let pair = |Described { class, describer, .. }: &Described| match describer {
            Describer::Attributes(names) => {
                (class, names.iter().map(|name| &name.steps).collect::<Vec<_>>()).into_bound_py_any(py)
            }
            Describer::Function(function) => (class, function).into_bound_py_any(py),
        };
        PyTuple::new(py, self.all.iter().map(pair).collect::<PyResult<Vec<_>>>()?)
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.all.iter().try_for_each(|Described { class, describer, .. }| {
            visit.call(class)?;
            match describer {
                Describer::Attributes(names) => names
                    .iter()
                    .flat_map(|name| &name.getter)
                    .try_for_each(|getter| visit.call(getter.class())),
                Describer::Function(function) => visit.call(function),
            }
        })
    }
}

//! Where Python finds an attribute. No other file repeats CPython's look-up order.
//!
//! A *routine* is a class's `tp_getattro`, the C function behind `__getattribute__`. A *member* is an entry in the
//! `__dict__` of a class or of a base. A *hook* is a `__getattr__`, which runs when the routine finds nothing.
//!
//! ```python
//! class Box:
//!     size = property(lambda self: 1)   # box.size: DataDescriptor, whatever vars(box) holds
//!     unit = "cm"                       # box.unit: Member;  Box.unit: OwnMember
//! box = Box()
//! box.label = "a"                       # box.label: Own;  box.other: Absent
//! ```

use livescope_runtime::class::{self, Slot};
use livescope_runtime::descriptor::{self, Native};
use livescope_runtime::intern;
use livescope_runtime::object::instance_dict;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule, PyString, PySuper, PyType};

type Object<'py> = Bound<'py, PyAny>;

/// Performs each read that decides a look-up. A guard overrides the methods to record what it has to watch.
pub trait Observer<'py> {
    /// `type(object)`
    #[inline]
    fn class_of(&mut self, object: &Object<'py>) -> Bound<'py, PyType> {
        class::of(object)
    }

    /// What the class or a base holds under `name`.
    #[inline]
    fn member(&mut self, class: &Bound<'py, PyType>, name: &Bound<'py, PyString>) -> Option<Object<'py>> {
        class::member(class, name)
    }

    /// `vars(instance).get(name)`
    #[inline]
    fn own(&mut self, instance: &Object<'py>, name: &Bound<'py, PyString>) -> Option<Object<'py>> {
        instance_dict(instance)?.get_item(name).ok()?
    }

    /// `globals.get(name)`, for the dictionary of a module.
    #[inline]
    fn global(&mut self, globals: &Bound<'py, PyDict>, name: &Bound<'py, PyString>) -> Option<Object<'py>> {
        globals.get_item(name).ok()?
    }

    /// Whether the member wins over an instance's dictionary.
    #[inline]
    fn is_data_descriptor(&mut self, member: &Object<'py>) -> bool {
        descriptor::is_data_descriptor(member)
    }
}

/// The observer that records nothing.
pub(super) struct Unobserved;

impl Observer<'_> for Unobserved {}

/// Which function looks up the attributes of a class's instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Routine {
    /// `object.__getattribute__`
    Instance,
    /// `type.__getattribute__`
    Class,
    /// `ModuleType.__getattribute__`
    Module,
    /// `super.__getattribute__`
    Super,
    /// Any other `tp_getattro` written in C.
    Foreign,
    /// A `__getattribute__` written in Python.
    Python,
}

impl Routine {
    #[inline]
    pub fn of<'py>(class: &Bound<'py, PyType>, observer: &mut impl Observer<'py>) -> Self {
        let method = observer.member(class, intern!(class.py(), "__getattribute__"));
        let native = method.as_ref().and_then(Native::of).filter(|native| native.function != 0);
        native.map_or(Self::Python, |native| Self::at(class.py(), native.function))
    }

    /// Finds the routine without an observer. It is faster for a class with no `__getattr__`.
    #[inline]
    pub fn unobserved(class: &Bound<'_, PyType>) -> Self {
        match Self::at(class.py(), class::slot(class, Slot::GetAttribute)) {
            Self::Foreign => Self::of(class, &mut Unobserved),
            standard => standard,
        }
    }

    #[inline]
    fn at(py: Python<'_>, function: usize) -> Self {
        let is_that_of = |class| class::slot(&class, Slot::GetAttribute) == function;
        if is_that_of(py.get_type::<PyAny>()) {
            Self::Instance
        } else if is_that_of(py.get_type::<PyModule>()) {
            Self::Module
        } else if is_that_of(py.get_type::<PyType>()) {
            Self::Class
        } else if is_that_of(py.get_type::<PySuper>()) {
            Self::Super
        } else {
            Self::Foreign
        }
    }
}

/// Where an attribute of an object is.
#[derive(Clone, Debug)]
pub enum Location<'py> {
    /// A data descriptor of its class, which takes priority over the object's own `__dict__`.
    DataDescriptor(Object<'py>),
    /// In the `__dict__` of the instance or module. No `__get__` is called.
    Own(Object<'py>),
    /// The object is a class, and this is its member. Any `__get__` is called with no instance.
    OwnMember(Object<'py>),
    /// A member of its class. Any `__get__` is called with the object.
    Member(Object<'py>),
    /// Not found, though a [`__getattr__`](has_hook) may still supply it.
    Absent,
    /// The class has a custom `__getattribute__`.
    Unknown,
}

/// Where `getattr(object, name)` would find the attribute. No user code runs.
pub fn locate<'py>(
    object: &Object<'py>,
    name: &Bound<'py, PyString>,
    observer: &mut impl Observer<'py>,
) -> Location<'py> {
    let class = observer.class_of(object);
    locate_by(Routine::of(&class, observer), object, &class, name, observer)
}

#[inline]
pub(super) fn locate_by<'py>(
    routine: Routine,
    object: &Object<'py>,
    class: &Bound<'py, PyType>,
    name: &Bound<'py, PyString>,
    observer: &mut impl Observer<'py>,
) -> Location<'py> {
    // A class may take its `__getattribute__` from a class that is not one of its bases. Every look-up then fails.
    let as_class = object.cast::<PyType>().ok().filter(|_| routine == Routine::Class);
    let as_module = object.cast::<PyModule>().ok().filter(|_| routine == Routine::Module);
    if routine != Routine::Instance && as_class.is_none() && as_module.is_none() {
        return Location::Unknown;
    }
    let member = match observer.member(class, name) {
        Some(member) if observer.is_data_descriptor(&member) => return Location::DataDescriptor(member),
        member => member,
    };
    let own = match (as_class, as_module.and_then(|module| instance_dict(module))) {
        (Some(class), _) => observer.member(class, name).map(Location::OwnMember),
        (_, Some(globals)) => observer.global(&globals, name).map(Location::Own),
        _ => observer.own(object, name).map(Location::Own),
    };
    own.or(member.map(Location::Member)).unwrap_or(Location::Absent)
}

/// Whether the object has a `__getattr__`, in its class or in a module's globals.
pub fn has_hook<'py>(object: &Object<'py>, observer: &mut impl Observer<'py>) -> bool {
    let (class, hook) = (observer.class_of(object), intern!(object.py(), "__getattr__"));
    let globals = || instance_dict(object.cast::<PyModule>().ok()?);
    observer.member(&class, hook).is_some()
        || globals().is_some_and(|globals| observer.global(&globals, hook).is_some())
}

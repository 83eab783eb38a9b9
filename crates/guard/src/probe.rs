//! The ways of reading an object. A walk and its guard read through the same code.

use livescope_runtime::object::instance_dict;
use livescope_runtime::{Address, Once, class, descriptor, dict, function, intern, without_losing_interrupt};
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyTuple, PyType, PyWeakrefReference};

use crate::SkippedNames;

/// One thing that an object holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Probe<Key> {
    /// `type(object)`
    Class,
    /// `dict[key]`
    Entry(Key),
    /// `sequence[index]`, in a list or a tuple.
    Index(isize),
    /// `vars(object)`
    InstanceDict,
    /// `vars(object)[name]`
    Own(Key),
    /// What a class or its bases hold under a name.
    Member(Key),
    /// What a descriptor written in C gives for the object.
    Field(Key),
    /// The contents of a function's cell.
    Cell(usize),
    /// `dict[key]`, unless that is an empty dictionary, which Python makes on first use.
    Filled(Key),
    /// A function's `__defaults__`.
    Defaults,
    /// A function's `__kwdefaults__`.
    KeywordDefaults,
    /// A function's `__annotations__`, if they have been evaluated.
    Annotations,
}

impl<Key> Probe<Key> {
    /// The same probe with another form of its key.
    #[inline]
    pub fn map<Other>(self, convert: impl FnOnce(Key) -> Other) -> Probe<Other> {
        match self {
            Self::Class => Probe::Class,
            Self::Entry(key) => Probe::Entry(convert(key)),
            Self::Index(index) => Probe::Index(index),
            Self::InstanceDict => Probe::InstanceDict,
            Self::Own(name) => Probe::Own(convert(name)),
            Self::Member(name) => Probe::Member(convert(name)),
            Self::Field(descriptor) => Probe::Field(convert(descriptor)),
            Self::Cell(index) => Probe::Cell(index),
            Self::Filled(key) => Probe::Filled(convert(key)),
            Self::Defaults => Probe::Defaults,
            Self::KeywordDefaults => Probe::KeywordDefaults,
            Self::Annotations => Probe::Annotations,
        }
    }
}

impl<'py> Probe<Borrowed<'_, 'py, PyAny>> {
    /// `None` if nothing is there, or if the subject is not of the kind that the probe reads.
    #[inline]
    pub fn read(self, subject: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
        // The key's `__hash__` and `__eq__` may be Python code.
        let entry = |dict: &Bound<'py, PyDict>, key| without_losing_interrupt(dict.py(), dict.get_item(key))?;
        match self {
            Self::Class => Some(subject.get_type().into_any()),
            Self::Entry(key) => entry(subject.cast().ok()?, key),
            Self::Index(index) => {
                let place = |length: usize| {
                    usize::try_from(if index < 0 { index + length as isize } else { index }).ok()
                };
                match subject.cast::<PyList>() {
                    Ok(list) => list.get_item(place(list.len())?).ok(),
                    Err(_) => {
                        let items = subject.cast::<PyTuple>().ok()?.as_slice();
                        items.get(place(items.len())?).cloned()
                    }
                }
            }
            Self::InstanceDict => instance_dict(subject).map(Bound::into_any),
            Self::Own(name) => entry(&instance_dict(subject)?, name),
            Self::Member(name) => class::member(subject.cast().ok()?, &*name.cast::<PyString>().ok()?),
            Self::Field(field) => descriptor::read(&field, subject),
            Self::Cell(index) => function::cell_contents(subject.cast().ok()?, index),
            Self::Filled(key) => {
                let value = entry(subject.cast().ok()?, key)?;
                (!value.cast_exact::<PyDict>().is_ok_and(|dict| dict.is_empty())).then_some(value)
            }
            Self::Defaults => function::defaults(subject.cast().ok()?).map(Bound::into_any),
            Self::KeywordDefaults => function::keyword_defaults(subject.cast().ok()?).map(Bound::into_any),
            Self::Annotations => {
                let evaluated = subject.cast().ok().filter(|it| function::has_stored_annotations(it))?;
                function::annotations(evaluated).ok()?.map(Bound::into_any)
            }
        }
    }
}

/// Everything of one kind that an object holds. A mapping gives each key, then its value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum View {
    /// The items of a list.
    List,
    /// The items of a tuple.
    Tuple,
    /// The entries of a dictionary.
    Dict,
    /// What the iterator of the built-in base class gives: a set, a deque, the keys of an `OrderedDict`.
    Iterated,
    /// Weak references to the classes that were given to an abstract class's `register`.
    Registered,
    /// Weak references to a class's direct subclasses. They are compared only after some call of `register`.
    Subclasses,
}

impl View {
    /// Shows each part to `accept`. False once it refuses one, or if the subject cannot be read this way.
    #[inline]
    pub fn all<'py>(
        self,
        subject: &Bound<'py, PyAny>,
        mut accept: impl FnMut(&Bound<'py, PyAny>) -> bool,
    ) -> bool {
        match self {
            Self::List => subject
                .cast::<PyList>()
                .is_ok_and(|list| with_critical_section(list, || list.iter().all(|item| accept(&item)))),
            Self::Tuple => subject.cast::<PyTuple>().is_ok_and(|tuple| tuple.as_slice().iter().all(accept)),
            Self::Dict => {
                subject.cast().is_ok_and(|dict| all_entries(dict, |key, value| accept(key) && accept(value)))
            }
            Self::Registered => registry_of(subject).is_ok_and(|copy| copy.iter().all(|it| accept(&it))),
            Self::Subclasses => subclasses_of(subject).is_ok_and(|all| all.iter().all(|it| accept(it))),
            Self::Iterated => class::native_iterator(subject).is_some_and(|mut items| {
                items.all(|item| {
                    without_losing_interrupt(subject.py(), item).is_some_and(|item| accept(&item))
                })
            }),
        }
    }
}

fn registry_of<'py>(class: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PySet>> {
    static GET_DUMP: Once<Py<PyAny>> = Once::new();
    Ok(GET_DUMP.import(class.py(), "_abc", "_get_dump")?.call1((class,))?.get_item(0)?.cast_into()?)
}

fn subclasses_of<'py>(class: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyWeakrefReference>>> {
    let py = class.py();
    let subclasses = py.get_type::<PyType>().call_method1(intern!(py, "__subclasses__"), (class,))?;
    // A reference with no callback is shared, so each class gives the same one for as long as that is kept.
    subclasses.try_iter()?.map(|subclass| PyWeakrefReference::new(&subclass?)).collect()
}

/// Whether it is an exact `int` or `float`.
#[inline]
pub(super) fn is_number(object: &Bound<'_, PyAny>) -> bool {
    object.is_exact_instance_of::<PyInt>() || object.is_exact_instance_of::<PyFloat>()
}

/// As [`View::all`], for the dictionary of an instance, function, class or module, without some of its names.
#[inline]
pub(super) fn all_attributes<'py>(
    dict: &Bound<'py, PyDict>,
    skipped: &'static SkippedNames,
    ignored: &[Address],
    mut accept: impl FnMut(&Bound<'py, PyAny>) -> bool,
) -> bool {
    all_entries(dict, |name, value| {
        skipped.has(name) || ignored.contains(&Address::of(name)) || accept(name) && accept(value)
    })
}

#[inline]
fn all_entries<'py>(
    dict: &Bound<'py, PyDict>,
    mut accept: impl FnMut(&Bound<'py, PyAny>, &Bound<'py, PyAny>) -> bool,
) -> bool {
    with_critical_section(dict, || dict::entries(dict).all(|(key, value)| accept(&key, &value)))
}
